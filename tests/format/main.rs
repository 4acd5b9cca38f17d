//! Every release must read what every earlier one wrote. `v1/` is a store that format
//! version 1 left behind when its process was killed. Its files must never change.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sievedb::{Builder, Bytes, Compression, Db, Keyspace, KeyspaceOptions};

const FROZEN: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format/v1");
const HOUR: Duration = Duration::from_secs(3600);

fn at_hour(hour: u32, path: impl AsRef<Path>) -> Builder {
    Db::builder(path).clock(move || SystemTime::UNIX_EPOCH + HOUR * (500_000 + hour))
}

fn copy_files(from: &Path, to: &Path) {
    for file in fs::read_dir(from).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

fn key(n: u32) -> String {
    format!("key/{n:04}")
}

fn value(n: u32) -> String {
    format!("value {n} ").repeat(n as usize % 7)
}

/// How `v1/` was made. A later format version gets a directory of its own.
#[test]
#[ignore = "writes a new frozen store to the directory in FREEZE_TO"]
fn freeze() -> sievedb::Result<()> {
    let Some(target) = std::env::var_os("FREEZE_TO") else { return Ok(()) };
    let dir = tempfile::tempdir().unwrap();
    let db = at_hour(0, dir.path()).open()?;
    let options = KeyspaceOptions::new().compression(Compression::None).filter_bits_per_key(14.0);
    let other = db.keyspace_with("other", options.prefix_filter(6))?;
    let dropped = db.keyspace("dropped")?;
    db.keyspace("empty")?;

    // The last level: plain values.
    db.ingest((0..600).map(|n| (key(n), value(n))))?;
    db.compact()?;
    // A table with every kind of entry, and older versions that a snapshot keeps.
    db.insert(key(1), "overwritten once")?;
    let _snapshot = db.snapshot();
    db.insert(key(1), "overwritten twice")?;
    db.insert("", "the empty key")?;
    db.remove(key(2))?;
    db.remove_range(key(10)..key(20))?;
    db.insert_with_ttl(key(3), "expires in a table", HOUR)?;
    db.flush()?;
    // An ingested table, which has its sequence number in the manifest.
    other.ingest((0..100).map(|n| (key(n), value(n))))?;

    // The log: every kind again, in a batch across keyspaces.
    let mut batch = db.batch();
    batch.insert(&db, [0xff; 3], [0, 1, 0xff]);
    batch.remove(&db, key(4));
    batch.remove_range(&db, key(590)..key(600));
    batch.insert_with_ttl(&db, key(5), "expires in the log", 3 * HOUR);
    batch.remove_range(&other, key(90)..);
    batch.insert(&dropped, "gone", "");
    batch.commit()?;
    db.drop_keyspace("dropped")?;
    db.wait_idle()?;
    copy_files(dir.path(), target.as_ref());
    assert_contents(&at_hour(0, target).read_only(true).open()?, 0);
    Ok(())
}

fn assert_holds(keyspace: &Keyspace, expected: &BTreeMap<Bytes, Bytes>) {
    let found: Vec<_> = keyspace.iter().map(Result::unwrap).collect();
    assert_eq!(found, Vec::from_iter(expected.clone()));
    // Lookups go through the filters, and so also prove that the hashes are unchanged.
    for key in expected.keys().cloned().chain((0..700).map(|n| key(n).into())) {
        assert_eq!(keyspace.get(&key).unwrap().as_ref(), expected.get(&key), "{key:?}");
    }
}

fn assert_contents(db: &Db, hour: u32) {
    let plain = |n| (Bytes::from(key(n)), Bytes::from(value(n)));
    let mut expected: BTreeMap<_, _> =
        [0].into_iter().chain(6..10).chain(20..590).map(plain).collect();
    expected.insert(key(1).into(), "overwritten twice".into());
    expected.insert("".into(), "the empty key".into());
    expected.insert(vec![0xff; 3].into(), vec![0, 1, 0xff].into());
    expected.extend((hour < 1).then(|| (key(3).into(), "expires in a table".into())));
    expected.extend((hour < 3).then(|| (key(5).into(), "expires in the log".into())));

    assert_eq!(db.keyspace_names().unwrap(), ["default", "other", "empty"]);
    assert_holds(db, &expected);
    assert_holds(&db.keyspace("empty").unwrap(), &BTreeMap::new());
    let other = db.keyspace("other").unwrap();
    assert_holds(&other, &(0..90).map(plain).collect());
    assert_eq!(other.prefix("key/00").count(), 90);
    assert_eq!(db.approximate_len().unwrap().value, expected.len() as u64);
}

#[test]
fn version_1_opens_whole() {
    for hour in [0, 2, 4] {
        let dir = tempfile::tempdir().unwrap();
        copy_files(FROZEN.as_ref(), dir.path());
        assert_contents(&at_hour(hour, dir.path()).read_only(true).open().unwrap(), hour);
        let db = at_hour(hour, dir.path()).create(false).open().unwrap();
        assert_contents(&db, hour);
        db.compact().unwrap();
        assert_contents(&db, hour);
    }
}
