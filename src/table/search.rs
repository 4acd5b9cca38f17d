//! The last step of a point read: looking in a data block, which is unpacked only as far as the key.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ops::Range;

use bytes::Bytes;

use super::block::{Matcher, take_entry};
use super::{Found, LookupKey, Purpose, Table};
use crate::base::codec::{Decoder, grow};
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::Result;
use crate::base::frame::{self, Unpacking};
use crate::env::fs::Attempt;
use crate::v1;

/// A thread keeps no buffer larger than this between lookups.
const MAX_KEPT: usize = 128 << 10;
/// How many more bytes are unpacked at a time, at least.
const STEP: usize = 256;

/// What came of looking in a block.
#[derive(Default)]
pub(crate) struct Fetched {
    pub found: Option<Found>,
    /// Whether the table has any version of the key, visible or not.
    pub has_key: bool,
    /// Zero if the cache answered.
    pub bytes_read: u64,
}

/// Is told why a block could not be read at once, just before it is waited for.
pub(crate) type Warn<'a> = Option<&'a dyn Fn(Attempt)>;

/// A thread's buffers. They still hold the block that it read last, which serves
/// neighbouring keys, and is how a sorted batch reads each block once.
#[derive(Default)]
struct Scratch {
    stored: Vec<u8>,
    raw: Vec<u8>,
    unpacking: Unpacking,
    /// The table's id and the block's offset.
    holds: Option<(u64, u64)>,
}

thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());

impl Table {
    /// Looks for the newest write at or below `read_seq`, starting in the key's first block.
    pub fn search(&self, block: Range<u64>, key: &LookupKey, read_seq: SeqNo) -> Result<Fetched> {
        self.search_or_warn(block, key, read_seq, None)
    }

    /// The same, but calls `warn` first if it is about to wait for the device.
    pub fn search_or_warn(
        &self,
        block: Range<u64>,
        key: &LookupKey,
        read_seq: SeqNo,
        warn: Warn,
    ) -> Result<Fetched> {
        let search =
            |scratch: &mut Scratch| self.search_with(scratch, block.clone(), key, read_seq, warn);
        let kept = SCRATCH.try_with(|scratch| {
            let scratch = &mut *scratch.borrow_mut();
            let fetched = search(scratch);
            if fetched.is_err() || scratch.raw.len().max(scratch.stored.len()) > MAX_KEPT {
                *scratch = Scratch::default();
            }
            fetched
        });
        // A lookup made while its thread is ending finds the buffers gone.
        kept.unwrap_or_else(|_| search(&mut Scratch::default()))
    }

    fn search_with(
        &self,
        scratch: &mut Scratch,
        mut block: Range<u64>,
        key: &LookupKey,
        read_seq: SeqNo,
        warn: Warn,
    ) -> Result<Fetched> {
        let mut fetched = Fetched::default();
        'blocks: loop {
            if scratch.holds != Some((self.id, block.start)) {
                self.load(scratch, &block, key.purpose, warn)?;
                fetched.bytes_read += block.end - block.start;
            }
            let (mut at, mut matcher) = (0, Matcher::new(key.key, 0));
            while at < scratch.unpacking.raw_len {
                let ready = scratch.unpacking.ready();
                let mut input = Decoder(&scratch.raw[at..ready]);
                let (shared, entry) = match take_entry(&mut input) {
                    Ok(taken) => taken,
                    Err(_) if ready < scratch.unpacking.raw_len => {
                        self.unpack_to(scratch, &block, ready + STEP.max(ready - at))?;
                        continue;
                    }
                    Err(what) => return Err(self.corrupt(block.start, what)),
                };
                at = ready - input.0.len();
                match matcher.compare(shared, entry.key) {
                    Ordering::Less => continue,
                    Ordering::Equal => {}
                    Ordering::Greater => break 'blocks,
                }
                let is_newest = !std::mem::replace(&mut fetched.has_key, true);
                if entry.seq.max(self.meta.seq_floor) <= read_seq {
                    if is_newest {
                        self.remember(key, &Entry { key: key.key, ..entry });
                    }
                    let (is_large, value) =
                        (entry.value.len() > MAX_KEPT, at - entry.value.len()..at);
                    let mut found = LookupKey { wants_value: key.wants_value && !is_large, ..*key }
                        .found(&self.floored(entry));
                    if is_large && key.wants_value {
                        // The buffer would not be kept anyway, so it becomes the value.
                        found.value = Bytes::from(std::mem::take(scratch).raw).slice(value);
                    }
                    return Ok(Fetched { found: Some(found), ..fetched });
                }
            }
            if !fetched.has_key || block.end == self.data()?.end {
                break;
            }
            // Older versions may follow in the next block.
            block = self.block_at(block.end, key.purpose)?;
        }
        if !fetched.has_key {
            self.remember_absent(key);
        }
        Ok(fetched)
    }

    /// Reads and checks a block.
    #[inline]
    fn load(
        &self,
        scratch: &mut Scratch,
        block: &Range<u64>,
        purpose: Purpose,
        warn: Warn,
    ) -> Result<()> {
        scratch.holds = None;
        let stored = grow(&mut scratch.stored, (block.end - block.start) as usize);
        match warn {
            None => self.read_data(stored, block.start, purpose)?,
            Some(warn) => match self.read_data_without_waiting(stored, block.start)? {
                Attempt::Done => {}
                refused => {
                    warn(refused);
                    self.read_data(stored, block.start, purpose)?;
                }
            },
        }
        self.count_block(purpose);
        if self.layout()?.footer.version != v1::VERSION {
            let payload =
                frame::open(stored, block.start).map_err(|what| self.corrupt(block.start, what))?;
            scratch.unpacking = Unpacking::new(payload);
            self.unpack_to(scratch, block, STEP)?;
        } else {
            scratch.unpacking =
                Unpacking::done(self.unpack_block(stored, block.start, &mut scratch.raw)?);
        }
        scratch.holds = Some((self.id, block.start));
        Ok(())
    }

    #[inline(never)]
    fn unpack_to(&self, scratch: &mut Scratch, block: &Range<u64>, wanted: usize) -> Result<()> {
        let frame = &scratch.stored[..(block.end - block.start) as usize];
        let unpacked = scratch.unpacking.go_on(frame, self.dictionary()?, &mut scratch.raw, wanted);
        unpacked.map_err(|what| self.corrupt(block.start, what))
    }
}
