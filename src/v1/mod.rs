//! Reads what only format version 1 wrote. Nothing here writes.
//!
//! Version 2 contains version 1 nearly whole: entries, frames and filters are the same.
//! What differs is put into version 2's terms here, as it is read. Search for [`VERSION`] to find
//! the readers that do so.

pub(crate) mod manifest;
pub(crate) mod sketch;
pub(crate) mod table;

pub(crate) const VERSION: u32 = 1;

/// A footer gave the ends of the first nine sections, with no tags. `bytes` end with that list.
/// Returns its length, and each section's tag and end.
pub(crate) fn table_sections(bytes: &[u8]) -> Option<(usize, Vec<(u32, u64)>)> {
    let list = bytes.last_chunk::<72>()?;
    let ends = list.as_chunks().0.iter().copied().map(u64::from_le_bytes);
    Some((list.len(), (1..).step_by(2).zip(ends).collect()))
}
