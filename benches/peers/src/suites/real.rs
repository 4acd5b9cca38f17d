//! The real suite: the data sets that `fetch.py` makes.
//!
//! A tenth of a set's records are never written. Their keys are the absent ones, so those are as
//! real as the present ones and lie between them.

use anyhow::{Context, Result, ensure};

use crate::data::{Pair, Records};
use crate::engines::{Engine, Lsm, Span};
use crate::job::Job;
use crate::random::{Rng, mix};
use crate::store::{BATCH, GET_ROWS};
use crate::{os, timing};

/// Enough gets to touch every record of a set that fits in a cache.
const WARM_UP_GETS: usize = 1_500_000;

/// Both lists are in key order.
struct Set<'a> {
    stored: Vec<Pair<'a>>,
    absent: Vec<&'a [u8]>,
}

impl<'a> Set<'a> {
    /// Reads up to `limit` records.
    fn parse(mut bytes: &'a [u8], limit: u64) -> Result<Self> {
        let mut set = Self { stored: Vec::new(), absent: Vec::new() };
        for number in 0..limit {
            if bytes.is_empty() {
                break;
            }
            let (key, value) = next_record(&mut bytes).context("its last record is cut short")?;
            if mix(number).is_multiple_of(10) {
                set.absent.push(key)
            } else {
                set.stored.push((key, value))
            }
        }
        ensure!(!set.stored.is_empty() && !set.absent.is_empty(), "it has too few records");
        ensure!(set.stored.is_sorted_by(|a, b| a.0 < b.0), "its keys are out of order");
        Ok(set)
    }

    /// Copies a round of keys and answers into one buffer, and only then starts the clock.
    fn gets(&self, engine: &impl Engine, percent_present: u64, rng: &mut Rng) -> Result<f64> {
        let (mut round, mut is_present) = (Records::default(), Vec::new());
        for _ in 0..BATCH {
            is_present.push(rng.percent(percent_present));
            let (key, value) = match is_present.last() {
                Some(true) => self.stored[rng.below(self.stored.len() as u64) as usize],
                _ => (self.absent[rng.below(self.absent.len() as u64) as usize], &[][..]),
            };
            round.push(key, value);
        }
        let mut lookups = round.iter().zip(is_present);
        let get = |((key, value), is_present): (Pair, bool)| {
            check(engine, key, is_present.then_some(value))
        };
        Ok(timing::once(|| lookups.try_for_each(get))? / BATCH as f64)
    }

    fn scan(&self, engine: &impl Engine) -> Result<()> {
        let mut expected = self.stored.iter();
        engine.scan(Span::All, |key, value| {
            assert!(
                expected.next() == Some(&(key, value)),
                "a scan went wrong at {}",
                key.escape_ascii()
            );
            true
        })?;
        ensure!(expected.len() == 0, "a scan missed the last {} records", expected.len());
        Ok(())
    }
}

fn next_record<'a>(bytes: &mut &'a [u8]) -> Option<Pair<'a>> {
    let mut length = || Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize);
    let (key_len, value_len) = (length()?, length()?);
    Some((bytes.split_off(..key_len)?, bytes.split_off(..value_len)?))
}

#[inline]
fn check(engine: &impl Engine, key: &[u8], value: Option<&[u8]>) -> Result<()> {
    engine.get(key, |found| assert!(found == value, "wrong answer for {}", key.escape_ascii()))
}

pub fn run<E: Lsm>(job: &Job) -> Result<()> {
    let path = job.data.join(format!("{}.records", job.case));
    let unreadable = || format!("cannot read {}, which `run real` fetches", path.display());
    let bytes = std::fs::read(&path).with_context(unreadable)?;
    let set = Set::parse(&bytes, job.records).with_context(unreadable)?;
    let len = set.stored.len();
    let stored =
        set.stored.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() as f64;
    // This row tells whether the set fits in the budget, so it goes with any other.
    Job { rows: Vec::new(), ..job.clone() }.report("stored", stored);

    // In key order a load would be a mere append, with nothing to merge.
    let mut order = Vec::from_iter(0..len);
    order.sort_by_cached_key(|&index| mix(!index as u64));
    let shuffled = Records::from_iter(order.iter().map(|&index| set.stored[index]));
    let (dir, written_before) = (job.scratch()?, os::bytes_written()?);
    let engine = E::open(dir.path(), job.setup())?;
    let load = timing::once(|| {
        shuffled.iter().try_for_each(|(key, value)| engine.put(key, value))?;
        engine.settle()
    });
    job.report("load", load? / len as f64);
    job.report("disk", os::data_bytes(dir.path()) as f64 / stored);

    let gets = |row, percent_present| {
        let mut rng = Rng::new(row);
        job.row(row, || {
            timing::rounds(job.time_box(), || set.gets(&engine, percent_present, &mut rng))
        })
    };
    let [absent, present, mixed] = GET_ROWS;
    gets(absent, 0)?;
    if job.wants_any(&[present, mixed, "scan", "written"]) {
        let mut first = shuffled.iter().take(WARM_UP_GETS);
        first.try_for_each(|(key, value)| check(&engine, key, Some(value)))?;
    }
    gets(present, 100)?;
    gets(mixed, 50)?;
    job.row("scan", || Ok(timing::repeat(job.time_box(), || set.scan(&engine))? / len as f64))?;
    engine.settle()?;
    job.report("written", (os::bytes_written()? - written_before) as f64 / stored);

    job.row("disk-compacted", || {
        engine.compact()?;
        set.scan(&engine)?;
        // A store may keep replaced files until it is closed or opened again.
        drop(engine);
        drop(E::open(dir.path(), job.setup())?);
        Ok(os::data_bytes(dir.path()) as f64 / stored)
    })
}
