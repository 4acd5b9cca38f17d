//! sievedb, with its defaults but for durability and the memory budget.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sievedb::{Db, Durability, Error, Keyspace};

use super::{Balances, Bank, Call, Engine, Lsm, Queue, Service, Setup, Span, counter_value, moved};
use crate::data::Records;

pub struct Sieve {
    pub db: Db,
}

impl Engine for Sieve {
    type Bank = Self;
    const REMOVES_RANGES: bool = true;

    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        let durability = if setup.synced { Durability::Synced } else { Durability::Buffered };
        let mut builder = Db::builder(dir).memory_budget(setup.budget).durability(durability);
        if let Some(len) = setup.prefix_filter {
            builder = builder.prefix_filter(len);
        }
        #[cfg(not(feature = "baseline"))]
        if setup.engine == super::Name::SievedbZstd {
            builder = builder.compression(sievedb::Compression::Zstd);
        }
        Ok(Self { db: builder.open()? })
    }

    fn put(&self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.db.insert(key, value)?)
    }

    #[cfg(not(feature = "baseline"))]
    async fn put_async(self: std::sync::Arc<Self>, key: Vec<u8>, value: Vec<u8>) -> Result<()> {
        Ok(self.db.insert_async(key, value).await?)
    }

    fn put_batch(&self, records: &Records) -> Result<()> {
        let mut batch = self.db.batch();
        for (key, value) in records.iter() {
            batch.insert(&self.db, key, value);
        }
        Ok(batch.commit()?)
    }

    fn remove(&self, key: &[u8]) -> Result<()> {
        Ok(self.db.remove(key)?)
    }

    fn remove_range(&self, start: &[u8], end: &[u8]) -> Result<()> {
        Ok(self.db.remove_range(start..end)?)
    }

    fn ingest(&self, records: &Records) -> Result<()> {
        self.db.ingest(records.iter())?;
        Ok(())
    }

    fn settle(&self) -> Result<()> {
        self.db.flush()?;
        Ok(self.db.wait_idle()?)
    }

    fn get(&self, key: &[u8], found: impl FnOnce(Option<&[u8]>)) -> Result<()> {
        found(self.db.get(key)?.as_deref());
        Ok(())
    }

    fn get_many(&self, keys: &[&[u8]], mut found: impl FnMut(usize, Option<&[u8]>)) -> Result<()> {
        for (i, value) in self.db.get_many(keys)?.iter().enumerate() {
            found(i, value.as_deref());
        }
        Ok(())
    }

    fn scan(&self, span: Span, mut visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        let mut cursor = match span {
            Span::Owned => {
                for entry in self.db.iter() {
                    let (key, value) = entry?;
                    if !visit(&key, &value) {
                        break;
                    }
                }
                return Ok(());
            }
            Span::Between(start, end) => self.db.range(start..end).into_cursor(),
            Span::Prefix(prefix) => self.db.prefix(prefix).into_cursor(),
            Span::All | Span::Backwards | Span::From(_) => self.db.cursor(),
        };
        let backwards = matches!(span, Span::Backwards);
        let mut entry = match span {
            Span::From(start) => cursor.seek(start)?,
            Span::Backwards => cursor.last()?,
            _ => cursor.first()?,
        };
        while entry.is_some_and(|(key, value)| visit(key, value)) {
            entry = if backwards { cursor.prev()? } else { cursor.next()? };
        }
        Ok(())
    }

    fn filter_bytes(&self) -> Result<u64> {
        let stats = self.db.stats();
        Ok(stats.keyspaces.iter().flat_map(|space| &space.runs).map(|run| run.filter_bytes).sum())
    }
}

impl Bank for Sieve {
    fn open(dir: &Path, setup: Setup) -> Result<Self> {
        Engine::open(dir, setup)
    }

    fn transfer(&self, [from, to]: [&[u8]; 2], amount: i64) -> Result<Balances> {
        loop {
            let mut tx = self.db.begin();
            let old = [tx.get(&self.db, from)?, tx.get(&self.db, to)?];
            let new = moved([old[0].as_deref(), old[1].as_deref()], amount);
            tx.insert(&self.db, from, new[0]);
            tx.insert(&self.db, to, new[1]);
            match tx.commit() {
                Err(Error::Conflict) => {}
                outcome => return Ok(outcome.map(|()| new)?),
            }
        }
    }
}

impl Queue for Sieve {
    fn pop_and_push(
        &self,
        key: &[u8],
        value: &[u8],
        popped: impl FnOnce(&[u8], &[u8]),
    ) -> Result<()> {
        let mut tx = self.db.begin();
        let (first, its_value) = tx.iter(&self.db).next().context("the queue is empty")??;
        popped(&first, &its_value);
        tx.remove(&self.db, first);
        tx.insert(&self.db, key, value);
        Ok(tx.commit()?)
    }
}

#[cfg(not(feature = "baseline"))]
impl Service for Sieve {
    fn put_and_count(&self, key: &[u8], value: &[u8], counter: &[u8]) -> Result<()> {
        let mut batch = self.db.batch();
        batch.insert(&self.db, key, value);
        batch.add(&self.db, counter, 1);
        Ok(batch.commit()?)
    }

    fn count_and_get(&self, counter: &[u8]) -> Result<i64> {
        self.db.add(counter, 1)?;
        Ok(counter_value(self.db.get(counter)?.as_deref()))
    }

    fn follower(
        &self,
        dir: &Path,
        _scratch: &Path,
    ) -> Result<impl FnMut(&[u8]) -> Result<Option<Vec<u8>>>> {
        let follower = Db::builder(dir).read_only(true).open()?;
        Ok(move |key: &[u8]| {
            follower.catch_up()?;
            Ok(follower.get(key)?.map(|value| value.to_vec()))
        })
    }
}

/// The same work with the calls of release 0.1.
#[cfg(feature = "baseline")]
impl Service for Sieve {
    fn put_and_count(&self, key: &[u8], value: &[u8], counter: &[u8]) -> Result<()> {
        loop {
            let mut tx = self.db.begin();
            let count = counter_value(tx.get(&self.db, counter)?.as_deref());
            tx.insert(&self.db, key, value);
            tx.insert(&self.db, counter, (count + 1).to_be_bytes());
            match tx.commit() {
                Err(Error::Conflict) => {}
                outcome => return Ok(outcome?),
            }
        }
    }

    fn count_and_get(&self, counter: &[u8]) -> Result<i64> {
        self.db.update(counter, |old| Some((counter_value(old) + 1).to_be_bytes()))?;
        Ok(counter_value(self.db.get(counter)?.as_deref()))
    }

    /// A read-only handle sees the store as it was when opened, so catching up is opening again.
    fn follower(
        &self,
        dir: &Path,
        _scratch: &Path,
    ) -> Result<impl FnMut(&[u8]) -> Result<Option<Vec<u8>>>> {
        let dir = dir.to_owned();
        Ok(move |key: &[u8]| {
            let follower = Db::builder(&dir).read_only(true).open()?;
            Ok(follower.get(key)?.map(|value| value.to_vec()))
        })
    }
}

impl Lsm for Sieve {
    type Keyspace<'a> = Keyspace;

    fn keyspace(&self, name: &str) -> Result<Keyspace> {
        Ok(self.db.keyspace(name)?)
    }

    fn put_in(&self, keyspace: &Keyspace, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(keyspace.insert(key, value)?)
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
        move |key| Ok(snapshot.get(&self.db, key)?.map(|value| value.to_vec()))
    }

    fn call(&self, call: Call, key: &[u8], value: &[u8]) -> Result<bool> {
        let db = &self.db;
        match call {
            Call::ContainsKey => ensure!(db.contains_key(key)?),
            Call::ApproximateLen => ensure!(db.approximate_len()?.value > 0),
            Call::Stats => drop(black_box(db.stats())),
            Call::KeyspaceNames => ensure!(!db.keyspace_names()?.is_empty()),
            Call::InsertWithTtl => db.insert_with_ttl(key, value, Duration::from_secs(86_400))?,
            Call::Update => drop(db.update(key, |old| old.map(<[u8]>::to_vec))?),
            Call::CompareAndSwap => ensure!(db.compare_and_swap(key, Some(value), Some(value))?),
            Call::Sync => db.sync()?,
            Call::Flush => db.flush()?,
            Call::Compact => db.compact()?,
            Call::ClearKeyspace(name) => db.clear_keyspace(name)?,
            Call::DropKeyspace(name) => db.drop_keyspace(name)?,
            Call::Checkpoint(dir) => db.checkpoint(dir)?,
            #[cfg(not(feature = "baseline"))]
            Call::GetCached => match db.get_cached(key)? {
                sievedb::Cached::Value(found) => ensure!(found == value),
                other => ensure!(matches!(other, sievedb::Cached::WouldWait)),
            },
            #[cfg(not(feature = "baseline"))]
            Call::FirstKey => ensure!(db.range(key..).keys().next().context("no key")?? == key),
            #[cfg(not(feature = "baseline"))]
            Call::CompactRange => db.compact_range(key..=key)?,
            #[cfg(not(feature = "baseline"))]
            Call::Backup(dir) => drop(db.backup(dir)?),
            #[cfg(feature = "baseline")]
            Call::GetCached | Call::FirstKey | Call::CompactRange | Call::Backup(_) => {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[cfg(not(feature = "baseline"))]
    fn scan_keys(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        Ok(self.db.iter().keys().try_for_each(|key| key.map(|key| visit(&key)))?)
    }

    #[cfg(not(feature = "baseline"))]
    fn count(&self) -> Result<u64> {
        Ok(self.db.iter().try_count()?)
    }

    fn blocks_needed(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<u64>> {
        let so_far = || {
            let stats = self.db.stats();
            stats.blocks_read + stats.cache_hits
        };
        let before = so_far();
        work()?;
        Ok(Some(so_far() - before))
    }

    fn sorted_runs(&self) -> Result<Option<u64>> {
        Ok(Some(self.db.stats().keyspaces[0].runs.len() as u64))
    }

    fn metadata_reads(&self) -> Option<[u64; 2]> {
        let stats = self.db.stats();
        Some([stats.metadata_reads, stats.metadata_bytes_read])
    }
}
