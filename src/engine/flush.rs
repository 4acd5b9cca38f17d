//! Writes sealed memtables to tables.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::VersionSet;
use super::memtables::SealedMemtables;
use super::sweep::Sweeper;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::compaction::{Relocation, Sizes, SnapshotList, TableMerge, blob_files, plan, slices};
use crate::env::storage::FileHandle;
use crate::version::{Change, RunId, TreeVersion, VersionEdit};

/// Memtables that wait for their flush, and the logs that it will end.
pub(super) struct Unflushed {
    pub memtables: SealedMemtables,
    pub logs: Vec<Arc<FileHandle>>,
    pub large_values: LargeValues,
}

/// What becomes of the values that the memtables have left in their logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LargeValues {
    /// They stay, if that is worth it.
    MayStay,
    /// Their logs were found after a crash, and nobody knows how much of those is on the disk.
    MustMove,
    /// Their logs are another process's.
    MustStay,
}

pub(super) struct Flusher {
    versions: Arc<VersionSet>,
    sweeper: Arc<Sweeper>,
    /// Locked for the whole of a flush.
    unflushed: Mutex<Option<Unflushed>>,
    /// The size of its logs. It changes only under that lock.
    log_bytes: AtomicU64,
}

impl Flusher {
    pub fn new(versions: Arc<VersionSet>, sweeper: Arc<Sweeper>) -> Self {
        Self { versions, sweeper, unflushed: Mutex::default(), log_bytes: 0.into() }
    }

    /// The size of the logs that wait for a flush, or 0.
    #[inline]
    pub fn waiting_bytes(&self) -> u64 {
        self.log_bytes.load(Relaxed)
    }

    /// Queues memtables. Those before must have been flushed.
    pub fn hand_over(&self, unflushed: Unflushed) {
        let mut slot = self.unflushed.lock();
        self.log_bytes
            .store(unflushed.logs.iter().map(|log| log.size()).sum::<u64>().max(1), Relaxed);
        assert!(slot.replace(unflushed).is_none());
        self.versions.storage.signal.notify();
    }

    /// Flushes the queued memtables. Returns whether there were any.
    pub fn flush(&self) -> Result<bool> {
        let (mut slot, versions) = (self.unflushed.lock(), &*self.versions);
        versions.health.check_not_halted()?;
        let Some(Unflushed { memtables, logs, large_values }) = &*slot else { return Ok(false) };
        self.sweeper.clean_up_after(|| {
            let mut edit =
                write_tables(versions, memtables, *large_values, &versions.timeline.snapshots())?;
            if !edit.tables.is_empty() {
                versions.sync_dir()?;
            }
            let (tables, bytes) =
                (edit.tables.len(), edit.tables.iter().map(|it| it.meta.size).sum::<u64>());
            edit.changes.extend(logs.iter().map(|log| Change::RemoveLog(log.number)));
            versions.apply(edit)?;
            log::debug!(
                "{}: flushed {bytes} bytes to {tables} tables",
                versions.storage.dir.path.display()
            );
            Ok(())
        })?;
        logs.iter().filter(|log| log.is_listed()).for_each(|log| log.rename_to_blob());
        versions.storage.counters.local().flushes.add(1);
        self.log_bytes.store(0, Relaxed);
        *slot = None;
        Ok(true)
    }

    /// Returns once a flush that another thread is in has ended. The store must be closed.
    pub fn release(&self) {
        self.unflushed.lock().take();
    }
}

/// Writes each memtable as a new run, and returns the edit that puts those in the memtables' place.
pub(super) fn write_tables(
    versions: &VersionSet,
    memtables: &SealedMemtables,
    large_values: LargeValues,
    snapshots: &SnapshotList,
) -> Result<VersionEdit> {
    let storage = &versions.storage;
    let keeps_log = large_values == LargeValues::MayStay
        && blob_files::is_worth_keeping(memtables.iter().map(|it| &*it.1));
    let mut edit = VersionEdit { flushed: memtables.clone(), ..VersionEdit::default() };
    for (id, memtable) in memtables {
        let Some(keyspace) = versions.keyspace(*id) else { continue };
        let (settings, below) = (versions.settings(&keyspace), &keyspace.version().runs.clone());
        let inputs = TreeVersion::of(vec![memtable.clone()], Vec::new());
        let merge = TableMerge {
            storage,
            inputs: inputs.view(SeqNo::MAX),
            below,
            snapshots,
            plan: plan::for_flush(settings, memtable, below),
            relocation: match large_values {
                LargeValues::MustStay => Relocation::default(),
                _ => blob_files::for_flush(storage, memtable, settings.compression, keeps_log),
            },
            newer: None,
            should_stop: &|| false,
        };
        let tables = merge.run(&slices::of_memtable(
            memtable,
            Sizes::of(storage).table_bytes,
            slices::threads(storage),
        ))?;
        edit.add_tables(*id, RunId::in_level0(storage.take_number()?), tables);
        keyspace.flushed_keys.store(memtable.keys() as u64, Relaxed);
    }
    Ok(edit)
}
