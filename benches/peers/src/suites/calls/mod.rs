//! Times every call and command on a small and a large store, to show costs that grow with it.
//!
//! A call that writes stores the value that is already there, so that every read can be checked.

mod commands;
mod common;
mod inputs;
mod large_values;
mod servers;
#[cfg(all(feature = "sievedb", not(feature = "baseline")))]
mod sieve;

use anyhow::{Result, ensure};

use crate::data::{Data, Scratch};
use crate::engines::{Engine, Lsm, Name, Service};
use crate::job::Job;
use crate::random::Rng;
use crate::store::Store;
use crate::timing;

const SMALL_STORE_LEN: u64 = 100;

/// The records of the job's store, or `None` if its case is not one of the two stores.
fn records(job: &Job) -> Option<Data> {
    match job.case.as_str() {
        "small-store" => Some(Data::random(SMALL_STORE_LEN)),
        "large-store" => Some(Data::random(job.records)),
        _ => None,
    }
}

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    let Some(data) = records(job) else { return Ok(()) };
    let wants_commands = job.engine == Name::Sievedb && job.wants_group("command-");
    if job.wants_group("call-large-") {
        large_values::run::<E>(job, SMALL_STORE_LEN.max(data.len / 100))?;
    }
    #[cfg(all(feature = "sievedb", not(feature = "baseline")))]
    if job.engine == Name::Sievedb && job.wants_group("call-") {
        sieve::run(job, &data)?;
    }
    if wants_commands || job.wants_group("call-") {
        let store = common::run::<E>(job, &data)?;
        if wants_commands {
            commands::run(job, store.path(), &data)?;
        }
    }
    Ok(())
}

pub fn run_for_servers<E: Service>(job: &Job) -> Result<()> {
    records(job).map_or(Ok(()), |data| servers::run::<E>(job, &data))
}

/// Measures a row by repeating `op` on random records. It returns false if the store cannot do it.
fn time<E: Engine>(
    store: &Store<E>,
    row: &str,
    op: impl FnMut(&[u8], &[u8]) -> Result<bool>,
) -> Result<()> {
    time_on(store.job, store.data, row, op)
}

/// The same, for an engine that is not held in a [`Store`].
fn time_on(
    job: &Job,
    data: &Data,
    row: &str,
    mut op: impl FnMut(&[u8], &[u8]) -> Result<bool>,
) -> Result<()> {
    let (mut rng, mut buffer) = (Rng::new(row), Scratch::default());
    let mut once = || {
        let (key, value) = data.record(rng.below(data.len), 0, &mut buffer);
        op(key, value)
    };
    if job.wants(row) && once()? {
        job.report(row, timing::repeat(job.time_box() / 3, || once().map(drop))?);
    }
    Ok(())
}

fn done(outcome: Result<()>) -> Result<bool> {
    outcome.map(|()| true)
}

fn count_all<E: Lsm>(store: &Store<E>) -> Result<bool> {
    let count = store.engine.count()?;
    ensure!(count == store.data.len, "{count} keys were counted, of {}", store.data.len);
    Ok(true)
}
