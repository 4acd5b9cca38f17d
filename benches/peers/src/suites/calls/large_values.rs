//! The calls whose cost depends on how a store keeps large values.

use anyhow::Result;

use super::{count_all, done, time};
use crate::data::{Data, Keys, Values, present};
use crate::engines::{Call, Lsm, Setup};
use crate::job::Job;
use crate::store::Store;
use crate::timing;

pub fn run<E: Lsm>(job: &Job, len: u64) -> Result<()> {
    let data = Data { keys: Keys::Random, values: Values::large(16 << 10, 0), len };
    let setup = Setup { large_values: true, incompressible: true, ..job.setup() };
    let store = Store::<E>::create(job, &data, setup)?;
    store.fill()?;
    let engine = &store.engine;
    time(&store, "call-large-get", |key, _| {
        done(engine.get(key, |found| data.check(key, Some(0), found)))
    })?;
    time(&store, "call-large-contains-key", |key, value| {
        engine.call(Call::ContainsKey, key, value)
    })?;
    time(&store, "call-large-keys", |key, value| engine.call(Call::FirstKey, key, value))?;
    time(&store, "call-large-count", |_, _| count_all(&store))?;
    time(&store, "call-large-checkpoint", |key, value| {
        engine.call(Call::Checkpoint(&job.scratch()?.path().join("copy")), key, value)
    })?;
    time(&store, "call-large-flush", |key, value| {
        engine.put(key, value).and_then(|()| engine.call(Call::Flush, key, value))
    })?;
    time(&store, "call-large-insert", |key, value| done(engine.put(key, value)))?;
    job.row("call-large-compact", || timing::once(|| engine.compact()))?;
    job.row("call-large-open", || Ok(store.reopen((present(0), Some(0)))?.1))
}
