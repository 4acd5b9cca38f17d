//! Opens a store for writing, and replays its logs.
//!
//! After a failed sync the page cache can show bytes that the disk never got. So all that
//! is replayed is written anew, as tables and blob files, and so is the manifest, before anything
//! is deleted. A recovered log is never appended to.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::compactor::Caller;
use super::flush::{self, LargeValues, Unflushed};
use super::maintenance::Maintenance;
use super::replay::Replay;
use super::{Config, VersionSet, open};
use crate::base::error::Result;
use crate::env::fs::{Dir, Name};
use crate::env::storage::Discarded;
use crate::version::VersionEdit;
use crate::wal::{LogMeta, LogReader};

/// Returns the store in a locked directory as of its last whole commit.
pub(super) fn recover(dir: Dir, config: Config) -> Result<(Arc<VersionSet>, Arc<Maintenance>)> {
    let (file, listing) = open::for_writing(&dir, config.tuning.hash_seed)?;
    let (manifest, is_synced) = (&file.manifest, file.is_synced);
    let leftovers = open::leftovers(&dir, manifest, &listing)?;
    let (logs, pin) = (Vec::from_iter(manifest.logs.values().copied()), manifest.numbering.pin);
    let was_closed = manifest.is_closed || !listing.has(Name::Manifest);
    let next_number = listing.next_number().max(manifest.numbering.next_file);
    // These were flushed and kept for their large values, and the store stopped before they were renamed.
    let unrenamed = listing
        .ours
        .iter()
        .filter(|it| matches!(it, Name::Log(number) if !manifest.logs.contains_key(number)));
    let unrenamed: Vec<_> =
        unrenamed.filter(|it| !leftovers.contains(it)).filter_map(|it| it.number()).collect();

    let versions = Arc::new(VersionSet::open(dir, file, next_number, config));
    let (storage, maintenance) = (&versions.storage, Arc::new(Maintenance::new(versions.clone())));
    let pins = listing
        .ours
        .iter()
        .filter_map(|name| if let Name::Pin(pin) = name { Some(*pin) } else { None });
    versions.pins.lock().extend(pins);
    let has_spilled = replay(&versions, &maintenance, &logs)?;
    unrenamed
        .into_iter()
        .filter_map(|number| storage.held(number))
        .for_each(|file| file.rename_to_blob());

    // A reader that has outlived the last writer may still have any of them.
    let discard = |names: &[Name]| {
        names.iter().for_each(|&name| {
            storage.discard(Discarded { name, size: 0, unlisted_at: next_number })
        })
    };
    let rewrite = || match maintenance.flusher.flush()? || was_closed {
        true => Ok(()),
        false => versions.apply(VersionEdit::default()),
    };
    // If the manifest's last edit may not be on the disk, a power cut would bring back the one before.
    // That may list the `older` leftovers, but not the `newer` ones, which were made after it.
    let (newer, older): (Vec<_>, Vec<_>) =
        leftovers.iter().partition(|name| is_synced || name.number() > Some(pin));
    match rewrite() {
        Ok(()) => discard(&leftovers),
        // Without room, deleting has to come before rewriting, as far as that is safe.
        Err(error) if error.is_lack_of_room() && !has_spilled => {
            versions.sync_dir()?;
            discard(&newer);
            maintenance.sweeper.sweep()?;
            match rewrite() {
                Ok(()) => discard(&older),
                Err(error) if error.is_lack_of_room() => {
                    log::warn!("{}: opened on a full disk", storage.dir.path.display())
                }
                Err(error) => return Err(error),
            }
        }
        Err(error) => return Err(error),
    }
    if pin > 0 && storage.version.load(Relaxed) == pin && versions.pins.lock().insert(pin) {
        // Without it, a reader holds back every file.
        let _ = storage.dir.create_file(Name::Pin(pin));
    }
    if !was_closed {
        log::info!("{}: was not closed; recovered {} logs", storage.dir.path.display(), logs.len());
    }
    if !logs.is_empty() {
        // The store is whole by now. What stands in this work's way is reported when it is next due.
        let _ = maintenance.catch_up(Caller::Anybody);
    }
    Ok((versions, maintenance))
}

/// Leaves the logs' writes queued for a flush. Returns whether some had to be written out before.
fn replay(versions: &VersionSet, maintenance: &Maintenance, logs: &[LogMeta]) -> Result<bool> {
    let (VersionSet { storage, timeline, .. }, mut replay, mut has_spilled) =
        (versions, Replay::default(), false);
    replay.learn_keyspaces(versions);
    let readers: Vec<_> =
        logs.iter().map(|&log| LogReader::open(storage, log)).collect::<Result<_>>()?;
    // The logs may have been written under a larger budget, and are then written out in parts. On a
    // full disk they stay in memory instead, since the store must open for room to be made.
    let has_room = storage.usage.free.load(Relaxed) / 4 >= readers.iter().map(|it| it.end).sum();
    let limit = if has_room { storage.budget.replay_limit() } else { usize::MAX };
    for mut reader in readers {
        while !replay.run(versions, &mut reader, limit)? {
            // A damaged store is to be left as it was found.
            for &log in logs.iter().filter(|_| !has_spilled) {
                let mut reader = LogReader::open(storage, log)?;
                while reader.next_record()?.is_some() {}
            }
            has_spilled = true;
            timeline.advance_to(replay.seq);
            versions.amend(flush::write_tables(
                versions,
                &replay.memtables.seal(),
                LargeValues::MustMove,
                &timeline.snapshots(),
            )?);
        }
    }
    if has_spilled {
        versions.sync_dir()?;
    }
    timeline.advance_to(replay.seq);
    if !logs.is_empty() {
        let (memtables, logs) = (
            replay.memtables.seal(),
            logs.iter().filter_map(|log| storage.held(log.number)).collect(),
        );
        maintenance.flusher.hand_over(Unflushed {
            memtables,
            logs,
            large_values: LargeValues::MustMove,
        });
    }
    Ok(has_spilled)
}
