//! CSV and its relatives.

mod columns;
mod header;
mod split;

use anyhow::{Result, anyhow, bail, ensure};

use self::columns::Columns;
use self::header::Header;
pub use self::header::{DELIMITERS, has_key_column};
use self::split::{Split, Splitter};
use super::options::{Format, Options, Quotes};
use super::row::{Row, Step, Tally, same_name};
use super::text::{Text, utf8};
use crate::units;

/// How many rows below the header may turn out to be the true header.
const RIVAL_ROWS: u64 = 20;

pub struct Table {
    header: Header,
    columns: Columns,
    splitter: Splitter,
    /// Whether it is known what quotes mean. Spreadsheets wrap cells of TSV in them, but most
    /// programs do not, so there the first row with a quote has to show it.
    knows_quotes: bool,
    /// Whether the header was found, rather than given by its line.
    is_header_found: bool,
    rows: u64,
    short: Tally,
    /// The line of the latest row, if its first cell says that it is a sum of the others.
    total: Option<u64>,
    /// The line of the first row, if the file has no header and that row looks like a title.
    title: Option<u64>,
    /// The line of the first row, if there is no header and that row ends in a delimiter. Without
    /// the empty cell after it, the second cell might have been the value.
    trailing_delimiter: Option<u64>,
}

impl Table {
    /// Reads `text` up to the end of its header.
    pub fn open(text: &mut Text, format: Format, options: &Options) -> Result<Self> {
        let wanted = options.wanted();
        let header = header::read(text, format, options, &wanted.keys[0])?;
        let usual = if header.delimiter == b'\t' { header.quotes } else { Some(Quotes::Strip) };
        let quotes = options.keys.quotes.or(usual);
        Ok(Self {
            columns: Columns::choose(&header, wanted)?,
            splitter: Splitter::new(
                header.delimiter,
                text.newline,
                quotes.unwrap_or(Quotes::Strip),
            ),
            knows_quotes: quotes.is_some(),
            is_header_found: header.line.is_some() && options.keys.header_line.is_none(),
            header,
            rows: 0,
            short: Tally::default(),
            total: None,
            title: None,
            trailing_delimiter: None,
        })
    }

    pub fn format(&self) -> &'static str {
        match self.header.delimiter {
            b';' => "CSV with semicolons",
            b'\t' => "TSV",
            b'|' => "CSV with bars",
            _ => "CSV",
        }
    }

    pub fn header_line(&self) -> Option<u64> {
        self.header.line
    }

    pub fn remarks(&self) -> Vec<String> {
        let titles = self.header.line.filter(|_| self.header.titles > 0).map(|line| {
            let titles = units::counted(self.header.titles as u64, "line");
            format!("line {line} is the header; skipped {titles} above it")
        });
        let short = self.short.remark("left out the last cells, which were taken as empty");
        let total =
            self.total.map(|line| format!("line {line} looks like a total, but was read as a row"));
        let title =
            self.title.map(|line| format!("line {line} looks like a title, but was read as a row"));
        let trailing = self.trailing_delimiter.map(|line| {
            format!("line {line} ends in an empty cell, so values are whole rows; --value 2 takes one cell")
        });
        [titles, title, trailing, short, total].into_iter().flatten().collect()
    }

    pub fn read(&mut self, text: &mut Text, row: &mut Row) -> Result<Step> {
        let mut follows_gap = false;
        while text.byte(0)?.is_some() {
            text.row_line = text.line;
            let Split { end, fault } = self.split(text)?;
            text.consume(end);
            if let Some(fault) = fault {
                return Ok(Step::Bad(anyhow!("{fault}; if quotes are text, give --quotes keep")));
            }
            if self.splitter.all().any(|cell| !cell.trim_ascii().is_empty()) {
                self.rows += 1;
                self.check_is_no_header(follows_gap, text.row_line)?;
                return Ok(self.take(text, row).into());
            }
            follows_gap = true;
        }
        Ok(Step::End)
    }

    fn split(&mut self, text: &mut Text) -> Result<Split> {
        let split = self.splitter.split(text, 0)?;
        if self.knows_quotes || memchr::memchr(b'"', &text.rest()[..split.end]).is_none() {
            return Ok(split);
        }
        self.knows_quotes = true;
        if split.fault.is_none() && self.proves_wrapping(&text.rest()[..split.end], text.newline)? {
            return Ok(split);
        }
        self.splitter = Splitter::new(self.header.delimiter, text.newline, Quotes::Keep);
        self.splitter.split(text, 0)
    }

    /// Whether the row that was just split from `raw` shows that quotes wrap cells, or that they
    /// are text. It is an error if it could be either.
    fn proves_wrapping(&self, raw: &[u8], newline: u8) -> Result<bool> {
        let (cells, width) = (&self.splitter, self.header.cells);
        let mut lines = raw.split(|&byte| byte == newline).filter(|it| !it.trim_ascii().is_empty());
        let is_one_line = lines.clone().count() == 1;
        let fits_as_text = lines.all(|line| line.split(|&byte| byte == b'\t').count() == width);
        let fits_as_wrapped = cells.cells.len() == width;
        Ok(match () {
            // A program that wraps cells wraps every cell that has a quote, and doubles that quote.
            _ if cells.has_inner_quote(false) => false,
            _ if cells.has_inner_quote(true) && is_one_line => true,
            _ if fits_as_text != fits_as_wrapped => fits_as_wrapped,
            _ => bail!(
                "the quotes may be a part of the text, or a spreadsheet may have put them around \
                 it; give --quotes keep or --quotes strip"
            ),
        })
    }

    /// A note above a table may name the key's column too, as `Sorted by:,Country` does. The true
    /// header then comes after an empty line, or at once and with the name in another column.
    fn check_is_no_header(&self, follows_gap: bool, line: u64) -> Result<()> {
        if !self.is_header_found || self.rows > RIVAL_ROWS {
            return Ok(());
        }
        let Some(((key_column, key), first)) = self.columns.key().zip(self.header.line) else {
            return Ok(());
        };
        let is_key = |cell| str::from_utf8(cell).is_ok_and(|cell| same_name(cell, key));
        let named = self.splitter.all().position(is_key);
        ensure!(
            !named.is_some_and(|column| follows_gap || (self.rows == 1 && column != key_column)),
            "both this line and line {first} have \"{key}\", so either may be the header; give \
             --header-line {line} or --header-line {first}"
        );
        Ok(())
    }

    fn take(&mut self, text: &Text, row: &mut Row) -> Result<()> {
        let (cells, width) = (&self.splitter, self.header.names.len());
        let count = cells.cells.len();
        // A line with no delimiter at all is a footnote or a broken row, not a short one.
        ensure!(
            count >= width.min(2) && cells.all().skip(width).all(|it| it.trim_ascii().is_empty()),
            "the row has {}, and the {} has {width}",
            units::counted(count as u64, "cell"),
            if self.header.line.is_some() { "header" } else { "first row" },
        );
        let cell = |column: usize| match cells.cells.get(column) {
            None => Ok(""),
            Some(cell) => match cells.cell(column) {
                [b' ', rest @ ..] if self.header.is_spaced && column > 0 && !cell.is_quoted => {
                    utf8(rest, text.encoding())
                }
                bytes => utf8(bytes, text.encoding()),
            },
        };
        self.columns.take(cell, row)?;
        let is_total = |name: &&str| cells.cell(0).eq_ignore_ascii_case(name.as_bytes());
        self.total =
            ["total", "totals", "grand total"].iter().any(is_total).then_some(text.row_line);
        if self.rows == 1 && self.header.line.is_none() && width > 1 {
            if cells.filled() == 1 {
                self.title = Some(text.row_line);
            } else if self.columns.falls_back_to_row() && cells.all().skip(2).all(<[u8]>::is_empty)
            {
                self.trailing_delimiter = Some(text.row_line);
            }
        }
        if count < width {
            self.short.add(text.row_line);
        }
        Ok(())
    }
}
