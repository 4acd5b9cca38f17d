//! Unique visitors by day and for the whole week, from one small sketch a day.
//!
//! Daily counts cannot be added up, since visitors come back. Sketches can be united.

use std::collections::HashSet;

use sievedb::sketch::HyperLogLog;
use sievedb::{Db, Result};

/// A day's page views: regulars who come daily, some newcomers, and each of them three times.
fn page_views(day: u32) -> impl Iterator<Item = String> {
    let regulars = (0..20_000).map(|n| format!("regular-{n}"));
    let newcomers = (0..2_000 * day).map(move |n| format!("newcomer-{day}-{n}"));
    std::iter::repeat_n(regulars.chain(newcomers), 3).flatten()
}

pub fn main() -> Result<()> {
    let db = Db::temporary()?;
    let visitors = db.keyspace("visitors")?;
    for day in 1..=7 {
        let mut sketch = HyperLogLog::new();
        page_views(day).for_each(|visitor| sketch.insert(visitor));
        visitors.insert(format!("2026-06-{day:02}"), sketch.to_bytes())?;
    }

    let mut week = HyperLogLog::new();
    for entry in visitors.range("2026-06-01"..="2026-06-07") {
        let (date, bytes) = entry?;
        let day = HyperLogLog::from_bytes(&bytes)?;
        println!("{}  {}, from {} bytes", date.escape_ascii(), day.estimate(), bytes.len());
        week.union(&day);
    }

    let exact = (1..=7).flat_map(page_views).collect::<HashSet<_>>().len() as u64;
    println!("the week    {}; exactly {exact}", week.estimate());
    assert!(week.estimate().value.abs_diff(exact) < exact / 40);
    Ok(())
}
