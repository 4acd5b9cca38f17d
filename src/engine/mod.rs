//! The running store. It joins the parts that do the work:
//!
//! | part | holds |
//! |---|---|
//! | [`VersionSet`] | the manifest, and each keyspace's current version |
//! | [`Maintenance`] | flushing, compacting and deleting, which edit the versions |
//! | [`Committer`] | the log and the open memtables; it hands full ones to maintenance |
//!
//! Start with [`commit`].

mod background;
mod backup;
mod checkpoint;
mod close;
mod commit;
mod compactor;
mod conflicts;
mod disk_space;
mod flush;
mod follower;
mod group;
mod health;
mod ingest;
mod keyspace;
mod keyspaces;
mod maintenance;
mod memtables;
mod open;
mod queue;
mod reclaim;
mod recovery;
mod replay;
mod running_merge;
mod stall;
mod sweep;
mod timeline;
mod turns;
pub(crate) mod updates;
mod version_set;
mod watchers;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;

pub(crate) use self::commit::Commit;
use self::commit::Committer;
pub(crate) use self::conflicts::ReadSet;
use self::disk_space::Effect;
use self::follower::Follower;
pub(crate) use self::follower::Versions;
use self::health::Health;
pub(crate) use self::ingest::Ingest;
pub(crate) use self::keyspace::KeyspaceState;
use self::maintenance::Maintenance;
pub(crate) use self::open::{for_reading, open_dir};
use self::queue::CommitQueue;
pub(crate) use self::queue::QueuedCommit;
pub(crate) use self::timeline::{Holder, Timeline};
pub(crate) use self::turns::{Reserved, Turn};
use self::updates::Update;
pub(crate) use self::version_set::VersionSet;
pub(crate) use self::watchers::{Inbox, Notice, Seen, WatcherId, Watchers};
use crate::base::clock::{ReadPoint, TimeSource};
use crate::base::entry::SeqNo;
use crate::base::error::{Error, Result};
use crate::base::keys::Span;
use crate::base::options::Durability;
use crate::compaction::Sizes;
use crate::compaction::picker::{self, MIN_EXTRA_PROBES};
use crate::env::fs::{Lock, Name};
use crate::env::signal::Flag;
use crate::env::storage::Storage;
use crate::env::tuning::Tuning;
use crate::version::{TreeVersion, VersionEdit};

#[derive(Clone)]
pub(crate) struct Config {
    pub path: PathBuf,
    pub create: bool,
    pub read_only: bool,
    pub memory_budget: usize,
    pub clock: TimeSource,
    pub tuning: Tuning,
}

pub(crate) struct Engine {
    pub versions: Arc<VersionSet>,
    maintenance: Arc<Maintenance>,
    committer: Committer,
    queue: CommitQueue,
    /// `Some` if the store is open read-only.
    follower: Option<Follower>,
    /// Raised by whatever may have turned stored bytes into dead ones.
    changed: Flag,
    /// The latest write when dead space was last looked for.
    last_survey: AtomicU64,
    /// Why each background thread last failed, unless it has succeeded since.
    failures: Mutex<[Option<Error>; background::THREADS]>,
    /// `None` once the store is closed.
    running: Mutex<Option<Threads>>,
}

struct Threads {
    threads: Vec<JoinHandle<()>>,
    _lock: Option<Lock>,
}

impl Engine {
    /// The caller must [`close`](Self::close) it, since its threads keep it alive.
    pub fn open(config: Config) -> Result<Arc<Self>> {
        let (may_create, has_threads) =
            (config.create && !config.read_only, config.tuning.threads && !config.read_only);
        let dir = open_dir(&config.tuning.fs, &config.path, may_create)?;
        let (versions, maintenance, follower, _lock) = if config.read_only {
            let (versions, follower) = Follower::open(dir, config)?;
            (versions.clone(), Arc::new(Maintenance::new(versions)), Some(follower), None)
        } else {
            open::check_is_store(&dir, may_create)?;
            let lock = dir.lock_for_writing()?;
            let (versions, maintenance) = recovery::recover(dir, config)?;
            (versions, maintenance, None, Some(lock))
        };
        let engine = Arc::new(Self {
            committer: Committer::new(versions.clone(), maintenance.clone()),
            versions,
            maintenance,
            follower,
            queue: CommitQueue::default(),
            changed: Flag::default(),
            last_survey: 0.into(),
            failures: Mutex::default(),
            running: Mutex::default(),
        });
        engine.changed.raise(&engine.storage().signal);
        let mut threads = Vec::new();
        let started = if has_threads { background::start(&engine, &mut threads) } else { Ok(()) };
        *engine.running.lock() = Some(Threads { threads, _lock });
        started.inspect_err(|_| _ = engine.close()).map(|()| engine)
    }

    #[inline]
    pub fn storage(&self) -> &Arc<Storage> {
        &self.versions.storage
    }

    #[inline]
    pub fn health(&self) -> &Health {
        &self.versions.health
    }

    #[inline]
    pub fn timeline(&self) -> &Timeline {
        &self.versions.timeline
    }

    /// Applies a commit. It is not done until [`Self::finish_commit`] has been given the result.
    #[inline]
    pub fn start_commit(&self, commit: Commit) -> Result<SeqNo> {
        let seq = self.committer.apply(commit).map_err(|error| {
            if let Error::Conflict = error {
                self.storage().counters.local().conflicts.add(1);
            }
            self.explain(error)
        })?;
        self.changed.raise(&self.storage().signal);
        Ok(seq)
    }

    /// Waits until the writes up to `seq` are as durable as asked.
    #[inline]
    pub fn finish_commit(&self, seq: SeqNo, durability: Durability) -> Result<()> {
        if durability == Durability::Synced { self.committer.sync_through(seq) } else { Ok(()) }
    }

    /// Waits until every reader sees the writes up to `seq`. Synced ones show once they are durable.
    pub fn wait_visible(&self, seq: SeqNo) -> Result<()> {
        if self.timeline().visible() < seq { self.committer.sync_through(seq) } else { Ok(()) }
    }

    /// Adds a watcher. Returns it with the last write that it will not be told of.
    pub fn watch(
        &self,
        keyspace: &KeyspaceState,
        prefix: &[u8],
    ) -> Result<(WatcherId, Arc<Mutex<Inbox>>, SeqNo)> {
        let _writer = self.committer.lock()?;
        keyspace.check_exists()?;
        let (id, inbox) = self.timeline().watchers.add(keyspace.id, prefix);
        Ok((id, inbox, self.timeline().applied()))
    }

    /// Waits for a [turn](turns), and for any commit that got in before it.
    pub fn take_turn(&self, reserved: Reserved, expected: Duration) -> Turn<'_> {
        let turn = self.committer.turns.take(reserved, expected);
        drop(self.committer.pause());
        turn
    }

    /// Notes that readers have spent `probes` on each run of `version` that a merge of level 0 would spare them.
    pub fn note_probes(&self, keyspace: &KeyspaceState, version: &TreeVersion, probes: u64) {
        let runs = picker::level0_runs(&version.runs).min(version.runs.len().saturating_sub(1));
        let extra = runs as u64 * probes;
        if extra > 0
            && keyspace.extra_probes.fetch_add(extra, Relaxed) % MIN_EXTRA_PROBES + extra
                >= MIN_EXTRA_PROBES
        {
            self.versions.unsettle(keyspace.id);
        }
    }

    pub fn unpin(&self, ticket: u64) {
        if self.health().check_not_forked().is_ok() {
            self.timeline().unpin(ticket);
            self.changed.raise(&self.storage().signal);
        }
    }

    pub fn sync(&self) -> Result<()> {
        self.health().check_writable()?;
        self.committer.sync_through(self.timeline().applied())?;
        self.committer.pause().finish_recovery().map_err(|error| self.explain(error))?;
        self.health().halt_on_error(self.storage().dir.check_has(Name::Manifest))?;
        self.record_clock(|| self.committer.pause())
    }

    /// Tells the manifest what the clock reads, if a key may have expired since it was last told.
    fn record_clock<Guard>(&self, pause: impl FnOnce() -> Guard) -> Result<()> {
        let timeline = self.timeline();
        timeline.now();
        if !timeline.clock_is_unrecorded.is_raised() {
            return Ok(());
        }
        let paused = pause();
        timeline.settle_deadlines();
        drop(paused);
        self.versions.apply(VersionEdit::default()).map_err(|error| {
            timeline.clock_is_unrecorded.raise(&self.storage().signal);
            self.explain(error)
        })
    }

    pub fn flush(&self) -> Result<()> {
        let flush = || {
            self.committer.lock()?.seal()?;
            self.maintenance.flusher.flush()?;
            self.maintenance.work_off_backlog()
        };
        flush().map_err(|error| self.explain(error))
    }

    /// Flushes, and merges `span` of each keyspace into the last level.
    pub fn compact(&self, keyspaces: &[Arc<KeyspaceState>], span: &Span) -> Result<()> {
        self.flush()?;
        let Maintenance { compactor, sweeper, .. } = &*self.maintenance;
        let merged = keyspaces.iter().try_for_each(|it| compactor.compact_span(it, span.clone()));
        let emptied = merged.and_then(|()| {
            if *span == Span::ALL { compactor.compact_blob_files() } else { Ok(()) }
        });
        sweeper.sweep().and(emptied).map_err(|error| self.explain(error))
    }

    /// Does one piece of the work that is due. Returns whether there was any.
    pub fn step(&self) -> Result<bool> {
        self.health().check_open()?;
        if self.health().is_read_only() {
            Ok(false)
        } else {
            self.maintenance.step().map_err(|error| self.explain(error))
        }
    }

    pub fn catch_up(&self) -> Result<()> {
        self.health().check_open()?;
        self.follower.as_ref().map_or(Ok(()), |follower| follower.catch_up(&self.versions))
    }

    /// [`Timeline::pin`], and in a follower the versions of that moment.
    pub fn pin(
        &self,
        latest: fn(&Timeline) -> SeqNo,
        holder: Holder,
    ) -> ((ReadPoint, u64), Option<Arc<Versions>>) {
        let pin = || self.timeline().pin(latest, holder);
        let Some(follower) = &self.follower else { return (pin(), None) };
        let (pinned, versions) = follower.freeze(&self.versions, pin);
        (pinned, Some(Arc::new(versions)))
    }

    /// Whether writes can go on, and if not, why.
    pub fn check_health(&self) -> Result<()> {
        self.health().check_open().and(self.health().check_not_halted())?;
        let wanted = self.storage().usage.wanted.load(Relaxed).max(1);
        if !self.health().is_read_only() && self.spare_bytes() < wanted {
            return Err(disk_space::full(self.storage()));
        }
        self.failures
            .lock()
            .iter()
            .flatten()
            .next()
            .map_or(Ok(()), |failure| Err(self.explain(failure.clone())))
    }

    /// How much of the disk new data may take.
    fn spare_bytes(&self) -> u64 {
        disk_space::measure(self.storage(), self.maintenance.flusher.waiting_bytes(), Effect::Adds)
    }

    /// About how many bytes wait to be flushed or merged.
    pub fn pending_bytes(&self) -> u64 {
        let sizes = Sizes::of(self.storage());
        let merges = self
            .versions
            .keyspaces()
            .into_iter()
            .map(|it| picker::pending_bytes(&it.version().runs, sizes));
        merges.sum::<u64>() + self.maintenance.flusher.waiting_bytes()
    }

    /// Calls a lack of room by its name, unless it has put data in doubt.
    fn explain(&self, error: Error) -> Error {
        let is_harmless = error.is_lack_of_room() && self.health().check_not_halted().is_ok();
        if is_harmless { disk_space::full(self.storage()) } else { error }
    }
}
