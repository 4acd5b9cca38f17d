//! Splits one row into cells.
//!
//! `csv_core` does the parsing, but it accepts anything: a stray quote makes one cell of all the
//! rows up to the next. So each quoted cell is checked against the bytes that it came from.

use anyhow::{Result, ensure};
use csv_core::{ReadFieldResult, ReaderBuilder, Terminator};

use crate::input::options::Quotes;
use crate::input::text::{Text, too_long};
use crate::interchange::MAX_ROW_LEN;
use crate::memory;

const MAX_CELLS: usize = 1 << 20;

/// How much more room the parser gets when a quoted cell has filled all that there was.
const GROWTH: usize = 64 << 10;

pub struct Cell {
    /// Where it ends in [`Splitter::bytes`].
    end: usize,
    pub is_quoted: bool,
}

/// Where a row ends in the text. A row with a fault ends with its first line, so that the rows
/// that a stray quote took in can still be read.
pub struct Split {
    pub end: usize,
    pub fault: Option<&'static str>,
}

pub struct Splitter {
    parser: csv_core::Reader,
    pub delimiter: u8,
    quotes: Quotes,
    bytes: Vec<u8>,
    pub cells: Vec<Cell>,
}

impl Splitter {
    pub fn new(delimiter: u8, newline: u8, quotes: Quotes) -> Self {
        let parser = ReaderBuilder::new()
            .delimiter(delimiter)
            .terminator(Terminator::Any(newline))
            .quoting(quotes == Quotes::Strip)
            .build();
        Self { parser, delimiter, quotes, bytes: vec![0; 4096], cells: Vec::new() }
    }

    #[inline]
    pub fn cell(&self, column: usize) -> &[u8] {
        let start = column.checked_sub(1).map_or(0, |before| self.cells[before].end);
        &self.bytes[start..self.cells[column].end]
    }

    pub fn all(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.cells.len()).map(|column| self.cell(column))
    }

    /// How many cells hold more than spaces.
    pub fn filled(&self) -> usize {
        self.all().filter(|cell| !cell.trim_ascii().is_empty()).count()
    }

    /// Whether a quote is left in any of the cells that were quoted, or in any that were not.
    pub fn has_inner_quote(&self, is_quoted: bool) -> bool {
        let mut all = self.cells.iter().zip(self.all());
        all.any(|(cell, bytes)| cell.is_quoted == is_quoted && bytes.contains(&b'"'))
    }

    pub fn names(&self) -> Vec<String> {
        self.all().map(|cell| String::from_utf8_lossy(cell).trim().into()).collect()
    }

    /// Splits the row at `start`, where the text must not have ended. It consumes nothing.
    pub fn split(&mut self, text: &mut Text, start: usize) -> Result<Split> {
        self.cells.clear();
        if text.byte(start)? == Some(text.newline) {
            return Ok(Split { end: start + 1, fault: None });
        }
        let end = text.line_end(start, MAX_ROW_LEN)?;
        ensure!(end - start < MAX_ROW_LEN, too_long("row", MAX_ROW_LEN));
        let line = &text.rest()[start..end];
        if line.len() < MAX_CELLS && memchr::memchr(b'"', line).is_none() {
            self.grow(line.len())?;
            self.split_plain(line.strip_suffix(&[text.newline]).unwrap_or(line));
            return Ok(Split { end, fault: None });
        }
        // An empty line first keeps the parser from dropping what looks like a byte-order mark.
        self.parser.reset();
        self.parser.read_field(&[text.newline], &mut self.bytes);
        let mut at = start;
        loop {
            ensure!(self.cells.len() < MAX_CELLS, "the row has over a million cells");
            match self.read_cell(text, &mut at, start + MAX_ROW_LEN)? {
                Ok(true) => return Ok(Split { end: at, fault: None }),
                Ok(false) => {}
                Err(fault) => return Ok(Split { end, fault: Some(fault) }),
            }
        }
    }

    /// Makes room for cells of `len` bytes in all.
    #[inline]
    fn grow(&mut self, len: usize) -> Result<()> {
        if let Some(more) = len.checked_sub(self.bytes.len()) {
            memory::reserve(&mut self.bytes, more)?;
            self.bytes.resize(len, 0);
        }
        Ok(())
    }

    /// Most lines have no quote, and so need no parser. This is three times as fast.
    #[inline]
    fn split_plain(&mut self, line: &[u8]) {
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let (mut from, mut end) = (0, 0);
        for to in memchr::memchr_iter(self.delimiter, line).chain([line.len()]) {
            self.bytes[end..][..to - from].copy_from_slice(&line[from..to]);
            (from, end) = (to + 1, end + to - from);
            self.cells.push(Cell { end, is_quoted: false });
        }
    }

    /// Reads the cell at `at`, and moves past it. Returns whether it was the last, or its fault.
    #[inline]
    fn read_cell(
        &mut self,
        text: &mut Text,
        at: &mut usize,
        limit: usize,
    ) -> Result<Result<bool, &'static str>> {
        let quote = self.opening_quote(text, *at, limit)?;
        *at = quote.unwrap_or(*at);
        let start = self.cells.last().map_or(0, |cell| cell.end);
        let (mut end, newline) = (start, [text.newline]);
        let (is_last, raw_end) = loop {
            let has_ended = text.byte(*at)?.is_none();
            let input = if has_ended { &newline } else { &text.rest()[*at..] };
            let (result, read, written) = self.parser.read_field(input, &mut self.bytes[end..]);
            *at += if has_ended { 0 } else { read };
            end += written;
            match result {
                _ if *at > limit => return Ok(Err("a quote is not closed within 64 MiB")),
                ReadFieldResult::Field { record_end } => {
                    break (record_end, *at - usize::from(!has_ended));
                }
                ReadFieldResult::OutputFull => self.grow(end + GROWTH)?,
                _ if has_ended => return Ok(Err("a quote is never closed")),
                _ => {}
            }
        };
        if let Some(quote) = quote {
            // Spaces or a carriage return may follow the closing quote. The parser copied them.
            let raw = text.rest()[quote..raw_end].trim_ascii_end();
            end -= raw_end - quote - raw.len();
            let doubled = memchr::memchr_iter(b'"', &self.bytes[start..end]).count();
            if !raw.ends_with(b"\"") || raw.len() != end - start + doubled + 2 {
                return Ok(Err("a quoted cell has text after its closing quote"));
            }
        } else if is_last && self.bytes[start..end].ends_with(b"\r") {
            end -= 1;
        }
        self.cells.push(Cell { end, is_quoted: quote.is_some() });
        Ok(Ok(is_last))
    }

    /// Where the quote is, if the cell at `at` starts with one. People type a space before it.
    #[inline]
    fn opening_quote(&self, text: &mut Text, mut at: usize, limit: usize) -> Result<Option<usize>> {
        if self.quotes == Quotes::Keep {
            return Ok(None);
        }
        while !self.delimiter.is_ascii_whitespace() && at < limit && text.byte(at)? == Some(b' ') {
            at += 1;
        }
        Ok((text.byte(at)? == Some(b'"')).then_some(at))
    }
}
