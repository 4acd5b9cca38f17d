//! Large values are written once, read only when they are wanted, and give their space back.

use std::io::{Seek, SeekFrom, Write};

use sievedb::testing::SimFs;
use sievedb::{Cached, Db, Error, Stats, inspect};

use crate::harness::config::STORE;
use crate::support::*;

const COUNT: usize = 300;
const LEN: usize = 64 << 10;

fn loaded(disk: &SimFs) -> Db {
    let db = unthreaded(Some(disk), STORE).open().unwrap();
    (0..COUNT).for_each(|n| db.insert(key(n), value(n, LEN)).unwrap());
    db.compact().unwrap();
    db
}

fn written(stats: &Stats) -> u64 {
    stats.log_bytes_written + stats.table_bytes_written + stats.blob_bytes_written
}

#[test]
fn a_value_is_written_once() {
    let db = loaded(&SimFs::new(0));
    assert!(written(&db.stats()) < (COUNT * LEN) as u64 * 102 / 100, "{:?}", db.stats());
}

#[test]
fn a_store_of_small_records_has_no_blob_file() {
    let disk = SimFs::new(0);
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    (0..5000).for_each(|n| db.insert(key(n), value(n, 1000)).unwrap());
    db.compact().unwrap();
    assert_eq!((files_of(&disk, "blob").len(), db.stats().blob_file_bytes), (0, 0));
}

#[test]
fn only_a_read_of_a_value_reads_it() {
    let db = loaded(&SimFs::new(0));
    (0..100).for_each(|n| db.remove(key(n)).unwrap());
    assert!(db.contains_key(key(150)).unwrap());
    assert_eq!(db.iter().keys().next().unwrap().unwrap(), key(100));
    assert_eq!(db.iter().try_count().unwrap(), COUNT as u64 - 100);
    assert!(db.prefix("key0001500").next().is_none());
    assert!(db.expiry(key(150)).unwrap().is_some());
    assert_eq!(db.stats().blobs_read, 0);

    assert_eq!(rows(&db).len(), COUNT - 100);
    assert_eq!(db.stats().blob_bytes_read, ((COUNT - 100) * LEN) as u64);
    let used = allocation_counter::measure(|| _ = db.get(key(150)).unwrap());
    assert!(used.bytes_total < LEN as u64 * 5 / 4, "{used:?}");
}

#[test]
fn a_scan_reads_ahead_only_when_values_are_not_in_memory() {
    let disk = SimFs::new(0);
    let db = loaded(&disk);
    for (percent, expected) in [(100, 0..1), (0, COUNT * 9 / 10..2 * COUNT)] {
        disk.set_cached_percent(percent);
        assert_eq!(rows(&db).len(), COUNT);
        assert!(expected.contains(&disk.announcements()), "{}", disk.announcements());
    }
}

#[test]
fn get_cached_answers_only_from_memory() {
    let disk = SimFs::new(0);
    let db = loaded(&disk);
    fill(&db, COUNT..20_000);
    db.close().unwrap();
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    db.insert("recent", "write").unwrap();
    disk.set_cached_percent(0);
    assert_eq!(db.get_cached("recent").unwrap(), Cached::Value("write".into()));
    assert_eq!(db.get_cached("past every key").unwrap(), Cached::Absent);
    for (n, len) in [(5, LEN), (9000, 40)] {
        disk.set_cached_percent(0);
        assert_eq!(db.get_cached(key(n)).unwrap(), Cached::WouldWait);
        assert_eq!(db.get(key(n)).unwrap().unwrap(), value(n, len));
        disk.set_cached_percent(100);
        assert_eq!(db.get_cached(key(n)).unwrap(), Cached::Value(value(n, len).into()));
    }
}

#[test]
fn text_is_compressed() {
    let disk = SimFs::new(0);
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    let text = |n: usize| (n..n + 5000).map(key).collect::<String>();
    (0..100).for_each(|n| db.insert(key(n), text(n)).unwrap());
    db.flush().unwrap();
    db.wait_idle().unwrap();
    assert!(disk_bytes(&disk) < 100 * text(0).len() * 2 / 3, "{}", disk_bytes(&disk));
    assert_eq!(db.get(key(7)).unwrap().unwrap(), text(7));
}

#[test]
fn space_returns_but_not_from_under_a_snapshot_or_an_iterator() {
    let disk = SimFs::new(0);
    let db = loaded(&disk);
    let (snapshot, iter) = (db.snapshot(), db.iter());
    (0..COUNT).filter(|n| n % 4 > 0).for_each(|n| db.remove(key(n)).unwrap());
    idle(&db);
    for rows in [snapshot.iter(&db), iter] {
        assert!(rows.map(|row| row.unwrap().1).eq((0..COUNT).map(|n| value(n, LEN))));
    }
    drop(snapshot);
    idle(&db);
    assert!(disk_bytes(&disk) < COUNT / 4 * LEN * 3 / 2, "{}", disk_bytes(&disk));
    assert!(
        rows(&db).into_iter().map(|row| row.1).eq((0..COUNT).step_by(4).map(|n| value(n, LEN)))
    );
}

#[test]
fn a_damaged_or_missing_file_costs_only_its_own_values_and_repair_lists_them() {
    for is_missing in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let (store, repaired) = (dir.path().join("store"), dir.path().join("repaired"));
        let db = unthreaded(None, &store).open().unwrap();
        for n in 0..30 {
            db.insert(key(n), value(n, LEN)).unwrap();
            if n % 10 == 9 {
                db.flush().unwrap();
            }
        }
        // Its damaged value is of no more concern.
        db.insert(key(11), "replaced").unwrap();
        db.close().unwrap();
        let db = unthreaded(None, &store).read_only(true).open().unwrap();
        let place = |n| inspect::explain(&db, key(n)).unwrap().version.unwrap().blob;
        let hurt = place(12).unwrap();
        let is_lost = |n: &usize| {
            place(*n).is_some_and(|it| it == hurt || is_missing && it.file == hurt.file)
        };
        let lost: Vec<_> = (0..30).filter(is_lost).collect();
        let path = store.join(format!("{:06}.blob", hurt.file));
        drop(db);
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[hurt.extent.start as usize + 5] ^= 1;
        if is_missing { std::fs::remove_file(&path) } else { std::fs::write(&path, bytes) }
            .unwrap();

        let damage = inspect::verify_checksums(&store, |_, _| ()).unwrap().damage;
        assert!(
            matches!(&damage[..], [Error::Corrupt { path: named, .. }] if *named == path),
            "{damage:?}"
        );
        let losses = inspect::repair(&store, &repaired, |_, _| ()).unwrap().losses;
        let listed: Vec<_> =
            losses.iter().map(|it| (it.span.start.to_vec(), it.span.last())).collect();
        assert!(listed.iter().all(|(first, last)| Some(&first[..]) == *last));
        assert!(listed.iter().map(|it| &it.0[..]).eq(lost.iter().map(|&n| key(n).into_bytes())));

        let [old, new] = [&store, &repaired].map(|path| unthreaded(None, path).open().unwrap());
        old.compact().unwrap();
        for n in (0..30).filter(|&n| n != 11) {
            let expected = (!lost.contains(&n)).then(|| value(n, LEN).into());
            assert_eq!(old.get(key(n)).map_or(None, |found| Some(found.unwrap())), expected);
            assert_eq!(new.get(key(n)).unwrap(), expected);
        }
    }
}

#[test]
fn a_checkpoint_fails_if_a_value_in_the_log_is_damaged() {
    let root = tempfile::tempdir().unwrap();
    let db = unthreaded(None, root.path().join("store")).open().unwrap();
    db.insert("large", value(0, LEN)).unwrap();
    let place = inspect::explain(&db, "large").unwrap().version.unwrap().blob.unwrap();
    let log = root.path().join(format!("store/{:06}.wal", place.file));
    let mut log = std::fs::File::options().write(true).open(log).unwrap();
    log.seek(SeekFrom::Start(place.extent.start)).and_then(|_| log.write_all(b"damage")).unwrap();
    assert!(matches!(db.checkpoint(root.path().join("copy")), Err(Error::Corrupt { .. })));
}
