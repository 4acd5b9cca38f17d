//! `sievedb dump`

mod args;
mod entries;
mod log;
mod manifest;
mod picture;
mod store;
mod summary;
mod table;

use std::path::Path;

use anyhow::{Result, ensure};
use sievedb::inspect::LogFile;

pub use self::args::Args;
use crate::outcome::Outcome;
use crate::{probes, table_file};

pub fn run(args: &Args) -> Result<Outcome> {
    // A bad key must show before any output does.
    args.spelling.parse_option(&args.key)?;
    let path = &args.path;
    let is_damaged = if path.is_dir() {
        store::dump(args)?
    } else if path.file_name().is_some_and(|name| name == "MANIFEST") {
        manifest::dump(args, Path::new(".").join(path).parent().unwrap_or(path))?
    } else {
        ensure!(args.keyspace.is_none(), "--keyspace needs a store or its manifest");
        match path.extension().is_some_and(|extension| extension == "wal") {
            true => log::dump(args, path, LogFile::open(path)?, None)?,
            false => {
                table::dump(args, path, &table_file::open(path)?, probes::keys_per_table(1), None)?
            }
        }
    };
    Ok(Outcome::damaged_if(is_damaged))
}
