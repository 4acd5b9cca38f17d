//! Large values, which are kept out of the tree so that merges need not rewrite them.
//!
//! A large value is written once, into the log, like any other. But the memtable gets only a
//! [`BlobRef`] to its place there, and so do the tables. When the log has been flushed it is not
//! deleted: it is renamed, and is a *blob file* from then on. So large values need no syncs and no
//! recovery of their own.
//!
//! A blob file has no structure that a reader needs. Each reference has its value's checksum, and
//! each table's entry in the manifest says how many bytes of which files it refers to. A file goes
//! when no table does. Values are moved to a new file by a [`BlobWriter`], during a flush or a merge,
//! if they are worth compressing or most of their file is dead.

mod writer;

use std::sync::Arc;

use bytes::Bytes;

pub(crate) use self::writer::BlobWriter;
use crate::base::entry::BlobRef;
use crate::base::error::{Error, Result};
use crate::base::frame;
use crate::env::fs::Name;
use crate::env::storage::{FileHandle, Storage};

/// The value that an entry of the kind `BlobRef` stands for. Whoever holds the entry's table or
/// memtable holds the file too.
pub(crate) fn read(storage: &Storage, reference: &[u8]) -> Result<Bytes> {
    let blob =
        BlobRef::decode(reference).map_err(|what| Error::corrupt(&storage.dir.path, 0, what))?;
    let stored = read_stored(storage, blob)?;
    let counts = storage.counters.local();
    counts.blobs_read.add(1);
    counts.blob_bytes_read.add(stored.len());
    if blob.stored_len == blob.len {
        return Ok(stored.into());
    }
    let value = frame::open(&stored, 0).and_then(|payload| payload.to_vec());
    match value.map_err(|what| damaged(storage, blob, what))? {
        value if value.len() == blob.len as usize => Ok(value.into()),
        _ => Err(damaged(storage, blob, "a value is not as long as its reference says")),
    }
}

/// Its bytes as they are in the file, checked.
pub(crate) fn read_stored(storage: &Storage, blob: BlobRef) -> Result<Vec<u8>> {
    let handle = file_of(storage, blob)?;
    let stored = handle.with(|file| {
        // The size that a reader knows of a log may be out of date.
        let end = blob.offset + u64::from(blob.stored_len);
        if end > handle.size().min(blob.offset + (1 << 20)) && end > file.size()? {
            return Err(file.corrupt(blob.offset, "the file is cut short"));
        }
        let mut stored = vec![0; blob.stored_len as usize];
        file.read_at(&mut stored, blob.offset).map(|()| stored)
    })?;
    if crc32fast::hash(&stored) == blob.crc {
        Ok(stored)
    } else {
        Err(damaged(storage, blob, "a value fails its checksum"))
    }
}

/// Tells the system that the value will be read soon.
pub(crate) fn announce(storage: &Storage, blob: BlobRef) -> Result<()> {
    file_of(storage, blob)?.with(|file| {
        file.announce(blob.offset..blob.offset + u64::from(blob.stored_len));
        Ok(())
    })
}

/// Up to `len` bytes from the middle of what is stored, unchecked.
pub(crate) fn read_middle(storage: &Storage, blob: BlobRef, len: u32) -> Result<Vec<u8>> {
    let (mut bytes, skipped) =
        (vec![0; len.min(blob.stored_len) as usize], blob.stored_len.saturating_sub(len) / 2);
    file_of(storage, blob)?
        .with(|file| file.read_at(&mut bytes, blob.offset + u64::from(skipped)))
        .map(|()| bytes)
}

fn file_of(storage: &Storage, blob: BlobRef) -> Result<Arc<FileHandle>> {
    storage.held(blob.file).ok_or_else(|| {
        damaged(storage, blob, "a value is said to be in this file, which is not the store's")
    })
}

fn damaged(storage: &Storage, blob: BlobRef, what: &'static str) -> Error {
    let name = storage.held(blob.file).map_or(Name::Blob(blob.file), |handle| handle.name());
    Error::corrupt(&storage.dir.join(name), blob.offset, what)
}
