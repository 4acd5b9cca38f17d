//! Times filter probes, gets, puts and scans on a store of a million records of 16 + 100 bytes.
//!
//! `benches/peers` runs the same kinds of work beside other stores.

use std::sync::LazyLock;

use divan::counter::ItemsCount;
use divan::{Bencher, black_box};
use sievedb::{Db, Durability};
use tempfile::TempDir;
use xxhash_rust::xxh3::xxh3_128;

const RECORDS: u64 = 1_000_000;
const BATCH: usize = 1_000;

type Key = [u8; 16];

/// Even numbers are stored and odd ones are not, so absent keys lie between present ones.
fn key(number: u64) -> Key {
    xxh3_128(&number.to_le_bytes()).to_be_bytes()
}

/// A value that compresses to about half.
fn value(key: &Key) -> [u8; 100] {
    let words = [0, 1, 2, 3].map(|skip| xxh3_128(&key[skip..]).to_le_bytes());
    std::array::from_fn(|place| words.as_flattened()[place % 50])
}

/// Draws random keys, of which one in `period` is stored; none if `period` is `None`.
fn keys(period: Option<u64>) -> impl FnMut() -> Key {
    let mut drawn = 0_u64;
    move || {
        drawn += 1;
        let record = xxh3_128(&drawn.to_be_bytes()) as u64 % RECORDS;
        let stored = period.is_some_and(|period| drawn.is_multiple_of(period));
        key(2 * record + u64::from(!stored))
    }
}

/// Draws records that have not been drawn before.
fn records() -> impl FnMut() -> (Key, [u8; 100]) {
    let mut keys = (0..).step_by(2).map(key);
    move || keys.next().map(|key| (key, value(&key))).unwrap()
}

/// The store comes first, so that it closes before its directory goes.
struct Store(Db, #[expect(dead_code, reason = "held for its drop")] TempDir);

fn empty(durability: Durability) -> Store {
    // The system's temporary directory may be in memory, where a sync costs nothing.
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    Store(Db::builder(dir.path()).durability(durability).open().unwrap(), dir)
}

static LOADED: LazyLock<Db> = LazyLock::new(|| {
    // A static is never dropped, so each run replaces the store that the last one left.
    let dir = concat!(env!("CARGO_TARGET_TMPDIR"), "/bench-store");
    if std::fs::exists(dir).unwrap() {
        std::fs::remove_dir_all(dir).unwrap();
    }
    let db = Db::builder(dir).durability(Durability::Buffered).open().unwrap();
    for (key, value) in std::iter::repeat_with(records()).take(RECORDS as usize) {
        db.insert(key, value).unwrap();
    }
    db.flush().unwrap();
    db.wait_idle().unwrap();
    db
});

fn main() {
    divan::main();
}

#[divan::bench_group(min_time = 0.5)]
mod filter {
    use super::*;

    #[divan::bench(sample_size = 1_000)]
    fn get_absent(bencher: Bencher) {
        let db = &*LOADED;
        bencher
            .with_inputs(keys(None))
            .bench_local_refs(|key| assert!(db.get(key).unwrap().is_none()));
    }

    #[divan::bench(args = [None, Some(10)])]
    fn get_many_with_one_present_in(bencher: Bencher, period: Option<u64>) {
        let (db, mut draw) = (&*LOADED, keys(period));
        let present = period.map_or(0, |period| BATCH / period as usize);
        let batch = || std::iter::repeat_with(&mut draw).take(BATCH).collect::<Vec<_>>();
        bencher.counter(ItemsCount::new(BATCH)).with_inputs(batch).bench_local_refs(|keys| {
            assert_eq!(db.get_many(&keys[..]).unwrap().iter().flatten().count(), present);
        });
    }
}

#[divan::bench_group(min_time = 0.5, sample_size = 1_000)]
mod get {
    use super::*;

    #[divan::bench]
    fn uniform(bencher: Bencher) {
        let db = &*LOADED;
        bencher
            .with_inputs(keys(Some(1)))
            .bench_local_refs(|key| db.get(key).unwrap().unwrap().len());
    }

    #[divan::bench]
    fn cached(bencher: Bencher) {
        let db = &*LOADED;
        let mut hot = (0..1_000).map(|record| key(2 * record)).cycle();
        bencher
            .with_inputs(|| hot.next().unwrap())
            .bench_local_refs(|key| db.get(key).unwrap().unwrap().len());
    }
}

#[divan::bench_group(min_time = 1)]
mod put {
    use super::*;

    #[divan::bench(args = [Durability::Buffered, Durability::Synced], sample_size = 100)]
    fn single(bencher: Bencher, durability: Durability) {
        let store = empty(durability);
        bencher
            .with_inputs(records())
            .bench_local_values(|(key, value)| store.0.insert(key, value).unwrap());
    }

    #[divan::bench]
    fn batch(bencher: Bencher) {
        let (store, mut draw) = (empty(Durability::Buffered), records());
        let records = || std::iter::repeat_with(&mut draw).take(BATCH).collect::<Vec<_>>();
        bencher.counter(ItemsCount::new(BATCH)).with_inputs(records).bench_local_refs(|records| {
            let mut batch = store.0.batch();
            for (key, value) in records {
                batch.insert(&store.0, key, value);
            }
            batch.commit().unwrap();
        });
    }
}

#[divan::bench_group(min_time = 0.5, sample_count = 5)]
mod scan {
    use super::*;

    #[divan::bench(args = ["forwards", "backwards"])]
    fn cursor(bencher: Bencher, direction: &str) {
        let (db, forwards) = (&*LOADED, direction == "forwards");
        bencher.counter(ItemsCount::new(RECORDS)).bench_local(|| {
            let (mut cursor, mut count) = (db.cursor(), 0);
            while black_box(if forwards { cursor.next() } else { cursor.prev() }.unwrap()).is_some()
            {
                count += 1;
            }
            assert_eq!(count, RECORDS);
        });
    }

    #[divan::bench]
    fn iterator(bencher: Bencher) {
        let db = &*LOADED;
        bencher.counter(ItemsCount::new(RECORDS)).bench_local(|| {
            assert_eq!(db.iter().map(Result::unwrap).map(black_box).count() as u64, RECORDS);
        });
    }

    #[divan::bench(sample_size = 100)]
    fn seek_and_read_50(bencher: Bencher) {
        let db = &*LOADED;
        bencher.with_inputs(keys(Some(1))).bench_local_refs(|key| {
            let mut cursor = db.cursor();
            assert!(cursor.seek(&key[..]).unwrap().is_some());
            for _ in 1..50 {
                black_box(cursor.next().unwrap());
            }
        });
    }
}
