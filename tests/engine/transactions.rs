//! Serializability where it is known to go wrong, and no conflicts without cause.

use std::sync::Barrier;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use sievedb::{Db, Error, Keyspace, Transaction};

use crate::harness::config::Config;
use crate::support::*;

const ACCOUNTS: usize = 8;
const OPENING_BALANCE: i64 = 100;

fn number(bytes: &[u8]) -> i64 {
    str::from_utf8(bytes).unwrap().parse().unwrap()
}

/// Even accounts are in one keyspace and odd ones in another.
fn branches(db: &Db) -> [Keyspace; 2] {
    ["even", "odd"].map(|name| db.keyspace(name).unwrap())
}

fn assert_total_is_kept(db: &Db) {
    let snapshot = db.snapshot();
    let accounts = branches(db).into_iter().flat_map(|branch| snapshot.iter(&branch));
    let balances: Vec<_> = accounts.map(|row| number(&row.unwrap().1)).collect();
    assert_eq!(balances.iter().sum::<i64>(), ACCOUNTS as i64 * OPENING_BALANCE, "{balances:?}");
    assert!(balances.iter().all(|&balance| balance >= 0), "overdrawn: {balances:?}");
}

/// Makes transfers, and returns how many attempts met a conflict.
fn transfer(db: &Db, teller: usize, transfers: usize, rng: &mut Rng, done: &AtomicUsize) -> usize {
    let branches = branches(db);
    let mut conflicts = 0;
    while done.load(SeqCst) < transfers {
        let mut tx = db.begin();
        let (from, to) = (rng.usize(..ACCOUNTS), rng.usize(..ACCOUNTS));
        let balance = |tx: &Transaction, n: usize| {
            number(&tx.get(&branches[n % 2], key(n)).unwrap().unwrap())
        };
        let amount = rng.i64(0..=balance(&tx, from));
        for (account, change) in [(from, -amount), (to, amount)] {
            tx.insert(
                &branches[account % 2],
                key(account),
                (balance(&tx, account) + change).to_string(),
            );
            thread::yield_now();
        }
        tx.insert(db, key(teller), (done.load(SeqCst) + 1).to_string());
        match tx.commit() {
            Ok(()) => _ = done.fetch_add(1, SeqCst),
            Err(Error::Conflict) => conflicts += 1,
            Err(error) => panic!("{error}"),
        }
    }
    conflicts
}

#[test]
fn bank_transfers_keep_their_total_through_conflicts_and_power_cuts() {
    without_hanging(|| {
        let (mut disk, db) = new_store(Config::THREADED);
        let branches = branches(&db);
        (0..ACCOUNTS)
            .for_each(|n| branches[n % 2].insert(key(n), OPENING_BALANCE.to_string()).unwrap());
        drop((db, branches));
        let (mut rng, mut conflicts) = (Rng::with_seed(0), 0);
        for generation in 0..8 {
            let synced = generation % 2 == 0;
            let db = if synced { Config::THREADED } else { Config::THREADED.buffered() }
                .open(&disk)
                .unwrap();
            let made =
                |db: &Db, teller| db.get(key(teller)).unwrap().map_or(0, |it| number(&it) as usize);
            let done = [0, 1, 2, 3].map(|teller| AtomicUsize::new(made(&db, teller)));
            disk = thread::scope(|scope| {
                let tellers = [0, 1, 2, 3].map(|teller| {
                    let (db, done, mut rng) = (&db, &done[teller], rng.fork());
                    scope.spawn(move || {
                        transfer(db, teller, done.load(SeqCst) + 100, &mut rng, done)
                    })
                });
                let last_cut = loop {
                    let acknowledged = done.each_ref().map(|done| done.load(SeqCst));
                    let cut = disk.after_power_cut(rng.u64(..));
                    let recovered = Config::TINY.open(&cut.after_kill()).unwrap();
                    assert_total_is_kept(&recovered);
                    assert_total_is_kept(&db);
                    assert!(!synced || (0..4).all(|it| made(&recovered, it) >= acknowledged[it]));
                    if tellers.iter().any(|teller| teller.is_finished()) {
                        break cut;
                    }
                };
                conflicts += tellers.map(|teller| teller.join().unwrap()).iter().sum::<usize>();
                last_cut
            });
        }
        assert!(conflicts > 0, "the transfers never met");
    });
}

/// What may happen to the other commit before ours is checked against it.
const MEANWHILE: [fn(&Db); 3] = [|_| {}, |db| db.flush().unwrap(), |db| db.compact().unwrap()];

#[test]
fn write_skew_is_refused() {
    for meanwhile in MEANWHILE {
        let (_, db) = new_store(Config::TINY);
        let doctors = branches(&db);
        doctors.iter().for_each(|doctor| doctor.insert("on call", "yes").unwrap());
        let [first, second] = [0, 1].map(|me| {
            let mut tx = db.begin();
            assert!(tx.contains_key(&doctors[1 - me], "on call").unwrap());
            tx.remove(&doctors[me], "on call");
            tx
        });
        first.commit().unwrap();
        meanwhile(&db);
        assert!(matches!(second.commit(), Err(Error::Conflict)));
        assert!(doctors[1].contains_key("on call").unwrap());
    }
}

#[test]
fn phantoms_are_refused_whatever_wrote_them_and_whatever_read_them() {
    let reads: [fn(&Transaction, &Db); 6] = [
        |tx, db| assert_eq!(tx.range(db, "room/".."room0").count(), 1),
        |tx, db| assert_eq!(tx.prefix(db, "room/").rev().count(), 1),
        |tx, db| assert_eq!(tx.iter(db).count(), 1),
        |tx, db| assert_eq!(tx.get_many(db, &["room/1", "room/2"]).unwrap().len(), 2),
        |tx, db| assert!(tx.cursor(db).seek("room/").unwrap().is_some()),
        |tx, db| {
            assert!(
                tx.cursor(db).seek_back("room/2").unwrap().is_some()
                    && !tx.contains_key(db, "x").unwrap()
            )
        },
    ];
    let writes: [fn(&Db); 6] = [
        |db| db.insert("room/1", "taken").unwrap(),
        |db| db.ingest([("room/1", "taken")]).unwrap(),
        |db| assert!(db.compare_and_swap("room/1", None, Some(b"taken")).unwrap()),
        |db| db.remove("room/2").unwrap(),
        |db| db.remove_range("a".."z").unwrap(),
        |db| db.clear_keyspace("default").unwrap(),
    ];
    for (r, read) in reads.iter().enumerate() {
        // The last read stops at the first room that it meets, short of the new one.
        for write in &writes[if r == 5 { 3 } else { 0 }..] {
            for meanwhile in MEANWHILE {
                let (_, db) = new_store(Config::TINY);
                db.insert("room/2", "taken").unwrap();
                let mut tx = db.begin();
                read(&tx, &db);
                tx.insert(&db, "rooms taken", "1");
                write(&db);
                meanwhile(&db);
                assert!(matches!(tx.commit(), Err(Error::Conflict)), "read {r}");
                assert!(!db.contains_key("rooms taken").unwrap());
            }
        }
    }
}

#[test]
fn transactions_on_disjoint_keys_overlap_and_never_conflict() {
    without_hanging(|| {
        let (_, db) = new_store(Config::THREADED);
        let (db, all_begun) = (&db, &Barrier::new(4));
        let run = move |me: usize| {
            let outcomes = (0..150).map(|round| {
                let mut tx = db.begin();
                let seen = tx.prefix(db, format!("{me}/")).count();
                tx.get(db, format!("{me}/absent"))?;
                tx.insert(db, format!("{me}/{round}"), value(round, 40));
                tx.remove_range(db, format!("{me}/x")..format!("{me}/y"));
                all_begun.wait();
                tx.commit().map(|()| seen)
            });
            outcomes.collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            for thread in [0, 1, 2, 3].map(|me| scope.spawn(move || run(me))) {
                assert!(thread.join().unwrap().into_iter().map(Result::unwrap).eq(0..150));
            }
        });
    });
}

#[test]
fn no_increment_is_lost_among_updates_swaps_and_transactions() {
    without_hanging(|| {
        let (_, db) = new_store(Config::THREADED);
        let next = |old: Option<&[u8]>| (old.map_or(0, number) + 1).to_string();
        let update = || _ = db.update("count", |old| Some(next(old))).unwrap();
        let swap = || loop {
            let old = db.get("count").unwrap();
            let new = next(old.as_deref());
            if db.compare_and_swap("count", old.as_deref(), Some(new.as_bytes())).unwrap() {
                break;
            }
        };
        let increment = |tx: &mut Transaction| {
            tx.insert(&db, "count", next(tx.get(&db, "count")?.as_deref()));
            Ok(())
        };
        let transact = || {
            while let Err(error) = db.transaction(increment) {
                assert!(matches!(error, Error::Conflict), "{error}");
            }
        };
        thread::scope(|scope| {
            for add_one in [&update as &(dyn Fn() + Sync), &update, &swap, &transact] {
                scope.spawn(move || (0..500).for_each(|_| add_one()));
            }
        });
        assert_eq!(db.get("count").unwrap().unwrap(), "2000");
    });
}

#[test]
fn an_update_runs_again_after_any_other_kind_of_write() {
    let writes: [(Action, &str); 4] = [
        (|db| db.insert("key", "inserted"), "inserted!"),
        (|db| db.ingest([("key", "ingested")]), "ingested!"),
        (|db| db.remove_range(..), "!"),
        (|db| db.remove("key").and_then(|()| db.compact()), "!"),
    ];
    for (write, expected) in writes {
        without_hanging(move || {
            let (_, db) = new_store(Config::TINY);
            db.insert("key", "old").unwrap();
            let once = std::sync::Once::new();
            let exclaim = |old: Option<&[u8]>| {
                once.call_once(|| write(&db).unwrap());
                Some([old.unwrap_or_default(), b"!"].concat())
            };
            db.update("key", exclaim).unwrap();
            assert_eq!(db.get("key").unwrap().unwrap(), expected);
        });
    }
}

#[test]
fn a_closure_is_retried_on_conflict_but_not_forever_and_not_on_its_own_error() {
    let (_, db) = new_store(Config::TINY);
    let run = |conflicts: usize| {
        let mut attempts = 0;
        db.transaction(|tx| {
            attempts += 1;
            tx.get(&db, "contended")?;
            tx.insert(&db, "attempts", attempts.to_string());
            if attempts <= conflicts {
                db.insert("contended", attempts.to_string())?;
            }
            Ok(attempts)
        })
    };
    assert!(matches!(run(2), Ok(3)));
    assert!(matches!(run(usize::MAX), Err(Error::Conflict)));
    let given_up = db.transaction(|tx| {
        tx.insert(&db, "attempts", "none");
        Err::<(), Box<dyn std::error::Error>>("no funds".into())
    });
    assert_eq!(given_up.unwrap_err().to_string(), "no funds");
    assert_eq!(db.get("attempts").unwrap().unwrap(), "3");
}

#[test]
fn a_transaction_does_not_commit_on_what_it_read_from_a_keyspace_since_dropped() {
    let (_, db) = new_store(Config::TINY);
    let doomed = db.keyspace("doomed").unwrap();
    doomed.insert("key", "value").unwrap();
    let (mut reader, mut writer) = (db.begin(), db.begin());
    reader.get(&doomed, "key").unwrap();
    reader.insert(&db, "copy", "value");
    writer.insert(&db, "half", "");
    writer.insert(&doomed, "other half", "");
    db.drop_keyspace("doomed").unwrap();
    assert!(matches!(reader.commit(), Err(Error::Conflict | Error::NoSuchKeyspace { .. })));
    assert!(matches!(writer.commit(), Err(Error::NoSuchKeyspace { .. })));
    assert_eq!(rows(&db), []);
}
