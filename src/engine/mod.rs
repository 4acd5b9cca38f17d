//! The running store. It joins the parts that do the work:
//!
//! | part | holds |
//! |---|---|
//! | [`Catalog`] | the manifest, and each keyspace's current tree |
//! | [`Upkeep`] | flushing, compacting and deleting; it changes the catalog |
//! | [`Committer`] | the log and the open memtables; it hands full ones to upkeep |

mod background;
mod catalog;
mod checkpoint;
mod claim;
mod commit;
mod generation;
mod group;
mod health;
mod ingest;
mod keyspaces;
mod pace;
mod reclaim;
mod recovery;
mod timeline;
mod upkeep;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use parking_lot::{Mutex, RwLock};

pub(crate) use self::catalog::{Catalog, Listed, Space, State};
pub(crate) use self::claim::lock;
use self::commit::Committer;
use self::health::Health;
pub(crate) use self::recovery::Config;
pub(crate) use self::timeline::Moment;
use self::timeline::Timeline;
use self::upkeep::{Caller, Upkeep};
use crate::compaction::pick;
use crate::error::{Error, Result};
use crate::fs::Lock;
use crate::keys::Span;
use crate::options::Durability;
use crate::record::Record;
use crate::signal::Flag;
use crate::storage::Storage;
use crate::tree::Tree;

pub(crate) struct Engine {
    pub catalog: Arc<Catalog>,
    upkeep: Arc<Upkeep>,
    committer: Committer,
    /// Raised by whatever may have turned stored bytes into dead ones.
    changed: Flag,
    /// The latest write when space was last reclaimed.
    last_reclaim: AtomicU64,
    /// Shared by ingests and checkpoints, which use files outside any other lock.
    busy: RwLock<()>,
    /// `None` once the store is closed.
    running: Mutex<Option<Running>>,
}

struct Running {
    threads: Vec<JoinHandle<()>>,
    _lock: Option<Lock>,
}

impl Engine {
    /// The caller must [`close`](Self::close) it, since its threads keep it alive.
    pub fn open(config: Config) -> Result<Arc<Self>> {
        let has_threads = config.tuning.threads && !config.read_only;
        let (catalog, upkeep, _lock) = recovery::recover(config)?;
        let engine = Arc::new(Self {
            committer: Committer::new(catalog.clone(), upkeep.clone()),
            catalog,
            upkeep,
            changed: Flag::default(),
            last_reclaim: 0.into(),
            busy: RwLock::default(),
            running: Mutex::default(),
        });
        engine.changed.raise(&engine.storage().signal);
        let mut threads = Vec::new();
        let started = if has_threads { background::start(&engine, &mut threads) } else { Ok(()) };
        *engine.running.lock() = Some(Running { threads, _lock });
        started.inspect_err(|_| _ = engine.close()).map(|()| engine)
    }

    #[inline]
    pub fn storage(&self) -> &Arc<Storage> {
        &self.catalog.storage
    }

    /// See [`Committer::commit`].
    #[inline]
    pub fn commit(
        &self,
        record: &mut Record,
        spaces: &[Arc<Space>],
        durability: Durability,
        validate: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let outcome = self.committer.commit(record, spaces, durability, validate);
        self.changed.raise(&self.storage().signal);
        let timeline = &self.catalog.timeline;
        if matches!(outcome, Err(Error::Conflict)) && timeline.visible() < timeline.applied() {
            // The winner may still be waiting for its sync. A retry must be able to see it.
            self.committer.sync_through(timeline.applied())?;
        }
        outcome
    }

    /// Notes that reads have lost `nanos` to each run of `tree` that a merge of level 0 would spare them.
    pub fn note_detours(&self, space: &Space, tree: &Tree, nanos: u64) {
        let runs = pick::level0_runs(&tree.runs).min(tree.runs.len().saturating_sub(1));
        if runs > 0 {
            let before = space.detours.fetch_add(runs as u64 * nanos, Relaxed);
            if before / pick::MIN_DETOURS != (before + runs as u64 * nanos) / pick::MIN_DETOURS {
                self.storage().signal.notify();
            }
        }
    }

    pub fn unpin(&self, moment: Moment) {
        self.catalog.timeline.unpin(moment);
        self.changed.raise(&self.storage().signal);
    }

    pub fn sync(&self) -> Result<()> {
        self.catalog.health.check_writable()?;
        self.committer.sync_through(self.catalog.timeline.applied())
    }

    pub fn flush(&self) -> Result<()> {
        self.committer.seal(&mut *self.committer.lock()?)?;
        self.upkeep.flush()?;
        self.committer.work_off_backlog()
    }

    pub fn compact(&self) -> Result<()> {
        self.flush()?;
        let ids: Vec<_> = self.catalog.state().keyspaces.keys().copied().collect();
        for id in ids {
            self.upkeep.compact_span(id, Span::ALL)?;
            self.upkeep.sweep(Caller::Anybody)?;
        }
        Ok(())
    }

    /// Does one piece of the work that is due. Returns whether there was any.
    pub fn step(&self) -> Result<bool> {
        self.catalog.health.check_open()?;
        if self.catalog.health.is_read_only() {
            return Ok(false);
        }
        // Twice, since `compact` may have waited for another thread's job, which left files behind.
        let sweep = || self.upkeep.sweep(Caller::Anybody);
        Ok(self.upkeep.flush()? || sweep()? || self.upkeep.compact(Caller::Anybody)? || sweep()?)
    }

    /// Stops the threads, flushes, and frees the lock. A second call does nothing.
    pub fn close(&self) -> Result<()> {
        let mut slot = self.running.lock();
        let Some(mut running) = slot.take() else { return Ok(()) };
        self.catalog.health.close();
        self.storage().signal.notify();
        running.threads.drain(..).for_each(|thread| _ = thread.join());
        let _busy = self.busy.write();
        let mut writer = self.committer.pause();
        let mut finish = || {
            self.committer.seal(&mut writer)?;
            self.upkeep.flush()?;
            while self.upkeep.compact(Caller::Closer)? {}
            self.upkeep.sweep(Caller::Closer).map(drop)
        };
        let outcome = if self.catalog.health.is_read_only() { Ok(()) } else { finish() };
        self.upkeep.wait_out();
        *writer = Default::default();
        self.catalog.release();
        outcome
    }
}
