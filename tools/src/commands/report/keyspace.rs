//! One keyspace on the page: its totals, its levels, its forecasts and its tables.

use maud::{Markup, html};
use sievedb::inspect::{Level, Shape};

use super::table::{DAMAGED, Examined, PARTS, UNFILTERED, WEAK, WORKING};
use crate::args::Spelling;
use crate::html::chart::{Chart, Series};
use crate::{describe, escape, forecast, html, units};

/// A run with more tables than this starts with its list folded.
const LONG_LIST: usize = 12;

pub type ExaminedRun<'a> = (&'a Level, Vec<Examined<'a>>);

fn legend<'a>(entries: impl IntoIterator<Item = (&'a str, &'a str)>) -> Markup {
    html! { p.legend { @for (class, meaning) in entries { span { i.(class) {} (meaning) } " " } } }
}

fn run_summary(run: &Level) -> String {
    let (tables, bytes) = (run.tables.len() as u64, run.total(|table| table.bytes));
    format!("{}, {}", units::counted(tables, "table"), units::bytes(bytes))
}

fn levels(shape: &Shape, runs: &[ExaminedRun], spelling: Spelling) -> Markup {
    let spans = || shape.tables().map(|table| &table.info.span);
    let first = spans().map(|span| &span.start[..]).min().unwrap_or_default();
    let last =
        spans().filter_map(|span| span.last().or(span.end.as_deref())).max().unwrap_or_default();
    html! {
        @for (run, tables) in runs {
            @let bits = units::ratio(8 * run.total(|it| it.filter_bytes), run.total(|it| it.keys));
            .run {
                div { b { "Level " (run.level) } " · " (units::number(bits)) " bits a key" small { (run_summary(run)) } }
                .span { @for table in tables { (table.tile(spelling)) } }
            }
        }
        .run { div {} .keys { code { (spelling.brief(first)) } code { (spelling.brief(last)) } } }
        (legend([WORKING, WEAK, UNFILTERED, DAMAGED]))
    }
}

fn curve(shape: &Shape) -> Markup {
    let largest = shape.forecast(20.0).filter_bytes;
    let (unit, name) = if largest >= 2 << 20 { (1 << 20, "MiB") } else { (1 << 10, "KiB") };
    let point = |bytes: u64, reads: f64| (bytes as f64 / f64::from(unit), 1000.0 * reads);
    let forecasts = || (0..=10).map(|step| shape.forecast(2.0 * f64::from(step)));
    let today = forecasts().map(|it| point(it.filter_bytes, it.wasted_reads)).collect();
    let compacted =
        forecasts().map(|it| point(it.filter_bytes, it.wasted_reads_compacted)).collect();
    Chart {
        x_title: &format!("filter memory, {name}"),
        y_title: "wasted reads per 1,000 absent keys",
        series: vec![
            Series { name: "a tree of this shape".into(), points: today, is_reference: false },
            Series { name: "once compacted".into(), points: compacted, is_reference: true },
        ],
        mark: Some(("now", point(shape.total(|table| table.filter_bytes), shape.wasted_reads()))),
    }
    .render()
}

fn table_list(runs: &[ExaminedRun], spelling: Spelling) -> Markup {
    html! {
        @for (run, tables) in runs {
            details open[tables.len() <= LONG_LIST || tables.iter().any(|it| it.damage.is_some())] {
                summary { b { "Level " (run.level) } ": " (run_summary(run)) }
                table.tables {
                    tr {
                        th.left { "table" } th.left.cut { "keys" } th { "entries" } th { "size" }
                        th.left.wide { "layout" } th { "bits a key" } th { "pass table filter" }
                        th { "pass block filter" } th { "pass both" } th { "expected" }
                        th { "empty ranges that pass" }
                    }
                    @for table in tables { (table.row(spelling)) }
                }
            }
        }
        (legend(PARTS.map(|(class, _)| (class, class))))
    }
}

pub fn section(shape: &Shape, runs: &[ExaminedRun], probes: u64, spelling: Spelling) -> Markup {
    let bits = forecast::settings(shape);
    let forecasts = bits.iter().map(|&bits| forecast::row(shape, bits));
    let current = bits.iter().position(|&bits| bits == shape.filter_bits_per_key);
    html! {
        h2 { "Keyspace " (escape::text(&shape.name)) }
        p { (describe::settings(shape)) @if runs.is_empty() { "; no tables" } }
        @if !runs.is_empty() {
            (html::tiles([
                (units::count(shape.total(|table| table.entries)), "entries"),
                (units::count(shape.total(|table| table.tombstones + table.range_tombstones)), "tombstones"),
                (units::bytes(shape.total(|table| table.bytes + table.blob_bytes)), "on disk"),
                (units::bytes(shape.total(|table| table.filter_bytes)), "filter memory"),
                (units::bytes(shape.total(|table| table.index_bytes)), "index memory"),
                (units::number(1000.0 * shape.wasted_reads()), "wasted reads per 1,000 absent keys"),
            ]))
            (html::card("Levels over the key space",
                "A lookup goes from top to bottom. A table is as wide as the share of all keys that fall in its range.",
                levels(shape, runs, spelling)))
            .pair {
                (html::card("Filter memory against wasted reads", "From 0 to 20 bits a key, in steps of 2.", curve(shape)))
                (html::card("Other settings", "Wasted reads are per 1,000 absent keys.",
                    html::table(forecast::HEADINGS, forecasts, current)))
            }
            (html::card("Tables",
                &format!("The shares that pass were measured with {} absent keys a table.", units::count(probes)),
                table_list(runs, spelling)))
        }
    }
}
