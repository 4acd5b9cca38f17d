//! `sievedb get`

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use serde_json::json;

use crate::args::{Reporting, Spelling};
use crate::outcome::Outcome;
use crate::store::Target;
use crate::{json, output};

/// Print a key's value
///
/// A terminal gets the value escaped. A pipe or a file gets its exact bytes and a line feed.
/// The exit status is 1 if the key is absent.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb get db ada@example.org
  sievedb get db --keyspace images logo --raw > logo.png
  sievedb get db --hex 00ff")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to look up
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// Add no line feed
    #[arg(long, conflicts_with = "json")]
    raw: bool,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let key = args.spelling.parse(&args.key)?;
    let value = args.target.read()?.1.get(&key)?;
    let mut out = io::stdout();
    if args.reporting.json {
        let mut entry = json!({});
        json::set_bytes(&mut entry, "key", &key, args.spelling.hex);
        match &value {
            Some(value) => json::set_bytes(&mut entry, "value", value, args.spelling.hex),
            None => entry["value"] = json!(null),
        }
        out.write_all(&json::to_line(&entry)?)?;
    } else if let Some(value) = &value {
        match args.spelling.hex || out.is_terminal() {
            true => out.write_all(args.spelling.show(value).as_bytes())?,
            false => out.write_all(value)?,
        }
        out.write_all(if args.raw { b"" } else { b"\n" })?;
    } else {
        output::note(format_args!("\"{}\" is absent", args.spelling.brief(&key)));
    }
    out.flush()?;
    Ok(Outcome::absent_if(value.is_none()))
}
