//! Each misuse has its own error, and costs nothing that was stored.

use std::path::Path;
use std::time::Duration;

use sievedb::testing::{CallKind, Fate, SimFs};
use sievedb::{Db, Durability, Error, KeyspaceOptions, MAX_BATCH_LEN, MAX_KEY_LEN, MAX_VALUE_LEN};

use crate::harness::config::{Config, STORE};
use crate::harness::model::{assert_same, contents};
use crate::support::*;

macro_rules! assert_fails {
    ($result:expr, $error:pat) => {
        let error = $result.err();
        assert!(matches!(error, Some($error)), "{error:?}");
    };
}

/// Each call that changes what a store holds. It needs the keyspace "other" and the first keys.
const MUTATIONS: [Action; 13] = [
    |db| db.insert("new", "value"),
    |db| db.insert_with_ttl("new", "value", Duration::MAX),
    |db| db.insert_with_ttl(key(1), "value", Duration::ZERO),
    |db| db.remove(key(1)),
    |db| db.remove_range(key(1)..),
    |db| db.update(key(1), |_| Some("updated")).map(drop),
    |db| db.compare_and_swap("new", None, Some(b"swapped")).map(drop),
    |db| db.ingest([(key(1), "ingested")]),
    |db| db.keyspace_with("new", KeyspaceOptions::new().prefix_filter(2)).map(drop),
    |db| db.clear_keyspace("other"),
    |db| db.drop_keyspace("other"),
    |db| {
        db.transaction(|tx| {
            tx.remove(db, key(1));
            Ok(())
        })
    },
    |db| {
        let mut batch = db.batch();
        batch.remove(db, key(1));
        batch.commit()
    },
];

fn small_store() -> (SimFs, Db) {
    let (disk, db) = new_store(Config::TINY);
    fill(&db, 0..50);
    fill(&db.keyspace("other").unwrap(), 0..5);
    (disk, db)
}

#[test]
fn reopening_after_any_mutation_changes_nothing() {
    for (index, mutate) in MUTATIONS.iter().enumerate() {
        let (disk, db) = small_store();
        let before = contents(&db).unwrap();
        mutate(&db).unwrap();
        let after = contents(&db).unwrap();
        assert!(after != before, "mutation {index} did nothing");
        let crashed = [disk.after_kill(), disk.after_power_cut(index as u64)];
        db.close().unwrap();
        for disk in crashed.iter().chain([&disk]).flat_map(|disk| [disk; 2]) {
            assert_same(&contents(&Config::TINY.open(disk).unwrap()).unwrap(), &after);
        }
    }
}

#[test]
fn a_read_only_store_refuses_every_mutation() {
    let (disk, _writer) = small_store();
    let files = disk.files();
    let db = Config::THREADED.builder_on(&disk, STORE).read_only(true).open().unwrap();
    for mutate in MUTATIONS.into_iter().chain([Db::compact as fn(&Db) -> _, Db::flush]) {
        assert_fails!(mutate(&db), Error::ReadOnly { .. } | Error::NoSuchKeyspace { .. });
    }
    db.close().unwrap();
    assert!(disk.files() == files);
}

#[test]
fn other_handles_of_a_closed_store_say_so() {
    let (disk, db) = small_store();
    let (snapshot, expected) = (db.snapshot(), contents(&db).unwrap());
    db.close().unwrap();
    for mutate in MUTATIONS.into_iter().chain([Db::compact as fn(&Db) -> _, Db::flush, Db::sync]) {
        assert_fails!(mutate(&db), Error::Closed);
    }
    assert_fails!(db.get(key(1)), Error::Closed);
    assert_fails!(db.get_many(&[key(1)]), Error::Closed);
    assert_fails!(db.iter().next().unwrap(), Error::Closed);
    assert_fails!(snapshot.get(&db, key(1)), Error::Closed);
    assert_fails!(db.checkpoint("/copy"), Error::Closed);
    assert_same(&contents(&Config::TINY.open(&disk).unwrap()).unwrap(), &expected);
}

#[test]
fn keys_round_trip_at_the_limit_and_nothing_is_logged_past_it() {
    let (disk, db) = new_store(Config::TINY);
    let (longest, too_long) = (vec![0xFF; MAX_KEY_LEN], vec![0xFF; MAX_KEY_LEN + 1]);
    db.insert(&longest, "").unwrap();
    db.insert("", &longest).unwrap();
    let files = disk.files();
    let error = db.insert(&too_long, "").unwrap_err();
    assert_eq!(error.to_string(), "key of 65536 bytes is over the limit of 65535");
    assert_fails!(db.remove(&too_long), Error::TooLarge { .. });
    assert_fails!(db.update(&too_long, |_| Some("")), Error::TooLarge { .. });
    let (mut batch, mut tx) = (db.batch(), db.begin());
    for key in [&b"before"[..], &too_long, b"after"] {
        batch.insert(&db, key, "");
        tx.insert(&db, key, "");
    }
    assert_fails!(batch.commit(), Error::TooLarge { .. });
    assert_fails!(tx.commit(), Error::TooLarge { .. });
    assert!(disk.files() == files, "something was logged");

    let db = Config::TINY.open(&disk.after_kill()).unwrap();
    db.compact().unwrap();
    assert!(rows(&db) == [("".into(), longest.clone().into()), (longest.into(), "".into())]);
    assert_fails!(db.get(&too_long), Error::TooLarge { .. });
}

#[test]
fn nothing_is_logged_of_a_value_or_batch_past_the_limit() {
    let (disk, db) = new_store(Config::TINY);
    let files = disk.files();
    let bytes = vec![0; MAX_VALUE_LEN + 1];
    assert_fails!(db.insert("key", &bytes), Error::TooLarge { what: "value", .. });
    assert_fails!(largest_batch(&db, &bytes, 1).commit(), Error::TooLarge { what: "batch", .. });
    assert!(disk.files() == files, "something was logged");
}

/// The largest value, and a second one that takes the batch to `excess` bytes over its limit.
fn largest_batch(db: &Db, bytes: &[u8], excess: usize) -> sievedb::Batch {
    let mut batch = db.batch();
    batch.insert(db, "a", &bytes[..MAX_VALUE_LEN]);
    let overhead = batch.size() - MAX_VALUE_LEN;
    batch.insert(db, "b", &bytes[..MAX_BATCH_LEN - batch.size() - overhead + excess]);
    batch
}

#[test]
#[ignore = "needs 10 GB of memory and 4 GB of disk"]
fn a_value_and_a_batch_round_trip_at_the_limit() {
    let dir = tempfile::tempdir().unwrap();
    let bytes = value(0, MAX_VALUE_LEN);
    let check = |db: &Db| {
        assert!(db.get("a").unwrap().unwrap() == bytes);
        let last = db.iter().next_back().unwrap().unwrap().1;
        assert!(last.len() > MAX_VALUE_LEN - 100 && bytes.starts_with(&last));
    };
    let unthreaded = sievedb::testing::Tuning { threads: false, ..Default::default() };
    let db = Db::builder(dir.path()).tuning(unthreaded).open().unwrap();
    let batch = largest_batch(&db, &bytes, 0);
    assert_eq!(batch.size(), MAX_BATCH_LEN);
    batch.commit_with(Durability::Buffered).unwrap();
    check(&db);
    check(&Db::builder(dir.path()).read_only(true).open().unwrap());
    db.close().unwrap();
    check(&Db::open(dir.path()).unwrap());
}

#[test]
fn what_is_not_a_store_is_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let (letter, missing) = (dir.path().join("letter.txt"), dir.path().join("missing"));
    std::fs::write(&letter, "Dear reader").unwrap();
    assert_fails!(Db::open(dir.path()), Error::NotAStore { .. });
    assert_fails!(Db::open(&letter), Error::NotAStore { .. });
    assert_fails!(Db::builder(&missing).create(false).open(), Error::NotAStore { .. });
    assert_fails!(Db::builder(&missing).read_only(true).open(), Error::NotAStore { .. });
    assert_fails!(
        Db::builder(&missing).filter_bits_per_key(f64::NAN).open(),
        Error::InvalidArgument(_)
    );
    assert_eq!(std::fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[test]
fn a_checkpoint_overwrites_nothing() {
    let (disk, db) = small_store();
    db.checkpoint("/copy").unwrap();
    disk.create_dir(Path::new("/letters")).unwrap();
    disk.create(Path::new("/letters/first")).unwrap();
    db.wait_idle().unwrap();
    let files = disk.files();
    for target in ["/copy", "/letters", "/letters/first", STORE] {
        let error = db.checkpoint(target).unwrap_err();
        assert!(error.to_string().contains(target), "{error}");
    }
    assert!(disk.files() == files);
    db.insert("writes", "go on").unwrap();
}

#[test]
fn a_keyspace_of_another_store_is_refused() {
    let ((_, ours), (_, theirs)) = (small_store(), small_store());
    let (mut batch, mut tx) = (ours.batch(), ours.begin());
    batch.remove(&ours, key(0));
    batch.remove(&theirs, key(0));
    assert_fails!(batch.commit(), Error::WrongStore { .. });
    assert_fails!(ours.snapshot().get(&theirs, key(0)), Error::WrongStore { .. });
    assert_fails!(ours.snapshot().iter(&theirs).next().unwrap(), Error::WrongStore { .. });
    assert_fails!(tx.get(&theirs, key(0)), Error::WrongStore { .. });
    tx.remove(&theirs, key(0));
    assert_fails!(tx.commit(), Error::WrongStore { .. });
    assert_holds(&ours, 0..50);
    assert_holds(&theirs, 0..50);
}

#[test]
fn a_dropped_keyspace_stays_dropped_when_its_name_is_used_again() {
    let (disk, db) = small_store();
    let old = db.keyspace("other").unwrap();
    let iter = old.iter();
    db.drop_keyspace("other").unwrap();
    assert_fails!(db.drop_keyspace("other"), Error::NoSuchKeyspace { .. });
    assert_fails!(db.clear_keyspace("other"), Error::NoSuchKeyspace { .. });
    assert_fails!(db.drop_keyspace("default"), Error::InvalidArgument(_));
    fill(&db.keyspace("other").unwrap(), [9]);
    assert_fails!(old.insert("key", "value"), Error::NoSuchKeyspace { .. });
    assert_fails!(old.ingest([("key", "value")]), Error::NoSuchKeyspace { .. });
    assert_fails!(old.get(key(9)), Error::NoSuchKeyspace { .. });
    assert_eq!(iter.map(Result::unwrap).count(), 5);
    assert_holds(&Config::TINY.open(&disk.after_kill()).unwrap().keyspace("other").unwrap(), [9]);
}

#[test]
fn an_iterator_ends_at_its_first_error() {
    let (disk, db) = new_store(Config::TINY);
    fill(&db, 0..300);
    db.compact().unwrap();
    let mut iter = db.iter();
    iter.next().unwrap().unwrap();
    disk.intercept(|_, call| if call.kind == CallKind::Read { Fate::Fail } else { Fate::Proceed });
    assert_fails!(iter.find(Result::is_err).unwrap(), Error::Io { .. });
    disk.heal();
    assert!((0..3).all(|_| iter.next().is_none() && iter.next_back().is_none()));
    assert_holds(&db, 0..300);
}

#[test]
fn a_range_that_starts_past_its_end_is_empty() {
    let (_, db) = small_store();
    assert_eq!(db.range(key(30)..key(10)).count() + db.range(key(30)..=key(10)).rev().count(), 0);
    db.remove_range(key(30)..key(10)).unwrap();
    db.remove_range(.."").unwrap();
    assert_holds(&db, 0..50);
}

#[test]
fn a_stray_file_with_a_huge_number_does_not_spoil_the_manifest() {
    let (disk, db) = new_store(Config::TINY);
    db.close().unwrap();
    for number in [(1u64 << 45) - 1, 1 << 46, (1 << 47) - 1, u64::MAX] {
        disk.create(format!("{STORE}/{number}.blob").as_ref()).unwrap();
    }
    fill(&Config::TINY.open(&disk).unwrap(), 0..3);
    assert_holds(&Config::TINY.open(&disk).unwrap(), 0..3);
}
