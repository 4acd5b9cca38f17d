//! `sievedb delete`

use std::ffi::OsString;

use anyhow::{Result, ensure};

use crate::args::Spelling;
use crate::outcome::Outcome;
use crate::store::Target;

/// Remove a key, or a range of keys
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb delete db ada
  sievedb delete db log/2024 --to log/2025"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to remove. It is no error if it is absent
    key: OsString,
    /// Remove every key from KEY up to this one, which stays
    #[arg(long, value_name = "END")]
    to: Option<OsString>,
    #[command(flatten)]
    spelling: Spelling,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let key = args.spelling.parse(&args.key)?;
    let end = args.spelling.parse_option(&args.to)?;
    ensure!(end.as_ref().is_none_or(|end| key < *end), "--to must come after KEY");
    let (db, keyspace) = args.target.write()?;
    match end {
        Some(end) => keyspace.remove_range(&key..&end)?,
        None => keyspace.remove(key)?,
    }
    db.close()?;
    Ok(Outcome::Done)
}
