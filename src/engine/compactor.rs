//! Decides which compaction goes on next.
//!
//! Merges that keep level 0 from holding up writers come first. Then comes reclaiming dead space,
//! in tables and then in blob files, which gives way to those between any two slices.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::{Mutex, MutexGuard};

use super::disk_space::{self, Effect};
use super::running_merge::RunningMerge;
use super::sweep::Sweeper;
use super::{KeyspaceState, VersionSet};
use crate::base::error::{Error, Result};
use crate::base::keys::Span;
use crate::base::record::KeyspaceId;
use crate::compaction::survey::{self, DeadSpace};
use crate::compaction::{Job, Merge, Sizes, picker};
use crate::version::{LAST_LEVEL, RunId, TreeVersion, VersionEdit};

/// A damaged blob file can never be emptied. A sound one may take a second try, if another merge got in between.
const MOST_ATTEMPTS: u8 = 4;

/// Who takes a step. Once the store is closed, only the closer may.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Caller {
    Anybody,
    Closer,
}

/// What a step did.
#[derive(Default)]
pub(super) struct Done {
    pub bytes_read: u64,
    /// Whether it was part of a merge for the tree's shape, which has more to do.
    pub is_reshaping: bool,
}

pub(super) struct Compactor {
    versions: Arc<VersionSet>,
    sweeper: Arc<Sweeper>,
    /// Locked for the whole of a step.
    agenda: Mutex<Agenda>,
}

#[derive(Default)]
struct Agenda {
    reshaping: Option<RunningMerge>,
    /// The last is next.
    reclaiming: Vec<RunningMerge>,
    /// The keyspaces to survey once `reclaiming` is done.
    unsurveyed: BTreeSet<KeyspaceId>,
    /// The blob files that `reclaiming` is emptying.
    emptying: BTreeSet<u64>,
    /// How often that has been done to each file that is still there.
    attempts: BTreeMap<u64, u8>,
}

impl Compactor {
    pub fn new(versions: Arc<VersionSet>, sweeper: Arc<Sweeper>) -> Self {
        Self { versions, sweeper, agenda: Mutex::default() }
    }

    fn lock(&self, caller: Caller) -> Result<MutexGuard<'_, Agenda>> {
        let agenda = self.agenda.lock();
        if self.should_stop(caller) {
            Err(Error::Closed)
        } else {
            self.versions.health.check_not_halted().map(|()| agenda)
        }
    }

    fn should_stop(&self, caller: Caller) -> bool {
        caller == Caller::Anybody && self.versions.health.is_closed()
    }

    /// Does the most pressing piece of work, if any is due.
    pub fn step(&self, caller: Caller) -> Result<Option<Done>> {
        let mut agenda = self.lock(caller)?;
        let done =
            self.sweeper.clean_up_after(|| self.next_step(&mut agenda, caller)).inspect_err(|_| {
                // All is picked anew. If the disk is full, that may be something which frees room.
                *agenda =
                    Agenda { attempts: std::mem::take(&mut agenda.attempts), ..Agenda::default() };
                for keyspace in self.versions.keyspaces() {
                    keyspace.reclaimed.lock().attempt = None;
                    self.versions.unsettle(keyspace.id);
                }
            });
        MutexGuard::unlock_fair(agenda);
        done
    }

    fn next_step(&self, agenda: &mut Agenda, caller: Caller) -> Result<Option<Done>> {
        let is_cramped = disk_space::spare(&self.versions.storage, Effect::Deletes) == 0;
        while agenda.reshaping.is_none()
            && let Some(id) = self.versions.take_unsettled()
        {
            let Some(keyspace) = self.versions.keyspace(id) else { continue };
            agenda.unsurveyed.insert(id);
            if self.drop_covered(&keyspace)? {
                return Ok(Some(Done::default()));
            }
            let (runs, sizes) =
                (keyspace.version().runs.clone(), Sizes::of(&self.versions.storage));
            let bits = self.versions.settings(&keyspace).filter_bits;
            match picker::pick(&runs, sizes, bits, keyspace.extra_probes.load(Relaxed)) {
                Some(Job::Move(from, tables)) => {
                    let mut edit = VersionEdit::default();
                    tables.iter().for_each(|table| edit.remove_table(id, from, table));
                    edit.add_tables(id, RunId::level(LAST_LEVEL), tables);
                    return self.install(edit).map(|()| Some(Done::default()));
                }
                Some(Job::Merge(merge)) => {
                    agenda.reshaping =
                        Some(RunningMerge::new(&self.versions, keyspace, merge, BTreeSet::new()))
                }
                None => {}
            }
        }
        if agenda.reclaiming.is_empty() && (agenda.reshaping.is_none() || is_cramped) {
            self.plan_reclaiming(agenda)?;
        }
        let reclaims = !agenda.reclaiming.is_empty() && (agenda.reshaping.is_none() || is_cramped);
        let next = if reclaims { agenda.reclaiming.pop() } else { agenda.reshaping.take() };
        let Some(mut running) = next else { return Ok(None) };
        let (bytes_read, has_more) = self.advance(&mut running, caller)?;
        let rest = has_more.then_some(running);
        if reclaims {
            agenda.reclaiming.extend(rest)
        } else {
            agenda.reshaping = rest
        }
        Ok(Some(Done { bytes_read, is_reshaping: has_more && !reclaims }))
    }

    fn plan_reclaiming(&self, agenda: &mut Agenda) -> Result<()> {
        while let Some(id) = agenda.unsurveyed.pop_first() {
            let Some(keyspace) = self.versions.keyspace(id) else { continue };
            let version = keyspace.version().clone();
            let dead = survey::dead_space(&version, &self.versions.timeline.snapshots())?;
            let mut reclaimed = keyspace.reclaimed.lock();
            if reclaimed.attempt.take().is_some_and(|(bytes, through)| {
                dead.bytes >= bytes && through == version.in_runs_through
            }) {
                reclaimed.stubborn_bytes = dead.bytes;
            }
            drop(reclaimed);
            if self.is_worth_reclaiming(&keyspace, &version, &dead, 0)
                && let Some(merge) = dead.span.and_then(|span| Merge::of_all(&version.runs, span))
            {
                keyspace.reclaimed.lock().attempt = Some((dead.bytes, version.in_runs_through));
                agenda.reclaiming.push(RunningMerge::new(
                    &self.versions,
                    keyspace,
                    merge,
                    BTreeSet::new(),
                ));
                return Ok(());
            }
        }
        let (storage, emptied) = (&self.versions.storage, std::mem::take(&mut agenda.emptying));
        let tolerated = self.versions.with_blobs(|blobs| {
            emptied.into_iter().for_each(|file| *agenda.attempts.entry(file).or_default() += 1);
            agenda.attempts.retain(|&file, _| blobs.has(file));
            disk_space::tolerated_dead_bytes(
                storage,
                blobs.tolerated(storage.usage.tables.load(Relaxed)),
                blobs.bytes,
            )
        });
        let hopeless = agenda.attempts.iter().filter(|it| *it.1 >= MOST_ATTEMPTS).map(|it| *it.0);
        (agenda.emptying, agenda.reclaiming) = self.plan_emptying(tolerated, &hopeless.collect());
        Ok(())
    }

    /// Whether enough is dead, counting `more` bytes. A merge rewrites the tables, but no large value.
    pub fn is_worth_reclaiming(
        &self,
        keyspace: &KeyspaceState,
        version: &TreeVersion,
        dead: &DeadSpace,
        more: u64,
    ) -> bool {
        let mut reclaimed = keyspace.reclaimed.lock();
        reclaimed.stubborn_bytes = reclaimed.stubborn_bytes.min(dead.bytes);
        let tables: u64 = version.runs.iter().map(|run| run.bytes).sum();
        let blobs: u64 = version.tables().map(|table| table.meta.blob_bytes()).sum();
        let tolerated = disk_space::tolerated_dead_bytes(
            &self.versions.storage,
            tables / 3 + blobs / 16,
            tables + blobs,
        );
        dead.bytes - reclaimed.stubborn_bytes + more >= tolerated
    }

    /// The blob files to empty next, and the merges that will move their values.
    fn plan_emptying(
        &self,
        tolerated: u64,
        except: &BTreeSet<u64>,
    ) -> (BTreeSet<u64>, Vec<RunningMerge>) {
        let storage = &self.versions.storage;
        let (tables, file_bytes) =
            (storage.usage.tables.load(Relaxed), Sizes::of(storage).blob_file_bytes);
        // The files go only when all their values have moved, so those take spare room meanwhile.
        let most_live = |blobs: u64| {
            ((tables + blobs) / 10)
                .min(8 * tables.max(file_bytes))
                .min(storage.usage.free.load(Relaxed) / 2)
        };
        let files = self
            .versions
            .with_blobs(|blobs| blobs.to_empty(tolerated, most_live(blobs.bytes), except));
        let merge_for = |keyspace: Arc<KeyspaceState>| {
            let version = keyspace.version().clone();
            let referring = version
                .tables()
                .filter(|table| table.meta.blobs.iter().any(|it| files.contains(&it.file)));
            let span = referring.map(|table| table.span().clone()).reduce(|a, b| a.hull(&b))?;
            Some(RunningMerge::new(
                &self.versions,
                keyspace,
                Merge::of_all(&version.runs, span)?,
                files.clone(),
            ))
        };
        let keyspaces = if files.is_empty() { Vec::new() } else { self.versions.keyspaces() };
        let merges = keyspaces.into_iter().filter_map(merge_for).collect();
        (files, merges)
    }

    /// Merges what a keyspace has of `span` into the last level. Other work gets in between slices.
    pub fn compact_span(&self, keyspace: &Arc<KeyspaceState>, span: Span) -> Result<()> {
        while self.alone(|| self.drop_covered(keyspace))? {}
        let merge = Merge::of_all(&keyspace.version().runs, span);
        merge.map_or(Ok(()), |merge| {
            self.finish(RunningMerge::new(&self.versions, keyspace.clone(), merge, BTreeSet::new()))
        })
    }

    /// Empties every blob file that has dead values.
    pub fn compact_blob_files(&self) -> Result<()> {
        let mut tried = BTreeSet::new();
        while let (files, merges) = self.plan_emptying(0, &tried)
            && !files.is_empty()
        {
            merges.into_iter().try_for_each(|running| self.finish(running))?;
            tried.extend(files);
        }
        Ok(())
    }

    fn finish(&self, mut running: RunningMerge) -> Result<()> {
        while self.alone(|| self.advance(&mut running, Caller::Anybody))?.1 {}
        Ok(())
    }

    fn alone<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let agenda = self.lock(Caller::Anybody)?;
        let outcome = self.sweeper.clean_up_after(work);
        MutexGuard::unlock_fair(agenda);
        outcome
    }

    fn drop_covered(&self, keyspace: &KeyspaceState) -> Result<bool> {
        let oldest = self.versions.timeline.snapshots().oldest();
        let mut edit = VersionEdit::default();
        for (run, table) in survey::covered_tables(&keyspace.version().runs.clone(), oldest)? {
            edit.remove_table(keyspace.id, run, &table);
        }
        if edit.changes.is_empty() { Ok(false) } else { self.install(edit).map(|()| true) }
    }

    /// Merges and installs the next few slices. Returns their size, and whether more are left.
    fn advance(&self, running: &mut RunningMerge, caller: Caller) -> Result<(u64, bool)> {
        running.advance(&self.versions, &|| self.should_stop(caller), |edit| self.install(edit))
    }

    fn install(&self, edit: VersionEdit) -> Result<()> {
        self.versions.apply(edit)?;
        self.versions.storage.counters.local().compactions.add(1);
        self.sweeper.sweep()?;
        disk_space::measure(&self.versions.storage, 0, Effect::Deletes);
        Ok(())
    }

    /// Returns once a step that another thread is in has ended. The store must be closed.
    pub fn release(&self) {
        *self.agenda.lock() = Agenda::default();
    }
}
