//! The write stall. When flushes or compactions fall behind, writers are slowed by degrees,
//! so that they seldom reach the point where they must stop.

use std::time::{Duration, Instant};

use crate::env::storage::Storage;

/// The runs in level 0 at which writers begin to slow down, and at which they stop.
pub(super) const SLOW_RUNS: usize = 12;
pub(super) const STOP_RUNS: usize = 28;
/// How full the memtables may get, while those before are still being flushed, before writers slow down.
pub(super) const SLOW_FILL: f64 = 0.8;

/// The delay for each byte written, half-way from slowing down to stopping.
const NANOS_PER_BYTE: f64 = 4.0;
/// Delays are saved up, so that very few writes are slow at all.
const MIN_PAUSE: Duration = Duration::from_millis(2);
const MAX_PAUSE: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct WriteStall {
    owed: Duration,
}

impl WriteStall {
    /// Called with the writer's lock held, so that a pause holds up every writer.
    /// `fill` is how full the memtables are, if a flush is still under way.
    #[inline]
    pub fn pace(&mut self, storage: &Storage, bytes: usize, fill: Option<f64>, level0_runs: usize) {
        let fill = fill.unwrap_or(0.0);
        if fill > SLOW_FILL || level0_runs > SLOW_RUNS {
            self.owed += delay(bytes, fill, level0_runs);
            if self.owed >= MIN_PAUSE {
                let _stalled = Stalled::begin(storage);
                std::thread::sleep(std::mem::take(&mut self.owed).min(MAX_PAUSE));
            }
        }
    }
}

/// Counts a pause of the writers, which lasts until this is dropped.
pub(super) struct Stalled<'a>(&'a Storage, Instant);

impl<'a> Stalled<'a> {
    pub fn begin(storage: &'a Storage) -> Self {
        Self(storage, Instant::now())
    }
}

impl Drop for Stalled<'_> {
    fn drop(&mut self) {
        let (counts, pause) = (self.0.counters.local(), self.1.elapsed());
        counts.stalls.add(1);
        counts.stall_micros.add(pause.as_micros() as usize);
        let level = if pause > 2 * MAX_PAUSE { log::Level::Warn } else { log::Level::Debug };
        log::log!(level, "{}: writes stalled for {pause:?}", self.0.dir.path.display());
    }
}

fn delay(bytes: usize, fill: f64, level0_runs: usize) -> Duration {
    let from_flush = (fill - SLOW_FILL) / (1.0 - SLOW_FILL);
    let from_backlog =
        level0_runs.saturating_sub(SLOW_RUNS) as f64 / (STOP_RUNS - SLOW_RUNS) as f64;
    let pressure = from_flush.max(from_backlog).clamp(0.0, 0.99);
    Duration::from_nanos((bytes as f64 * NANOS_PER_BYTE * pressure / (1.0 - pressure)) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_delay_starts_at_nothing_and_grows_with_either_lag() {
        assert_eq!(delay(1000, SLOW_FILL, SLOW_RUNS), Duration::ZERO);
        assert!(
            (SLOW_RUNS..STOP_RUNS).map(|runs| delay(1000, 0.0, runs)).is_sorted_by(|a, b| a < b)
        );
        assert!([0.82, 0.9, 0.98].map(|fill| delay(1000, fill, 0)).is_sorted_by(|a, b| a < b));
    }
}
