//! A store's estimates against the truth, over many seeds.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use sievedb::filter::{Filter, SplitBlock};
use sievedb::sketch::Estimate;
use sievedb::{Db, Iter, SizeEstimate};

use crate::support::{Store, Trials, key, uniform};

fn exactly(count: u64) -> Estimate {
    Estimate { value: count, low: count, high: count }
}

fn write(
    db: &Db,
    seed: u64,
    numbers: impl Iterator<Item = u64>,
    value: impl Fn(u64) -> Option<usize>,
) {
    let mut batch = db.batch();
    for n in numbers {
        match value(n) {
            Some(len) => batch.insert(db, key(seed, n), &[0; 1000][..len.min(1000)]),
            None => batch.remove(db, key(seed, n)),
        };
    }
    batch.commit().unwrap();
}

fn scanned(entries: Iter) -> (u64, u64) {
    let (mut cursor, mut keys, mut bytes) = (entries.into_cursor(), 0, 0);
    while let Some((key, value)) = cursor.next().unwrap() {
        (keys, bytes) = (keys + 1, bytes + (key.len() + value.len()) as u64);
    }
    (keys, bytes)
}

/// Overwrites and then deletes keys, leaving every layer as it was written.
fn check_len(keys: u64, seeds: Range<u64>) {
    let (mut overwritten, mut halved) = (Trials::default(), Trials::default());
    for seed in seeds {
        let db = Store::new();
        // Each round writes three quarters of the keys, so no layer gives the answer away.
        for round in 0..4 {
            write(&db, seed, (0..keys).filter(|n| n % 4 != round), |_| Some(0));
            if round < 3 {
                db.flush().unwrap();
            }
        }
        overwritten.0.push((db.approximate_len().unwrap(), keys));

        write(&db, seed, (0..keys).step_by(2), |_| None);
        if seed % 2 == 0 {
            db.flush().unwrap();
        }
        halved.0.push((db.approximate_len().unwrap(), keys / 2));
        assert_eq!((db.stats().compactions, db.stats().blocks_read), (0, 0));
    }
    overwritten.assert_calibrated(&format!("{keys} keys, overwritten"));
    halved.assert_calibrated(&format!("{keys} keys, half deleted"));
    assert!(overwritten.error() < 0.03 && halved.error() < 0.05);
}

#[test]
fn the_length_is_near_after_overwrites_and_deletes() {
    check_len(30_000, 0..60);
}

#[test]
#[ignore = "takes minutes"]
fn the_length_is_near_for_more_seeds_and_larger_stores() {
    check_len(30_000, 0..500);
    check_len(300_000, 0..100);
}

#[test]
fn sketches_sharpen_the_count_of_a_large_store() {
    let db = Store::new();
    write(&db, 0, 0..400_000, |_| Some(0));
    db.flush().unwrap();
    write(&db, 0, 300_000..420_000, |_| Some(0));
    db.flush().unwrap();
    write(&db, 0, 400_000..450_000, |_| Some(0));
    let len = db.approximate_len().unwrap();
    assert!(len.contains(450_000), "{len}");
    // The sample of 9,200 keys alone would leave bounds that are 4% apart.
    assert!(len.high - len.low < 450_000 * 3 / 100, "{len}");
}

#[test]
fn ranges_and_semi_joins_have_honest_bounds() {
    const KEYS: u64 = 40_000;
    let cases = ["half", "1,000 keys", "100 keys", "semi-join"];
    let mut trials: [[Trials; 2]; 4] = Default::default();
    for seed in 0..60 {
        let db = Store::new();
        let size = |n| Some((-40.0 * uniform(seed, n).ln()) as usize);
        write(&db, seed, 0..KEYS, size);
        db.flush().unwrap();
        write(&db, seed, (0..KEYS).step_by(3), |n| size(KEYS + n).filter(|_| n % 2 == 0));
        db.flush().unwrap();
        write(&db, seed, (0..KEYS).step_by(7), |n| size(2 * KEYS + n));

        let mut record = |case: usize, estimate: SizeEstimate, (keys, bytes)| {
            trials[case][0].0.push((estimate.keys, keys));
            trials[case][1].0.push((estimate.bytes, bytes));
        };
        for (case, len, count) in [(0, KEYS / 2, 2), (1, 1000, 2), (2, 100, 2)] {
            for start in (0..count).map(|part| part * KEYS / 2 + seed * 97) {
                let range = key(seed, start)..key(seed, start + len);
                record(case, db.estimate_range(range.clone()).unwrap(), scanned(db.range(range)));
            }
        }
        // Most of what passes this filter is false positives.
        let mut filter = SplitBlock::new(KEYS / 50, 0.1).unwrap();
        (0..KEYS).step_by(50).for_each(|n| filter.insert(key(seed, n)));
        record(3, db.estimate_matching(.., &filter).unwrap(), scanned(db.iter().matching(filter)));
    }
    for (case, [keys, bytes]) in cases.iter().zip(trials) {
        keys.assert_calibrated(&format!("keys, {case}"));
        bytes.assert_calibrated(&format!("bytes, {case}"));
    }
}

#[test]
fn a_small_store_is_counted_exactly_whatever_kills_its_keys() {
    let seconds = Arc::new(AtomicU64::new(1000));
    let clock = seconds.clone();
    let db =
        Store::with(|db| db.clock(move || UNIX_EPOCH + Duration::from_secs(clock.load(Relaxed))));
    let check = |keys: u64| {
        assert_eq!(db.approximate_len().unwrap(), exactly(keys));
        let range = key(0, 150)..key(0, 2050);
        let (estimate, (keys, bytes)) =
            (db.estimate_range(range.clone()).unwrap(), scanned(db.range(range)));
        assert_eq!((estimate.keys, estimate.bytes), (exactly(keys), exactly(bytes)));
    };
    let check_and_flush = |keys| {
        check(keys);
        db.flush().unwrap();
        check(keys);
    };
    check(0);
    db.ingest((0..3000).map(|n| (key(0, n), n.to_string()))).unwrap();
    check(3000);
    write(&db, 0, 0..200, |_| None);
    check_and_flush(2800);

    // The range tombstone hides what came before it in its own layer, and not what came after.
    db.insert(key(0, 1001), "before").unwrap();
    db.remove_range(key(0, 1000)..key(0, 2000)).unwrap();
    db.insert(key(0, 1002), "after").unwrap();
    check_and_flush(1801);
    db.ingest([(key(0, 1003), "ingested")]).unwrap();
    check(1802);

    (2000..2100)
        .for_each(|n| db.insert_with_ttl(key(0, n), "brief", Duration::from_secs(60)).unwrap());
    check_and_flush(1802);
    seconds.store(2000, Relaxed);
    check(1702);
    db.compact().unwrap();
    check(1702);
    assert_eq!(db.estimate_range("b".."a").unwrap(), SizeEstimate::default());
}

#[test]
fn the_index_pins_down_ranges_that_the_sample_misses() {
    for value_len in [0, 900] {
        let keys = if value_len == 0 { 200_000 } else { 20_000 };
        let db = Store::new();
        db.ingest((0..keys).map(|n| (key(0, 2 * n), vec![1; value_len]))).unwrap();
        assert_eq!(db.approximate_len().unwrap(), exactly(keys));
        for trial in 0..40 {
            let start = (uniform(0, trial) * keys as f64) as u64;
            let end = keys.min(start + (1 << (trial % 18)));
            let estimate = db.estimate_range(key(0, 2 * start)..key(0, 2 * end - 1)).unwrap().keys;
            assert!(estimate.value.abs_diff(end - start) <= 100, "{estimate} for {start}..{end}");
            assert!(
                value_len > 0 || estimate.contains(end - start),
                "{estimate} for {start}..{end}"
            );
        }
        assert_eq!(db.estimate_range(key(1, 0)..).unwrap(), SizeEstimate::default());
        assert_eq!(db.stats().blocks_read, 0);
    }
}

#[test]
fn the_sample_is_replenished_when_most_keys_go() {
    for by_range in [false, true] {
        let db = Store::new();
        write(&db, 0, 0..200_000, |_| Some(0));
        db.flush().unwrap();
        match by_range {
            true => db.remove_range(key(0, 4000)..).unwrap(),
            false => write(&db, 0, 4000..200_000, |_| None),
        }
        db.compact().unwrap();
        write(&db, 0, 0..1000, |_| None);
        let len = db.approximate_len().unwrap();
        assert!(len.contains(3000) && len.high - len.low < 100, "{len}");
    }
}

#[test]
fn the_length_is_reused_only_while_it_cannot_have_moved() {
    let db = Store::new();
    write(&db, 1, 0..30_000, |_| Some(0));
    db.flush().unwrap();
    write(&db, 1, 0..1, |_| Some(0));
    let (first, reads) = (db.approximate_len().unwrap(), db.stats().metadata_reads);
    write(&db, 1, 0..20, |_| None);
    let widened = Estimate { low: first.low - 20, high: first.high + 20, ..first };
    assert_eq!((db.approximate_len().unwrap(), db.stats().metadata_reads), (widened, reads));

    write(&db, 1, 0..10_000, |_| None);
    assert!((19_000..21_000).contains(&db.approximate_len().unwrap().value));
    db.ingest((0..20_000u32).map(|n| (n.to_be_bytes(), ""))).unwrap();
    assert!((38_000..42_000).contains(&db.approximate_len().unwrap().value));
    db.insert("in a memtable", "").unwrap();
    assert!(db.approximate_len().unwrap().value > 38_000);
    db.remove_range(..).unwrap();
    assert_eq!(db.approximate_len().unwrap().value, 0);
}

#[test]
fn the_most_read_keys_are_tracked_on_request() {
    let db = Store::new();
    let other = db.keyspace("other").unwrap();
    db.insert("hot", "1").unwrap();
    db.get("before tracking").unwrap();
    assert!(db.most_read().is_empty());

    db.track_reads(2).unwrap();
    let snapshot = db.snapshot();
    for n in 0..3000 {
        db.get("hot").unwrap();
        snapshot.get(&db, "hot").unwrap();
        db.get_many(&[&b"hot"[..], b"absent", &key(0, n)]).unwrap();
        db.contains_key("absent").unwrap();
        other.get("elsewhere").unwrap();
    }
    let expected = [(b"hot".to_vec(), exactly(9000)), (b"absent".to_vec(), exactly(6000))];
    assert_eq!(db.keyspace("default").unwrap().most_read(), expected);

    db.track_reads(0).unwrap();
    db.get("hot").unwrap();
    assert!(db.most_read().is_empty());
}
