//! Decides which entries a flush or compaction keeps.
//!
//! Invariant: no live snapshot, and no later reader, can tell the difference.
//!
//! Snapshots cut the sequence numbers into *stripes*. Every reader sees either all of a
//! stripe's writes or none, so only a key's newest version in each stripe matters.
//! All readers see the oldest stripe, and there sequence numbers become zero.

use crate::base::clock::ReadPoint;
use crate::base::entry::{Entry, Kind, NEVER, SeqNo};
use crate::base::error::Result;
use crate::base::keys::{Span, equal};
use crate::base::range_deletes::RangeTombstone;

/// What readers can still ask for.
#[derive(Clone, Debug)]
pub(crate) struct SnapshotList {
    /// Sorted. Each has the earliest clock of any reader that sees its stripe.
    readers: Vec<ReadPoint>,
    /// Deletions after this must be kept, so that a transaction can find its conflicts.
    oldest_transaction: SeqNo,
}

impl SnapshotList {
    /// `readers` must include the present, which stands for all readers yet to come.
    pub fn of(mut readers: Vec<ReadPoint>, oldest_transaction: SeqNo) -> Self {
        readers.sort_by_key(|reader| reader.read_seq);
        for at in (1..readers.len()).rev() {
            if readers[at].now.rank() < readers[at - 1].now.rank() {
                readers[at - 1].now = readers[at].now.clone();
            }
        }
        Self { readers, oldest_transaction }
    }

    pub fn oldest(&self) -> SeqNo {
        self.readers[0].read_seq
    }

    /// The oldest reader that sees the write `seq`. If it is hidden from that one, it is from all.
    #[inline]
    pub fn first_to_see(&self, seq: SeqNo) -> Option<&ReadPoint> {
        self.readers.get(self.stripe(seq))
    }

    #[inline]
    fn stripe(&self, seq: SeqNo) -> usize {
        if seq <= self.oldest() { 0 } else { self.readers.partition_point(|it| it.read_seq < seq) }
    }

    /// The range tombstones to keep, by start. `hides_more` says if older runs overlap a span.
    pub(super) fn retain_ranges(
        &self,
        mut all: Vec<RangeTombstone>,
        hides_more: impl Fn(&Span) -> bool,
    ) -> Vec<RangeTombstone> {
        // Within a stripe, only which keys are deleted matters: what they hid there is dropped.
        for tombstone in &mut all {
            tombstone.seq = self
                .stripe(tombstone.seq)
                .checked_sub(1)
                .map_or(0, |before| self.readers[before].read_seq + 1);
        }
        all.sort_by(|a, b| (a.seq, &a.span.start).cmp(&(b.seq, &b.span.start)));
        all.dedup_by(|next, kept| next.seq == kept.seq && kept.span.absorb(&next.span));
        all.retain(|tombstone| tombstone.seq > 0 || hides_more(&tombstone.span));
        all.sort_by(|a, b| a.span.start.cmp(&b.span.start));
        all
    }
}

/// Judges entries that come by key, and then newest first.
pub(crate) struct Retain<'a> {
    snapshots: &'a SnapshotList,
    key: Vec<u8>,
    /// Of the entry before, if there was one.
    stripe: Option<usize>,
    /// The key's tombstones that are needed only if an older value is kept.
    undecided: Vec<SeqNo>,
}

impl<'a> Retain<'a> {
    pub fn new(snapshots: &'a SnapshotList) -> Self {
        Self { snapshots, key: Vec::new(), stripe: None, undecided: Vec::new() }
    }

    /// Passes to `keep` what is to be written now that `entry` has come.
    ///
    /// `is_range_deleted` says whether it is for a reader at the given read sequence.
    /// `may_be_below` says whether an older run may hold the key.
    #[inline(always)]
    pub fn judge(
        &mut self,
        mut entry: Entry,
        is_range_deleted: impl FnOnce(SeqNo) -> bool,
        may_be_below: impl FnOnce() -> bool,
        mut keep: impl FnMut(&Entry) -> Result<()>,
    ) -> Result<()> {
        let stripe = self.snapshots.stripe(entry.seq);
        let stripe_before = self.stripe.replace(stripe);
        if stripe_before.is_none() || !equal(&self.key, entry.key) {
            entry.key.clone_into(&mut self.key);
            self.undecided.clear();
        } else if stripe_before == Some(stripe) {
            return Ok(());
        }
        let reader = self.snapshots.readers.get(stripe);
        if is_range_deleted(reader.map_or(SeqNo::MAX, |it| it.read_seq)) {
            return Ok(());
        }
        // An expired value still has to hide older ones.
        if reader.is_some_and(|it| !it.now.is_live(&entry)) {
            entry = Entry { seq: entry.seq, ..Entry::tombstone(entry.key) };
        }
        if entry.kind == Kind::Tombstone
            && entry.seq <= self.snapshots.oldest_transaction
            && !may_be_below()
        {
            self.undecided.push(entry.seq);
            return Ok(());
        }
        self.undecided
            .drain(..)
            .try_for_each(|seq| keep(&Entry { seq, ..Entry::tombstone(entry.key) }))?;
        // If any reader has seen the clock step back, a key's place in the order decides when it expires.
        let needs_seq = stripe > 0 || entry.expires != NEVER;
        keep(&Entry { seq: if needs_seq { entry.seq } else { 0 }, ..entry })
    }
}
