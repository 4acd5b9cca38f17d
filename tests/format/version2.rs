//! What `v2/` holds, and how it was made. `store` has every kind of entry, codec, filter and file,
//! and two logs that were never flushed. `backup` is an earlier state of it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use sievedb::inspect::{self, TableFile};
use sievedb::testing::Tuning;
use sievedb::{Bytes, Compression, Db, KeyspaceOptions, Result};

use crate::*;

/// In order of creation.
const KEYSPACES: [&str; 7] =
    ["default", "zstd", "plain", "unfiltered", "sliced", "renamed", "typed"];

#[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
struct Visit {
    from: std::net::IpAddr,
    pages: Vec<String>,
}

fn visit() -> ((u32, String), Visit) {
    ((7, "ada".into()), Visit { from: [192, 0, 2, 1].into(), pages: vec!["/".into()] })
}

/// Bytes that depend on `seed` alone, and do not compress.
fn noise(seed: u32, len: usize) -> Bytes {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(seed.into()), next)
        .skip(3)
        .map(|it| (it >> 56) as u8)
        .take(len)
        .collect()
}

/// Records with scattered keys, whose values share words with far ones more than with near ones.
fn records(count: u32) -> BTreeMap<Bytes, Bytes> {
    let value = |n| noise(n, 3).iter().flat_map(|&word| noise(u32::from(word % 16), 16)).collect();
    (0..count).map(|n| (noise(1000 + n, 8), value(n))).collect()
}

enum Write {
    /// With the hour at which it expires.
    Insert(Bytes, Bytes, Option<u32>),
    Remove(Bytes),
    RemoveRange(Bytes, Bytes),
}

/// Every kind of write, on keys of its own for each `round` and on some that all rounds share.
fn writes(round: u32) -> Vec<Write> {
    let (own, text) = (|n| key(100 * round + n).into(), format!("round {round} "));
    let mut writes: Vec<_> =
        (0..30).map(|n| Write::Insert(own(n), text.repeat(n as usize % 7).into(), None)).collect();
    writes.extend([
        Write::Insert(Bytes::new(), text.clone().into(), None),
        Write::Insert(own(30), text.clone().into(), Some(1 + round % 2 * 2)),
        Write::Insert(own(31), noise(round, 4100), None),
        Write::Insert(own(32), noise(round + 9, 4200), Some(1 + round % 2 * 2)),
        Write::Remove(key(round).into()),
        Write::RemoveRange(key(10 + 3 * round).into(), key(12 + 3 * round).into()),
    ]);
    // Values that compress are moved to a new blob file. Otherwise their log becomes one.
    if round == 0 {
        writes.push(Write::Insert(own(33), text.repeat(6000).into(), None));
    }
    writes
}

const WRITTEN: [&str; 2] = ["default", "zstd"];
const ROUNDS: u32 = 5;

fn commit(db: &Db, round: u32) -> Result<()> {
    let mut batch = db.batch();
    for name in WRITTEN {
        let keyspace = db.keyspace(name)?;
        for write in writes(round) {
            match write {
                Write::Insert(key, value, None) => batch.insert(&keyspace, key, value),
                Write::Insert(key, value, Some(hour)) => {
                    batch.insert_with_ttl(&keyspace, key, value, hour * HOUR)
                }
                Write::Remove(key) => batch.remove(&keyspace, key),
                Write::RemoveRange(start, end) => batch.remove_range(&keyspace, start..end),
            }
        }
    }
    batch.commit()
}

#[test]
#[ignore = "writes a new frozen store and backup into the directory in FREEZE_TO"]
fn freeze() -> Result<()> {
    let Some(target) = std::env::var_os("FREEZE_TO") else { return Ok(()) };
    let (target, dir) = (Path::new(&target), tempfile::tempdir().unwrap());
    let hour = Arc::new(AtomicU32::new(0));
    let open = |table_bytes, keeps_useless_parts| {
        let tuning =
            Tuning { threads: false, table_bytes, keeps_useless_parts, ..Tuning::default() };
        let hour = hour.clone();
        Db::builder(dir.path()).tuning(tuning).clock(move || time_at(hour.load(SeqCst))).open()
    };
    let db = open(None, true)?;
    let new = KeyspaceOptions::new;
    let zstd = db.keyspace_with("zstd", new().compression(Compression::Zstd))?;
    let plain = new().compression(Compression::None).filter_bits_per_key(14.0).prefix_filter(1);
    let plain = db.keyspace_with("plain", plain)?;
    let unfiltered = db.keyspace_with("unfiltered", new().filter_bits_per_key(0.0))?;
    db.keyspace("sliced").and(db.keyspace("misnamed"))?;
    db.rename_keyspace("misnamed", "renamed")?;
    db.typed::<(u32, String), _>("typed")?.insert(&visit().0, &visit().1)?;

    // Only the manifest knows that this key has expired.
    db.insert_with_ttl("seen to expire", "", 50 * HOUR)?;
    db.flush()?;
    hour.store(99, SeqCst);
    db.sync()?;
    hour.store(0, SeqCst);
    db.backup(target.join("backup"))?;

    db.ingest(records(600)).and(zstd.ingest(records(600)))?;
    plain.ingest(records(100)).and(unfiltered.ingest(records(100)))?;
    commit(&db, 0).and(db.flush())?;
    db.close()?;

    // A merge that has got part of the way leaves pieces.
    let db = open(Some(8500), false)?;
    let sliced = db.keyspace("sliced")?;
    for run in 0..5 {
        sliced.ingest(records(1600).into_iter().skip(run).step_by(5))?;
    }
    let has_pieces = || {
        let shapes = inspect::Store::open(dir.path()).unwrap().keyspaces();
        shapes.iter().flat_map(|it| it.tables()).any(|table| table.info.is_piece)
    };
    while !has_pieces() {
        assert!(db.step()?);
    }

    // A table with older versions, which a snapshot keeps.
    commit(&db, 1)?;
    let _snapshot = db.snapshot();
    commit(&db, 2).and(db.flush())?;

    // The large value fills a log, so the last round goes into another.
    commit(&db, 3)?;
    db.keyspace("dropped")?.insert("gone", noise(0, 20_000))?;
    db.drop_keyspace("dropped")?;
    commit(&db, 4)?;

    std::fs::create_dir(target.join("store")).unwrap();
    copy_files(dir.path(), &target.join("store"));
    assert_contents(&at_hour(0, target.join("store")).read_only(true).open()?, 0);
    Ok(())
}

pub fn assert_contents(db: &Db, hour: u32) {
    let mut expected = records(600);
    for write in (0..ROUNDS).flat_map(writes) {
        match write {
            Write::Insert(key, value, expires) if expires.is_none_or(|at| hour < at) => {
                expected.insert(key, value);
            }
            Write::Insert(key, ..) | Write::Remove(key) => _ = expected.remove(&key),
            Write::RemoveRange(start, end) => {
                expected.retain(|key, _| !(start <= key && key < &end))
            }
        }
    }
    assert_eq!(db.keyspace_names().unwrap(), KEYSPACES);
    let contents =
        [&expected, &expected, &records(100), &records(100), &records(1600), &records(0)];
    for (name, expected) in KEYSPACES.into_iter().zip(contents) {
        let keyspace = db.keyspace(name).unwrap();
        assert_holds(&keyspace, expected);
        // Short scans go through the prefix and range filters.
        for key in expected.keys().filter(|key| key.len() > 4).step_by(5) {
            for prefix in [&key[..1], &key[..4]] {
                let count = expected.keys().filter(|key| key.starts_with(prefix)).count();
                assert_eq!(keyspace.prefix(prefix).try_count().unwrap(), count as u64);
            }
        }
    }
    assert_eq!(db.keyspace("plain").unwrap().approximate_len().unwrap().value, 100);
    let typed = db.typed::<(u32, String), Visit>("typed").unwrap();
    assert_eq!(typed.iter().collect::<Result<Vec<_>>>().unwrap(), [visit()]);
}

#[test]
fn the_store_has_everything_that_the_format_has() {
    let dir = copy_of("v2/store");
    let store = inspect::Store::open(&dir).unwrap();
    let [mut sections, mut kinds] = [BTreeSet::new(), BTreeSet::new()];
    let (mut codecs, mut pieces) = (BTreeSet::new(), 0);
    for placed in store.keyspaces().iter().flat_map(|it| it.tables()) {
        let (table, bytes) =
            (TableFile::open(&placed.path).unwrap(), fs::read(&placed.path).unwrap());
        pieces += usize::from(placed.info.is_piece);
        sections.extend(
            table.sections().iter().filter(|it| !it.1.is_empty()).map(|it| it.0.to_owned()),
        );
        let mut blocks = table.blocks();
        while let Some(block) = blocks.next_block() {
            kinds.extend(
                block
                    .entries
                    .iter()
                    .map(|it| format!("{:?} {}", it.kind(), it.expires().is_some())),
            );
            codecs.insert(match bytes[block.extent.start as usize + 8..] {
                _ if !block.is_compressed => "none",
                [0, 2, ..] => "zstd",
                [0, 3, ..] => "lz4 with a dictionary",
                [0, 4, ..] => "zstd with a dictionary",
                _ => "lz4",
            });
        }
    }
    assert_eq!(
        (sections.len(), kinds.len(), codecs.len()),
        (13, 5, 5),
        "{sections:?} {kinds:?} {codecs:?}"
    );
    assert!(pieces > 0 && store.blob_files().len() >= 3);
    assert!(store.logs().iter().map(|log| log.sealed_len.is_some()).eq([true, false]));
}

#[test]
fn the_backup_opens_and_can_be_brought_up_to_date() {
    let (store, backup) = (copy_of("v2/store"), copy_of("v2/backup"));
    let open = |dir: &Path| at_hour(0, dir).read_only(true).open().unwrap();
    assert_eq!(open(backup.path()).keyspace_names().unwrap(), KEYSPACES);
    open(store.path()).backup(backup.path()).unwrap();
    assert_contents(&open(backup.path()), 0);
}
