//! Gets from a path to a manifest: locks the directory, makes the store if need be, and checks
//! that the files there belong together.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::fs::{Dir, Listing, Lock, Name};
use crate::manifest::{Manifest, NOT_A_MANIFEST};
use crate::table::footer::Footer;
use crate::wal::LogReader;

/// Takes the lock, but creates nothing in a directory that is somebody else's.
pub(crate) fn lock(dir: &Dir, may_create: bool, read_only: bool) -> Result<Option<Lock>> {
    let listing = dir.list()?;
    if listing.is_none() && !may_create {
        return Err(dir.not_a_store("there is no such directory"));
    }
    let listing = listing.unwrap_or_default();
    if !listing.has(Name::Manifest) {
        check_unused(dir, &listing)?;
        if !may_create {
            return Err(dir.not_a_store("the directory is empty"));
        }
        dir.establish()?;
    } else if !listing.has(Name::Readers)
        && let Err(Error::Corrupt { what: NOT_A_MANIFEST, .. }) =
            Manifest::read(&dir.open(Name::Manifest)?)
    {
        return Err(dir.not_a_store("its MANIFEST is another program's"));
    }
    if read_only {
        return listing.has(Name::Readers).then(|| dir.lock_shared(Name::Readers)).transpose();
    }
    dir.try_lock(Name::Lock)?.map(Some).ok_or_else(|| Error::Locked { path: dir.path.clone() })
}

/// Checks that a directory without a manifest holds nothing that a new store would harm.
fn check_unused(dir: &Dir, listing: &Listing) -> Result<()> {
    let has_data = listing.ours.iter().any(|name| name.number().is_some());
    if has_data && (listing.has(Name::Readers) || !listing.has_others) {
        return Err(Error::corrupt(
            &dir.join(Name::Manifest),
            0,
            "the store has files, but this one is missing",
        ));
    }
    if listing.has_others { Err(dir.not_a_store("it holds other files")) } else { Ok(()) }
}

/// Readies a locked directory for writing.
pub(super) fn prepare(dir: &Dir) -> Result<(Manifest, Listing)> {
    let listing = dir.list()?.unwrap_or_default();
    if !listing.has(Name::Manifest) {
        check_unused(dir, &listing)?;
    }
    if listing.has(Name::NextManifest) {
        dir.remove(Name::NextManifest)?;
    }
    if !listing.has(Name::Readers) {
        dir.try_lock(Name::Readers)?;
    }
    if !listing.has(Name::Manifest) {
        Manifest::empty(RandomState::new().hash_one(SystemTime::now())).write(dir)?;
    }
    read(dir)
}

/// One moment of a store that somebody else may be writing.
///
/// Ingests and changes of keyspaces bypass the log, so records that were written after the manifest
/// was replaced do not go with it. The one returned has its last log sealed before any such.
pub(super) fn look(dir: &Dir) -> Result<(Manifest, Listing)> {
    let mut reached = None;
    loop {
        let (mut manifest, listing) = read(dir)?;
        let Some(last) = manifest.logs.len().checked_sub(1) else { return Ok((manifest, listing)) };
        let number = manifest.logs[last].number;
        let mut log = LogReader::new(dir.open(Name::Log(number))?)?;
        // A second attempt reads only what is new, so it is short and likely to get through.
        if let Some((_, offset)) = reached.filter(|&(earlier, _)| earlier == number) {
            log.offset = offset;
        }
        while log.next_record()?.is_some() {}
        if Manifest::read(&dir.open(Name::Manifest)?)?.encode() == manifest.encode() {
            manifest.logs[last].sealed_len.get_or_insert(log.offset);
            return Ok((manifest, listing));
        }
        reached = Some((number, log.offset));
    }
}

fn read(dir: &Dir) -> Result<(Manifest, Listing)> {
    let manifest = Manifest::read(&dir.open(Name::Manifest)?)?;
    // Only a listing that is later than the manifest is sure to have its files.
    let listing = dir.list()?.unwrap_or_default();
    if let Some(missing) = manifest.files().find(|&name| !listing.has(name)) {
        let what = "the manifest lists this file, but it is missing";
        return Err(Error::corrupt(&dir.join(missing), 0, what));
    }
    Ok((manifest, listing))
}

/// A table that the manifest does not list passes for a crash's leftover, and is deleted.
/// Under another store's manifest, that could be every table.
pub(super) fn check_is_ours(dir: &Dir, name: Name, store_id: u64) -> Result<()> {
    let Name::Table(_) = name else { return Ok(()) };
    let Some(file) = dir.open_if_there(name)? else { return Ok(()) };
    match Footer::read(&file, file.size()?) {
        Ok(footer) if footer.store_id != store_id => {
            Err(file.corrupt(0, "this table and the MANIFEST are of different stores"))
        }
        Ok(_) | Err(Error::Corrupt { .. }) => Ok(()),
        Err(error) => Err(error),
    }
}
