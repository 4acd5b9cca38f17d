//! All of a store's tables.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::json;
use sievedb::Error;
use sievedb::inspect::{LogFile, PlacedTable, Shape, Store, TableFile};

use super::args::Args;
use super::entries::{close_array, open_array};
use super::log;
use super::table::{self, Place};
use crate::blob_files::BlobFiles;
use crate::{describe, escape, output, probes, progress, units};

/// Each table with its level.
pub fn placed(shape: &Shape) -> impl Iterator<Item = (u8, &PlacedTable)> {
    shape.runs.iter().flat_map(|run| run.tables.iter().map(|table| (run.level, table)))
}

/// The name of a table's file, with a mark if the store uses only a part of the file.
pub fn table_name(table: &PlacedTable) -> String {
    describe::file_name(&table.path) + if table.info.is_piece { " (a piece)" } else { "" }
}

pub fn keyspace_heading(out: &mut dyn Write, shape: &Shape) -> io::Result<()> {
    let name = escape::text(&shape.name);
    output::heading(
        out,
        format_args!("Keyspace {name} (id {}): {}", shape.id, describe::settings(shape)),
    )
}

/// Dumps each table, or just lists them if no part was asked for. Returns whether any is damaged.
pub fn dump(args: &Args) -> Result<bool> {
    let store = Store::open(&args.path)?;
    let shapes = crate::store::shapes(&store, args.keyspace.as_deref())?;
    let tables = shapes.iter().flat_map(Shape::tables).count();
    let probes = probes::keys_per_table(tables);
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
    if args.entries {
        is_damaged |= dump_logs(args, &store, &shapes, &mut damage)?;
    }
    match args.reporting.json {
        true => close_array(&json!({ "damage": describe::damage_list_json(&damage) }))?,
        false => describe::write_damage(&mut anstream::stdout(), &damage)?,
    }
    Ok(is_damaged || !damage.is_empty())
}

/// The latest entries are in no table yet. Returns whether any log is damaged.
fn dump_logs(
    args: &Args,
    store: &Store,
    shapes: &[Shape],
    damage: &mut Vec<Error>,
) -> Result<bool> {
    let (mut is_damaged, mut is_first) = (false, true);
    if args.reporting.json {
        writeln!(io::stdout(), "],\"logs\":[")?;
    }
    for listed in store.logs() {
        match LogFile::open(&listed.path) {
            Ok(file) => {
                let comma = if std::mem::take(&mut is_first) { "" } else { "," };
                write!(io::stdout(), "{}", if args.reporting.json { comma } else { "\n" })?;
                let path = args.path.join(listed.path.file_name().unwrap_or_default());
                let keyspace = args.keyspace.as_ref().map(|_| shapes[0].id);
                is_damaged |= log::dump(args, &path, file, keyspace)?;
            }
            Err(error) => damage.push(error),
        }
    }
    Ok(is_damaged)
}

fn list_tables(
    args: &Args,
    store: &Store,
    shapes: &[Shape],
    mut damage: Vec<Error>,
) -> Result<bool> {
    let tables = shapes.iter().flat_map(Shape::tables).count();
    let (probes, bar) =
        (probes::keys_per_table(tables), progress::steps("reading tables", tables as u64));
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
            table_name(table),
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
    let blobs = BlobFiles::of(store);
    damage.extend(blobs.damage());
    blobs.summary().iter().try_for_each(|text| writeln!(out, "{text}"))?;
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
