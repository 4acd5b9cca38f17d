//! What the benchmark asks of a store, and one adapter for each.

mod fjall;
mod lmdb;
mod redb;
mod rocks;
mod sieve;

use std::path::Path;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

pub use self::{fjall::Fjall, lmdb::Lmdb, redb::Redb, rocks::Rocks, sieve::Sieve};
use crate::data::Records;

/// Each write buffer of RocksDB and fjall, and their cache.
const PART_BYTES: usize = 64 << 20;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    Sievedb,
    /// RocksDB with Bloom filters
    Rocksdb,
    /// RocksDB with Ribbon filters
    Ribbon,
    Fjall,
    Lmdb,
    Redb,
}

impl Name {
    pub fn label(self) -> &'static str {
        match self {
            Self::Sievedb => "sievedb",
            Self::Rocksdb => "RocksDB Bloom",
            Self::Ribbon => "RocksDB Ribbon",
            Self::Fjall => "fjall",
            Self::Lmdb => "LMDB",
            Self::Redb => "redb",
        }
    }

    pub fn is_b_tree(self) -> bool {
        matches!(self, Self::Lmdb | Self::Redb)
    }
}

/// How to open a store.
#[derive(Clone, Copy)]
pub struct Setup {
    /// Whether a write must survive power loss, rather than only a killed process.
    pub synced: bool,
    /// The memory budget of sievedb and the cache of redb.
    pub budget: usize,
    /// Whether RocksDB must keep to that budget too, filters and indexes included.
    pub is_tight: bool,
    pub prefix_filter: Option<usize>,
    /// Whether to keep values apart from keys, as the peers advise for large ones.
    pub large_values: bool,
    /// Whether scans from either end stop early, so that RocksDB should cache what they read.
    pub short_scans: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            synced: false,
            budget: 3 * PART_BYTES,
            is_tight: false,
            prefix_filter: None,
            large_values: false,
            short_scans: false,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Span<'a> {
    All,
    Backwards,
    /// All entries, through an iterator that hands out keys and values to keep.
    Owned,
    From(&'a [u8]),
    Prefix(&'a [u8]),
}

/// A store, used through the fastest calls of its public API.
pub trait Engine: Sized + Sync {
    type Bank: Bank;

    fn open(dir: &Path, setup: Setup) -> Result<Self>;
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()>;
    fn put_batch(&self, records: &Records) -> Result<()>;
    fn remove(&self, key: &[u8]) -> Result<()>;
    /// Adds sorted records that follow all those in the store.
    fn ingest(&self, records: &Records) -> Result<()>;
    /// Writes out what is in memory, and waits until no compaction is due.
    fn settle(&self) -> Result<()>;

    fn get(&self, key: &[u8], found: impl FnOnce(Option<&[u8]>)) -> Result<()>;
    /// Visits entries until `visit` returns false.
    fn scan(&self, span: Span, visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()>;

    /// Looks keys up one by one. A B-tree keeps one read transaction open for them all.
    fn get_each(&self, keys: &[&[u8]], mut found: impl FnMut(usize, Option<&[u8]>)) -> Result<()> {
        keys.iter().enumerate().try_for_each(|(i, key)| self.get(key, |value| found(i, value)))
    }

    /// Looks keys up together, where the store can.
    fn get_many(&self, keys: &[&[u8]], found: impl FnMut(usize, Option<&[u8]>)) -> Result<()> {
        self.get_each(keys, found)
    }

    const REMOVES_RANGES: bool = false;

    fn remove_range(&self, _start: &[u8], _end: &[u8]) -> Result<()> {
        bail!("this store has no range tombstones")
    }

    /// The size of all tables' filters.
    fn filter_bytes(&self) -> Result<u64> {
        Ok(0)
    }
}

/// A store opened for serializable transactions, with buffered commits.
pub trait Bank: Sized + Sync {
    fn open(dir: &Path) -> Result<Self>;
    /// Reads two balances and writes [`moved`] of them, again after each conflict.
    /// Returns what it wrote.
    fn transfer(&self, accounts: [&[u8]; 2], amount: i64) -> Result<Balances>;
}

pub type Balances = [[u8; 8]; 2];

/// The balances once `amount` has gone from the first to the second. A new account holds nothing.
fn moved(old: [Option<&[u8]>; 2], amount: i64) -> Balances {
    let decode = |bytes: &[u8]| i64::from_le_bytes(bytes.try_into().expect("a whole balance"));
    let [from, to] = old.map(|balance| balance.map_or(0, decode));
    [from - amount, to + amount].map(i64::to_le_bytes)
}

/// The rest of an LSM store's API, for the breadth suite.
pub trait Lsm: Engine {
    type Keyspace<'a>
    where
        Self: 'a;

    /// Opens a keyspace, creating it if need be.
    fn keyspace(&self, name: &str) -> Result<Self::Keyspace<'_>>;
    fn put_in(&self, keyspace: &Self::Keyspace<'_>, key: &[u8], value: &[u8]) -> Result<()>;
    fn get_in(
        &self,
        keyspace: &Self::Keyspace<'_>,
        key: &[u8],
        found: impl FnOnce(Option<&[u8]>),
    ) -> Result<()>;
    /// Takes a snapshot, and returns a way to read from it.
    fn snapshot(&self) -> impl Fn(&[u8]) -> Result<Option<Vec<u8>>>;
    /// Makes a call about a record that is stored, or returns false if there is no such call.
    fn call(&self, call: Call, key: &[u8], value: &[u8]) -> Result<bool>;
}

/// Calls that only the breadth suite makes. Those that write store the value that is there.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    ContainsKey,
    ApproximateLen,
    Stats,
    KeyspaceNames,
    InsertWithTtl,
    Update,
    CompareAndSwap,
    Sync,
    Flush,
    Compact,
    ClearKeyspace(&'a str),
    DropKeyspace(&'a str),
    Checkpoint(&'a Path),
}
