//! Every release must read what every earlier one wrote. `v1/` and `v2/` hold what those format
//! versions left behind when their process was killed. Their files must never change.

mod version1;
mod version2;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use sievedb::testing::{Fate, SimFs, Tuning};
use sievedb::{Builder, Bytes, Db, Keyspace, inspect};

const HOUR: Duration = Duration::from_secs(3600);

/// Asserts what a store holds at some hour.
type Check = fn(&Db, u32);

/// Each frozen store, and what checks its contents at an hour of the clock.
const FROZEN: [(&str, Check); 2] =
    [("v1", version1::assert_contents), ("v2/store", version2::assert_contents)];

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format").join(name)
}

fn time_at(hour: u32) -> SystemTime {
    SystemTime::UNIX_EPOCH + HOUR * (500_000 + hour)
}

fn at_hour(hour: u32, path: impl AsRef<Path>) -> Builder {
    Db::builder(path).clock(move || time_at(hour))
}

fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = fs::read_dir(dir).unwrap().map(Result::unwrap);
    files.map(|file| (file.file_name().into(), fs::read(file.path()).unwrap())).collect()
}

fn copy_files(from: &Path, to: &Path) {
    files(from).into_iter().for_each(|(name, bytes)| fs::write(to.join(name), bytes).unwrap());
}

fn copy_of(name: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    copy_files(&frozen(name), dir.path());
    dir
}

fn key(n: u32) -> String {
    format!("key/{n:04}")
}

fn assert_holds(keyspace: &Keyspace, expected: &BTreeMap<Bytes, Bytes>) {
    let found: Vec<_> = keyspace.iter().map(Result::unwrap).collect();
    assert_eq!(found, Vec::from_iter(expected.clone()));
    // Lookups go through the filters, and so also prove that the hashes are unchanged.
    for key in expected.keys().cloned().chain((0..700).map(|n| key(n).into())) {
        assert_eq!(keyspace.get(&key).unwrap().as_ref(), expected.get(&key), "{key:?}");
    }
}

#[test]
fn each_opens_whole() {
    for (name, assert_contents) in FROZEN {
        for hour in [0, 2, 4] {
            let dir = copy_of(name);
            assert_contents(&at_hour(hour, dir.path()).read_only(true).open().unwrap(), hour);
            let db = at_hour(hour, dir.path()).create(false).open().unwrap();
            assert_contents(&db, hour);
            db.compact().unwrap();
            assert_contents(&db, hour);
        }
    }
}

#[test]
fn none_is_changed_by_looking_at_it() {
    for (name, assert_contents) in FROZEN {
        let (dir, repaired) = (copy_of(name), tempfile::tempdir().unwrap());
        assert_contents(&at_hour(0, dir.path()).read_only(true).open().unwrap(), 0);
        assert!(inspect::verify(dir.path(), |_, _| ()).unwrap().damage.is_empty());
        assert!(inspect::repair(&dir, &repaired, |_, _| ()).unwrap().losses.is_empty());
        assert!(files(dir.path()) == files(&frozen(name)));
    }
}

fn on_disk(disk: &SimFs) -> Builder {
    at_hour(0, "/store").create(false).tuning(Tuning {
        fs: Arc::new(disk.clone()),
        threads: false,
        ..Tuning::default()
    })
}

fn simulated(name: &str) -> SimFs {
    SimFs::with_copy_of(&frozen(name), "/store".as_ref()).unwrap()
}

#[test]
fn version_1_survives_a_power_cut_at_every_call_of_its_upgrade() {
    let (disk, cuts) = (simulated("v1"), Arc::new(Mutex::new(BTreeMap::new())));
    let shared = cuts.clone();
    disk.intercept(move |disk, _| {
        let cuts = (0..6).map(|seed| disk.after_power_cut(seed)).chain([disk.after_kill()]);
        shared.lock().unwrap().extend(cuts.map(|disk| (disk.fingerprint(), disk)));
        Fate::Proceed
    });
    on_disk(&disk).open().unwrap().compact().unwrap();
    let cuts = cuts.lock().unwrap();
    assert!(cuts.len() > 50, "only {} states", cuts.len());
    cuts.values().for_each(|disk| version1::assert_contents(&on_disk(disk).open().unwrap(), 0));
}

#[test]
fn each_opens_on_a_nearly_full_disk() {
    for (name, assert_contents) in FROZEN {
        for room in (0..30).map(|step| step * step * 10) {
            let disk = simulated(name);
            disk.set_capacity(disk.files().values().map(|file| file.len()).sum::<usize>() + room);
            assert_contents(&on_disk(&disk).open().unwrap(), 0);
            assert_contents(&on_disk(&disk.after_power_cut(0)).open().unwrap(), 0);
        }
    }
}
