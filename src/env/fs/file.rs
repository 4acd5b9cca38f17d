//! An open file whose errors carry its path.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::no_wait;
use super::{File, Mapping};
use crate::base::codec::Damage;
use crate::base::error::{Error, Result};

/// What came of a read that was not to wait for the device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Attempt {
    Done,
    WouldWait,
    /// Nothing was read. Only Linux can tell, and not on every file system.
    CannotTell,
}

pub(crate) struct OpenFile {
    pub(super) file: Box<dyn File>,
    pub path: PathBuf,
}

impl OpenFile {
    /// Opens a real file for reading, outside any store.
    pub fn open(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(failed("open", path))?;
        Ok(Self { file: Box::new(super::real::RealFile::new(file)), path: path.into() })
    }

    /// A private file with no name, which is gone once it is closed.
    pub fn scratch() -> Result<Self> {
        let path = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(failed("create a file in", &path))?;
        Ok(Self { file: Box::new(super::real::RealFile::new(file)), path })
    }

    #[inline]
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        if no_wait::is_asked() {
            let is_done = matches!(self.read_without_waiting(buffer, offset)?, Attempt::Done);
            return if is_done { Ok(()) } else { Err(no_wait::refusal()) };
        }
        self.file.read_at(buffer, offset).map_err(|error| self.failed_read(offset, error))
    }

    /// Fills `buffer` only if the system has the bytes in memory.
    #[inline]
    pub fn read_without_waiting(&self, buffer: &mut [u8], offset: u64) -> Result<Attempt> {
        match self.file.read_without_waiting(buffer, offset) {
            Ok(()) => Ok(Attempt::Done),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(Attempt::WouldWait),
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(Attempt::CannotTell),
            Err(error) => Err(self.failed_read(offset, error)),
        }
    }

    pub fn announce(&self, extent: Range<u64>) {
        self.file.announce(extent);
    }

    fn failed_read(&self, offset: u64, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::UnexpectedEof => self.corrupt(offset, "the file is cut short"),
            _ => Error::io("read", &self.path, error),
        }
    }

    #[inline]
    pub fn write_at(&self, bytes: &[u8], offset: u64) -> Result<()> {
        self.file.write_at(bytes, offset).map_err(failed("write", &self.path))
    }

    pub fn map(&self, extent: Range<u64>) -> Option<Box<dyn Mapping>> {
        self.file.map(extent)
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(failed("measure", &self.path))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(failed("sync", &self.path))
    }

    pub fn corrupt(&self, offset: u64, what: Damage) -> Error {
        Error::corrupt(&self.path, offset, what)
    }
}

pub(super) fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::io(action, path, error)
}
