//! Zstandard. Its own checksum is left out, since a [frame](super::frame) has one.

pub(crate) use zrip::Dictionary;
use zrip::dict::finalize::finalize_dictionary;
use zrip::{CompressContext, compress_bound};

use super::codec::grow;

/// The library's highest. It is still quick enough for a flush.
const LEVEL: i32 = 4;
/// Room for the code tables at the start of a dictionary.
const TABLES_LEN: usize = 1 << 10;
/// The most memory that those take once they are ready for use.
pub(crate) const DECODED_TABLES_LEN: usize = 16 << 10;

pub(crate) struct Compressor(Box<CompressContext>);

impl Compressor {
    /// `None` if the bytes are no dictionary.
    pub fn new(dictionary: Option<&[u8]>) -> Option<Self> {
        let context = match dictionary {
            Some(bytes) => CompressContext::with_dict(LEVEL, Dictionary::from_bytes(bytes).ok()?),
            None => CompressContext::new(LEVEL),
        };
        let mut context = Box::new(context.ok()?);
        context.set_content_checksum(false);
        Some(Self(context))
    }

    /// Packs into the start of `out`, and returns the length.
    pub fn pack(&mut self, raw: &[u8], out: &mut Vec<u8>) -> Option<usize> {
        self.0.compress_into(raw, grow(out, compress_bound(raw.len()))).ok()
    }
}

/// A dictionary of `content`, with code tables that suit the blocks in `sample`.
pub(crate) fn make_dictionary(content: &[u8], sample: &[&[u8]]) -> Vec<u8> {
    finalize_dictionary(content, sample, content.len() + TABLES_LEN)
}

/// Returns how many bytes it put in `out`.
pub(crate) fn unpack(
    packed: &[u8],
    dictionary: Option<&Dictionary>,
    out: &mut [u8],
) -> Option<usize> {
    let Some(dictionary) = dictionary else { return zrip::decompress_to_slice(packed, out).ok() };
    let raw = zrip::decompress_with_dict_and_limit(packed, dictionary, out.len()).ok()?;
    out.get_mut(..raw.len())?.copy_from_slice(&raw);
    Some(raw.len())
}
