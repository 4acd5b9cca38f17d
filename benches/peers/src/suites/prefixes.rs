//! Scans of a prefix whose length the store has been told.

use anyhow::{Context, Result, ensure};

use crate::data::{Data, GROUP, Keys, PREFIX_LEN, Scratch, Values, absent, present};
use crate::engines::{Engine, Lsm, Setup, Span};
use crate::job::Job;
use crate::random::Rng;
use crate::store::Store;
use crate::timing;

pub fn run<E: Engine>(job: &Job) -> Result<()> {
    if job.wants_any(&["prefix", "prefix-absent"]) {
        let data = grouped(job);
        let store = grouped_store::<E>(job, &data, true)?;
        store.warm_up()?;
        for (row, stored) in [("prefix", true), ("prefix-absent", false)] {
            job.row(row, || timing::repeat(job.time_box(), prefix_scans(&store, stored)))?;
        }
    }
    Ok(())
}

fn grouped(job: &Job) -> Data {
    Data { keys: Keys::Grouped, values: Values::Halves, len: job.records / 5 / GROUP * GROUP }
}

fn grouped_store<'a, E: Engine>(
    job: &'a Job,
    data: &'a Data,
    filter: bool,
) -> Result<Store<'a, E>> {
    let setup = Setup { prefix_filter: filter.then_some(PREFIX_LEN), ..job.setup() };
    let store = Store::create(job, data, setup)?;
    store.fill()?;
    Ok(store)
}

/// An operation that scans a random prefix, which is `stored` or not.
fn prefix_scans<E: Engine>(store: &Store<E>, stored: bool) -> impl FnMut() -> Result<()> {
    let (mut rng, mut buffer) = (Rng::new("prefixes"), Scratch::default());
    move || {
        let index = rng.below(store.data.len);
        let slot = if stored { present(index) } else { absent(index) };
        let prefix = &store.data.key(slot, &mut buffer)[..PREFIX_LEN];
        let mut count = 0;
        store.engine.scan(Span::Prefix(prefix), |key, value| {
            assert!(key[..PREFIX_LEN] == prefix[..PREFIX_LEN], "a scan left its prefix");
            store.data.check(key, Some(0), Some(value));
            count += 1;
            true
        })?;
        ensure!(count == if stored { GROUP } else { 0 }, "a prefix has {count} entries");
        Ok(())
    }
}

/// Counts the blocks that absent prefixes need, with their length declared and with only the
/// range filters that every table has.
pub fn blocks_needed<E: Lsm>(job: &Job) -> Result<()> {
    const SCANS: u32 = 50_000;
    let data = grouped(job);
    for (row, is_declared) in [("declared-blocks", true), ("undeclared-blocks", false)] {
        job.row(row, || {
            let store = grouped_store::<E>(job, &data, is_declared)?;
            let mut scan = prefix_scans(&store, false);
            let blocks = store.engine.blocks_needed(|| (0..SCANS).try_for_each(|_| scan()))?;
            let blocks = blocks.context("this store does not count blocks")?;
            Ok(1000.0 * blocks as f64 / f64::from(SCANS))
        })?;
    }
    Ok(())
}
