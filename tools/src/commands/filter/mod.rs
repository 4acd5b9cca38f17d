//! `sievedb filter`

mod build;
mod info;
mod key_type;
mod query;
mod size;
mod union;

use anyhow::{Context, Result};
use sievedb::filter::Kind;

use super::Outcome;

/// Size, build, query and unite Bloom filters as files
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb filter size --keys 1000000 --fpr 1%
  sievedb filter build customers --fpr 0.01 -o customers.bloom
  sievedb filter query customers.bloom visitors.txt
  sievedb scan orders --filter customers.bloom")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Size(size::Args),
    Build(build::Args),
    Query(query::Args),
    Info(info::Args),
    Union(union::Args),
}

pub fn run(args: &Args) -> Result<Outcome> {
    match &args.command {
        Command::Size(args) => size::run(args),
        Command::Build(args) => build::run(args),
        Command::Query(args) => query::run(args),
        Command::Info(args) => info::run(args),
        Command::Union(args) => union::run(args),
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KindName {
    /// The fastest, and Parquet's
    SplitBlock,
    /// The smallest, and Spark's
    Classic,
    /// Lets a program remove keys
    Counting,
}

impl From<KindName> for Kind {
    fn from(name: KindName) -> Self {
        match name {
            KindName::SplitBlock => Self::SplitBlock,
            KindName::Classic => Self::Classic,
            KindName::Counting => Self::Counting,
        }
    }
}

/// Parses `0.01` or `1%`.
fn parse_rate(text: &str) -> Result<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    Ok(number.parse::<f64>().ok().context("write a rate as 0.01 or as 1%")? / whole)
}
