//! How far commits have got, and which earlier moments readers still hold on to.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use parking_lot::Mutex;

use crate::clock::Clock;
use crate::compaction::Horizon;
use crate::entry::{Millis, SeqNo};

/// What a reader sees: the writes up to `ceiling` that have not expired by `now`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment {
    pub ceiling: SeqNo,
    pub now: Millis,
}

pub(crate) struct Timeline {
    pub clock: Clock,
    /// The latest write that is in a memtable or table.
    applied: AtomicU64,
    /// The latest write that readers see. It moves a whole batch at a time, and a
    /// synced batch becomes visible when it is durable.
    visible: AtomicU64,
    /// With how many hold each. Both parts of a moment only ever grow, so the first is the oldest in both.
    pinned: Mutex<BTreeMap<Moment, usize>>,
}

impl Timeline {
    pub fn new(clock: Clock, last_seq: SeqNo) -> Self {
        Self { clock, applied: last_seq.into(), visible: last_seq.into(), pinned: Mutex::default() }
    }

    #[inline]
    pub fn applied(&self) -> SeqNo {
        self.applied.load(Acquire)
    }

    /// Only whoever holds the writer's lock may call this.
    #[inline]
    pub(super) fn set_applied(&self, seq: SeqNo) {
        self.applied.store(seq, Release);
    }

    #[inline]
    pub fn visible(&self) -> SeqNo {
        self.visible.load(Acquire)
    }

    #[inline]
    pub(super) fn publish(&self, seq: SeqNo) {
        self.visible.fetch_max(seq, AcqRel);
    }

    /// The present moment. Compaction keeps what it shows until it is unpinned.
    pub fn pin(&self) -> Moment {
        // Read under the lock, so that it is never older than a horizon that missed it.
        let mut pinned = self.pinned.lock();
        // The clock comes first, or a key that was renewed in time could seem to have run out.
        let moment = Moment { now: self.clock.now(), ceiling: self.visible() };
        *pinned.entry(moment).or_default() += 1;
        moment
    }

    pub(super) fn unpin(&self, moment: Moment) {
        let mut pinned = self.pinned.lock();
        match pinned.get_mut(&moment) {
            Some(holders) if *holders > 1 => *holders -= 1,
            _ => _ = pinned.remove(&moment),
        }
    }

    pub fn horizon(&self) -> Horizon {
        let pinned = self.pinned.lock();
        let snapshots =
            pinned.keys().map(|moment| moment.ceiling).chain([self.visible()]).collect();
        Horizon {
            snapshots,
            now: pinned.keys().next().map_or_else(|| self.clock.now(), |oldest| oldest.now),
        }
    }
}
