//! Applies a view's range tombstones to entries that come in key order.

use std::sync::Arc;

use super::{MergingIterator, Rank, View};
use crate::base::direction::Direction;
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::Result;
use crate::base::keys::compare;
use crate::base::range_deletes::{RangeDeletes, RangeTombstone};

pub(crate) struct RangeDeleteIter(Vec<LayerDeletes>);

/// One layer's range tombstones, or some of them.
pub(crate) struct LayerDeletes {
    rank: Rank,
    set: Arc<RangeDeletes>,
    read_seq: SeqNo,
    /// Where the latest key fell. The next one mostly falls there too.
    fragment: usize,
}

impl RangeDeleteIter {
    pub fn new(view: View) -> Result<Self> {
        let mut layers = Vec::new();
        view.each_range_deletes(Rank::MAX, |rank, set, read_seq| {
            layers.push(LayerDeletes { rank, set: set.clone(), read_seq, fragment: 0 });
        })?;
        Ok(Self(layers))
    }

    /// All the tombstones that the view can see.
    pub fn tombstones(&self) -> impl Iterator<Item = &RangeTombstone> {
        self.0.iter().flat_map(|it| {
            it.set.tombstones.iter().filter(|tombstone| tombstone.seq <= it.read_seq)
        })
    }

    /// What hides an entry of this rank, counting only tombstones up to `read_seq`.
    #[inline(always)]
    pub fn over(&mut self, rank: Rank, entry: &Entry, read_seq: SeqNo) -> Option<&LayerDeletes> {
        for layer in self.0.iter_mut().take_while(|layer| layer.rank <= rank) {
            let (start, end) = layer.set.bounds_of(layer.fragment);
            if end.is_some_and(|end| compare(entry.key, end).is_ge())
                || compare(entry.key, start).is_lt()
            {
                layer.fragment = layer.set.fragment_of(entry.key);
            }
            let newest = layer.set.newest_over(layer.fragment, layer.read_seq.min(read_seq));
            if newest.is_some_and(|newest| layer.rank < rank || newest > entry.seq) {
                return Some(layer);
            }
        }
        None
    }
}

impl LayerDeletes {
    /// Moves the lower layers to the far side of the fragment that hid the latest entry.
    /// Returns whether that moved the entry's own layer, which has the given `rank`.
    pub fn skip(
        &self,
        merge: &mut MergingIterator,
        rank: Rank,
        direction: Direction,
    ) -> Result<bool> {
        if rank == self.rank {
            return Ok(false);
        }
        let (start, end) = self.set.bounds_of(self.fragment);
        merge.skip_below(
            self.rank,
            if direction == Direction::Forward { end } else { Some(start) },
        )?;
        Ok(true)
    }
}
