//! A store's directory. Every file is reached through the directory that was opened, never
//! through its path, so renaming or replacing it cannot turn a store on another store's files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{MappedRwLockReadGuard, RwLock, RwLockReadGuard};

use super::file::failed;
use super::{Directory, Fs, Lock, Name, OpenFile};
use crate::base::error::{Error, Result};

/// What file managers, file systems and version control leave in a directory that counts as empty.
const HARMLESS: [&str; 6] =
    ["lost+found", ".DS_Store", ".gitkeep", ".gitignore", "desktop.ini", "Thumbs.db"];

pub(crate) struct Dir {
    pub fs: Arc<dyn Fs>,
    /// Where it was when it was opened. It serves only for messages.
    pub path: PathBuf,
    /// `None` once it is closed.
    handle: RwLock<Option<Box<dyn Directory>>>,
}

impl Dir {
    /// `None` if there is no such directory.
    pub fn open(fs: &Arc<dyn Fs>, path: &Path) -> Result<Option<Self>> {
        let path = from_the_root(path)?;
        match persist(&**fs, || fs.open_dir(&path)) {
            Ok(handle) => Ok(Some(Self { fs: fs.clone(), path, handle: Some(handle).into() })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) if error.kind() == ErrorKind::NotADirectory => {
                Err(Error::not_a_store(&path, "it is not a directory"))
            }
            Err(error) => Err(Error::io("open", &path, error)),
        }
    }

    /// [`Self::open`], after making the directory if need be, no more open to others than `like`.
    pub fn create(fs: &Arc<dyn Fs>, path: &Path, like: Option<&Self>) -> Result<Self> {
        if let Some(dir) = Self::open(fs, path)? {
            return Ok(dir);
        }
        let like = like.map(Self::handle).transpose()?;
        let path = &from_the_root(path)?;
        create_all(&**fs, path, like.as_deref())?;
        Self::open(fs, path)?.ok_or_else(|| Error::io("open", path, ErrorKind::NotFound.into()))
    }

    /// A directory that can name its files and not reach them.
    pub fn closed(fs: Arc<dyn Fs>, path: PathBuf) -> Self {
        Self { fs, path, handle: RwLock::default() }
    }

    /// Once this returns, no call is under way, and every later one fails with `Closed`.
    pub fn close(&self) {
        self.handle.write().take();
    }

    fn handle(&self) -> Result<MappedRwLockReadGuard<'_, dyn Directory>> {
        RwLockReadGuard::try_map(self.handle.read_recursive(), Option::as_deref)
            .map_err(|_| Error::Closed)
    }

    /// Makes a call that concerns the file `name`.
    fn call<T>(
        &self,
        action: &'static str,
        name: Name,
        call: impl Fn(&dyn Directory, &str) -> io::Result<T>,
    ) -> Result<T> {
        let (handle, text) = (self.handle()?, name.to_string());
        persist(&*self.fs, || call(&*handle, &text))
            .map_err(|error| Error::io(action, &self.join(name), error))
    }

    pub fn join(&self, name: Name) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Makes sure that the directory itself will survive a power cut. Whoever made it, or those
    /// above it, may not have synced them, as when an open was killed.
    pub fn sync_ancestors(&self) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        for above in self.path.ancestors().skip(1) {
            let synced = persist(&*self.fs, || self.fs.open_dir(above)).and_then(|dir| dir.sync());
            match synced.as_ref().map_err(io::Error::kind) {
                // One that is not ours to sync is not one that we changed.
                Err(PermissionDenied | ReadOnlyFilesystem | InvalidInput) => {}
                _ => synced.map_err(failed("sync", above))?,
            }
        }
        Ok(())
    }

    pub fn list(&self) -> Result<Listing> {
        let handle = self.handle()?;
        let mut listing = Listing::default();
        for name in persist(&*self.fs, || handle.list()).map_err(failed("list", &self.path))? {
            match Name::parse(&name) {
                Some(ours) => listing.ours.push(ours),
                None if HARMLESS.iter().any(|&harmless| name == harmless) => {}
                None => listing.other = Some(self.path.join(name)),
            }
        }
        // A listing may miss a name that is being replaced, as the manifest's may be.
        if !listing.ours.is_empty() && !listing.ours.contains(&Name::Manifest) {
            listing.ours.extend(self.open_if_there(Name::Manifest)?.map(|_| Name::Manifest));
        }
        listing.ours.sort_unstable();
        Ok(listing)
    }

    /// Refuses a directory that holds anything.
    pub fn check_empty(&self) -> Result<()> {
        let Listing { ours, other } = self.list()?;
        let Some(file) = other.or(ours.first().map(|&name| self.join(name))) else { return Ok(()) };
        let (dir, file) = (self.path.display(), file.display());
        Err(Error::InvalidArgument(format!("{dir} is not empty: it holds {file}")))
    }

    pub fn has(&self, name: Name) -> Result<bool> {
        self.call("find", name, |dir, name| dir.has(name))
    }

    /// Fails if somebody has deleted the file, or the whole directory.
    pub fn check_has(&self, name: Name) -> Result<()> {
        let gone =
            || io::Error::new(ErrorKind::NotFound, "it was deleted while the store was open");
        if self.has(name)? { Ok(()) } else { Err(Error::io("sync", &self.join(name), gone())) }
    }

    pub fn create_file(&self, name: Name) -> Result<OpenFile> {
        let file = self.call("create", name, |dir, name| dir.create(name))?;
        Ok(OpenFile { file, path: self.join(name) })
    }

    pub fn open_file(&self, name: Name) -> Result<OpenFile> {
        let file = self.call("open", name, |dir, name| dir.open(name))?;
        Ok(OpenFile { file, path: self.join(name) })
    }

    /// Opens a log or a blob file by either name, since the one can become the other at any time.
    pub fn open_either(&self, name: Name) -> Result<OpenFile> {
        let (Name::Log(number) | Name::Blob(number)) = name else { return self.open_file(name) };
        for candidate in [name, Name::Log(number), Name::Blob(number)] {
            if let Some(file) = self.open_if_there(candidate)? {
                return Ok(file);
            }
        }
        Err(Error::corrupt(&self.join(name), 0, "the manifest lists this file, but it is missing"))
    }

    /// Not knowing is taken for plenty: a write that finds no room fails cleanly anyway.
    pub fn free_space(&self) -> u64 {
        self.handle().ok().and_then(|dir| dir.free_space().ok()).unwrap_or(u64::MAX).min(1 << 60)
    }

    pub fn open_if_there(&self, name: Name) -> Result<Option<OpenFile>> {
        match self.open_file(name) {
            Err(error) if error.is_io(ErrorKind::NotFound) => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub fn rename(&self, from: Name, to: Name) -> Result<()> {
        self.call("replace", to, |dir, to| dir.rename(&from.to_string(), to))
    }

    /// Removes a file, if it is there. It tries once, since a deletion can always be put off.
    pub fn remove(&self, name: Name) -> Result<()> {
        match self.handle()?.remove(&name.to_string()) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|error| Error::io("remove", &self.join(name), error)),
        }
    }

    /// Puts a file into `target` as well: as a hard link or, across file systems, as a copy.
    pub fn share(&self, name: Name, target: &Self) -> Result<()> {
        if self.handle()?.hard_link(&name.to_string(), &*target.handle()?).is_ok() {
            return Ok(());
        }
        let (from, to) = (self.open_either(name)?, target.create_file(name)?);
        let size = from.size()?;
        let mut buffer = vec![0; 1 << 18];
        for offset in (0..size).step_by(buffer.len()) {
            let len = (size - offset).min(buffer.len() as u64) as usize;
            from.read_at(&mut buffer[..len], offset)?;
            to.write_at(&buffer[..len], offset)?;
        }
        to.sync()
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.handle()?.sync().map_err(failed("sync", &self.path))
    }

    /// Takes the right to write. The lock on `LOCK` is the one that release 0.1 respects, and the
    /// only one on systems that cannot lock a directory.
    pub fn lock_for_writing(&self) -> Result<Lock> {
        let itself = self.call("lock", Name::Lock, |dir, _| dir.try_lock_itself())?;
        let file = if itself.is_some() { self.try_lock(Name::Lock)? } else { None };
        let both = file.zip(itself).ok_or_else(|| Error::Locked { path: self.path.clone() })?;
        Ok(Box::new(both))
    }

    pub fn try_lock(&self, name: Name) -> Result<Option<Lock>> {
        self.call("lock", name, |dir, name| dir.try_lock(name))
    }

    pub fn lock_shared(&self, name: Name) -> Result<Lock> {
        self.call("lock", name, |dir, name| dir.lock_shared(name))
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Sorted.
    pub ours: Vec<Name>,
    /// One of the files that are not a store's.
    pub other: Option<PathBuf>,
}

impl Listing {
    /// A number that no file has. One that no store could have reached is a stray's, and going on
    /// from there would soon leave the range that a manifest allows.
    pub fn next_number(&self) -> u64 {
        let numbers = self.ours.iter().filter_map(|name| name.number());
        numbers.filter(|&number| number < 1 << 45).max().unwrap_or(0) + 1
    }

    pub fn has(&self, name: Name) -> bool {
        self.ours.binary_search(&name).is_ok()
    }
}

fn from_the_root(path: &Path) -> Result<PathBuf> {
    // On Windows a rooted path would gain a drive, which a simulated disk does not have.
    if cfg!(windows) && path.has_root() && !path.is_absolute() {
        return Ok(path.into());
    }
    std::path::absolute(path).map_err(failed("find", path))
}

fn create_all(fs: &dyn Fs, path: &Path, like: Option<&dyn Directory>) -> Result<()> {
    let mut created = fs.create_dir(path, like);
    let lacks_parent = created.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound);
    if let Some(parent) = path.parent().filter(|_| lacks_parent) {
        create_all(fs, parent, None)?;
        created = fs.create_dir(path, like);
    }
    match created {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.map_err(failed("create", path)),
    }
}

/// Repeats a call that failed for a passing reason: the process is out of descriptors, or on
/// Windows a virus scanner or a reader has the file open. It waits about two seconds in all.
fn persist<T>(fs: &dyn Fs, call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let mut pauses = (0..11).map(|doublings| Duration::from_millis(1 << doublings));
    loop {
        match call() {
            Err(error) if fs.descriptors().make_room_after(&error) => {}
            Err(error) if error.kind() == ErrorKind::ResourceBusy => {
                std::thread::sleep(pauses.next().ok_or(error)?);
            }
            outcome => return outcome,
        }
    }
}
