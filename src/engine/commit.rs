//! The one path by which writes enter the store: log, memtables, and then visibility.
//!
//! Locks are taken in this order: the writer's, a step of upkeep, the catalog's.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::generation::Generation;
use super::group::SyncGroup;
use super::pace::{self, Pacer};
use super::upkeep::{Caller, Upkeep};
use super::{Catalog, Space};
use crate::entry::SeqNo;
use crate::error::Result;
use crate::options::Durability;
use crate::record::{self, Record};
use crate::signal::Flag;
use crate::wal::{LogMeta, LogWriter};

/// The log is synced in the background whenever it has grown by this much, so that
/// little is left to sync when writers have to wait for it.
const SYNC_STRIDE: u64 = 8 << 20;

const PREFETCHED_WRITES: usize = 8;

pub(super) struct Committer {
    catalog: Arc<Catalog>,
    upkeep: Arc<Upkeep>,
    writer: Mutex<Writer>,
    group: SyncGroup,
    /// Raised by a buffered commit.
    pub unsynced: Flag,
    pub much_unsynced: Flag,
}

#[derive(Default)]
pub(super) struct Writer {
    /// Started by the generation's first write.
    log: Option<LogWriter>,
    sealed_log: Option<LogMeta>,
    pub generation: Generation,
    pacer: Pacer,
}

impl Committer {
    pub fn new(catalog: Arc<Catalog>, upkeep: Arc<Upkeep>) -> Self {
        let group = SyncGroup::new(catalog.timeline.applied());
        Self {
            catalog,
            upkeep,
            writer: Mutex::default(),
            group,
            unsynced: Flag::default(),
            much_unsynced: Flag::default(),
        }
    }

    /// Commits a record that writes to `spaces`, unless `validate` objects. No other
    /// commit comes between the two.
    #[inline]
    pub fn commit(
        &self,
        record: &mut Record,
        spaces: &[Arc<Space>],
        durability: Durability,
        validate: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Catalog { storage, health, timeline, .. } = &*self.catalog;
        let mut writer = self.lock()?;
        spaces.iter().try_for_each(|space| space.check_exists())?;
        validate()?;
        // The memtable's cache misses then pass while the log is written.
        let first = record::writes(record.body()).take(PREFETCHED_WRITES).flatten();
        first.for_each(|write| writer.generation.prefetch(&write));
        if record.writes > 0 {
            self.append(&mut writer, record, durability)?;
        }
        let mut seq = timeline.applied();
        let ahead = if record.writes > PREFETCHED_WRITES { record.body() } else { &[] };
        let mut ahead = record::writes(ahead).skip(PREFETCHED_WRITES).flatten();
        for write in record::writes(record.body()) {
            ahead.next().inspect(|write| writer.generation.prefetch(write));
            let write = write.expect("the record was encoded just now");
            let space = || spaces.iter().find(|it| it.id == write.keyspace).expect("it is listed");
            seq += 1;
            writer.generation.apply(&storage.memory, &write, seq, space);
        }
        timeline.set_applied(seq);
        match durability {
            Durability::Buffered => {
                timeline.publish(seq);
                self.unsynced.raise(&storage.signal);
            }
            Durability::Synced => self.group.join(),
        }

        let fill = writer.generation.bytes as f64 / storage.memory.memtable_limit() as f64;
        let is_put_off = (1.0..pace::MAX_FILL).contains(&fill) && !self.prepare_to_seal(&writer);
        if fill >= 1.0 && !is_put_off {
            // This commit stands. A failure here halts the store, and the next call hears of it.
            let _ = health.watch(self.seal(&mut writer).and_then(|()| self.work_off_backlog()));
        } else if fill < 1.0 && storage.tuning.threads {
            writer.pacer.pace(
                record.size,
                self.upkeep.has_sealed().then_some(fill),
                self.catalog.backlog(),
            );
        }
        drop(writer);
        if is_put_off {
            std::thread::sleep(pace::MIN_PAUSE);
        }
        if durability == Durability::Synced { self.sync_through(seq) } else { Ok(()) }
    }

    /// Asks the background for what a seal would wait for, and says whether that is all done.
    #[cold]
    fn prepare_to_seal(&self, writer: &Writer) -> bool {
        let storage = &self.catalog.storage;
        let is_synced = writer.log.as_ref().is_none_or(|log| log.unsynced() < SYNC_STRIDE / 32);
        if !is_synced {
            self.much_unsynced.raise(&storage.signal);
        }
        !storage.tuning.threads || (is_synced && !self.upkeep.has_sealed())
    }

    /// Holds off all commits.
    #[inline]
    pub fn lock(&self) -> Result<MutexGuard<'_, Writer>> {
        let writer = self.writer.lock();
        self.catalog.health.check_writable().map(|()| writer)
    }

    /// [`Self::lock`], whatever state the store is in.
    pub fn pause(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock()
    }

    #[inline]
    fn append(
        &self,
        writer: &mut Writer,
        record: &mut Record,
        durability: Durability,
    ) -> Result<()> {
        let log = match &mut writer.log {
            Some(log) => log,
            None => writer.log.insert(self.start_log(writer.sealed_log)?),
        };
        let before = log.len();
        self.catalog
            .health
            .watch(log.append(record.with_header_room(), durability == Durability::Synced))?;
        if before / SYNC_STRIDE != log.len() / SYNC_STRIDE {
            self.much_unsynced.raise(&self.catalog.storage.signal);
        }
        Ok(())
    }

    /// The manifest lists a log before it is used, so a missing one is never taken for an empty one.
    #[cold]
    fn start_log(&self, sealed: Option<LogMeta>) -> Result<LogWriter> {
        let log = self.catalog.health.watch(LogWriter::create(&self.catalog.storage))?;
        self.catalog.edit(&[], |state| {
            // Unless it is flushed already, the log before is still listed as open.
            state.logs = state.logs.first().and(sealed).into_iter().collect();
            state.logs.push(LogMeta { number: log.number(), sealed_len: None });
        })?;
        Ok(log)
    }

    /// Ends the log and its memtables, and queues them for a flush.
    #[cold]
    pub fn seal(&self, writer: &mut Writer) -> Result<()> {
        // Only the newest log may have a torn tail.
        self.sync_while_locked(writer)?;
        self.upkeep.flush()?;
        if let Some(log) = writer.log.take() {
            writer.sealed_log = Some(LogMeta { number: log.number(), sealed_len: Some(log.len()) });
            self.upkeep.hand_over(
                writer.generation.seal(Some(log.number()), self.catalog.timeline.applied()),
            );
        }
        Ok(())
    }

    /// The last resort, when slowing writers down has not been enough.
    pub fn work_off_backlog(&self) -> Result<()> {
        while self.catalog.backlog() >= pace::STOP_RUNS && self.upkeep.compact(Caller::Anybody)? {}
        Ok(())
    }

    /// Makes every write up to `seq` durable and visible. Callers share syncs.
    pub fn sync_through(&self, seq: SeqNo) -> Result<()> {
        self.group.wait_for(seq, || self.sync(self.writer.lock(), drop))
    }

    /// Must come before a change to the manifest that is later than the log's writes:
    /// otherwise a power cut could keep the change and lose them.
    #[track_caller]
    pub fn sync_while_locked(&self, writer: &mut Writer) -> Result<()> {
        self.sync(writer, |_| {}).map(|seq| self.group.advance(seq))
    }

    /// Syncs the log, and returns the last write that is now durable.
    #[track_caller]
    fn sync<W: std::ops::DerefMut<Target = Writer>>(
        &self,
        mut writer: W,
        unlock: impl FnOnce(W),
    ) -> Result<SeqNo> {
        let Catalog { storage, health, timeline, .. } = &*self.catalog;
        health.check_not_halted()?;
        let pending = health.watch(writer.log.as_mut().map(LogWriter::prepare_sync).transpose())?;
        let seq = timeline.applied();
        self.group.depart();
        unlock(writer);
        if let Some(pending) = pending {
            storage.counters.local().log_syncs.add(health.watch(pending.run())?.into());
        }
        timeline.publish(seq);
        Ok(seq)
    }
}
