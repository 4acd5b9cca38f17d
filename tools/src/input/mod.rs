//! Reads keys and values from the files that people have, a row at a time.

mod detect;
mod json;
mod ldb;
mod lines;
mod options;
mod row;
mod source;
mod table;
mod text;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;
use sievedb::{MAX_KEY_LEN, MAX_VALUE_LEN};

use self::json::Json;
use self::ldb::Ldb;
use self::lines::KeyList;
pub use self::options::{Format, KeyOptions, Options, Purpose};
pub use self::row::Row;
use self::row::{Step, Tally};
use self::table::Table;
use self::text::Text;
use crate::args::Spelling;
use crate::interchange::MAX_LINE_LEN;
use crate::{output, units};

enum Reader {
    Table(Box<Table>),
    Json(Json),
    KeyList(KeyList),
    Scan(Spelling),
    Ldb(Ldb),
}

impl Reader {
    fn open(path: &Path, text: &mut Text, options: &Options) -> Result<Self> {
        let format = detect::format(path, text, options)?;
        let is_table = matches!(format, Format::Csv | Format::Tsv);
        ensure!(
            is_table || !options.keys.describes_table(),
            "--no-header, --header-line, --delimiter and --quotes are for CSV and TSV"
        );
        ensure!(
            is_table || format == Format::Json || !options.names_columns(),
            "this format has no columns to name"
        );
        Ok(match format {
            Format::Csv | Format::Tsv => Self::Table(Box::new(Table::open(text, format, options)?)),
            Format::Json => Self::Json(Json::open(text, options.wanted())?),
            Format::Lines => Self::KeyList(KeyList::new(options)),
            Format::Scan => Self::Scan(options.spelling),
            Format::Ldb => Self::Ldb(Ldb::default()),
        })
    }

    #[inline]
    fn read(&mut self, text: &mut Text, row: &mut Row) -> Result<Step> {
        row.clear();
        let step = match self {
            Self::Table(table) => table.read(text, row)?,
            Self::Json(json) => json.read(text, row)?,
            Self::KeyList(list) => list.read(text, row)?,
            Self::Ldb(ldb) => ldb.read(text, row)?,
            Self::Scan(spelling) => text.next_line(MAX_LINE_LEN)?.map_or(Step::End, |line| {
                line.text().and_then(|line| lines::parse_scan(line, *spelling, row)).into()
            }),
        };
        let Step::Row = step else { return Ok(step) };
        let key = check_len("key", &row.key, MAX_KEY_LEN);
        Ok(key.and_then(|()| check_len("value", &row.value, MAX_VALUE_LEN)).into())
    }

    /// What was read in a way that the user may not expect.
    fn remarks(&self) -> Vec<String> {
        match self {
            Self::Table(table) => table.remarks(),
            Self::KeyList(list) => list.remarks(),
            Self::Ldb(ldb) => ldb.remarks(),
            Self::Json(_) | Self::Scan(_) => Vec::new(),
        }
    }
}

fn check_len(what: &str, bytes: &[u8], limit: usize) -> Result<()> {
    let (len, count) = (bytes.len(), |len| units::count(len as u64));
    ensure!(len <= limit, "the {what} has {} bytes, and the limit is {}", count(len), count(limit));
    Ok(())
}

/// Whether a key has a no-break space or a separate accent. It then looks the same as the key that
/// a person would type, but has other bytes.
#[inline]
fn is_lookalike(key: &[u8]) -> bool {
    let is_odd = |c| matches!(c, '\u{a0}' | '\u{300}'..='\u{36f}');
    !key.is_ascii() && str::from_utf8(key).is_ok_and(|key| key.contains(is_odd))
}

/// An open file of rows. Dropping it prints notes on what was skipped, trimmed or filled in.
pub struct Input {
    name: String,
    text: Text,
    reader: Reader,
    /// The first row, read ahead so that a wrong field's name shows before any work starts.
    first: Option<Row>,
    skips_bad: bool,
    skipped: u64,
    /// The rows for which [`is_lookalike`] holds. `None` if the keys are given in hexadecimal.
    lookalikes: Option<Tally>,
}

impl Input {
    /// Opens `path`, or standard input for `-`, and finds its header if it needs one.
    pub fn open(path: &Path, options: &Options) -> Result<Self> {
        let name = if path.as_os_str() == "-" {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let mut text =
            Text::open(path, options.keys.encoding).context(format!("cannot read {name}"))?;
        let reader = Reader::open(path, &mut text, options).context(name.clone())?;
        let is_text = !options.spelling.hex && !matches!(reader, Reader::Ldb(_));
        let lookalikes = is_text.then(Tally::default);
        let skips_bad = options.keys.skip_bad;
        let mut input = Self { name, text, reader, first: None, skips_bad, skipped: 0, lookalikes };
        let mut row = Row::default();
        input.first = input.read_any(&mut row)?.then_some(row);
        // A wrong column makes every row bad, and that is no success.
        ensure!(input.first.is_some() || input.skipped == 0, "{}: every row is bad", input.name);
        Ok(input)
    }

    /// The keys on standard input, one a line.
    pub fn listed_keys(spelling: Spelling, verbatim: bool) -> Result<Self> {
        let keys = KeyOptions { verbatim, ..KeyOptions::default() };
        let (format, purpose) = (Some(Format::Lines), Purpose::ExactKeys);
        Self::open("-".as_ref(), &Options { keys, value: None, format, spelling, purpose })
    }

    /// The format, in words.
    pub fn format(&self) -> &'static str {
        match &self.reader {
            Reader::Table(table) => table.format(),
            Reader::Json(json) => json.format(),
            Reader::KeyList(_) => "one key a line",
            Reader::Scan(_) => "a scan",
            Reader::Ldb(_) => "an ldb dump",
        }
    }

    pub fn header_line(&self) -> Option<u64> {
        if let Reader::Table(table) = &self.reader { table.header_line() } else { None }
    }

    /// The bar that follows the reading.
    pub fn progress(&self) -> ProgressBar {
        self.text.progress.clone()
    }

    /// The line on which the last row started, counting from 1.
    pub fn row_line(&self) -> u64 {
        self.text.row_line
    }

    /// The file's name and that line, for a message.
    pub fn place(&self) -> String {
        format!("{}, line {}", self.name, self.row_line())
    }

    /// How many bad rows were skipped.
    pub fn skipped(&self) -> u64 {
        self.skipped
    }

    /// Whether the next read may have to wait for whoever writes the input.
    pub fn may_wait(&self) -> bool {
        memchr::memchr(self.text.newline, self.text.rest()).is_none()
    }

    /// Reads the next entry, or returns false at the end. Errors name the line.
    pub fn read(&mut self, row: &mut Row) -> Result<bool> {
        while self.read_any(row)? {
            if row.settings.is_none() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Like [`Self::read`], but also gives the rows that declare an export's keyspaces.
    pub fn read_any(&mut self, row: &mut Row) -> Result<bool> {
        if let Some(first) = self.first.take() {
            *row = first;
            return Ok(true);
        }
        loop {
            match self.reader.read(&mut self.text, row).with_context(|| self.place())? {
                Step::Row => {
                    if let Some(tally) = self.lookalikes.as_mut().filter(|_| is_lookalike(&row.key))
                    {
                        tally.add(self.text.row_line);
                    }
                    return Ok(true);
                }
                Step::End => return Ok(false),
                Step::Bad(error) if self.skips_bad => {
                    self.skipped += 1;
                    self.note(&format!("skipped {}: {error:#}", self.place()));
                }
                Step::Bad(error) => return Err(error.context(self.place())),
            }
        }
    }

    fn note(&self, message: &str) {
        self.text.progress.suspend(|| output::note(message));
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        let lookalikes = self.lookalikes.take().unwrap_or_default().remark(
            "had a no-break space or a separate accent in the key, which a typed key may not match",
        );
        for remark in self.reader.remarks().into_iter().chain(lookalikes) {
            self.note(&format!("{}: {remark}", self.name));
        }
    }
}
