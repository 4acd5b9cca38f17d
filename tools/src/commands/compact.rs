//! `sievedb compact`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;
use sievedb::Db;

use crate::args::Reporting;
use crate::outcome::Outcome;
use crate::settings::Settings;
use crate::{output, progress, store, units};

/// Merge each keyspace into one sorted run, with new filters
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb compact db
  sievedb compact db --keyspace users --bits-per-key 14")]
pub struct Args {
    /// The store's directory
    db: PathBuf,
    /// The keyspace to change the settings of [default: all]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Default, Serialize)]
struct Size {
    runs: u64,
    tables: u64,
    entries: u64,
    /// Of tables and blob files.
    bytes: u64,
    filter_bytes: u64,
}

impl Size {
    fn of(db: &Db) -> Self {
        let stats = db.stats();
        let mut size = Self { bytes: stats.blob_file_bytes, ..Self::default() };
        for run in stats.keyspaces.iter().flat_map(|keyspace| &keyspace.runs) {
            size.runs += 1;
            size.tables += run.tables;
            size.entries += run.entries;
            size.bytes += run.bytes;
            size.filter_bytes += run.filter_bytes;
        }
        size
    }

    fn row(&self, when: &str) -> [String; 6] {
        let [runs, tables, entries] = [self.runs, self.tables, self.entries].map(units::count);
        [
            when.into(),
            runs,
            tables,
            entries,
            units::bytes(self.bytes),
            units::bytes(self.filter_bytes),
        ]
    }
}

#[derive(Serialize)]
struct Report {
    before: Size,
    after: Size,
    seconds: f64,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let start = Instant::now();
    let db = store::open_for_writing(&args.db, false)?;
    let names = store::names(&db, args.keyspace.as_deref())?;
    let spinner = progress::spinner("compacting");
    let before = Size::of(&db);
    for name in names {
        args.settings.apply(&db, &name)?;
    }
    db.compact()?;
    let after = Size::of(&db);
    db.close()?;
    drop(spinner);

    let took = start.elapsed();
    let report = Report { before, after, seconds: took.as_secs_f64() };
    args.reporting.print(&report, |out| {
        writeln!(out, "Compacted in {}.", units::duration(took))?;
        let headings = ["", ">runs", ">tables", ">entries", ">size", ">filters"];
        Ok(output::table(out, headings, [report.before.row("before"), report.after.row("after")])?)
    })?;
    Ok(Outcome::Done)
}
