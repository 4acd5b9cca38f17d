//! The calls that most LSM stores have, one after another on the same store.

use std::time::Instant;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use super::{count_all, done, time};
use crate::data::{Data, Records, Scratch, absent, present};
use crate::engines::{Bank, Call, Lsm, Setup, Span};
use crate::job::Job;
use crate::random::Rng;
use crate::store::Store;
use crate::timing;

/// Returns the directory of the store, which is closed.
pub fn run<E: Lsm>(job: &Job, data: &Data) -> Result<TempDir> {
    let store = Store::<E>::create(job, data, Setup { short_scans: true, ..job.setup() })?;
    store.fill()?;
    reads(&store)?;
    upkeep(&store)?;
    writes(&store)?;
    let (store, took) = store.reopen((present(0), Some(0)))?;
    job.report("call-open", took);
    let Store { engine, dir, .. } = store;
    let close = timing::once(|| {
        drop(engine);
        Ok(())
    });
    job.report("call-close", close?);

    job.row("call-transaction", || {
        let bank = E::Bank::open(dir.path(), job.setup())?;
        let (mut rng, [mut a, mut b]) = (Rng::new("bank"), Default::default());
        timing::repeat(job.time_box() / 3, || {
            let from = rng.below(data.len);
            let accounts = [data.key(absent(from), &mut a), data.key(absent(from + 1), &mut b)];
            ensure!(bank.transfer(accounts, 0)? == [[0; 8]; 2], "a balance is wrong");
            Ok(())
        })
    })?;
    Ok(dir)
}

fn reads<E: Lsm>(store: &Store<E>) -> Result<()> {
    let Store { job, engine, data, .. } = store;
    time(store, "call-get", |key, _| {
        done(engine.get(key, |found| data.check(key, Some(0), found)))
    })?;
    job.row("call-get-many", || {
        let mut rng = Rng::new("many");
        timing::rounds(job.time_box() / 3, || {
            store.lookups(20, true, || store.any_present(&mut rng))
        })
    })?;
    let first_of = |span: Span| {
        let mut found = false;
        engine.scan(span, |key, value| {
            data.check(key, Some(0), Some(value));
            found = true;
            false
        })?;
        ensure!(found, "a scan found nothing");
        Ok(true)
    };
    time(store, "call-iter", |_, _| first_of(Span::Owned))?;
    time(store, "call-last", |_, _| first_of(Span::Backwards))?;
    time(store, "call-seek", |key, _| first_of(Span::From(key)))?;
    time(store, "call-prefix", |key, _| first_of(Span::Prefix(&key[..8])))?;
    time(store, "call-snapshot", |key, _| {
        data.check(key, Some(0), engine.snapshot()(key)?.as_deref());
        Ok(true)
    })?;
    time(store, "call-count", |_, _| count_all(store))?;
    time(store, "call-keyspace", |_, _| done(engine.keyspace("default").map(drop)))?;
    [
        ("call-contains-key", Call::ContainsKey),
        ("call-get-cached", Call::GetCached),
        ("call-keys", Call::FirstKey),
        ("call-approximate-len", Call::ApproximateLen),
        ("call-stats", Call::Stats),
        ("call-keyspace-names", Call::KeyspaceNames),
    ]
    .into_iter()
    .try_for_each(|(row, call)| time(store, row, |key, value| engine.call(call, key, value)))
}

fn upkeep<E: Lsm>(store: &Store<E>) -> Result<()> {
    let Store { job, engine, data, .. } = store;
    job.row("call-compact", || timing::once(|| engine.compact()))?;
    time(store, "call-wait-idle", |_, _| done(engine.settle()))?;
    time(store, "call-checkpoint", |key, value| {
        engine.call(Call::Checkpoint(&job.scratch()?.path().join("copy")), key, value)
    })?;
    backups(store)?;
    time(store, "call-clear-keyspace", |key, value| {
        engine.put_in(&engine.keyspace("other")?, key, value)?;
        engine.call(Call::ClearKeyspace("other"), key, value)
    })?;
    time(store, "call-drop-keyspace", |key, value| {
        engine.put_in(&engine.keyspace("other")?, key, value)?;
        engine.call(Call::DropKeyspace("other"), key, value)
    })?;
    for (row, call) in [
        ("call-sync", Call::Sync),
        ("call-flush", Call::Flush),
        ("call-compact-range", Call::CompactRange),
    ] {
        time(store, row, |key, value| {
            engine.put(key, value).and_then(|()| engine.call(call, key, value))
        })?;
    }
    job.row("call-ingest", || {
        let mut records = Records::default();
        records.refill(data, Data::random(100).sorted());
        timing::repeat(job.time_box() / 3, || engine.ingest(&records))
    })?;
    engine.settle()
}

fn backups<E: Lsm>(store: &Store<E>) -> Result<()> {
    let Store { job, engine, .. } = store;
    if !job.wants_group("call-backup") {
        return Ok(());
    }
    let dir = job.scratch()?;
    let (backup, start) = (Call::Backup(dir.path()), Instant::now());
    if engine.call(backup, &[], &[])? {
        job.report("call-backup", start.elapsed().as_nanos() as f64);
    }
    time(store, "call-backup-again", |key, value| {
        engine.put(key, value).and_then(|()| engine.call(backup, key, value))
    })
}

fn writes<E: Lsm>(store: &Store<E>) -> Result<()> {
    let Store { engine, data, .. } = store;
    for (row, call) in [
        ("call-update", Call::Update),
        ("call-compare-and-swap", Call::CompareAndSwap),
        ("call-insert-with-ttl", Call::InsertWithTtl),
    ] {
        time(store, row, |key, value| engine.call(call, key, value))?;
    }
    time(store, "call-insert", |key, value| done(engine.put(key, value)))?;
    time(store, "call-insert-and-len", |key, value| {
        engine.put(key, value).and_then(|()| engine.call(Call::ApproximateLen, key, value))
    })?;
    let (mut rng, mut records) = (Rng::new("batch"), Records::default());
    time(store, "call-batch", |_, _| {
        done(engine.put_batch(records.refill(data, (0..10).map(|_| rng.below(data.len)))))
    })?;
    // A key cut short lies just before a stored one.
    time(store, "call-remove", |key, _| done(engine.remove(&key[..15])))?;
    if E::REMOVES_RANGES && store.job.wants("call-remove-range") {
        // A fixed number, since the flush that follows pays for each.
        let mut buffer = Scratch::default();
        let (_, each) = timing::bounded(1_000, store.job.time_box(), |_| {
            let key = data.key(present(rng.below(data.len)), &mut buffer);
            engine.remove_range(&key[..15], key)
        })?;
        store.job.report("call-remove-range", each);
    }
    Ok(())
}
