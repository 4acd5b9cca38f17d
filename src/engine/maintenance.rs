//! The work that follows from writes: flushing, compacting, and deleting files.
//!
//! Each kind is a step that anybody may call, and one at a time runs. Background threads
//! call them, and so does whoever needs the result: there is nothing to wait *for*.
//!
//! The order is always: sync the new files, sync the directory, record the edit in the manifest,
//! and only then delete.

use std::sync::Arc;

use super::compactor::{Caller, Compactor};
use super::flush::Flusher;
use super::sweep::Sweeper;
use super::{VersionSet, stall};
use crate::base::error::Result;

/// How much compaction a program that is too brief for background work does in its place. It is
/// what the largest slice takes.
const CATCH_UP_BYTES: u64 = 64 << 20;
/// A step costs its syncs however little it reads, and counts as at least this.
const STEP_BYTES: u64 = 1 << 20;

pub(super) struct Maintenance {
    versions: Arc<VersionSet>,
    pub flusher: Flusher,
    pub compactor: Compactor,
    pub sweeper: Arc<Sweeper>,
}

impl Maintenance {
    pub fn new(versions: Arc<VersionSet>) -> Self {
        let sweeper = Arc::new(Sweeper::new(versions.clone()));
        let flusher = Flusher::new(versions.clone(), sweeper.clone());
        let compactor = Compactor::new(versions.clone(), sweeper.clone());
        Self { versions, flusher, compactor, sweeper }
    }

    /// Does one piece of the work that is due. Returns whether there was any.
    pub fn step(&self) -> Result<bool> {
        Ok(self.sweeper.sweep()?
            || self.flusher.flush()?
            || self.compactor.step(Caller::Anybody)?.is_some())
    }

    /// The last resort, when slowing writers down has not been enough.
    pub fn work_off_backlog(&self) -> Result<()> {
        while self.versions.backlog() >= stall::STOP_RUNS
            && self.compactor.step(Caller::Anybody)?.is_some()
        {}
        Ok(())
    }

    /// A little compaction, at a close or after a run that ended without one. Otherwise a program
    /// that runs for milliseconds at a time would leave ever more runs and dead data.
    pub fn catch_up(&self, caller: Caller) -> Result<()> {
        self.versions.keyspaces().iter().for_each(|keyspace| self.versions.unsettle(keyspace.id));
        let mut bytes = 0;
        while (bytes < CATCH_UP_BYTES || self.versions.backlog() >= stall::SLOW_RUNS)
            && let Some(done) = self.compactor.step(caller)?
        {
            bytes +=
                if done.is_reshaping { CATCH_UP_BYTES } else { done.bytes_read.max(STEP_BYTES) };
        }
        self.sweeper.sweep().map(drop)
    }
}
