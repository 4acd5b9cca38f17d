//! Nothing may grow with the amount of work done: not files, memory or what a reopen reads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sievedb::testing::{Fate, SimFs};
use sievedb::{Db, MAX_KEY_LEN};

use crate::harness::config::Config;
use crate::support::*;

/// Does a round of everything, and leaves as much live data as it found.
fn churn(db: &Db, round: usize) {
    let (passing, queue) = (db.keyspace(&key(round)).unwrap(), db.keyspace("queue").unwrap());
    fill(&passing, 0..5);
    fill(db, (0..20).map(|n| (round * 20 + n) * 7 % 200));
    fill(&queue, round * 10 + 10..round * 10 + 20);
    (round * 10..round * 10 + 5).for_each(|n| queue.remove(key(n)).unwrap());
    queue.remove_range(key(round * 10 + 5)..key(round * 10 + 10)).unwrap();
    assert_eq!(queue.iter().count(), 10);
    db.update("rounds", |_| Some(key(round))).unwrap();
    db.ingest([("ingested", key(round))]).unwrap();
    db.drop_keyspace(&key(round)).unwrap();
    drop((db.snapshot(), db.begin()));
    db.wait_idle().unwrap();
}

#[test]
fn files_descriptors_and_the_work_of_reopening_level_off() {
    let (disk, db) = new_store(Config::TINY);
    // A keyspace that is written once must not hold on to its log.
    fill(&db.keyspace("idle").unwrap(), [0]);
    let measure = |round| {
        churn(&db, round);
        let (killed, calls) = (disk.after_kill(), Arc::new(AtomicUsize::new(0)));
        let counter = calls.clone();
        killed.intercept(move |_, _| {
            counter.fetch_add(1, SeqCst);
            Fate::Proceed
        });
        let _reopened = (round % 10 == 0).then(|| Config::TINY.open(&killed).unwrap());
        let files = disk.files();
        let manifest = files[std::path::Path::new("/data/store/MANIFEST")].len();
        let (logs, tables) = (bytes_of(&disk, "wal"), bytes_of(&disk, "sst"));
        [files.len(), manifest, logs, tables, disk.open_files(), calls.load(SeqCst)]
    };
    let peaks = |rounds: std::ops::Range<usize>| {
        rounds.map(measure).reduce(|a, b| std::array::from_fn(|at| a[at].max(b[at]))).unwrap()
    };
    let (early, late) = (peaks(0..80), peaks(80..640));
    assert!(
        early.iter().zip(late).all(|(early, late)| late < 2 * early),
        "{early:?}, then {late:?}"
    );
}

#[test]
fn memory_levels_off_and_is_all_given_back() {
    let held_after = |rounds| {
        let mut held = 0;
        let whole = allocation_counter::measure(|| {
            let (_disk, db) = new_store(Config::TINY);
            held = allocation_counter::measure(|| (0..rounds).for_each(|round| churn(&db, round)))
                .bytes_max;
        });
        (held, whole.bytes_current)
    };
    // The cache takes some hundreds of rounds to fill. The first run also pays for what each thread keeps for good.
    let ((early, _), (late, leaked)) = (held_after(400), held_after(1600));
    assert!(
        late < early * 3 / 2 && leaked < 4096,
        "{early} bytes, then {late}, and {leaked} leaked"
    );
}

#[test]
fn twenty_times_the_budget_in_tiny_entries_stays_within_it() {
    const BUDGET: usize = 2 << 20;
    const ENTRIES: usize = 20 * BUDGET / 32;
    let dir = tempfile::tempdir().unwrap();
    // With no threads, all of the store's allocations are this thread's, and are counted.
    let used = allocation_counter::measure(|| {
        let db = unthreaded(None, dir.path()).memory_budget(BUDGET).open().unwrap();
        for start in (0..ENTRIES).step_by(128) {
            let mut batch = db.batch();
            (start..start + 128)
                .for_each(|n| batch.insert(&db, scattered(n), n.to_le_bytes().repeat(3)));
            batch.commit().unwrap();
        }
        let (mut cursor, mut count) = (db.cursor(), 0);
        while cursor.next().unwrap().is_some() {
            count += 1;
        }
        assert_eq!(count, ENTRIES);
        for n in (0..ENTRIES).step_by(100).flat_map(|n| [n; 2]) {
            assert_eq!(db.get(scattered(n)).unwrap().unwrap(), n.to_le_bytes().repeat(3));
        }
    });

    assert!(used.bytes_max as usize <= BUDGET, "{} bytes at the peak", used.bytes_max);
}

#[test]
fn the_budget_holds_for_long_keys_and_large_values() {
    const BUDGET: usize = 32 << 20;
    for (count, key_len, value_len) in [(2000, MAX_KEY_LEN, 8), (12, 8, 16 << 20)] {
        let (dir, long) = (tempfile::tempdir().unwrap(), value(0, value_len));
        let used = allocation_counter::measure(|| {
            let db = unthreaded(None, dir.path()).memory_budget(BUDGET).open().unwrap();
            (0..count).for_each(|n| db.insert(value(n, key_len), &long).unwrap());
            db.compact().unwrap();
            assert!((0..count).all(|n| db.get(value(n, key_len)).unwrap().unwrap() == long));
        });
        assert!(
            used.bytes_max as usize <= BUDGET * 11 / 10 + value_len,
            "{key_len}: {}",
            used.bytes_max
        );
    }
}

#[test]
fn a_reader_of_a_long_log_keeps_within_its_own_budget() {
    const BUDGET: usize = 4 << 20;
    const ENTRIES: usize = 10 * BUDGET / 400;
    let dir = tempfile::tempdir().unwrap();
    let writer = unthreaded(None, dir.path()).memory_budget(1 << 30).open().unwrap();
    (0..ENTRIES).for_each(|n| writer.insert(scattered(n), value(n, 400)).unwrap());
    assert_eq!(writer.stats().flushes, 0);
    let used = allocation_counter::measure(|| {
        let reader = unthreaded(None, dir.path()).memory_budget(BUDGET).read_only(true);
        let reader = reader.open().unwrap();
        assert_eq!(reader.iter().try_count().unwrap(), ENTRIES as u64);
        assert_eq!(reader.get(scattered(7)).unwrap().unwrap(), value(7, 400));
    });
    assert!(used.bytes_max as usize <= BUDGET, "{} bytes at the peak", used.bytes_max);
}

#[test]
fn a_hundred_idle_keyspaces_cost_next_to_nothing() {
    let disk = SimFs::new(0);
    let db = Config::ROOMY.open(&disk).unwrap();
    let descriptors = disk.open_files();
    let used =
        allocation_counter::measure(|| (0..100).for_each(|n| _ = db.keyspace(&key(n)).unwrap()));
    assert!(used.bytes_current < 100 * 4096, "{used:?}");
    assert_eq!(disk.open_files(), descriptors);
}
