//! A store that is open read-only, beside a writer in any process.
//!
//! It reads the manifest and replays the logs, and to catch up it goes on from where it stopped in
//! each. What it has replayed beyond the budget is *spilled* to private tables, which stand in for
//! memtables until the writer has flushed their log.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;

use super::flush::{self, LargeValues};
use super::memtables::SealedMemtables;
use super::replay::Replay;
use super::{Config, VersionSet, open};
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::keys::Span;
use crate::base::record::KeyspaceId;
use crate::compaction::slices::Slice;
use crate::compaction::{Merge, Relocation, SnapshotList, TableMerge, plan};
use crate::env::fs::{Dir, Lock};
use crate::env::storage::FIRST_SCRATCH_NUMBER;
use crate::version::{Change, RunId, TreeVersion, VersionEdit};
use crate::wal::{LogMeta, LogReader};

/// This many spilled runs of like size are merged into one.
const FANOUT: usize = 8;

#[derive(Default)]
pub(super) struct Follower(Mutex<Position>);

#[derive(Default)]
struct Position {
    replay: Replay,
    /// By number. The last one's newest writes are still in `replay`.
    logs: BTreeMap<u64, FollowedLog>,
    /// Read from the manifest, and not shown yet.
    changes: Vec<Change>,
}

#[derive(Default)]
struct FollowedLog {
    /// Where its next record starts, once one has been looked for.
    offset: Option<u64>,
    memtables: SealedMemtables,
    /// Oldest first, each with how often it has been merged.
    spilled: BTreeMap<KeyspaceId, Vec<(RunId, u32)>>,
}

/// The version of each keyspace at one moment. The writer knows nothing of a follower's snapshots,
/// so those have to hold on to the files themselves.
pub(crate) type Versions = BTreeMap<KeyspaceId, Arc<TreeVersion>>;

impl Follower {
    pub fn open(dir: Dir, config: Config) -> Result<(Arc<VersionSet>, Self)> {
        let (file, pin) = open::for_reading(&dir)?;
        // Only a listing that is later than the manifest is sure to have its files.
        open::check_files(&dir, &file.manifest, &dir.list()?)?;
        let versions = Arc::new(VersionSet::open(dir, file, FIRST_SCRATCH_NUMBER, config));
        *versions.storage.pin.lock() = pin.map(Arc::new);
        let follower = Self::default();
        follower.catch_up(&versions).map(|()| (versions, follower))
    }

    /// Runs `take` between two catch-ups, and returns its result with the versions of that time.
    pub fn freeze<T>(&self, versions: &VersionSet, take: impl FnOnce() -> T) -> (T, Versions) {
        let _position = self.0.lock();
        (take(), versions.keyspaces().iter().map(|it| (it.id, it.version().clone())).collect())
    }

    pub fn release(&self) {
        *self.0.lock() = Position::default();
    }

    pub fn catch_up(&self, versions: &VersionSet) -> Result<()> {
        let (mut position, timeline) = (self.0.lock(), &versions.timeline);
        versions.health.check_open()?;
        let (logs, pin) = position.read_manifest(versions)?;
        let mut edit = position.replay_logs(versions, &logs)?;
        edit.changes.append(&mut position.changes);
        let tables = edit.changes.iter().filter_map(|change| match change {
            Change::AddTable { keyspace, table, .. } => Some((*keyspace, table.max_seq())),
            _ => None,
        });
        let (grown, seqs): (BTreeSet<_>, Vec<_>) = tables.unzip();
        let seq = seqs.into_iter().fold(position.replay.seq, SeqNo::max);
        versions.with_manifest(|manifest| timeline.clock.learn(&manifest.clock));
        timeline.jump_to(seq, || {
            versions.show(edit);
            // A new table may hold a log that was never replayed here, whose writes lie in a known gap.
            for keyspace in grown.into_iter().filter_map(|id| versions.keyspace(id)) {
                keyspace.next_version(|next| next.gaps = Arc::default());
            }
        });
        *versions.storage.pin.lock() = pin.map(Arc::new);
        Ok(())
    }
}

impl Position {
    /// Reads the manifest's new edits. Returns the logs, each with the length to read it to, and the pin.
    ///
    /// Ingests and changes of keyspaces bypass the log, so records that were written after a later
    /// edit do not go with this version. The last log's end is therefore found between two looks at
    /// the manifest that agree. A second attempt reads only what is new, so it is likely to get through.
    fn read_manifest(&mut self, versions: &VersionSet) -> Result<(Vec<LogMeta>, Option<Lock>)> {
        let (mut file, storage) = (versions.manifest.lock(), &versions.storage);
        let mut reached =
            self.logs.last_key_value().and_then(|(&number, log)| Some((number, log.offset?)));
        let mut logs = Vec::new();
        let pin = open::pin_latest(&storage.dir, &mut file, &mut self.changes, |manifest| {
            logs = Vec::from_iter(manifest.logs.values().copied());
            let Some(last) = logs.last_mut().filter(|last| last.sealed_len.is_none()) else {
                return Ok(());
            };
            let mut log = LogReader::open(storage, *last)?;
            log.offset = reached.filter(|it| it.0 == last.number).map_or(log.offset, |it| it.1);
            while log.next_record()?.is_some() {}
            (last.sealed_len, reached) = (Some(log.offset), Some((last.number, log.offset)));
            Ok(())
        })?;
        Ok((logs, pin))
    }

    /// Puts the logs' new writes where no reader sees them yet. Returns the edit that lets go of
    /// what stood for the logs that have been flushed.
    fn replay_logs(&mut self, versions: &VersionSet, logs: &[LogMeta]) -> Result<VersionEdit> {
        let is_needed_now =
            |change: &&Change| matches!(change, Change::SetKeyspace { .. } | Change::SetLog(_));
        let early = VersionEdit::of(self.changes.iter().filter(is_needed_now).cloned());
        if !early.changes.is_empty() || self.logs.is_empty() {
            versions.show(early);
            self.replay.learn_keyspaces(versions);
        }
        let first_listed = logs.first().map_or(u64::MAX, |log| log.number);
        for &log in logs {
            if self.logs.last_key_value().is_none_or(|last| *last.0 < log.number) {
                self.seal();
                self.logs.insert(log.number, FollowedLog::default());
            }
            let Some(offset) = self
                .logs
                .last_key_value()
                .filter(|last| *last.0 == log.number)
                .map(|last| last.1.offset)
            else {
                continue;
            };
            let mut reader = LogReader::open(&versions.storage, log)?;
            reader.offset = offset.unwrap_or(reader.offset);
            loop {
                let sealed = self
                    .logs
                    .range(first_listed..)
                    .flat_map(|(_, log)| &log.memtables)
                    .map(|it| it.1.bytes())
                    .sum();
                let outcome = self.replay.run(
                    versions,
                    &mut reader,
                    versions.storage.budget.replay_limit().saturating_sub(sealed),
                );
                self.logs.entry(log.number).or_default().offset = Some(reader.offset);
                if outcome? {
                    break;
                }
                self.spill(versions)?;
            }
        }
        if logs.is_empty() {
            self.seal();
        }
        let (listed, mut edit) = (self.logs.split_off(&first_listed), VersionEdit::default());
        for log in std::mem::replace(&mut self.logs, listed).into_values() {
            edit.flushed.extend(log.memtables);
            for (keyspace, spilled) in
                log.spilled.iter().filter_map(|(&id, runs)| Some((versions.keyspace(id)?, runs)))
            {
                for run in keyspace
                    .version()
                    .runs
                    .iter()
                    .filter(|run| spilled.iter().any(|it| it.0 == run.id))
                {
                    run.tables
                        .iter()
                        .for_each(|table| edit.remove_table(keyspace.id, run.id, table));
                }
            }
        }
        Ok(edit)
    }

    fn seal(&mut self) {
        let memtables = self.replay.memtables.seal();
        self.logs
            .last_entry()
            .into_iter()
            .for_each(|mut last| last.get_mut().memtables.extend(memtables.clone()));
    }

    /// Writes out all memtables, oldest first. One that stayed would lie above newer writes.
    fn spill(&mut self, versions: &VersionSet) -> Result<()> {
        self.seal();
        // No tombstone may go: the runs that the writer has added below are not shown yet.
        let snapshots =
            SnapshotList::of(vec![versions.timeline.read_point(super::Timeline::visible)], 0);
        for log in self.logs.values_mut() {
            let edit =
                flush::write_tables(versions, &log.memtables, LargeValues::MustStay, &snapshots)?;
            for change in &edit.changes {
                let Change::AddTable { keyspace, run, .. } = *change else { continue };
                let runs = log.spilled.entry(keyspace).or_default();
                // A run may have several tables, and is listed once.
                if runs.last() != Some(&(run, 0)) {
                    runs.push((run, 0));
                }
            }
            versions.show(edit);
            log.memtables.clear();
            log.spilled
                .iter_mut()
                .try_for_each(|(&id, runs)| merge_spilled(versions, id, runs, &snapshots))?;
        }
        Ok(())
    }
}

fn merge_spilled(
    versions: &VersionSet,
    id: KeyspaceId,
    spilled: &mut Vec<(RunId, u32)>,
    snapshots: &SnapshotList,
) -> Result<()> {
    while let (Some(&[(target, merges), .., (newest, fewest)]), Some(keyspace)) =
        (spilled.last_chunk::<FANOUT>(), versions.keyspace(id))
        && merges == fewest
    {
        let (merge, runs) = (
            Merge { newest, target, span: Span::ALL, is_for_readers: true },
            keyspace.version().runs.clone(),
        );
        let inputs = TreeVersion::of(Vec::new(), merge.inputs(&runs));
        let tables = TableMerge {
            storage: &versions.storage,
            inputs: inputs.view(SeqNo::MAX),
            below: merge.split(&runs).1,
            snapshots,
            plan: plan::for_merge(versions.settings(&keyspace), &merge, &runs, 0),
            relocation: Relocation::default(),
            newer: None,
            should_stop: &|| false,
        };
        versions.show(merge.edit(id, &inputs.runs, tables.run(&[Slice::ALL])?)?);
        spilled.splice(spilled.len() - FANOUT.., [(target, merges + 1)]);
    }
    Ok(())
}
