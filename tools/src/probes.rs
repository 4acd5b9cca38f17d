//! How many tries it takes to measure a table's filters well, and still in a moment.

/// The absent keys to try on each table, when there are `tables` in all.
pub fn keys_per_table(tables: usize) -> u64 {
    (2_000_000 / tables.max(1) as u64).clamp(20_000, 500_000)
}

/// The empty ranges to try along with `keys` absent keys. A range takes some thirty times as long.
pub fn ranges(keys: u64) -> u64 {
    keys.div_ceil(50)
}
