//! Ways in which other stores have lost writes from their logs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use sievedb::testing::{CallKind, Fate, SimFs};
use sievedb::{Db, Durability, Error};

use crate::harness::config::Config;
use crate::support::*;

fn commit_synced(db: &Db, n: usize) -> sievedb::Result<()> {
    let mut batch = db.batch();
    batch.insert(db, key(n), value(n, 40));
    batch.commit_with(Durability::Synced)
}

fn only_log(disk: &SimFs) -> (std::path::PathBuf, Vec<u8>) {
    let [log] = files_of(disk, "wal").try_into().expect("one log");
    log
}

/// Where the value of key `n` lies in a log.
fn position(log: &[u8], n: usize) -> usize {
    log.windows(40).position(|window| window == value(n, 40)).expect("the value is in the log")
}

#[test]
fn a_commit_after_a_half_written_one_is_refused_or_survives() {
    for (seed, config) in (0..40).zip([Config::ROOMY, Config::ROOMY.buffered()].into_iter().cycle())
    {
        let disk = SimFs::new(seed);
        let db = config.open(&disk).unwrap();
        let writes = AtomicUsize::new(0);
        disk.intercept(move |_, call| {
            let fails =
                call.kind == CallKind::Write && writes.fetch_add(1, SeqCst) == seed as usize / 4;
            if fails { Fate::Fail } else { Fate::Proceed }
        });
        let failed = (0..).find(|&n| commit_synced(&db, n).is_err()).unwrap();
        let later = commit_synced(&db, 100);
        let db = config.open(&disk.after_power_cut(seed)).unwrap();
        db.remove(key(failed)).unwrap();
        assert_holds(&db, (0..failed).chain(later.ok().map(|()| 100)));
    }
}

#[test]
fn damage_amid_synced_records_is_not_taken_for_a_torn_tail() {
    let (disk, db) = new_store(Config::ROOMY);
    fill(&db, 0..1000);
    let (path, mut log) = only_log(&disk);
    let tenth = position(&log, 8) + 40..position(&log, 9) + 40;
    for at in tenth.clone() {
        log[at] ^= 0x10;
        let damaged = with_file(&disk, &path, Some(&log));
        log[at] ^= 0x10;
        let files = damaged.files();
        let error = Config::ROOMY.open(&damaged).unwrap_err();
        let Error::Corrupt { path: named, offset, .. } = error else { panic!("{error}") };
        assert_eq!((named, offset as usize), (path.clone(), tenth.start));
        assert!(damaged.files() == files, "a file was changed");
    }
}

#[test]
fn a_tail_torn_at_any_byte_opens_and_takes_writes_that_last() {
    let config = Config::ROOMY.buffered();
    let (disk, db) = new_store(config);
    commit_synced(&db, 0).unwrap();
    fill(&db, 1..6);
    let (path, log) = only_log(&disk);
    let ends: Vec<_> = (0..6).map(|n| position(&log, n) + 40).collect();
    for len in ends[0]..=ends[5] {
        let whole = ends.partition_point(|&end| end <= len);
        let torn = with_file(&disk, &path, Some(&log[..len]));
        let db = config.open(&torn).unwrap();
        assert_holds(&db, 0..whole);
        commit_synced(&db, 9).unwrap();
        assert_holds(
            &config.open(&torn.after_power_cut(len as u64)).unwrap(),
            (0..whole).chain([9]),
        );
    }
}

#[test]
fn a_hole_in_an_unsynced_batch_takes_it_and_all_later_ones() {
    let config = Config::ROOMY.buffered();
    let (disk, db) = new_store(config);
    commit_synced(&db, 0).unwrap();
    let mut batch = db.batch();
    (1..400).for_each(|n| batch.insert(&db, key(n), value(n, 40)));
    batch.commit().unwrap();
    fill(&db, 400..500);
    let (path, mut log) = only_log(&disk);
    log[8192..12288].fill(0);
    let holed = with_file(&disk, &path, Some(&log));
    let db = config.open(&holed).unwrap();
    assert_holds(&db, [0]);

    // A batch of the same size must not join up with the records behind the hole.
    let mut batch = db.batch();
    (1..400).for_each(|n| batch.insert(&db, key(n), value(n, 40)));
    batch.commit().unwrap();
    assert_holds(&config.open(&holed.after_kill()).unwrap(), 0..400);
}

/// Holds up flushes, and writes until a memtable has been sealed and the next has been started.
fn with_unflushed_memtables(test: fn(&SimFs, &Db, usize)) {
    without_hanging(move || {
        let (disk, db) = new_store(Config::THREADED.buffered());
        let gate = Gate::before_table_writes(&disk);
        let mut written = 0;
        while files_of(&disk, "wal").iter().filter(|(_, log)| log.len() > 200).count() < 2 {
            fill(&db, [written]);
            written += 1;
        }
        test(&disk, &db, written);
        gate.open(Fate::Proceed);
    });
}

#[test]
fn a_synced_write_makes_those_in_earlier_logs_durable_too() {
    with_unflushed_memtables(|disk, db, written| {
        commit_synced(db, written).unwrap();
        for seed in 0..50 {
            assert_holds(&Config::TINY.open(&disk.after_power_cut(seed)).unwrap(), 0..=written);
        }
    });
}

#[test]
fn every_unflushed_memtable_survives_a_kill() {
    with_unflushed_memtables(|disk, _, written| {
        assert_holds(&Config::TINY.open(&disk.after_kill()).unwrap(), 0..written);
    });
}

#[test]
fn a_sealed_log_that_is_short_or_missing_is_an_error() {
    with_unflushed_memtables(|disk, _, _| {
        let disk = disk.after_kill();
        let (path, log) = files_of(&disk, "wal").remove(0);
        let end = log.iter().rposition(|&byte| byte != 0).unwrap();
        for bytes in (0..end).map(|len| Some(&log[..len])).chain([None]) {
            let error = Config::TINY.open(&with_file(&disk, &path, bytes)).unwrap_err();
            assert!(names(&error.to_string(), &path), "{error}");
        }
    });
}

#[test]
fn buffered_writes_are_synced_without_being_asked() {
    without_hanging(|| {
        let (disk, db) = new_store(Config { threads: true, ..Config::ROOMY.buffered() });
        fill(&db, 0..10);
        let survives =
            |seed| rows(&Config::ROOMY.open(&disk.after_power_cut(seed)).unwrap()).len() == 10;
        wait_until(|| (0..30).all(survives));
    });
}

#[test]
fn a_failure_while_recording_a_flush_survives_two_recoveries() {
    for (seed, kind) in (0..40).zip(
        [CallKind::Write, CallKind::Sync, CallKind::Rename, CallKind::SyncDir].into_iter().cycle(),
    ) {
        let disk = SimFs::new(seed);
        let db = Config::ROOMY.open(&disk).unwrap();
        fill(&db, 0..50);
        let tables_synced = AtomicUsize::new(0);
        disk.intercept(move |_, call| {
            if has_extension(call.path, "sst") {
                tables_synced.fetch_add(usize::from(call.kind == CallKind::Sync), SeqCst);
            } else if call.kind == kind && tables_synced.load(SeqCst) > 0 {
                return Fate::Fail;
            }
            Fate::Proceed
        });
        // A flush appends to the manifest, and a close replaces it.
        db.flush().and_then(|()| db.close()).unwrap_err();
        drop(db);
        disk.heal();
        let first = Config::ROOMY.open(&disk).unwrap();
        assert_holds(&first, 0..50);
        assert_holds(&Config::ROOMY.open(&disk.after_power_cut(seed)).unwrap(), 0..50);
    }
}

#[test]
fn an_ingest_that_must_wait_for_compaction_does_not_keep_the_log_unsynced() {
    let (disk, db) = new_store(Config::ROOMY.buffered());
    let watched = db.clone();
    let syncs_before_compaction = Arc::new(AtomicUsize::new(usize::MAX));
    let noted = syncs_before_compaction.clone();
    disk.intercept(move |_, call| {
        if call.kind == CallKind::Read {
            noted.fetch_min(watched.stats().log_syncs as usize, SeqCst);
        }
        Fate::Proceed
    });
    let mut rounds = 0;
    while db.stats().compactions == 0 {
        db.insert("logged", "").unwrap();
        db.ingest([("ingested", "")]).unwrap();
        rounds += 1;
    }
    disk.heal();
    assert_eq!(syncs_before_compaction.load(SeqCst), rounds);
}

#[test]
fn a_burst_of_buffered_commits_makes_few_calls_and_survives_a_kill() {
    let config = Config { burst_bytes: 1024, ..Config::ROOMY.buffered() };
    let (disk, db) = new_store(config);
    let writes = Arc::new(AtomicUsize::new(0));
    let counted = writes.clone();
    disk.intercept(move |_, call| {
        counted.fetch_add((call.kind == CallKind::Write).into(), SeqCst);
        Fate::Proceed
    });
    fill(&db, 0..1000);
    assert!(writes.load(SeqCst) < 100, "{writes:?} writes");
    assert_holds(&config.open(&disk.after_kill()).unwrap(), 0..1000);
}

#[test]
fn bursts_mix_with_syncs_and_large_records_on_the_real_disk() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let config = Config { memtable_bytes: 64 << 20, burst_bytes: 2048, ..Config::ROOMY.buffered() };
    let db = config.builder(dir.path()).open().unwrap();
    for n in 1..=6000 {
        match rng.usize(..400) {
            0 => commit_synced(&db, n).unwrap(),
            1 => db.insert(key(n), value(n, rng.usize(4000..80_000))).unwrap(),
            _ => db.insert(key(n), value(n, rng.usize(..200))).unwrap(),
        }
        if n % 500 == 0 {
            // It sees the files as a kill would leave them.
            let reader = config.builder(dir.path()).read_only(true).open().unwrap();
            assert!(rows(&reader) == rows(&db) && rows(&db).len() == n);
        }
    }
}
