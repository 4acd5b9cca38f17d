//! Whether the store may be used, and if not, why.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use crate::error::{Error, Result};

pub(crate) struct Health {
    /// The store's path, if it is read-only.
    read_only: Option<PathBuf>,
    closed: AtomicBool,
    halted: OnceLock<Arc<Error>>,
}

impl Health {
    pub fn new(read_only: Option<PathBuf>) -> Self {
        Self { read_only, closed: false.into(), halted: OnceLock::new() }
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(SeqCst)
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only.is_some()
    }

    pub fn close(&self) {
        self.closed.store(true, SeqCst);
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        if self.is_closed() { Err(Error::Closed) } else { Ok(()) }
    }

    #[inline]
    pub fn check_not_halted(&self) -> Result<()> {
        self.halted.get().map_or(Ok(()), |cause| Err(Error::Halted(cause.clone())))
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check_open()?;
        match &self.read_only {
            Some(path) => Err(Error::ReadOnly { path: path.clone() }),
            None => self.check_not_halted(),
        }
    }

    /// Passes on the outcome of work on the store's files, and halts all writes if it failed.
    ///
    /// After a failed write or sync nobody knows what is on the disk, and a second sync
    /// would prove nothing. Only recovery can find out.
    #[inline]
    pub fn watch<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.inspect_err(|error| {
            if !matches!(error, Error::Closed | Error::Halted(_)) {
                self.halted.get_or_init(|| Arc::new(error.clone()));
            }
        })
    }
}
