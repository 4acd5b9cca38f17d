//! `sievedb dump`

mod entries;
mod log;
mod picture;
mod store;
mod summary;
mod table;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use sievedb::inspect::TableFile;

use super::Outcome;
use crate::args::{Reporting, Spelling};
use crate::describe;

/// Show what is inside a table, a log, the manifest, or every table of a store
///
/// For a table, this sends absent keys through its filters and prints how many pass beside how
/// many should. Of a damaged file it shows all that is readable, and the exit status is 1.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb dump db
  sievedb dump db/000012.sst --filter --blocks
  sievedb dump db/000012.sst --key ada@example.org
  sievedb dump db/000013.wal
  sievedb dump db/MANIFEST")]
pub struct Args {
    /// A store's directory, a .sst or .wal file, or a MANIFEST
    path: PathBuf,
    /// List each data block with its filter
    #[arg(long)]
    blocks: bool,
    /// List every entry, old versions and tombstones included
    #[arg(long)]
    entries: bool,
    /// Draw how full the table filter is
    #[arg(long)]
    filter: bool,
    /// Ask each filter about this key
    #[arg(long, allow_negative_numbers = true)]
    key: Option<OsString>,
    /// The keyspace to show, of a store or a manifest [default: all]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let path = &args.path;
    let is_damaged = if path.is_dir() {
        store::dump_tables(args)?
    } else if path.file_name().is_some_and(|name| name == "MANIFEST") {
        store::dump_manifest(args, Path::new(".").join(path).parent().unwrap_or(path))?
    } else {
        ensure!(args.keyspace.is_none(), "--keyspace needs a store or its manifest");
        match path.extension().is_some_and(|extension| extension == "wal") {
            true => log::dump(args)?,
            false => table::dump(
                args,
                path,
                &TableFile::open(path)?,
                describe::probes_per_table(1),
                None,
            )?,
        }
    };
    Ok(Outcome::damaged_if(is_damaged))
}
