//! `sievedb count`

use anyhow::Result;
use serde_json::json;

use crate::args::{Reporting, Spelling};
use crate::outcome::Outcome;
use crate::progress;
use crate::selection::Selection;
use crate::store::Target;

/// Count keys exactly, by a scan; `estimate` needs none
#[derive(clap::Args)]
#[command(
    allow_negative_numbers = true,
    after_help = "\
Examples:
  sievedb count db
  sievedb count db --keyspace logs --from 2024-01 --to 2024-07"
)]
pub struct Args {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let (_db, keyspace) = args.target.scan()?;
    let spinner = progress::spinner("counting");
    let keys = args.selection.entries(&keyspace, args.spelling)?.try_count()?;
    drop(spinner);
    args.reporting.print(&json!({ "keys": keys }), |out| Ok(writeln!(out, "{keys}")?))?;
    Ok(Outcome::Done)
}
