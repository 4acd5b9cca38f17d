//! Opens a store: makes it if need be, locks it, and replays its logs.
//!
//! After a failed sync the page cache can show bytes that the disk never got. So all that
//! is replayed is written anew, as tables, and so is the manifest, before anything is
//! deleted. A recovered log is never appended to.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use super::generation::Generation;
use super::upkeep::Upkeep;
use super::{Catalog, Health, State, Timeline};
use crate::clock::{Clock, TimeSource};
use crate::codec::Damage;
use crate::entry::Kind;
use crate::error::{Error, Result};
use crate::fs::{Dir, Listing, Lock, Name};
use crate::keys::Span;
use crate::manifest::{Manifest, NOT_A_MANIFEST};
use crate::memory::Memory;
use crate::options::Tuning;
use crate::record::{self, Write};
use crate::storage::Storage;
use crate::wal::{LogMeta, LogReader};

#[derive(Clone)]
pub(crate) struct Config {
    pub path: PathBuf,
    pub create: bool,
    pub read_only: bool,
    pub memory_budget: usize,
    pub clock: TimeSource,
    pub tuning: Tuning,
}

/// Returns the store as of its last whole batch, and the lock on it.
pub(super) fn recover(config: Config) -> Result<(Arc<Catalog>, Arc<Upkeep>, Option<Lock>)> {
    let Config { path, create, read_only, memory_budget, clock, tuning } = config;
    let dir = Dir::new(tuning.fs.clone(), &path)?;
    let lock = lock(&dir, create && !read_only, read_only)?;
    let mut listing = dir.list()?.unwrap_or_default();
    if !read_only {
        prepare(&dir, &listing)?;
    }
    let manifest = Manifest::read(&dir.open(Name::Manifest)?)?;
    if read_only {
        // Only a listing that is later than the manifest is sure to have its files.
        listing = dir.list()?.unwrap_or_default();
    }
    if let Some(missing) = manifest.files().find(|&name| !listing.has(name)) {
        return Err(Error::corrupt(
            &dir.join(missing),
            0,
            "the manifest lists this file, but it is missing",
        ));
    }

    let listed: HashSet<_> = manifest
        .files()
        .filter(|name| matches!(name, Name::Table(_)))
        .filter_map(Name::number)
        .collect();
    let leftovers =
        listing.ours.iter().filter(|name| name.number().is_some_and(|it| !listed.contains(&it)));
    let numbers = listing.ours.iter().filter_map(|name| name.number());
    let next_number = numbers.map(|number| number + 1).fold(manifest.next_number, u64::max);
    let health = Health::new(read_only.then(|| dir.path.clone()));
    let timeline = Timeline::new(Clock::new(clock), manifest.last_seq);
    let storage = Storage::new(
        dir,
        manifest.store_id,
        next_number,
        Memory::new(memory_budget, &tuning),
        tuning,
    );
    let state = State::from_manifest(manifest, &storage);
    let catalog = Arc::new(Catalog::new(storage, health, timeline, state));
    let upkeep = Arc::new(Upkeep::new(catalog.clone()));

    replay(&catalog, &upkeep)?;
    if !read_only && leftovers.clone().next().is_some() {
        catalog.edit(&[], |state| state.logs.clear())?;
        leftovers.for_each(|&name| catalog.storage.discard(name));
    }
    Ok((catalog, upkeep, lock))
}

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
fn prepare(dir: &Dir, listing: &Listing) -> Result<()> {
    if !listing.has(Name::Manifest) {
        check_unused(dir, listing)?;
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
    Ok(())
}

fn replay(catalog: &Catalog, upkeep: &Upkeep) -> Result<()> {
    let Catalog { storage, timeline, health, .. } = catalog;
    let state = catalog.state();
    let (mut generation, mut is_checked) = (Generation::default(), false);
    let flush =
        |generation: &mut Generation| upkeep.write_out(&generation.seal(None, timeline.applied()));
    each_record(storage, &state.logs, |body| {
        let mut seq = timeline.applied();
        for write in record::writes(body) {
            let write = match write.and_then(|write| check(write, &state)) {
                Ok(write) => write,
                Err(what) => return Ok(Err(what)),
            };
            if let Some(listed) = state.keyspaces.get(&write.keyspace) {
                seq += 1;
                generation.apply(&storage.memory, &write, seq, || &listed.space);
            }
        }
        timeline.set_applied(seq);
        timeline.publish(seq);
        // The logs may have been written under a larger budget.
        if generation.bytes > storage.memory.memtable_limit() / 4 * 9 && !health.is_read_only() {
            if !std::mem::replace(&mut is_checked, true) {
                // A damaged store is to be left as it was found.
                each_record(storage, &state.logs, |_| Ok(Ok(())))?;
            }
            flush(&mut generation)?;
        }
        Ok(Ok(()))
    })?;
    if generation.bytes == 0 || health.is_read_only() { Ok(()) } else { flush(&mut generation) }
}

/// `visit` may fail outright, or find the record damaged.
fn each_record(
    storage: &Storage,
    logs: &[LogMeta],
    mut visit: impl FnMut(&[u8]) -> Result<Result<(), Damage>>,
) -> Result<()> {
    for &log in logs {
        let mut reader = LogReader::open(storage, log)?;
        let mut offset = reader.offset;
        while let Some(body) = reader.next_record()? {
            visit(body)?.map_err(|what| reader.corrupt(offset, what))?;
            offset = reader.offset;
        }
    }
    Ok(())
}

/// Refuses what no commit could have written.
#[inline]
fn check<'a>(write: Write<'a>, state: &State) -> Result<Write<'a>, Damage> {
    let entry = &write.entry;
    let is_valid = write.keyspace < state.next_keyspace
        && record::check_limits(entry).is_ok()
        && (entry.kind != Kind::RangeTombstone
            || !Span::from_stored(entry.key, entry.value).is_empty());
    if is_valid { Ok(write) } else { Err("a record holds an impossible write") }
}
