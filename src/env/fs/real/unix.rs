//! Files on Unix, where each call names its file relative to an open directory.

use std::ffi::{OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;

use crate::env::fs::{Directory, File, Lock};

pub(super) fn create_dir(path: &Path, like: Option<&RealDir>) -> io::Result<()> {
    let mode = like.map_or(Ok(0o777), |like| like.0.metadata().map(|it| it.mode() & 0o777))?;
    DirBuilder::new().mode(mode | 0o700).create(path)
}

pub(super) fn open_file_limit() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}

pub(super) struct RealDir(fs::File);

impl RealDir {
    pub fn open(path: &Path) -> io::Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        Ok(Self(rustix::fs::open(path, flags, Mode::empty())?.into()))
    }

    fn open_with(&self, name: &str, flags: OFlags) -> io::Result<fs::File> {
        let mode = Mode::from_raw_mode(0o666);
        Ok(rustix::fs::openat(&self.0, name, flags | OFlags::CLOEXEC, mode)?.into())
    }
}

impl Directory for RealDir {
    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(RealFile(self.open_with(name, OFlags::RDWR | OFlags::CREATE | OFlags::EXCL)?)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = self.open_with(name, OFlags::RDONLY)?;
        // Checking the access time is a twelfth of a cached read. Only the file's owner may opt out.
        #[cfg(target_os = "linux")]
        let _ = rustix::fs::fcntl_setfl(&file, OFlags::NOATIME);
        Ok(Box::new(RealFile(file)))
    }

    fn has(&self, name: &str) -> io::Result<bool> {
        match rustix::fs::statat(&self.0, name, AtFlags::empty()) {
            Err(Errno::NOENT) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.0)? {
            names.push(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        if let Ok(old) = rustix::fs::statat(&self.0, to, AtFlags::empty()) {
            // A file system that has no permissions refuses this, and then there are none to keep.
            let _ = rustix::fs::chmodat(
                &self.0,
                from,
                Mode::from_raw_mode(old.st_mode),
                AtFlags::empty(),
            );
        }
        Ok(rustix::fs::renameat(&self.0, from, &self.0, to)?)
    }

    fn hard_link(&self, name: &str, target: &dyn Directory) -> io::Result<()> {
        Ok(rustix::fs::linkat(&self.0, name, &super::as_real(target)?.0, name, AtFlags::empty())?)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        Ok(rustix::fs::unlinkat(&self.0, name, AtFlags::empty())?)
    }

    fn sync(&self) -> io::Result<()> {
        or_plain_sync(self.0.sync_all(), &self.0)
    }

    fn free_space(&self) -> io::Result<u64> {
        let disk = rustix::fs::fstatvfs(&self.0)?;
        // Some file systems have no size, and report none of it as free.
        Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
    }

    fn try_lock_itself(&self) -> io::Result<Option<Lock>> {
        let itself = self.open_with(".", OFlags::RDONLY | OFlags::DIRECTORY)?;
        // Some network file systems lock only files, and there the lock on a file has to do.
        Ok(super::try_lock(itself).unwrap_or_else(|_| Some(Box::new(()))))
    }

    fn try_lock(&self, name: &str) -> io::Result<Option<Lock>> {
        super::try_lock(self.open_with(name, OFlags::WRONLY | OFlags::CREATE)?)
    }

    fn lock_shared(&self, name: &str) -> io::Result<Lock> {
        super::lock_shared(self.open_with(name, OFlags::RDONLY)?)
    }
}

pub(crate) struct RealFile(fs::File);

impl RealFile {
    pub fn new(file: fs::File) -> Self {
        Self(file)
    }
}

impl File for RealFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    #[cfg(target_os = "linux")]
    fn read_without_waiting(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        use rustix::io::{ReadWriteFlags, preadv2};
        let len = buffer.len();
        match preadv2(&self.0, &mut [io::IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT) {
            Ok(read) if read == len => Ok(()),
            // A short read has met the end of the file or a page that is not in memory. A read
            // that may wait will find out which.
            Ok(_) | Err(Errno::AGAIN | Errno::INTR) => Err(io::ErrorKind::WouldBlock.into()),
            // Old kernels, some file systems and some sandboxes refuse the call or its flag.
            Err(Errno::OPNOTSUPP | Errno::NOSYS | Errno::INVAL | Errno::PERM) => {
                Err(io::ErrorKind::Unsupported.into())
            }
            Err(error) => Err(error.into()),
        }
    }

    #[cfg(target_os = "linux")]
    fn announce(&self, extent: std::ops::Range<u64>) {
        // To the system, no length means the rest of the file.
        if let len @ Some(_) = std::num::NonZero::new(extent.end - extent.start) {
            let _ = rustix::fs::fadvise(&self.0, extent.start, len, rustix::fs::Advice::WillNeed);
        }
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    #[cfg(target_os = "linux")]
    fn map(&self, extent: std::ops::Range<u64>) -> Option<Box<dyn crate::env::fs::Mapping>> {
        crate::env::fs::mapped::map(&self.0, extent)
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn sync(&self) -> io::Result<()> {
        or_plain_sync(self.0.sync_data(), &self.0)
    }
}

/// On macOS the standard library syncs with `F_FULLFSYNC`, which network shares do not have.
/// `fsync` is the most that they offer. Any other failure stands, since a second sync would hide it.
fn or_plain_sync(outcome: io::Result<()>, file: &fs::File) -> io::Result<()> {
    match outcome.as_ref().err().and_then(Errno::from_io_error) {
        Some(Errno::NOTSUP | Errno::NOTTY | Errno::INVAL) => Ok(rustix::fs::fsync(file)?),
        _ => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_must_not_wait_gives_all_the_bytes_or_says_why_not() {
        use io::ErrorKind::{Unsupported, WouldBlock};
        let (file, mut buffer) = (RealFile(tempfile::tempfile().unwrap()), [0; 3]);
        file.write_at(b"figs", 0).unwrap();
        match file.read_without_waiting(&mut buffer, 1) {
            Ok(()) => assert_eq!(&buffer, b"igs"),
            Err(error) => assert_eq!(error.kind(), Unsupported),
        }
        let past_the_end = file.read_without_waiting(&mut buffer, 2).unwrap_err();
        assert!(matches!(past_the_end.kind(), WouldBlock | Unsupported));
    }

    #[test]
    fn only_a_sync_that_is_not_supported_falls_back_to_fsync() {
        let file = tempfile::tempfile().unwrap();
        assert!(or_plain_sync(Err(Errno::NOTSUP.into()), &file).is_ok());
        assert!(or_plain_sync(Err(Errno::NOTTY.into()), &file).is_ok());
        assert!(or_plain_sync(Err(Errno::IO.into()), &file).is_err());
    }
}
