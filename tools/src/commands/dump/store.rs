//! A whole store: its tables, or what its manifest says.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use sievedb::Error;
use sievedb::inspect::{Level, PlacedTable, Shape, Store, TableFile};

use super::args::Args;
use super::entries::{close_array, open_array};
use super::table::{self, Place};
use crate::output::{self, BOLD, fact};
use crate::{describe, escape, progress, units};

fn placed(shape: &Shape) -> impl Iterator<Item = (u8, &PlacedTable)> {
    shape.runs.iter().flat_map(|run| run.tables.iter().map(|table| (run.level, table)))
}

fn keyspace_heading(out: &mut dyn Write, shape: &Shape) -> io::Result<()> {
    let name = escape::text(&shape.name);
    output::heading(
        out,
        format_args!("Keyspace {name} (id {}): {}", shape.id, describe::settings(shape)),
    )
}

/// Dumps each table, or just lists them if no part was asked for. Returns whether any is damaged.
pub fn dump_tables(args: &Args) -> Result<bool> {
    let store = Store::open(&args.path)?;
    let shapes = describe::shapes(&store, args.keyspace.as_deref())?;
    let tables = shapes.iter().flat_map(Shape::tables).count();
    let probes = describe::probes_per_table(tables);
    let mut damage = Vec::from_iter(store.damage().cloned());
    if !(args.reporting.json || args.blocks || args.entries || args.filter || args.key.is_some()) {
        return list_tables(args, &store, &shapes, damage);
    }
    if args.reporting.json {
        open_array(&json!({ "path": args.path.to_string_lossy() }), "tables")?;
    }
    let (mut is_damaged, mut separator) = (false, "");
    for shape in &shapes {
        for (level, table) in placed(shape) {
            match TableFile::open(&table.path) {
                Ok(file) => {
                    write!(io::stdout(), "{separator}")?;
                    separator = if args.reporting.json { "," } else { "\n" };
                    let place = Place { keyspace: &shape.name, level };
                    let path = args.path.join(table.path.file_name().unwrap_or_default());
                    is_damaged |= table::dump(args, &path, &file, probes, Some(place))?;
                    damage.extend(
                        table.expected_rate.clone().err().filter(|_| file.damage().is_empty()),
                    );
                }
                Err(error) => damage.push(error),
            }
        }
    }
    match args.reporting.json {
        true => close_array(&json!({ "damage": describe::damage_list_json(&damage) }))?,
        false => describe::write_damage(&mut anstream::stdout(), &damage)?,
    }
    Ok(is_damaged || !damage.is_empty())
}

fn list_tables(
    args: &Args,
    store: &Store,
    shapes: &[Shape],
    mut damage: Vec<Error>,
) -> Result<bool> {
    let tables = shapes.iter().flat_map(Shape::tables).count();
    let (probes, bar) =
        (describe::probes_per_table(tables), progress::steps("reading tables", tables as u64));
    let mut row = |(level, table): (u8, &PlacedTable)| {
        let file = TableFile::open(&table.path);
        let mut found =
            file.as_ref().map_or_else(|error| vec![error.clone()], |file| file.verify().damage);
        found.extend(table.expected_rate.clone().err().filter(|_| found.is_empty()));
        let span = describe::span(&table.info.span, |key| args.spelling.brief(key));
        let keys = if found.is_empty() { span } else { format!("{span} DAMAGED") };
        damage.append(&mut found);
        bar.inc(1);
        [
            level.to_string(),
            describe::file_name(&table.path),
            units::bytes(table.info.bytes),
            units::count(table.info.entries),
            units::number(table.info.bits_per_key()),
            table.expected_rate.clone().map_or("-".into(), units::percent),
            file.ok()
                .and_then(|file| file.measure(probes))
                .map_or("-".into(), |it| units::percent(it.both)),
            keys,
        ]
    };
    let lists: Vec<Vec<_>> =
        shapes.iter().map(|shape| placed(shape).map(&mut row).collect()).collect();
    drop(bar);

    let mut out = output::styled();
    writeln!(
        out,
        "The rates are of false positives, measured with {} absent keys a table.",
        units::count(probes)
    )?;
    for log in store.logs() {
        writeln!(
            out,
            "The latest writes are in no table yet, but in {}.",
            describe::file_name(&log.path)
        )?;
    }
    for (shape, rows) in shapes.iter().zip(lists) {
        keyspace_heading(&mut out, shape)?;
        let headings = [
            ">level",
            "table",
            ">size",
            ">entries",
            ">bits a key",
            ">expected",
            ">measured",
            "keys",
        ];
        output::table(&mut out, headings, rows)?;
    }
    describe::write_damage(&mut out, &damage)?;
    out.flush()?;
    Ok(!damage.is_empty())
}

/// Returns whether the manifest is damaged.
pub fn dump_manifest(args: &Args, dir: &Path) -> Result<bool> {
    let store = Store::open(dir)?;
    let shapes = describe::shapes(&store, args.keyspace.as_deref())?;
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
    let logs = store.logs();
    let report = json!({
        "store_id": format!("{:016x}", store.id()),
        "last_sequence": store.last_sequence(),
        "logs": logs.iter().map(|log| json!({ "file": describe::file_name(&log.path), "sealed_len": log.sealed_len })).collect::<Value>(),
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
        for shape in &shapes {
            keyspace_heading(out, shape)?;
            let rows = placed(shape).map(|(level, PlacedTable { path, info, .. })| {
                let keys = describe::span(&info.span, |key| args.spelling.brief(key));
                let [entries, tombstones, ranges] =
                    [info.entries, info.tombstones, info.range_tombstones].map(units::count);
                [
                    level.to_string(),
                    describe::file_name(path),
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
