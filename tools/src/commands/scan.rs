//! `sievedb scan`

use std::path::PathBuf;

use anyhow::{Result, ensure};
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
    limit: Option<u64>,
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

    fn push_entry(&self, line: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        match (self.reporting.json, self.keys_only) {
            (true, false) => json::push_entry(line, key, value, self.spelling.hex),
            (true, true) => json::push_key(line, key, self.spelling.hex),
            (false, false) => self.spelling.push_entry(line, key, value),
            (false, true) => self.spelling.push_listed(line, key),
        }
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
    let (mut cursor, mut lines) = (entries.into_cursor(), Lines::default());
    for printed in 0..args.limit.unwrap_or(u64::MAX) {
        let entry = if args.reverse { cursor.prev()? } else { cursor.next()? };
        let Some((key, value)) = entry else {
            if printed == 0 && may_be_numbers {
                filter_file::note_unknown_key_type();
            }
            break;
        };
        lines.push(|line| args.push_entry(line, key, value))?;
    }
    lines.finish()?;
    Ok(Outcome::Done)
}
