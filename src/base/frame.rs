//! A checksummed and perhaps compressed run of bytes. Tables consist of these.
//!
//! ```text
//! 0       4                   8
//! ┌───────┬───────────────────┬─────────┐
//! │ crc32 │ len << 1 | packed │ payload │
//! └───────┴───────────────────┴─────────┘
//!
//! a packed payload:  │ 0 │ codec: u8 │ raw length: varint │ bytes │
//! ```
//!
//! Plain LZ4 leaves out the first two bytes, which can be told because no raw length is zero.
//!
//! The checksum covers all that follows it and is seeded with the frame's offset,
//! so a frame that lands in the wrong place fails it. Frames carry their length,
//! so a file can be walked without its index.

use byteorder::{ByteOrder, LittleEndian};
use lz4_flex::block::{
    CompressTable, compress_into_with_table, decompress_into, get_maximum_output_size,
};

use crate::base::codec::{Damage, Decoder, grow, put_varint};
use crate::base::dictionary::Dictionary;
use crate::base::format::FROM_A_LATER_RELEASE;
use crate::base::options::Compression;
use crate::base::{lz4, zstd};

pub(crate) const HEADER_LEN: usize = 8;

/// LZ4 cannot shrink anything by more than this, and Zstandard is not allowed to. So a damaged
/// length cannot ask for much memory.
const MAX_RATIO: usize = 255;
const UNDECODABLE: Damage = "a block does not decompress";

/// How a payload is packed. The dictionary is that of the frame's table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Codec {
    Lz4 = 1,
    Zstd = 2,
    Lz4WithDictionary = 3,
    ZstdWithDictionary = 4,
}

/// Makes frames, reusing its buffers.
pub(crate) struct Framer {
    matches: CompressTable,
    lz4_with_dictionary: Option<lz4::Packer>,
    zstd: Option<(Codec, zstd::Compressor)>,
    packed: Vec<u8>,
    /// Whether any saving will do.
    is_thrifty: bool,
}

impl Default for Framer {
    fn default() -> Self {
        let (lz4_with_dictionary, zstd, packed, is_thrifty) = Default::default();
        Self { matches: CompressTable::small(), lz4_with_dictionary, zstd, packed, is_thrifty }
    }
}

impl Framer {
    /// For bytes that are sent far and unpacked once.
    pub fn thrifty() -> Self {
        Self { is_thrifty: true, ..Self::default() }
    }

    /// `None` if `dictionary` is not one for that compression.
    pub fn with_dictionary(compression: Compression, dictionary: &[u8]) -> Option<Self> {
        let mut framer = Self::default();
        match compression {
            Compression::None => return None,
            Compression::Lz4 => framer.lz4_with_dictionary = Some(lz4::Packer::new(dictionary)),
            Compression::Zstd => {
                framer.zstd =
                    Some((Codec::ZstdWithDictionary, zstd::Compressor::new(Some(dictionary))?))
            }
        }
        Some(framer)
    }

    /// Appends the frame that will be stored at `offset`, and returns its checksum.
    pub fn append(
        &mut self,
        raw: &[u8],
        compression: Compression,
        offset: u64,
        out: &mut Vec<u8>,
    ) -> u32 {
        let start = out.len();
        out.extend([0; HEADER_LEN]);
        let packed = match compression {
            Compression::None => None,
            Compression::Lz4 => self.pack_lz4(raw),
            Compression::Zstd => self.pack_zstd(raw).or_else(|| self.pack_lz4(raw)),
        };
        // A packed payload also holds its raw length, in up to five bytes. A saving of under an
        // eighth is not worth the time to undo.
        let least_saving = if self.is_thrifty { 5 } else { raw.len() / 8 };
        let packed = packed.filter(|&(_, len)| len + least_saving < raw.len());
        if let Some((codec, len)) = packed {
            if codec != Codec::Lz4 {
                out.extend([0, codec as u8]);
            }
            put_varint(out, raw.len() as u64);
            out.extend_from_slice(&self.packed[..len]);
        } else {
            out.extend_from_slice(raw);
        }
        let frame = &mut out[start..];
        let field = ((frame.len() - HEADER_LEN) as u32) << 1 | u32::from(packed.is_some());
        LittleEndian::write_u32(&mut frame[4..], field);
        let crc = checksum(frame, offset);
        LittleEndian::write_u32(frame, crc);
        crc
    }

    /// Packs into the start of `self.packed`, and returns the codec and the length.
    fn pack_lz4(&mut self, raw: &[u8]) -> Option<(Codec, usize)> {
        let room = grow(&mut self.packed, get_maximum_output_size(raw.len()) + lz4::SLACK);
        match self.lz4_with_dictionary.as_mut().and_then(|packer| packer.pack(raw, room)) {
            Some(len) => Some((Codec::Lz4WithDictionary, len)),
            None => {
                Some((Codec::Lz4, compress_into_with_table(raw, room, &mut self.matches).ok()?))
            }
        }
    }

    fn pack_zstd(&mut self, raw: &[u8]) -> Option<(Codec, usize)> {
        if self.zstd.is_none() {
            self.zstd = Some((Codec::Zstd, zstd::Compressor::new(None)?));
        }
        let (codec, compressor) = self.zstd.as_mut()?;
        let len = compressor.pack(raw, &mut self.packed)?;
        (raw.len() / MAX_RATIO <= len).then_some((*codec, len))
    }
}

#[inline]
fn checksum(frame: &[u8], offset: u64) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(offset as u32);
    hasher.update(&frame[4..]);
    hasher.finalize()
}

/// The whole length of the frame that starts with `header`, not yet checked.
#[inline]
pub(crate) fn len(header: &[u8]) -> usize {
    HEADER_LEN + (LittleEndian::read_u32(&header[4..]) >> 1) as usize
}

/// What a frame holds, once its checksum has passed.
#[derive(Clone, Copy)]
pub(crate) enum Payload<'a> {
    Raw(&'a [u8]),
    Packed { codec: Codec, raw_len: usize, packed: &'a [u8] },
}

#[inline]
pub(crate) fn open(frame: &[u8], offset: u64) -> Result<Payload<'_>, Damage> {
    if frame.len() < HEADER_LEN || len(frame) != frame.len() {
        return Err("a block has the wrong length");
    }
    if checksum(frame, offset) != LittleEndian::read_u32(frame) {
        return Err("a block fails its checksum");
    }
    let mut payload = Decoder(&frame[HEADER_LEN..]);
    if frame[4] & 1 == 0 {
        return Ok(Payload::Raw(payload.0));
    }
    let mut codec = Codec::Lz4;
    if payload.0.first() == Some(&0) {
        let (known, stored) = (
            [Codec::Zstd, Codec::Lz4WithDictionary, Codec::ZstdWithDictionary],
            payload.take(2)?[1],
        );
        codec = known.into_iter().find(|&it| it as u8 == stored).ok_or(FROM_A_LATER_RELEASE)?;
    }
    let raw_len = payload.number::<u32>()? as usize;
    if raw_len / MAX_RATIO > frame.len() || raw_len > i32::MAX as usize {
        return Err("a block claims an impossible size");
    }
    Ok(Payload::Packed { codec, raw_len, packed: payload.0 })
}

impl Payload<'_> {
    /// Puts the raw bytes at the start of `buffer`, and returns their length.
    #[inline]
    pub fn unpack(
        self,
        dictionary: Option<&Dictionary>,
        buffer: &mut Vec<u8>,
    ) -> Result<usize, Damage> {
        let (codec, raw_len, packed) = match self {
            Self::Packed { codec, raw_len, packed } => (codec, raw_len, packed),
            Self::Raw(raw) => {
                grow(buffer, raw.len()).copy_from_slice(raw);
                return Ok(raw.len());
            }
        };
        let room = grow(buffer, raw_len + lz4::SLACK);
        let len = match (codec, dictionary) {
            (Codec::Lz4, _) => decompress_into(packed, room).ok(),
            (Codec::Zstd, _) => zstd::unpack(packed, None, room),
            (Codec::Lz4WithDictionary, Some(Dictionary::Lz4(dictionary))) => {
                lz4::Progress::default()
                    .unpack(packed, dictionary, room, raw_len)
                    .map(|it| it.written)
            }
            (Codec::ZstdWithDictionary, Some(Dictionary::Zstd(dictionary))) => {
                zstd::unpack(packed, Some(dictionary), room)
            }
            _ => return Err("a block's dictionary is missing"),
        };
        len.filter(|&len| len == raw_len).ok_or(UNDECODABLE)
    }

    pub fn to_vec(self) -> Result<Vec<u8>, Damage> {
        let mut buffer = Vec::new();
        let len = self.unpack(None, &mut buffer)?;
        buffer.truncate(len);
        Ok(buffer)
    }
}

/// A checked frame that is unpacked only as far as it is needed, where its codec allows.
#[derive(Default)]
pub(crate) struct Unpacking {
    pub raw_len: usize,
    codec: Option<Codec>,
    /// How many bytes at the frame's end are the payload's own.
    stored_len: usize,
    progress: lz4::Progress,
}

impl Unpacking {
    #[inline]
    pub fn new(payload: Payload) -> Self {
        let (codec, raw_len, stored_len) = match payload {
            Payload::Raw(raw) => (None, raw.len(), raw.len()),
            Payload::Packed { codec, raw_len, packed } => (Some(codec), raw_len, packed.len()),
        };
        Self { raw_len, codec, stored_len, progress: lz4::Progress::default() }
    }

    /// For `raw_len` bytes that are in the buffer already.
    pub fn done(raw_len: usize) -> Self {
        let mut done = Self { raw_len, ..Self::default() };
        done.progress.written = raw_len;
        done
    }

    /// How many raw bytes are at the start of the buffer.
    #[inline(always)]
    pub fn ready(&self) -> usize {
        self.progress.written
    }

    /// Makes at least `wanted` bytes ready, or all. Each call must get the same frame and buffer.
    #[inline]
    pub fn go_on(
        &mut self,
        frame: &[u8],
        dictionary: Option<&Dictionary>,
        buffer: &mut Vec<u8>,
        wanted: usize,
    ) -> Result<(), Damage> {
        let (raw_len, packed) = (self.raw_len, &frame[frame.len() - self.stored_len..]);
        let dictionary = match (self.codec, dictionary) {
            (Some(Codec::Lz4), _) => &[][..],
            (Some(Codec::Lz4WithDictionary), Some(Dictionary::Lz4(dictionary))) => dictionary,
            (codec, _) => {
                let payload = codec.map_or(Payload::Raw(packed), |codec| Payload::Packed {
                    codec,
                    raw_len,
                    packed,
                });
                return payload.unpack(dictionary, buffer).map(|len| self.progress.written = len);
            }
        };
        let room = grow(buffer, raw_len + lz4::SLACK);
        self.progress =
            self.progress.unpack(packed, dictionary, room, wanted).ok_or(UNDECODABLE)?;
        Ok(())
    }
}
