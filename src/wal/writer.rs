//! Appends to a log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;

use super::LogId;
use super::burst::Burst;
use crate::error::Result;
use crate::fs::{Name, OpenFile};
use crate::storage::Storage;

/// A longer record is not worth copying to share a system call.
const MAX_DEFERRED: usize = 32 << 10;
const PAGE: u64 = 4096;

pub(crate) struct LogWriter {
    storage: Arc<Storage>,
    file: Arc<LogFile>,
    id: LogId,
    /// Where `deferred` goes.
    written: u64,
    deferred: Vec<u8>,
    /// How far the file was filled with zeros, ahead of the records.
    zeroed: u64,
    burst: Burst,
}

struct LogFile {
    open: OpenFile,
    synced: AtomicU64,
    /// The system reports a lost write to one sync only. So syncs take turns, and a failure sticks.
    outcome: Mutex<Result<()>>,
}

/// A sync of all that was written so far, to be run once the writer's lock is released.
pub(crate) struct PendingSync {
    file: Arc<LogFile>,
    len: u64,
}

impl PendingSync {
    /// Returns whether there was anything left to sync.
    #[track_caller]
    pub fn run(self) -> Result<bool> {
        let mut outcome = self.file.outcome.lock();
        let is_due = outcome.is_ok() && self.file.synced.load(Relaxed) < self.len;
        if is_due {
            *outcome = self.file.open.sync();
        }
        outcome.clone()?;
        self.file.synced.fetch_max(self.len, Relaxed);
        Ok(is_due)
    }
}

impl LogWriter {
    /// Creates a log that will survive a power cut, so that the manifest may list it.
    pub fn create(storage: &Arc<Storage>) -> Result<Self> {
        let id = LogId { store_id: storage.store_id, number: storage.take_number() };
        let (open, header) = (storage.dir.create(Name::Log(id.number))?, id.file_header());
        open.write_at(&header, 0)?;
        open.sync()?;
        storage.dir.sync()?;
        let len = header.len() as u64;
        let file = Arc::new(LogFile { open, synced: len.into(), outcome: Mutex::new(Ok(())) });
        Ok(Self {
            storage: storage.clone(),
            file,
            id,
            written: len,
            deferred: Vec::new(),
            zeroed: 0,
            burst: Burst::new(storage.tuning.burst_bytes),
        })
    }

    pub fn number(&self) -> u64 {
        self.id.number
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.written + self.deferred.len() as u64
    }

    pub fn unsynced(&self) -> u64 {
        self.len() - self.file.synced.load(Relaxed)
    }

    /// Appends a record that starts with room for its header. If `may_defer`, the bytes
    /// may wait for [`Self::prepare_sync`], so that a group of commits shares one write.
    #[inline]
    pub fn append(&mut self, record: &mut [u8], may_defer: bool) -> Result<()> {
        self.id.seal(record, self.len(), self.file.synced.load(Relaxed));
        self.storage.counters.local().log_bytes_written.add(record.len());
        if may_defer && record.len() <= MAX_DEFERRED {
            self.deferred.extend_from_slice(record);
            return Ok(());
        }
        self.write_deferred()?;
        self.burst.write(&self.file.open, record, self.written, &mut self.zeroed)?;
        self.written += record.len() as u64;
        Ok(())
    }

    pub fn prepare_sync(&mut self) -> Result<PendingSync> {
        self.burst.end();
        let end = self.len();
        // Syncing a file that has grown means syncing its size too, which takes half as
        // long again. So small syncs grow it ahead of need, with zeros.
        if end > self.zeroed && (1..=2 * PAGE).contains(&self.unsynced()) {
            self.zeroed = (end + end.min(256 << 10)).next_multiple_of(PAGE);
            self.deferred.resize((self.zeroed - self.written) as usize, 0);
        }
        self.write_deferred()?;
        self.written = end;
        Ok(PendingSync { file: self.file.clone(), len: end })
    }

    #[inline]
    fn write_deferred(&mut self) -> Result<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        self.file.open.write_at(&self.deferred, self.written)?;
        self.written = self.len();
        self.deferred.clear();
        self.deferred.shrink_to(2 * MAX_DEFERRED);
        Ok(())
    }
}
