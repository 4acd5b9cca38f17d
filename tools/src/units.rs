//! Numbers as people read them.

use std::time::{Duration, SystemTime};

/// `1.5 MiB`
pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

/// `1,234,567`
pub fn count(count: u64) -> String {
    indicatif::HumanCount(count).to_string()
}

/// `1 key`, `2,000 keys`
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// Three significant digits, or all that come before the point: `0.00231`, `17.5`, `2,048`.
pub fn number(number: f64) -> String {
    if number >= 99.95 || number.abs() < 1e-9 {
        return count(number.round() as u64);
    }
    // 9.996 rounds up to 10.0, which has one decimal fewer.
    let decimals = (2.0 - (number.abs() / 0.9995).log10().floor()).max(0.0) as usize;
    format!("{number:.decimals$}")
}

/// A share of 1 as `0.231%`.
pub fn percent(share: f64) -> String {
    format!("{}%", number(100.0 * share))
}

/// `85.0 ns`, `1.25 s`
pub fn duration(duration: Duration) -> String {
    nanos(duration.as_nanos() as f64)
}

/// Like [`duration`], for a number of nanoseconds.
pub fn nanos(nanos: f64) -> String {
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (size, unit) = units.into_iter().find(|&(size, _)| nanos >= size).unwrap_or((1.0, "ns"));
    format!("{} {unit}", number(nanos / size))
}

/// `part / whole`, or 0 if there is no whole.
pub fn ratio(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// `2027-01-02T07:30:00Z`
pub fn time(time: SystemTime) -> String {
    let year_9999 = SystemTime::UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_seconds(time.clamp(SystemTime::UNIX_EPOCH, year_9999)).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_keep_three_digits() {
        let shown = [0.0, 0.002314, 9.994, 9.996, 99.96, 2048.4].map(super::number);
        assert_eq!(shown, ["0", "0.00231", "9.99", "10.0", "100", "2,048"]);
    }
}
