//! Clocks. Every function gives nanoseconds, for each operation where there are many.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::Result;

pub fn once(work: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_nanos() as f64)
}

/// Calls `op` with 0, 1, 2... until `count` calls are made or `limit` has passed.
/// Returns how many were made, and the time of each.
pub fn bounded(
    count: u64,
    limit: Duration,
    mut op: impl FnMut(u64) -> Result<()>,
) -> Result<(u64, f64)> {
    let (start, mut done, mut stride) = (Instant::now(), 0, 1);
    loop {
        let end = count.min(done + stride);
        (done..end).try_for_each(&mut op)?;
        done = end;
        let elapsed = start.elapsed();
        let each = elapsed.as_nanos() as f64 / done as f64;
        if done == count || elapsed >= limit {
            return Ok((done, each));
        }
        // Look at the clock about every 50 µs.
        stride = ((50_000.0 / each) as u64).clamp(1, done);
    }
}

/// Repeats `op` for `time`, after a warm-up a quarter as long.
pub fn repeat(time: Duration, mut op: impl FnMut() -> Result<()>) -> Result<f64> {
    bounded(u64::MAX, time / 4, |_| op())?;
    Ok(bounded(u64::MAX, time, |_| op())?.1)
}

/// The same for a `round` that times itself, so as to leave out the making of its input.
pub fn rounds(time: Duration, mut round: impl FnMut() -> Result<f64>) -> Result<f64> {
    bounded(u64::MAX, time / 4, |_| round().map(drop))?;
    let mut sum = 0.0;
    let (count, _) = bounded(u64::MAX, time, |_| round().map(|each| sum += each))?;
    Ok(sum / count as f64)
}

/// Repeats `op` on one thread for each of `states`, which it returns with the time.
///
/// All threads share one window of time. With a window each, threads that an unfair lock had
/// starved would run after the others, and the store would seem to serve them all at once.
pub fn together<S: Send>(
    time: Duration,
    states: impl IntoIterator<Item = S>,
    op: impl Fn(&mut S) -> Result<()> + Sync,
) -> Result<(f64, Vec<S>)> {
    let (counting, over) = (AtomicBool::new(false), AtomicBool::new(false));
    let work = |mut state| {
        let mut count = 0_u64;
        loop {
            op(&mut state)?;
            if over.load(Relaxed) {
                return anyhow::Ok((count, state));
            }
            count += u64::from(counting.load(Relaxed));
        }
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> =
            states.into_iter().map(|state| scope.spawn(move || work(state))).collect();
        std::thread::sleep(time / 4);
        let start = Instant::now();
        counting.store(true, Relaxed);
        std::thread::sleep(time);
        over.store(true, Relaxed);
        let took = start.elapsed().as_nanos() as f64;
        let outcomes = threads.into_iter().map(|thread| thread.join().expect("a check failed"));
        let (counts, states): (Vec<_>, _) = outcomes.collect::<Result<_>>()?;
        Ok((took / counts.iter().sum::<u64>().max(1) as f64, states))
    })
}
