//! A row, and how every format finds its columns and takes their cells.

use std::time::SystemTime;

use anyhow::{Error, Result, ensure};

use crate::args::Spelling;
use crate::escape;
use crate::settings::Settings;

/// One row. Readers reuse its buffers.
#[derive(Default)]
pub struct Row {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    /// The keyspace, if an export names one.
    pub keyspace: Option<String>,
    pub expires: Option<SystemTime>,
    /// If there are any, the row is no entry: it declares a keyspace with these settings.
    pub settings: Option<Settings>,
}

impl Row {
    pub fn clear(&mut self) {
        self.key.clear();
        self.value.clear();
        (self.keyspace, self.expires, self.settings) = (None, None, None);
    }
}

/// What a reader met next. A fault that it cannot read past is an `Err` around this.
pub enum Step {
    Row,
    /// A row that cannot be stored. The reader has moved past it.
    Bad(Error),
    End,
}

impl From<Result<()>> for Step {
    #[inline]
    fn from(parsed: Result<()>) -> Self {
        parsed.map_or_else(Self::Bad, |()| Self::Row)
    }
}

/// The columns to take.
pub struct Wanted {
    /// The key's parts. There is at least one.
    pub keys: Vec<String>,
    pub separator: String,
    pub value: Value,
    /// Whether the user named no column, so that the file may be an export.
    pub is_default: bool,
    pub spelling: Spelling,
}

pub enum Value {
    /// Only keys are needed.
    Nothing,
    WholeRow,
    Column(String),
    /// This column if there is one, or else the whole row.
    ColumnOrRow(String),
}

impl Wanted {
    /// Appends part number `part` of a key.
    #[inline]
    pub fn push_key(&self, key: &mut Vec<u8>, part: usize, cell: &str, hex: bool) -> Result<()> {
        let start = key.len();
        push_cell(key, cell, Spelling { hex: hex || self.spelling.hex })?;
        if part + 1 < self.keys.len() {
            // Otherwise the parts "a/b" and "c" would make the same key as "a" and "b/c".
            let (separator, end) = (self.separator.as_bytes(), key.len() - start);
            key.extend_from_slice(separator);
            ensure!(
                separator.is_empty() || memchr::memmem::find(&key[start..], separator) == Some(end),
                "\"{}\" has the \"{}\" that joins the key's parts; choose another with --separator",
                escape::brief(cell),
                escape::text(separator),
            );
        }
        Ok(())
    }
}

/// Whether a column's name is the wanted one, but for letter case and spaces around it.
pub fn same_name(name: &str, wanted: &str) -> bool {
    let lower = |name| str::chars(name).flat_map(char::to_lowercase);
    lower(name.trim()).eq(lower(wanted))
}

/// Names for a message: `"id", "name"`.
pub fn list_names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quote = |name: &str| format!("\"{}\"", escape::brief(name.trim()));
    let names: Vec<_> = names.into_iter().take(40).map(|name| quote(name.as_ref())).collect();
    if names.is_empty() { "none".into() } else { names.join(", ") }
}

/// Appends a cell's bytes to a key or a value.
#[inline]
pub fn push_cell(target: &mut Vec<u8>, cell: &str, spelling: Spelling) -> Result<()> {
    match spelling.hex {
        true => target.extend(spelling.decode(cell.trim().as_bytes())?),
        false => target.extend_from_slice(cell.as_bytes()),
    }
    Ok(())
}

/// Rows that were read in a way that the user should hear of, once.
#[derive(Default)]
pub struct Tally {
    rows: u64,
    first_line: u64,
}

impl Tally {
    pub fn add(&mut self, line: u64) {
        self.first_line = if self.rows == 0 { line } else { self.first_line };
        self.rows += 1;
    }

    /// `2 rows, from line 7 on, WHAT`, if there were any.
    pub fn remark(&self, what: &str) -> Option<String> {
        match (self.rows, self.first_line) {
            (0, _) => None,
            (1, line) => Some(format!("line {line} {what}")),
            (rows, line) => {
                Some(format!("{} rows, from line {line} on, {what}", crate::units::count(rows)))
            }
        }
    }
}
