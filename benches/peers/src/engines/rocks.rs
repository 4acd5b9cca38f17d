//! RocksDB, with filters, LZ4, the clock cache, the data-block hash index and a memtable filter.
//!
//! Its filters and indexes stay in memory outside the cache, on top of the budget. Under a tight
//! one they are partitioned and cached, as its manual advises, with their top levels pinned.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rocksdb::backup::{BackupEngine, BackupEngineOptions};
use rocksdb::checkpoint::Checkpoint;
use rocksdb::perf::set_perf_stats;
use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, BottommostLevelCompaction, BoundColumnFamily, Cache,
    CompactOptions, DBCompressionType, DBWithThreadMode, DataBlockIndexType, Env, ErrorKind,
    IngestExternalFileOptions, IteratorMode, MergeOperands, MultiThreaded, OptimisticTransactionDB,
    OptimisticTransactionOptions, Options, PerfContext, PerfMetric, PerfStatsLevel, ReadOptions,
    ReadTier, SliceTransform, SstFileWriter, WaitForCompactOptions, WriteBatch, WriteOptions,
    properties,
};

use super::{
    Balances, Bank, Call, Engine, Lsm, Name, Queue, Service, Setup, Span, counter_value,
    end_of_prefix, moved,
};
use crate::data::Records;

type Db = DBWithThreadMode<MultiThreaded>;

const DICTIONARY_BYTES: i32 = 16 << 10;
const MAX_MERGES: usize = 4;

fn options(setup: Setup) -> Result<Options> {
    let mut table = BlockBasedOptions::default();
    table.set_block_size(setup.engine.block_bytes());
    if setup.engine == Name::Ribbon {
        // The argument is the size of a Bloom filter as good; this takes about 10 bits a key.
        table.set_ribbon_filter(14.3);
    } else {
        table.set_bloom_filter(10.0, false);
    }
    let row_bytes = if setup.engine == Name::RocksdbRows { setup.budget / 3 * 2 } else { 0 };
    let cache_bytes = if setup.is_tight { setup.budget / 2 } else { setup.budget - row_bytes };
    let (cache, buffer_bytes) =
        (Cache::new_hyper_clock_cache(cache_bytes, 0), setup.buffer_bytes());
    table.set_block_cache(&cache);
    if setup.is_tight {
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_metadata_block_size(4096);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_top_level_index_and_filter(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
    }
    table.set_data_block_index_type(DataBlockIndexType::BinaryAndHash);

    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&table);
    options.set_compression_type(DBCompressionType::Lz4);
    options.increase_parallelism(std::thread::available_parallelism()?.get().max(2).try_into()?);
    options.set_bytes_per_sync(1 << 20);
    options.set_write_buffer_size(buffer_bytes);
    options.set_max_write_buffer_number(2);
    // As large as level 0, as the manual advises. For the usual buffers that is the default.
    options.set_max_bytes_for_level_base(4 * buffer_bytes as u64);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    if let Some(len) = setup.prefix_filter {
        options.set_prefix_extractor(SliceTransform::create_fixed_prefix(len));
    }
    match setup.engine {
        Name::RocksdbRows => options.set_row_cache(&Cache::new_lru_cache(row_bytes)),
        Name::RocksdbRecycled => options.set_recycle_log_file_num(2),
        Name::RocksdbZstd => {
            options.set_bottommost_compression_type(DBCompressionType::Zstd);
            // The default window, level and strategy. Its manual advises training on a hundred
            // times the dictionary's size.
            options.set_bottommost_compression_options(-14, 3, 0, DICTIONARY_BYTES, true);
            options.set_bottommost_zstd_max_train_bytes(100 * DICTIONARY_BYTES, true);
        }
        _ => {}
    }
    if setup.counters {
        options.set_merge_operator_associative("sum", sum);
        // Without a limit, every get of a busy counter would add up all that the memtable holds.
        options.set_max_successive_merges(MAX_MERGES);
    }
    if setup.large_values {
        options.set_enable_blob_files(true);
        options.set_enable_blob_gc(true);
        options.set_blob_cache(&cache);
        if !setup.incompressible {
            options.set_blob_compression_type(DBCompressionType::Lz4);
        }
    }
    Ok(options)
}

fn sum(_key: &[u8], base: Option<&[u8]>, additions: &MergeOperands) -> Option<Vec<u8>> {
    let added: i64 = additions.iter().map(|addition| counter_value(Some(addition))).sum();
    Some((counter_value(base) + added).to_be_bytes().to_vec())
}

pub struct Rocks {
    db: Db,
    options: Options,
    setup: Setup,
    read: ReadOptions,
    write: WriteOptions,
}

impl Rocks {
    fn family(&self, name: &str) -> Result<Arc<BoundColumnFamily<'_>>> {
        self.db.cf_handle(name).context("no such column family")
    }
}

impl Engine for Rocks {
    type Bank = RocksBank;
    const REMOVES_RANGES: bool = true;

    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        let options = options(setup)?;
        let db = Db::open_cf_with_opts(&options, dir, [("default", options.clone())])?;
        let mut write = WriteOptions::default();
        write.set_sync(setup.synced);
        Ok(Self { db, options, setup, read: ReadOptions::default(), write })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.put_opt(key, value, &self.write)?)
    }

    fn put_batch(&self, records: &Records) -> Result<()> {
        let mut batch = WriteBatch::default();
        for (key, value) in records.iter() {
            batch.put(key, value);
        }
        Ok(self.db.write_opt(batch, &self.write)?)
    }

    fn remove(&self, key: &[u8]) -> Result<()> {
        Ok(self.db.delete_opt(key, &self.write)?)
    }

    fn remove_range(&self, start: &[u8], end: &[u8]) -> Result<()> {
        Ok(self.db.delete_range_cf_opt(&self.family("default")?, start, end, &self.write)?)
    }

    fn ingest(&self, records: &Records) -> Result<()> {
        let path = self.db.path().join("incoming");
        let mut writer = SstFileWriter::create(&self.options);
        writer.open(&path)?;
        for (key, value) in records.iter() {
            writer.put(key, value)?;
        }
        writer.finish()?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        Ok(self.db.ingest_external_file_opts(&options, vec![path])?)
    }

    fn settle(&self) -> Result<()> {
        let mut options = WaitForCompactOptions::default();
        options.set_flush(true);
        Ok(self.db.wait_for_compact(&options)?)
    }

    fn get(&self, key: &[u8], found: impl FnOnce(Option<&[u8]>)) -> Result<()> {
        found(self.db.get_pinned_opt(key, &self.read)?.as_deref());
        Ok(())
    }

    fn get_many(&self, keys: &[&[u8]], mut found: impl FnMut(usize, Option<&[u8]>)) -> Result<()> {
        let family = self.family("default")?;
        let values = self.db.batched_multi_get_cf_opt(&family, keys, false, &self.read);
        for (i, value) in values.into_iter().enumerate() {
            found(i, value?.as_deref());
        }
        Ok(())
    }

    fn scan(&self, span: Span, mut visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        let mut options = ReadOptions::default();
        match span {
            Span::All | Span::Backwards | Span::Owned => options.fill_cache(self.setup.short_scans),
            Span::Prefix(_) if self.setup.prefix_filter.is_some() => {
                options.set_prefix_same_as_start(true)
            }
            Span::Prefix(prefix) => {
                if let Some(end) = end_of_prefix(prefix) {
                    options.set_iterate_upper_bound(end);
                }
            }
            Span::Between(_, end) => options.set_iterate_upper_bound(end),
            Span::From(_) => {}
        }
        if let Span::Owned = span {
            for entry in self.db.iterator_opt(IteratorMode::Start, options) {
                let (key, value) = entry?;
                if !visit(&key, &value) {
                    break;
                }
            }
            return Ok(());
        }
        let mut cursor = self.db.raw_iterator_opt(options);
        match span {
            Span::From(start) | Span::Between(start, _) | Span::Prefix(start) => cursor.seek(start),
            Span::Backwards => cursor.seek_to_last(),
            Span::All | Span::Owned => cursor.seek_to_first(),
        }
        while cursor.item().is_some_and(|(key, value)| visit(key, value)) {
            if let Span::Backwards = span { cursor.prev() } else { cursor.next() }
        }
        Ok(cursor.status()?)
    }

    fn filter_bytes(&self) -> Result<u64> {
        let text = self.db.property_value(properties::AGGREGATED_TABLE_PROPERTIES)?;
        let mut fields = text.iter().flat_map(|text| text.split("; "));
        let size = fields.find_map(|field| field.strip_prefix("filter block size="));
        Ok(size.context("RocksDB gave no filter size")?.parse()?)
    }
}

pub struct RocksBank {
    db: OptimisticTransactionDB,
    read: ReadOptions,
    write: WriteOptions,
    transaction: OptimisticTransactionOptions,
}

impl Bank for RocksBank {
    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        Ok(Self {
            db: OptimisticTransactionDB::open(&options(setup)?, dir)?,
            read: ReadOptions::default(),
            write: WriteOptions::default(),
            transaction: OptimisticTransactionOptions::default(),
        })
    }

    fn transfer(&self, [from, to]: [&[u8]; 2], amount: i64) -> Result<Balances> {
        loop {
            let tx = self.db.transaction_opt(&self.write, &self.transaction);
            let get = |key| tx.get_pinned_for_update_opt(key, true, &self.read);
            let new = moved([get(from)?.as_deref(), get(to)?.as_deref()], amount);
            tx.put(from, new[0])?;
            tx.put(to, new[1])?;
            match tx.commit() {
                Err(error) if matches!(error.kind(), ErrorKind::Busy | ErrorKind::TryAgain) => {}
                outcome => return Ok(outcome.map(|()| new)?),
            }
        }
    }
}

impl Queue for RocksBank {
    fn pop_and_push(
        &self,
        key: &[u8],
        value: &[u8],
        popped: impl FnOnce(&[u8], &[u8]),
    ) -> Result<()> {
        let tx = self.db.transaction_opt(&self.write, &self.transaction);
        let mut cursor = tx.raw_iterator();
        cursor.seek_to_first();
        cursor.status()?;
        let (first, its_value) = cursor.item().context("the queue is empty")?;
        popped(first, its_value);
        let first = first.to_vec();
        drop(cursor);
        tx.delete(first)?;
        tx.put(key, value)?;
        Ok(tx.commit()?)
    }
}

impl Service for Rocks {
    fn put_and_count(&self, key: &[u8], value: &[u8], counter: &[u8]) -> Result<()> {
        let mut batch = WriteBatch::default();
        batch.put(key, value);
        batch.merge(counter, 1_i64.to_be_bytes());
        Ok(self.db.write_opt(batch, &self.write)?)
    }

    fn count_and_get(&self, counter: &[u8]) -> Result<i64> {
        self.db.merge_opt(counter, 1_i64.to_be_bytes(), &self.write)?;
        Ok(counter_value(self.db.get_pinned_opt(counter, &self.read)?.as_deref()))
    }

    fn follower(
        &self,
        dir: &Path,
        scratch: &Path,
    ) -> Result<impl FnMut(&[u8]) -> Result<Option<Vec<u8>>>> {
        let secondary = Db::open_as_secondary(&options(self.setup)?, dir, scratch)?;
        Ok(move |key: &[u8]| {
            secondary.try_catch_up_with_primary()?;
            Ok(secondary.get(key)?)
        })
    }
}

impl Lsm for Rocks {
    type Keyspace<'a> = Arc<BoundColumnFamily<'a>>;

    fn keyspace(&self, name: &str) -> Result<Self::Keyspace<'_>> {
        if self.db.cf_handle(name).is_none() {
            self.db.create_cf(name, &self.options)?;
        }
        self.family(name)
    }

    fn put_in(&self, keyspace: &Self::Keyspace<'_>, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.put_cf_opt(keyspace, key, value, &self.write)?)
    }

    fn get_in(
        &self,
        keyspace: &Self::Keyspace<'_>,
        key: &[u8],
        found: impl FnOnce(Option<&[u8]>),
    ) -> Result<()> {
        found(self.db.get_pinned_cf_opt(keyspace, key, &self.read)?.as_deref());
        Ok(())
    }

    fn snapshot(&self) -> impl Fn(&[u8]) -> Result<Option<Vec<u8>>> {
        let snapshot = self.db.snapshot();
        move |key| Ok(snapshot.get(key)?)
    }

    fn call(&self, call: Call, key: &[u8], value: &[u8]) -> Result<bool> {
        let db = &self.db;
        match call {
            Call::ContainsKey => ensure!(db.get_pinned_opt(key, &self.read)?.is_some()),
            Call::ApproximateLen => {
                ensure!(db.property_int_value(properties::ESTIMATE_NUM_KEYS)?.is_some())
            }
            Call::Stats => drop(black_box(db.property_value(properties::STATS)?)),
            Call::KeyspaceNames => ensure!(!Db::list_cf(&self.options, db.path())?.is_empty()),
            Call::Sync => db.flush_wal(true)?,
            Call::Flush => db.flush()?,
            Call::Compact => {
                let mut options = CompactOptions::default();
                if self.setup.engine == Name::RocksdbZstd {
                    // Tables that were moved to the last level as they were must be rewritten too.
                    options
                        .set_bottommost_level_compaction(BottommostLevelCompaction::ForceOptimized);
                }
                db.compact_range_opt(None::<&[u8]>, None::<&[u8]>, &options);
            }
            Call::ClearKeyspace(name) => {
                db.delete_range_cf_opt(&self.family(name)?, &[][..], &[0xff; 32], &self.write)?;
            }
            Call::DropKeyspace(name) => db.drop_cf(name)?,
            Call::Checkpoint(dir) => Checkpoint::new(db)?.create_checkpoint(dir)?,
            Call::GetCached => {
                let mut options = ReadOptions::default();
                options.set_read_tier(ReadTier::BlockCache);
                match db.get_pinned_opt(key, &options) {
                    Err(error) if error.kind() == ErrorKind::Incomplete => {}
                    found => ensure!(found?.as_deref() == Some(value)),
                }
            }
            Call::FirstKey => {
                let mut cursor = db.raw_iterator();
                cursor.seek(key);
                ensure!(cursor.key() == Some(key));
            }
            Call::CompactRange => db.compact_range(Some(key), Some(key)),
            Call::Backup(dir) => {
                let mut backups =
                    BackupEngine::open(&BackupEngineOptions::new(dir)?, &Env::new()?)?;
                backups.create_new_backup(db)?;
                backups.purge_old_backups(1)?;
            }
            Call::InsertWithTtl | Call::Update | Call::CompareAndSwap => return Ok(false),
        }
        Ok(true)
    }

    fn blocks_needed(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<u64>> {
        let mut counts = PerfContext::default();
        set_perf_stats(PerfStatsLevel::EnableCount);
        counts.reset();
        work()?;
        set_perf_stats(PerfStatsLevel::Disable);
        // Filters and indexes are held outside the cache, so these are data blocks alone.
        Ok(Some(
            counts.metric(PerfMetric::BlockReadCount)
                + counts.metric(PerfMetric::BlockCacheHitCount),
        ))
    }

    fn sorted_runs(&self) -> Result<Option<u64>> {
        let mut levels = Vec::from_iter(self.db.live_files()?.iter().map(|file| file.level));
        levels.sort_unstable();
        // Each table of level 0 is a run of its own.
        levels.dedup_by(|a, b| a == b && *a > 0);
        Ok(Some(levels.len() as u64))
    }
}
