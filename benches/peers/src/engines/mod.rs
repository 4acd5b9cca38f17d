//! What the benchmark asks of a store, and one adapter for each.

#[cfg(feature = "others")]
pub mod bf;
#[cfg(feature = "others")]
pub mod fjall;
#[cfg(feature = "others")]
pub mod lmdb;
mod name;
#[cfg(feature = "others")]
pub mod redb;
#[cfg(feature = "others")]
pub mod rocks;
mod setup;
#[cfg(feature = "sievedb")]
pub mod sieve;
#[cfg(feature = "others")]
pub mod surreal;

use std::path::Path;
use std::sync::{Arc, LazyLock};

use anyhow::{Result, bail};
use tokio::runtime::{Builder, Runtime};

pub use self::name::Name;
pub use self::setup::Setup;
use crate::data::Records;

/// Runs the tasks of the asynchronous rows, and surrealkv's own.
pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().enable_time().build().expect("no threads"));

#[derive(Clone, Copy)]
pub enum Span<'a> {
    All,
    Backwards,
    /// All entries, through an iterator that hands out keys and values to keep.
    Owned,
    From(&'a [u8]),
    /// From the first key, and up to but not including the second.
    Between(&'a [u8], &'a [u8]),
    Prefix(&'a [u8]),
}

/// The least key that is above all those with this prefix, if there is one.
fn end_of_prefix(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
}

/// A store, used through the fastest calls of its public API.
pub trait Engine: Sized + Send + Sync + 'static {
    type Bank: Bank;

    fn open(dir: &Path, setup: Setup) -> Result<Self>;
    fn put(&self, key: &[u8], value: &[u8]) -> Result<()>;
    fn put_batch(&self, records: &Records) -> Result<()>;
    fn remove(&self, key: &[u8]) -> Result<()>;
    /// Adds sorted records that follow all those in the store.
    fn ingest(&self, records: &Records) -> Result<()> {
        self.put_batch(records)
    }

    /// Writes out what is in memory, and waits until no compaction is due.
    fn settle(&self) -> Result<()>;

    fn get(&self, key: &[u8], found: impl FnOnce(Option<&[u8]>)) -> Result<()>;
    /// Visits entries until `visit` returns false.
    fn scan(&self, span: Span, visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()>;

    /// Puts from a task. A store with no futures of its own must borrow a thread that may block.
    fn put_async(
        self: Arc<Self>,
        key: Vec<u8>,
        value: Vec<u8>,
    ) -> impl Future<Output = Result<()>> + Send {
        async { tokio::task::spawn_blocking(move || self.put(&key, &value)).await? }
    }

    /// Looks keys up one by one. A store that reads in transactions keeps one open for them all.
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
    fn open(dir: &Path, setup: Setup) -> Result<Self>;
    /// Reads two balances and writes [`moved`] of them, again after each conflict.
    /// Returns what it wrote.
    fn transfer(&self, accounts: [&[u8]; 2], amount: i64) -> Result<Balances>;
}

/// A bank that can also serve as a queue.
pub trait Queue: Bank {
    /// In one transaction, shows the first entry to `popped`, removes it, and puts a new one.
    fn pop_and_push(
        &self,
        key: &[u8],
        value: &[u8],
        popped: impl FnOnce(&[u8], &[u8]),
    ) -> Result<()>;
}

pub type Balances = [[u8; 8]; 2];

/// The balances once `amount` has gone from the first to the second. A new account holds nothing.
fn moved(old: [Option<&[u8]>; 2], amount: i64) -> Balances {
    let decode = |bytes: &[u8]| i64::from_le_bytes(bytes.try_into().expect("a whole balance"));
    let [from, to] = old.map(|balance| balance.map_or(0, decode));
    [from - amount, to + amount].map(i64::to_le_bytes)
}

/// The rest of an LSM store's API.
pub trait Lsm: Engine<Bank: Queue> {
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

    /// Merges everything into one sorted run.
    fn compact(&self) -> Result<()> {
        self.call(Call::Compact, &[], &[]).map(drop)
    }

    /// Visits every key, and reads as little of the values as the store allows.
    fn scan_keys(&self, mut visit: impl FnMut(&[u8])) -> Result<()> {
        self.scan(Span::All, |key, _| {
            visit(key);
            true
        })
    }

    /// Counts the keys exactly.
    fn count(&self) -> Result<u64> {
        let mut count = 0;
        self.scan_keys(|_| count += 1)?;
        Ok(count)
    }

    /// How many data blocks `work` needs, from the cache or not, if the store counts them.
    fn blocks_needed(&self, work: impl FnOnce() -> Result<()>) -> Result<Option<u64>> {
        work().map(|()| None)
    }

    /// How many sorted runs a scan has to merge, if the store says.
    fn sorted_runs(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    /// How many reads of filters and indexes it has made, and their bytes, if it counts them.
    fn metadata_reads(&self) -> Option<[u64; 2]> {
        None
    }
}

/// What a server asks of its store. A counter is a big-endian `i64`, and a new one is 0.
pub trait Service: Engine {
    /// Puts a record and adds 1 to a counter, both or neither.
    fn put_and_count(&self, key: &[u8], value: &[u8], counter: &[u8]) -> Result<()>;
    /// Adds 1 to a counter, and reads it.
    fn count_and_get(&self, counter: &[u8]) -> Result<i64>;
    /// Opens a second handle on the store in `dir`, with `scratch` for files of its own. Returns a
    /// way to bring it up to date and then read a key from it.
    fn follower(
        &self,
        dir: &Path,
        scratch: &Path,
    ) -> Result<impl FnMut(&[u8]) -> Result<Option<Vec<u8>>>>;
}

pub fn counter_value(stored: Option<&[u8]>) -> i64 {
    stored.map_or(0, |bytes| i64::from_be_bytes(bytes.try_into().expect("a whole counter")))
}

/// The less common calls. Those that write store the value that is there.
#[derive(Clone, Copy)]
pub enum Call<'a> {
    ContainsKey,
    /// A get that gives up rather than wait for the disk.
    GetCached,
    /// Seeks to the key, and reads no value.
    FirstKey,
    ApproximateLen,
    Stats,
    KeyspaceNames,
    InsertWithTtl,
    Update,
    CompareAndSwap,
    Sync,
    Flush,
    Compact,
    /// Merges the range that holds only the key.
    CompactRange,
    ClearKeyspace(&'a str),
    DropKeyspace(&'a str),
    Checkpoint(&'a Path),
    /// Makes a backup, or brings the one there up to date.
    Backup(&'a Path),
}
