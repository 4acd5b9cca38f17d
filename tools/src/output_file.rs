//! Writes a file that the user named, without destroying anything else.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// A kind of file that the tool writes.
pub struct FileKind {
    /// What to call it, such as "a filter".
    pub name: &'static str,
    /// Whether an existing file is one.
    pub is_one: fn(&Path) -> Result<bool>,
}

impl FileKind {
    /// Fails if writing `path` would. Call it before long work, too.
    pub fn check(&self, path: &Path) -> Result<()> {
        self.try_check(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn try_check(&self, path: &Path) -> Result<()> {
        let existing = match path.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Ok(Path::new(".").join(path).with_file_name(".").metadata().map(drop)?);
            }
            existing => existing?,
        };
        ensure!(!existing.is_dir(), "it is a directory");
        let may_replace = match existing.len() {
            _ if !existing.is_file() => true,
            // An empty file is usually one that `mktemp` made, but a store's locks are empty too.
            0 => !path.canonicalize()?.with_file_name("MANIFEST").exists(),
            _ => (self.is_one)(path)?,
        };
        ensure!(may_replace, "it exists and is not {}, so it was left as it is", self.name);
        Ok(())
    }

    /// Writes the whole file or none of it. A file that is replaced keeps its permissions.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        self.check(path)?;
        replace(path, bytes).with_context(|| format!("cannot write {}", path.display()))
    }
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let (path, permissions) = match path.metadata() {
        // A device, a pipe or an empty file has nothing to lose, and may be held open by its reader.
        Ok(existing) if !existing.is_file() || existing.len() == 0 => {
            return Ok(fs::write(path, bytes)?);
        }
        Ok(existing) => (path.canonicalize()?, Some(existing.permissions())),
        Err(_) if path.is_symlink() => return Ok(fs::write(path, bytes)?),
        Err(_) => (path.into(), None),
    };
    let directory = path.parent().context("it is a directory")?;
    let mut file = match permissions {
        // It starts private, so nobody can open it before it has the old file's permissions.
        Some(permissions) => {
            let file = tempfile::NamedTempFile::new_in(directory)?;
            file.as_file().set_permissions(permissions)?;
            file
        }
        None => tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?,
    };
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
