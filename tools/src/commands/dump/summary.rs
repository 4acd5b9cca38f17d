//! What a table says of itself, and what its filters are measured to do.

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use sievedb::inspect::{Filters, Rates, TableDetails, TableFile};

use super::picture;
use crate::args::Spelling;
use crate::output::{self, fact};
use crate::{describe, probes, units};

/// Each part is `None` if damage hides it.
pub struct Summary<'a> {
    file: &'a TableFile,
    built: Option<(TableDetails, Filters)>,
    pub words: Option<Vec<u64>>,
    probes: u64,
    measured: Option<Rates>,
    measured_prefix_rate: Option<f64>,
    measured_range_rate: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn new(file: &'a TableFile, probes: u64) -> Self {
        Self {
            file,
            built: file.details().zip(file.filters()),
            words: file.table_filter_words(),
            probes,
            measured: file.measure(probes),
            measured_prefix_rate: file.measure_prefix_filter(probes),
            measured_range_rate: file.measure_range_filter(probes::ranges(probes)),
        }
    }

    pub fn write(&self, out: &mut dyn Write, spelling: Spelling) -> Result<()> {
        match &self.built {
            Some((details, _)) => write_details(out, details, self.data_bytes(), spelling)?,
            None => writeln!(
                out,
                "  Its properties cannot be read. --blocks and --entries show what can."
            )?,
        }
        let sections = self.file.sections().into_iter().filter(|(_, extent)| !extent.is_empty());
        let rows: Vec<_> = sections
            .map(|(name, extent)| {
                let len = extent.end - extent.start;
                let share = format!("{:.2}%", 100.0 * units::ratio(len, self.file.bytes()));
                [name.into(), extent.start.to_string(), units::bytes(len), share]
            })
            .collect();
        if !rows.is_empty() {
            output::heading(out, "Sections")?;
            output::table(out, ["section", ">offset", ">size", ">share"], rows)?;
        }
        self.built
            .as_ref()
            .map_or(Ok(()), |(details, filters)| self.write_filters(out, details, filters))
    }

    fn data_bytes(&self) -> u64 {
        let mut sections = self.file.sections().into_iter();
        sections.find(|(name, _)| *name == "data blocks").map_or(0, |(_, extent)| extent.end)
    }

    fn write_filters(
        &self,
        out: &mut dyn Write,
        details: &TableDetails,
        filters: &Filters,
    ) -> Result<()> {
        output::heading(out, "Filters, and the share of absent keys that pass")?;
        let row = |name: &str, bytes: u64, expected, measured: Option<f64>, design: String| {
            let bits = units::number(units::ratio(8 * bytes, details.info.keys));
            let measured = measured.map_or("-".into(), units::percent);
            let design = if bytes == 0 { "none".into() } else { design };
            [name.into(), units::bytes(bytes), bits, units::percent(expected), measured, design]
        };
        let stage = |name, bytes, rate: fn(Rates) -> f64, design| {
            row(name, bytes, rate(filters.expected), self.measured.map(rate), design)
        };
        let fill = self.words.as_deref().map_or("damaged".into(), |words| {
            format!("{} full", units::percent(picture::fill(words)))
        });
        let bloom = format!("Bloom, {}, {fill}", units::counted(filters.probes.into(), "probe"));
        let solved = format!("solved, {}-bit fingerprints", filters.fingerprint_bits);
        let tried = format!("{} tried", units::counted(self.probes, "key"));
        let mut rows = vec![
            stage("table filter", filters.table_filter_bytes, |it| it.table_filter, bloom),
            stage("block filters", filters.block_filter_bytes, |it| it.block_filters, solved),
            stage(
                "both",
                details.info.filter_bytes,
                |it| it.both,
                self.measured.map_or(String::new(), |_| tried),
            ),
        ];
        if filters.prefix_len > 0 {
            let design = format!(
                "Bloom, {} prefixes of {} bytes",
                units::count(filters.prefixes),
                filters.prefix_len
            );
            let (bytes, expected) = (filters.prefix_filter_bytes, filters.expected_prefix_rate);
            rows.push(row("prefix filter", bytes, expected, self.measured_prefix_rate, design));
        }
        if filters.range_filter_bytes > 0 {
            let design =
                format!("{} tried", units::counted(probes::ranges(self.probes), "empty range"));
            let mut cells = row(
                "range filter",
                filters.range_filter_bytes,
                0.0,
                self.measured_range_rate,
                design,
            );
            // Its rate depends on the keys, so its size predicts none.
            cells[3] = "-".into();
            rows.push(cells);
        }
        Ok(output::table(
            out,
            ["stage", ">size", ">bits a key", ">expected", ">measured", ""],
            rows,
        )?)
    }

    pub fn json(&self, spelling: Spelling) -> Value {
        let section = |(name, at): (&str, std::ops::Range<u64>)| json!({ "name": name, "offset": at.start, "bytes": at.end - at.start });
        let sections: Vec<_> = self.file.sections().into_iter().map(section).collect();
        let Some((details, filters)) = &self.built else {
            return json!({ "bytes": self.file.bytes(), "entries": null, "sections": sections, "filter": null });
        };
        let mut object = describe::table_json(&details.info, spelling);
        let more = json!({
            "store_id": format!("{:016x}", details.store_id),
            "format_version": details.format_version,
            "checksum": details.checksum,
            "compression": describe::compression(details.compression),
            "key_bytes": details.key_bytes,
            "value_bytes": details.value_bytes,
            "blocks": details.blocks,
            "index_pages": details.index_pages,
            "sections": sections,
            "filter": self.filter_json(details, filters),
        });
        crate::json::extend(&mut object, more);
        object
    }

    fn filter_json(&self, details: &TableDetails, filters: &Filters) -> Value {
        json!({
            "bits_per_key": details.info.bits_per_key(),
            "expected_fpr": filters.expected.both,
            "measured_fpr": self.measured.map(|it| it.both),
            "keys_tried": self.probes,
            "table_filter": {
                "bytes": filters.table_filter_bytes,
                "probes": filters.probes,
                "fill": self.words.as_deref().map(picture::fill),
                "expected_fpr": filters.expected.table_filter,
                "measured_fpr": self.measured.map(|it| it.table_filter),
            },
            "block_filters": {
                "bytes": filters.block_filter_bytes,
                "fingerprint_bits": filters.fingerprint_bits,
                "expected_fpr": filters.expected.block_filters,
                "measured_fpr": self.measured.map(|it| it.block_filters),
            },
            "prefix_filter": (filters.prefix_len > 0).then(|| json!({
                "bytes": filters.prefix_filter_bytes,
                "prefix_len": filters.prefix_len,
                "prefixes": filters.prefixes,
                "expected_fpr": filters.expected_prefix_rate,
                "measured_fpr": self.measured_prefix_rate,
            })),
            "range_filter": (filters.range_filter_bytes > 0).then(|| json!({
                "bytes": filters.range_filter_bytes,
                "measured_fpr": self.measured_range_rate,
            })),
        })
    }
}

fn write_details(
    out: &mut dyn Write,
    details: &TableDetails,
    data_bytes: u64,
    spelling: Spelling,
) -> Result<()> {
    let TableDetails { info, store_id, format_version, checksum, .. } = details;
    let number = info.number;
    fact(
        out,
        "footer",
        format_args!(
            "table {number} of store {store_id:016x}, format {format_version}, checksum {checksum:08x}"
        ),
    )?;
    fact(out, "key range", describe::span(&info.span, |key| spelling.brief(key)))?;
    let (keys, tombstones) =
        (units::counted(info.keys, "key"), units::counted(info.tombstones, "tombstone"));
    let ranges = units::counted(info.range_tombstones, "range tombstone");
    fact(
        out,
        "entries",
        format_args!("{} for {keys}; {tombstones}, {ranges}", units::count(info.entries)),
    )?;
    if let Some(times) = &info.expiry {
        fact(
            out,
            "expiry",
            format_args!("from {} to {}", units::time(*times.start()), units::time(*times.end())),
        )?;
    }
    let [keys, values, stored] =
        [details.key_bytes, details.value_bytes, data_bytes].map(units::bytes);
    let (codec, share) = (
        describe::compression(details.compression),
        units::ratio(data_bytes, details.key_bytes + details.value_bytes),
    );
    fact(
        out,
        "compression",
        format_args!(
            "{codec}: {keys} of keys and {values} of values in {stored} ({})",
            units::percent(share)
        ),
    )?;
    let pages = details
        .index_pages
        .map_or("unreadable pages".into(), |pages| units::counted(pages as u64, "page"));
    Ok(fact(out, "index", format_args!("{} in {pages}", units::counted(details.blocks, "block")))?)
}
