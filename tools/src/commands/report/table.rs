//! One table on the page: the health of its filters, its bar and its row.

use maud::{Markup, html};
use sievedb::inspect::{PlacedTable, Rates, TableFile};

use crate::args::Spelling;
use crate::{describe, escape, probes, units};

/// A filter that passes more absent keys than this is shown as weak.
const WEAK_RATE: f64 = 0.02;

/// Each state of a table's filters: its class in the style sheet, and its meaning.
pub type Health = (&'static str, &'static str);
pub const WORKING: Health = ("good", "filters pass under 2% of absent keys");
pub const WEAK: Health = ("warn", "they pass more");
pub const UNFILTERED: Health = ("none", "no filters");
pub const DAMAGED: Health = ("bad", "damaged");

/// The parts of a table's file, by class, with the sections that each is made of.
pub const PARTS: [(&str, &[&str]); 4] = [
    ("data", &["dictionary", "data blocks", "spare dictionary"]),
    ("filter", &["table filter", "block filters", "prefix filter", "range filter"]),
    ("index", &["index", "directory"]),
    ("other", &["summary", "range tombstones", "properties", "footer"]),
];

/// A table, and what was found in its file.
pub struct Examined<'a> {
    table: &'a PlacedTable,
    measured: Option<Rates>,
    range_rate: Option<f64>,
    part_bytes: [u64; 4],
    pub damage: Option<sievedb::Error>,
}

impl<'a> Examined<'a> {
    pub fn new(table: &'a PlacedTable, probes: u64) -> Self {
        let damage = table.expected_rate.clone().err();
        let Ok(file) = TableFile::open(&table.path) else {
            return Self { table, measured: None, range_rate: None, part_bytes: [0; 4], damage };
        };
        let sections = file.sections();
        let part_bytes = PARTS.map(|(_, names)| {
            sections
                .iter()
                .filter(|(name, _)| names.contains(name))
                .map(|(_, at)| at.end - at.start)
                .sum()
        });
        Self {
            table,
            measured: file.measure(probes),
            range_rate: file.measure_range_filter(probes::ranges(probes)),
            part_bytes,
            damage: damage.or_else(|| file.verify_checksums().damage.into_iter().next()),
        }
    }

    fn health(&self) -> Health {
        match self.measured {
            _ if self.damage.is_some() => DAMAGED,
            _ if self.table.info.filter_bytes == 0 => UNFILTERED,
            Some(rates) if rates.both > WEAK_RATE => WEAK,
            _ => WORKING,
        }
    }

    fn rate(&self, stage: fn(Rates) -> f64) -> String {
        self.measured.map_or("-".into(), |rates| units::percent(stage(rates)))
    }

    /// The table's bar in the picture of the levels.
    pub fn tile(&self, spelling: Spelling) -> Markup {
        let PlacedTable { path, info, position, .. } = self.table;
        let (left, width) = (100.0 * position.start, 100.0 * (position.end - position.start));
        let tip = format!(
            "{}: {}, {} of absent keys pass\n{}",
            describe::file_name(path),
            units::counted(info.keys, "key"),
            self.rate(|rates| rates.both),
            describe::span(&info.span, |key| spelling.brief(key)),
        );
        html! {
            a.(self.health().0) href={ "#t" (info.number) } title=(tip)
                style=(format!("left:{left:.3}%;width:{width:.3}%")) { @if width > 4.0 { (info.number) } }
        }
    }

    pub fn row(&self, spelling: Spelling) -> Markup {
        let PlacedTable { path, info, expected_rate, .. } = self.table;
        html! {
            tr id={ "t" (info.number) } {
                td.left { i.dot.(self.health().0) title=(self.health().1) {} (describe::file_name(path)) }
                td.left.cut { code { (describe::span(&info.span, |key| spelling.brief(key))) } }
                td { (units::count(info.entries)) }
                td { (units::bytes(info.bytes)) }
                td { .layout { @for ((class, _), bytes) in PARTS.iter().zip(self.part_bytes) {
                    i.(class) style={ "flex:" (bytes) } title={ (class) ": " (units::bytes(bytes)) } {}
                } } }
                @if let Some(damage) = &self.damage {
                    td.left.wrap colspan="6" { (escape::message(damage)) }
                } @else {
                    td { (units::number(info.bits_per_key())) }
                    td { (self.rate(|rates| rates.table_filter)) }
                    td { (self.rate(|rates| rates.block_filters)) }
                    td { b { (self.rate(|rates| rates.both)) } }
                    td { (expected_rate.as_ref().map_or("-".into(), |&rate| units::percent(rate))) }
                    td { (self.range_rate.map_or("-".into(), units::percent)) }
                }
            }
        }
    }
}
