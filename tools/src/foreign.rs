//! Names other programs' files, so that a message can say what a file is instead of calling it
//! damaged.

use std::fs::File;
use std::io::{self, Read};

/// How many bytes [`by_start`] needs.
pub const START_LEN: u64 = 16;

pub const GZIP: &[u8] = b"\x1f\x8b";
pub const PARQUET: &[u8] = b"PAR1";

const STARTS: [(&[u8], &str); 12] = [
    (GZIP, "a gzip file"),
    // A word could start as Parquet does, but not go on with the first byte of a page.
    (b"PAR1\x15", "a Parquet file"),
    (b"\xfd7zXZ\0", "an xz file"),
    (b"\x28\xb5\x2f\xfd", "a Zstandard file"),
    (b"\x04\x22\x4d\x18", "an LZ4 file"),
    (b"BZh91AY&SY", "a bzip2 file"),
    (b"7z\xbc\xaf\x27\x1c", "a 7-Zip archive"),
    (b"PK\x03\x04", "a zip archive or a spreadsheet (xlsx, ods)"),
    (b"\xd0\xcf\x11\xe0", "an old Excel or Word file"),
    (b"SQLite format 3\0", "an SQLite database"),
    (b"%PDF-", "a PDF document"),
    (b"SVBF\x01", "a sievedb filter"),
];

/// Reads enough of a file to tell its format by.
pub fn read_start(file: &File) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    file.take(START_LEN).read_to_end(&mut start)?;
    Ok(start)
}

/// What a file that starts with these bytes is.
pub fn by_start(start: &[u8]) -> Option<&'static str> {
    STARTS.iter().find(|(magic, _)| start.starts_with(magic)).map(|&(_, what)| what)
}

/// What a file that ends with these eight bytes is.
pub fn by_end(end: [u8; 8]) -> Option<&'static str> {
    match u64::from_le_bytes(end) {
        0x88e2_41b7_85f4_cff7 => Some("a RocksDB table"),
        0xdb47_7524_8b80_fb57 => Some("a LevelDB or RocksDB table"),
        _ => None,
    }
}
