//! `sievedb scan`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use sievedb::{Iter, Keyspace};

use crate::args::{Reporting, Spelling};
use crate::filter_file::Reading;
use crate::json;
use crate::outcome::Outcome;
use crate::output::Lines;
use crate::selection::Selection;
use crate::store::Target;

/// Print entries in key order, one a line
///
/// A tab parts key from value. Tabs, line feeds and other control bytes within them are escaped.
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
    reading: Reading,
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
    fn entries(&self, keyspace: &Keyspace) -> Result<Iter> {
        let entries = self.selection.entries(keyspace, self.spelling)?;
        let Some(path) = &self.filter else {
            ensure!(!self.reading.is_given(), "--format is that of a --filter, and there is none");
            return Ok(entries);
        };
        Ok(entries.matching(self.reading.read(path)?.filter))
    }

    fn push_entry(&self, line: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        match (self.reporting.json, self.keys_only) {
            (true, false) => json::push_entry(line, key, value, self.spelling.hex),
            (true, true) => json::push_key(line, key, self.spelling.hex),
            (false, false) => {
                self.spelling.push(line, key);
                line.push(b'\t');
                self.spelling.push(line, value);
            }
            (false, true) => self.spelling.push(line, key),
        }
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (_db, keyspace) = args.target.read()?;
    let mut cursor = args.entries(&keyspace)?.into_cursor();
    let mut lines = Lines::default();
    for _ in 0..args.limit.unwrap_or(u64::MAX) {
        let entry = if args.reverse { cursor.prev()? } else { cursor.next()? };
        let Some((key, value)) = entry else { break };
        lines.push(|line| args.push_entry(line, key, value))?;
    }
    lines.finish()?;
    Ok(Outcome::Done)
}
