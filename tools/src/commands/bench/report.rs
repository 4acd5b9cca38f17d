//! The benchmark's results, as text and as a page.

use std::io::Write;

use anyhow::Result;
use maud::{Markup, html};
use serde::Serialize;

use super::measure::{Mix, Setting};
use crate::html::chart::{Chart, Series};
use crate::{html, output, units};

/// The share of absent keys in each of a setting's mixes.
pub const ABSENT_PERCENTS: [usize; 3] = [0, 50, 100];

const LOOKUP_HEADINGS: [&str; 6] =
    [">bits a key", ">block reads", ">bytes read", ">I/O saved", ">warm cache", ">evicted cache"];
const FILTER_HEADINGS: [&str; 5] =
    [">bits a key", ">filter memory", ">measured", ">in theory", ">Bloom, in theory"];
const FILTER_TITLE: &str = "False positives: block reads wasted per 1,000 absent keys";
const RANGE_HEADINGS: [&str; 4] =
    [">bits a key", ">range filters", ">blocks per 1,000", ">warm cache"];
const RANGE_TITLE: &str = "Scans for keys that start with an absent key, and find none";

#[derive(Serialize)]
pub struct Report {
    pub records: usize,
    pub lookups: usize,
    /// The first has no filters.
    pub settings: Vec<Setting>,
}

impl Setting {
    fn name(&self) -> String {
        if self.bits_per_key == 0.0 { "no filter".into() } else { self.bits_per_key.to_string() }
    }

    fn wasted(&self) -> f64 {
        1000.0 * self.mixes.last().expect("the last mix is all absent keys").false_positives
    }

    /// What the best classic Bloom filter of this size on every run would waste, in theory.
    fn classic(&self) -> f64 {
        1000.0 * self.runs as f64 * (-self.bits_per_key * 2f64.ln().powi(2)).exp()
    }

    fn filter_row(&self) -> [String; 5] {
        let [measured, expected, classic] =
            [self.wasted(), 1000.0 * self.expected_false_positives, self.classic()]
                .map(units::number);
        [self.name(), units::bytes(self.filter_bytes), measured, expected, classic]
    }

    fn range_row(&self) -> [String; 4] {
        let scans = &self.empty_prefixes;
        let time = units::nanos(scans.warm_nanos);
        [
            self.name(),
            units::bytes(self.range_filter_bytes),
            units::number(1000.0 * scans.blocks_needed),
            time,
        ]
    }

    fn lookup_row(&self, mix: usize) -> [String; 6] {
        let mix = &self.mixes[mix];
        [
            self.name(),
            units::number(mix.blocks_read),
            units::number(mix.bytes_read),
            format!("{:.2}%", 100.0 * mix.io_saved),
            units::nanos(mix.warm_nanos),
            mix.cold_nanos.map_or("-".into(), units::nanos),
        ]
    }
}

impl Report {
    fn summary(&self) -> String {
        let plain = &self.settings[0];
        format!(
            "{} in {}, {}; {} a row.",
            units::counted(self.records as u64, "record"),
            units::counted(plain.runs as u64, "sorted run"),
            units::bytes(plain.table_bytes),
            units::counted(self.lookups as u64, "lookup"),
        )
    }

    fn lookup_rows(&self, mix: usize) -> impl Iterator<Item = [String; 6]> {
        self.settings.iter().map(move |setting| setting.lookup_row(mix))
    }

    pub fn write(&self, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "{}", self.summary())?;
        for (mix, percent) in ABSENT_PERCENTS.iter().enumerate() {
            output::heading(out, format_args!("Per lookup, with {percent}% of the keys absent"))?;
            output::table(out, LOOKUP_HEADINGS, self.lookup_rows(mix))?;
        }
        output::heading(out, FILTER_TITLE)?;
        output::table(out, FILTER_HEADINGS, self.settings.iter().map(Setting::filter_row))?;
        output::heading(out, RANGE_TITLE)?;
        output::table(out, RANGE_HEADINGS, self.settings.iter().map(Setting::range_row))?;
        if self.settings[0].mixes[0].cold_nanos.is_none() {
            writeln!(
                out,
                "\nThe page cache cannot be evicted here: that takes Linux, and --keep on a disk."
            )?;
        }
        Ok(())
    }

    fn series(&self, name: &str, is_reference: bool, y: impl Fn(&Setting) -> f64) -> Series {
        let points = self.settings.iter().map(|setting| (setting.bits_per_key, y(setting)));
        Series { name: name.into(), points: points.collect(), is_reference }
    }

    /// A card with one line for each share of absent keys.
    fn mix_card(&self, title: &str, caption: &str, unit: &str, y: fn(&Mix) -> f64) -> Markup {
        let series = ABSENT_PERCENTS.iter().enumerate().map(|(mix, percent)| {
            self.series(&format!("{percent}% absent"), false, |setting| y(&setting.mixes[mix]))
        });
        html::card(title, caption, chart(unit, series.collect()))
    }

    pub fn page(&self) -> Markup {
        let wasted = vec![
            self.series("measured", false, Setting::wasted),
            self.series("in theory", true, |setting| 1000.0 * setting.expected_false_positives),
            self.series("Bloom, in theory", false, Setting::classic),
        ];
        let body = html! {
            p { (self.summary()) }
            .pair {
                (self.mix_card("Block reads", "A present key needs one read, and an absent key none.",
                    "reads per lookup", |mix| mix.blocks_read))
                (html::card("False positives", "Reads of a block that did not hold the key.",
                    chart("per 1,000 absent keys", wasted)))
                (self.mix_card("Latency, page cache warm", "The mean time of a lookup.",
                    "microseconds", |mix| mix.warm_nanos / 1e3))
                @if self.settings[0].mixes[0].cold_nanos.is_some() {
                    (self.mix_card("Latency, page cache evicted", "Filters and indexes stay in memory.",
                        "microseconds", |mix| mix.cold_nanos.unwrap_or(0.0) / 1e3))
                }
            }
            .pair {
                @for (mix, percent) in ABSENT_PERCENTS.iter().enumerate() {
                    (html::card(&format!("{percent}% of the keys absent"), "Per lookup.",
                        html::table(LOOKUP_HEADINGS, self.lookup_rows(mix), None)))
                }
                (html::card("Filters", FILTER_TITLE,
                    html::table(FILTER_HEADINGS, self.settings.iter().map(Setting::filter_row), None)))
                (html::card("Range filters", RANGE_TITLE,
                    html::table(RANGE_HEADINGS, self.settings.iter().map(Setting::range_row), None)))
            }
        };
        html::page("What filters save on point lookups", body)
    }
}

fn chart(y_title: &str, series: Vec<Series>) -> Markup {
    Chart { x_title: "filter bits a key", y_title, series, mark: None }.render()
}
