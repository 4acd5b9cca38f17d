//! fjall, with 10-bit filters on every level, the data-block hash index, and whole filters and
//! indexes pinned in memory on top of the budget.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fjall::config::{
    BlockSizePolicy, BloomConstructionPolicy, FilterPolicy, FilterPolicyEntry, HashRatioPolicy,
    PartitioningPolicy, PinningPolicy,
};
use fjall::{
    AbstractTree, CompressionType, Database, Guard, Keyspace, KeyspaceCreateOptions,
    KvSeparationOptions, OptimisticTxDatabase, OptimisticTxKeyspace, PersistMode, Readable,
};

use super::{Balances, Bank, Call, Engine, Lsm, Queue, Setup, Span, moved};
use crate::data::Records;

fn options(setup: Setup) -> KeyspaceCreateOptions {
    let bloom = FilterPolicyEntry::Bloom(BloomConstructionPolicy::BitsPerKey(10.0));
    let blobs = KvSeparationOptions::default().compression(large_value_compression(setup));
    KeyspaceCreateOptions::default()
        .max_memtable_size(setup.buffer_bytes() as u64)
        .data_block_size_policy(BlockSizePolicy::all(setup.engine.block_bytes() as u32))
        .filter_policy(FilterPolicy::all(bloom))
        .filter_block_pinning_policy(PinningPolicy::all(true))
        .index_block_pinning_policy(PinningPolicy::all(true))
        .filter_block_partitioning_policy(PartitioningPolicy::all(false))
        .index_block_partitioning_policy(PartitioningPolicy::all(false))
        .data_block_hash_ratio_policy(HashRatioPolicy::all(1.33))
        .with_kv_separation(setup.large_values.then_some(blobs))
}

fn large_value_compression(setup: Setup) -> CompressionType {
    if setup.incompressible { CompressionType::None } else { CompressionType::Lz4 }
}

pub struct Fjall {
    keyspace: Keyspace,
    db: Database,
    setup: Setup,
}

impl Fjall {
    fn sync_if_asked(&self) -> Result<()> {
        if self.setup.synced {
            self.db.persist(PersistMode::SyncData)?;
        }
        Ok(())
    }
}

fn walk(
    entries: impl Iterator<Item = Guard>,
    mut visit: impl FnMut(&[u8], &[u8]) -> bool,
) -> Result<()> {
    for entry in entries {
        let (key, value) = entry.into_inner()?;
        if !visit(&key, &value) {
            break;
        }
    }
    Ok(())
}

impl Engine for Fjall {
    type Bank = FjallBank;

    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        let db = Database::builder(dir)
            .cache_size(setup.budget as u64)
            .journal_compression(large_value_compression(setup))
            .open()?;
        Ok(Self { keyspace: db.keyspace("default", || options(setup))?, db, setup })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.put_in(&self.keyspace, key, value)
    }

    fn put_batch(&self, records: &Records) -> Result<()> {
        let mut batch = self.db.batch();
        for (key, value) in records.iter() {
            batch.insert(&self.keyspace, key, value);
        }
        batch.commit()?;
        self.sync_if_asked()
    }

    fn remove(&self, key: &[u8]) -> Result<()> {
        self.keyspace.remove(key)?;
        self.sync_if_asked()
    }

    fn ingest(&self, records: &Records) -> Result<()> {
        let mut ingestion = self.keyspace.start_ingestion()?;
        for (key, value) in records.iter() {
            ingestion.write(key, value)?;
        }
        Ok(ingestion.finish()?)
    }

    fn settle(&self) -> Result<()> {
        self.keyspace.rotate_memtable_and_wait()?;
        // fjall has no call that waits for compaction, so watch for a few quiet moments in a row.
        let mut quiet = 0;
        while quiet < 3 {
            std::thread::sleep(Duration::from_millis(1));
            let busy = self.db.active_compactions() + self.keyspace.sealed_memtable_count() > 0;
            quiet = if busy { 0 } else { quiet + 1 };
        }
        Ok(())
    }

    fn get(&self, key: &[u8], found: impl FnOnce(Option<&[u8]>)) -> Result<()> {
        self.get_in(&self.keyspace, key, found)
    }

    fn scan(&self, span: Span, visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        match span {
            Span::All | Span::Owned => walk(self.keyspace.iter(), visit),
            Span::Backwards => walk(self.keyspace.iter().rev(), visit),
            Span::From(start) => walk(self.keyspace.range(start..), visit),
            Span::Between(start, end) => walk(self.keyspace.range(start..end), visit),
            Span::Prefix(prefix) => walk(self.keyspace.prefix(prefix), visit),
        }
    }

    fn filter_bytes(&self) -> Result<u64> {
        Ok(self.keyspace.tree.filter_size())
    }
}

pub struct FjallBank {
    keyspace: OptimisticTxKeyspace,
    db: OptimisticTxDatabase,
}

impl Bank for FjallBank {
    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        let db = OptimisticTxDatabase::builder(dir).cache_size(setup.budget as u64).open()?;
        Ok(Self { keyspace: db.keyspace("default", || options(setup))?, db })
    }

    fn transfer(&self, [from, to]: [&[u8]; 2], amount: i64) -> Result<Balances> {
        loop {
            let mut tx = self.db.write_tx()?;
            let get = |key| tx.get(&self.keyspace, key);
            let new = moved([get(from)?.as_deref(), get(to)?.as_deref()], amount);
            tx.insert(&self.keyspace, from, new[0]);
            tx.insert(&self.keyspace, to, new[1]);
            if tx.commit()?.is_ok() {
                return Ok(new);
            }
        }
    }
}

impl Queue for FjallBank {
    fn pop_and_push(
        &self,
        key: &[u8],
        value: &[u8],
        popped: impl FnOnce(&[u8], &[u8]),
    ) -> Result<()> {
        let mut tx = self.db.write_tx()?;
        let first = tx.first_key_value(&self.keyspace).context("the queue is empty")?;
        let (first, its_value) = first.into_inner()?;
        popped(&first, &its_value);
        tx.remove(&self.keyspace, first);
        tx.insert(&self.keyspace, key, value);
        Ok(tx.commit()??)
    }
}

impl Lsm for Fjall {
    type Keyspace<'a> = Keyspace;

    fn keyspace(&self, name: &str) -> Result<Keyspace> {
        Ok(self.db.keyspace(name, || options(self.setup))?)
    }

    fn put_in(&self, keyspace: &Keyspace, key: &[u8], value: &[u8]) -> Result<()> {
        keyspace.insert(key, value)?;
        self.sync_if_asked()
    }

    fn get_in(
        &self,
        keyspace: &Keyspace,
        key: &[u8],
        found: impl FnOnce(Option<&[u8]>),
    ) -> Result<()> {
        found(keyspace.get(key)?.as_deref());
        Ok(())
    }

    fn snapshot(&self) -> impl Fn(&[u8]) -> Result<Option<Vec<u8>>> {
        let snapshot = self.db.snapshot();
        move |key| Ok(snapshot.get(&self.keyspace, key)?.map(|value| value.to_vec()))
    }

    fn call(&self, call: Call, key: &[u8], _value: &[u8]) -> Result<bool> {
        match call {
            Call::ContainsKey => ensure!(self.keyspace.contains_key(key)?),
            Call::ApproximateLen => ensure!(self.keyspace.approximate_len() > 0),
            Call::KeyspaceNames => ensure!(!self.db.list_keyspace_names().is_empty()),
            Call::Sync => self.db.persist(PersistMode::SyncData)?,
            Call::Flush => self.keyspace.rotate_memtable_and_wait()?,
            Call::Compact => {
                self.keyspace.rotate_memtable_and_wait()?;
                self.keyspace.major_compact()?;
            }
            Call::ClearKeyspace(name) => self.keyspace(name)?.clear()?,
            Call::DropKeyspace(name) => self.db.delete_keyspace(self.keyspace(name)?)?,
            Call::FirstKey => {
                ensure!(*self.keyspace.range(key..).next().context("no key")?.key()? == *key)
            }
            Call::Stats
            | Call::GetCached
            | Call::CompactRange
            | Call::Backup(_)
            | Call::InsertWithTtl
            | Call::Update
            | Call::CompareAndSwap
            | Call::Checkpoint(_) => {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn scan_keys(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        Ok(self.keyspace.iter().try_for_each(|entry| entry.key().map(|key| visit(&key)))?)
    }
}
