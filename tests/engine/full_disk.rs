//! A full disk is an ordinary state. Each case runs on a simulated disk and, when asked, on a real one.

use std::path::PathBuf;

use sievedb::testing::SimFs;
use sievedb::{Db, Durability, Error, Result};

use crate::harness::config::STORE;
use crate::support::*;

struct SmallDisk {
    simulated: Option<SimFs>,
    store: PathBuf,
    bytes: usize,
}

impl SmallDisk {
    fn simulated(bytes: usize) -> Self {
        let disk = SimFs::new(0);
        disk.set_capacity(bytes);
        Self { simulated: Some(disk), store: STORE.into(), bytes }
    }

    fn open(&self) -> Db {
        let builder = match &self.simulated {
            Some(disk) => unthreaded(Some(disk), STORE),
            None => Db::builder(&self.store).durability(Durability::Buffered),
        };
        builder.open().unwrap()
    }

    /// Another program takes the last byte, or gives it back.
    fn set_taken(&self, is_taken: bool) {
        let other = self.store.with_file_name("other");
        match (&self.simulated, is_taken) {
            (Some(disk), _) => {
                disk.set_capacity(if is_taken { disk_bytes(disk) } else { self.bytes })
            }
            (None, true) => {
                let mut file = std::fs::File::create(other).unwrap();
                std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
            }
            (None, false) => std::fs::remove_file(other).unwrap(),
        }
    }
}

fn put(db: &Db, n: usize, len: usize) -> Result<()> {
    db.insert(scattered(n), value(n, len))
}

/// Returns how many values there was room for.
fn fill_up(db: &Db, len: usize) -> usize {
    let (count, error) = (0..).find_map(|n| Some((n, put(db, n, len).err()?))).unwrap();
    assert!(matches!(error, Error::DiskFull { .. }), "{error}");
    assert!(matches!(db.health(), Err(Error::DiskFull { .. })));
    count
}

fn fills_and_empties(disk: &SmallDisk, len: usize) {
    let db = disk.open();
    let count = fill_up(&db, len);
    let share = (count * (len + 8)) as f64 / disk.bytes as f64;
    println!("values of {len} bytes filled {share:.3} of {} MB", disk.bytes / 1_000_000);
    assert!(share >= if disk.bytes < 4 << 30 { 2.0 / 3.0 } else { 0.9 });

    db.close().unwrap();
    let db = disk.open();
    let is_kept = |n: &usize| n % 5 >= 2;
    (0..count).filter(|n| !is_kept(n)).for_each(|n| db.remove(scattered(n)).unwrap());
    (count..count + count / 4).for_each(|n| put(&db, n, len).unwrap());
    db.health().unwrap();
    for n in (0..count).step_by(97) {
        assert_eq!(db.get(scattered(n)).unwrap(), is_kept(&n).then(|| value(n, len).into()));
    }
}

fn opens_with_no_byte_left(disk: &SmallDisk, len: usize) {
    let (db, count) = (disk.open(), disk.bytes.min(200 << 20) / 8 / len);
    (0..count).for_each(|n| put(&db, n, len).unwrap());
    db.sync().unwrap();
    disk.set_taken(true);
    let stored = (count..).find(|&n| put(&db, n, len).is_err()).unwrap();
    assert!(matches!(db.close(), Ok(()) | Err(Error::DiskFull { .. })));
    for _ in 0..3 {
        let db = disk.open();
        assert_eq!(db.iter().try_count().unwrap(), stored as u64);
        assert!(matches!(put(&db, stored, 1 << 20), Err(Error::DiskFull { .. })));
    }
    let db = disk.open();
    disk.set_taken(false);
    put(&db, stored, len).unwrap();
    db.compact().unwrap();
    assert_eq!(db.iter().try_count().unwrap(), stored as u64 + 1);
}

const CASES: [fn(&SmallDisk, usize); 2] = [fills_and_empties, opens_with_no_byte_left];
const VALUE_LENS: [usize; 2] = [1000, 50_000];

#[test]
fn on_a_simulated_disk() {
    for (case, len) in CASES.into_iter().flat_map(|case| VALUE_LENS.map(|len| (case, len))) {
        case(&SmallDisk::simulated(50_000_000), len);
    }
}

#[test]
fn deletions_go_on_when_a_merge_is_due_and_does_not_fit_and_it_is_tried_again() {
    let disk = SimFs::new(0);
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    for _ in 0..5 {
        (0..2000).for_each(|n| put(&db, n, 1000).unwrap());
        db.flush().unwrap();
    }
    db.close().unwrap();
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    (500..2000).for_each(|n| db.remove(scattered(n)).unwrap());
    db.flush().unwrap();
    disk.set_capacity(disk_bytes(&disk) + 100_000);
    assert!(matches!(db.wait_idle(), Err(Error::DiskFull { .. })));
    (0..100).for_each(|n| db.remove(scattered(n)).unwrap());
    disk.heal();
    db.wait_idle().unwrap();
    assert!(disk_bytes(&disk) < 600_000, "{}", disk_bytes(&disk));
}

#[test]
fn a_log_beyond_the_budget_is_recovered_with_no_byte_left() {
    let disk = SimFs::new(0);
    let db = unthreaded(Some(&disk), STORE).open().unwrap();
    (0..5000).for_each(|n| put(&db, n, 1000).unwrap());
    let disk = disk.after_kill();
    disk.set_capacity(disk_bytes(&disk));
    let db = unthreaded(Some(&disk), STORE).memory_budget(2 << 20).open().unwrap();
    assert_eq!(db.iter().try_count().unwrap(), 5000);
}

#[test]
#[ignore = "needs an empty, small file system, mounted at SMALL_DISK"]
#[cfg(unix)]
fn on_a_real_disk() {
    let mount = PathBuf::from(std::env::var_os("SMALL_DISK").expect("SMALL_DISK is not set"));
    let bytes = free_bytes(&mount);
    assert!(bytes < 10 << 30, "this test fills the file system, which is not a small one");
    for (case, len) in CASES.into_iter().flat_map(|case| VALUE_LENS.map(|len| (case, len))) {
        let dir = tempfile::tempdir_in(&mount).unwrap();
        case(&SmallDisk { simulated: None, store: dir.path().join("store"), bytes }, len);
    }
}

#[cfg(unix)]
fn free_bytes(path: &std::path::Path) -> usize {
    let stats = rustix::fs::statvfs(path).unwrap();
    (stats.f_bavail * stats.f_frsize) as usize
}
