//! Appends to a log.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::LogId;
use super::burst::Burst;
use super::zeros::Zeros;
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::format::FORMAT_VERSION;
use crate::env::fs::{Name, OpenFile};
use crate::env::storage::{FileHandle, Storage};

/// A longer record is not worth copying to share a system call.
const MAX_DEFERRED: usize = 4 << 10;
/// For a longer one, writing zeros first costs more than it saves of the sync.
const MAX_OVER_ZEROS: usize = 32 << 10;
/// The log is synced in the background whenever it has grown by this much, so that
/// little is left to sync when writers have to wait for it.
const SYNC_STRIDE: u64 = 8 << 20;
const PAGE: u64 = 4096;

pub(crate) struct LogWriter {
    storage: Arc<Storage>,
    file: Arc<SharedLog>,
    id: LogId,
    /// Where `deferred` goes.
    written: u64,
    deferred: Vec<u8>,
    zeros: Zeros,
    burst: Burst,
}

struct SharedLog {
    open: Arc<OpenFile>,
    handle: Arc<FileHandle>,
    synced: AtomicU64,
    /// The system reports a lost write to one sync only. So syncs take turns, and a failure sticks.
    outcome: Mutex<Result<()>>,
    /// When it is next checked that the store has not been deleted.
    next_check: Mutex<Instant>,
}

/// A sync of all that was written so far, to be run once the writer's lock is released.
pub(crate) struct PendingSync {
    file: Arc<SharedLog>,
    len: u64,
}

impl SharedLog {
    /// Writing to a deleted file works, and keeps nothing. Asking takes two calls, so not every sync does.
    fn check_not_deleted(&self) -> Result<()> {
        let (mut next_check, now) = (self.next_check.lock(), Instant::now());
        if *next_check <= now {
            self.handle.storage.dir.check_has(self.handle.name())?;
            self.handle.storage.dir.check_has(Name::Manifest)?;
            *next_check = now + Duration::from_millis(100);
        }
        Ok(())
    }
}

impl PendingSync {
    /// Returns whether there was anything left to sync.
    #[track_caller]
    pub fn run(self) -> Result<bool> {
        let mut outcome = self.file.outcome.lock();
        let is_due = outcome.is_ok() && self.file.synced.load(Relaxed) < self.len;
        if is_due {
            *outcome = self.file.open.sync().and_then(|()| self.file.check_not_deleted());
        }
        outcome.clone()?;
        self.file.synced.fetch_max(self.len, Relaxed);
        Ok(is_due)
    }
}

impl LogWriter {
    /// Creates a log and syncs it. The manifest may list it once its name is synced too.
    pub fn create(storage: &Arc<Storage>) -> Result<Self> {
        let (handle, open) = storage.create(Name::Log)?;
        let id = LogId {
            version: FORMAT_VERSION,
            store_id: storage.identity.store_id,
            number: handle.number,
        };
        let header = id.file_header();
        open.write_at(&header, 0)?;
        open.sync()?;
        let len = header.len() as u64;
        let file = Arc::new(SharedLog {
            open,
            synced: len.into(),
            outcome: Mutex::new(Ok(())),
            next_check: Mutex::new(Instant::now()),
            handle,
        });
        Ok(Self {
            storage: storage.clone(),
            file,
            id,
            written: len,
            deferred: Vec::new(),
            zeros: Zeros::default(),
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

    pub fn file(&self) -> &Arc<FileHandle> {
        &self.file.handle
    }

    /// Whether a buffered record of `len` bytes would be copied into mapped pages.
    pub fn has_mapped(&self, len: usize) -> bool {
        self.deferred.is_empty() && self.burst.reaches(self.written + len as u64)
    }

    /// Appends a record that starts with room for its header. If it `will_sync`, the bytes
    /// may wait for [`Self::prepare_sync`], so that a group of commits shares one write.
    ///
    /// If it fails for lack of room, the record is not whole, and the next one takes its place.
    #[inline]
    pub fn append(&mut self, record: &mut [u8], first_seq: SeqNo, will_sync: bool) -> Result<()> {
        let (start, end) = (self.len(), self.len() + record.len() as u64);
        self.id.seal(record, first_seq, start, self.file.synced.load(Relaxed));
        // The room is taken now, since a commit cannot be refused once it has been applied.
        if will_sync && record.len() <= MAX_OVER_ZEROS && end > self.zeros.end {
            self.zeros.grow(&self.file.open, start..end + end.min(256 << 10), PAGE)?;
        }
        // A large value is read from the log, and so must be there at once.
        if will_sync && record.len() < MAX_DEFERRED.min(self.storage.tuning.blob_threshold) {
            self.deferred.extend_from_slice(record);
        } else {
            self.write_deferred()?;
            match will_sync {
                true => self.file.open.write_at(record, start)?,
                false => self.burst.write(&self.file.open, record, start, &mut self.zeros)?,
            }
            self.written = end;
        }
        self.file.handle.set_size(end.max(self.zeros.end));
        self.storage.counters.local().log_bytes_written.add(record.len());
        if start / SYNC_STRIDE != end / SYNC_STRIDE {
            self.storage.log_wants_sync.raise(&self.storage.signal);
        }
        Ok(())
    }

    pub fn prepare_sync(&mut self) -> Result<PendingSync> {
        self.burst.end();
        self.write_deferred()?;
        Ok(PendingSync { file: self.file.clone(), len: self.len() })
    }

    #[inline]
    fn write_deferred(&mut self) -> Result<()> {
        if self.deferred.is_empty() {
            return Ok(());
        }
        self.file.open.write_at(&self.deferred, self.written)?;
        self.written = self.len();
        self.deferred.clear();
        self.deferred.shrink_to(16 * MAX_DEFERRED);
        Ok(())
    }
}
