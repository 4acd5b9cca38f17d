//! A file's bytes, unpacked if it is gzip, and refused if it is some other binary format.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Result, bail};
use encoding_rs::Encoding;
use flate2::bufread::MultiGzDecoder;
use indicatif::ProgressBar;

use crate::{foreign, progress};

const BUFFER_LEN: usize = 128 << 10;

pub struct Source {
    pub bytes: Box<dyn BufRead + Send>,
    /// The encoding that a byte-order mark names.
    pub marked: Option<&'static Encoding>,
    pub progress: ProgressBar,
}

/// Opens `path`, or standard input for `-`.
pub fn open(path: &Path) -> Result<Source> {
    let (file, len): (Box<dyn Read + Send>, _) = if path.as_os_str() == "-" {
        (Box::new(io::stdin()), None)
    } else {
        let file = File::open(path)?;
        let len = Some(file.metadata()?.len()).filter(|&len| len > 0);
        (Box::new(file), len)
    };
    let progress = progress::bytes("reading", len);
    let (mut start, mut bytes) = peek(progress.wrap_read(file))?;
    if start.starts_with(foreign::GZIP) {
        (start, bytes) = peek(MultiGzDecoder::new(bytes))?;
    }
    if let Some(what) = foreign::by_start(&start) {
        bail!("it is {what}, which is not a format that this command reads");
    }
    Ok(Source { bytes, marked: Encoding::for_bom(&start).map(|mark| mark.0), progress })
}

/// The first bytes, and a reader that still has them. A pipe need send no more than one line.
fn peek(reader: impl Read + Send + 'static) -> io::Result<(Vec<u8>, Box<dyn BufRead + Send>)> {
    let (mut reader, mut start) = (BufReader::with_capacity(BUFFER_LEN, reader), Vec::new());
    reader.by_ref().take(foreign::START_LEN).read_until(b'\n', &mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(reader))))
}
