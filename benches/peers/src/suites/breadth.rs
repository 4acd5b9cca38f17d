//! The breadth suite: records and workloads that nothing was tuned for.

use std::time::Duration;

use anyhow::{Result, bail};

use super::{calls, writes};
use crate::data::{Data, Keys, Scratch, Values, present};
use crate::engines::{Engine, Lsm, Setup, Span};
use crate::job::Job;
use crate::random::Rng;
use crate::store::{GET_ROWS, Store};
use crate::{os, timing};

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    let (keys, values) = match job.case.as_str() {
        "empty-values" => (Keys::Short, Values::incompressible(0)),
        "1k-keys" => (Keys::long(), Values::Halves),
        "4k-values" => (Keys::Random, Values::half_compressible(4 << 10)),
        "64k-values" => (Keys::Random, Values::half_compressible(64 << 10)),
        "10m-values" => (Keys::Random, Values::half_compressible(10 << 20)),
        "incompressible" => (Keys::Random, Values::incompressible(100)),
        "descending" => (Keys::Descending, Values::Halves),
        "workloads" => return workloads::<E>(job),
        "small-store" | "large-store" => return calls::run::<E>(job),
        other => bail!("no case is called {other}"),
    };
    let mut data = Data { keys, values, len: job.records * 3 / 10 };
    // At full size, 300,000 records or 200 MB: three times the peers' cache.
    data.len = data.len.min((200.0 * job.records as f64 / data.record_bytes()) as u64).max(2);
    records::<E>(job, &data)
}

fn records<E: Engine>(job: &Job, data: &Data) -> Result<()> {
    if !job.wants_any(&["load", "get-absent", "get", "get-mixed", "scan"]) {
        return Ok(());
    }
    let setup = Setup { large_values: data.record_bytes() > 4096.0, ..job.setup() };
    let (store, mut buffer) = (Store::<E>::create(job, data, setup)?, Scratch::default());
    job.report("load", store.sustain(data.len, |index| store.put(index, 0, &mut buffer))?);
    store.uniform_gets(GET_ROWS)?;
    job.row("scan", || store.full_scan(Span::All))
}

fn workloads<E: Lsm>(job: &Job) -> Result<()> {
    let data = Data::random(job.records / 10);
    let create = || Store::<E>::create(job, &data, job.setup());
    // First, while the process has no freed memory to reuse.
    if job.wants_any(&["tiny-memory", "tiny-disk", "idle-cpu"]) {
        tiny_store::<E>(job)?;
    }
    if job.wants_any(&["hot-put", "hot-get", "hot-seek"]) {
        hot_key(&create()?)?;
    }
    if job.wants_any(&["keyspaces-create", "keyspaces-put", "keyspaces-get"]) {
        keyspaces(&create()?)?;
    }
    if job.wants_any(&["snapshot-put", "snapshot-get"]) {
        old_snapshot(&create()?)?;
    }
    job.row("put-16", || writes::concurrent_puts(&create()?, 16))?;
    job.row("get-16", || {
        let store = create()?;
        store.fill()?;
        store.concurrent_gets(16)
    })?;
    job.row("open-write-close", || {
        let (dir, mut buffer) = (job.scratch()?, Scratch::default());
        let (_, each) = timing::bounded(100, 5 * job.time_box(), |index| {
            let engine = E::open(dir.path(), job.setup())?;
            let (key, value) = data.record(index, 0, &mut buffer);
            engine.put(key, value)?;
            let earlier = data.key(present(index / 2), &mut buffer);
            engine.get(earlier, |found| data.check(earlier, Some(0), found))
        })?;
        Ok(each)
    })
}

fn tiny_store<E: Engine>(job: &Job) -> Result<()> {
    let (data, before) = (Data::random(100), os::anonymous_kib()?);
    let store = Store::<E>::create(job, &data, job.setup())?;
    store.put_batches(0..data.len)?;
    let mut rng = Rng::new("tiny");
    store.lookups(data.len, false, || store.any_present(&mut rng))?;
    job.report("tiny-memory", 1024.0 * os::anonymous_kib()?.saturating_sub(before) as f64);
    job.report("tiny-disk", os::disk_bytes(store.dir.path()) as f64);
    job.row("idle-cpu", || {
        store.engine.settle()?;
        let before = os::cpu_nanos();
        std::thread::sleep(Duration::from_secs(1));
        Ok(os::cpu_nanos() - before)
    })
}

fn hot_key<E: Engine>(store: &Store<E>) -> Result<()> {
    let (job, mut buffer) = (store.job, Scratch::default());
    store.put_batches(0..2)?;
    // The last version is 0, which is what a seek expects.
    let count = 2 * store.data.len;
    let put = |done| store.put(0, (count - 1 - done) as u8, &mut buffer);
    job.report("hot-put", timing::bounded(count, Duration::MAX, put)?.1);
    job.row("hot-get", || store.gets("hot", |_| (present(0), Some(0))))?;
    job.row("hot-seek", || timing::repeat(job.time_box(), || store.seek([0; 2], 2, &mut buffer)))
}

fn keyspaces<E: Lsm>(store: &Store<E>) -> Result<()> {
    const COUNT: u64 = 200;
    let Store { job, engine, data, .. } = store;
    let mut spaces = Vec::new();
    let create =
        |number| engine.keyspace(&format!("space{number}")).map(|space| spaces.push(space));
    job.report("keyspaces-create", timing::bounded(COUNT, Duration::MAX, create)?.1);

    let (mut rng, mut buffer) = (Rng::new("keyspaces"), Scratch::default());
    let (_, each) = timing::bounded(data.len, Duration::MAX, |index| {
        let (key, value) = data.record(index, 0, &mut buffer);
        engine.put_in(&spaces[(index % COUNT) as usize], key, value)
    })?;
    job.report("keyspaces-put", each);
    let get = || {
        let index = rng.below(data.len);
        let key = data.key(present(index), &mut buffer);
        engine
            .get_in(&spaces[(index % COUNT) as usize], key, |found| data.check(key, Some(0), found))
    };
    job.row("keyspaces-get", || timing::repeat(job.time_box(), get))
}

/// Overwrites every record three times under a snapshot, then reads the snapshot.
fn old_snapshot<E: Lsm>(store: &Store<E>) -> Result<()> {
    let Store { job, engine, data, .. } = store;
    store.fill()?;
    let snapshot = engine.snapshot();
    let (mut rng, mut buffer) = (Rng::new("snapshot"), Scratch::default());
    let put = |done| store.put(done % data.len, 1 + (done / data.len) as u8, &mut buffer);
    job.report("snapshot-put", store.sustain(3 * data.len, put)?);
    let get = || {
        let key = data.key(present(rng.below(data.len)), &mut buffer);
        data.check(key, Some(0), snapshot(key)?.as_deref());
        Ok(())
    };
    job.row("snapshot-get", || timing::repeat(job.time_box(), get))
}
