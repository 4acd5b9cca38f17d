//! What a store's manifest says.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use sievedb::inspect::{Level, PlacedTable, Shape, Store};

use super::args::Args;
use super::store::{keyspace_heading, placed, table_name};
use crate::blob_files::BlobFiles;
use crate::output::{self, BOLD, fact};
use crate::{describe, escape, units};

/// Returns whether the manifest is damaged.
pub fn dump(args: &Args, dir: &Path) -> Result<bool> {
    let store = Store::open(dir)?;
    let shapes = crate::store::shapes(&store, args.keyspace.as_deref())?;
    let damage = Vec::from_iter(store.damage().cloned());
    let run = |run: &Level| {
        let tables: Vec<_> =
            run.tables.iter().map(|it| describe::table_json(&it.info, args.spelling)).collect();
        json!({ "level": run.level, "tables": tables })
    };
    let keyspace = |shape: &Shape| {
        let mut object = describe::keyspace_json(shape);
        object["runs"] = shape.runs.iter().map(run).collect();
        object
    };
    let (logs, blobs) = (store.logs(), BlobFiles::of(&store));
    let report = json!({
        "store_id": format!("{:016x}", store.id()),
        "last_sequence": store.last_sequence(),
        "logs": logs.iter().map(|log| json!({ "file": describe::file_name(&log.path), "sealed_len": log.sealed_len })).collect::<Value>(),
        "blob_files": blobs.json(),
        "keyspaces": shapes.iter().map(keyspace).collect::<Value>(),
        "damage": describe::damage_list_json(&damage),
    });
    args.reporting.print(&report, |out| {
        writeln!(out, "{BOLD}{}{BOLD:#}", escape::message(&args.path.display()))?;
        if !damage.is_empty() {
            describe::write_damage(out, &damage)?;
            writeln!(out, "What follows is pieced together from it and from the other files.")?;
        }
        fact(out, "store", format_args!("{:016x}", store.id()))?;
        fact(out, "last sequence", store.last_sequence())?;
        for log in &logs {
            let state =
                log.sealed_len.map_or("open".into(), |len| format!("sealed at {len} bytes"));
            fact(out, "log", format_args!("{}, {state}", describe::file_name(&log.path)))?;
        }
        for file in &blobs.0 {
            let [bytes, used] = [file.bytes, file.referenced_bytes].map(units::bytes);
            fact(
                out,
                "blob file",
                format_args!("{}, {bytes}, about {used} in use", describe::file_name(&file.path)),
            )?;
        }
        for shape in &shapes {
            keyspace_heading(out, shape)?;
            let rows = placed(shape).map(|(level, table @ PlacedTable { info, .. })| {
                let keys = describe::span(&info.span, |key| args.spelling.brief(key));
                let [entries, tombstones, ranges] =
                    [info.entries, info.tombstones, info.range_tombstones].map(units::count);
                [
                    level.to_string(),
                    table_name(table),
                    units::bytes(info.bytes),
                    entries,
                    tombstones,
                    ranges,
                    keys,
                ]
            });
            output::table(
                out,
                [">level", "table", ">size", ">entries", ">tombstones", ">ranges", "keys"],
                rows,
            )?;
        }
        Ok(())
    })?;
    Ok(!damage.is_empty())
}
