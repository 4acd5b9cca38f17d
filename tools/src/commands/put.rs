//! `sievedb put`

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sievedb::{MAX_KEY_LEN, MAX_VALUE_LEN};

use crate::args::Spelling;
use crate::outcome::Outcome;
use crate::settings::Settings;
use crate::store::Target;
use crate::{memory, units};

/// Store one value, creating the store if need be
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb put db ada 1815
  sievedb put db --keyspace codes ada 493817 --ttl 10m
  sievedb put db --keyspace images logo --file logo.png
  sievedb put db --hex 00ff cafe"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to write
    key: OsString,
    /// Its new value
    #[arg(required_unless_present = "file")]
    value: Option<OsString>,
    /// Take the value from this file, byte for byte, or from standard input for -
    #[arg(long, value_name = "FILE", conflicts_with = "value")]
    file: Option<PathBuf>,
    /// Let the key expire after this long, such as 90s or 7days
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    #[command(flatten)]
    spelling: Spelling,
}

fn read_value(path: &Path) -> Result<Vec<u8>> {
    let too_long = || format!("a value has at most {}", units::bytes(MAX_VALUE_LEN as u64));
    let mut file: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(io::stdin())
    } else {
        ensure!(path.metadata()?.len() <= MAX_VALUE_LEN as u64, too_long());
        Box::new(File::open(path)?)
    };
    let mut value = Vec::new();
    while file.by_ref().take(16 << 20).read_to_end(&mut value)? > 0 {
        ensure!(value.len() <= MAX_VALUE_LEN, too_long());
        // The store makes copies of its own.
        memory::check(3 * value.len(), "a value this long")?;
    }
    Ok(value)
}

pub fn run(args: &Args) -> Result<Outcome> {
    let key = args.spelling.parse(&args.key)?;
    let limit = units::count(MAX_KEY_LEN as u64);
    ensure!(key.len() <= MAX_KEY_LEN, "a key has at most {limit} bytes");
    let value = match &args.file {
        Some(path) => {
            read_value(path).with_context(|| format!("cannot read {}", path.display()))?
        }
        None => args.spelling.parse_option(&args.value)?.unwrap_or_default(),
    };
    let (db, keyspace) = args.target.create(&Settings::default())?;
    match args.ttl {
        Some(ttl) => keyspace.insert_with_ttl(key, value, ttl)?,
        None => keyspace.insert(key, value)?,
    }
    db.close()?;
    Ok(Outcome::Done)
}
