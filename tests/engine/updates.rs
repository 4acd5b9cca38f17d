//! Counters and blind updates.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use sievedb::testing::SimFs;
use sievedb::{Bytes, Db, Error, Expiry};

use crate::harness::config::{Clock, Config, STORE};
use crate::support::*;

pub fn number(value: sievedb::Result<Option<Bytes>>) -> Option<i64> {
    value.unwrap().map(|bytes| i64::from_be_bytes(bytes[..].try_into().unwrap()))
}

#[test]
fn no_addition_is_lost_or_conflicts_while_flushes_and_merges_run() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED);
        let add = |way, n| {
            let mut tx = db.begin();
            tx.insert(&db, key(n), value(n, 40));
            tx.add(&db, "count", 1);
            match way {
                0 => tx.commit(),
                1 => block_on(tx.commit_async()),
                _ => db.add("count", 1).map(drop),
            }
        };
        thread::scope(|scope| {
            for way in [0, 0, 1, 1, 2, 2] {
                scope.spawn(move || (0..200).for_each(|n| add(way, n).unwrap()));
            }
        });
        let stats = db.stats();
        assert!(stats.conflicts == 0 && stats.flushes > 10, "{stats:?}");
        let survivor = Config::TINY.open(&disk.after_power_cut(0)).unwrap();
        assert_eq!(number(survivor.get("count")), Some(1200));
    });
}

#[test]
fn an_addition_starts_from_the_newest_value_wherever_that_is() {
    let changes: [(Action, i64); 5] = [
        (|_| Ok(()), 11),
        (|db| db.remove("count"), 1),
        (|db| db.remove_prefix("c"), 1),
        (|db| db.ingest([("count", 70i64.to_be_bytes())]), 71),
        (|db| db.remove_range(..).and(db.ingest([("count", 80i64.to_be_bytes())])), 81),
    ];
    let moves: [Action; 3] = [|_| Ok(()), Db::flush, Db::compact];
    for (change, expected) in changes {
        for (before, after) in moves.into_iter().flat_map(|it| moves.map(|other| (it, other))) {
            let (_, db) = new_store(Config::TINY);
            db.add("count", 10).unwrap();
            [before, change, after].iter().for_each(|step| step(&db).unwrap());
            assert_eq!(db.add("count", 1).unwrap(), expected);
        }
    }
}

#[test]
fn updates_see_the_earlier_writes_of_their_batch() {
    let (_, db) = new_store(Config::TINY);
    let other = db.keyspace("other").unwrap();
    db.add("c", 100).unwrap();
    let mut batch = db.batch();
    batch.insert(&db, "a", 5i64.to_be_bytes());
    batch.add(&db, "a", 1);
    batch.add(&other, "a", 2);
    batch.add(&db, "b", 1);
    batch.remove(&db, "b");
    batch.add(&db, "c", 1);
    batch.remove_prefix(&db, "c");
    batch.add(&db, "c", 3);
    batch.update(&db, "c", |old| old.map(|old| [&[0; 6], &old[7..], &[0]].concat()));
    batch.commit().unwrap();
    assert_eq!(["a", "b", "c"].map(|key| number(db.get(key))), [Some(6), None, Some(3 << 8)]);
    assert_eq!(number(other.get("a")), Some(2));
}

#[test]
fn an_update_gets_a_large_value_whole() {
    let (_, db) = new_store(Config::ROOMY);
    db.insert("large", value(0, 20_000)).unwrap();
    for step in [Db::sync, Db::flush, Db::compact] {
        step(&db).unwrap();
        let mut batch = db.batch();
        batch.update(&db, "large", |old| Some([old?, b"+"].concat()));
        batch.commit().unwrap();
    }
    assert!(db.get("large").unwrap().unwrap() == [&value(0, 20_000)[..], b"+++"].concat());
}

#[test]
fn a_counter_keeps_its_expiry_and_then_starts_again() {
    let clock = Clock::default();
    let db = clock.install(Config::TINY.builder_on(&SimFs::new(0), STORE)).open().unwrap();
    db.insert_with_ttl("hits", 1i64.to_be_bytes(), Duration::from_secs(60)).unwrap();
    let expiry = db.expiry("hits").unwrap();
    clock.advance(59);
    db.flush().unwrap();
    assert_eq!(db.add("hits", 1).unwrap(), 2);
    let mut tx = db.begin();
    tx.update(&db, "hits", |old| old.map(<[u8]>::to_vec));
    assert_eq!(tx.expiry(&db, "hits").unwrap(), expiry);
    tx.commit().unwrap();
    assert_eq!(db.expiry("hits").unwrap(), expiry);
    clock.advance(1);
    assert_eq!(db.add("hits", 1).unwrap(), 1);
    assert_eq!(db.expiry("hits").unwrap(), Some(Expiry::Never));
}

#[test]
fn a_bad_addition_fails_its_whole_commit_and_names_the_key() {
    let (disk, db) = new_store(Config::TINY);
    db.insert("text", "seven").unwrap();
    db.insert("empty", "").unwrap();
    db.add("most", i64::MAX).unwrap();
    db.add("least", i64::MIN).unwrap();
    let before = rows(&db);
    for (key, amount) in [("text", 0), ("empty", 1), ("most", 1), ("least", -1)] {
        let mut tx = db.begin();
        tx.insert(&db, "other", "");
        tx.add(&db, "good", 1);
        tx.add(&db, key, amount);
        assert!(matches!(tx.get(&db, key), Err(Error::NotACounter { .. })));
        for error in [tx.commit().unwrap_err(), db.add(key, amount).unwrap_err()] {
            assert!(matches!(error, Error::NotACounter { .. }) && error.to_string().contains(key));
        }
    }
    db.health().unwrap();
    assert_eq!(rows(&Config::TINY.open(&disk.after_kill()).unwrap()), before);
}

#[test]
fn an_addition_conflicts_only_with_a_read_of_its_key() {
    let (_, db) = new_store(Config::TINY);
    let [mut blind, mut reads, mut scans, mut bystander] = [(); 4].map(|()| db.begin());
    [&mut blind, &mut reads, &mut scans].into_iter().for_each(|tx| tx.add(&db, "count", 1));
    assert!(blind.get(&db, "other").unwrap().is_none() && blind.prefix(&db, "d").next().is_none());
    assert_eq!(number(reads.get(&db, "count")), Some(1));
    assert_eq!(scans.prefix(&db, "c").try_count().unwrap(), 1);
    assert_eq!(number(bystander.get(&db, "count")), None);
    bystander.insert(&db, "z", "");
    db.add("count", 10).unwrap();
    blind.commit().unwrap();
    for tx in [reads, scans, bystander] {
        assert!(matches!(tx.commit(), Err(Error::Conflict)));
    }
    assert_eq!(number(db.get("count")), Some(11));
}

#[test]
fn a_function_runs_once_even_if_its_key_is_read() {
    let ((_, db), calls) = (new_store(Config::TINY), Arc::new(AtomicUsize::new(0)));
    let (mut tx, counted) = (db.begin(), calls.clone());
    tx.update(&db, "key", move |_| Some(counted.fetch_add(1, SeqCst).to_string()));
    assert_eq!(calls.load(SeqCst), 0);
    assert_eq!(tx.get(&db, "key").unwrap().unwrap(), "0");
    tx.commit().unwrap();
    assert_eq!((db.get("key").unwrap().unwrap(), calls.load(SeqCst)), ("0".into(), 1));
}

#[test]
fn a_function_that_writes_gets_an_error_and_no_deadlock() {
    let writes: [Action; 9] = [
        |db| db.insert("inner", ""),
        |db| block_on(db.insert_async("inner", "")),
        |db| db.ingest([("inner", "")]),
        |db| db.keyspace("new").map(drop),
        |db| db.checkpoint("/data/copy"),
        Db::sync,
        Db::flush,
        Db::compact,
        Db::close,
    ];
    without_hanging(move || {
        let (_, db) = new_store(Config::THREADED);
        for (at, write) in writes.into_iter().enumerate() {
            let (mut batch, handle) = (db.batch(), db.clone());
            batch.update(&db, "outer", move |_| write(&handle).err().map(|it| it.to_string()));
            block_on(batch.commit_async()).unwrap();
            assert!(db.contains_key("outer").unwrap(), "write {at} went through");
        }
        assert_eq!(rows(&db).len(), 1);
    });
}

#[test]
fn a_function_that_panics_writes_nothing_and_leaves_the_store_running() {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    let (_, db) = new_store(Config::TINY);
    fill(&db, [0]);
    let [committed, read] = [db.begin(), db.begin()].map(|mut tx| {
        tx.update(&db, key(0), |_| -> Option<&str> { panic!("on purpose") });
        tx
    });
    assert!(catch_unwind(AssertUnwindSafe(|| committed.commit())).is_err());
    assert!(catch_unwind(AssertUnwindSafe(|| read.get(&db, key(0)))).is_err());
    assert!(matches!(read.commit(), Err(Error::Panicked(_))));
    fill(&db, [1]);
    assert_holds(&db, 0..2);
}
