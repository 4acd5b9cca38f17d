//! Deletes the files that nobody needs.
//!
//! Within the process, a file's handle keeps it. A reader in another process shares the lock on the
//! *pin* of the version that it reads: an empty file, whose number is above that of every file in
//! the version. It keeps just the files that were listed then, and nothing once it has died.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::VersionSet;
use crate::base::error::Result;
use crate::env::fs::{Dir, Name};
use crate::env::storage::Discarded;

pub(super) struct Sweeper {
    versions: Arc<VersionSet>,
    sweeping: Mutex<()>,
}

impl Sweeper {
    pub fn new(versions: Arc<VersionSet>) -> Self {
        Self { versions, sweeping: Mutex::default() }
    }

    /// Whether some deletion has been put off.
    pub fn is_held_up(&self) -> bool {
        let _sweeping = self.sweeping.lock();
        !self.versions.storage.trash.lock().is_empty()
    }

    /// Does work that makes files. If it fails, they are deleted at once: they may have taken the
    /// last of the room.
    pub fn clean_up_after<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.versions.health.supervise(work).inspect_err(|_| _ = self.sweep())
    }

    /// Returns whether it deleted any. A deletion that fails is only put off.
    pub fn sweep(&self) -> Result<bool> {
        let (_sweeping, VersionSet { storage, health, pins, .. }) =
            (self.sweeping.lock(), &*self.versions);
        // The list is taken first: a failed edit halts the store before it discards its tables.
        let mut files = std::mem::take(&mut *storage.trash.lock());
        health.check_not_halted()?;
        // A reader that locks one of these after it has been tried finds a newer manifest, and starts over.
        let mut held: Vec<u64> =
            pins.lock().range(..storage.version.load(Relaxed)).copied().collect();
        held.retain(|&pin| {
            let is_free = is_free(&storage.dir, Name::Pin(pin));
            if is_free && storage.dir.remove(Name::Pin(pin)).is_ok() {
                pins.lock().remove(&pin);
            }
            !is_free
        });
        let count = files.len();
        if count > 0 && is_free(&storage.dir, Name::Readers) {
            let is_held = |file: &Discarded| {
                let first_later =
                    held.get(held.partition_point(|&pin| Some(pin) < file.name.number()));
                first_later.is_some_and(|&pin| pin < file.unlisted_at)
            };
            files.retain(|file| is_held(file) || storage.dir.remove(file.name).is_err());
        }
        let has_deleted = files.len() < count;
        storage.trash.lock().append(&mut files);
        Ok(has_deleted)
    }
}

/// Whether no reader shares the lock on this file.
pub(super) fn is_free(dir: &Dir, name: Name) -> bool {
    matches!(dir.try_lock(name), Ok(Some(_)))
}
