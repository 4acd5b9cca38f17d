//! A store's directory: the names of its files, and errors that carry their paths.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{File, Fs, Lock, Mapping};
use crate::codec::Damage;
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Table(u64),
    Log(u64),
    Manifest,
    NextManifest,
    /// Held by the one writer.
    Lock,
    /// Shared by read-only openers. The writer deletes nothing while they hold it.
    Readers,
}

impl Name {
    pub fn parse(name: &OsStr) -> Option<Self> {
        let name = name.to_str()?;
        let number =
            name.split('.').next()?.parse().ok().filter(|&it: &u64| it < 1 << 47).unwrap_or(0);
        let numbered = [Self::Table(number), Self::Log(number)];
        let fixed = [Self::Manifest, Self::NextManifest, Self::Lock, Self::Readers];
        numbered.into_iter().chain(fixed).find(|candidate| candidate.to_string() == name)
    }

    pub fn number(self) -> Option<u64> {
        match self {
            Self::Table(number) | Self::Log(number) => Some(number),
            _ => None,
        }
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(number) => write!(f, "{number:06}.sst"),
            Self::Log(number) => write!(f, "{number:06}.wal"),
            Self::Manifest => f.write_str("MANIFEST"),
            Self::NextManifest => f.write_str("MANIFEST.tmp"),
            Self::Lock => f.write_str("LOCK"),
            Self::Readers => f.write_str("READERS"),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Dir {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
}

impl Dir {
    /// The path is made absolute, so that the process may change its working directory.
    pub fn new(fs: Arc<dyn Fs>, path: &Path) -> Result<Self> {
        Ok(Self { fs, path: std::path::absolute(path).map_err(failed("find", path))? })
    }

    pub fn join(&self, name: Name) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Makes sure that the directory exists and will survive a power cut.
    pub fn establish(&self) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
        self.create_all(&self.path)?;
        // Whoever made the directories above may not have synced them, as when an open was killed.
        for above in self.path.ancestors().skip(1) {
            let synced = self.fs.sync_dir(above);
            // One that is not ours to sync is not one that we changed.
            if ![PermissionDenied, ReadOnlyFilesystem, InvalidInput]
                .iter()
                .any(|&it| is(&synced, it))
            {
                synced.map_err(failed("sync", above))?;
            }
        }
        Ok(())
    }

    fn create_all(&self, path: &Path) -> Result<()> {
        let mut created = self.fs.create_dir(path);
        if let Some(parent) = path.parent().filter(|_| is(&created, ErrorKind::NotFound)) {
            self.create_all(parent)?;
            created = self.fs.create_dir(path);
        }
        if is(&created, ErrorKind::AlreadyExists) {
            Ok(())
        } else {
            created.map_err(failed("create", path))
        }
    }

    /// What the directory holds, or `None` if there is no such directory.
    pub fn list(&self) -> Result<Option<Listing>> {
        let names = self.fs.list(&self.path);
        if is(&names, ErrorKind::NotFound) {
            return Ok(None);
        }
        if is(&names, ErrorKind::NotADirectory) {
            return Err(self.not_a_store("it is not a directory"));
        }
        let mut listing = Listing::default();
        for name in names.map_err(failed("list", &self.path))? {
            match Name::parse(&name) {
                Some(ours) => listing.ours.push(ours),
                // File managers and file systems leave these in directories that are otherwise empty.
                None if name == "lost+found" || name == ".DS_Store" => {}
                None => listing.has_others = true,
            }
        }
        // A listing may miss a name that is being replaced, as the manifest's often is.
        if !listing.ours.is_empty() && !listing.ours.contains(&Name::Manifest) {
            listing.ours.extend(self.open_if_there(Name::Manifest)?.map(|_| Name::Manifest));
        }
        listing.ours.sort_unstable();
        Ok(Some(listing))
    }

    /// Refuses a directory that exists and holds anything.
    pub fn check_empty(&self) -> Result<()> {
        if self.list()?.is_some_and(|listing| listing.has_others || !listing.ours.is_empty()) {
            return Err(Error::InvalidArgument(format!("{} is not empty", self.path.display())));
        }
        Ok(())
    }

    pub fn not_a_store(&self, why: &'static str) -> Error {
        Error::NotAStore { path: self.path.clone(), why }
    }

    pub fn create(&self, name: Name) -> Result<OpenFile> {
        let path = self.join(name);
        Ok(OpenFile { file: self.fs.create(&path).map_err(failed("create", &path))?, path })
    }

    pub fn open(&self, name: Name) -> Result<OpenFile> {
        OpenFile::open(&*self.fs, self.join(name))
    }

    pub fn open_if_there(&self, name: Name) -> Result<Option<OpenFile>> {
        match self.open(name) {
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
            opened => opened.map(Some),
        }
    }

    pub fn rename(&self, from: Name, to: Name) -> Result<()> {
        let to = self.join(to);
        self.fs.rename(&self.join(from), &to).map_err(failed("replace", &to))
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: Name) -> Result<()> {
        let path = self.join(name);
        let removed = self.fs.remove(&path);
        if is(&removed, ErrorKind::NotFound) {
            Ok(())
        } else {
            removed.map_err(failed("remove", &path))
        }
    }

    /// Puts a file into `target` as well: as a hard link or, across file systems, as a copy.
    pub fn share(&self, name: Name, target: &Self) -> Result<()> {
        if self.fs.hard_link(&self.join(name), &target.join(name)).is_ok() {
            return Ok(());
        }
        let (from, to) = (self.open(name)?, target.create(name)?);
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
        self.fs.sync_dir(&self.path).map_err(failed("sync", &self.path))
    }

    pub fn try_lock(&self, name: Name) -> Result<Option<Lock>> {
        let path = self.join(name);
        self.fs.try_lock(&path).map_err(failed("lock", &path))
    }

    pub fn lock_shared(&self, name: Name) -> Result<Lock> {
        let path = self.join(name);
        self.fs.lock_shared(&path).map_err(failed("lock", &path))
    }
}

#[derive(Default)]
pub(crate) struct Listing {
    /// Sorted.
    pub ours: Vec<Name>,
    pub has_others: bool,
}

impl Listing {
    pub fn has(&self, name: Name) -> bool {
        self.ours.binary_search(&name).is_ok()
    }
}

pub(crate) struct OpenFile {
    file: Box<dyn File>,
    pub path: PathBuf,
}

impl OpenFile {
    pub fn open(fs: &dyn Fs, path: PathBuf) -> Result<Self> {
        Ok(Self { file: fs.open(&path).map_err(failed("open", &path))?, path })
    }

    #[inline]
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.file.read_at(buffer, offset).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => self.corrupt(offset, "the file is cut short"),
            _ => Error::io("read", &self.path, error),
        })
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

fn failed(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |error| Error::io(action, path, error)
}

fn is<T>(result: &io::Result<T>, kind: ErrorKind) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == kind)
}
