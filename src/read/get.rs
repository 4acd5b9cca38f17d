//! Point reads: down the layers until one has the key, asking filters before the disk.

use std::ops::Range;

use bytes::Bytes;

use super::{LookupStep, Observer, Rank, View};
use crate::base::entry::{Kind, NEVER, SeqNo};
use crate::base::error::Result;
use crate::table::filter::bloom;
use crate::table::{Fetched, Found, IndexPlace, Located, LookupKey, Table};
use crate::version::Run;

/// For how many runs the filters are loaded ahead.
const PREFETCHED_RUNS: usize = 10;

impl<'a> View<'a> {
    /// The newest write to a key that this view sees, which may be a tombstone or have expired.
    pub fn get(self, key: &LookupKey, observer: &mut impl Observer) -> Result<Option<Found>> {
        let mut tables = self.prefetch_filters(key);
        if let Some(found) = self.get_from_memtables(key, observer)? {
            return Ok(Some(found));
        }
        for (rank, run) in self.runs() {
            let Some(table) = tables.next().unwrap_or_else(|| self.table_in(run, key)) else {
                observer.saw(rank, LookupStep::OutOfRange);
                continue;
            };
            let (word, probes) = table.filter_word(key)?;
            if !bloom::passes(word, key.hash, probes) {
                observer.saw(rank, LookupStep::TableFilterSaidNo);
                continue;
            }
            let found = match table.cached(key, self.read_seq) {
                Some(cached) => self.conclude(rank, table, key, observer, || Ok(cached))?,
                None => {
                    match ask_block_filter(rank, table, table.place_in_index(key)?, key, observer)?
                    {
                        Some(block) => self.conclude(rank, table, key, observer, || {
                            table.search(block, key, self.read_seq)
                        })?,
                        None => None,
                    }
                }
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }

    /// Starts loading every layer's filter, and the cache, before any is waited for, so that the cache misses
    /// overlap. Returns the tables that it found on the way, for the first few runs.
    #[inline(always)]
    fn prefetch_filters(
        self,
        key: &LookupKey,
    ) -> impl Iterator<Item = Option<&'a Table>> + use<'a> {
        self.tree.memtables.iter().for_each(|memtable| memtable.prefetch(key.hash));
        let mut tables = [None; PREFETCHED_RUNS];
        for (table, run) in tables.iter_mut().zip(&self.tree.runs) {
            *table = self.table_in(run, key).inspect(|table| table.prefetch_filter(key.hash));
        }
        tables.iter().flatten().take(1).for_each(|table| table.prefetch_answers(key));
        tables.into_iter()
    }

    #[inline(always)]
    pub(super) fn table_in<'r>(self, run: &'r Run, key: &LookupKey) -> Option<&'r Table> {
        if run.min_seq <= self.read_seq { run.table_for(key.key) } else { None }
    }

    #[inline(always)]
    pub fn get_from_memtables(
        self,
        key: &LookupKey,
        observer: &mut impl Observer,
    ) -> Result<Option<Found>> {
        for (rank, memtable, read_seq) in self.memtables() {
            if let Some(entry) = memtable.get(key.key, key.hash, read_seq) {
                observer.saw(rank, LookupStep::InMemtable);
                let deleted = self.range_delete(key.key, rank, Some(entry.seq), observer)?;
                return Ok(Some(deleted.unwrap_or_else(|| key.found(&entry))));
            }
            observer.saw(rank, LookupStep::NotInMemtable);
        }
        Ok(None)
    }

    /// The end of a lookup that a table's filters have let through.
    #[inline]
    pub(super) fn conclude(
        self,
        rank: Rank,
        table: &Table,
        key: &LookupKey,
        observer: &mut impl Observer,
        fetch: impl FnOnce() -> Result<Fetched>,
    ) -> Result<Option<Found>> {
        // Range tombstones matter only to keys that exist, so absent keys never pay for them.
        if let Some(deleted) = self.range_delete(key.key, rank - 1, None, observer)? {
            return Ok(Some(deleted));
        }
        let fetched = fetch()?;
        let (bytes_read, has_key) = (fetched.bytes_read, fetched.has_key);
        observer.saw(
            rank,
            LookupStep::Searched { bytes_read, has_key, found: fetched.found.is_some() },
        );
        match &fetched.found {
            Some(found) if table.meta.stats.range_tombstones > 0 => {
                Ok(self.range_delete(key.key, rank, Some(found.seq), observer)?.or(fetched.found))
            }
            _ => Ok(fetched.found),
        }
    }

    /// A range tombstone over `key`: in a layer above `rank`, or in that layer and after `seq`.
    #[inline]
    pub fn range_delete(
        self,
        key: &[u8],
        rank: Rank,
        seq: Option<SeqNo>,
        observer: &mut impl Observer,
    ) -> Result<Option<Found>> {
        let mut hiding = None;
        self.each_range_deletes(rank, |above, set, read_seq| {
            if hiding.is_none() {
                let newest = set.newest_covering(key, read_seq);
                hiding = newest.filter(|_| above < rank || newest > seq).map(|seq| (above, seq));
            }
        })?;
        Ok(hiding.map(|(rank, seq)| {
            observer.saw(rank, LookupStep::RangeDeleted);
            Found { value: Bytes::new(), seq, expires: NEVER, kind: Kind::RangeTombstone }
        }))
    }
}

/// The block that the index names for a key, unless its filter rules the key out.
#[inline(always)]
pub(super) fn ask_block_filter(
    rank: Rank,
    table: &Table,
    place: Option<IndexPlace>,
    key: &LookupKey,
    observer: &mut impl Observer,
) -> Result<Option<Range<u64>>> {
    match table.locate(place, key)? {
        Located::InBlock(block) => return Ok(Some(block)),
        Located::FilteredOut => observer.saw(rank, LookupStep::BlockFilterSaidNo),
        Located::PastTheBlocks => observer.saw(rank, LookupStep::OutOfRange),
    }
    Ok(None)
}
