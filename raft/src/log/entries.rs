//! Turns entries into keys and values of the store, and back.

use std::io;
use std::ops::Range;

use openraft::RaftTypeConfig;
use openraft::entry::RaftEntry;
use sievedb::{Bytes, Cursor};

use crate::codec::{self, decode, invalid};

pub(super) fn keys(indexes: &Range<u64>) -> Range<[u8; 8]> {
    indexes.start.to_be_bytes()..indexes.end.to_be_bytes()
}

pub(super) fn index_of(key: &[u8]) -> io::Result<u64> {
    let why = |_| invalid(format!("the log has a key that is no index: {}", key.escape_ascii()));
    key.try_into().map(u64::from_be_bytes).map_err(why)
}

/// Returns each one's index and bytes. They share one allocation.
pub(super) fn encode_entries<C: RaftTypeConfig>(
    entries: &[C::Entry],
) -> io::Result<Vec<(u64, Bytes)>> {
    let (mut bytes, mut bounds) = (Vec::with_capacity(256 * entries.len()), vec![0]);
    for entry in entries {
        codec::encode_onto(&mut bytes, entry)?;
        bounds.push(bytes.len());
    }
    let bytes = Bytes::from(bytes.into_boxed_slice());
    let parts = bounds.windows(2).map(|bounds| bytes.slice(bounds[0]..bounds[1]));
    Ok(entries.iter().map(RaftEntry::index).zip(parts).collect())
}

pub(super) fn decode_entry<C: RaftTypeConfig>(index: u64, bytes: &[u8]) -> io::Result<C::Entry> {
    decode(bytes, format_args!("entry {index} of the log"))
}

/// Adds `entry` to `size`, and says whether a read may still take it. The entry that passes `limit`
/// is taken, so that a read makes progress however large one entry is.
pub(super) fn has_room(size: &mut usize, entry: &[u8], limit: usize) -> bool {
    std::mem::replace(size, *size + entry.len()) < limit
}

/// Returns the entries and their size.
pub(super) fn read_stored<C: RaftTypeConfig>(
    mut cursor: Cursor,
    indexes: Range<u64>,
    limit: usize,
) -> io::Result<(Vec<C::Entry>, usize)> {
    let (mut entries, mut size) = (Vec::new(), 0);
    for index in indexes {
        let found = cursor.next()?.filter(|(key, _)| *key == index.to_be_bytes());
        let (_, entry) = found.ok_or_else(|| invalid(format!("the log lacks entry {index}")))?;
        if !has_room(&mut size, entry, limit) {
            break;
        }
        entries.push(decode_entry::<C>(index, entry)?);
    }
    Ok((entries, size))
}
