//! How soon an idle store gives back the space of deleted records.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::range_deletes::remove_heads;
use crate::data::{Data, Keys, Scratch, Values, present};
use crate::engines::{Engine, Lsm};
use crate::job::Job;
use crate::os;
use crate::store::Store;

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    shrink::<E>(job, ["shrink-keys", "shrink-keys-size"], remove_by_key)?;
    shrink::<E>(job, ["shrink-ranges", "shrink-ranges-size"], remove_by_range)
}

/// Removes nine records in ten, and returns the survivors.
type Removal<E> = fn(&Store<E>) -> Result<Vec<u64>>;

fn remove_by_key<E: Engine>(store: &Store<E>) -> Result<Vec<u64>> {
    let (survivors, doomed): (Vec<_>, Vec<_>) =
        (0..store.data.len).partition(|index| index % 10 == 0);
    let mut buffer = Scratch::default();
    for index in doomed {
        store.engine.remove(store.data.key(present(index), &mut buffer))?;
    }
    Ok(survivors)
}

/// The ranges are far smaller than a table, so that no table can simply be dropped.
fn remove_by_range<E: Engine>(store: &Store<E>) -> Result<Vec<u64>> {
    let sorted = store.data.sorted();
    remove_heads(store, sorted.chunks_exact(1_000), 900)?;
    Ok(sorted.chunks_exact(1_000).flat_map(|stretch| &stretch[900..]).copied().collect())
}

/// Watches an idle store, of 1 GB at full size, until it is under twice its live size or a
/// minute has passed.
fn shrink<E: Lsm>(job: &Job, [time_row, size_row]: [&str; 2], remove: Removal<E>) -> Result<()> {
    if !job.wants_any(&[time_row, size_row]) {
        return Ok(());
    }
    let len = job.records / 5_000 * 1_000;
    let data = Data { keys: Keys::Random, values: Values::incompressible(984), len };
    let store = Store::<E>::create(job, &data, job.setup())?;
    store.fill()?;
    let survivors = remove(&store)?;
    let live = survivors.len() as f64 * data.record_bytes();
    let size = || os::disk_bytes(store.dir.path()) as f64 / live;
    let start = Instant::now();
    while size() >= 2.0 && start.elapsed() <= Duration::from_secs(60) {
        std::thread::sleep(Duration::from_millis(50));
    }
    job.report(time_row, start.elapsed().as_nanos() as f64);
    job.report(size_row, size());

    let mut buffer = Scratch::default();
    survivors.iter().try_for_each(|&index| store.get((present(index), Some(0)), &mut buffer))?;
    let mut left = 0;
    store.engine.scan_keys(|_| left += 1)?;
    ensure!(left == survivors.len(), "removed records are still there");
    Ok(())
}
