//! The table of what other filter sizes would do, which `stats` and `report` show.

use sievedb::inspect::Shape;

use crate::units;

/// The settings that a keyspace's own is compared with.
const OTHER_BITS: [f64; 9] = [0.0, 4.0, 6.0, 8.0, 10.0, 12.0, 14.0, 16.0, 20.0];

pub const HEADINGS: [&str; 5] =
    [">bits a key", ">filter memory", ">change", ">wasted reads", ">once compacted"];

/// The settings to forecast, which include the keyspace's own.
pub fn settings(shape: &Shape) -> Vec<f64> {
    including(&OTHER_BITS, shape.filter_bits_per_key)
}

/// `settings` and one more, in order, with none twice.
pub fn including(settings: &[f64], more: f64) -> Vec<f64> {
    let mut bits = [settings, &[more]].concat();
    bits.sort_by(f64::total_cmp);
    bits.dedup();
    bits
}

/// One row under [`HEADINGS`]. Reads are per 1,000 absent keys.
pub fn row(shape: &Shape, bits: f64) -> [String; 5] {
    let (forecast, now) = (shape.forecast(bits), shape.total(|table| table.filter_bytes));
    let sign = if forecast.filter_bytes < now { '-' } else { '+' };
    let change = forecast.filter_bytes.abs_diff(now);
    [
        bits.to_string(),
        units::bytes(forecast.filter_bytes),
        if change <= now / 100 { "none".into() } else { format!("{sign}{}", units::bytes(change)) },
        units::number(1000.0 * forecast.wasted_reads),
        units::number(1000.0 * forecast.wasted_reads_compacted),
    ]
}
