//! Zipfian gets, and the YCSB mixes A, B, D, E and F on whole values.

use anyhow::Result;

use crate::data::{Scratch, present};
use crate::engines::Engine;
use crate::random::{Rng, Zipf};
use crate::store::{BATCH, Store};
use crate::timing;

pub const ROWS: &[&str] = &["get-zipf", "ycsb-e", "ycsb-d", "ycsb-b", "ycsb-a", "ycsb-f"];

enum Op {
    Read {
        index: u64,
        version: u8,
    },
    Write {
        index: u64,
        version: u8,
    },
    /// Reads `version` and writes the next.
    Modify {
        index: u64,
        version: u8,
    },
    Scan {
        index: u64,
        len: u64,
    },
}

/// Draws operations, and keeps track of what the store holds once they are done.
struct Client<'a> {
    rng: Rng,
    zipf: Zipf,
    versions: &'a mut [u8],
    records: u64,
}

impl Client<'_> {
    fn version(&self, index: u64) -> u8 {
        self.versions.get(index as usize).copied().unwrap_or(0)
    }

    /// Picks a popular record to change. Returns it with its present version.
    fn change(&mut self) -> (u64, u8) {
        let index = self.zipf.scattered(&mut self.rng);
        let version = self.version(index);
        self.versions[index as usize] = version.wrapping_add(1);
        (index, version)
    }

    fn draw(&mut self, row: &str) -> Op {
        let writes = if matches!(row, "ycsb-a" | "ycsb-f") { 50 } else { 5 };
        match (row, self.rng.percent(writes)) {
            ("ycsb-d" | "ycsb-e", true) => {
                self.records += 1;
                Op::Write { index: self.records - 1, version: 0 }
            }
            ("ycsb-f", true) => {
                let (index, version) = self.change();
                Op::Modify { index, version }
            }
            (_, true) => {
                let (index, version) = self.change();
                Op::Write { index, version: version.wrapping_add(1) }
            }
            ("ycsb-e", false) => {
                Op::Scan { index: self.zipf.scattered(&mut self.rng), len: 1 + self.rng.below(100) }
            }
            ("ycsb-d", false) => {
                let index = self.records - 1 - self.zipf.rank(&mut self.rng);
                Op::Read { index, version: self.version(index) }
            }
            (_, false) => {
                let index = self.zipf.scattered(&mut self.rng);
                Op::Read { index, version: self.version(index) }
            }
        }
    }
}

/// Runs the rows on a store that is as it was loaded. E comes before the mixes that change
/// values, since a scan is checked against first versions.
pub fn run<E: Engine>(store: &Store<E>, versions: &mut [u8]) -> Result<()> {
    let job = store.job;
    if !job.wants_any(ROWS) {
        return Ok(());
    }
    let zipf = Zipf::new(store.data.len);
    let popular = |rng: &mut Rng| (present(zipf.scattered(rng)), Some(0));
    // Every cache gets the same time to fill: five time boxes.
    for round in 0..4 {
        store.gets(&format!("zipf warm-up {round}"), popular)?;
    }
    job.row("get-zipf", || store.gets("zipf", popular))?;

    let mut client = Client { rng: Rng::new("ycsb"), zipf, versions, records: store.data.len };
    let mut buffer = Scratch::default();
    for row in &ROWS[1..] {
        let round = || {
            let ops: Vec<_> = (0..BATCH).map(|_| client.draw(row)).collect();
            let took = timing::once(|| ops.iter().try_for_each(|op| apply(store, op, &mut buffer)));
            Ok(took? / BATCH as f64)
        };
        job.row(row, || timing::rounds(job.time_box(), round))?;
    }
    Ok(())
}

fn apply<E: Engine>(store: &Store<E>, op: &Op, buffer: &mut Scratch) -> Result<()> {
    match *op {
        Op::Read { index, version } => store.get((present(index), Some(version)), buffer),
        Op::Write { index, version } => store.put(index, version, buffer),
        Op::Modify { index, version } => {
            store.get((present(index), Some(version)), buffer)?;
            store.put(index, version.wrapping_add(1), buffer)
        }
        Op::Scan { index, len } => store.seek([index; 2], len, buffer),
    }
}
