//! Counting without slowing down: each thread adds to counters of its own.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use thread_local::ThreadLocal;

/// A count that one thread writes and any may read.
#[derive(Default)]
pub(crate) struct Count(AtomicU64);

impl Count {
    /// With a single writer this needs no locked instruction.
    #[inline(always)]
    pub fn add(&self, amount: usize) {
        self.0.store(self.get() + amount as u64, Relaxed);
    }

    #[inline(always)]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// One thread's counts. [`Stats`](crate::Stats) says what each means.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counts {
    /// Whether its latest get found a key, which is the best guess at its next.
    pub was_found: AtomicBool,
    pub lookups: Count,
    pub memtable_hits: Count,
    pub range_skips: Count,
    pub table_filter_skips: Count,
    pub block_filter_skips: Count,
    pub prefix_filter_skips: Count,
    pub false_positives: Count,
    pub cache_hits: Count,
    pub blocks_read: Count,
    pub bytes_read: Count,
    pub metadata_reads: Count,
    pub metadata_bytes_read: Count,
    pub read_calls: Count,
    pub compaction_bytes_read: Count,
    pub blocks_written: Count,
    pub table_bytes_written: Count,
    pub log_bytes_written: Count,
    pub log_syncs: Count,
    pub flushes: Count,
    pub compactions: Count,
}

#[derive(Default)]
pub(crate) struct Counters(ThreadLocal<Counts>);

impl Counters {
    #[inline]
    pub fn local(&self) -> &Counts {
        self.0.get_or_default()
    }

    pub fn total(&self, count: impl Fn(&Counts) -> &Count) -> u64 {
        self.0.iter().map(|counts| count(counts).get()).sum()
    }
}
