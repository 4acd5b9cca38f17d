//! `sievedb delete`

use std::ffi::OsString;

use anyhow::{Result, anyhow, ensure};

use crate::args::Spelling;
use crate::input::{Input, Row};
use crate::outcome::Outcome;
use crate::store::Target;
use crate::{output, units};

/// Remove a key, a list of keys, or a range
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb delete db ada
  sievedb delete db - < keys.txt
  sievedb delete db --prefix cache/
  sievedb delete db log/2024 --to log/2025"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to remove, or - for one key a line from standard input. It is no error if one is absent
    #[arg(required_unless_present = "prefix")]
    key: Option<OsString>,
    /// Remove every key from KEY up to this one, which stays
    #[arg(long, value_name = "END")]
    to: Option<OsString>,
    /// Remove every key that starts with this
    #[arg(long, conflicts_with_all = ["key", "to"])]
    prefix: Option<OsString>,
    /// Do not read \xNN in the keys on standard input as a byte
    #[arg(long)]
    verbatim: bool,
    #[command(flatten)]
    spelling: Spelling,
}

/// A batch of removals is committed at this size.
const BATCH_LEN: usize = 256 << 10;

fn delete_listed(args: &Args) -> Result<()> {
    let mut input = Input::listed_keys(args.spelling, args.verbatim)?;
    let (db, keyspace) = args.target.write()?;
    let (mut batch, mut row, mut keys) = (db.batch(), Row::default(), 0);
    let mut has_matched = false;
    let read = loop {
        match input.read(&mut row) {
            Ok(true) => batch.remove(&keyspace, &row.key),
            end => break end,
        }
        keys += 1;
        // A key in a damaged block can still be removed, so an error counts as a match.
        has_matched = has_matched || keyspace.contains_key(&row.key).unwrap_or(true);
        if batch.size() >= BATCH_LEN || input.may_wait() {
            std::mem::replace(&mut batch, db.batch()).commit()?;
        }
    };
    batch.commit()?;
    db.close()?;
    if keys > 0 && !has_matched {
        output::note("none of the keys was in the store; each whole line is taken as one key");
    }
    let keys = units::counted(keys, "key");
    read.map(drop)
        .map_err(|error| anyhow!("{error:#}. Removed the {keys} before it, and none after."))
}

pub fn run(args: &Args) -> Result<Outcome> {
    if args.key.as_ref().is_some_and(|key| key == "-") {
        ensure!(args.to.is_none(), "--to needs one KEY; the key \"-\" is --hex 2d");
        return delete_listed(args).map(|()| Outcome::Done);
    }
    let key = args.spelling.parse_option(&args.key)?.unwrap_or_default();
    let end = args.spelling.parse_option(&args.to)?;
    let prefix = args.spelling.parse_option(&args.prefix)?;
    ensure!(end.as_ref().is_none_or(|end| key < *end), "--to must come after KEY");
    // A shell variable that was never set must not empty the keyspace.
    ensure!(prefix.as_ref().is_none_or(|prefix| !prefix.is_empty()), "--prefix is empty");
    let (db, keyspace) = args.target.write()?;
    match (prefix, end) {
        (Some(prefix), _) => keyspace.remove_prefix(prefix)?,
        (None, Some(end)) => keyspace.remove_range(&key..&end)?,
        (None, None) => keyspace.remove(key)?,
    }
    db.close()?;
    Ok(Outcome::Done)
}
