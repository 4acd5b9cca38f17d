//! Ingests a sorted store, removes many short ranges from it, and reads what is left.

use std::cell::Cell;

use anyhow::Result;

use crate::data::{Data, Records, Scratch, present};
use crate::engines::{Engine, Lsm};
use crate::job::Job;
use crate::random::Rng;
use crate::store::{BATCH, Store};
use crate::timing;

pub fn run<E: Engine>(job: &Job) -> Result<()> {
    if job.wants_any(&["ingest", "deleted-get", "deleted-seek"]) {
        let data = Data::random(job.records / 5);
        let sorted = Sorted::<E>::ingest(job, &data)?;
        job.report("ingest", sorted.ingest_time);
        if E::REMOVES_RANGES {
            sorted.store.warm_up()?;
            sorted.remove_ranges()?;
            job.row("deleted-get", || sorted.gets())?;
            job.row("deleted-seek", || sorted.seeks())?;
        }
    }
    Ok(())
}

/// An ingested store, from which 10,000 ranges can be removed.
struct Sorted<'a, E> {
    store: Store<'a, E>,
    indexes: Vec<u64>,
    ingest_time: f64,
    /// The store is cut into stretches of so many records, and each loses its first `removed`.
    stretch: usize,
    removed: Cell<usize>,
}

impl<'a, E: Engine> Sorted<'a, E> {
    fn ingest(job: &'a Job, data: &'a Data) -> Result<Self> {
        let (store, indexes) = (Store::<E>::create(job, data, job.setup())?, data.sorted());
        let mut records = Records::default();
        records.refill(data, indexes.iter().copied());
        let took =
            timing::once(|| store.engine.ingest(&records).and_then(|()| store.engine.settle()))?;
        let mut rng = Rng::new("ingested");
        store.lookups(BATCH, false, || store.any_present(&mut rng))?;
        let stretch = (indexes.len() / 10_000).max(10);
        Ok(Self {
            store,
            indexes,
            ingest_time: took / data.len as f64,
            stretch,
            removed: Cell::new(0),
        })
    }

    fn remove_ranges(&self) -> Result<()> {
        self.removed.set(self.stretch / 10);
        remove_heads(&self.store, self.indexes.chunks_exact(self.stretch), self.removed.get())
    }

    /// Any record past the first `skip` of a stretch, and the first from there that is not removed.
    fn draw(&self, skip: usize, rng: &mut Rng) -> [u64; 2] {
        let start = rng.below((self.indexes.len() / self.stretch) as u64) as usize * self.stretch;
        let offset = skip + rng.below((self.stretch - skip) as u64) as usize;
        [offset, offset.max(self.removed.get())].map(|offset| self.indexes[start + offset])
    }

    /// Gets of records that outlive the removal, since the others need no read.
    fn gets(&self) -> Result<f64> {
        let mut rng = Rng::new("removed");
        self.store.lookups(BATCH, false, || {
            let [index, survivor] = self.draw(0, &mut rng);
            (present(index), (index == survivor).then_some(0))
        })?;
        let survivor = |rng: &mut Rng| (present(self.draw(self.stretch / 10, rng)[0]), Some(0));
        self.store.gets("sorted gets", survivor)
    }

    fn seeks(&self) -> Result<f64> {
        let (mut rng, mut buffer) = (Rng::new("sorted seeks"), Scratch::default());
        timing::rounds(self.store.job.time_box(), || {
            let seeks: [_; 100] = std::array::from_fn(|_| self.draw(0, &mut rng));
            let run = || seeks.iter().try_for_each(|&seek| self.store.seek(seek, 10, &mut buffer));
            Ok(timing::once(run)? / seeks.len() as f64)
        })
    }
}

/// Removes the first `len` records of each sorted stretch, with one range each.
pub fn remove_heads<'a, E: Engine>(
    store: &Store<E>,
    mut stretches: impl Iterator<Item = &'a [u64]>,
    len: usize,
) -> Result<()> {
    let [mut start, mut end] = Default::default();
    stretches.try_for_each(|stretch| {
        let start = store.data.key(present(stretch[0]), &mut start);
        store.engine.remove_range(start, store.data.key(present(stretch[len]), &mut end))
    })
}

/// Times reads with the tombstones over reads without, before and after they are flushed.
pub fn tombstone_cost<E: Lsm>(job: &Job) -> Result<()> {
    let rows = ["tombstones-get", "tombstones-seek", "flushed-get", "flushed-seek"];
    if !job.wants_any(&rows) {
        return Ok(());
    }
    let data = Data::random(job.records / 5);
    let sorted = Sorted::<E>::ingest(job, &data)?;
    // Fill the cache first, or the later figures would have it to their advantage.
    (0..3).try_for_each(|_| sorted.gets().map(drop))?;
    let (get, seek) = (sorted.gets()?, sorted.seeks()?);
    // The snapshot keeps compaction from applying the tombstones and dropping them.
    let _snapshot = sorted.store.engine.snapshot();
    sorted.remove_ranges()?;
    for [get_row, seek_row] in rows.as_chunks().0 {
        job.row(get_row, || Ok(sorted.gets()? / get))?;
        job.row(seek_row, || Ok(sorted.seeks()? / seek))?;
        sorted.store.engine.settle()?;
    }
    Ok(())
}
