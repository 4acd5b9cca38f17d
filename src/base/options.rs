//! What a user can choose.

use crate::base::codec::Damage;
use crate::base::entry::MAX_KEY_LEN;
use crate::base::error::{Error, Result};
use crate::base::format::FROM_A_LATER_RELEASE;

/// What a write has survived by the time it returns `Ok`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Durability {
    /// It survives power loss.
    #[default]
    Synced,
    /// It survives a killed process, and is synced in the background within a second.
    /// Power loss takes only the latest batches, each whole.
    Buffered,
}

/// How a keyspace's data blocks are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As they are.
    None = 0,
    /// With LZ4, except where that saves too little to be worth undoing.
    #[default]
    Lz4 = 1,
    /// With Zstandard, in larger blocks. Text takes a fifth to a third less room than with LZ4,
    /// but scans and reads that miss the cache take up to twice as long, and merges over three times.
    Zstd = 2,
}

impl Compression {
    pub(crate) fn from_stored(byte: u8) -> Result<Self, Damage> {
        let known =
            [Self::None, Self::Lz4, Self::Zstd].into_iter().find(|&known| known as u8 == byte);
        known.ok_or(FROM_A_LATER_RELEASE)
    }
}

/// A keyspace's filter and compression settings, for [`Db::keyspace_with`](crate::Db::keyspace_with).
///
/// A setting that is given replaces the stored one. One that was never given
/// follows the default keyspace's. A change applies to tables written from then
/// on; [`Db::compact`](crate::Db::compact) rewrites them all.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct KeyspaceOptions {
    pub(crate) filter_bits: Option<f64>,
    pub(crate) compression: Option<Compression>,
    pub(crate) prefix_len: Option<usize>,
    pub(crate) types: Option<u64>,
}

impl KeyspaceOptions {
    /// Options that change nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// The filters' size in bits a key, averaged over the tree: from 0 (no filters) to 64. The default is 10.
    #[must_use]
    pub fn filter_bits_per_key(self, bits: f64) -> Self {
        Self { filter_bits: Some(bits), ..self }
    }

    /// How data blocks are stored. The default is LZ4.
    #[must_use]
    pub fn compression(self, compression: Compression) -> Self {
        Self { compression: Some(compression), ..self }
    }

    /// Gives each table a filter of its keys' first `len` bytes, so that a scan within
    /// one such prefix skips the tables that lack it. The default, 0, builds none.
    #[must_use]
    pub fn prefix_filter(self, len: usize) -> Self {
        Self { prefix_len: Some(len), ..self }
    }

    /// Marks the keyspace as holding the types with this fingerprint. `Db::typed` does that, and a
    /// program that copies a typed keyspace passes on what [`get_types`](Self::get_types) gives.
    ///
    /// Unlike a setting, it is never replaced, and is refused by a keyspace that holds plain bytes.
    #[must_use]
    pub fn types(self, fingerprint: u64) -> Self {
        Self { types: Some(fingerprint), ..self }
    }

    /// What [`types`](Self::types) was given.
    pub fn get_types(&self) -> Option<u64> {
        self.types
    }

    /// What [`filter_bits_per_key`](Self::filter_bits_per_key) was given.
    pub fn get_filter_bits_per_key(&self) -> Option<f64> {
        self.filter_bits
    }

    /// What [`compression`](Self::compression) was given.
    pub fn get_compression(&self) -> Option<Compression> {
        self.compression
    }

    /// What [`prefix_filter`](Self::prefix_filter) was given.
    pub fn get_prefix_filter(&self) -> Option<usize> {
        self.prefix_len
    }

    pub(crate) fn check(&self) -> Result<()> {
        if let Some(bits) = self.filter_bits.filter(|bits| !(0.0..=64.0).contains(bits)) {
            let message = format!("filter bits a key must be from 0 to 64, not {bits}");
            return Err(Error::InvalidArgument(message));
        }
        Error::check_size("filter prefix", self.prefix_len.unwrap_or(0), MAX_KEY_LEN)
    }

    /// These options, with `fallback`'s where they are silent.
    pub(crate) fn or(self, fallback: Self) -> Self {
        Self {
            filter_bits: self.filter_bits.or(fallback.filter_bits),
            compression: self.compression.or(fallback.compression),
            prefix_len: self.prefix_len.or(fallback.prefix_len),
            types: self.types.or(fallback.types),
        }
    }

    pub(crate) fn resolve(self, keyspace: u32) -> Settings {
        Settings {
            keyspace,
            filter_bits: self.filter_bits.unwrap_or(10.0),
            compression: self.compression.unwrap_or_default(),
            prefix_len: self.prefix_len.unwrap_or(0),
        }
    }
}

/// [`KeyspaceOptions`] with every gap filled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Settings {
    /// The id of the keyspace that they are for.
    pub keyspace: u32,
    pub filter_bits: f64,
    pub compression: Compression,
    pub prefix_len: usize,
}
