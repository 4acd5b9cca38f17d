//! Watchers.

use std::future::poll_fn;
use std::pin::Pin;
use std::thread;
use std::time::Duration;

use futures_core::Stream;
use sievedb::testing::{CallKind, Fate};
use sievedb::{Error, Event, Expiry, Watch};

use crate::harness::config::{Config, STORE};
use crate::support::*;
use crate::updates::number;

fn inserted(key: &'static str, value: &[u8]) -> Event {
    Event::Insert { key: key.into(), value: value.to_vec().into(), expiry: Expiry::Never }
}

/// The commits that have arrived.
fn drain(watch: &mut Watch) -> Vec<Vec<Event>> {
    std::iter::from_fn(|| watch.try_next()).map(|changes| changes.unwrap().events).collect()
}

#[test]
fn each_watcher_gets_its_part_of_each_commit() {
    let (_, db) = new_store(Config::TINY);
    let other = db.keyspace("other").unwrap();
    db.insert("ab0", "before").unwrap();
    let mut watches = [db.watch("ab"), db.watch("ab"), db.watch("b"), other.watch("")];
    let mut batch = db.batch();
    batch.insert(&db, "ab1", value(0, 10_000));
    batch.insert(&db, "a", "");
    batch.add(&db, "ab2", 7);
    batch.remove(&db, "ab");
    batch.remove_range(&db, "a".."ab5");
    batch.insert(&other, "ab3", "x");
    batch.commit().unwrap();

    let expected = [
        inserted("ab1", &value(0, 10_000)),
        inserted("ab2", &7i64.to_be_bytes()),
        Event::Remove { key: "ab".into() },
        Event::RemoveRange { start: "ab".into(), end: Some("ab5".into()) },
    ];
    let [first, second, none, elsewhere] = watches.each_mut().map(drain);
    assert!(first == [expected] && second == first && none.is_empty());
    assert_eq!(elsewhere, [[inserted("ab3", b"x")]]);

    db.clear_keyspace("other").unwrap();
    other.insert_with_ttl("code", "", Duration::from_secs(3600)).unwrap();
    let expiry = other.expiry("code").unwrap().unwrap();
    let expected = [
        [Event::RemoveRange { start: "".into(), end: None }],
        [Event::Insert { key: "code".into(), value: "".into(), expiry }],
    ];
    assert_eq!(drain(&mut watches[3]), expected);
}

#[test]
fn an_ingest_arrives_in_its_place_as_a_range() {
    let (_, db) = new_store(Config::TINY.buffered());
    let (mut watch, mut beside) = (db.watch("key"), db.watch("z"));
    db.insert("key", "").unwrap();
    db.ingest((0..200).map(|n| (key(n), value(n, 40)))).unwrap();
    let commits = drain(&mut watch);
    assert_eq!((commits.len(), &commits[0]), (2, &vec![inserted("key", b"")]));
    let covers = |event: &Event, key: &[u8]| matches!(event, Event::Ingest { start, end: Some(end) } if start <= key && key < &end[..]);
    assert!((0..200).all(|n| commits[1].iter().any(|event| covers(event, key(n).as_bytes()))));
    assert!(drain(&mut beside).is_empty());
}

#[test]
fn commits_from_many_threads_arrive_whole_in_order_and_visible() {
    for config in [Config::THREADED, Config::THREADED.buffered()] {
        without_hanging(move || {
            let (_, db) = new_store(config);
            let commit = || {
                let mut batch = db.batch();
                ["a", "b"].iter().for_each(|key| batch.add(&db, key, 1));
                batch.commit().unwrap();
            };
            thread::scope(|scope| {
                (0..4).for_each(|_| _ = scope.spawn(|| (0..200).for_each(|_| commit())));
                // It starts in the middle, and must leave no gap after what a read then shows.
                wait_until(|| db.contains_key("a").unwrap());
                let mut watch = db.watch("");
                let (mut seen, mut sequence) = (number(db.get("a")).unwrap(), 0);
                while seen < 800 {
                    let next = poll_fn(|context| Pin::new(&mut watch).poll_next(context));
                    let changes = block_on(next).unwrap().unwrap();
                    let Event::Insert { value, .. } = &changes.events[0] else { panic!() };
                    assert_eq!(changes.events, [inserted("a", value), inserted("b", value)]);
                    let count = number(Ok(Some(value.clone()))).unwrap();
                    assert!(count == seen + 1 || (sequence == 0 && count <= seen));
                    assert!(changes.sequence > sequence && number(db.get("b")) >= Some(count));
                    (seen, sequence) = (count, changes.sequence);
                }
            });
        });
    }
}

#[test]
fn a_commit_whose_sync_fails_is_never_told_of() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED);
        fill(&db, [0]);
        let mut watch = db.watch("");
        let gate = Gate::before(&disk, |call| call.kind == CallKind::Sync);
        let commit = db.insert_async("key", "");
        gate.wait_for_arrival();
        assert!(watch.try_next().is_none());
        gate.open(Fate::Fail);
        assert!(block_on(commit).is_err());
        assert!(matches!(watch.next(), Some(Err(Error::Halted(_)))) && watch.next().is_none());
    });
}

#[test]
fn a_slow_watcher_holds_a_bounded_amount_and_is_told_even_while_writes_go_on() {
    without_hanging(|| {
        let (disk, db) = new_store(Config { threads: true, ..Config::ROOMY });
        let mut watch = db.watch("");
        (0..12).for_each(|n| db.insert(key(n), vec![0; (1 << 20) - 1000]).unwrap());
        db.flush().and(db.wait_idle()).and(db.insert("missed", "")).unwrap();
        let kept = Vec::from_iter((0..8).map(|_| watch.try_next().unwrap().unwrap().sequence));

        let gate = Gate::before(&disk, |call| {
            call.kind == CallKind::Sync && has_extension(call.path, "wal")
        });
        let commit = db.insert_async("later", "");
        gate.wait_for_arrival();
        let told = watch.try_next();
        gate.open(Fate::Proceed);
        assert!(matches!(told, Some(Err(Error::Lagged { through, .. })) if through == kept[7] + 5));
        block_on(commit).unwrap();
        assert_eq!(drain(&mut watch), [[inserted("later", b"")]]);
    });
}

#[test]
fn a_watcher_ends_with_its_keyspace_or_its_store() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED);
        let users = db.keyspace("users").unwrap();
        let (mut dropped, closed) = (users.watch(""), db.watch(""));
        let waiting = thread::spawn(|| Vec::from_iter(closed.map(|it| it.unwrap().sequence)));
        db.rename_keyspace("users", "people").unwrap();
        users.insert("ada", "").unwrap();
        db.drop_keyspace("people").unwrap();
        assert_eq!(dropped.next().unwrap().unwrap().events, [inserted("ada", b"")]);
        assert!(matches!(dropped.next(), Some(Err(Error::NoSuchKeyspace { .. }))));
        assert!(dropped.next().is_none());

        let reader = Config::TINY.builder_on(&disk, STORE).read_only(true).open().unwrap();
        assert!(matches!(reader.watch("").next(), Some(Err(Error::ReadOnly { .. }))));
        fill(&db, 0..3);
        drop((db, users));
        let sequences = waiting.join().unwrap();
        assert_eq!(sequences.len(), 3);

        let db = Config::TINY.open(&disk).unwrap();
        let mut watch = db.watch("");
        fill(&db, [0]);
        assert!(watch.next().unwrap().unwrap().sequence > sequences[2]);
    });
}

#[test]
fn a_watcher_that_has_gone_costs_writes_no_allocation() {
    let allocations = |has_watched: bool| {
        let (_, db) = new_store(Config::ROOMY.buffered());
        drop(has_watched.then(|| db.watch("key")));
        allocation_counter::measure(|| fill(&db, 0..100)).count_total
    };
    assert!(allocations(true) < allocations(false) + 50);
}
