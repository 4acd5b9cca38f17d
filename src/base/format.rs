//! How the stored format grows.
//!
//! Whatever may gain members is stored under a numeric *tag*: the changes in the manifest, the
//! sections of a table, and the later fields of any record. A reader that meets a tag that it does
//! not know skips it if it is even, and refuses the file if it is odd. So give a new thing an odd
//! tag if an older release would give wrong answers without it, and otherwise an even one.

use super::codec::{Damage, Decoder, put_bytes, put_varint};

/// The version that new files get. It changes only if tags cannot express a change.
pub(crate) const FORMAT_VERSION: u32 = 2;

/// Stands in for damage when the bytes are sound, and this release cannot read them.
pub(crate) const FROM_A_LATER_RELEASE: Damage = "it uses a feature of a later release";

/// The tags of the changes in a manifest.
pub(crate) mod change {
    pub const IDENTITY: u64 = 1;
    pub const CLOSED: u64 = 2;
    pub const NUMBERING: u64 = 3;
    pub const SET_LOG: u64 = 5;
    pub const REMOVE_LOG: u64 = 7;
    pub const SET_KEYSPACE: u64 = 9;
    pub const DROP_KEYSPACE: u64 = 11;
    pub const ADD_TABLE: u64 = 13;
    pub const REMOVE_TABLE: u64 = 15;
    pub const CLOCK: u64 = 17;
}

/// The tags of a keyspace's later fields.
pub(crate) mod keyspace_field {
    pub const TYPES: u64 = 2;
}

/// What to do about a tag that this release does not know.
pub(crate) fn skip_or_refuse(tag: u64) -> Result<(), Damage> {
    if tag.is_multiple_of(2) { Ok(()) } else { Err(FROM_A_LATER_RELEASE) }
}

/// Appends a tag, a length, and what `contents` writes.
pub(crate) fn put_field(out: &mut Vec<u8>, tag: u64, contents: impl FnOnce(&mut Vec<u8>)) {
    let mut field = Vec::new();
    contents(&mut field);
    put_varint(out, tag);
    put_bytes(out, &field);
}

impl Decoder<'_> {
    /// Passes each remaining field to `read`, which gives those that it does not know to [`skip_or_refuse`].
    pub fn fields(
        &mut self,
        mut read: impl FnMut(u64, &mut Self) -> Result<(), Damage>,
    ) -> Result<(), Damage> {
        while !self.is_empty() {
            read(self.varint()?, &mut Self(self.bytes()?))?;
        }
        Ok(())
    }
}
