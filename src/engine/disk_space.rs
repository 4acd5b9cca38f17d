//! How much of the disk the store keeps back, so that it can always flush, merge and delete.

use std::sync::atomic::Ordering::Relaxed;

use crate::base::error::Error;
use crate::compaction::Sizes;
use crate::env::storage::Storage;

/// Room for a merge, in tables: those that it is writing, and the parts of its inputs that it has passed.
const TABLES_TO_MERGE: u64 = 8;
/// Room for deletions to go on in when other writes have stopped.
const TABLES_TO_DELETE: u64 = 2;
/// The disk is asked again after at most this much, since other programs write to it too.
pub(super) const BYTES_BETWEEN_MEASURES: u64 = 4 << 20;

/// Whether a write can only add to the store, or may free room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effect {
    Deletes,
    Adds,
}

/// Asks the file system how much is free, and returns how much of that writes may take.
/// `log_bytes` have yet to be flushed.
pub(super) fn measure(storage: &Storage, log_bytes: u64, effect: Effect) -> u64 {
    storage.usage.free.store(storage.dir.free_space(), Relaxed);
    spare(storage, effect).saturating_sub(log_bytes)
}

/// What was free at the last [`measure`], beyond what is kept back for merges.
pub(super) fn spare(storage: &Storage, effect: Effect) -> u64 {
    let (sizes, usage) = (Sizes::of(storage), &storage.usage);
    let [tables, blobs, free] =
        [&usage.tables, &usage.blobs, &usage.free].map(|it| it.load(Relaxed));
    let for_merges =
        (TABLES_TO_MERGE * sizes.table_bytes).min(tables) + (2 * sizes.blob_file_bytes).min(blobs);
    let for_deletes = if effect == Effect::Adds { TABLES_TO_DELETE * sizes.table_bytes } else { 0 };
    // The manifest is rewritten beside itself, and may have grown by then.
    free.saturating_sub(for_merges + for_deletes + 2 * usage.manifest.load(Relaxed))
}

/// Dead data is let be up to `usually` bytes, but not once it exceeds the room that is left.
pub(super) fn tolerated_dead_bytes(storage: &Storage, usually: u64, out_of: u64) -> u64 {
    usually
        .min(spare(storage, Effect::Adds).max(out_of / 50))
        .max(Sizes::of(storage).min_dead_bytes)
}

pub(super) fn full(storage: &Storage) -> Error {
    Error::DiskFull { path: storage.dir.path.clone() }
}
