//! Commits as futures. No test here would end if making or polling one waited for the disk.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};
use std::thread;

use sievedb::testing::{CallKind, Fate, SimFs};
use sievedb::{Committing, Db, Durability, Error};

use crate::harness::config::{Config, STORE};
use crate::support::*;

const CONFIG: Config = Config { threads: true, ..Config::ROOMY };

fn poll(future: &mut Committing) -> Poll<sievedb::Result<()>> {
    Pin::new(future).poll(&mut Context::from_waker(Waker::noop()))
}

fn is_pending(future: &mut Committing) -> bool {
    poll(future).is_pending()
}

fn put(db: &Db, n: usize) -> Committing {
    db.insert_async(key(n), value(n, 40))
}

/// A store that has key 0, and whose commit of key 1 is stuck in its sync.
fn stuck() -> (SimFs, Db, Arc<Gate>, Committing) {
    let (disk, db) = new_store(CONFIG);
    fill(&db, [0]);
    let gate = Gate::before(&disk, |call| call.kind == CallKind::Sync);
    let first = put(&db, 1);
    gate.wait_for_arrival();
    (disk, db, gate, first)
}

#[test]
fn commits_wait_for_a_sync_and_share_the_next() {
    without_hanging(|| {
        let (disk, db, gate, first) = stuck();
        let before = db.stats().log_syncs;
        let mut futures = Vec::from_iter([first].into_iter().chain((2..200).map(|n| put(&db, n))));
        assert!(futures.iter_mut().all(is_pending));
        assert_holds(&db, [0]);
        gate.open(Fate::Proceed);
        futures.into_iter().for_each(|future| block_on(future).unwrap());
        assert_eq!(db.stats().log_syncs - before, 2);
        assert_holds(&CONFIG.open(&disk.after_power_cut(0)).unwrap(), 0..200);
    });
}

#[test]
fn a_stall_holds_up_the_futures_and_not_their_thread() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED.buffered());
        let gate = Gate::before_table_writes(&disk);
        let mut futures = Vec::from_iter((0..300).map(|n| put(&db, n)));
        gate.wait_for_arrival();
        let mut tx = db.begin();
        tx.insert(&db, key(300), value(300, 40));
        futures.push(tx.commit_async());
        assert!(futures[250..].iter_mut().all(is_pending));
        gate.open(Fate::Proceed);
        futures.into_iter().for_each(|future| block_on(future).unwrap());
        assert_holds(&db, 0..=300);
    });
}

#[test]
fn a_burst_of_buffered_commits_needs_no_other_thread_and_overtakes_none() {
    without_hanging(|| {
        let (disk, db) = new_store(Config { burst_bytes: 4096, ..CONFIG.buffered() });
        let mut waited = 0;
        for n in 0..2000 {
            let mut future = put(&db, n);
            match poll(&mut future) {
                Poll::Ready(outcome) => outcome.unwrap(),
                Poll::Pending => waited += block_on(future).map(|()| 1).unwrap(),
            }
            if n % 100 == 0 {
                // An update is always queued, and the removal must come after it.
                let mut batch = db.batch();
                batch.update(&db, "last", |_| Some("queued"));
                let (update, removal) = (batch.commit_async(), db.remove_async("last"));
                block_on(update).and(block_on(removal)).unwrap();
                assert_eq!(db.get("last").unwrap(), None);
            }
        }
        assert!(waited < 1000, "{waited} futures waited");
        assert_holds(&db, 0..2000);
        assert_holds(&CONFIG.open(&disk.after_kill()).unwrap(), 0..2000);
    });
}

#[test]
fn what_has_resolved_is_visible_and_survives_a_power_cut() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let tasks = Vec::from_iter((0..16).map(|task| {
            let (disk, db) = (disk.clone(), db.clone());
            runtime.spawn(async move {
                for n in task * 10..task * 10 + 10 {
                    put(&db, n).await.unwrap();
                    assert!(db.contains_key(key(n)).unwrap());
                }
                let survivor = Config::TINY.open(&disk.after_power_cut(task as u64)).unwrap();
                assert!(survivor.contains_key(key(task * 10 + 9)).unwrap());
            })
        }));
        tasks.into_iter().for_each(|task| runtime.block_on(task).unwrap());
        assert_holds(&db, 0..160);
    });
}

#[test]
fn dropped_futures_still_commit_and_in_order() {
    without_hanging(|| {
        let (_, db, gate, first) = stuck();
        drop((first, db.remove_async(key(0)), db.insert_async(key(2), "early"), put(&db, 2)));
        gate.open(Fate::Proceed);
        block_on(put(&db, 3)).unwrap();
        assert_holds(&db, 1..4);
    });
}

#[test]
fn closing_sees_queued_commits_through_however_many_close() {
    without_hanging(|| {
        let (disk, db, gate, _) = stuck();
        let mut futures = Vec::from_iter((2..500).map(|n| put(&db, n)));
        thread::scope(|scope| {
            (0..3).for_each(|_| _ = scope.spawn(|| db.close().unwrap()));
            wait_until(|| !is_pending(&mut db.remove_async("absent")));
            gate.open(Fate::Proceed);
        });
        assert!(!futures.iter_mut().take(1).any(is_pending));
        futures.into_iter().skip(1).for_each(|future| block_on(future).unwrap());
        assert!(matches!(block_on(put(&db, 0)), Err(Error::Closed)));
        assert_holds(&CONFIG.open(&disk.after_power_cut(0)).unwrap(), 0..500);
    });
}

#[test]
fn commits_behind_one_that_holds_the_last_handle_are_not_lost() {
    without_hanging(|| {
        let (disk, db, gate, _) = stuck();
        let (mut batch, handle) = (db.batch(), db.clone());
        batch.update(&db, key(2), move |_| handle.get(key(0)).unwrap().map(|_| value(2, 40)));
        let futures = [batch.commit_async(), put(&db, 3)];
        drop(db);
        gate.open(Fate::Proceed);
        futures.into_iter().for_each(|future| block_on(future).unwrap());
        assert_holds(&CONFIG.open(&disk).unwrap(), 0..4);
    });
}

#[test]
fn a_failed_sync_fails_every_future() {
    without_hanging(|| {
        let (_, db, gate, first) = stuck();
        let second = put(&db, 2);
        gate.open(Fate::Fail);
        assert!(matches!(block_on(first), Err(Error::Io { .. } | Error::Halted(_))));
        assert!(matches!(block_on(second), Err(Error::Halted(_))));
        assert!(matches!(block_on(put(&db, 3)), Err(Error::Halted(_))));
        assert_holds(&db, [0]);
    });
}

#[test]
fn a_bad_commit_fails_alone() {
    without_hanging(|| {
        let (disk, db, gate, _) = stuck();
        let (mut panics, mut adds) = (db.batch(), db.batch());
        panics.update(&db, key(0), |_| -> Option<&str> { panic!("on purpose") });
        adds.add(&db, key(0), 1);
        let (panics, adds, good) = (panics.commit_async(), adds.commit_async(), put(&db, 2));
        let too_large = db.insert_async(vec![0; sievedb::MAX_KEY_LEN + 1], "");
        assert!(matches!(block_on(too_large), Err(Error::TooLarge { .. })));
        gate.open(Fate::Proceed);
        assert!(matches!(block_on(panics), Err(Error::Panicked(text)) if text == "on purpose"));
        assert!(matches!(block_on(adds), Err(Error::NotACounter { .. })));
        block_on(good).unwrap();
        assert_holds(&db, 0..3);

        let reader = CONFIG.builder_on(&disk, STORE).read_only(true).open().unwrap();
        assert!(matches!(block_on(put(&reader, 3)), Err(Error::ReadOnly { .. })));
    });
}

#[test]
fn a_transaction_that_lost_sees_the_winner_when_it_tries_again() {
    without_hanging(|| {
        let (_, db) = new_store(CONFIG);
        for round in 0..50 {
            let [winner, loser] = [db.begin(), db.begin()].map(|mut tx| {
                assert!(!tx.contains_key(&db, key(round)).unwrap());
                tx.insert(&db, key(round), "");
                tx
            });
            let winner = winner.commit_async();
            assert!(matches!(block_on(loser.commit_async()), Err(Error::Conflict)));
            assert!(db.begin().contains_key(&db, key(round)).unwrap());
            block_on(winner).unwrap();
        }
        block_on(db.begin().commit_async()).unwrap();
    });
}

#[test]
fn a_buffered_commit_needs_no_sync_and_an_empty_synced_one_covers_it() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::ROOMY);
        fill(&db, [0]);
        let (syncs, synced) = mpsc::channel();
        disk.intercept(move |_, call| {
            _ = (call.kind == CallKind::Sync).then(|| syncs.send(()));
            Fate::Proceed
        });
        let mut tx = db.begin();
        tx.insert(&db, key(1), value(1, 40));
        block_on(tx.commit_async_with(Durability::Buffered)).unwrap();
        assert!(synced.try_recv().is_err());
        block_on(db.batch().commit_async()).unwrap();
        assert_holds(&Config::ROOMY.open(&disk.after_power_cut(0)).unwrap(), 0..2);
    });
}
