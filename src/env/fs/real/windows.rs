//! Files on Windows. Calls go by path, and that is safe: the directory is held open in a way that
//! lets nobody rename or delete it, or any directory above it, and its path has no links in it.

use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::os::windows::io::AsHandle;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use winx::file::{AccessMode, Flags, ShareMode, reopen_file};

use crate::env::fs::{Directory, File, Lock};

/// Sharing that leaves out deleting and renaming.
const SHARE_READ_AND_WRITE: u32 = 1 | 2;
/// Needed to open a directory.
const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x0200_0000;
const ERROR_INVALID_FUNCTION: i32 = 1;
const ERROR_ACCESS_DENIED: i32 = 5;
const ERROR_SHARING_VIOLATION: i32 = 32;
const ERROR_NOT_SUPPORTED: i32 = 50;

/// A new directory takes its permissions from its parent.
pub(super) fn create_dir(path: &Path, _like: Option<&RealDir>) -> io::Result<()> {
    fs::create_dir(path)
}

pub(super) fn open_file_limit() -> usize {
    usize::MAX
}

/// Marks the errors in `codes` as those of a file that another program has open.
fn busy_if(codes: &[i32]) -> impl FnOnce(io::Error) -> io::Error {
    |error| match error.raw_os_error() {
        Some(code) if codes.contains(&code) => io::Error::new(ErrorKind::ResourceBusy, error),
        _ => error,
    }
}

pub(super) struct RealDir {
    path: PathBuf,
    _held: fs::File,
}

impl RealDir {
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = fs::canonicalize(path)?;
        let mut options = OpenOptions::new();
        options
            .read(true)
            .share_mode(SHARE_READ_AND_WRITE)
            .custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
        let held = options.open(&path).map_err(busy_if(&[ERROR_SHARING_VIOLATION]))?;
        if held.metadata()?.is_dir() {
            Ok(Self { path, _held: held })
        } else {
            Err(ErrorKind::NotADirectory.into())
        }
    }

    fn open_with(&self, name: &str, options: &OpenOptions) -> io::Result<fs::File> {
        options.open(self.path.join(name)).map_err(busy_if(&[ERROR_SHARING_VIOLATION]))
    }
}

impl Directory for RealDir {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file =
            self.open_with(name, OpenOptions::new().read(true).write(true).create_new(true))?;
        Ok(Box::new(RealFile::new(file)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(RealFile::new(self.open_with(name, OpenOptions::new().read(true))?)))
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        self.path.join(name).try_exists()
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name())).collect()
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let renamed = fs::rename(self.path.join(from), self.path.join(to));
        renamed.map_err(busy_if(&[ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED]))
    }

    fn hard_link(&self, name: &str, target: &dyn Directory) -> io::Result<()> {
        fs::hard_link(self.path.join(name), super::as_real(target)?.path.join(name))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        let mut options = OpenOptions::new();
        let dir = options.write(true).custom_flags(FILE_FLAG_BACKUP_SEMANTICS).open(&self.path)?;
        dir.sync_all().or_else(|error| match error.raw_os_error() {
            // Network shares have no such call.
            Some(ERROR_INVALID_FUNCTION | ERROR_NOT_SUPPORTED) => Ok(()),
            _ => Err(error),
        })
    }

    fn free_space(&self) -> io::Result<u64> {
        fs4::available_space(&self.path)
    }

    /// There is no need: a locked file is opened so that it cannot be deleted.
    fn try_lock_itself(&self) -> io::Result<Option<Lock>> {
        Ok(Some(Box::new(())))
    }

    fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        let mut options = OpenOptions::new();
        options.write(true).create(true).truncate(false).share_mode(SHARE_READ_AND_WRITE);
        super::try_lock(self.open_with(name, &options)?)
    }

    fn lock_shared(&self, name: &str) -> io::Result<Lock> {
        super::lock_shared(self.open_with(name, OpenOptions::new().read(true))?)
    }
}

/// Windows takes the calls on one handle in turn. So a thread that finds the file in use borrows a
/// spare handle, and there come to be as many of those as there are readers at one time.
pub(crate) struct RealFile {
    file: fs::File,
    in_use: Mutex<()>,
    spares: Mutex<Vec<fs::File>>,
}

impl RealFile {
    pub fn new(file: fs::File) -> Self {
        Self { file, in_use: Mutex::default(), spares: Mutex::default() }
    }

    fn with_idle_handle<T>(&self, read: impl FnOnce(&fs::File) -> T) -> T {
        if let Some(_in_use) = self.in_use.try_lock() {
            return read(&self.file);
        }
        let spare = self.spares.lock().pop();
        // This goes by the handle, since the name may be another file's by now.
        let reopen = || {
            reopen_file(
                self.file.as_handle(),
                AccessMode::GENERIC_READ,
                ShareMode::all(),
                Flags::empty(),
            )
        };
        let Ok(spare) = spare.map_or_else(reopen, Ok) else { return read(&self.file) };
        let outcome = read(&spare);
        self.spares.lock().push(spare);
        outcome
    }
}

impl File for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.with_idle_handle(|file| {
            let mut done = 0;
            while done < buffer.len() {
                match file.seek_read(&mut buffer[done..], offset + done as u64)? {
                    0 => return Err(ErrorKind::UnexpectedEof.into()),
                    count => done += count,
                }
            }
            Ok(())
        })
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut done = 0;
        while done < bytes.len() {
            match self.file.seek_write(&bytes[done..], offset + done as u64)? {
                0 => return Err(ErrorKind::WriteZero.into()),
                count => done += count,
            }
        }
        Ok(())
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}

#[cfg(test)]
mod tests {
    use std::os::windows::io::AsRawHandle;

    use super::*;

    #[test]
    fn reads_that_overlap_get_a_handle_each() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("table");
        fs::write(&path, "figs").unwrap();
        let (file, mut buffer) = (RealFile::new(fs::File::open(path).unwrap()), [0; 3]);
        for _ in 0..2 {
            file.with_idle_handle(|first| {
                file.with_idle_handle(|second| {
                    assert_ne!(first.as_raw_handle(), second.as_raw_handle());
                    file.read_at(&mut buffer, 1).unwrap();
                });
            });
            assert_eq!((&buffer, file.spares.lock().len()), (b"igs", 2));
        }
    }
}
