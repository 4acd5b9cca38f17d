//! A sorted run: tables in key order that do not overlap. One key's versions never
//! straddle two of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::edit::{LAST_LEVEL, RunId};
use super::manifest::KeyspaceMeta;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::key_index::{self, KeyIndex};
use crate::base::keys::Span;
use crate::base::range_deletes::{RangeDeletes, RangeTombstone};
use crate::env::budget::{Charge, Use};
use crate::env::storage::Storage;
use crate::table::meta::TableMeta;
use crate::table::{Purpose, Table};

pub(crate) struct Run {
    pub id: RunId,
    /// Never empty.
    pub tables: Vec<Arc<Table>>,
    /// A `KeyIndex` of where the tables start.
    starts: Vec<u8>,
    pub bytes: u64,
    /// A reader before this sees none of its keys.
    pub min_seq: SeqNo,
    pub max_seq: SeqNo,
    has_range_deletes: bool,
    range_deletes: OnceLock<(Arc<RangeDeletes>, Charge)>,
}

impl Run {
    /// `None` if there are no tables.
    pub fn new(id: RunId, tables: Vec<Arc<Table>>) -> Option<Arc<Self>> {
        tables.iter().for_each(|table| table.is_deep.store(id.level == LAST_LEVEL, Relaxed));
        let starts = key_index::build(tables.iter().map(|table| &table.span().start[..]));
        let has_range_deletes = tables.iter().any(|table| table.meta.stats.range_tombstones > 0);
        let bytes = tables.iter().map(|table| table.meta.live_bytes).sum();
        let max_seq = tables.iter().map(|table| table.meta.max_seq()).max()?;
        let min_seq = tables.iter().map(|it| it.min_seq.max(it.meta.seq_floor)).min()?;
        Some(Arc::new(Self {
            id,
            tables,
            starts,
            bytes,
            min_seq,
            max_seq,
            has_range_deletes,
            range_deletes: OnceLock::new(),
        }))
    }

    /// A run of just some of the tables.
    pub fn part(&self, tables: Range<usize>) -> Option<Arc<Self>> {
        Self::new(self.id, self.tables[tables].to_vec())
    }

    /// The sum of a count over its tables, or over the shares of them that it has.
    pub fn total(&self, of: impl Fn(&TableMeta) -> u64) -> u64 {
        self.tables
            .iter()
            .fold(0, |sum: u64, table| sum.saturating_add(table.meta.share_of(of(&table.meta))))
    }

    pub fn keys(&self) -> u64 {
        self.total(|meta| meta.stats.keys)
    }

    pub fn span(&self) -> Span {
        self.tables[0].span().hull(self.tables[self.tables.len() - 1].span())
    }

    /// The table whose key range holds `key`.
    #[inline(always)]
    pub fn table_for(&self, key: &[u8]) -> Option<&Table> {
        if let [only] = &self.tables[..] {
            return only.span().contains(key).then_some(only);
        }
        let at = KeyIndex::new(&self.starts).count_through(key).checked_sub(1)?;
        Some(&*self.tables[at]).filter(|table| table.span().ends_after(key))
    }

    pub fn overlapping(&self, span: &Span) -> Range<usize> {
        let start = self.tables.partition_point(|table| !table.span().ends_after(&span.start));
        start
            ..start
                + self.tables[start..].partition_point(|table| span.ends_after(&table.span().start))
    }

    pub fn overlaps(&self, span: &Span) -> bool {
        !self.overlapping(span).is_empty()
    }

    /// The tables that may hold a key of `span`, going by their key ranges and filters.
    pub fn candidates(&self, span: &Span, purpose: Purpose) -> Result<Range<usize>> {
        let mut tables = self.overlapping(span);
        while !tables.is_empty() && self.tables[tables.start].lacks(span, purpose)? {
            tables.start += 1;
        }
        Ok(tables)
    }

    #[inline(always)]
    pub fn range_deletes(&self) -> Result<Option<&Arc<RangeDeletes>>> {
        if self.has_range_deletes { self.load_range_deletes().map(Some) } else { Ok(None) }
    }

    fn load_range_deletes(&self) -> Result<&Arc<RangeDeletes>> {
        if let Some((set, _)) = self.range_deletes.get() {
            return Ok(set);
        }
        let mut tombstones = Vec::new();
        for table in &self.tables {
            tombstones.append(&mut table.range_tombstones()?);
        }
        let bytes = tombstones.iter().map(RangeTombstone::footprint).sum();
        let charge = self.tables[0].storage().budget.charge(Use::Metadata, bytes);
        Ok(&self.range_deletes.get_or_init(|| (Arc::new(RangeDeletes::new(tombstones)), charge)).0)
    }
}

/// The runs that the manifest lists for a keyspace, newest first. No file is opened yet.
pub(crate) fn open_runs(keyspace: &KeyspaceMeta, storage: &Arc<Storage>) -> Vec<Arc<Run>> {
    let open = |(&(run, _), meta): (&(RunId, Bytes), &TableMeta)| {
        (run, Arc::new(Table::new(meta.clone(), storage)))
    };
    edit_runs(&[], &BTreeSet::new(), keyspace.tables.iter().map(open).collect(), |_, _| ())
}

/// `runs`, less the tables with these runs and least keys, and with the `added` ones.
/// `count` is told of each that comes, with 1, and then of each that goes, with -1.
pub(crate) fn edit_runs(
    runs: &[Arc<Run>],
    removed: &BTreeSet<(RunId, Bytes)>,
    added: Vec<(RunId, Arc<Table>)>,
    mut count: impl FnMut(&Table, isize),
) -> Vec<Arc<Run>> {
    let mut changed: BTreeMap<RunId, Vec<Arc<Table>>> =
        removed.iter().map(|&(run, _)| (run, Vec::new())).collect();
    for (run, table) in added {
        count(&table, 1);
        changed.entry(run).or_default().push(table);
    }
    let mut edited = Vec::new();
    for run in runs {
        let Some(tables) = changed.get_mut(&run.id) else {
            edited.push(run.clone());
            continue;
        };
        for table in &run.tables {
            match removed.contains(&(run.id, table.span().start.clone())) {
                true => count(table, -1),
                false => tables.push(table.clone()),
            }
        }
    }
    for (id, mut tables) in changed {
        tables.sort_by(|a, b| a.span().start.cmp(&b.span().start));
        let are_apart = tables.is_sorted_by(|a, b| !a.span().ends_after(&b.span().start));
        assert!(are_apart, "a run's tables overlap");
        edited.extend(Run::new(id, tables));
    }
    edited.sort_by_key(|run| run.id);
    edited
}
