//! The threads that keep a store in shape. They sleep until there is work, and have no
//! timer running in an idle store.

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::Engine;
use super::compactor::Caller;
use super::maintenance::Maintenance;
use crate::base::error::{Error, Result};

/// Leaves the other half of the promised second for the sync itself.
const SYNC_DELAY: Duration = Duration::from_millis(500);
/// How often dead space is looked for while the store changes. It takes no read of any file.
const SURVEY_PERIOD: Duration = Duration::from_secs(1);
/// How often to see whether readers in other processes have let go of old files.
const SWEEP_RETRY: Duration = Duration::from_millis(100);
pub(super) const THREADS: usize = 3;

/// Work that has failed is tried again after a pause, which doubles each time.
const FIRST_RETRY: Duration = Duration::from_millis(10);
const LAST_RETRY: Duration = Duration::from_secs(5);

/// Does what is due, and says when to call again if no notice comes before.
type Duty = fn(&Engine, &mut Option<Instant>) -> Result<()>;

pub(super) fn start(engine: &Arc<Engine>, threads: &mut Vec<JoinHandle<()>>) -> Result<()> {
    // Apart, so that a long compaction holds up no flush, and a flush no sync.
    let duties: [(&str, Duty); THREADS] =
        [("sievedb-sync", sync), ("sievedb-flush", flush), ("sievedb-compact", compact)];
    for (index, (name, duty)) in duties.into_iter().enumerate() {
        let shared = engine.clone();
        let thread =
            thread::Builder::new().name(name.into()).spawn(move || serve(&shared, index, duty));
        threads.push(
            thread.map_err(|error| {
                Error::io("start a thread for", &engine.storage().dir.path, error)
            })?,
        );
    }
    Ok(())
}

fn serve(engine: &Engine, index: usize, duty: Duty) {
    let (signal, health) = (&engine.storage().signal, &engine.versions.health);
    let (mut deadline, mut pause) = (None, Duration::ZERO);
    // A halted store reports its cause to every later write.
    while health.check_writable().is_ok() {
        let seen = signal.count();
        let failure = health.supervise(|| duty(engine, &mut deadline)).err();
        engine.failures.lock()[index].clone_from(&failure);
        let Some(failure) = failure else {
            pause = Duration::ZERO;
            if !health.is_closed() {
                signal.wait_past(seen, deadline);
            }
            continue;
        };
        pause = (2 * pause).clamp(FIRST_RETRY, LAST_RETRY);
        if health.check_writable().is_ok() {
            log::warn!("background work failed, and will be tried again in {pause:?}: {failure}");
        }
        signal.wait_until(Instant::now() + pause, || health.check_writable().is_err());
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| deadline <= Instant::now())
}

fn sync(engine: &Engine, deadline: &mut Option<Instant>) -> Result<()> {
    let committer = &engine.committer;
    if engine.storage().log_wants_sync.is_raised() || has_passed(*deadline) {
        *deadline = None;
        // Under the writer's lock, so that a commit is either synced here or raises the flag again.
        let paused = committer.pause();
        engine.storage().log_wants_sync.lower();
        committer.unsynced.lower();
        drop(paused);
        engine.sync()?;
    }
    if committer.unsynced.is_raised() || engine.versions.timeline.clock_is_unrecorded.is_raised() {
        deadline.get_or_insert(Instant::now() + SYNC_DELAY);
    }
    Ok(())
}

fn flush(engine: &Engine, deadline: &mut Option<Instant>) -> Result<()> {
    let Maintenance { flusher, sweeper, .. } = &*engine.maintenance;
    while sweeper.sweep()? || flusher.flush()? {}
    *deadline = sweeper.is_held_up().then(|| Instant::now() + SWEEP_RETRY);
    Ok(())
}

fn compact(engine: &Engine, deadline: &mut Option<Instant>) -> Result<()> {
    while engine.maintenance.compactor.step(Caller::Anybody)?.is_some() {}
    if has_passed(*deadline) {
        engine.changed.lower();
        let wait = engine.look_for_dead_space()?;
        // Timers stand still while a machine sleeps, and the clock may be set, so a long wait is cut up.
        *deadline = wait.map(|wait| Instant::now() + wait.clamp(SURVEY_PERIOD, 60 * SURVEY_PERIOD));
    }
    if engine.changed.is_raised() {
        let soon = Instant::now() + SURVEY_PERIOD;
        *deadline = Some(deadline.map_or(soon, |deadline| deadline.min(soon)));
    }
    Ok(())
}
