//! `sievedb export`

use std::io::{self, IsTerminal};

use anyhow::Result;

use crate::args::Spelling;
use crate::outcome::Outcome;
use crate::output::{self, Lines};
use crate::store::{DEFAULT_KEYSPACE, Target};
use crate::{json, progress};

/// Print a keyspace as JSON Lines, which `load` reads back byte for byte
///
/// Each line has "key" and "value", or "key_hex" and "value_hex" for bytes that are not UTF-8.
/// Times of expiry are not exported; `backup` keeps them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb export db > db.jsonl
  sievedb export db --keyspace users | sievedb load other-db -")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    spelling: Spelling,
    /// The output is JSON with or without this
    #[arg(long, hide = true)]
    json: bool,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (db, keyspace) = args.target.read()?;
    let mut others = db.keyspace_names()?;
    others.retain(|name| name != DEFAULT_KEYSPACE);
    if args.target.keyspace == DEFAULT_KEYSPACE && !others.is_empty() {
        output::note(format_args!("other keyspaces need --keyspace: {}", others.join(", ")));
    }
    let _spinner = (!io::stdout().is_terminal()).then(|| progress::spinner("exporting"));
    let mut cursor = keyspace.cursor();
    let mut lines = Lines::default();
    while let Some((key, value)) = cursor.next()? {
        lines.push(|line| json::push_entry(line, key, value, args.spelling.hex))?;
    }
    lines.finish()?;
    Ok(Outcome::Done)
}
