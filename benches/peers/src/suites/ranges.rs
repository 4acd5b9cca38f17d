//! The ranges suite: what a store reads in vain, when it has been told no prefix length.
//!
//! Every engine gets the same four sorted runs: one large, and three small ones that each span all
//! the keys. An engine is free to merge them as it is read, and the rows of runs show if it has.

use anyhow::{Result, bail, ensure};

use crate::data::{Data, GROUP, Keys, Records, Scratch, absent, present};
use crate::engines::{Lsm, Span};
use crate::job::Job;
use crate::random::{Rng, mix};
use crate::store::{BATCH, Store};
use crate::{os, timing};

const SMALL_RUNS: u64 = 3;
/// A small run has one group of keys in so many.
const SMALL_RUN_SHARE: u64 = 50;
/// How many ranges each count is taken over.
const COUNTED: u64 = 10_000;
const ABSENT_KEYS: u64 = 200_000;

#[derive(Clone, Copy, PartialEq)]
enum Query {
    EmptyPrefix,
    /// A range a 64th as wide as the mean gap between stored prefixes, and at least one prefix wide.
    EmptyRange,
    /// The range of a stored prefix. Its keys were written together, so they are in one run.
    OneRun,
}

/// Each kind of query, with its rows: time, blocks needed and read calls.
const QUERIES: [(Query, [&str; 3]); 3] = [
    (Query::EmptyPrefix, ["empty-prefix", "empty-prefix-blocks", "empty-prefix-reads"]),
    (Query::EmptyRange, ["empty-range", "empty-range-blocks", "empty-range-reads"]),
    (Query::OneRun, ["one-run", "one-run-blocks", "one-run-reads"]),
];

struct Ranges<'a, E> {
    store: Store<'a, E>,
    /// How many records share a prefix.
    group: u64,
    /// The stored prefixes, sorted.
    heads: Vec<u64>,
}

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    let (keys, group) = match job.case.as_str() {
        "random" => (Keys::Random, 1),
        "random-ids" => (Keys::RandomIds, GROUP),
        "dense-ids" => (Keys::DenseIds, GROUP),
        other => bail!("no shape is called {other}"),
    };
    let data = Data { keys, ..Data::random(job.records / GROUP * GROUP) };
    let mut heads =
        Vec::from_iter((0..data.len / group).map(|n| data.keys.head(present(n * group))));
    heads.sort_unstable();
    let ranges = Ranges { store: Store::<E>::create(job, &data, job.setup())?, group, heads };
    ranges.fill()?;

    ranges.report_runs("runs")?;
    // The counts come first, since they are brief and leave the engines little time to merge.
    for (query, [_, blocks, reads]) in QUERIES {
        ranges.count(query, blocks, Some(reads))?;
    }
    absent_keys_again(&ranges.store)?;
    for (query, [row, ..]) in QUERIES {
        job.row(row, || {
            ranges.store.warm_up()?;
            let mut rng = Rng::new(row);
            timing::rounds(job.time_box(), || {
                let round = ranges.draw(query, BATCH, &mut rng);
                Ok(timing::once(|| ranges.ask(query, &round))? / BATCH as f64)
            })
        })?;
    }
    ranges.report_runs("runs-after")?;
    if job.wants("one-run-least") {
        ranges.store.engine.compact()?;
        ranges.count(Query::OneRun, "one-run-least", None)?;
    }
    Ok(())
}

impl<E: Lsm> Ranges<'_, E> {
    fn fill(&self) -> Result<()> {
        let Store { engine, data, .. } = &self.store;
        let run_of = |index: u64| (mix(!(index / self.group)) % SMALL_RUN_SHARE).min(SMALL_RUNS);
        let mut records = Records::default();
        for run in (0..=SMALL_RUNS).rev() {
            let indexes = Vec::from_iter((0..data.len).filter(|&index| run_of(index) == run));
            for batch in indexes.chunks(BATCH as usize) {
                engine.put_batch(records.refill(data, batch.iter().copied()))?;
            }
            if run == SMALL_RUNS {
                engine.compact()?;
            }
            engine.settle()?;
        }
        Ok(())
    }

    fn report_runs(&self, row: &str) -> Result<()> {
        if let Some(runs) = self.store.engine.sorted_runs()? {
            self.store.job.report(row, runs as f64);
        }
        Ok(())
    }

    /// The bounds of `count` ranges.
    fn draw(&self, query: Query, count: u64, rng: &mut Rng) -> Vec<[u64; 2]> {
        let (data, heads) = (self.store.data, &self.heads);
        let mean_gap = (heads[heads.len() - 1] - heads[0]) / heads.len() as u64;
        let width = if query == Query::EmptyRange { (mean_gap / 64).max(1) } else { 1 };
        let slot = if query == Query::OneRun { present } else { absent };
        let is_empty = |[start, end]: [u64; 2]| {
            heads.get(heads.partition_point(|&head| head < start)).is_none_or(|&next| next >= end)
        };
        std::iter::repeat_with(|| data.keys.head(slot(rng.below(data.len))))
            .map(|start| [start, start.saturating_add(width)])
            .filter(|&bounds| query == Query::OneRun || is_empty(bounds))
            .take(count as usize)
            .collect()
    }

    fn ask(&self, query: Query, ranges: &[[u64; 2]]) -> Result<()> {
        let expected = if query == Query::OneRun { self.group } else { 0 };
        for bounds in ranges {
            let [start, end] = &bounds.map(u64::to_be_bytes);
            let span = if query == Query::EmptyPrefix {
                Span::Prefix(start)
            } else {
                Span::Between(start, end)
            };
            let mut found = 0;
            self.store.engine.scan(span, |key, value| {
                assert!(key.starts_with(start), "a scan left its range");
                self.store.data.check(key, Some(0), Some(value));
                found += 1;
                true
            })?;
            ensure!(found == expected, "a range has {found} entries, not {expected}");
        }
        Ok(())
    }

    fn count(&self, query: Query, blocks_row: &str, reads_row: Option<&str>) -> Result<()> {
        let Store { job, engine, .. } = &self.store;
        if !job.wants(blocks_row) && !reads_row.is_some_and(|row| job.wants(row)) {
            return Ok(());
        }
        let mut rng = Rng::new(blocks_row);
        // Filters and indexes may be fetched when first needed.
        self.ask(query, &self.draw(query, COUNTED, &mut rng))?;
        let (ranges, mut reads) = (self.draw(query, COUNTED, &mut rng), 0);
        let work = || os::read_calls(|| self.ask(query, &ranges)).map(|calls| reads = calls);
        let per_thousand = |count: u64| 1000.0 * count as f64 / COUNTED as f64;
        if let Some(blocks) = engine.blocks_needed(work)? {
            job.report(blocks_row, per_thousand(blocks));
        }
        if let Some(row) = reads_row {
            job.report(row, per_thousand(reads));
        }
        Ok(())
    }
}

/// Asks for the same absent keys three times, with the cache full of other things.
fn absent_keys_again<E: Lsm>(store: &Store<E>) -> Result<()> {
    let job = store.job;
    if !job.wants_any(&["absent-first-reads", "absent-third-reads", "absent-third"]) {
        return Ok(());
    }
    store.warm_up()?;
    // A merge between the rounds would change which keys pass the filters.
    store.engine.settle()?;
    let mut rng = Rng::new("metadata");
    store.lookups(COUNTED, false, || store.any_present(&mut rng))?;

    let (step, mut buffer) = ((store.data.len / ABSENT_KEYS).max(1), Scratch::default());
    let mut round = || {
        let mut took = 0.0;
        let mut ask =
            || (0..ABSENT_KEYS).try_for_each(|n| store.get((absent(n * step), None), &mut buffer));
        let reads = os::read_calls(|| timing::once(&mut ask).map(|nanos| took = nanos))?;
        anyhow::Ok((reads as f64, took / ABSENT_KEYS as f64))
    };
    let (first, _, third) = (round()?, round()?, round()?);
    job.report("absent-first-reads", first.0);
    job.report("absent-third-reads", third.0);
    job.report("absent-third", third.1);
    Ok(())
}
