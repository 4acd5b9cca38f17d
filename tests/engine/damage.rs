//! Damaged files give the right answer, or an error that names them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use sievedb::testing::SimFs;
use sievedb::{Bytes, Db, Result, inspect};

use crate::harness::config::{Clock, Config, STORE};
use crate::harness::layout::*;
use crate::harness::model::{Row, contents};
use crate::harness::replay::Context;
use crate::support::*;

pub const KEYS: usize = 60;
pub const RESIDENT: Config = Config {
    prefix_filter: Some(8),
    table_bytes: 700,
    memtable_bytes: 1 << 20,
    keeps_useless_parts: true,
    ..Config::TINY
};
pub const PAGED: Config = Config { metadata_bytes: Some(0), ..RESIDENT };
pub const WITH_BLOBS: Config = Config { blob_threshold: 25, ..RESIDENT };

pub fn open(config: Config, disk: &SimFs, read_only: bool) -> Result<Db> {
    Clock::default().install(config.builder_on(disk, STORE)).read_only(read_only).open()
}

/// A small store with every kind of entry and of table section. `flavour` goes into its values.
pub fn specimen(config: Config, flavour: &str) -> (SimFs, Db) {
    let disk = SimFs::new(0);
    let db = open(config, &disk, false).unwrap();
    db.ingest((0..KEYS).step_by(2).map(|n| (key(n), flavour.repeat(n % 7)))).unwrap();
    db.compact().unwrap();
    let _keeps_old_versions = db.snapshot();
    let other = db.keyspace("other").unwrap();
    for round in 0..2 {
        other.insert(key(round), flavour).unwrap();
        db.insert(key(4), flavour).unwrap();
        db.remove(key(4 + round)).unwrap();
        db.remove_range(key(20 + 20 * round)..key(26 + 20 * round)).unwrap();
        db.insert_with_ttl(key(23), flavour, Duration::from_secs(99)).unwrap();
        db.insert(key(4), flavour.repeat(9)).unwrap();
        if round == 0 {
            db.flush().unwrap();
        }
    }
    (disk, db)
}

fn closed_specimen(config: Config, flavour: &str) -> SimFs {
    let (disk, db) = specimen(config, flavour);
    db.close().unwrap();
    disk
}

/// Reads in every way. Each way has its own outcome, so one error does not excuse the rest.
pub fn read_everything(db: &Db) -> Vec<Result<Vec<Row>>> {
    let keys: Vec<_> = (0..KEYS).map(key).collect();
    let row = |(key, value): (&String, Option<Bytes>)| Some((key.clone().into(), value?));
    let mut outcomes = vec![
        db.iter().collect(),
        db.iter().rev().collect(),
        db.get_many(&keys).map(|values| keys.iter().zip(values).filter_map(row).collect()),
        db.keyspace("other").and_then(|other| other.iter().collect()),
    ];
    outcomes.extend(keys.iter().map(|key| Ok(Vec::from_iter(row((key, db.get(key)?))))));
    outcomes.extend(keys.iter().step_by(10).map(|key| db.prefix(&key[..8]).collect()));
    outcomes.extend(keys.iter().step_by(7).map(|key| db.prefix(key).collect()));
    outcomes
}

pub fn without_huge_allocations(run: impl FnOnce()) {
    let used = allocation_counter::measure(run).bytes_max;
    assert!(used < 4 << 20, "{used} bytes were allocated for a store of a few thousand");
}

struct Judge {
    right: Vec<Vec<Row>>,
}

impl Judge {
    fn new(disk: &SimFs) -> Self {
        let db = open(RESIDENT, disk, true).unwrap();
        Self { right: read_everything(&db).into_iter().map(Result::unwrap).collect() }
    }

    /// Returns whether the damage was reported.
    fn check(&self, config: Config, disk: &SimFs, damaged: &[&PathBuf]) -> bool {
        let files = disk.files();
        let mut errors = Vec::new();
        without_huge_allocations(|| {
            let db = match open(config, disk, false) {
                Ok(db) => db,
                Err(error) => {
                    assert!(disk.files() == files, "a failed open changed a file: {error}");
                    return errors.push(error);
                }
            };
            // Compaction must not turn what is damaged into something that looks sound.
            for compacted in [false, true] {
                errors.extend(compacted.then(|| db.compact().err()).flatten());
                for (outcome, right) in read_everything(&db).into_iter().zip(&self.right) {
                    errors.extend(outcome.map(|rows| assert_eq!(rows, *right)).err());
                }
            }
        });
        for message in errors.iter().map(ToString::to_string) {
            assert!(damaged.iter().any(|path| names(&message, path)), "{message}");
        }
        !errors.is_empty()
    }
}

pub fn stored_files(disk: &SimFs) -> Vec<(PathBuf, Vec<u8>)> {
    let files = disk.files().into_iter().filter(|(_, bytes)| !bytes.is_empty());
    files.map(|(path, bytes)| (path, bytes.to_vec())).collect()
}

#[test]
fn flipping_any_byte_gives_the_right_answer_or_names_the_file() {
    let disk = closed_specimen(RESIDENT, "sweet");
    let judge = Judge::new(&disk);
    for (path, bytes) in stored_files(&disk) {
        let mut reported = 0;
        for (at, (config, mask)) in (0..bytes.len())
            .flat_map(|at| [(RESIDENT, 1 << (at % 8)), (PAGED, 0xFF)].map(|how| (at, how)))
        {
            let _context = Context(format!("byte {at} of {} ^ {mask}", path.display()));
            let mut flipped = bytes.clone();
            flipped[at] ^= mask;
            reported += usize::from(judge.check(
                config,
                &with_file(&disk, &path, Some(&flipped)),
                &[&path],
            ));
        }
        // Only bytes that no read here needs, such as a table's summary, may go unreported.
        assert!(
            reported > bytes.len(),
            "{reported} of {} flips in {}",
            2 * bytes.len(),
            path.display()
        );
        assert!(reported == 2 * bytes.len() || has_extension(&path, "sst"));
    }
}

#[test]
fn a_file_that_is_cut_short_lengthened_or_gone_is_named() {
    let disk = closed_specimen(RESIDENT, "sweet");
    let judge = Judge::new(&disk);
    for (path, bytes) in stored_files(&disk) {
        let doubled = bytes.repeat(2);
        let lengths = (0..bytes.len()).chain([bytes.len() + 1, doubled.len()]);
        for bytes in lengths.map(|len| Some(&doubled[..len])).chain([None]) {
            let _context =
                Context(format!("{:?} bytes of {}", bytes.map(<[u8]>::len), path.display()));
            let named =
                if bytes.is_some() { path.clone() } else { path.file_name().unwrap().into() };
            assert!(judge.check(RESIDENT, &with_file(&disk, &path, bytes), &[&named]));
        }
    }
}

#[test]
fn any_damage_to_a_blob_file_gives_the_right_answer_or_names_it() {
    let disk = closed_specimen(WITH_BLOBS, "sweet");
    let (judge, files) = (Judge::new(&disk), files_of(&disk, "blob"));
    assert!(files.len() >= 2);
    for (path, bytes) in files {
        let is_reported = |bytes: Option<&[u8]>| {
            judge.check(WITH_BLOBS, &with_file(&disk, &path, bytes), &[&path])
        };
        let reported = (0..bytes.len()).filter(|&at| {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1 << (at % 8);
            is_reported(Some(&flipped)) & is_reported(Some(&bytes[..at]))
        });
        // A file whose values have all been replaced is read by nobody.
        assert_eq!(reported.count() > 0, is_reported(None), "{}", path.display());
    }
    assert!(files_of(&disk, "blob").iter().any(|(path, _)| judge.check(
        WITH_BLOBS,
        &with_file(&disk, path, None),
        &[path]
    )));
}

#[test]
fn losing_the_empty_lock_files_costs_nothing() {
    let disk = closed_specimen(RESIDENT, "sweet");
    let judge = Judge::new(&disk);
    for name in ["LOCK", "READERS"] {
        let disk = with_file(&disk, &Path::new(STORE).join(name), None);
        assert_eq!(Judge::new(&disk).right, judge.right);
        assert!(!judge.check(RESIDENT, &disk, &[]));
    }
}

#[test]
fn a_file_swapped_for_another_or_for_its_twin_in_another_store_is_named() {
    let (disk, twin) = (closed_specimen(RESIDENT, "sweet"), closed_specimen(RESIDENT, "salty"));
    let (judge, files) = (Judge::new(&disk), stored_files(&disk));
    for (path, bytes) in &files {
        for (other_path, other_bytes) in files.iter().filter(|other| other.0 != *path) {
            let swapped =
                with_file(&with_file(&disk, path, Some(other_bytes)), other_path, Some(bytes));
            assert!(judge.check(RESIDENT, &swapped, &[path, other_path]));
        }
        // A foreign manifest makes every table look foreign.
        let suspects =
            files.iter().map(|file| &file.0).filter(|it| *it == path || path.ends_with("MANIFEST"));
        let foreign = with_file(&disk, path, Some(&twin.files()[path]));
        assert!(judge.check(RESIDENT, &foreign, &Vec::from_iter(suspects)));
    }
}

#[test]
fn a_stale_or_foreign_manifest_gets_no_table_deleted() {
    let (disk, db) = specimen(RESIDENT, "sweet");
    let manifest = Path::new(STORE).join("MANIFEST");
    db.close().unwrap();
    let stale = disk.files()[&manifest].clone();
    let db = open(RESIDENT, &disk, false).unwrap();
    fill(&db, 0..KEYS);
    db.compact().unwrap();
    db.close().unwrap();
    let foreign = closed_specimen(RESIDENT, "salty").files()[&manifest].clone();
    let (empty, db) = new_store(RESIDENT);
    db.close().unwrap();
    for bytes in [stale, foreign, empty.files()[&manifest].clone()] {
        let damaged = with_file(&disk, &manifest, Some(&bytes));
        assert!(open(RESIDENT, &damaged, false).and_then(|db| contents(&db)).is_err());
        assert!(files_of(&damaged, "sst") == files_of(&disk, "sst"), "tables were deleted");
    }
}

#[test]
fn an_old_manifest_gets_no_newer_table_deleted_even_if_all_that_it_lists_is_there() {
    let (disk, manifest) = (closed_specimen(RESIDENT, "sweet"), Path::new(STORE).join("MANIFEST"));
    let old = disk.files()[&manifest].clone();
    open(RESIDENT, &disk, false).unwrap().keyspace("new").unwrap().insert("precious", "").unwrap();
    let restored = with_file(&disk, &manifest, Some(&old));
    assert!(open(RESIDENT, &restored, false).unwrap_err().to_string().contains("old copy"));
    assert!(files_of(&restored, "sst") == files_of(&disk, "sst"), "tables were deleted");
}

#[test]
fn damage_to_the_manifest_of_a_store_that_was_not_closed_is_never_taken_for_a_torn_tail() {
    let (disk, db) = specimen(RESIDENT, "sweet");
    db.ingest([(key(1), "only the manifest's last edit has this")]).unwrap();
    let (judge, path) = (Judge::new(&disk), Path::new(STORE).join("MANIFEST"));
    let bytes = disk.files()[&path].to_vec();
    assert!(manifest_edits(&bytes).len() > 3);
    for at in 0..bytes.len() {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1 << (at % 8);
        let reported = judge.check(RESIDENT, &with_file(&disk, &path, Some(&flipped)), &[&path]);
        assert_eq!(reported, !(16..MANIFEST_HEADER).contains(&at), "byte {at}");
        assert!(judge.check(
            RESIDENT,
            &with_file(&disk, &path, Some(&bytes[..at])),
            &[&PathBuf::from(STORE)]
        ));
    }
}

#[test]
fn what_a_later_release_adds_is_skipped_or_refused_as_its_tag_says() {
    let (disk, db) = specimen(RESIDENT, "sweet");
    db.flush().unwrap();
    let judge = Judge::new(&disk);
    for (tag, may_skip) in [(100, true), (101, false)] {
        // One more edit, with one change.
        let path = Path::new(STORE).join("MANIFEST");
        let mut bytes = disk.files()[&path].to_vec();
        let serial = u32_at(&bytes, manifest_edits(&bytes).last().unwrap().start - 8) as u64;
        bytes.extend(
            [&19u32.to_le_bytes()[..], &(serial + 1).to_le_bytes(), &[tag, 1, 0xff]].concat(),
        );
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let later = with_file(&disk, &path, Some(&bytes));
        match open(RESIDENT, &later, true) {
            Ok(_) => assert!(may_skip && !judge.check(RESIDENT, &later, &[])),
            Err(error) => {
                assert!(!may_skip && matches!(error, sievedb::Error::UnsupportedFeature { .. }))
            }
        }

        // One more section, which is empty.
        let (_, mut table) = files_of(&disk, "sst").swap_remove(0);
        let list = section_list(&table);
        table[list.end] += 1;
        table.splice(
            list.end..list.end,
            [&[tag, 0, 0, 0][..], &(list.start as u64).to_le_bytes()].concat(),
        );
        let crc_at = table.len() - 12;
        let crc = crc32fast::hash(&table[list.start..crc_at]);
        table[crc_at..crc_at + 4].copy_from_slice(&crc.to_le_bytes());
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, table).unwrap();
        match inspect::TableFile::open(&file) {
            Ok(table) => assert!(may_skip && table.verify().damage.is_empty()),
            Err(error) => {
                assert!(!may_skip && matches!(error, sievedb::Error::UnsupportedFeature { .. }))
            }
        }
    }
}

#[test]
fn flipping_a_byte_of_a_live_log_costs_at_most_its_last_record() {
    let (disk, db) = specimen(RESIDENT, "sweet");
    db.insert("the last", "record").unwrap();
    db.wait_idle().unwrap();
    let [(path, mut log)] = files_of(&disk, "wal").try_into().unwrap();
    let end = log.iter().rposition(|&byte| byte != 0).unwrap() + 1;
    let last_record = log_bodies(&log).last().unwrap().start - LOG_RECORD_HEADER..end;
    let whole = Judge::new(&disk);
    let torn = Judge::new(&with_file(&disk, &path, Some(&log[..last_record.start])));
    for at in 0..end + 40 {
        log[at] ^= 1 << (at % 8);
        let judge = if last_record.contains(&at) { &torn } else { &whole };
        let reported = judge.check(RESIDENT, &with_file(&disk, &path, Some(&log)), &[&path]);
        assert_eq!(reported, at < last_record.start, "byte {at}");
        log[at] ^= 1 << (at % 8);
    }
    assert!(whole.check(RESIDENT, &with_file(&disk, &path, None), &[&path]));
}
