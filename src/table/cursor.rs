//! Walks a table's entries in either direction.

use std::ops::Range;

use super::block::{Decoded, Slot};
use super::{Purpose, Table};
use crate::base::codec::{Damage, grow};
use crate::base::direction::Direction::{self, Backward, Forward};
use crate::base::direction::Versions;
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::Result;
use crate::base::frame;
use crate::base::keys::{compare, equal};
use crate::env::fs::{Attempt, Window};
use crate::table::Sieve;

/// A walk reads this much ahead at first, and twice as much each time after.
const MIN_READ_AHEAD: u64 = 4 << 10;

/// It is handed its table on each call, so that one cursor's buffers serve a whole run.
pub(crate) struct TableCursor {
    read_seq: SeqNo,
    versions: Versions,
    purpose: Purpose,
    /// Thins each block out. Its first entry always stays, so that no block is empty.
    pub sieve: Sieve,
    table_id: u64,
    /// Whether every entry is one to stop at, as in most tables.
    stops_everywhere: bool,
    uses_cache: bool,
    window: Window,
    /// How much to read on a seek, at least.
    pub first_read: u64,
    read_ahead: u64,
    block: Range<u64>,
    /// The table and the block that the next seek will start in, if that is known.
    prepared: Option<(u64, Range<u64>)>,
    entries: Decoded,
    /// Outside the entries' slots once the cursor has left the table.
    at: usize,
    key: Vec<u8>,
}

impl TableCursor {
    pub fn new(read_seq: SeqNo, versions: Versions, purpose: Purpose) -> Self {
        Self {
            read_seq,
            versions,
            purpose,
            sieve: Sieve::default(),
            table_id: 0,
            stops_everywhere: false,
            uses_cache: false,
            window: Window::default(),
            first_read: 0,
            read_ahead: 0,
            block: 0..0,
            prepared: None,
            entries: Decoded::default(),
            at: usize::MAX,
            key: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn entry(&self) -> Option<Entry<'_>> {
        self.entries.slots.get(self.at).map(|slot| self.entries.entry(slot))
    }

    #[inline(always)]
    pub fn key(&self) -> Option<&[u8]> {
        self.entries.slots.get(self.at).map(|slot| self.key_of(slot))
    }

    #[inline(always)]
    fn key_of(&self, slot: &Slot) -> &[u8] {
        slot.key(&self.entries.keys)
    }

    pub fn leave(&mut self) {
        self.at = usize::MAX;
    }

    /// Reads the block that a seek to `bound` will need, if the system has it in memory, and has the
    /// device start on it if not. That seek must come next, and `bound` must be inside the table.
    pub fn prepare_seek(
        &mut self,
        table: &Table,
        bound: &[u8],
        direction: Direction,
    ) -> Result<Attempt> {
        self.enter(table);
        let Some(block) = table.block_for(bound, self.purpose)? else { return Ok(Attempt::Done) };
        self.prepared = Some((table.id, block.clone()));
        let cache = &table.storage().budget.cache;
        if self.block == block
            || self.window.holds(&block)
            || (self.uses_cache && cache.get(table.cache_key_at(block.start), |_| ()).is_some())
        {
            return Ok(Attempt::Done);
        }
        let (extent, mut attempt) = (self.extent_to_read(table, &block, direction)?, Attempt::Done);
        self.window.fill(extent.clone(), |buffer, offset| {
            table.read_data_without_waiting(buffer, offset).map(|outcome| attempt = outcome)
        })?;
        if attempt != Attempt::Done {
            self.window.forget();
        }
        if attempt == Attempt::WouldWait {
            table.announce(extent);
        }
        Ok(attempt)
    }

    /// Goes to the nearest key on one side of the gap before `bound`. `None` is past every key.
    pub fn seek(
        &mut self,
        table: &Table,
        bound: Option<&[u8]>,
        direction: Direction,
    ) -> Result<()> {
        self.enter(table);
        let (data, prepared) = (table.data()?, self.prepared.take().filter(|it| it.0 == table.id));
        let from_start =
            bound.is_some_and(|bound| compare(bound, &table.meta.stats.span.start).is_le());
        // A table's ends are asked for again and again.
        self.uses_cache |= self.purpose == Purpose::Query && (from_start || bound.is_none());
        let block = match bound {
            _ if data.is_empty() => return Ok(()),
            _ if prepared.is_some() => prepared.map(|(_, block)| block),
            Some(_) if from_start => Some(self.block_from(table, data.start)?),
            Some(bound) => table.block_for(bound, self.purpose)?,
            None => None,
        };
        match block {
            Some(block) => self.load(table, block, direction)?,
            None if direction == Forward => return Ok(()),
            None => self.load(table, table.block_at(data.end - 1, self.purpose)?, direction)?,
        }
        self.uses_cache = self.caches_all_of(table);
        let below = self.entries.slots.partition_point(|slot| self.is_below(slot, bound));
        self.at = if direction == Forward { below.wrapping_sub(1) } else { below };
        self.advance(table, direction)?;
        // An index that names the wrong block could otherwise send a scan round in circles.
        if self
            .entries
            .slots
            .get(self.at)
            .is_some_and(|slot| self.is_below(slot, bound) == (direction == Forward))
        {
            return Err(table.corrupt(self.block.start, "the index does not match the blocks"));
        }
        self.settle(table, direction)
    }

    fn is_below(&self, slot: &Slot, bound: Option<&[u8]>) -> bool {
        bound.is_none_or(|bound| compare(self.key_of(slot), bound).is_lt())
    }

    /// Takes the step if it is simply to the next slot, as nearly all are.
    #[inline(always)]
    pub fn try_quick_step(&mut self, direction: Direction) -> bool {
        let next = self.at.wrapping_add_signed(direction.sign());
        let quick = self.stops_everywhere && next < self.entries.slots.len();
        if quick {
            self.at = next;
        }
        quick
    }

    pub fn step(&mut self, table: &Table, direction: Direction) -> Result<()> {
        if self.stops_everywhere || self.versions == Versions::All {
            self.advance(table, direction)?;
        } else {
            self.remember_key();
            while self.is_on_remembered_key() {
                self.advance(table, direction)?;
            }
        }
        self.settle(table, direction)
    }

    fn enter(&mut self, table: &Table) {
        self.leave();
        self.read_ahead = self.first_read;
        self.uses_cache = self.caches_all_of(table);
        if self.table_id != table.id {
            let stats = &table.meta.stats;
            let one_version = stats.entries == stats.keys || self.versions == Versions::All;
            self.stops_everywhere = one_version && table.meta.max_seq() <= self.read_seq;
            (self.table_id, self.block) = (table.id, 0..0);
            self.window.forget();
        }
    }

    /// Scans leave the cache alone, except in small tables.
    fn caches_all_of(&self, table: &Table) -> bool {
        self.purpose == Purpose::Query
            && table.meta.size <= table.storage().budget.cached_table_bytes()
    }

    fn remember_key(&mut self) {
        self.entries.slots[self.at].key(&self.entries.keys).clone_into(&mut self.key);
    }

    fn is_on_remembered_key(&self) -> bool {
        self.key().is_some_and(|key| equal(key, &self.key))
    }

    fn is_too_new(&self) -> bool {
        self.entries.slots.get(self.at).is_some_and(|slot| slot.seq > self.read_seq)
    }

    /// From the first version of a key that it meets, goes on to one that it may stop at.
    fn settle(&mut self, table: &Table, direction: Direction) -> Result<()> {
        if self.stops_everywhere {
            return Ok(());
        }
        while self.is_too_new() {
            self.advance(table, direction)?;
        }
        if direction == Forward || self.key().is_none() {
            return Ok(());
        }
        // Going backward, the oldest version comes first. Go one too far, and return.
        self.remember_key();
        while self.is_on_remembered_key() && !self.is_too_new() {
            self.advance(table, Backward)?;
        }
        self.advance(table, Forward)
    }

    /// Goes to the adjacent entry, whatever it is.
    fn advance(&mut self, table: &Table, direction: Direction) -> Result<()> {
        self.at = self.at.wrapping_add_signed(direction.sign());
        if self.at < self.entries.slots.len() {
            return Ok(());
        }
        let block = match direction {
            Forward if self.block.end < table.data()?.end => {
                self.block_from(table, self.block.end)?
            }
            Backward if self.block.start > table.data()?.start => {
                table.block_at(self.block.start - 1, self.purpose)?
            }
            _ => return Ok(()),
        };
        self.load(table, block, direction)?;
        self.at = if direction == Forward { 0 } else { self.entries.slots.len() - 1 };
        Ok(())
    }

    /// The block that starts at `offset`, going by its own header if it is to be read anyway.
    fn block_from(&mut self, table: &Table, offset: u64) -> Result<Range<u64>> {
        if self.uses_cache {
            return table.block_at(offset, self.purpose);
        }
        let (header, data_end) = (offset..offset + frame::HEADER_LEN as u64, table.data()?.end);
        self.read_ahead = self.read_ahead.max(MIN_READ_AHEAD);
        self.cover(table, &header, Forward)?;
        let end = offset + frame::len(self.window.get(&header)) as u64;
        if end > data_end {
            Err(table.corrupt(offset, "a block runs past the data"))
        } else {
            Ok(offset..end)
        }
    }

    /// Makes the window hold `wanted`.
    fn cover(&mut self, table: &Table, wanted: &Range<u64>, direction: Direction) -> Result<()> {
        if self.window.holds(wanted) {
            return Ok(());
        }
        let extent = self.extent_to_read(table, wanted, direction)?;
        let most = table.storage().budget.read_ahead();
        self.read_ahead = (2 * self.read_ahead).clamp(MIN_READ_AHEAD, most);
        self.window.fill(extent, |buffer, offset| table.read_data(buffer, offset, self.purpose))
    }

    /// `wanted`, and some of what the cursor will come to next.
    fn extent_to_read(
        &self,
        table: &Table,
        wanted: &Range<u64>,
        direction: Direction,
    ) -> Result<Range<u64>> {
        Ok(match direction {
            Forward => {
                wanted.start..table.data()?.end.min(wanted.start + self.read_ahead).max(wanted.end)
            }
            Backward => wanted.end.saturating_sub(self.read_ahead).min(wanted.start)..wanted.end,
        })
    }

    fn load(&mut self, table: &Table, block: Range<u64>, direction: Direction) -> Result<()> {
        if self.block == block {
            return Ok(());
        }
        let is_merging = (self.purpose, self.versions) == (Purpose::Background, Versions::All);
        let follows_on = is_merging && !self.block.is_empty() && self.block.end == block.start;
        if follows_on {
            self.at = self.entries.slots.len() - 1;
            self.remember_key();
        }
        self.block = 0..0;
        self.entries.slots.clear();
        let len = self.fetch(table, &block, direction)?;
        let decode = if is_merging { Decoded::decode::<true> } else { Decoded::decode::<false> };
        decode(&mut self.entries, len, table.meta.seq_floor)
            .and_then(|()| {
                let floor = if follows_on { &self.key[..] } else { &table.meta.stats.span.start };
                if is_merging { self.check_order(table, floor) } else { Ok(()) }
            })
            .map_err(|what| table.corrupt(block.start, what))?;
        if !self.sieve.is_empty() {
            self.sieve.thin(&mut self.entries.slots, |slot| slot.key(&self.entries.keys));
        }
        self.block = block;
        Ok(())
    }

    /// Compaction builds on the order of its input. A query would only give a wrong answer
    /// to bytes that were forged along with their checksum, and so does not pay for this.
    fn check_order(&self, table: &Table, floor: &[u8]) -> Result<(), Damage> {
        let [first, last] =
            [0, self.entries.slots.len() - 1].map(|at| self.key_of(&self.entries.slots[at]));
        let in_order = floor <= first && table.meta.stats.span.ends_after(last);
        in_order.then_some(()).ok_or("a block's keys are out of order")
    }

    /// Puts a block's entries at the start of `raw`, and returns their length.
    fn fetch(&mut self, table: &Table, block: &Range<u64>, direction: Direction) -> Result<usize> {
        let (cache, key) = (&table.storage().budget.cache, table.cache_key_at(block.start));
        let copy = |cached: &[u8]| {
            grow(&mut self.entries.raw, cached.len()).copy_from_slice(cached);
            cached.len()
        };
        if let Some(len) = self.uses_cache.then(|| cache.get(key, copy)).flatten() {
            table.storage().counters.local().cache_hits.add(1);
            return Ok(len);
        }
        self.cover(table, block, direction)?;
        table.count_block(self.purpose);
        let len = table.unpack_block(self.window.get(block), block.start, &mut self.entries.raw)?;
        if self.uses_cache {
            cache.offer(key, &self.entries.raw[..len]);
        }
        Ok(len)
    }
}
