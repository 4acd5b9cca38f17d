//! Bytes that a table's blocks have in common. A block is too small to repeat much of itself, so
//! it compresses better if it can refer to these as well.
//!
//! ```text
//! ┌───────────┬─────────────────┬───────────────────────┐
//! │ 0x80 0x00 │ compression: u8 │ bytes, for that codec │
//! └───────────┴─────────────────┴───────────────────────┘
//! ```
//!
//! The mark is a zero spelled in two bytes. No block starts so, and a dictionary can therefore be
//! recognised in a file that has lost its footer.

use super::codec::Damage;
use super::options::Compression;
use super::{lz4, zstd};

const MARK: [u8; 2] = [0x80, 0];

/// A dictionary that is ready to unpack with.
pub(crate) enum Dictionary {
    /// It ends with [`lz4::SLACK`].
    Lz4(Vec<u8>),
    Zstd(zstd::Dictionary),
}

impl Dictionary {
    pub fn encode(compression: Compression, bytes: &[u8]) -> Vec<u8> {
        [&MARK[..], &[compression as u8], bytes].concat()
    }

    pub fn decode(stored: &[u8]) -> Result<Self, Damage> {
        const DAMAGED: Damage = "a dictionary makes no sense";
        let (&codec, bytes) =
            stored.strip_prefix(&MARK).and_then(<[u8]>::split_first).ok_or(DAMAGED)?;
        match Compression::from_stored(codec)? {
            Compression::Lz4 if bytes.len() < lz4::REACH => {
                Ok(Self::Lz4([bytes, &[0; lz4::SLACK]].concat()))
            }
            Compression::Zstd => {
                zstd::Dictionary::from_bytes(bytes).map(Self::Zstd).map_err(|_| DAMAGED)
            }
            _ => Err(DAMAGED),
        }
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Lz4(bytes) => bytes.len(),
            Self::Zstd(dictionary) => dictionary.content().len() + zstd::DECODED_TABLES_LEN,
        }
    }
}
