//! Nonsense under valid checksums causes no panic, hang or huge allocation.

use std::path::Path;

use fastrand::Rng;
use sievedb::testing::SimFs;
use sievedb::{Db, Result, inspect};

use crate::damage::*;
use crate::harness::config::{COMPRESSIONS, Config, STORE, pick};
use crate::harness::layout::*;
use crate::harness::replay::{Context, seeds};
use crate::support::*;

/// Changes a few bytes, with a liking for small errors and for huge numbers.
fn mangle(bytes: &mut [u8], rng: &mut Rng) {
    for _ in 0..pick(rng, &[1, 1, 1, 2, 4]) {
        let at = rng.usize(..bytes.len());
        let rest = &mut bytes[at..];
        let len = pick(rng, &[1, 1, 2, 4, 5, 8, 10]).min(rest.len());
        match rng.u8(..7) {
            0 => rest[0] = rest[0].wrapping_add(pick(rng, &[1, 2, 0xFE, 0xFF])),
            1 => rest[0] ^= 1 << rng.u8(..8),
            2 => rest[..len].fill(0),
            3 => rest[..len].fill(0xFF),
            4 => {
                rest[..len].fill(0xFF);
                rest[len - 1] = pick(rng, &[1, 0x0F, 0x7F]);
            }
            5 => rest.rotate_right(len),
            _ => rng.fill(&mut rest[..len]),
        }
    }
}

/// Mangles all but the last four bytes, and sets those so that the whole has the CRC that it had.
fn mangle_keeping_crc(bytes: &mut [u8], rng: &mut Rng) {
    let (front, patch) = bytes.split_last_chunk_mut().unwrap();
    let before = crc32fast::hash(front);
    mangle(front, rng);
    *patch = (u32::from_le_bytes(*patch) ^ before ^ crc32fast::hash(front)).to_le_bytes();
}

fn mangle_file(path: &Path, bytes: &mut [u8], rng: &mut Rng) {
    if has_extension(path, "blob") {
        bytes[rng.usize(..bytes.len())] ^= 1;
    } else if has_extension(path, "wal") {
        let body = pick(rng, &log_bodies(bytes));
        mangle_keeping_crc(&mut bytes[body], rng);
    } else if !has_extension(path, "sst") {
        let edit = pick(rng, &manifest_edits(bytes));
        mangle_keeping_crc(&mut bytes[edit], rng);
    } else if rng.u8(..12) == 0 {
        let section_ends = section_list(bytes);
        mangle_keeping_crc(
            &mut bytes[section_ends.start..rng.usize(section_ends.start + 5..=section_ends.end)],
            rng,
        );
    } else {
        let frame = pick(rng, &table_frames(bytes));
        let mut crc = crc32fast::Hasher::new_with_initial(frame.start as u32);
        let (stored, checked) = bytes[frame].split_first_chunk_mut().unwrap();
        mangle(&mut checked[pick(rng, &[0, 4, 4, 4])..], rng);
        crc.update(checked);
        *stored = crc.finalize().to_le_bytes();
    }
}

/// A small store that has not been closed or, for some seeds, the frozen one of a format version.
fn subject(seed: u64, rng: &mut Rng) -> (Config, SimFs) {
    let compression = pick(rng, &COMPRESSIONS);
    let config = Config { compression, ..pick(rng, &[RESIDENT, PAGED, WITH_BLOBS]) };
    if let Some(name) = ["v2/store", "v1"].get(seed as usize % 4) {
        let frozen = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format").join(name);
        let config = Config { metadata_bytes: config.metadata_bytes, ..Config::ROOMY };
        return (config, SimFs::with_copy_of(&frozen, STORE.as_ref()).unwrap());
    }
    let (disk, db) = specimen(config, "sweet");
    db.wait_idle().unwrap();
    (config, disk.after_kill())
}

/// Looks up and seeks some of the keys that each keyspace shows, and some beside them.
fn read_each_keyspace(db: &Db) -> Result<()> {
    for name in db.keyspace_names()? {
        let keyspace = db.existing_keyspace(&name)?;
        let keys: Vec<_> =
            keyspace.iter().map_while(Result::ok).map(|it| it.0).step_by(23).collect();
        let _ = (keyspace.get_many(&keys), keyspace.approximate_len(), keyspace.iter().next_back());
        let mut cursor = keyspace.cursor();
        for key in keys.iter().flat_map(|key| [key.to_vec(), [key, &b"!"[..]].concat()]) {
            let _ = (keyspace.get(&key), keyspace.prefix(&key).next());
            let _ = (cursor.seek_back(&key).is_ok(), cursor.next().is_ok());
        }
    }
    Ok(())
}

/// Any answer will do here, and any error but a checksum's. Returns the number of files tried.
pub fn fuzz(seed: u64) -> usize {
    const CASES: usize = 250;
    let mut rng = Rng::with_seed(seed);
    let (config, disk) = subject(seed, &mut rng);
    let files = stored_files(&disk);
    let mut stopped_by_checksums = 0;
    for case in 0..CASES {
        let (path, mut bytes) = pick(&mut rng, &files);
        let _context = Context(format!("SEED={seed}, case {case}, {}", path.display()));
        mangle_file(&path, &mut bytes, &mut rng);
        let damaged = with_file(&disk, &path, Some(&bytes));
        without_huge_allocations(|| {
            let outcome = open(config, &damaged, false).and_then(|db| {
                drop((read_everything(&db), read_each_keyspace(&db), db.stats()));
                db.insert(key(1), "new")?;
                db.tick()?;
                db.wait_idle()?;
                db.compact()?;
                drop(read_everything(&db));
                db.close()
            });
            assert!(!format!("{outcome:?}").contains("Panicked"), "{outcome:?}");
            stopped_by_checksums +=
                usize::from(outcome.is_err_and(|it| it.to_string().contains("checksum")));
        });
    }
    assert!(stopped_by_checksums < CASES / 5, "the fuzzer no longer knows the formats");
    CASES
}

#[test]
fn nonsense_does_no_harm_to_the_store() {
    without_hanging(|| seeds(8).for_each(|seed| _ = fuzz(seed)));
}

/// The tools are pointed at damaged files more than anything else is.
#[test]
fn the_same_nonsense_does_no_harm_to_inspection() {
    fn look_at_table(path: &Path) -> Option<()> {
        let table = inspect::TableFile::open(path).ok()?;
        let mut blocks = table.blocks();
        while blocks.next_block().is_some() {}
        let _ = (table.sections(), table.details(), table.filters(), table.measure(100));
        let _ = (table.block_filters().count(), table.table_filter_words(), table.verify());
        let _ = table.measure_range_filter(100);
        table.probe(key(3)).ok().map(drop)
    }
    without_hanging(|| {
        let mut found = 0;
        for seed in seeds(4) {
            let mut rng = Rng::with_seed(seed);
            let (_, disk) = subject(seed, &mut rng);
            let (files, dir) = (stored_files(&disk), tempfile::tempdir().unwrap());
            let real = |path: &Path| dir.path().join(path.file_name().unwrap());
            files.iter().for_each(|(path, bytes)| std::fs::write(real(path), bytes).unwrap());
            for case in 0..100 {
                let (path, whole) = pick(&mut rng, &files);
                let _context = Context(format!("SEED={seed}, case {case}, {}", path.display()));
                let mut bytes = whole.clone();
                mangle_file(&path, &mut bytes, &mut rng);
                std::fs::write(real(&path), bytes).unwrap();
                without_huge_allocations(|| {
                    look_at_table(&real(&path));
                    let verified = inspect::verify(dir.path(), |_, _| {});
                    found += usize::from(!verified.is_ok_and(|it| it.damage.is_empty()));
                    let shapes = inspect::Store::open(dir.path()).map(|store| store.keyspaces());
                    shapes.iter().flatten().for_each(|shape| _ = shape.forecast(12.0));
                    let repaired = tempfile::tempdir().unwrap();
                    let _ = inspect::repair(dir.path(), repaired.path(), |_, _| {});
                });
                std::fs::write(real(&path), whole).unwrap();
            }
        }
        assert!(found > 0, "nothing that was mangled was noticed");
    });
}
