//! Times estimates and a semi-join on a store of two million records of 16 + 100 bytes.

use std::time::Instant;

use sievedb::filter::{Filter, SplitBlock};
use sievedb::{Db, Result};

const KEYS: u64 = 2_000_000;

fn key(number: u64) -> String {
    format!("user{number:012}")
}

/// Prints the result of `work`, and the median of five times.
fn time<T: ToString>(what: &str, work: impl Fn() -> Result<T>) -> Result<()> {
    let mut runs = Vec::new();
    for _ in 0..5 {
        let start = Instant::now();
        let result = work()?;
        runs.push((start.elapsed(), result.to_string()));
    }
    runs.sort();
    println!("| {what} | {:.1?} | {} |", runs[2].0, runs[2].1);
    Ok(())
}

fn main() -> Result<()> {
    let db = Db::temporary()?;
    db.ingest((0..KEYS).map(|n| (key(n), format!("{:x>100}", n.wrapping_mul(u64::MAX / 7919)))))?;
    let mut batch = db.batch();
    (0..KEYS).step_by(10).for_each(|n| batch.remove(&db, key(n)));
    batch.commit()?;
    db.flush()?;
    let mut filter = SplitBlock::new(KEYS / 100, 0.01)?;
    (1..KEYS).step_by(100).for_each(|n| filter.insert(key(n)));

    println!("| call | time | keys |\n|---|--:|--:|");
    time("`iter().count()`", || Ok(db.iter().count()))?;
    // `approximate_len` remembers its answer. This call does the same work, and does not.
    time("`approximate_len()`, the first time", || Ok(db.estimate_range(..)?.keys))?;
    time("`approximate_len()`, again", || db.approximate_len())?;
    let passes = |entry: &Result<(_, _)>| entry.as_ref().is_ok_and(|(key, _)| filter.contains(key));
    time("`iter().filter(..)` that probes each key", || Ok(db.iter().filter(passes).count()))?;
    time("`iter().matching(filter)`", || Ok(db.iter().matching(filter.clone()).count()))?;
    time("`estimate_matching(.., &filter)`", || Ok(db.estimate_matching(.., &filter)?.keys))
}
