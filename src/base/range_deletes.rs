//! A set of range tombstones, arranged to say quickly which one covers a key.
//!
//! The tombstones' bounds cut the key space into *fragments*. The same
//! tombstones cover every key of a fragment, so one search answers for a key, and
//! a scan need not search again until it leaves the fragment.

use std::collections::BinaryHeap;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::base::codec::{Damage, Decoder};
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::key_index::{self, KeyIndex};
use crate::base::keys::{KeyRange, Span, compare};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct RangeTombstone {
    pub span: Span,
    pub seq: SeqNo,
}

impl RangeTombstone {
    /// One that has no sequence number yet. `None` if the range is empty.
    pub fn over(range: &impl KeyRange) -> Option<Self> {
        Some(Self { span: Span::of(range), seq: 0 }).filter(|it| !it.span.is_empty())
    }

    pub fn from_entry(entry: &Entry) -> Self {
        Self { span: Span::from_stored(entry.key, entry.value), seq: entry.seq }
    }

    pub fn entry(&self) -> Entry<'_> {
        let bounds = Entry::put(&self.span.start, self.span.stored_end());
        Entry { kind: Kind::RangeTombstone, seq: self.seq, ..bounds }
    }

    pub fn encode_all(tombstones: &[Self]) -> Vec<u8> {
        let mut out = Vec::new();
        tombstones.iter().for_each(|tombstone| tombstone.entry().encode(&mut out));
        out
    }

    pub fn decode_all(bytes: &[u8]) -> Result<Vec<Self>, Damage> {
        let (mut input, mut tombstones) = (Decoder(bytes), Vec::new());
        while !input.is_empty() {
            let entry = Entry::decode(&mut input)?;
            let tombstone = Self::from_entry(&entry);
            if entry.kind != Kind::RangeTombstone || tombstone.span.is_empty() {
                return Err("a range tombstone is malformed");
            }
            tombstones.push(tombstone);
        }
        Ok(tombstones)
    }

    /// About what it takes to hold this tombstone in a set.
    pub fn footprint(&self) -> usize {
        256 + 2 * (self.span.start.len() + self.span.stored_end().len())
    }
}

pub(crate) struct RangeDeletes {
    /// Sorted by start.
    pub tombstones: Vec<RangeTombstone>,
    /// Fragment `i` is `bounds[i - 1]..bounds[i]`.
    bounds: Vec<Bytes>,
    index: Vec<u8>,
    /// The newest tombstone over each fragment.
    newest: Vec<Option<SeqNo>>,
    /// For readers that do not see the newest: a segment tree over the fragments, as sorted pairs
    /// of a node and a tombstone that covers all fragments under it.
    by_node: OnceLock<Vec<(usize, SeqNo)>>,
    oldest: SeqNo,
}

impl RangeDeletes {
    pub fn new(mut tombstones: Vec<RangeTombstone>) -> Self {
        tombstones.sort_by(|a, b| compare(&a.span.start, &b.span.start));
        let starts = tombstones.iter().map(|tombstone| &tombstone.span.start);
        let ends = tombstones.iter().filter_map(|tombstone| tombstone.span.end.as_ref());
        let mut bounds: Vec<Bytes> = starts.chain(ends).cloned().collect();
        bounds.sort_by(|a, b| compare(a, b));
        bounds.dedup();

        let mut waiting = tombstones.iter().enumerate().peekable();
        let mut begun = BinaryHeap::new();
        let mut newest = vec![None];
        for bound in &bounds {
            while let Some((at, next)) = waiting.next_if(|(_, next)| next.span.starts_by(bound)) {
                begun.push((next.seq, at));
            }
            while begun.peek().is_some_and(|&(_, at)| !tombstones[at].span.ends_after(bound)) {
                begun.pop();
            }
            newest.push(begun.peek().map(|&(seq, _)| seq));
        }
        let index = key_index::build(bounds.iter().map(|bound| &bound[..]));
        let oldest = tombstones.iter().map(|tombstone| tombstone.seq).min().unwrap_or(SeqNo::MAX);
        Self { tombstones, bounds, index, newest, by_node: OnceLock::new(), oldest }
    }

    #[inline]
    pub fn fragment_of(&self, key: &[u8]) -> usize {
        KeyIndex::new(&self.index).count_through(key)
    }

    /// A fragment's start and end.
    #[inline]
    pub fn bounds_of(&self, fragment: usize) -> (&[u8], Option<&[u8]>) {
        let bound = |at: usize| self.bounds.get(at).map(|bound| &bound[..]);
        (fragment.checked_sub(1).and_then(bound).unwrap_or_default(), bound(fragment))
    }

    /// The newest tombstone over a fragment that a reader at `read_seq` can see.
    #[inline]
    pub fn newest_over(&self, fragment: usize, read_seq: SeqNo) -> Option<SeqNo> {
        let newest = self.newest[fragment].filter(|_| self.oldest <= read_seq)?;
        if newest <= read_seq {
            return Some(newest);
        }
        // Only a snapshot from the midst of this set's writes comes here.
        let by_node = self.by_node.get_or_init(|| self.segment_tree());
        let nodes = std::iter::successors(Some(self.newest.len() + fragment), |&node| {
            (node > 1).then_some(node / 2)
        });
        let newest_in = |node| {
            by_node[..by_node.partition_point(|&pair| pair <= (node, read_seq))]
                .last()
                .filter(|it| it.0 == node)
        };
        nodes.filter_map(newest_in).map(|&(_, seq)| seq).max()
    }

    /// Node `n` has the children `2n` and `2n + 1`, and the fragments are the leaves.
    #[cold]
    fn segment_tree(&self) -> Vec<(usize, SeqNo)> {
        let (leaves, mut pairs) = (self.newest.len(), Vec::new());
        for RangeTombstone { span, seq } in &self.tombstones {
            let mut low = leaves + self.fragment_of(&span.start);
            let mut high = leaves + span.end.as_ref().map_or(leaves, |end| self.fragment_of(end));
            while low < high {
                pairs.extend((low % 2 == 1).then_some((low, *seq)));
                pairs.extend((high % 2 == 1).then_some((high - 1, *seq)));
                (low, high) = (low.div_ceil(2), high / 2);
            }
        }
        pairs.sort_unstable();
        pairs
    }

    #[inline]
    pub fn newest_covering(&self, key: &[u8], read_seq: SeqNo) -> Option<SeqNo> {
        self.newest_over(self.fragment_of(key), read_seq)
    }

    /// The fragments that hold some key of `span`.
    fn fragments_in(&self, span: &Span) -> impl Iterator<Item = usize> {
        let all = self.fragment_of(&span.start)..self.newest.len();
        all.take_while(|&fragment| span.ends_after(self.bounds_of(fragment).0))
    }

    /// Whether a reader at `read_seq` sees every key of `span` as deleted.
    pub fn covers(&self, span: &Span, read_seq: SeqNo) -> bool {
        self.fragments_in(span).all(|fragment| self.newest_over(fragment, read_seq).is_some())
    }

    /// Whether a tombstone written after `seq` covers any key of `span`.
    pub fn touches_since(&self, span: &Span, seq: SeqNo) -> bool {
        self.fragments_in(span).any(|fragment| self.newest[fragment] > Some(seq))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reader_sees_the_newest_tombstone_up_to_its_read_sequence() {
        let tombstones = [("b", "f", 3), ("d", "", 5), ("c", "e", 9)].map(|(start, end, seq)| {
            RangeTombstone { span: Span::from_stored(start.as_bytes(), end.as_bytes()), seq }
        });
        let set = RangeDeletes::new(tombstones.to_vec());
        for (key, read_seq) in (b'a'..b'h').flat_map(|key| (0..11).map(move |seq| ([key], seq))) {
            let over = tombstones.iter().filter(|it| it.span.contains(&key) && it.seq <= read_seq);
            assert_eq!(set.newest_covering(&key, read_seq), over.map(|it| it.seq).max());
        }
        assert!(set.covers(&Span::of(&("b"..)), 5) && !set.covers(&Span::of(&("b"..)), 4));
        assert!(set.touches_since(&Span::of(&("a"..="c")), 5));
        assert!(!set.touches_since(&Span::of(&("a".."c")), 5));
    }
}
