//! What `bench --store` found.

use std::io::Write;

use anyhow::Result;
use serde::Serialize;
use sievedb::Stats;

use crate::commands::bench::measure;
use crate::{output, units};

#[derive(Serialize)]
pub struct Report {
    pub lookups: u64,
    pub runs: u64,
    pub filter_bytes: u64,
    pub with_filters: Pass,
    pub bypassed: Pass,
    /// What `compact --bits-per-key` would make of the same lookups.
    pub compacted: Vec<Forecast>,
}

/// One pass over the keys. Figures other than `found` are per lookup.
#[derive(Serialize)]
pub struct Pass {
    pub found: u64,
    blocks_read: f64,
    bytes_read: f64,
    false_positives: f64,
    memtable_hits: f64,
    range_skips: f64,
    table_filter_skips: f64,
    block_filter_skips: f64,
    cache_hits: f64,
    warm_nanos: f64,
    pub cold_nanos: Option<f64>,
}

#[derive(Serialize)]
pub struct Forecast {
    pub bits_per_key: f64,
    pub filter_bytes: u64,
    /// Per lookup.
    pub false_positives: f64,
}

impl Pass {
    pub fn new(before: &Stats, after: &Stats, found: u64, warm_nanos: f64) -> Self {
        let each = |count: fn(&Stats) -> u64| {
            units::ratio(count(after) - count(before), after.lookups - before.lookups)
        };
        Self {
            found,
            blocks_read: each(|stats| stats.blocks_read),
            bytes_read: each(measure::bytes_read),
            false_positives: each(|stats| stats.false_positives),
            memtable_hits: each(|stats| stats.memtable_hits),
            range_skips: each(|stats| stats.range_skips),
            table_filter_skips: each(|stats| stats.table_filter_skips),
            block_filter_skips: each(|stats| stats.block_filter_skips),
            cache_hits: each(|stats| stats.cache_hits),
            warm_nanos,
            cold_nanos: None,
        }
    }

    fn row(&self, name: &str) -> [String; 5] {
        [
            name.into(),
            units::number(self.blocks_read),
            units::number(self.bytes_read),
            units::nanos(self.warm_nanos),
            self.cold_nanos.map_or("-".into(), units::nanos),
        ]
    }
}

impl Report {
    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        let (pass, thousand) = (&self.with_filters, |each: f64| units::number(1000.0 * each));
        writeln!(
            out,
            "{}, {} of them for absent keys, in {} with {} of filters.",
            units::counted(self.lookups, "lookup"),
            units::percent(1.0 - units::ratio(pass.found, self.lookups)),
            units::counted(self.runs, "sorted run"),
            units::bytes(self.filter_bytes),
        )?;
        output::heading(out, "Per lookup")?;
        let headings = ["filters", ">block reads", ">bytes read", ">warm cache", ">evicted cache"];
        output::table(out, headings, [pass.row("used"), self.bypassed.row("bypassed")])?;

        output::heading(out, "Per 1,000 lookups")?;
        let stages = [
            ("answered by a memtable", pass.memtable_hits),
            ("runs ruled out by key range", pass.range_skips),
            ("runs ruled out by the table filter", pass.table_filter_skips),
            ("runs ruled out by the block filter", pass.block_filter_skips),
            ("reads spared by the cache", pass.cache_hits),
            ("wasted reads", pass.false_positives),
            ("wasted reads, filters bypassed", self.bypassed.false_positives),
        ];
        output::table(
            out,
            ["stage", ">times"],
            stages.map(|(name, each)| [name.into(), thousand(each)]),
        )?;

        output::heading(out, "Forecast per 1,000 lookups, after `sievedb compact --bits-per-key`")?;
        let rows = self.compacted.iter().map(|it| {
            [
                it.bits_per_key.to_string(),
                units::bytes(it.filter_bytes),
                thousand(it.false_positives),
            ]
        });
        Ok(output::table(out, [">bits a key", ">filter memory", ">wasted reads"], rows)?)
    }
}
