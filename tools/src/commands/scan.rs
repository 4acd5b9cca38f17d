//! `sievedb scan`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use sievedb::Iter;
use sievedb::filter::Filter;

use crate::args::{Reporting, Spelling};
use crate::filter_file::{self, FilterFile, FilterReader};
use crate::json;
use crate::outcome::Outcome;
use crate::output::Lines;
use crate::selection::Selection;
use crate::store::Target;

/// Print entries in key order, one a line
///
/// A tab parts key from value. Tabs, line feeds and other control bytes within them are escaped,
/// and `load --format scan` reads that back.
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb scan db --prefix user/ --limit 10
  sievedb scan db --from 2024-01 --to 2024-07 --reverse
  sievedb scan orders --filter customers.bloom
  sievedb scan db --json | jq -r .value"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    /// Only keys that pass this filter, as made by `sievedb filter build`
    #[arg(long, value_name = "FILE")]
    filter: Option<PathBuf>,
    #[command(flatten)]
    reader: FilterReader,
    /// Start from the last key
    #[arg(long)]
    reverse: bool,
    /// Stop after N entries
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Leave out the values
    #[arg(long)]
    keys_only: bool,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

impl Args {
    fn filter(&self) -> Result<Option<FilterFile>> {
        let Some(path) = &self.filter else {
            ensure!(!self.reader.has_format(), "--format is that of a --filter, and there is none");
            return Ok(None);
        };
        let file = self.reader.read(path)?;
        file.check_holds_bytes(path).map(|()| Some(file))
    }

    /// Prints the entries, and returns whether there were any.
    fn print_entries(&self, entries: Iter, lines: &mut Lines) -> Result<bool> {
        let (mut cursor, mut has_printed) = (entries.into_cursor(), false);
        for _ in 0..self.limit.unwrap_or(usize::MAX) {
            let entry = if self.reverse { cursor.prev()? } else { cursor.next()? };
            let Some((key, value)) = entry else { break };
            lines.push(|line| match self.reporting.json {
                true => json::push_entry(line, key, value, self.spelling.hex),
                false => self.spelling.push_entry(line, key, value),
            })?;
            has_printed = true;
        }
        Ok(has_printed)
    }

    /// Like [`Self::print_entries`], but it reads no large value.
    fn print_keys(&self, entries: Iter, lines: &mut Lines) -> Result<bool> {
        let (mut keys, mut has_printed) = (entries.keys(), false);
        let next = || if self.reverse { keys.next_back() } else { keys.next() };
        for key in std::iter::from_fn(next).take(self.limit.unwrap_or(usize::MAX)) {
            let key = key?;
            lines.push(|line| match self.reporting.json {
                true => json::push_key(line, &key, self.spelling.hex),
                false => self.spelling.push_listed(line, &key),
            })?;
            has_printed = true;
        }
        Ok(has_printed)
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (_db, keyspace) = args.target.scan()?;
    let (mut entries, mut may_be_numbers) =
        (args.selection.entries(&keyspace, args.spelling)?, false);
    if let Some(FilterFile { filter, .. }) = args.filter()? {
        may_be_numbers = filter.shape().key_type().is_none();
        entries = entries.matching(filter);
    }
    let mut lines = Lines::default();
    let has_printed = match args.keys_only {
        true => args.print_keys(entries, &mut lines)?,
        false => args.print_entries(entries, &mut lines)?,
    };
    if !has_printed && may_be_numbers && args.limit != Some(0) {
        filter_file::note_unknown_key_type();
    }
    lines.finish()?;
    Ok(Outcome::Done)
}
