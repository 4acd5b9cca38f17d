//! `sievedb filter union`

use std::path::PathBuf;

use anyhow::{Context, Result};
use sievedb::filter::Filter;

use super::info;
use crate::args::Reporting;
use crate::filter_file::{FilterFile, FilterReader};
use crate::outcome::Outcome;

/// Unite filters that were built with the same kind, capacity, rate and seed
#[derive(clap::Args)]
pub struct Args {
    /// The filters
    #[arg(required = true, num_args = 2..)]
    files: Vec<PathBuf>,
    /// The file to write, in the first filter's format
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    reader: FilterReader,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let FilterFile { mut filter, format, .. } = args.reader.read(&args.files[0])?;
    for path in &args.files[1..] {
        filter.union(&args.reader.read(path)?.filter).context(path.display().to_string())?;
    }
    info::print(&FilterFile::write(filter, format, &args.output)?, args.reporting)
}
