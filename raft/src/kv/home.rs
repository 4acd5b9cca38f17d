//! The state machine's directory.
//!
//! ```text
//! catalog/      a store with one record: which folder has the state
//! folder-7/     the state, which is a store
//! folder-9/     a checkpoint of it, or a snapshot that is arriving
//! ```
//!
//! One synced write to the catalog replaces the whole state. Every other folder is deleted when its
//! last user is done with it or, after a crash, by the next open. The catalog's lock keeps a second
//! process from doing that to folders that are in use.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use sievedb::Db;

use super::disk::{Disk, failed_to};
use crate::codec::{self, encode, invalid};

const CATALOG: &str = "catalog";
const SELECTED: &str = "state";
const PREFIX: &str = "folder-";
/// The state's folder until a snapshot is first installed.
const FIRST: u64 = 0;

/// For the stores that are hardly read: the catalog, and a snapshot while it is checked.
pub(super) const SMALL_BUDGET: usize = 8 << 20;

pub(super) struct Home {
    pub disk: Box<dyn Disk>,
    pub path: PathBuf,
    catalog: Db,
    next_number: AtomicU64,
}

/// A name in the home for one store. The store is deleted with this, unless it is selected.
pub(super) struct Folder {
    pub home: Arc<Home>,
    pub path: PathBuf,
    number: u64,
    is_kept: AtomicBool,
}

fn number_of(name: &OsStr) -> Option<u64> {
    // Parsing as `i64` leaves room to count on from any number that is found.
    let number = name.to_str()?.strip_prefix(PREFIX)?.parse::<i64>().ok()?;
    u64::try_from(number).ok().filter(|number| *name == *format!("{PREFIX}{number}"))
}

impl Home {
    /// Takes the directory, and passes the state's folder to `open`, with whether it may be new.
    /// Leftovers are deleted only once that has succeeded.
    pub fn open<T>(
        disk: Box<dyn Disk>,
        path: &Path,
        open: impl FnOnce(Arc<Folder>, bool) -> io::Result<T>,
    ) -> io::Result<T> {
        let list = |disk: &dyn Disk| match disk.list(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            names => names.map_err(failed_to("list", path)),
        };
        let names = list(&*disk)?;
        if !names.is_empty() && !names.iter().any(|name| name == CATALOG) {
            let why = "is not a state machine: it holds other files, and no catalog";
            return Err(invalid(format!("{} {why}", path.display())));
        }
        let catalog = disk.store(&path.join(CATALOG)).memory_budget(SMALL_BUDGET).open()?;
        let selected: Option<u64> = codec::load(&catalog, SELECTED)?;
        let numbers: Vec<_> = list(&*disk)?.iter().filter_map(|name| number_of(name)).collect();
        if selected.is_none() && numbers.iter().any(|&number| number != FIRST) {
            let why = "has lost its record of which folder holds the state";
            return Err(invalid(format!("{} {why}", path.join(CATALOG).display())));
        }

        let next_number = (numbers.iter().copied().max().unwrap_or(FIRST) + 1).into();
        let home = Arc::new(Self { disk, path: path.into(), catalog, next_number });
        let folder = home.folder(selected.unwrap_or(FIRST), true);
        let opened = open(folder.clone(), selected.is_none())?;
        if selected.is_none() {
            folder.select()?;
        }
        let leftovers = numbers.into_iter().filter(|&number| number != folder.number);
        leftovers.for_each(|number| drop(home.folder(number, false)));
        Ok(opened)
    }

    /// A folder that does not exist yet.
    pub fn new_folder(self: &Arc<Self>) -> Arc<Folder> {
        self.folder(self.next_number.fetch_add(1, SeqCst), false)
    }

    fn folder(self: &Arc<Self>, number: u64, is_kept: bool) -> Arc<Folder> {
        let path = self.path.join(format!("{PREFIX}{number}"));
        Arc::new(Folder { home: self.clone(), path, number, is_kept: is_kept.into() })
    }
}

impl Folder {
    /// Makes this the state's folder, durably.
    pub fn select(&self) -> io::Result<()> {
        // Keep the folder even if the write fails, since it may have reached the disk all the same.
        self.is_kept.store(true, SeqCst);
        Ok(self.home.catalog.insert(SELECTED, encode(&self.number)?)?)
    }

    /// Lets it be deleted, now that another is selected.
    pub fn retire(&self) {
        self.is_kept.store(false, SeqCst);
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !*self.is_kept.get_mut() {
            // If this fails, the next open tries again.
            let _ = self.home.disk.remove_dir(&self.path);
        }
    }
}
