//! Gets from a path to a manifest: locks the directory, makes the store if need be, and checks
//! that the files there belong together.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::base::error::{Error, Result};
use crate::base::hash::{HashSeed, remix};
use crate::env::fs::{Dir, Fs, Listing, Lock, Name};
use crate::env::storage::Identity;
use crate::table::footer::Footer;
use crate::version::Change;
use crate::version::manifest::Manifest;
use crate::version::manifest_file::{ManifestFile, NOT_A_MANIFEST};

pub(crate) fn open_dir(fs: &Arc<dyn Fs>, path: &Path, may_create: bool) -> Result<Dir> {
    if may_create {
        return Dir::create(fs, path, None);
    }
    Dir::open(fs, path)?.ok_or_else(|| Error::not_a_store(path, "there is no such directory"))
}

/// Refuses a directory that is somebody else's, before even a lock file is made in it.
pub(super) fn check_is_store(dir: &Dir, may_create: bool) -> Result<()> {
    let listing = dir.list()?;
    if !listing.has(Name::Manifest) {
        check_unused(dir, &listing)?;
        if !may_create {
            return Err(Error::not_a_store(&dir.path, "the directory is empty"));
        }
        dir.sync_ancestors()?;
    } else if !listing.has(Name::Readers)
        && let Err(Error::Corrupt { what: NOT_A_MANIFEST, .. }) = ManifestFile::read(dir)
    {
        return Err(Error::not_a_store(&dir.path, "its MANIFEST is another program's"));
    }
    Ok(())
}

/// Checks that a directory without a manifest holds nothing that a new store would harm.
fn check_unused(dir: &Dir, listing: &Listing) -> Result<()> {
    let has_data =
        listing.ours.iter().any(|name| name.number().is_some() && !matches!(name, Name::Pin(_)));
    if has_data && (listing.has(Name::Readers) || listing.other.is_none()) {
        return Err(Error::corrupt(
            &dir.join(Name::Manifest),
            0,
            "the store has files, but this one is missing",
        ));
    }
    match listing.other.clone() {
        None => Ok(()),
        file => Err(Error::NotAStore { path: dir.path.clone(), why: "it holds other files", file }),
    }
}

/// Readies a locked directory for writing. A new store gets `seed`, or a random one.
pub(super) fn for_writing(dir: &Dir, seed: Option<u64>) -> Result<(ManifestFile, Listing)> {
    let listing = dir.list()?;
    if !listing.has(Name::Manifest) {
        check_unused(dir, &listing)?;
    }
    if !listing.has(Name::Readers) {
        dir.try_lock(Name::Readers)?;
    }
    if listing.has(Name::Manifest) {
        let file = ManifestFile::read(dir)?;
        return check_files(dir, &file.manifest, &listing).map(|()| (file, listing));
    }
    let store_id = RandomState::new().hash_one(SystemTime::now());
    let seed = HashSeed(seed.unwrap_or(remix(store_id, 1)));
    let mut file = ManifestFile::new(Manifest::empty(Identity { store_id, seed }));
    file.record(dir, &[], 0, |error| error).map(|()| (file, listing))
}

/// The manifest of a store that somebody else may be writing, and what keeps its files from being deleted.
pub(crate) fn for_reading(dir: &Dir) -> Result<(ManifestFile, Option<Lock>)> {
    check_is_store(dir, false)?;
    let mut file = ManifestFile::read(dir)?;
    let pin = pin_latest(dir, &mut file, &mut Vec::new(), |_| Ok(()))?;
    Ok((file, pin))
}

/// Brings `file` up to date, adding what is new to `changes`, and pins its version. `look` is
/// called with that version while it is both pinned and the latest.
pub(super) fn pin_latest(
    dir: &Dir,
    file: &mut ManifestFile,
    changes: &mut Vec<Change>,
    mut look: impl FnMut(&Manifest) -> Result<()>,
) -> Result<Option<Lock>> {
    file.read_on(dir, changes)?;
    loop {
        let (serial, pin) = (file.serial, Name::Pin(file.manifest.numbering.pin));
        let lock = |name| match dir.lock_shared(name) {
            Err(error) if error.is_io(ErrorKind::NotFound) => Ok(None),
            locked => locked.map(Some),
        };
        // A store from format version 1 has no pin, and a crash may have taken it.
        let lock = lock(pin)?.map_or_else(|| lock(Name::Readers), |pin| Ok(Some(pin)))?;
        let looked = look(&file.manifest);
        file.read_on(dir, changes)?;
        if file.serial == serial {
            let checked = if changes.is_empty() { Ok(()) } else { file.manifest.check() };
            checked.map_err(|what| Error::corrupt(&dir.join(Name::Manifest), 0, what))?;
            return looked.map(|()| lock);
        }
    }
}

/// Refuses a store that lacks a table or a log. A blob file that is missing costs only its own values.
pub(super) fn check_files(dir: &Dir, manifest: &Manifest, listing: &Listing) -> Result<()> {
    let is_there = |name| match name {
        Name::Log(number) => listing.has(name) || dir.open_either(Name::Log(number)).is_ok(),
        Name::Table(_) => listing.has(name),
        _ => true,
    };
    let missing = manifest.files().find(|&name| !is_there(name));
    missing.map_or(Ok(()), |name| {
        Err(Error::corrupt(&dir.join(name), 0, "the manifest lists this file, but it is missing"))
    })
}

/// The files that the manifest does not list. They pass for what a crash left behind, and are to be
/// deleted. Under a foreign or outdated manifest that could be every table, so this checks.
pub(super) fn leftovers(dir: &Dir, manifest: &Manifest, listing: &Listing) -> Result<Vec<Name>> {
    let listed: BTreeSet<_> = manifest.files().map(Name::number).collect();
    let mut leftovers = listing.ours.clone();
    leftovers.retain(|name| {
        matches!(name, Name::Table(_) | Name::Log(_) | Name::Blob(_))
            && !listed.contains(&name.number())
    });
    for &name in leftovers.iter().filter(|name| matches!(name, Name::Table(_))) {
        let Some(file) = dir.open_if_there(name)? else { continue };
        match Footer::read(&file, file.size()?) {
            Ok(footer) if footer.store_id != manifest.identity.store_id => {
                return Err(file.corrupt(0, "this table and the MANIFEST are of different stores"));
            }
            Ok(footer) if manifest.is_closed && footer.number >= manifest.numbering.next_file => {
                return Err(file.corrupt(
                    0,
                    "this table is newer than the MANIFEST, which must be an old copy",
                ));
            }
            Ok(_) | Err(Error::Corrupt { .. }) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(leftovers)
}
