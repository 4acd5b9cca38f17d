//! The calls that only sievedb has. Their yardsticks are its plain calls, in the rows beside them.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use sievedb::{Db, Durability, Event, Expiry};

use crate::data::{Data, Records, Scratch, absent, present};
use crate::engines::sieve::Sieve;
use crate::engines::{Engine, RUNTIME, counter_value};
use crate::job::Job;
use crate::random::{Rng, mix};
use crate::store::{BATCH, Store};
use crate::timing;

pub fn run(job: &Job, data: &Data) -> Result<()> {
    let store = Store::<Sieve>::create(job, data, job.setup())?;
    store.fill()?;
    reads(&store)?;
    opens(&store)?;
    keyspaces(&store)?;
    batches(&store)?;
    transactions(&store)?;
    watches(&store)?;
    removals(&store)?;
    // No write above may have changed a record.
    let mut rng = Rng::new("unchanged");
    store.lookups(BATCH, false, || store.any_present(&mut rng))?;
    drop(store);
    if job.wants_group("call-typed") { typed(job, data) } else { Ok(()) }
}

fn time(
    store: &Store<Sieve>,
    row: &str,
    mut op: impl FnMut(&Db, &[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    super::time(store, row, |key, value| super::done(op(&store.engine.db, key, value)))
}

fn holds(condition: bool) -> Result<()> {
    ensure!(condition, "a call gave the wrong answer");
    Ok(())
}

fn reads(store: &Store<Sieve>) -> Result<()> {
    time(store, "call-expiry", |db, key, _| holds(db.expiry(key)? == Some(Expiry::Never)))?;
    time(store, "call-count-prefix", |db, key, _| holds(db.prefix(key).try_count()? == 1))?;
    time(store, "call-health", |db, _, _| Ok(db.health()?))?;
    time(store, "call-existing-keyspace", |db, _, _| {
        Ok(db.existing_keyspace("default").map(drop)?)
    })
}

fn opens(store: &Store<Sieve>) -> Result<()> {
    let dir = store.dir.path();
    time(store, "call-open-read-only", |_, key, value| {
        holds(Db::builder(dir).read_only(true).open()?.get(key)?.as_deref() == Some(value))
    })?;
    time(store, "call-open-without-filters", |_, key, value| {
        holds(sievedb::inspect::open_without_filters(dir)?.get(key)?.as_deref() == Some(value))
    })?;
    time(store, "call-open-temporary", |_, key, value| {
        Ok(Db::builder(&store.job.dir).open_temporary()?.insert(key, value)?)
    })
}

fn keyspaces(store: &Store<Sieve>) -> Result<()> {
    let other = store.engine.db.keyspace("other")?;
    time(store, "call-rename-keyspace", |db, _, _| {
        db.rename_keyspace("other", "renamed")?;
        Ok(db.rename_keyspace("renamed", "other")?)
    })?;
    let mut records = Records::default();
    records.refill(store.data, Data::random(100).sorted());
    time(store, "call-ingestion", |db, _, _| {
        let mut ingestion = db.ingestion();
        for (key, value) in records.iter() {
            ingestion.insert(db, key, value)?;
            ingestion.insert(&other, key, value)?;
        }
        Ok(ingestion.commit()?)
    })?;
    store.engine.settle()
}

fn batches(store: &Store<Sieve>) -> Result<()> {
    time(store, "call-batch-update", |db, key, _| {
        let mut batch = db.batch();
        batch.update(db, key, |old| old.map(<[u8]>::to_vec));
        Ok(batch.commit()?)
    })?;
    let tomorrow = SystemTime::now() + Duration::from_secs(86_400);
    time(store, "call-insert-until", |db, key, value| {
        let mut batch = db.batch();
        batch.insert_until(db, key, value, tomorrow);
        Ok(batch.commit()?)
    })?;
    time(store, "call-batch-async", |db, key, value| {
        let mut batch = db.batch();
        batch.insert(db, key, value);
        Ok(RUNTIME.block_on(batch.commit_async())?)
    })
}

fn transactions(store: &Store<Sieve>) -> Result<()> {
    time(store, "call-tx-update", |db, key, _| {
        let mut tx = db.begin();
        tx.update(db, key, |old| old.map(<[u8]>::to_vec));
        Ok(tx.commit()?)
    })?;
    time(store, "call-tx-insert", |db, key, value| {
        db.transaction_with(Durability::Buffered, |tx| {
            tx.insert(db, key, value);
            Ok(())
        })
    })?;
    time(store, "call-tx-savepoint", |db, key, value| {
        let mut tx = db.begin();
        tx.insert(db, key, value);
        let mark = tx.savepoint();
        tx.remove(db, key);
        tx.rollback_to(mark);
        Ok(tx.commit()?)
    })?;
    time(store, "call-tx-async", |db, key, value| {
        let mut tx = db.begin();
        tx.insert(db, key, value);
        Ok(RUNTIME.block_on(tx.commit_async())?)
    })?;
    let mut count = 0;
    time(store, "call-tx-add", |db, _, _| {
        let mut tx = db.begin();
        tx.add(db, "a counter", 1);
        count += 1;
        Ok(tx.commit()?)
    })?;
    holds(counter_value(store.engine.db.get("a counter")?.as_deref()) == count)
}

fn watches(store: &Store<Sieve>) -> Result<()> {
    time(store, "call-watch", |db, key, _| holds(db.watch(key).try_next().is_none()))?;
    let mut watch = store.engine.db.watch("");
    time(store, "call-watched-insert", |db, key, value| {
        db.insert(key, value)?;
        let events = watch.next().context("the watch has ended")??.events;
        holds(matches!(&events[..], [Event::Insert { key: seen, .. }] if seen == key))
    })
}

fn removals(store: &Store<Sieve>) -> Result<()> {
    let Store { job, engine, data, .. } = store;
    // A key cut short lies just before a stored one.
    time(store, "call-remove-async", |db, key, _| {
        Ok(RUNTIME.block_on(db.remove_async(&key[..15]))?)
    })?;
    job.row("call-remove-prefix", || {
        // As many as for `remove_range`.
        let (mut rng, mut buffer) = (Rng::new("prefixes"), Scratch::default());
        let remove =
            |_| Ok(engine.db.remove_prefix(data.key(absent(rng.below(data.len)), &mut buffer))?);
        Ok(timing::bounded(1_000, job.time_box(), remove)?.1)
    })
}

/// A typed keyspace with as many records, each with two numbers as its key.
fn typed(job: &Job, data: &Data) -> Result<()> {
    let record = |index: u64| ((mix(present(index)), index), (index, "0123456789".repeat(10)));
    let dir = job.scratch()?;
    let engine = Sieve::open(dir.path(), job.setup())?;
    let open = || engine.db.typed::<(u64, u64), (u64, String)>("typed");
    let typed = open()?;
    for first in (0..data.len).step_by(BATCH as usize) {
        let mut batch = engine.db.batch();
        for (key, value) in (first..data.len.min(first + BATCH)).map(record) {
            typed.insert_in(&mut batch, &key, &value);
        }
        batch.commit()?;
    }
    engine.settle()?;

    let time = |row, op: &dyn Fn(u64) -> Result<()>| {
        let mut rng = Rng::new(row);
        job.row(row, || timing::repeat(job.time_box() / 3, || op(rng.below(data.len))))
    };
    time("call-typed", &|_| Ok(open().map(drop)?))?;
    time("call-typed-get", &|index| {
        let (key, value) = record(index);
        holds(typed.get(&key)? == Some(value))
    })?;
    time("call-typed-prefix", &|index| {
        let (key, value) = record(index);
        holds(typed.prefix(&(key.0,)).next().transpose()? == Some((key, value)))
    })?;
    time("call-typed-insert", &|index| {
        let (key, value) = record(index);
        Ok(typed.insert(&key, &value)?)
    })
}
