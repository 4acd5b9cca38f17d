//! `sievedb report`

mod keyspace;
mod table;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use maud::html;
use serde_json::json;
use sievedb::inspect::{Shape, Store};

use self::keyspace::ExaminedRun;
use self::table::Examined;
use crate::args::{Reporting, Spelling};
use crate::blob_files::BlobFiles;
use crate::outcome::Outcome;
use crate::{describe, escape, html, probes, progress, store, units};

/// Draw the tree and the health of its filters on one HTML page
///
/// The page needs no network and runs no script. Making it checks every table's checksums.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb report db -o report.html
  sievedb report db --keyspace users --hex -o users.html")]
pub struct Args {
    /// The store's directory
    db: PathBuf,
    /// The page to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// The keyspace to show [default: all]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    html::PAGE.check(&args.output)?;
    let store = Store::open(&args.db)?;
    let shapes = store::shapes(&store, args.keyspace.as_deref())?;
    let tables = shapes.iter().flat_map(Shape::tables).count();
    let (probes, bar) =
        (probes::keys_per_table(tables), progress::steps("measuring filters", tables as u64));
    let (mut damage, mut sections) = (Vec::from_iter(store.damage().cloned()), Vec::new());
    for shape in &shapes {
        let examine = |table| {
            bar.inc(1);
            Examined::new(table, probes)
        };
        let runs: Vec<ExaminedRun> =
            shape.runs.iter().map(|run| (run, run.tables.iter().map(examine).collect())).collect();
        damage.extend(
            runs.iter().flat_map(|(_, tables)| tables).filter_map(|table| table.damage.clone()),
        );
        sections.push(keyspace::section(shape, &runs, probes, args.spelling));
    }
    drop(bar);
    let blobs = BlobFiles::of(&store);
    damage.extend(blobs.damage());
    let body = html! {
        @for error in &damage { p { i.dot.bad {} (escape::message(error)) } }
        @if !store.logs().is_empty() { p { "The latest writes are in no table yet, and are not shown." } }
        @if let Some(text) = blobs.summary() { p { (text) } }
        @for section in sections { (section) }
    };
    html::save(
        &args.output,
        html::page(&format!("sievedb store {}", escape::message(&args.db.display())), body),
    )?;

    let path = args.output.to_string_lossy();
    let report =
        json!({ "path": path, "tables": tables, "damage": describe::damage_list_json(&damage) });
    args.reporting.print(&report, |out: &mut dyn Write| {
        describe::write_damage(out, &damage)?;
        Ok(writeln!(
            out,
            "Drew {} in {}.",
            units::counted(tables as u64, "table"),
            escape::message(&path)
        )?)
    })?;
    Ok(Outcome::damaged_if(!damage.is_empty()))
}
