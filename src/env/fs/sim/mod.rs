//! A file system in memory that keeps no promise beyond those of [`Fs`](super::Fs).

mod directory;
mod disk;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Condvar, Mutex};

use super::descriptors::OUT_OF_DESCRIPTORS;
use super::{Descriptors, File, Lock, Mapping};
use disk::{Disk, DiskNode, Inode};

/// A simulated disk, with its page cache. Clones are handles to the same one.
#[derive(Clone)]
pub struct SimFs(Arc<Shared>);

/// A call that a [`SimFs`] is about to carry out.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// What is asked for.
    pub kind: CallKind,
    /// The file or directory. For a rename or a link, the new name.
    pub path: &'a Path,
    /// The line that made the call. Only syncs are traced beyond the simulation itself.
    pub site: &'static Location<'static>,
}

/// The calls that can fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[expect(missing_docs, reason = "each is named after its method")]
pub enum CallKind {
    Create,
    Open,
    CreateDir,
    List,
    Rename,
    HardLink,
    Remove,
    SyncDir,
    Lock,
    Read,
    Write,
    Size,
    Sync,
}

/// What becomes of a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// It works.
    Proceed,
    /// It reports an error. A write may have written any prefix, and any change to a directory but a link may
    /// have happened. A file's sync drops some pages for good, though reads still see them.
    Fail,
    /// A sync reports success and does nothing. Other calls work.
    SkipSync,
    /// It does nothing, because another program has the file open, as happens on Windows.
    Busy,
}

type Interceptor = Arc<dyn Fn(&SimFs, Call<'_>) -> Fate + Send + Sync>;

struct Shared {
    state: Mutex<SimState>,
    unlocked: Condvar,
    descriptors: Descriptors,
}

struct SimState {
    disk: Disk,
    rng: Rng,
    interceptor: Option<Interceptor>,
    capacity: Option<usize>,
    open_files: usize,
    open_file_limit: usize,
    cached_percent: u8,
    announcements: usize,
}

impl SimState {
    fn free_space(&self) -> usize {
        let used = || self.disk.files().values().map(|file| file.len()).sum();
        self.capacity.map_or(usize::MAX, |capacity| capacity.saturating_sub(used()))
    }
}

impl SimFs {
    /// An empty disk. `seed` decides what failed calls leave behind.
    pub fn new(seed: u64) -> Self {
        Self::holding(Disk::new(), seed)
    }

    /// A disk on which the directory `path` has a synced copy of each file in the real one, `from`.
    pub fn with_copy_of(from: &Path, path: &Path) -> io::Result<Self> {
        let disk = Self::new(0);
        let dirs: Vec<_> = path.ancestors().collect();
        dirs.iter().rev().skip(1).try_for_each(|dir| disk.create_dir(dir))?;
        for file in std::fs::read_dir(from)? {
            let file = file?;
            let copy = disk.create(&path.join(file.file_name()))?;
            copy.write_at(&std::fs::read(file.path())?, 0).and_then(|()| copy.sync())?;
        }
        dirs.iter().try_for_each(|dir| disk.sync_dir(dir)).map(|()| disk)
    }

    fn holding(disk: Disk, seed: u64) -> Self {
        let state = SimState {
            disk,
            rng: Rng::with_seed(seed),
            interceptor: None,
            capacity: None,
            open_files: 0,
            open_file_limit: 1024,
            cached_percent: 75,
            announcements: 0,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            unlocked: Condvar::new(),
            descriptors: Descriptors::new(),
        }))
    }

    /// A new disk, as a power cut at this instant might leave this one, which is not disturbed.
    ///
    /// Each unsynced page is kept, lost or torn, and each unsynced change to a directory is kept
    /// or lost, in any combination. A file that grew has any length from the old to the new, with
    /// zeros or noise where pages were lost.
    pub fn after_power_cut(&self, seed: u64) -> Self {
        Self::holding(self.0.state.lock().disk.after_power_cut(&mut Rng::with_seed(seed)), seed)
    }

    /// A new disk, as killing the process would leave this one: unlocked, and no better synced.
    pub fn after_kill(&self) -> Self {
        let state = self.0.state.lock();
        Self::holding(state.disk.after_kill(), state.rng.get_seed())
    }

    /// Sets how many reads in a hundred need not wait for the device. At first it is 75.
    pub fn set_cached_percent(&self, percent: u8) {
        self.0.state.lock().cached_percent = percent;
    }

    /// How many reads have been [announced](File::announce).
    pub fn announcements(&self) -> usize {
        self.0.state.lock().announcements
    }

    /// Asks `decide` before each call from now on. It may block, and may use the disk.
    pub fn intercept(&self, decide: impl Fn(&Self, Call<'_>) -> Fate + Send + Sync + 'static) {
        let _previous = self.0.state.lock().interceptor.replace(Arc::new(decide));
    }

    /// Lets every call proceed again, and lifts the capacity.
    pub fn heal(&self) {
        self.intercept(|_, _| Fate::Proceed);
        self.0.state.lock().capacity = None;
    }

    /// Makes writes stop short with [`ErrorKind::StorageFull`] once all files total `bytes`.
    pub fn set_capacity(&self, bytes: usize) {
        self.0.state.lock().capacity = Some(bytes);
    }

    /// Sets how many files, locks included, may be open at once.
    pub fn set_open_file_limit(&self, limit: usize) {
        self.0.state.lock().open_file_limit = limit;
    }

    /// How many files are open, locks included.
    pub fn open_files(&self) -> usize {
        self.0.state.lock().open_files
    }

    /// Every file and its contents.
    pub fn files(&self) -> BTreeMap<PathBuf, Arc<Vec<u8>>> {
        self.0.state.lock().disk.files()
    }

    /// A hash of [`SimFs::files`].
    pub fn fingerprint(&self) -> u64 {
        self.0.state.lock().disk.fingerprint()
    }

    #[track_caller]
    fn verdict(&self, kind: CallKind, path: &Path) -> Fate {
        let call = Call { kind, path, site: Location::caller() };
        let interceptor = self.0.state.lock().interceptor.clone();
        interceptor.map_or(Fate::Proceed, |decide| decide(self, call))
    }

    /// Carries out a call that happens whole or not at all.
    fn attempt<T>(
        &self,
        kind: CallKind,
        path: &Path,
        action: impl FnOnce(&mut SimState) -> io::Result<T>,
    ) -> io::Result<T> {
        let verdict = self.verdict(kind, path);
        let mut state = self.0.state.lock();
        if verdict == Fate::Busy {
            return Err(ErrorKind::ResourceBusy.into());
        }
        let opens = matches!(kind, CallKind::Create | CallKind::Open | CallKind::Lock);
        if opens && state.open_files >= state.open_file_limit {
            return Err(io::Error::from_raw_os_error(OUT_OF_DESCRIPTORS[0]));
        }
        if verdict != Fate::Fail {
            return action(&mut state);
        }
        if kind != CallKind::HardLink && state.rng.bool() {
            let _ = action(&mut state);
        }
        Err(injected())
    }

    fn handle(&self, path: &Path, inode: Inode, access: Access) -> Handle {
        self.0.state.lock().open_files += 1;
        Handle { fs: self.clone(), path: path.into(), inode, access }
    }
}

fn injected() -> io::Error {
    io::Error::other("injected fault")
}

fn create_file(disk: &mut Disk, path: &Path) -> io::Result<Inode> {
    let inode = Inode::default();
    disk.link(path, DiskNode::File(inode.clone()))?;
    Ok(inode)
}

impl fmt::Debug for SimFs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.files().iter().map(|(path, bytes)| (path, bytes.len()))).finish()
    }
}

/// The calls of a [`Directory`](super::Directory), by path.
#[expect(missing_docs, reason = "each is named after the method that it serves")]
impl SimFs {
    pub fn create(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let inode =
            self.attempt(CallKind::Create, path, |state| create_file(&mut state.disk, path))?;
        Ok(Box::new(self.handle(path, inode, Access::Write)))
    }

    pub fn open(&self, path: &Path) -> io::Result<Box<dyn File>> {
        let inode = self.attempt(CallKind::Open, path, |state| state.disk.file(path))?;
        Ok(Box::new(self.handle(path, inode, Access::Read)))
    }

    pub fn create_dir(&self, path: &Path) -> io::Result<()> {
        self.attempt(CallKind::CreateDir, path, |state| {
            let dir = state.disk.new_dir();
            state.disk.link(path, dir)
        })
    }

    pub fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.attempt(CallKind::List, dir, |state| {
            let mut names: Vec<_> = state.disk.dir(dir)?.cached.keys().cloned().collect();
            state.rng.shuffle(&mut names);
            Ok(names)
        })
    }

    pub fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        assert_eq!(from.parent(), to.parent(), "only a rename within a directory is atomic");
        self.attempt(CallKind::Rename, to, |state| {
            let node = state.disk.node(from)?;
            let (_, old_name) = state.disk.parent(from)?;
            let (dir, new_name) = state.disk.parent(to)?;
            dir.change(vec![(old_name, None), (new_name, Some(node))]);
            Ok(())
        })
    }

    pub fn hard_link(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.attempt(CallKind::HardLink, to, |state| {
            let inode = state.disk.file(from)?;
            state.disk.link(to, DiskNode::File(inode))
        })
    }

    pub fn remove(&self, path: &Path) -> io::Result<()> {
        self.attempt(CallKind::Remove, path, |state| {
            state.disk.file(path)?;
            let (dir, name) = state.disk.parent(path)?;
            dir.change(vec![(name, None)]);
            Ok(())
        })
    }

    #[track_caller]
    pub fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        match self.verdict(CallKind::SyncDir, dir) {
            Fate::Proceed => self.0.state.lock().disk.dir(dir)?.sync(),
            Fate::Fail | Fate::Busy => return Err(injected()),
            Fate::SkipSync => {}
        }
        Ok(())
    }

    pub fn try_lock(&self, path: &Path) -> io::Result<Option<Lock>> {
        let inode = self.attempt(CallKind::Lock, path, |state| {
            state.disk.file(path).or_else(|_| create_file(&mut state.disk, path))
        })?;
        let mut handle = self.handle(path, inode.clone(), Access::Read);
        let mut contents = inode.lock();
        if contents.exclusive_lock || contents.shared_locks > 0 {
            drop(contents);
            return Ok(None);
        }
        contents.exclusive_lock = true;
        handle.access = Access::ExclusiveLock;
        Ok(Some(Box::new(handle)))
    }

    pub fn lock_shared(&self, path: &Path) -> io::Result<Lock> {
        let inode = self.attempt(CallKind::Lock, path, |state| state.disk.file(path))?;
        let mut handle = self.handle(path, inode.clone(), Access::Read);
        let mut state = self.0.state.lock();
        self.0.unlocked.wait_while(&mut state, |_| {
            let mut contents = inode.lock();
            contents.shared_locks += usize::from(!contents.exclusive_lock);
            contents.exclusive_lock
        });
        handle.access = Access::SharedLock;
        Ok(Box::new(handle))
    }
}

#[derive(PartialEq)]
enum Access {
    Read,
    Write,
    ExclusiveLock,
    SharedLock,
}

/// Whoever changes a file's bytes holds the state's lock too, so that a cut sees one instant.
struct Handle {
    fs: SimFs,
    path: PathBuf,
    inode: Inode,
    access: Access,
}

impl Handle {
    fn check_writable(&self) -> io::Result<()> {
        if self.access == Access::Write { Ok(()) } else { Err(ErrorKind::PermissionDenied.into()) }
    }
}

impl File for Handle {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.fs.attempt(CallKind::Read, &self.path, |_| {
            let contents = self.inode.lock();
            let rest = contents.cached.get(offset as usize..).unwrap_or_default();
            buffer.copy_from_slice(rest.get(..buffer.len()).ok_or(ErrorKind::UnexpectedEof)?);
            Ok(())
        })
    }

    fn read_without_waiting(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if Rng::with_seed(offset).u8(..100) >= self.fs.0.state.lock().cached_percent {
            return Err(ErrorKind::WouldBlock.into());
        }
        self.read_at(buffer, offset)
    }

    fn announce(&self, _: Range<u64>) {
        self.fs.0.state.lock().announcements += 1;
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.check_writable()?;
        let verdict = self.fs.verdict(CallKind::Write, &self.path);
        let mut state = self.fs.0.state.lock();
        let free = state.free_space();
        let mut contents = self.inode.lock();
        let room = contents.cached.len().saturating_add(free).saturating_sub(offset as usize);
        let (len, result) = match verdict {
            Fate::Fail => (state.rng.usize(..=bytes.len().min(room)), Err(injected())),
            _ if room < bytes.len() => (room, Err(ErrorKind::StorageFull.into())),
            _ => (bytes.len(), Ok(())),
        };
        contents.write(&bytes[..len], offset as usize);
        result
    }

    /// It refuses now and then, as a real one may.
    fn map(&self, extent: Range<u64>) -> Option<Box<dyn Mapping>> {
        assert!(
            self.access == Access::Write && extent.end <= self.inode.lock().cached.len() as u64
        );
        let (fs, inode) = (self.fs.clone(), self.inode.clone());
        (self.fs.0.state.lock().rng.u8(..16) > 0)
            .then(|| Box::new(Pages { fs, inode, extent }) as _)
    }

    fn size(&self) -> io::Result<u64> {
        self.fs.attempt(CallKind::Size, &self.path, |_| Ok(self.inode.lock().cached.len() as u64))
    }

    #[track_caller]
    fn sync(&self) -> io::Result<()> {
        self.check_writable()?;
        let verdict = self.fs.verdict(CallKind::Sync, &self.path);
        let mut state = self.fs.0.state.lock();
        match verdict {
            Fate::Proceed => self.inode.lock().sync(),
            Fate::SkipSync => {}
            Fate::Fail | Fate::Busy => {
                self.inode.lock().fail_to_sync(&mut state.rng);
                return Err(injected());
            }
        }
        Ok(())
    }
}

struct Pages {
    fs: SimFs,
    inode: Inode,
    extent: Range<u64>,
}

impl Mapping for Pages {
    fn write_at(&mut self, bytes: &[u8], at: usize) {
        let (_state, offset) = (self.fs.0.state.lock(), self.extent.start as usize + at);
        assert!(offset + bytes.len() <= self.extent.end as usize);
        self.inode.lock().write(bytes, offset);
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let mut state = self.fs.0.state.lock();
        state.open_files -= 1;
        match self.access {
            Access::Read | Access::Write => {}
            Access::SharedLock => self.inode.lock().shared_locks -= 1,
            Access::ExclusiveLock => {
                self.inode.lock().exclusive_lock = false;
                self.fs.0.unlocked.notify_all();
            }
        }
    }
}
