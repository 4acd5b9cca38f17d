//! Brings an earlier copy of the store up to date, by adding only the files that it lacks.
//!
//! The copy opens at every moment: new tables arrive under names that its manifest does not list,
//! the manifest is replaced in one step, and only then do the old tables go.
//!
//! A copy and its store have one identity, so only a mark can tell which is which. The mark is an
//! empty file named for the copy's last sequence number. A write to the copy moves that number on,
//! and the copy is then a store of its own, which no backup may overwrite.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::Engine;
use super::checkpoint::files_of;
use super::sweep::is_free;
use super::updates::InUserCode;
use crate::base::error::{Error, Result};
use crate::env::fs::{Dir, Listing, Name, OpenFile};
use crate::table::Table;
use crate::version::manifest::Manifest;
use crate::version::manifest_file::ManifestFile;
use crate::wal::LogReader;

/// A copy's own tables are numbered this far ahead of the store's. Otherwise the store would soon
/// give their names to other tables, which the next backup would have to bring.
const NUMBERS_AHEAD: u64 = 100_000_000;

fn refusal(target: &Dir, why: &str) -> Error {
    let path = target.path.display();
    Error::InvalidArgument(format!("{path} {why}, so it was left as it is; use a new directory"))
}

impl Engine {
    /// Returns the size of the files that the earlier copy had already.
    pub fn backup(&self, path: &Path) -> Result<u64> {
        self.health().check_open().and(InUserCode::refuse())?;
        let ours = self.storage();
        let target = Dir::create(&ours.dir.fs, path, Some(&ours.dir))?;
        // Locking makes a file, which has no place in somebody else's directory.
        check_is_backup(&target, &target.list()?)?;
        let _lock = target.lock_for_writing()?;
        let listing = target.list()?;
        check_is_backup(&target, &listing)?;
        let earlier = match listing.has(Name::Manifest) {
            true => self.earlier_copy(&target, &listing)?,
            false => {
                target.sync_ancestors()?;
                mark(&target, 0)?;
                ManifestFile::new(Manifest::default())
            }
        };
        // What an interrupted backup left may be incomplete, and takes room.
        remove_unlisted(&target, &earlier.manifest)?;

        let first_number = |next: u64| (next + NUMBERS_AHEAD).max(listing.next_number());
        let mut kept_bytes = 0;
        let (theirs, mut copy) = self.write_copy(target, first_number, |tables, target| {
            kept_bytes = bring_missing(&ours.dir, tables, target, &earlier.manifest)?;
            Ok(())
        })?;
        let (target, last_seq) = (&theirs.dir, copy.manifest.numbering.last_seq);
        mark(target, last_seq)?;
        copy.serial = earlier.serial;
        copy.record(target, &[], 0, |error| error)?;

        for name in target.list()?.ours {
            if matches!(name, Name::BackupMark(seq) if seq != last_seq) {
                target.remove(name)?;
            }
        }
        target.try_lock(Name::Readers)?;
        remove_unlisted(target, &copy.manifest).map(|()| kept_bytes)
    }

    /// The manifest in `target`, provided that replacing it loses no write.
    fn earlier_copy(&self, target: &Dir, listing: &Listing) -> Result<ManifestFile> {
        let earlier = ManifestFile::read(target)?;
        let Manifest { identity, numbering, logs, .. } = &earlier.manifest;
        if *identity != self.storage().identity {
            return Err(refusal(target, "is a backup of another store"));
        }
        let mut is_written = !listing.has(Name::BackupMark(numbering.last_seq));
        for &number in logs.keys() {
            let mut log = LogReader::new(target.open_file(Name::Log(number))?)?;
            is_written |= log.next_record()?.is_some();
        }
        if is_written {
            return Err(refusal(target, "has been written to since it was a backup"));
        }
        let last_seq = self.versions.with_manifest(|it| it.numbering.last_seq);
        if numbering.last_seq > last_seq.max(self.timeline().applied()) {
            return Err(refusal(target, "is a backup of a later state than the store's"));
        }
        Ok(earlier)
    }
}

/// Passes a directory that is empty, a backup, or what an interrupted first backup left.
fn check_is_backup(target: &Dir, listing: &Listing) -> Result<()> {
    let is_empty = listing.other.is_none() && listing.ours.iter().all(|&name| name == Name::Lock);
    let is_marked = listing.ours.iter().any(|name| matches!(name, Name::BackupMark(_)));
    // `READERS` comes after the manifest, so with it alone this is a store that lost its manifest.
    if is_empty || is_marked && (listing.has(Name::Manifest) || !listing.has(Name::Readers)) {
        return Ok(());
    }
    Err(refusal(target, "is not empty, and is not a backup that can be brought up to date"))
}

/// Also makes the names of all earlier files durable.
fn mark(target: &Dir, last_seq: u64) -> Result<()> {
    if !target.has(Name::BackupMark(last_seq))? {
        target.create_file(Name::BackupMark(last_seq))?;
    }
    target.sync()
}

/// Brings the files of `tables` that the `earlier` copy lacks. Returns the size of the others.
///
/// Two stores that were copied from one may use the same name for different files. Replacing one
/// that the earlier manifest lists would break the copy, so that is refused.
fn bring_missing(source: &Dir, tables: &[&Table], target: &Dir, earlier: &Manifest) -> Result<u64> {
    let diverged = || refusal(target, "is a backup of another copy of this store");
    let checksums: BTreeMap<_, _> =
        earlier.tables().map(|it| (it.number, it.footer_checksum)).collect();
    // A table that both have vouches for the blob files that were complete when it was written.
    let mut last_common_blob = 0;
    for meta in tables.iter().map(|table| &table.meta) {
        match checksums.get(&meta.number) {
            Some(&checksum) if checksum != meta.footer_checksum => return Err(diverged()),
            Some(_) => {
                last_common_blob =
                    meta.blobs.iter().map(|it| it.file).fold(last_common_blob, u64::max)
            }
            None => {}
        }
    }
    let (listed, mut kept_bytes) = (BTreeSet::from_iter(earlier.files()), 0);
    for name in files_of(tables) {
        let theirs =
            listed.contains(&name).then(|| target.open_if_there(name)).transpose()?.flatten();
        if let Some(theirs) = theirs {
            let ours = source.open_either(name)?;
            let size = ours.size()?;
            let is_vouched_for = !matches!(name, Name::Blob(number) if number > last_common_blob);
            if !is_vouched_for && !starts_with(&theirs, &ours)? {
                return Err(diverged());
            }
            if theirs.size()? >= size {
                kept_bytes += size;
                continue;
            }
        }
        target.remove(name)?;
        source.share(name, target)?;
    }
    Ok(kept_bytes)
}

fn starts_with(file: &OpenFile, start: &OpenFile) -> Result<bool> {
    const STEP: usize = 256 << 10;
    let (len, mut found, mut wanted) = (start.size()?, vec![0; STEP], vec![0; STEP]);
    if file.size()? < len {
        return Ok(false);
    }
    for offset in (0..len).step_by(STEP) {
        let step = (len - offset).min(STEP as u64) as usize;
        file.read_at(&mut found[..step], offset)?;
        start.read_at(&mut wanted[..step], offset)?;
        if found[..step] != wanted[..step] {
            return Ok(false);
        }
    }
    Ok(true)
}

/// While somebody reads an older state of the copy, this leaves the work to the next backup.
fn remove_unlisted(target: &Dir, manifest: &Manifest) -> Result<()> {
    let (listing, pin) = (target.list()?, manifest.numbering.pin);
    let listed: BTreeSet<_> = manifest.files().filter_map(Name::number).chain([pin]).collect();
    let is_unlisted = |name: &Name| name.number().is_some_and(|number| !listed.contains(&number));
    let is_held = |&name: &Name| {
        let is_older_lock = matches!(name, Name::Pin(_)) && is_unlisted(&name);
        (is_older_lock || name == Name::Readers) && !is_free(target, name)
    };
    if listing.ours.iter().any(is_held) {
        return Ok(());
    }
    listing.ours.into_iter().filter(is_unlisted).try_for_each(|name| target.remove(name))
}
