//! The formats that have one entry a line and no header: a list of keys, and what `scan` prints.

use anyhow::{Context, Result, ensure};
use sievedb::MAX_KEY_LEN;

use super::options::{Options, Purpose};
use super::row::{Row, Step, Tally, push_cell};
use super::table;
use super::text::Text;
use crate::args::Spelling;
use crate::escape;
use crate::exact::{self, Place};

/// Room for the longest key with every byte escaped.
const MAX_KEY_LINE_LEN: usize = 8 * (MAX_KEY_LEN + 1);

/// A header among this many first lines shows that the file is a table under a title.
const TITLE_LINES: u64 = 20;

/// One key a line.
pub struct KeyList {
    spelling: Spelling,
    trims: bool,
    unescapes: bool,
    /// Set if the file was only guessed to be a list. It is the option that names the format.
    format_option: Option<&'static str>,
    trimmed: Tally,
    unescaped: Tally,
}

impl KeyList {
    pub fn new(options: &Options) -> Self {
        Self {
            spelling: options.spelling,
            trims: !options.keys.verbatim && options.purpose != Purpose::ExactKeys,
            unescapes: !options.keys.verbatim,
            format_option: options.format.is_none().then(|| options.format_option()),
            trimmed: Tally::default(),
            unescaped: Tally::default(),
        }
    }

    pub fn read(&mut self, text: &mut Text, row: &mut Row) -> Result<Step> {
        let Some(line) = text.next_line(MAX_KEY_LINE_LEN)? else { return Ok(Step::End) };
        let whole = match line.text() {
            Ok(whole) => whole,
            Err(error) => return Ok(Step::Bad(error)),
        };
        let key = if self.trims { whole.trim_end_matches(' ') } else { whole };
        let was_trimmed = key.len() < whole.len() && !self.spelling.hex;
        let unescaped = self.unescapes.then(|| exact::read(key, Place::Line)).flatten();
        let pushed = push_cell(&mut row.key, key, self.spelling);
        if let Some(option) = self.format_option.filter(|_| text.row_line <= TITLE_LINES) {
            ensure!(
                !table::has_key_column(&row.key),
                "this looks like a table's header; give {option} csv, or {option} lines"
            );
        }
        if was_trimmed {
            self.trimmed.add(text.row_line);
        }
        if let Some(bytes) = unescaped {
            self.unescaped.add(text.row_line);
            row.key = bytes;
        }
        Ok(pushed.into())
    }

    pub fn remarks(&self) -> Vec<String> {
        let remarks = [
            self.trimmed.remark("ended in spaces, which were dropped; --verbatim keeps them"),
            self.unescaped
                .remark(r"had escapes such as \xff, read as bytes; --verbatim keeps them"),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// Parses a line that `scan` printed: a key, a tab and a value, each escaped.
pub fn parse_scan(line: &str, spelling: Spelling, row: &mut Row) -> Result<()> {
    let (key, value) = line.split_once('\t').unwrap_or((line, ""));
    ensure!(!value.contains('\t'), "the line has several tabs, and `scan` prints one");
    for (target, text) in [(&mut row.key, key), (&mut row.value, value)] {
        *target = match spelling.hex {
            true => spelling.decode(text.as_bytes())?,
            false => {
                escape::parse(text).context("a backslash starts no escape that `scan` prints")?
            }
        };
    }
    Ok(())
}
