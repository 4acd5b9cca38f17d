//! The only way to the disk. Tests put a simulated one behind these traits.

mod dir;
#[cfg(target_os = "linux")]
mod mapped;
mod real;
#[cfg(feature = "testing")]
pub mod sim;
mod window;

use std::ffi::OsString;
use std::fmt::Debug;
use std::io;
use std::ops::Range;
use std::path::Path;

pub(crate) use dir::{Dir, Listing, Name, OpenFile};
pub use real::RealFs;
pub(crate) use window::Window;

/// A file system.
///
/// A change to a directory may be lost in a power cut until [`Fs::sync_dir`]
/// returns, and a change to a file until [`File::sync`] does.
pub trait Fs: Debug + Send + Sync {
    /// Creates an empty file for reading and writing. It fails if the name is taken.
    fn create(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Opens a file for reading.
    fn open(&self, path: &Path) -> io::Result<Box<dyn File>>;
    /// Creates one directory, whose parent must exist.
    fn create_dir(&self, path: &Path) -> io::Result<()>;
    /// The names in a directory, in any order.
    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>>;
    /// Atomically gives a file another name in its directory, replacing any file of that name.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Gives a file a second name.
    fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a name. Whoever has the file open can still read it.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes the directory's names durable.
    #[track_caller]
    fn sync_dir(&self, dir: &Path) -> io::Result<()>;
    /// Locks a file, creating it if need be. `None` means that somebody else holds it.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>>;
    /// Locks an existing file along with other sharers, waiting out an exclusive holder.
    fn lock_shared(&self, path: &Path) -> io::Result<Lock>;
    /// How many files this process may have open.
    fn open_file_limit(&self) -> usize;
}

/// An open file. It has no position, so threads can share it.
pub trait File: Send + Sync {
    /// Fills `buffer`, or fails with [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all of `bytes`. After a failure, any part may have been written.
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Maps bytes that have been written before, if writes to them can then hardly fail.
    fn map(&self, _extent: Range<u64>) -> Option<Box<dyn Mapping>> {
        None
    }
    /// The length in bytes.
    fn size(&self) -> io::Result<u64>;
    /// Makes the contents and the length durable.
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
}

/// A part of a [`File`], to be written without system calls.
pub trait Mapping: Send {
    /// Does what [`File::write_at`] would, `at` bytes from the start of the part.
    fn write_at(&mut self, bytes: &[u8], at: usize);
}

/// A file lock, held until this is dropped.
pub type Lock = Box<dyn Send + Sync>;
