//! Wraps a filter or a sketch for travel outside a store.
//!
//! ```text
//! 0       4         5            9         13
//! ┌───────┬─────────┬────────────┬─────────┬──────┬─────┐
//! │ magic │ version │ stored_len │ raw_len │ body │ crc │
//! └───────┴─────────┴────────────┴─────────┴──────┴─────┘
//! ```
//!
//! Lengths and the checksum, which covers all before it, are little-endian `u32`s. The body is an
//! LZ4 block if `stored_len < raw_len`.

use byteorder::{ByteOrder, LE};

use crate::error::{Error, Result};

const VERSION: u8 = 1;
const HEADER_LEN: usize = 13;
const CRC_LEN: usize = 4;
/// No LZ4 block expands further, which bounds what a short input can make us allocate.
const MAX_EXPANSION: usize = 255;

/// One type of contents.
pub(crate) struct Envelope {
    pub(crate) magic: [u8; 4],
    /// What errors call the contents.
    pub(crate) what: &'static str,
    pub(crate) max_len: usize,
}

impl Envelope {
    pub(crate) fn seal(&self, contents: &[u8]) -> Vec<u8> {
        assert!(contents.len() <= self.max_len);
        let compressed = lz4_flex::block::compress(contents);
        let body = if compressed.len() < contents.len() { &compressed } else { contents };
        let mut bytes = Vec::with_capacity(HEADER_LEN + body.len() + CRC_LEN);
        bytes.extend(self.magic);
        bytes.push(VERSION);
        bytes.extend((body.len() as u32).to_le_bytes());
        bytes.extend((contents.len() as u32).to_le_bytes());
        bytes.extend(body);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    pub(crate) fn open(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let fail = |why: String| Err(Error::Malformed { what: self.what, why });
        if bytes.iter().zip(self.magic).any(|(&found, wanted)| found != wanted) {
            return fail(format!("it does not start with \"{}\"", self.magic.escape_ascii()));
        }
        if bytes.len() < HEADER_LEN + CRC_LEN {
            return fail(format!("it is truncated to {} bytes", bytes.len()));
        }
        if bytes[4] != VERSION {
            return fail(format!("it has version {}, and this release reads {VERSION}", bytes[4]));
        }
        let (covered, crc) = bytes.split_at(bytes.len() - CRC_LEN);
        let body = &covered[HEADER_LEN..];
        let stored_len = LE::read_u32(&bytes[5..]) as usize;
        if body.len() != stored_len {
            return fail(wrong_length(body.len(), stored_len as u64));
        }
        if crc32fast::hash(covered) != LE::read_u32(crc) {
            return fail("its checksum does not match".into());
        }
        let raw_len = LE::read_u32(&bytes[9..]) as usize;
        if raw_len > self.max_len.min(stored_len.saturating_mul(MAX_EXPANSION)) {
            return fail(format!("it claims to expand to {raw_len} bytes"));
        }
        if raw_len == stored_len {
            return Ok(body.to_vec());
        }
        let mut contents = vec![0; raw_len];
        match lz4_flex::block::decompress_into(body, &mut contents) {
            Ok(len) if len == raw_len => Ok(contents),
            _ => fail("it does not decompress".into()),
        }
    }
}

/// Says that a body is not as long as its header promised.
pub(crate) fn wrong_length(found: usize, promised: u64) -> String {
    let fault = if (found as u64) < promised { "is truncated" } else { "is too long" };
    format!("it {fault}: the header promises {promised} bytes, and {found} follow")
}
