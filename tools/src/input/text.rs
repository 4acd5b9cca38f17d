//! A window on a file as UTF-8, whatever its encoding and line ends.
//!
//! Readers look ahead by offsets into [`Text::rest`], and consume a row once they have understood
//! it. The window grows only when a reader asks, so a pipe is never waited on for more than a row.

use std::io::BufRead;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use indicatif::ProgressBar;

use super::source;
use crate::{memory, units};

/// The room that one read decodes into.
const READ_LEN: usize = 128 << 10;

/// How far to look for the first line end.
const FIRST_LINE_LEN: usize = 1 << 20;

/// On its way into a store, a row is held about this many times.
const COPIES_OF_A_ROW: usize = 4;

/// Stands for bytes that the encoding does not allow. It is not UTF-8 either, so the row that has
/// it fails, and is named by its line.
const MALFORMED: u8 = 0xff;

pub struct Text {
    source: Box<dyn BufRead + Send>,
    decoder: Decoder,
    /// The window is `buffer[start..end]`.
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    is_exhausted: bool,
    /// The byte that ends lines: a line feed, unless the file has carriage returns alone.
    pub newline: u8,
    /// The line on which the window starts, counting from 1.
    pub line: u64,
    /// The line on which the latest row started.
    pub row_line: u64,
    pub progress: ProgressBar,
}

impl Text {
    /// A byte-order mark wins over `encoding`.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>) -> Result<Self> {
        let source = source::open(path)?;
        let mut text = Self {
            source: source.bytes,
            decoder: source.marked.or(encoding).unwrap_or(UTF_8).new_decoder_with_bom_removal(),
            buffer: Vec::new(),
            start: 0,
            end: 0,
            is_exhausted: false,
            newline: b'\n',
            line: 1,
            row_line: 1,
            progress: source.progress,
        };
        let mut at = 0;
        while at < FIRST_LINE_LEN && !matches!(text.byte(at)?, None | Some(b'\r' | b'\n')) {
            at += 1;
        }
        if text.byte(at)? == Some(b'\r') && text.byte(at + 1)? != Some(b'\n') {
            let count = |byte| memchr::memchr_iter(byte, text.rest()).count();
            text.newline = if count(b'\r') > count(b'\n') { b'\r' } else { b'\n' };
        }
        Ok(text)
    }

    /// What has been read and not consumed.
    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    /// Adds to the window. Returns false at the end of the file.
    fn fill(&mut self) -> Result<bool> {
        self.make_room()?;
        let before = self.end;
        while self.end == before && !self.is_exhausted {
            let input = self.source.fill_buf().context("the file cannot be read further")?;
            let (is_last, room) = (input.is_empty(), &mut self.buffer[self.end..][..READ_LEN - 1]);
            let (result, read, written) =
                self.decoder.decode_to_utf8_without_replacement(input, room, is_last);
            self.source.consume(read);
            self.end += written;
            if let DecoderResult::Malformed(..) = result {
                self.buffer[self.end] = MALFORMED;
                self.end += 1;
            }
            self.is_exhausted = is_last && result == DecoderResult::InputEmpty;
        }
        Ok(self.end > before)
    }

    /// Makes room for one read after the window.
    fn make_room(&mut self) -> Result<()> {
        if self.end + READ_LEN <= self.buffer.len() {
            return Ok(());
        }
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
        }
        let needed = self.end + READ_LEN;
        if needed > self.buffer.capacity() {
            let grown = needed + needed / 4 + READ_LEN;
            memory::check(COPIES_OF_A_ROW * grown, memory::LONG_ROW)?;
            self.buffer.reserve_exact(grown - self.buffer.len());
        }
        // The spare capacity is left untouched, so it takes no real memory until it is needed.
        self.buffer.resize(needed.max(self.buffer.len()), 0);
        Ok(())
    }

    /// The byte at an offset, or `None` if the file ends before it.
    #[inline]
    pub fn byte(&mut self, at: usize) -> Result<Option<u8>> {
        while at >= self.end - self.start && self.fill()? {}
        Ok(self.rest().get(at).copied())
    }

    /// The offset after the line that starts at `from`, or after `limit` bytes of a longer one.
    pub fn line_end(&mut self, from: usize, limit: usize) -> Result<usize> {
        let mut searched = from;
        loop {
            let end = self.rest().len().min(from.saturating_add(limit));
            if let Some(at) = memchr::memchr(self.newline, &self.rest()[searched..end]) {
                return Ok(searched + at + 1);
            }
            if end - from == limit || !self.fill()? {
                return Ok(end);
            }
            searched = end;
        }
    }

    /// Moves the window's start past `len` bytes.
    pub fn consume(&mut self, len: usize) {
        self.line += memchr::memchr_iter(self.newline, &self.rest()[..len]).count() as u64;
        self.start += len;
    }

    /// Consumes the next line that is not blank, and returns it with its line end.
    #[inline]
    pub fn next_line(&mut self, limit: usize) -> Result<Option<Line<'_>>> {
        loop {
            self.row_line = self.line;
            let len = self.line_end(0, limit + 1)?;
            if len == 0 {
                return Ok(None);
            }
            ensure!(len <= limit, too_long("line", limit));
            self.line += 1;
            self.start += len;
            let range = self.start - len..self.start;
            if !self.buffer[range.clone()].trim_ascii_start().is_empty() {
                return Ok(Some(Line { bytes: &self.buffer[range], encoding: self.encoding() }));
            }
        }
    }

    pub fn encoding(&self) -> &'static Encoding {
        self.decoder.encoding()
    }
}

pub struct Line<'a> {
    bytes: &'a [u8],
    encoding: &'static Encoding,
}

impl<'a> Line<'a> {
    /// The line without its end.
    pub fn text(&self) -> Result<&'a str> {
        Ok(utf8(self.bytes, self.encoding)?.trim_end_matches(['\r', '\n']))
    }

    /// Whether it has a line end, as the last line of a file that was cut short would not.
    pub fn is_ended(&self) -> bool {
        matches!(self.bytes.last(), Some(b'\r' | b'\n'))
    }
}

/// Refuses what could not be decoded, which would be stored as keys that nobody can type.
#[inline]
pub fn utf8<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<&'a str> {
    str::from_utf8(bytes).ok().with_context(|| {
        let name = encoding.name();
        format!("this is not {name}; name the file's encoding, as in --encoding windows-1252")
    })
}

pub fn too_long(what: &str, limit: usize) -> String {
    format!("the {what} is too long, as the limit is {} bytes", units::count(limit as u64))
}
