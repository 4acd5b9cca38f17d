//! Expiry is never lost or undone, by an update or by a wrong clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, SystemTime};

use sievedb::testing::SimFs;
use sievedb::{Db, Error};

use crate::harness::config::{Clock, Config, STORE};
use crate::support::*;

const MINUTE: Duration = Duration::from_secs(60);
const YEAR: u64 = 365 * 24 * 3600;

fn open(config: Config, disk: &SimFs, clock: &Clock) -> Db {
    clock.install(config.builder_on(disk, STORE)).open().unwrap()
}

/// Where a key may be when the clock moves.
const PLACES: [Action; 3] = [|_| Ok(()), Db::flush, Db::compact];

#[test]
fn an_update_or_a_swap_keeps_the_expiry() {
    let clock = Clock::default();
    let db = open(Config::TINY, &SimFs::new(0), &clock);
    ["updated", "swapped"].iter().for_each(|key| db.insert_with_ttl(key, "1", MINUTE).unwrap());
    clock.advance(59);
    db.update("updated", |_| Some("2")).unwrap();
    assert!(db.compare_and_swap("swapped", Some(b"1"), Some(b"2")).unwrap());
    assert_eq!(rows(&db).len(), 2);
    clock.advance(1);
    assert_holds(&db, []);

    // A key that has expired is absent, and leaves nothing to its successor.
    db.update("updated", |old| old.is_none().then_some("new")).unwrap();
    clock.advance(YEAR);
    assert_eq!(db.get("updated").unwrap().unwrap(), "new");
}

#[test]
fn an_expired_key_stays_gone_when_the_clock_is_set_back_between_runs() {
    for place in PLACES {
        let (disk, clock) = (SimFs::new(0), Clock::default());
        let db = open(Config::TINY, &disk, &clock);
        db.insert_with_ttl("code", "", MINUTE).unwrap();
        place(&db).unwrap();
        clock.advance(61);
        db.close().unwrap();
        clock.set_back(61);
        let db = open(Config::TINY, &disk, &clock);
        assert_holds(&db, []);
        db.checkpoint("/copy").unwrap();
        assert_holds(&clock.install(Config::TINY.builder_on(&disk, "/copy")).open().unwrap(), []);
    }
}

#[test]
fn a_key_that_a_read_saw_expire_stays_gone_after_a_crash() {
    without_hanging(|| {
        let (disk, clock) = (SimFs::new(0), Clock::default());
        let db = open(Config::THREADED, &disk, &clock);
        db.insert_with_ttl("code", "", MINUTE).unwrap();
        clock.advance(61);
        assert_holds(&db, []);
        // The background tells the manifest within a second.
        let after_a_crash = || open(Config::TINY, &disk.after_power_cut(0), &Clock::default());
        wait_until(|| rows(&after_a_crash()).is_empty());
    });
}

#[test]
fn a_clock_that_was_once_a_year_ahead_does_no_harm_to_later_keys() {
    for (place, reopens) in PLACES.into_iter().flat_map(|it| [(it, false), (it, true)]) {
        let (disk, clock) = (SimFs::new(0), Clock::default());
        let mut db = open(Config::TINY, &disk, &clock);
        db.insert_with_ttl("early", "", 10 * MINUTE).unwrap();
        let mut staged = db.batch();
        staged.insert_with_ttl(&db, "staged", "", MINUTE);
        clock.advance(YEAR);
        let wrong = db.snapshot();
        clock.set_back(YEAR);
        staged.commit().unwrap();
        db.insert_with_ttl("late", "", MINUTE).unwrap();
        place(&db).unwrap();
        drop(wrong);
        place(&db).unwrap();
        if reopens {
            db.close().unwrap();
            db = open(Config::TINY, &disk, &clock);
        }
        clock.advance(59);
        assert_eq!(rows(&db), [("late".into(), "".into()), ("staged".into(), "".into())]);
        clock.advance(1);
        assert_holds(&db, []);
    }
}

#[test]
fn a_keys_expiry_can_be_read() -> Result<(), Error> {
    use sievedb::Expiry;
    let (db, deadline) = (Db::temporary()?, std::time::UNIX_EPOCH + Duration::from_secs(1 << 33));
    let mut batch = db.batch();
    batch.insert_until(&db, "code", "", deadline);
    batch.insert(&db, "name", "");
    batch.commit()?;
    let expiries = [db.expiry("code")?, db.expiry("name")?, db.expiry("none")?];
    assert_eq!(expiries, [Some(Expiry::At(deadline)), Some(Expiry::Never), None]);
    Ok(())
}

#[test]
fn a_clock_that_only_a_follower_saw_ahead_does_no_harm_to_later_keys() {
    let (disk, clock) = (SimFs::new(0), Clock::default());
    open(Config::TINY, &disk, &clock).insert_with_ttl("old", "", MINUTE).unwrap();
    clock.advance(YEAR);
    let follower = clock.install(Config::TINY.builder_on(&disk, STORE)).read_only(true);
    let follower = follower.open().unwrap();
    assert!(!follower.contains_key("old").unwrap());
    clock.set_back(YEAR);
    assert!(!follower.contains_key("old").unwrap());
    open(Config::TINY, &disk, &clock).insert_with_ttl("new", "", MINUTE).unwrap();
    follower.catch_up().unwrap();
    assert!(follower.contains_key("new").unwrap());
}

#[test]
fn repair_goes_by_what_the_clock_has_shown_for_keys_in_the_log_too() {
    let (root, ahead) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let [store, repaired] = ["store", "repaired"].map(|name| root.path().join(name));
    let is_ahead = ahead.clone();
    let clock = move || SystemTime::now() + 600 * MINUTE * is_ahead.load(SeqCst).into();
    let db = Config::ROOMY.builder(&store).clock(clock).open().unwrap();
    db.insert_with_ttl("expired", "", 60 * MINUTE).unwrap();
    for is_ahead in [true, false] {
        ahead.store(is_ahead, SeqCst);
        db.sync().unwrap();
    }
    db.insert_with_ttl("alive", "", 60 * MINUTE).unwrap();
    sievedb::inspect::repair(&store, &repaired, |_, _| ()).unwrap();
    assert_eq!(rows(&Db::open(repaired).unwrap()), [("alive".into(), "".into())]);
}
