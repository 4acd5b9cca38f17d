//! `sievedb verify`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use serde_json::json;
use sievedb::inspect;

use crate::args::Reporting;
use crate::outcome::Outcome;
use crate::output::{BAD, GOOD};
use crate::{describe, progress, table_file, units};

/// Read a whole store and check it
///
/// This checks every checksum, the order of the keys, that the files are the ones that the
/// manifest lists, and that the index and the filters lead to every stored key.
/// The exit status is 1 if anything is damaged.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb verify db || sievedb repair db db-repaired
  sievedb verify db --quick
  sievedb verify db/000012.sst")]
pub struct Args {
    /// The store's directory, or one table
    db: PathBuf,
    /// Check only the checksums and the manifest, which is several times as fast
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    let start = Instant::now();
    let found = if args.db.is_file() && args.db.extension().is_some_and(|it| it == "sst") {
        let table = table_file::open(&args.db)?;
        if args.quick { table.verify_checksums() } else { table.verify() }
    } else if args.quick {
        inspect::verify_checksums(&args.db, progress::follow("verifying"))?
    } else {
        inspect::verify(&args.db, progress::follow("verifying"))?
    };
    let report = json!({
        "ok": found.damage.is_empty(),
        "tables": found.tables,
        "logs": found.logs,
        "large_values": found.large_values,
        "bytes": found.bytes,
        "entries": found.entries,
        "damage": describe::damage_list_json(&found.damage),
    });
    let large = match found.large_values {
        0 => String::new(),
        count => format!(", {}", units::counted(count, "large value")),
    };
    args.reporting.print(&report, |out| {
        describe::write_damage(out, &found.damage)?;
        write!(
            out,
            "Checked {}{large} and {} ({} {}, {}) in {}: ",
            units::counted(found.tables, "table"),
            units::counted(found.logs, "log"),
            units::count(found.entries),
            if found.entries == 1 { "entry" } else { "entries" },
            units::bytes(found.bytes),
            units::duration(start.elapsed()),
        )?;
        Ok(match found.damage.len() as u64 {
            0 => writeln!(out, "{GOOD}no damage{GOOD:#}."),
            faults => writeln!(
                out,
                "{BAD}damage in {}{BAD:#}.\n`sievedb repair` saves all that is readable to a new store.",
                units::counted(faults, "place")
            ),
        }?)
    })?;
    Ok(Outcome::damaged_if(!found.damage.is_empty()))
}
