//! Writers, readers and background work, all at once.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use parking_lot::Mutex;
use sievedb::testing::{CallKind, Fs, SimFs, Tuning, Verdict};
use sievedb::{Bytes, Db, Error, Keyspace};

use crate::harness::config::{Config, STORE};
use crate::harness::model::contents;
use crate::support::*;

const WRITERS: usize = 3;
const KEYS_IN_BATCH: usize = 6;

fn batch_keys(writer: usize) -> Vec<String> {
    (0..KEYS_IN_BATCH).map(|n| format!("{n}/{writer}")).collect()
}

/// Each batch sets all of a writer's keys, in both keyspaces, to the number of its round.
fn write_round(db: &Db, other: &Keyspace, writer: usize, round: usize) -> sievedb::Result<()> {
    let mut batch = db.batch();
    for key in batch_keys(writer) {
        if round.is_multiple_of(5) {
            batch.remove_range(other, &key..=&key);
        }
        batch.insert(db, &key, round.to_string());
        batch.insert(other, &key, round.to_string());
    }
    batch.commit()
}

/// The round that all these values come from. Before the first there are none.
fn one_round(values: impl IntoIterator<Item = Option<Bytes>>) -> usize {
    let parse =
        |value: Option<Bytes>| value.map_or(0, |it| str::from_utf8(&it).unwrap().parse().unwrap());
    let rounds: Vec<usize> = values.into_iter().map(parse).collect();
    assert!(rounds.iter().all(|&round| round == rounds[0]), "part of a batch: {rounds:?}");
    rounds[0]
}

fn round_in_scan(
    rows: impl Iterator<Item = sievedb::Result<(Bytes, Bytes)>>,
    writer: usize,
) -> usize {
    let own = rows.map(Result::unwrap).filter(|(key, _)| key[2] == b'0' + writer as u8);
    one_round(own.map(|(_, value)| Some(value)).chain(std::iter::repeat(None)).take(KEYS_IN_BATCH))
}

fn round_in_snapshot(db: &Db, writer: usize) -> usize {
    let (snapshot, other) = (db.snapshot(), db.keyspace("other").unwrap());
    let read = |keyspace| {
        one_round(batch_keys(writer).iter().map(|key| snapshot.get(keyspace, key).unwrap()))
    };
    let round = read(db);
    thread::yield_now();
    assert_eq!([read(&other), read(db), round_in_scan(snapshot.iter(&other), writer)], [round; 3]);
    round
}

/// Runs writers to the end, and `look` over and over on two more threads. It is given a writer,
/// and returns a round of that writer's, which must be no older than one that had finished.
fn race(
    config: Config,
    rounds: usize,
    look: impl Fn(&SimFs, &Db, usize, &mut Rng) -> usize + Sync,
) {
    let (disk, db) = new_store(config);
    let other = db.keyspace("other").unwrap();
    let known = [const { AtomicUsize::new(0) }; WRITERS];
    let (db, other, known, disk, look) = (&db, &other, &known, &disk, &look);
    let done = &AtomicBool::new(false);
    thread::scope(|scope| {
        for seed in 0..2 {
            let mut rng = Rng::with_seed(seed);
            scope.spawn(move || {
                while !done.load(SeqCst) {
                    let writer = rng.usize(..WRITERS);
                    let finished = known[writer].load(SeqCst);
                    let round = look(disk, db, writer, &mut rng);
                    assert!(round >= finished, "saw round {round} after {finished} had finished");
                    thread::yield_now();
                }
            });
        }
        let write = |writer: usize| {
            scope.spawn(move || {
                for round in 1..=rounds {
                    write_round(db, other, writer, round).unwrap();
                    known[writer].store(round, SeqCst);
                    match (writer, round % 64) {
                        (0, 0) => db.compact().unwrap(),
                        (1, 20) => db.flush().unwrap(),
                        (2, 40) => db.keyspace("passing").unwrap().ingest([("a", "b")]).unwrap(),
                        (2, 50) => db.drop_keyspace("passing").unwrap(),
                        _ => {}
                    }
                }
            })
        };
        let ended: Vec<_> =
            Vec::from_iter((0..WRITERS).map(write)).into_iter().map(|it| it.join()).collect();
        done.store(true, SeqCst);
        assert!(ended.iter().all(Result::is_ok));
    });
    let before = rows(db);
    db.close().unwrap();
    assert_eq!(rows(&config.open(disk).unwrap()), before);
}

const BUSY: Config = Config { memtable_bytes: 16 << 10, ..Config::THREADED };

#[test]
fn batches_are_seen_whole_and_finished_writes_are_seen() {
    let paged = Config { metadata_bytes: Some(0), max_open_tables: Some(2), ..BUSY };
    let roomy = Config { threads: true, ..Config::ROOMY };
    for config in [BUSY, paged.buffered(), roomy.buffered()] {
        without_hanging(move || {
            race(config, 3000, |_, db, writer, rng| match rng.u8(..5) {
                0 => one_round([db.get(&batch_keys(writer)[rng.usize(..KEYS_IN_BATCH)]).unwrap()]),
                1 => one_round(db.get_many(&batch_keys(writer)).unwrap()),
                2 => round_in_scan(db.iter(), writer),
                3 => round_in_scan(db.keyspace("other").unwrap().iter().rev(), writer),
                _ => round_in_snapshot(db, writer),
            });
        });
    }
}

#[test]
fn a_power_cut_amid_group_commits_keeps_all_that_were_acknowledged() {
    without_hanging(|| {
        race(BUSY, 1500, |disk, _, writer, rng| {
            round_in_snapshot(
                &Config::TINY.open(&disk.after_power_cut(rng.u64(..))).unwrap(),
                writer,
            )
        });
    });
}

#[test]
fn a_read_only_open_beside_writers_sees_every_finished_batch() {
    without_hanging(|| {
        race(BUSY.buffered(), 1500, |disk, _, writer, _| {
            let config = Config { max_open_tables: Some(2), ..Config::TINY };
            round_in_snapshot(
                &config.builder_on(disk, STORE).read_only(true).open().unwrap(),
                writer,
            )
        });
    });
}

#[test]
fn a_checkpoint_beside_writers_holds_every_finished_batch() {
    without_hanging(|| {
        race(BUSY.buffered(), 1000, |disk, db, writer, rng| {
            let path = format!("/checkpoint{}", rng.u64(..));
            db.checkpoint(&path).unwrap();
            let after_cut = disk.after_power_cut(rng.u64(..));
            round_in_snapshot(&Config::TINY.builder_on(&after_cut, path).open().unwrap(), writer)
        });
    });
}

#[test]
fn many_writers_to_the_same_keys_leave_what_a_reopen_finds() {
    for (config, closes) in [(Config::THREADED, true), (Config::THREADED.buffered(), false)] {
        without_hanging(move || {
            let (disk, db) = new_store(config);
            thread::scope(|scope| {
                for writer in 0..8 {
                    let db = &db;
                    scope.spawn(move || {
                        (0..300).for_each(|n| db.insert(key(n / 3), value(writer, 30)).unwrap())
                    });
                }
            });
            let before = rows(&db);
            assert_eq!(before.len(), 100);
            if closes {
                db.close().unwrap();
            }
            assert_eq!(rows(&config.open(&disk.after_kill()).unwrap()), before);
        });
    }
}

#[test]
fn long_iterators_outlive_compactions_with_two_open_files() {
    without_hanging(|| {
        let (_, db) = new_store(Config {
            max_open_tables: Some(2),
            metadata_bytes: Some(0),
            ..Config::THREADED
        });
        fill(&db, 0..600);
        let mut iters = Vec::new();
        for round in 0..12 {
            iters.push((db.iter(), rows(&db).into_iter()));
            (round..600).step_by(7).for_each(|n| db.insert(key(n), value(round, 40)).unwrap());
            db.compact().unwrap();
            for (iter, expected) in &mut iters {
                assert!(iter.by_ref().take(30).map(Result::unwrap).eq(expected.by_ref().take(30)));
            }
        }
        for (iter, expected) in iters {
            assert!(iter.rev().map(Result::unwrap).eq(expected.rev()));
        }
    });
}

#[test]
fn reads_do_not_wait_for_a_disk_that_is_stuck_on_a_write() {
    for kind in [CallKind::Write, CallKind::Sync, CallKind::SyncDir] {
        without_hanging(move || {
            let (disk, db) = new_store(Config::THREADED);
            fill(&db, 0..100);
            let gate = Gate::before(&disk, move |call| call.kind == kind);
            thread::scope(|scope| {
                scope.spawn(|| fill(&db, 0..100));
                gate.wait_for_arrival();
                assert_holds(&db, 0..100);
                assert!(db.snapshot().contains_key(&db, key(7)).unwrap());
                assert!(db.begin().get(&db, key(7)).unwrap().is_some());
                gate.open(Verdict::Proceed);
            });
        });
    }
}

type StalledWriter = thread::JoinHandle<(usize, Option<Error>)>;

/// A store whose flushes are held up, and a thread that has written until it could not go on.
/// The thread ends at its first error or after 2,000 writes, and returns how many succeeded.
fn stall() -> (SimFs, Db, Arc<Gate>, StalledWriter) {
    let (disk, db) = new_store(Config::THREADED);
    let gate = Gate::before_table_writes(&disk);
    let handle = db.clone();
    let writer = thread::spawn(move || {
        let failure = (0..2000).find_map(|n| Some((n, handle.insert(key(n), value(n, 40)).err()?)));
        failure.map_or((2000, None), |(n, error)| (n, Some(error)))
    });
    gate.wait_for_arrival();
    let mut logged = 0;
    wait_until(|| {
        thread::sleep(Duration::from_millis(10));
        std::mem::replace(&mut logged, db.stats().log_bytes_written) == logged
    });
    assert!(!writer.is_finished(), "memtables piled up without limit");
    (disk, db, gate, writer)
}

#[test]
fn a_flush_that_fails_during_a_stall_wakes_the_writer_with_the_error() {
    without_hanging(|| {
        let (disk, db, gate, writer) = stall();
        gate.open(Verdict::Fail);
        let (written, error) = writer.join().unwrap();
        assert!(error.is_some_and(|error| error.to_string().contains(".sst")));
        assert!(matches!(db.wait_idle(), Err(Error::Halted(_))));
        assert_holds(&db, 0..written);
        db.close().unwrap_err();
        disk.heal();
        assert_holds(&Config::TINY.open(&disk).unwrap(), 0..written);
    });
}

#[test]
fn closing_during_a_stall_ends_the_writer() {
    without_hanging(|| {
        let (disk, db, gate, writer) = stall();
        let closer = thread::spawn(move || db.close());
        thread::yield_now();
        gate.open(Verdict::Proceed);
        closer.join().unwrap().unwrap();
        let (written, error) = writer.join().unwrap();
        assert!(matches!(error, None | Some(Error::Closed)), "{error:?}");
        assert_holds(&Config::TINY.open(&disk).unwrap(), 0..written);
    });
}

#[test]
fn handles_can_be_dropped_during_a_stall() {
    without_hanging(|| {
        let (disk, db, gate, writer) = stall();
        let (snapshot, iter, tx) = (db.snapshot(), db.iter(), db.begin());
        drop((db, iter, snapshot, tx));
        gate.open(Verdict::Proceed);
        assert_eq!(writer.join().unwrap().0, 2000);
        assert_holds(&Config::TINY.open(&disk).unwrap(), 0..2000);
    });
}

#[test]
fn a_store_killed_under_a_compaction_backlog_goes_on() {
    without_hanging(|| {
        // With no threads and no steps, only a writer that would stall does any work.
        let (disk, db) = new_store(Config::TINY);
        let scattered = |numbers: std::ops::Range<usize>| numbers.map(|n| n * 7 % 1500);
        fill(&db, scattered(0..1000));
        assert!(db.stats().keyspaces[0].runs.len() > 4, "there is no backlog");
        let db = Config::THREADED.open(&disk.after_kill()).unwrap();
        fill(&db, scattered(1000..1500));
        db.wait_idle().unwrap();
        assert_holds(&db, 0..1500);
    });
}

#[test]
fn whichever_handle_goes_last_stops_the_threads_and_frees_the_lock() {
    without_hanging(|| {
        for order in 0..120 {
            let disk = Arc::new(SimFs::new(0));
            let tuning = Tuning { fs: disk.clone(), ..Config::THREADED.tuning() };
            let db = Db::builder(STORE).tuning(tuning).open().unwrap();
            let other = db.keyspace("other").unwrap();
            fill(&other, 0..60);
            let readers: [Box<dyn Send>; 3] =
                [Box::new(db.snapshot()), Box::new(other.iter()), Box::new(db.begin())];
            let mut handles = Vec::from(readers);
            handles.extend([Box::new(other) as Box<dyn Send>, Box::new(db)]);
            let mut choices = order;
            while !handles.is_empty() {
                let count = handles.len();
                drop(handles.remove(choices % count));
                choices /= count;
            }
            assert_eq!((Arc::strong_count(&disk), disk.open_files()), (1, 0), "order {order}");
            assert_holds(&Config::TINY.open(&disk).unwrap().keyspace("other").unwrap(), 0..60);
        }
    });
}

/// The writer goes on before each of the reader's calls in turn, with changes that bypass the log.
#[test]
fn a_read_only_open_sees_one_moment_whatever_the_writer_does_meanwhile() {
    const STEPS: [Action; 8] = [
        |db| db.insert("a", ""),
        |db| db.ingest([("b", "")]),
        |db| db.insert("c", ""),
        |db| db.keyspace("new").map(drop),
        |db| db.keyspace("new")?.insert("d", ""),
        |db| db.drop_keyspace("new"),
        |db| db.insert("e", ""),
        |db| db.compact(),
    ];
    for (start, end) in
        (0..STEPS.len()).flat_map(|start| (start + 1..=STEPS.len()).map(move |end| (start, end)))
    {
        for call in 0.. {
            let (disk, db) = new_store(Config::ROOMY.buffered());
            fill(&db, 0..3);
            STEPS[..start].iter().for_each(|step| step(&db).unwrap());
            let moments = Arc::new(Mutex::new(vec![contents(&db).unwrap()]));
            let (calls, noted) = (AtomicUsize::new(0), moments.clone());
            disk.intercept(move |_, _| {
                let go_on = || {
                    for step in &STEPS[start..end] {
                        step(&db).unwrap();
                        noted.lock().push(contents(&db).unwrap());
                    }
                };
                if calls.fetch_add(1, SeqCst) == call {
                    thread::scope(|scope| _ = scope.spawn(go_on));
                }
                Verdict::Proceed
            });
            let reader = Config::ROOMY.builder_on(&disk, STORE).read_only(true).open().unwrap();
            let seen = contents(&reader).unwrap();
            disk.heal();
            let moments = moments.lock();
            assert!(moments.contains(&seen), "steps {start}..{end} at call {call}: {seen:?}");
            if moments.len() == 1 {
                break;
            }
        }
    }
}

#[test]
fn a_listing_that_misses_the_manifest_as_it_is_replaced_is_no_sign_of_damage() {
    let (disk, db) = new_store(Config::TINY);
    fill(&db, 0..50);
    let [manifest, aside] = ["MANIFEST", "MANIFEST.tmp"].map(|name| Path::new(STORE).join(name));
    disk.intercept(move |disk, call| {
        match call.kind {
            CallKind::Rename => {}
            CallKind::List => _ = disk.rename(&manifest, &aside),
            _ => _ = disk.rename(&aside, &manifest),
        }
        Verdict::Proceed
    });
    assert_holds(&Config::TINY.builder_on(&disk, STORE).read_only(true).open().unwrap(), 0..50);
    assert!(matches!(Config::TINY.open(&disk), Err(Error::Locked { .. })));
}

/// A lease is renewed in time, and its first term ends, just as a reader looks at the clock.
#[test]
fn a_key_that_is_renewed_during_a_read_is_never_absent() {
    let reads: [fn(&Db) -> bool; 4] = [
        |db| db.get("lease").unwrap().is_some(),
        |db| db.get_many(&["lease"]).unwrap()[0].is_some(),
        |db| db.iter().count() == 1,
        |db| db.snapshot().contains_key(db, "lease").unwrap(),
    ];
    for finds_it in reads {
        let (renewer, seconds) = (Arc::new(Mutex::new(None::<Db>)), AtomicU64::new(0));
        let armed = renewer.clone();
        let clock = move || {
            let renewer = armed.lock().take();
            if let Some(db) = renewer {
                db.insert_with_ttl("lease", "", Duration::from_secs(9)).unwrap();
                seconds.store(5, SeqCst);
            }
            SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.load(SeqCst))
        };
        let db = Config::ROOMY.builder_on(&SimFs::new(0), STORE).clock(clock).open().unwrap();
        db.insert_with_ttl("lease", "", Duration::from_secs(2)).unwrap();
        *renewer.lock() = Some(db.clone());
        assert!(finds_it(&db));
    }
}
