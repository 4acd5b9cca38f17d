//! What the writer's lock guards: the log, and the memtables that hold the same writes.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::disk_space::{self, Effect};
use super::flush::{LargeValues, Unflushed};
use super::group::SyncGroup;
use super::maintenance::Maintenance;
use super::memtables::{ActiveMemtables, InLog};
use super::stall::{self, WriteStall};
use super::{KeyspaceState, VersionSet};
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::options::Durability;
use crate::base::record::Record;
use crate::compaction::Sizes;
use crate::version::{Change, VersionEdit};
use crate::wal::{LogMeta, LogWriter, PendingSync};

pub(super) struct Writer {
    versions: Arc<VersionSet>,
    maintenance: Arc<Maintenance>,
    group: Arc<SyncGroup>,
    /// Started by the first write to these memtables.
    log: Option<LogWriter>,
    sealed_log: Option<LogMeta>,
    pub memtables: ActiveMemtables,
    stall: WriteStall,
    /// Whether the memtables were full and could not be dealt with.
    lacks_room: bool,
    /// Whether the logs that were found on opening have yet to be flushed, for lack of room.
    is_recovering: bool,
    /// For each [`Effect`], how many bytes may be written before the disk is asked again.
    allowance: [u64; 2],
}

/// A sync of the writes up to `seq`, which needs the writer's lock no longer.
pub(super) struct StartedSync {
    log: Option<PendingSync>,
    seq: SeqNo,
}

impl StartedSync {
    /// Returns the last write that is now durable, and so visible.
    #[track_caller]
    pub fn finish(
        self,
        VersionSet { storage, health, timeline, .. }: &VersionSet,
    ) -> Result<SeqNo> {
        if let Some(log) = self.log {
            storage.counters.local().log_syncs.add(health.halt_on_error(log.run())?.into());
        }
        timeline.publish(self.seq);
        Ok(self.seq)
    }
}

impl Writer {
    pub fn new(
        versions: Arc<VersionSet>,
        maintenance: Arc<Maintenance>,
        group: Arc<SyncGroup>,
    ) -> Self {
        let (log, sealed_log, memtables, stall, allowance) = Default::default();
        let is_recovering = maintenance.flusher.waiting_bytes() > 0;
        Self {
            versions,
            maintenance,
            group,
            log,
            sealed_log,
            memtables,
            stall,
            allowance,
            lacks_room: is_recovering,
            is_recovering,
        }
    }

    pub fn log_bytes(&self) -> u64 {
        self.log.as_ref().map_or(0, LogWriter::len)
    }

    /// Puts a commit in the log, and then in the memtables. Returns the number of its last write.
    #[inline]
    pub fn write(
        &mut self,
        record: &mut Record,
        keyspaces: &[Arc<KeyspaceState>],
        first_seq: SeqNo,
        durability: Durability,
    ) -> Result<SeqNo> {
        self.memtables.prefetch(record);
        let log = match &mut self.log {
            Some(log) => log,
            None => self.log.insert(self.start_log()?),
        };
        let appended =
            log.append(record.with_header_room(), first_seq, durability == Durability::Synced);
        appended.map_err(|error| {
            if error.is_lack_of_room() { error } else { self.versions.health.halt(error) }
        })?;
        let place = InLog {
            file: log.file(),
            offset: log.len() - record.body().len() as u64,
            writes: record.body(),
        };
        Ok(self.memtables.insert_all(keyspaces, place, record.writes, first_seq))
    }

    /// The manifest lists a log before it is used, so a missing one is never taken for an empty one.
    #[cold]
    fn start_log(&self) -> Result<LogWriter> {
        let log = LogWriter::create(&self.versions.storage)?;
        self.versions.sync_dir()?;
        let logs =
            self.sealed_log.into_iter().chain([LogMeta { number: log.number(), sealed_len: None }]);
        self.versions.apply(VersionEdit::of(logs.map(Change::SetLog))).map(|()| log)
    }

    pub fn start_sync(&mut self) -> Result<StartedSync> {
        let VersionSet { health, timeline, .. } = &*self.versions;
        health.check_not_halted()?;
        let log =
            health.halt_on_error(self.log.as_mut().map(LogWriter::prepare_sync).transpose())?;
        self.group.depart();
        Ok(StartedSync { log, seq: timeline.applied() })
    }

    /// Nothing but their flush makes the writes in recovered logs durable.
    pub fn finish_recovery(&mut self) -> Result<()> {
        if self.is_recovering {
            self.maintenance.flusher.flush()?;
            self.is_recovering = false;
        }
        Ok(())
    }

    /// Must come before an edit that is later than the log's writes: otherwise a power cut could
    /// keep the edit and lose them.
    #[track_caller]
    pub fn sync(&mut self) -> Result<()> {
        self.finish_recovery()?;
        self.start_sync()?.finish(&self.versions).map(|seq| self.group.advance(seq))
    }

    /// After a commit of `bytes`: seals the memtables if they are full, or slows writers down if
    /// the background is falling behind.
    #[inline]
    pub fn keep_pace(&mut self, bytes: usize) {
        let storage = &self.versions.storage;
        let fill = self.fill_with(0);
        if fill >= 1.0 {
            // The commit stands. If no room can be made, the next one hears why.
            let _ = self.make_room();
        } else if storage.tuning.threads {
            let is_flushing = self.maintenance.flusher.waiting_bytes() > 0;
            self.stall.pace(storage, bytes, is_flushing.then_some(fill), self.versions.backlog());
        }
    }

    /// How full the memtables would be with `more` bytes. At 1 they are sealed.
    #[inline]
    fn fill_with(&self, more: usize) -> f64 {
        let (storage, ActiveMemtables { bytes, large_bytes, .. }) =
            (&self.versions.storage, &self.memtables);
        let fill = (bytes + more) as f64 / storage.budget.memtable_limit() as f64;
        match *large_bytes + more as u64 {
            0 => fill,
            large => fill.max(large as f64 / Sizes::of(storage).blob_file_bytes as f64),
        }
    }

    /// Whether a buffered commit of `bytes` would only be copied, with no look at the disk, no
    /// stall and no seal.
    pub fn takes_at_once(&self, bytes: usize) -> bool {
        /// The most that a write grows in a memtable. The shortest takes a few bytes of its record.
        const GROWTH: usize = 32;
        let fill = self.fill_with(GROWTH * bytes);
        let may_stall = self.maintenance.flusher.waiting_bytes() > 0 && fill > stall::SLOW_FILL;
        self.log.as_ref().is_some_and(|log| log.has_mapped(bytes))
            && !self.lacks_room
            && bytes as u64 <= self.allowance[Effect::Adds as usize]
            && fill < 1.0
            && !may_stall
            && self.versions.backlog() <= stall::SLOW_RUNS
    }

    /// Makes sure that the memtables and the disk have room for a commit.
    #[inline]
    pub fn check_room(&mut self, bytes: u64, effect: Effect) -> Result<()> {
        if self.lacks_room {
            self.make_room()?;
        }
        if bytes > self.allowance[effect as usize] {
            self.ask_disk(bytes, effect)?;
        }
        self.allowance = self.allowance.map(|left| left.saturating_sub(bytes));
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<()> {
        let (versions, maintenance) = (self.versions.clone(), self.maintenance.clone());
        let is_behind =
            maintenance.flusher.waiting_bytes() > 0 || versions.backlog() >= stall::STOP_RUNS;
        let _stalled = is_behind.then(|| stall::Stalled::begin(&versions.storage));
        let outcome = self.seal().and_then(|()| maintenance.work_off_backlog());
        self.lacks_room = outcome.is_err();
        outcome
    }

    /// Renews the allowance. If there is too little, it first frees all that it can.
    #[cold]
    fn ask_disk(&mut self, bytes: u64, effect: Effect) -> Result<()> {
        let (versions, maintenance) = (self.versions.clone(), self.maintenance.clone());
        let (storage, mut has_surveyed) = (&*versions.storage, false);
        loop {
            let spare = disk_space::measure(
                storage,
                self.log_bytes() + maintenance.flusher.waiting_bytes(),
                effect,
            );
            // Each byte is written to the log, and again by the flush.
            if spare >= 2 * bytes {
                self.allowance[effect as usize] =
                    (spare / 4).min(disk_space::BYTES_BETWEEN_MEASURES).max(bytes);
                if effect == Effect::Adds {
                    storage.usage.wanted.store(0, Relaxed);
                }
                return Ok(());
            }
            // A log's worth of deletions is flushed at a time, but any that there are before a refusal.
            let enough =
                if effect == Effect::Adds { 1 } else { Sizes::of(storage).table_bytes / 4 + 1 };
            let is_log_due = self.log_bytes() >= enough;
            match if is_log_due { self.seal().map(|()| true) } else { maintenance.step() } {
                Ok(true) => {}
                Ok(false) if !std::mem::replace(&mut has_surveyed, true) => {
                    versions.keyspaces().iter().for_each(|keyspace| versions.unsettle(keyspace.id));
                }
                Err(error) if !error.is_lack_of_room() => return Err(error),
                _ => break,
            }
        }
        if effect == Effect::Adds {
            self.allowance[effect as usize] = 0;
            if storage.usage.wanted.swap(2 * bytes, Relaxed) == 0 {
                log::warn!("{}: the disk is full", storage.dir.path.display());
            }
            return Err(disk_space::full(storage));
        }
        // Deletions are the only way out, and may have the last byte.
        self.allowance[effect as usize] = bytes.max(Sizes::of(storage).table_bytes / 16);
        Ok(())
    }

    /// Ends the log and its memtables, and queues them for a flush.
    pub fn seal(&mut self) -> Result<()> {
        // Only the newest log may have a torn tail.
        self.sync()?;
        self.maintenance.flusher.flush()?;
        if let Some(log) = self.log.take() {
            self.sealed_log = Some(LogMeta { number: log.number(), sealed_len: Some(log.len()) });
            let (memtables, logs) = (self.memtables.seal(), vec![log.file().clone()]);
            self.maintenance.flusher.hand_over(Unflushed {
                memtables,
                logs,
                large_values: LargeValues::MayStay,
            });
        }
        Ok(())
    }

    /// Lets go of the log and the memtables of a store that has been closed.
    pub fn release(&mut self) {
        (self.log, self.memtables) = Default::default();
    }
}
