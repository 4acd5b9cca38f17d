//! `bench --store`: the user's lookups on the user's store, with the filters and without them.

mod report;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use sievedb::inspect::{self, Store};
use sievedb::{Db, Keyspace};

use self::report::{Forecast, Pass, Report};
use super::measure::{COLD_LOOKUPS, evict, warm_up};
use crate::args::Reporting;
use crate::input::{self, Input, Purpose, Row};
use crate::outcome::Outcome;
use crate::store::{self, DEFAULT_KEYSPACE};
use crate::{forecast, memory, output, progress, units};

/// Enough lookups to load the filters and indexes that any sizeable share of the keys needs.
const WARM_UP_KEYS: usize = 100_000;

#[derive(clap::Args)]
#[group(id = "OwnStore")]
pub struct Args {
    /// Look keys up in this store, which is not changed
    #[arg(long, value_name = "DB", requires = "keys", conflicts_with_all = ["input", "records", "keep", "chart", "value"])]
    store: Option<PathBuf>,
    /// The keys to look up, in order, from a file that `load` can read or - for standard input
    #[arg(long, value_name = "FILE", requires = "store")]
    keys: Option<PathBuf>,
    /// The keyspace to look in [default: default]
    #[arg(long, short, value_name = "NAME", requires = "store")]
    keyspace: Option<String>,
    /// Also time lookups after evicting the store from the page cache, which slows its other users
    #[arg(long, requires = "store")]
    evict: bool,
}

fn read_keys(path: &Path, options: &input::Options, most: usize) -> Result<Vec<Box<[u8]>>> {
    let options = input::Options { purpose: Purpose::Lookups, ..options.clone() };
    let (mut input, mut row) = (Input::open(path, &options)?, Row::default());
    let (mut keys, mut budget) = (Vec::new(), memory::Growth::default());
    while input.read(&mut row)? {
        if keys.len() == most {
            input.progress().finish_and_clear();
            output::note(format_args!("using the first {most} keys; --lookups takes more"));
            break;
        }
        budget.add(row.key.len(), "more keys; --lookups takes fewer")?;
        keys.push(row.key[..].into());
    }
    ensure!(!keys.is_empty(), "{} has no keys", path.display());
    Ok(keys)
}

struct Bench<'a> {
    path: &'a Path,
    keyspace: &'a str,
    keys: &'a [Box<[u8]>],
}

impl Bench<'_> {
    /// A new handle, with an empty cache, and with the filters and indexes that the keys will need
    /// in memory, as in a program that has been running for a while.
    fn open(&self, has_filters: bool) -> Result<(Db, Keyspace)> {
        let db = match has_filters {
            true => store::open_read_only(self.path)?,
            false => inspect::open_without_filters(self.path)?,
        };
        let keyspace = store::existing_keyspace(&db, self.keyspace)?;
        let sample = self.keys.iter().step_by(self.keys.len().div_ceil(WARM_UP_KEYS));
        warm_up(&keyspace, sample.map(|key| &**key))?;
        Ok((db, keyspace))
    }

    /// How many of the first `count` keys are there, and the mean time of a lookup.
    fn look_up(&self, keyspace: &Keyspace, count: usize) -> Result<(u64, f64)> {
        let (keys, start, mut found) =
            (&self.keys[..count.min(self.keys.len())], Instant::now(), 0);
        for key in keys {
            found += u64::from(black_box(keyspace.get(key)?).is_some());
        }
        Ok((found, start.elapsed().as_nanos() as f64 / keys.len() as f64))
    }

    fn measure(&self, has_filters: bool) -> Result<Pass> {
        let (db, keyspace) = self.open(has_filters)?;
        let before = db.stats();
        let (found, nanos) = self.look_up(&keyspace, usize::MAX)?;
        Ok(Pass::new(&before, &db.stats(), found, nanos))
    }

    fn time_cold(&self, has_filters: bool) -> Result<f64> {
        let (_db, keyspace) = self.open(has_filters)?;
        ensure!(evict(self.path)?, "--evict needs Linux, and a store on a disk");
        Ok(self.look_up(&keyspace, COLD_LOOKUPS)?.1)
    }

    /// Compaction leaves one run of the live keys. Only an absent key within its range can then
    /// waste a read, so those are counted.
    fn forecast(&self, bits: &[f64]) -> Result<Vec<Forecast>> {
        let (_db, keyspace) = self.open(false)?;
        let first = keyspace.iter().keys().next().transpose()?.unwrap_or_default();
        let last = keyspace.iter().keys().next_back().transpose()?.unwrap_or_default();
        let mut absent = 0;
        for key in self.keys {
            absent += u64::from(keyspace.get(key)?.is_none() && *first < **key && **key < *last);
        }
        let shape = store::shapes(&Store::open(self.path)?, Some(self.keyspace))?.pop();
        let (shape, live) =
            (shape.context("the keyspace is gone")?, keyspace.approximate_len()?.value);
        let bits = forecast::including(bits, shape.filter_bits_per_key);
        let share = units::ratio(absent, self.keys.len() as u64);
        let forecast = |bits_per_key: f64| Forecast {
            bits_per_key,
            filter_bytes: (bits_per_key * live as f64 / 8.0) as u64,
            false_positives: share * shape.forecast(bits_per_key).wasted_reads_compacted,
        };
        Ok(bits.into_iter().map(forecast).collect())
    }
}

impl Args {
    pub fn is_given(&self) -> bool {
        self.store.is_some()
    }

    pub fn run(
        &self,
        options: &input::Options,
        most_keys: usize,
        bits: &[f64],
        reporting: Reporting,
    ) -> Result<Outcome> {
        let (path, keys) = self.store.as_ref().zip(self.keys.as_ref()).expect("clap requires both");
        let keyspace = self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE);
        let db = store::open_read_only(path)?;
        store::existing_keyspace(&db, keyspace)?;
        let stats = db.stats().keyspaces.into_iter().filter(|it| it.name == keyspace);
        let runs: Vec<_> = stats.flat_map(|it| it.runs).collect();
        drop(db);
        let keys = read_keys(keys, options, most_keys)?;

        let (bench, spinner) =
            (Bench { path, keyspace, keys: &keys }, progress::spinner("looking up"));
        // This reads every block that the timed passes will, so neither finds the page cache cold.
        let compacted = bench.forecast(bits)?;
        let (mut with_filters, mut bypassed) = (bench.measure(true)?, bench.measure(false)?);
        if self.evict {
            with_filters.cold_nanos = Some(bench.time_cold(true)?);
            bypassed.cold_nanos = Some(bench.time_cold(false)?);
        }
        drop(spinner);
        if with_filters.found != bypassed.found {
            output::note("the store changed meanwhile, so the two passes found different keys");
        }
        let report = Report {
            lookups: keys.len() as u64,
            runs: runs.len() as u64,
            filter_bytes: runs.iter().map(|run| run.filter_bytes).sum(),
            with_filters,
            bypassed,
            compacted,
        };
        reporting.print(&report, |out| report.write(out))?;
        Ok(Outcome::Done)
    }
}
