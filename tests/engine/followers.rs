//! Read-only handles that catch up with the writer.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use sievedb::testing::{CallKind, Fate, SimFs};
use sievedb::{Db, Error};

use crate::harness::config::{Config, STORE};
use crate::support::*;
use crate::updates::number;

fn follow(disk: &SimFs) -> Db {
    Config::TINY.builder_on(disk, STORE).read_only(true).open().unwrap()
}

#[test]
fn a_follower_stands_still_until_it_catches_up_and_then_matches() {
    for seed in 0..12 {
        let (disk, mut db) = new_store(Config::TINY);
        let (follower, mut rng) = (follow(&disk), Rng::with_seed(seed));
        let (mut shown, mut snapshots) = (Vec::new(), Vec::new());
        for round in 0..30 {
            for step in 0..rng.usize(..25) {
                let (n, stamp) = (rng.usize(..60), round * 25 + step);
                match rng.u8(..40) {
                    0 => db.compact(),
                    1 => db.flush(),
                    2 => db.remove_range(key(n)..key(n + 9)),
                    3 => db.ingest((n..n + 5).map(|n| (key(n), value(stamp, 40)))),
                    4 => db.close().map(|()| db = Config::TINY.open(&disk).unwrap()),
                    5..8 => db.insert(key(n), value(stamp, 5000)),
                    8..12 => db.wait_idle(),
                    12..16 => db.remove(key(n)),
                    _ => db.insert(key(n), value(stamp, 40)),
                }
                .unwrap();
            }
            assert!(rows(&follower) == shown, "seed {seed}, round {round}: it moved");
            follower.catch_up().unwrap();
            shown = rows(&db);
            assert!(rows(&follower) == shown, "seed {seed}, round {round}");
            snapshots.extend((round % 7 == 0).then(|| (follower.snapshot(), shown.clone())));
        }
        for (snapshot, shown) in snapshots {
            assert!(snapshot.iter(&follower).map(Result::unwrap).eq(shown), "seed {seed}");
        }
    }
}

#[test]
fn a_follower_learns_of_keyspaces_that_come_change_and_go() {
    let (disk, db) = new_store(Config::TINY);
    let follower = follow(&disk);
    let users = db.keyspace("users").unwrap();
    fill(&users, 0..3);
    assert!(matches!(follower.keyspace("users"), Err(Error::NoSuchKeyspace { .. })));
    follower.catch_up().unwrap();
    let followed = follower.keyspace("users").unwrap();

    db.rename_keyspace("users", "people").unwrap();
    users.insert_with_ttl("code", "", Duration::from_secs(3600)).unwrap();
    follower.catch_up().unwrap();
    assert_eq!(follower.keyspace_names().unwrap(), ["default", "people"]);
    assert_eq!(followed.expiry("code").unwrap(), users.expiry("code").unwrap());

    db.drop_keyspace("people").unwrap();
    fill(&db.keyspace("people").unwrap(), [7]);
    follower.catch_up().unwrap();
    assert!(matches!(followed.get(key(0)), Err(Error::NoSuchKeyspace { .. })));
    assert_holds(&follower.keyspace("people").unwrap(), [7]);
}

#[test]
fn beside_a_busy_writer_it_sees_whole_commits_and_never_goes_back() {
    without_hanging(|| {
        let (disk, db) = new_store(Config::THREADED);
        let (other, follower) = (db.keyspace("other").unwrap(), follow(&disk));
        let followed = follower.keyspace("other").unwrap();
        let writer = thread::spawn(move || {
            for n in 0..600 {
                let mut batch = db.batch();
                batch.add(&db, "count", 1);
                batch.insert(&other, key(n), value(n, 40));
                batch.commit().unwrap();
            }
        });
        let mut seen = 0;
        while seen < 600 {
            follower.catch_up().unwrap();
            let count = number(follower.get("count")).unwrap_or(0) as usize;
            assert!(count >= seen);
            assert_holds(&followed, 0..count);
            seen = count;
        }
        writer.join().unwrap();
    });
}

#[test]
fn the_reads_of_a_catch_up_do_not_grow_with_the_store() {
    let reads_after = |old_keys| {
        let (disk, db) = new_store(Config { memtable_bytes: 64 << 20, ..Config::TINY });
        db.ingest((0..old_keys).map(|n| (key(n), value(n, 40)))).unwrap();
        (0..old_keys / 10).for_each(|n| db.insert(key(n), value(n, 3000)).unwrap());
        let (follower, reads) = (follow(&disk), Arc::new(AtomicUsize::new(0)));
        db.insert("new", "").unwrap();
        let counted = reads.clone();
        disk.intercept(move |_, call| {
            counted.fetch_add(matches!(call.kind, CallKind::Read | CallKind::Open).into(), SeqCst);
            Fate::Proceed
        });
        follower.catch_up().unwrap();
        let reads = reads.load(SeqCst);
        assert!(follower.contains_key("new").unwrap());
        reads
    };
    let (small, large) = (reads_after(50), reads_after(5000));
    assert!(large <= small + 2, "{small} calls became {large}");
}

#[test]
fn a_catch_up_that_fails_changes_nothing_and_can_be_repeated() {
    for failing in 0.. {
        let (disk, db) = new_store(Config::TINY);
        fill(&db, 0..5);
        let (follower, calls) = (follow(&disk), AtomicUsize::new(0));
        fill(&db, 5..90);
        db.wait_idle().unwrap();
        disk.intercept(move |_, _| match calls.fetch_add(1, SeqCst) == failing {
            true => Fate::Fail,
            false => Fate::Proceed,
        });
        let outcome = follower.catch_up();
        disk.heal();
        assert_holds(&follower, 0..if outcome.is_ok() { 90 } else { 5 });
        follower.catch_up().unwrap();
        assert_holds(&follower, 0..90);
        if outcome.is_ok() && failing > 30 {
            break;
        }
    }
}

#[test]
fn files_go_once_a_follower_has_moved_past_them() {
    let (disk, db) = new_store(Config::TINY);
    fill(&db, 0..300);
    db.compact().unwrap();
    let follower = follow(&disk);
    db.remove_range(..).and(db.compact()).unwrap();
    assert_holds(&follower, 0..300);
    follower.catch_up().unwrap();
    db.compact().unwrap();
    assert_eq!(bytes_of(&disk, "sst"), 0);
}

#[test]
fn a_scan_finds_what_a_log_that_was_never_replayed_put_among_dead_keys() {
    let (disk, db) = new_store(Config::ROOMY);
    fill(&db, 0..200);
    (0..200).for_each(|n| db.remove(key(n)).unwrap());
    let follower = Config::ROOMY.builder_on(&disk, STORE).read_only(true).open().unwrap();
    assert_holds(&follower, []);
    db.flush().unwrap();
    fill(&db, [100]);
    db.flush().unwrap();
    follower.catch_up().unwrap();
    assert_holds(&follower, [100]);
}

#[test]
fn an_edit_that_is_damaged_or_from_a_later_release_is_refused_every_time() {
    let path = Path::new(STORE).join("MANIFEST");
    for is_damaged in [true, false] {
        let (disk, db) = new_store(Config::ROOMY);
        db.ingest([("old", "")]).unwrap();
        let (follower, start) = (follow(&disk), disk.files()[&path].len());
        db.ingest([("new", "")]).unwrap();
        let mut bytes = disk.files()[&path].to_vec();
        // The tag of the edit's first change, after its length and its serial number.
        bytes[start + 12] = 101;
        if !is_damaged {
            let (checked, crc) = bytes.split_last_chunk_mut().unwrap();
            *crc = crc32fast::hash(checked).to_le_bytes();
        }
        disk.remove(&path).unwrap();
        disk.create(&path).unwrap().write_at(&bytes, 0).unwrap();
        for _ in 0..2 {
            match follower.catch_up().unwrap_err() {
                Error::Corrupt { .. } => assert!(is_damaged),
                error => assert!(matches!(error, Error::UnsupportedFeature { .. }), "{error}"),
            }
        }
        assert!(follower.contains_key("old").unwrap() && !follower.contains_key("new").unwrap());
    }
}
