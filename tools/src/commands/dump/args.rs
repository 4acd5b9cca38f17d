//! What `dump` is asked to show.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::args::{Reporting, Spelling};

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
    pub path: PathBuf,
    /// List each data block with its filter
    #[arg(long)]
    pub blocks: bool,
    /// List every entry, old versions and tombstones included
    #[arg(long)]
    pub entries: bool,
    /// Draw how full the table filter is
    #[arg(long)]
    pub filter: bool,
    /// Ask each filter about this key
    #[arg(long, allow_negative_numbers = true)]
    pub key: Option<OsString>,
    /// The keyspace to show, of a store or a manifest [default: all]
    #[arg(long, short, value_name = "NAME")]
    pub keyspace: Option<String>,
    #[command(flatten)]
    pub spelling: Spelling,
    #[command(flatten)]
    pub reporting: Reporting,
}
