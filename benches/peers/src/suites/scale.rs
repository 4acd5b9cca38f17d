//! The scale suite: one long load in batches, measured at a tenth of the way and at the end.

use anyhow::{Context, Result};

use crate::data::{Data, Scratch, present};
use crate::engines::{Engine, Lsm, Setup};
use crate::job::Job;
use crate::random::Rng;
use crate::store::{GET_ROWS, Store};
use crate::{heap, os, timing};

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    // The tight budget is one byte a record, so even the filters, at 10 bits a key, do not fit.
    let is_tight = job.case == "tight-budget";
    let budget = if is_tight { job.records.max(4 << 20) as usize } else { job.budget };
    let (data, heap) = (Data::random(job.records), heap::Watch::start());
    let store = measure::<E>(job, &data, Setup { budget, is_tight, ..job.setup() })?;
    if job.engine.is_sievedb() {
        if job.wants_any(&["metadata-reads", "metadata-page"]) {
            metadata_reads(&store)?;
        }
        job.report("heap", heap.peak_percent_of(budget));
    }
    Ok(())
}

fn measure<'a, E: Engine>(job: &'a Job, data: &'a Data, setup: Setup) -> Result<Store<'a, E>> {
    let store = Store::<E>::create(job, data, setup)?;
    let (written_before, mut took, mut loaded) = (os::bytes_written()?, 0.0, 0);
    let mut load_to = |len: u64| {
        took +=
            timing::once(|| store.put_batches(loaded..len).and_then(|()| store.engine.settle()))?;
        loaded = len;
        let written = (os::bytes_written()? - written_before) as f64;
        anyhow::Ok((took / len as f64, written / (len as f64 * data.record_bytes())))
    };
    let (early, whole) = (load_to(data.len / 10)?, load_to(data.len)?);
    job.report("load-batch", whole.0);
    job.report("load-growth", whole.0 / early.0);
    job.report("written-growth", whole.1 / early.1);
    job.report(
        "disk",
        os::disk_bytes(store.dir.path()) as f64 / (data.len as f64 * data.record_bytes()),
    );
    store.uniform_gets(GET_ROWS)?;
    job.row("written", || {
        // Reads may set off merges too.
        store.reach_steady_state()?;
        Ok((os::bytes_written()? - written_before) as f64 / (data.len as f64 * data.record_bytes()))
    })?;
    let (store, took) = store.reopen((present(0), Some(0)))?;
    job.report("open", took);
    job.report("resident", 1024.0 * os::number("/proc/self/status", "VmHWM")? as f64);
    Ok(store)
}

/// The most that any one lookup reads of filters and indexes, once each table has been opened.
fn metadata_reads<E: Lsm>(store: &Store<E>) -> Result<()> {
    let (mut rng, mut buffer) = (Rng::new("metadata"), Scratch::default());
    for _ in 0..100 {
        store.lookups(1000, false, || store.any_present(&mut rng))?;
    }
    let (mut most_reads, mut largest_read) = (0.0_f64, 0.0_f64);
    let so_far = || store.engine.metadata_reads().context("this store does not count them");
    let mut before = so_far()?;
    for _ in 0..20_000 {
        let lookup =
            if rng.percent(50) { store.any_present(&mut rng) } else { store.any_absent(&mut rng) };
        store.get(lookup, &mut buffer)?;
        let after = so_far()?;
        let runs = store.engine.sorted_runs()?.context("this store does not count its runs")?;
        let [reads, bytes] = [0, 1].map(|count| (after[count] - before[count]) as f64);
        most_reads = most_reads.max(reads / runs as f64);
        largest_read = largest_read.max(bytes / reads.max(1.0));
        before = after;
    }
    store.job.report("metadata-reads", most_reads);
    store.job.report("metadata-page", largest_read);
    Ok(())
}
