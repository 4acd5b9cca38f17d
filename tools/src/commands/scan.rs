//! `sievedb scan`

use std::ffi::OsString;
use std::ops::Bound;

use anyhow::Result;
use sievedb::{Iter, Keyspace};

use super::Outcome;
use crate::args::{Reporting, Spelling};
use crate::json;
use crate::output::Lines;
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
  sievedb scan db --json | jq -r .value"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// Only keys that start with this
    #[arg(long)]
    prefix: Option<OsString>,
    /// Only this key and later ones
    #[arg(long, value_name = "KEY")]
    from: Option<OsString>,
    /// Only keys before this one
    #[arg(long, value_name = "KEY")]
    to: Option<OsString>,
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
    /// The entries that all of `--prefix`, `--from` and `--to` allow.
    fn entries(&self, keyspace: &Keyspace) -> Result<Iter> {
        let prefix = self.spelling.parse_option(&self.prefix)?.unwrap_or_default();
        let from = self.spelling.parse_option(&self.from)?;
        let to = self.spelling.parse_option(&self.to)?;
        if from.is_none() && to.is_none() {
            // Unlike a range, this can use prefix filters.
            return Ok(keyspace.prefix(prefix));
        }
        let end = to.into_iter().chain(prefix_end(&prefix)).min();
        let start = from.unwrap_or_default().max(prefix);
        Ok(keyspace.range((Bound::Included(start), end.map_or(Bound::Unbounded, Bound::Excluded))))
    }

    fn push_entry(&self, line: &mut Vec<u8>, key: &[u8], value: &[u8]) {
        match (self.reporting.json, self.keys_only) {
            (true, false) => json::push_entry(line, key, value, self.spelling.hex),
            (true, true) => {
                line.push(b'{');
                json::push_bytes(line, "key", key, self.spelling.hex);
                line.push(b'}');
            }
            (false, false) => {
                self.spelling.push(line, key);
                line.push(b'\t');
                self.spelling.push(line, value);
            }
            (false, true) => self.spelling.push(line, key),
        }
    }
}

/// The first key after all that start with `prefix`, if there is one.
fn prefix_end(prefix: &[u8]) -> Option<Vec<u8>> {
    let last = prefix.iter().rposition(|&byte| byte != u8::MAX)?;
    Some([&prefix[..last], &[prefix[last] + 1]].concat())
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
