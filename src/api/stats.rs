//! What a store reports of itself.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::engine::{Engine, KeyspaceState};
use crate::env::budget::Use;
use crate::version::Run;

/// Counts since the store was opened, its memory now, and the shape of its trees.
///
/// A lookup meets each sorted run until it finds its key, so it can count as several skips.
///
/// ```
/// # let db = sievedb::Db::temporary()?;
/// db.ingest((0..10_000u32).map(|n| ((2 * n).to_be_bytes(), "even")))?;
/// for n in 0..10_000u32 {
///     assert!(!db.contains_key((2 * n + 1).to_be_bytes())?);
/// }
/// assert!(db.stats().blocks_read < 100); // The filters saved over 99% of the reads.
/// # Ok::<(), sievedb::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Keys asked for, by `get`, `contains_key` and `get_many`.
    pub lookups: u64,
    /// Lookups that a memtable answered.
    pub memtable_hits: u64,
    /// Times that a sorted run was passed over because no table's key range held the key, or all
    /// of it was newer than the snapshot.
    pub range_skips: u64,
    /// Times that a table's Bloom filter ruled the key out.
    pub table_filter_skips: u64,
    /// Times that a block's filter ruled it out, after the Bloom filter had not.
    pub block_filter_skips: u64,
    /// Times that a prefix filter spared a scan a table.
    pub prefix_filter_skips: u64,
    /// Times that a range filter did.
    pub range_filter_skips: u64,
    /// Times that a key passed a table's filters, and the table had no version of it. When the
    /// same key is asked for again, the cache knows that without a read.
    pub false_positives: u64,
    /// Deleted and expired keys that scans had to step over.
    pub dead_keys_skipped: u64,
    /// Times that a lookup or scan needed a data block but no read, thanks to the cache.
    pub cache_hits: u64,
    /// Data blocks that lookups and scans read and decoded.
    pub blocks_read: u64,
    /// Bytes of data blocks that lookups and scans read, read-ahead included.
    pub bytes_read: u64,
    /// Reads of filters, indexes and other parts of tables that are not data.
    pub metadata_reads: u64,
    /// The bytes of those reads.
    pub metadata_bytes_read: u64,
    /// Read system calls on tables, for any purpose.
    pub read_calls: u64,
    /// Bytes of data blocks that the store read for its own background work.
    pub compaction_bytes_read: u64,
    /// Data blocks written by flushes, compactions and ingests.
    pub blocks_written: u64,
    /// Bytes written to tables.
    pub table_bytes_written: u64,
    /// Bytes of records written to logs.
    pub log_bytes_written: u64,
    /// Syncs of the log. Fewer than synced commits, where those shared them.
    pub log_syncs: u64,
    /// Large values that lookups and scans read.
    pub blobs_read: u64,
    /// Their size on disk.
    pub blob_bytes_read: u64,
    /// Bytes of large values that were moved to new blob files. Writing one to the log does not count.
    pub blob_bytes_written: u64,
    /// Commits that wrote anything.
    pub commits: u64,
    /// Commits of transactions that failed with a conflict, those that were tried again included.
    pub conflicts: u64,
    /// Times that writers were held up because flushes or merges were behind.
    pub stalls: u64,
    /// How long those lasted together.
    pub stall_time: Duration,
    /// About how many bytes wait to be flushed or merged.
    pub pending_bytes: u64,
    /// The size of all the store's files now, those that wait to be deleted included.
    pub disk_bytes: u64,
    /// The size of its blob files.
    pub blob_file_bytes: u64,
    /// Flushes of the memtables.
    pub flushes: u64,
    /// Steps of compaction, those that only moved or dropped tables included.
    pub compactions: u64,
    /// Memory that memtables hold.
    pub memtable_bytes: u64,
    /// Memory that filters, indexes and range tombstones hold.
    pub metadata_bytes: u64,
    /// Memory that the cache holds.
    pub cache_bytes: u64,
    /// Each keyspace's tables, the default keyspace first.
    pub keyspaces: Vec<KeyspaceStats>,
}

/// The tables of one keyspace.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeyspaceStats {
    /// The keyspace's name.
    pub name: String,
    /// Its sorted runs, newest first.
    pub runs: Vec<RunStats>,
}

/// One sorted run: tables that do not overlap, of which a lookup meets at most one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RunStats {
    /// From 0, where flushes arrive, to 6, where most data rests.
    pub level: u8,
    /// How many tables it has.
    pub tables: u64,
    /// Their size on disk.
    pub bytes: u64,
    /// The size of the large values that it refers to.
    pub blob_bytes: u64,
    /// Distinct keys, deleted ones included.
    pub keys: u64,
    /// Versions of keys.
    pub entries: u64,
    /// The entries that say that a key was deleted.
    pub tombstones: u64,
    /// The size of its table and block filters, on disk and in memory alike.
    pub filter_bytes: u64,
    /// The size of its indexes.
    pub index_bytes: u64,
}

impl Stats {
    pub(super) fn of(engine: &Engine) -> Self {
        let versions = &engine.versions;
        let (counters, budget) = (&versions.storage.counters, &versions.storage.budget);
        let keyspace = |keyspace: &Arc<KeyspaceState>| KeyspaceStats {
            name: keyspace.name(),
            runs: keyspace.version().runs.iter().map(|run| RunStats::of(run)).collect(),
        };
        Self {
            lookups: counters.total(|it| &it.lookups),
            memtable_hits: counters.total(|it| &it.memtable_hits),
            range_skips: counters.total(|it| &it.range_skips),
            table_filter_skips: counters.total(|it| &it.table_filter_skips),
            block_filter_skips: counters.total(|it| &it.block_filter_skips),
            prefix_filter_skips: counters.total(|it| &it.prefix_filter_skips),
            range_filter_skips: counters.total(|it| &it.range_filter_skips),
            false_positives: counters.total(|it| &it.false_positives),
            cache_hits: counters.total(|it| &it.cache_hits),
            blocks_read: counters.total(|it| &it.blocks_read),
            bytes_read: counters.total(|it| &it.bytes_read),
            metadata_reads: counters.total(|it| &it.metadata_reads),
            metadata_bytes_read: counters.total(|it| &it.metadata_bytes_read),
            read_calls: counters.total(|it| &it.read_calls),
            compaction_bytes_read: counters.total(|it| &it.compaction_bytes_read),
            blocks_written: counters.total(|it| &it.blocks_written),
            table_bytes_written: counters.total(|it| &it.table_bytes_written),
            log_bytes_written: counters.total(|it| &it.log_bytes_written),
            log_syncs: counters.total(|it| &it.log_syncs),
            dead_keys_skipped: counters.total(|it| &it.dead_keys_skipped),
            blobs_read: counters.total(|it| &it.blobs_read),
            blob_bytes_read: counters.total(|it| &it.blob_bytes_read),
            blob_bytes_written: counters.total(|it| &it.blob_bytes_written),
            commits: counters.total(|it| &it.commits),
            conflicts: counters.total(|it| &it.conflicts),
            stalls: counters.total(|it| &it.stalls),
            stall_time: Duration::from_micros(counters.total(|it| &it.stall_micros)),
            pending_bytes: engine.pending_bytes(),
            disk_bytes: versions.storage.file_bytes()
                + versions.storage.usage.manifest.load(Relaxed),
            blob_file_bytes: versions.storage.usage.blobs.load(Relaxed),
            flushes: counters.total(|it| &it.flushes),
            compactions: counters.total(|it| &it.compactions),
            memtable_bytes: budget.used(Use::Memtables) as u64,
            metadata_bytes: budget.used(Use::Metadata) as u64,
            cache_bytes: budget.cache.bytes() as u64,
            keyspaces: versions.keyspaces().iter().map(keyspace).collect(),
        }
    }
}

impl RunStats {
    fn of(run: &Run) -> Self {
        Self {
            level: run.id.level,
            tables: run.tables.len() as u64,
            bytes: run.bytes,
            blob_bytes: run.tables.iter().map(|table| table.meta.blob_bytes()).sum(),
            keys: run.keys(),
            entries: run.total(|meta| meta.stats.entries),
            tombstones: run.total(|meta| meta.stats.tombstones),
            filter_bytes: run.total(|meta| meta.filter_bytes),
            index_bytes: run.total(|meta| meta.index_bytes),
        }
    }
}
