//! A file as UTF-8 lines, whatever its encoding and line ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

use crate::{progress, units};

/// How much of a file's start can be looked at before it is read.
const HEAD_LEN: u64 = 256 << 10;

/// The longest row that could still fit the store: a whole value in hexadecimal, and a key.
pub const MAX_ROW_LEN: usize = 2 * sievedb::MAX_VALUE_LEN + (1 << 20);

pub struct Text {
    reader: BufReader<Box<dyn Read + Send>>,
    head: Vec<u8>,
    /// The byte that ends lines: a line feed, unless the file has carriage returns alone.
    newline: u8,
    /// The line that the next byte is on, and the one on which the last row started.
    line: u64,
    row_line: u64,
    buffer: Vec<u8>,
    pub progress: ProgressBar,
}

impl Text {
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> io::Result<Self> {
        let (source, len): (Box<dyn Read + Send>, _) = if path == "-" {
            (Box::new(io::stdin()), None)
        } else {
            let file = File::open(path)?;
            let len = Some(file.metadata()?.len()).filter(|&len| len > 0);
            (Box::new(file), len)
        };
        let progress = progress::bytes("reading", len);
        let mut decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(progress.wrap_read(source));
        let mut head = Vec::new();
        decoded.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
        Ok(Self::new(head, decoded, progress))
    }

    fn new(head: Vec<u8>, rest: impl Read + Send + 'static, progress: ProgressBar) -> Self {
        let newline = if head.contains(&b'\r') && !head.contains(&b'\n') { b'\r' } else { b'\n' };
        let whole: Box<dyn Read + Send> = Box::new(Cursor::new(head.clone()).chain(rest));
        let reader = BufReader::with_capacity(HEAD_LEN as usize, whole);
        Self { reader, head, newline, line: 1, row_line: 1, buffer: Vec::new(), progress }
    }

    /// The file's start.
    pub fn head(&self) -> &[u8] {
        &self.head
    }

    /// The file's start as a text of its own, to try a way of reading on.
    pub fn preview(&self) -> Self {
        Self::new(self.head.clone(), io::empty(), ProgressBar::hidden())
    }

    pub fn row_line(&self) -> u64 {
        self.row_line
    }

    /// Skips empty lines, and notes that a row starts here. Returns false at the end.
    pub fn start_row(&mut self) -> io::Result<bool> {
        while let Some(b'\r' | b'\n') = self.peek()?.first() {
            self.consume(1);
        }
        self.row_line = self.line;
        Ok(!self.peek()?.is_empty())
    }

    /// The next bytes, which are empty only at the end.
    pub fn peek(&mut self) -> io::Result<&[u8]> {
        self.reader.fill_buf()
    }

    /// Moves past `len` of the bytes that [`Self::peek`] gave.
    pub fn consume(&mut self, len: usize) {
        self.line += memchr::memchr_iter(self.newline, &self.reader.buffer()[..len]).count() as u64;
        self.reader.consume(len);
    }

    /// Passes the next line that is not blank to `parse`. Returns false at the end.
    pub fn with_next_line(&mut self, parse: impl FnOnce(&str) -> Result<()>) -> Result<bool> {
        loop {
            self.buffer.clear();
            self.row_line = self.line;
            self.line += 1;
            let mut reader = self.reader.by_ref().take(MAX_ROW_LEN as u64 + 1);
            if reader.read_until(self.newline, &mut self.buffer)? == 0 {
                return Ok(false);
            }
            check_len("line", self.buffer.len(), MAX_ROW_LEN)?;
            if !self.buffer.trim_ascii_start().is_empty() {
                return parse(utf8(&self.buffer)?.trim_end_matches(['\r', '\n'])).map(|()| true);
            }
        }
    }
}

/// Refuses other encodings, whose bytes would be stored as keys that nobody can type.
pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .context("this is not UTF-8; name the file's encoding, as in --encoding windows-1252")
}

pub fn check_len(what: &str, len: usize, limit: usize) -> Result<()> {
    let count = |len| units::count(len as u64);
    ensure!(len <= limit, "the {what} has {} bytes, and the limit is {}", count(len), count(limit));
    Ok(())
}
