//! One keyspace's memtables and tables, and the one path by which they are read.
//!
//! Think of them as a stack of *layers*, newest on top, each with a *rank* that
//! counts from the top. For any key, a higher layer has newer versions than a
//! lower one. So rank, not sequence number, settles which version wins, and a range
//! tombstone hides all that lies in lower layers. That lets compaction drop the
//! sequence numbers of entries that every reader can see.

mod changes;
mod gaps;
mod lookup;
mod merge;
mod run;
mod scan;
mod shadows;

use std::sync::Arc;

pub(crate) use self::gaps::Gaps;
pub(crate) use self::lookup::{Observer, Step};
pub(crate) use self::merge::Merge;
pub(crate) use self::run::Run;
pub(crate) use self::scan::{Origin, Scan};
pub(crate) use self::shadows::Shadows;
use crate::entry::SeqNo;
use crate::error::Result;
use crate::memtable::Memtable;
use crate::range_deletes::RangeDeletes;
use crate::table::Table;

/// Immutable: a flush or compaction makes a new one, and readers keep the one they have.
#[derive(Clone, Default)]
pub(crate) struct Tree {
    /// Newest first.
    pub memtables: Vec<Arc<Memtable>>,
    /// Newest first.
    pub runs: Vec<Arc<Run>>,
    pub gaps: Arc<Gaps>,
    /// Counts the changes to a keyspace's tree.
    pub version: u64,
}

impl Tree {
    pub fn of(memtables: Vec<Arc<Memtable>>, runs: Vec<Arc<Run>>) -> Self {
        Self { memtables, runs, ..Self::default() }
    }

    /// The tree as a reader at `ceiling` sees it.
    #[inline]
    pub fn view(&self, ceiling: SeqNo) -> View<'_> {
        View { tree: self, ceiling, own: None }
    }

    pub fn tables(&self) -> impl Iterator<Item = &Arc<Table>> {
        self.runs.iter().flat_map(|run| &run.tables)
    }
}

/// A transaction's uncommitted writes, which it reads as a layer on top of the tree.
#[derive(Clone)]
pub(crate) struct OwnWrites {
    pub memtable: Arc<Memtable>,
    /// They are numbered apart from the store's writes.
    pub ceiling: SeqNo,
}

#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub tree: &'a Tree,
    /// Writes after this one are invisible.
    pub ceiling: SeqNo,
    pub own: Option<&'a OwnWrites>,
}

/// A layer's place in the stack: 0 for a transaction's own writes, then memtables, then runs.
pub(crate) type Rank = usize;

impl<'a> View<'a> {
    #[inline(always)]
    pub fn memtables(self) -> impl Iterator<Item = (Rank, &'a Memtable, SeqNo)> {
        let first = usize::from(self.own.is_none());
        (first..1 + self.tree.memtables.len()).map(move |rank| match self.own {
            Some(own) if rank == 0 => (rank, &*own.memtable, own.ceiling),
            _ => (rank, &*self.tree.memtables[rank - 1], self.ceiling),
        })
    }

    #[inline(always)]
    pub fn runs(self) -> impl Iterator<Item = (Rank, &'a Arc<Run>)> {
        (1 + self.tree.memtables.len()..).zip(&self.tree.runs)
    }

    /// Visits the range tombstones of the layers down to `lowest`, with their ceilings.
    #[inline]
    pub fn each_range_deletes(
        self,
        lowest: Rank,
        mut visit: impl FnMut(Rank, &Arc<RangeDeletes>, SeqNo),
    ) -> Result<()> {
        for (rank, memtable, ceiling) in self.memtables().take_while(|it| it.0 <= lowest) {
            memtable.each_range_deletes(|set| visit(rank, set, ceiling));
        }
        for (rank, run) in self.runs().take_while(|it| it.0 <= lowest) {
            if let Some(set) = run.range_deletes()? {
                visit(rank, set, self.ceiling);
            }
        }
        Ok(())
    }
}
