//! The one path by which writes enter the store: log, memtables, and then visibility.
//!
//! Locks are taken in this order: the writer's, a step of maintenance, the manifest's.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::disk_space::Effect;
use super::group::SyncGroup;
use super::maintenance::Maintenance;
use super::turns::{Reserved, Turns};
use super::updates::{self, Current, InUserCode, OldValues, Update};
use super::writer::Writer;
use super::{KeyspaceState, ReadSet, VersionSet};
use crate::base::entry::{Entry, SeqNo};
use crate::base::error::Result;
use crate::base::options::Durability;
use crate::base::record::{self, Record};
use crate::env::signal::Flag;

/// Writes that are to take effect together.
pub(crate) struct Commit<'a> {
    pub record: &'a mut Record,
    pub updates: &'a mut [Update],
    /// Those that it writes to, sorted by id.
    pub keyspaces: &'a [Arc<KeyspaceState>],
    pub durability: Durability,
    /// What must not have changed, if it is a transaction's.
    pub reads: Option<&'a mut ReadSet>,
}

pub(super) struct Committer {
    versions: Arc<VersionSet>,
    writer: Mutex<Writer>,
    group: Arc<SyncGroup>,
    pub turns: Turns,
    /// Raised by a buffered commit.
    pub unsynced: Flag,
}

impl Committer {
    pub fn new(versions: Arc<VersionSet>, maintenance: Arc<Maintenance>) -> Self {
        let group = Arc::new(SyncGroup::new(versions.timeline.applied()));
        let writer = Writer::new(versions.clone(), maintenance, group.clone()).into();
        Self { versions, writer, group, turns: Turns::default(), unsynced: Flag::default() }
    }

    /// Puts a commit in the log and the memtables, and returns the number of its last write.
    /// A synced one must then wait for [`Self::sync_through`] that write.
    pub fn apply(&self, mut commit: Commit) -> Result<SeqNo> {
        let (writer, old_values) = self.admit(&mut commit)?;
        self.write(writer, commit, old_values)
    }

    /// [`Self::apply`] for a buffered commit of plain writes, if it would not have to wait.
    pub fn try_apply(&self, commit: Commit) -> Option<Result<SeqNo>> {
        let is_plain = commit.updates.is_empty() && commit.reads.is_none();
        let bytes = commit.record.body().len() + record::HEADER_LEN;
        let mut writer = (is_plain && commit.durability == Durability::Buffered)
            .then(|| self.writer.try_lock())??;
        let may_write = writer.takes_at_once(bytes)
            && self.versions.health.check_writable().is_ok()
            && commit.keyspaces.iter().all(|keyspace| keyspace.check_exists().is_ok())
            && !self.turns.forbid(|_| true);
        may_write.then(|| {
            writer.check_room(bytes as u64, Effect::Adds)?;
            self.write(writer, commit, Vec::new())
        })
    }

    #[inline]
    fn write(
        &self,
        mut writer: MutexGuard<Writer>,
        commit: Commit,
        old_values: Vec<Current>,
    ) -> Result<SeqNo> {
        let VersionSet { storage, health, timeline, .. } = &*self.versions;
        let Commit { record, updates, keyspaces, durability, .. } = commit;
        if !updates.is_empty() {
            *record = updates::resolve_all(record, updates, old_values, timeline)?;
        }
        if record.writes == 0 {
            return Ok(timeline.applied());
        }
        if let Some((first, last)) = record.deadlines {
            // If the clock has stepped back, that must be known before these keys are numbered.
            timeline.now();
            timeline.expect_deadlines(first, last);
        }

        let first_seq = timeline.applied() + 1;
        let last_seq =
            health.supervise(|| writer.write(record, keyspaces, first_seq, durability))?;
        timeline.set_applied(last_seq);
        timeline.watchers.post_commit(record, last_seq);
        storage.counters.local().commits.add(1);
        match durability {
            Durability::Synced => self.group.join(),
            Durability::Buffered => {
                timeline.publish(last_seq);
                self.unsynced.raise(&storage.signal);
            }
        }

        writer.keep_pace(record.size);
        Ok(last_seq)
    }

    /// Takes the writer's lock, once there is room for the commit and it conflicts with nothing.
    /// Returns it with what the keys of the updates are. Neither takes a read of a table
    /// under the lock, though making room on a full disk does.
    #[inline]
    fn admit(&self, commit: &mut Commit) -> Result<(MutexGuard<'_, Writer>, Vec<Current>)> {
        let Commit { record, updates, keyspaces, reads, .. } = commit;
        let hits = |reads: &ReadSet| {
            record::writes(record.body())
                .flatten()
                .any(|it| reads.is_hit_by(it.keyspace, &it.entry))
                || updates
                    .iter()
                    .any(|it| reads.is_hit_by(it.keyspace.id, &Entry::tombstone(&it.key)))
        };
        let bytes = record.body().len()
            + record::HEADER_LEN
            + updates.iter().map(|it| it.key.len()).sum::<usize>();
        let effect =
            if record.has_values || !updates.is_empty() { Effect::Adds } else { Effect::Deletes };
        // Checking more writes than this under the lock would hold up other writers. It doubles,
        // or writers who are quicker than the check could keep it from ever ending.
        let mut quick_check = 256;
        loop {
            let old_values = OldValues::new(updates, &self.versions)?;
            let mut writer = self.lock_in_turn(hits)?;
            keyspaces.iter().try_for_each(|keyspace| keyspace.check_exists())?;
            writer.check_room(bytes as u64, effect)?;
            let applied = self.versions.timeline.applied();
            let check = |reads: &ReadSet| {
                Ok(reads.unchecked(applied) <= quick_check && reads.check_in_memory()?)
            };
            if reads.as_deref().map_or(Ok(true), check)?
                && let Some(old_values) = old_values.refreshed(updates, &self.versions)?
            {
                return Ok((writer, old_values));
            }
            drop(writer);
            reads.iter_mut().try_for_each(|reads| reads.catch_up(applied))?;
            quick_check *= 2;
        }
    }

    /// [`Self::lock`], after any transaction whose turn it is, if `hits` says that it read what is to be written.
    #[inline]
    pub fn lock_in_turn(&self, hits: impl Fn(&ReadSet) -> bool) -> Result<MutexGuard<'_, Writer>> {
        let mut _turn = None;
        loop {
            let writer = self.lock()?;
            if !self.turns.forbid(&hits) {
                return Ok(writer);
            }
            drop((writer, _turn.take()));
            _turn = Some(self.turns.take(Reserved::Nothing, Duration::ZERO));
        }
    }

    /// Holds off all commits.
    #[inline]
    pub fn lock(&self) -> Result<MutexGuard<'_, Writer>> {
        self.versions.health.check_open().and(InUserCode::refuse())?;
        let writer = self.writer.lock();
        self.versions.health.check_writable().map(|()| writer)
    }

    /// [`Self::lock`], whatever state the store is in.
    pub fn pause(&self) -> MutexGuard<'_, Writer> {
        self.writer.lock()
    }

    /// Makes every write up to `seq` durable and visible. Callers share syncs.
    pub fn sync_through(&self, seq: SeqNo) -> Result<()> {
        self.sync_meanwhile(seq, || false)
    }

    /// The same, doing `work` while it waits for others to share the sync with.
    pub fn sync_meanwhile(&self, seq: SeqNo, work: impl FnMut() -> bool) -> Result<()> {
        InUserCode::refuse()?;
        let sync = || {
            let pending = self.writer.lock().start_sync()?;
            pending.finish(&self.versions)
        };
        self.group.wait_for(seq, work, || self.versions.health.supervise(sync))
    }
}
