//! Builds one store, and counts and times lookups in it.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use sievedb::inspect::Store;
use sievedb::{Db, Durability, Keyspace, MAX_KEY_LEN, Stats};

use super::records::{Lookup, Record};
use crate::{escape, store, units};

/// The longest that lookups on an evicted page cache may take, for one mix of keys.
const COLD_TIME: Duration = Duration::from_millis(250);

/// Lookups timed on an evicted page cache. Many more would warm it again.
pub const COLD_LOOKUPS: usize = 1000;

/// What was measured at one setting of bits a key.
#[derive(Serialize)]
pub struct Setting {
    pub bits_per_key: f64,
    pub runs: usize,
    pub table_bytes: u64,
    pub filter_bytes: u64,
    /// Wasted block reads per absent key, as the filters' sizes predict.
    pub expected_false_positives: f64,
    pub mixes: Vec<Mix>,
    pub range_filter_bytes: u64,
    pub empty_prefixes: EmptyPrefixes,
}

/// What was measured for scans that find nothing. Figures are per scan.
#[derive(Default, Serialize)]
pub struct EmptyPrefixes {
    pub scans: u64,
    /// From the file or from the cache.
    pub blocks_needed: f64,
    pub warm_nanos: f64,
}

/// What was measured for one share of absent keys. Figures are per lookup.
#[derive(Serialize)]
pub struct Mix {
    pub absent_percent: usize,
    pub blocks_read: f64,
    pub bytes_read: f64,
    pub false_positives: f64,
    /// The share of bytes that the same lookups read with no filters, and did not here.
    pub io_saved: f64,
    pub warm_nanos: f64,
    pub cold_nanos: Option<f64>,
}

/// Loads a store shaped like one in use: most records in one sorted run, and newer ones in
/// two smaller runs. Shaping it by hand gives every setting the same tree.
pub fn build(path: &Path, bits_per_key: f64, rows: &[Record]) -> Result<Setting> {
    let builder = Db::builder(path).durability(Durability::Buffered);
    let db = builder.filter_bits_per_key(bits_per_key).open()?;
    let (old, newer) = rows.split_at(rows.len() * 9 / 10);
    let mut old: Vec<_> = old.iter().map(|row| (&row.key, &row.value)).collect();
    old.sort_unstable();
    db.ingest(old)?;
    let (newer, newest) = newer.split_at(newer.len() * 9 / 10);
    for run in [newer, newest] {
        for row in run {
            db.insert(&row.key, &row.value)?;
        }
        db.flush()?;
    }
    db.wait_idle()?;
    db.close()?;
    let shape = Store::open(path)?.keyspaces().remove(0);
    Ok(Setting {
        bits_per_key,
        runs: shape.runs.len(),
        table_bytes: shape.total(|table| table.bytes),
        filter_bytes: shape.total(|table| table.filter_bytes),
        expected_false_positives: shape.wasted_reads(),
        mixes: Vec::new(),
        range_filter_bytes: shape.tables().map(|table| table.range_filter_bytes).sum(),
        empty_prefixes: EmptyPrefixes::default(),
    })
}

/// Opens the store afresh, so its cache is empty, with its filters and indexes in memory.
fn open(path: &Path, lookups: &[Lookup]) -> Result<Db> {
    let db = store::open_read_only(path)?;
    warm_up(&db, lookups.iter().take(2000).map(|lookup| &*lookup.key))?;
    Ok(db)
}

/// Loads the filters and indexes that `keys` will need. It looks up an absent neighbour of each,
/// which meets the same tables and puts no block in the cache.
pub fn warm_up<'a>(keyspace: &Keyspace, keys: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    for key in keys.filter(|key| key.len() < MAX_KEY_LEN) {
        keyspace.get([key, b"\0"].concat())?;
    }
    Ok(())
}

/// Runs lookups and checks their answers, until they or the time run out. Returns the mean time.
fn time(db: &Db, lookups: &[Lookup], limit: Duration) -> Result<f64> {
    let (start, mut done) = (Instant::now(), 0);
    for group in lookups.chunks(50).take_while(|_| start.elapsed() < limit) {
        for Lookup { key, value } in group {
            let right = db.get(key)?.as_deref() == value.as_deref();
            ensure!(right, "the store gave a wrong answer for \"{}\"", escape::brief(key));
        }
        done += group.len();
    }
    Ok(start.elapsed().as_nanos() as f64 / done as f64)
}

/// The bytes read from tables and from the files of large values.
pub fn bytes_read(stats: &Stats) -> u64 {
    stats.bytes_read + stats.blob_bytes_read
}

pub fn measure(path: &Path, absent_percent: usize, lookups: &[Lookup]) -> Result<Mix> {
    for file in std::fs::read_dir(path)? {
        std::io::copy(&mut std::fs::File::open(file?.path())?, &mut std::io::sink())?;
    }
    let db = open(path, lookups)?;
    let before = db.stats();
    let warm_nanos = time(&db, lookups, Duration::MAX)?;
    let after = db.stats();
    let each = |count| units::ratio(count, lookups.len() as u64);
    Ok(Mix {
        absent_percent,
        blocks_read: each(after.blocks_read - before.blocks_read),
        bytes_read: each(bytes_read(&after) - bytes_read(&before)),
        false_positives: each(after.false_positives - before.false_positives),
        io_saved: 0.0,
        warm_nanos,
        cold_nanos: time_cold(path, &lookups[..lookups.len().min(COLD_LOOKUPS)])?,
    })
}

/// Scans for keys that start with absent ones, leaving out the few that find any.
pub fn empty_prefixes(path: &Path, absent: &[Lookup]) -> Result<EmptyPrefixes> {
    const MOST_SCANS: usize = 10_000;
    let db = store::open_read_only(path)?;
    let is_empty = |key: &&[u8]| db.prefix(key).next().is_none();
    let prefixes: Vec<_> =
        absent.iter().map(|it| &it.key[..]).take(MOST_SCANS).filter(is_empty).collect();
    let needed = |stats: Stats| stats.blocks_read + stats.cache_hits;
    let (before, start) = (needed(db.stats()), Instant::now());
    ensure!(prefixes.iter().all(is_empty), "the store gave two answers for one prefix");
    let (nanos, scans) = (start.elapsed().as_nanos() as u64, prefixes.len() as u64);
    let blocks_needed = units::ratio(needed(db.stats()) - before, scans);
    Ok(EmptyPrefixes { scans, blocks_needed, warm_nanos: units::ratio(nanos, scans) })
}

fn time_cold(path: &Path, lookups: &[Lookup]) -> Result<Option<f64>> {
    let db = open(path, lookups)?;
    evict(path)?.then(|| time(&db, lookups, COLD_TIME)).transpose()
}

/// Drops the store's files from the page cache. Returns false if that cannot be done.
#[cfg(target_os = "linux")]
pub fn evict(path: &Path) -> Result<bool> {
    use rustix::fs::{Advice, fadvise, statfs};
    const TMPFS: rustix::fs::FsWord = 0x0102_1994;

    for file in std::fs::read_dir(path)? {
        // A store that is in use may have deleted the file meanwhile.
        if let Ok(file) = std::fs::File::open(file?.path()) {
            fadvise(file, 0, None, Advice::DontNeed)?;
        }
    }
    Ok(statfs(path)?.f_type != TMPFS)
}

#[cfg(not(target_os = "linux"))]
pub fn evict(_: &Path) -> Result<bool> {
    Ok(false)
}
