//! `sievedb put`

use std::ffi::OsString;
use std::time::Duration;

use anyhow::Result;

use crate::args::Spelling;
use crate::outcome::Outcome;
use crate::store::{Settings, Target};

/// Store one value, creating the store if need be
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb put db ada 1815
  sievedb put db --keyspace codes ada 493817 --ttl 10m
  sievedb put db --hex 00ff cafe"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to write
    key: OsString,
    /// Its new value
    value: OsString,
    /// Let the key expire after this long, such as 90s or 7days
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    spelling: Spelling,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (key, value) = (args.spelling.parse(&args.key)?, args.spelling.parse(&args.value)?);
    let (db, keyspace) = args.target.create(&Settings::default())?;
    match args.ttl {
        Some(ttl) => keyspace.insert_with_ttl(key, value, ttl)?,
        None => keyspace.insert(key, value)?,
    }
    db.close()?;
    Ok(Outcome::Done)
}
