//! Followers, counters and futures, one call at a time. The service suite times them under load.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{done, time, time_on};
use crate::data::{Data, Scratch, present};
use crate::engines::{RUNTIME, Service, Setup, counter_value};
use crate::job::Job;
use crate::store::Store;

const ROWS: &[&str] =
    &["call-catch-up-idle", "call-catch-up", "call-add", "call-batch-add", "call-insert-async"];

pub fn run<E: Service>(job: &Job, data: &Data) -> Result<()> {
    if !job.wants_any(ROWS) {
        return Ok(());
    }
    let store = Store::<E>::create(job, data, Setup { counters: true, ..job.setup() })?;
    store.fill()?;
    follower(&store)?;
    counters(&store)?;
    let engine = Arc::new(store.engine);
    time_on(job, data, "call-insert-async", |key, value| {
        done(RUNTIME.block_on(Arc::clone(&engine).put_async(key.to_vec(), value.to_vec())))
    })
}

fn follower<E: Service>(store: &Store<E>) -> Result<()> {
    let Store { job, engine, data, dir, .. } = store;
    let scratch = job.scratch()?;
    let mut catch_up_and_get = engine.follower(dir.path(), scratch.path())?;
    let mut sees = |key: &[u8]| {
        data.check(key, Some(0), catch_up_and_get(key)?.as_deref());
        Ok(true)
    };
    time(store, "call-catch-up-idle", |key, _| sees(key))?;
    // Only a new key shows that the follower has moved on.
    let (mut index, mut buffer) = (data.len, Scratch::default());
    time(store, "call-catch-up", |_, _| {
        index += 1;
        store.put(index, 0, &mut buffer)?;
        sees(data.key(present(index), &mut buffer))
    })
}

fn counters<E: Service>(store: &Store<E>) -> Result<()> {
    const COUNTER: &[u8] = b"a counter";
    let (engine, mut count) = (&store.engine, 0);
    time(store, "call-add", |_, _| {
        count += 1;
        ensure!(engine.count_and_get(COUNTER)? == count, "the counter is wrong");
        Ok(true)
    })?;
    time(store, "call-batch-add", |key, value| {
        count += 1;
        done(engine.put_and_count(key, value, COUNTER))
    })?;
    engine.get(COUNTER, |found| assert_eq!(counter_value(found), count))
}
