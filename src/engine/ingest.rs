//! Bulk loading: sorted entries go straight into tables, and join the tree in one step.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry::{Occupied, Vacant};
use std::sync::Arc;

use super::{Engine, KeyspaceState, ReadSet, Seen, disk_space};
use crate::base::entry::Entry;
use crate::base::error::{Error, Result};
use crate::base::keys::{Span, compare};
use crate::base::range_deletes::RangeTombstone;
use crate::base::record::{KeyspaceId, check_limits};
use crate::compaction::{OlderSamples, RunWriter, Surroundings, plan};
use crate::table::Table;
use crate::version::{RunId, TreeVersion, VersionEdit};

/// Tables in the making, which are discarded unless they are committed.
#[derive(Default)]
pub(crate) struct Ingest {
    writers: BTreeMap<KeyspaceId, (Arc<KeyspaceState>, RunWriter)>,
    entries: u64,
    /// How many bytes may be added before the disk is asked again.
    allowance: u64,
}

impl Ingest {
    #[inline]
    pub fn add(
        &mut self,
        engine: &Engine,
        keyspace: &Arc<KeyspaceState>,
        entry: &Entry,
    ) -> Result<()> {
        self.write(engine, keyspace, entry).map_err(|error| engine.explain(error))
    }

    pub fn commit(self, engine: &Engine) -> Result<()> {
        self.install(engine).map_err(|error| engine.explain(error))
    }

    #[inline]
    fn write(
        &mut self,
        engine: &Engine,
        keyspace: &Arc<KeyspaceState>,
        entry: &Entry,
    ) -> Result<()> {
        check_limits(entry)?;
        engine.health().check_writable()?;
        let bytes = (entry.key.len() + entry.value.len() + 8) as u64;
        if bytes > self.allowance {
            let spare = engine.spare_bytes().checked_sub(bytes);
            let spare = spare.ok_or_else(|| disk_space::full(engine.storage()))?;
            self.allowance = bytes + (spare / 2).min(disk_space::BYTES_BETWEEN_MEASURES);
        }
        self.allowance -= bytes;
        let (_, writer) = match self.writers.entry(keyspace.id) {
            Occupied(found) => found.into_mut(),
            Vacant(place) => {
                engine.versions.mark_in_use()?;
                let plan =
                    plan::for_ingest(engine.versions.settings(keyspace), &keyspace.version().runs);
                keyspace.check_exists()?;
                let older = OlderSamples::of(keyspace.version().tables().map(|it| &it.meta));
                let around = Arc::new(Surroundings { older, ..Surroundings::default() });
                place.insert((
                    keyspace.clone(),
                    RunWriter::new(engine.storage(), plan, Span::ALL, around),
                ))
            }
        };
        if writer.last_key().is_some_and(|last| compare(last, entry.key).is_ge()) {
            return Err(Error::Unsorted { position: self.entries });
        }
        self.entries += 1;
        writer.add(entry)
    }

    /// Makes each keyspace's tables its newest run, with one sequence number for all their entries.
    fn install(self, engine: &Engine) -> Result<()> {
        let Engine { versions, maintenance, committer, .. } = engine;
        versions.health.check_writable()?;
        let mut runs: Vec<(Arc<KeyspaceState>, RangeTombstone, Vec<Table>)> = Vec::new();
        for (keyspace, writer) in self.writers.into_values() {
            let tables = writer.finish()?;
            let span = tables.iter().map(|it| it.span().clone()).reduce(|a, b| a.hull(&b));
            runs.extend(span.map(|span| (keyspace, RangeTombstone { span, seq: 0 }, tables)));
        }
        if runs.is_empty() {
            return Ok(());
        }
        versions.sync_dir()?;

        let hits = |reads: &ReadSet| {
            runs.iter().any(|(keyspace, all, _)| reads.is_hit_by(keyspace.id, &all.entry()))
        };
        let mut writer = committer.lock_in_turn(hits)?;
        for (keyspace, all, _) in &runs {
            keyspace.check_exists()?;
            // Memtables lie above all runs, so they must hold nothing older for these keys.
            if TreeVersion::of(keyspace.version().memtables.clone(), Vec::new())
                .span_changed(&all.span, 0)?
            {
                writer.seal()?;
                maintenance.flusher.flush()?;
            }
        }
        // In this order, since no background sync can run while the lock is held.
        writer.sync()?;
        maintenance.work_off_backlog()?;

        let (timeline, mut edit) = (&versions.timeline, VersionEdit::default());
        let (seq, run) =
            (timeline.applied() + 1, RunId::in_level0(versions.storage.take_number()?));
        for (keyspace, _, tables) in &mut runs {
            tables.iter_mut().for_each(|table| table.meta.seq_floor = seq);
            edit.add_tables(keyspace.id, run, tables.drain(..).map(Arc::new));
        }
        versions.apply(edit)?;
        timeline.set_applied(seq);
        timeline.watchers.post(
            runs.iter().map(|(keyspace, all, _)| (keyspace.id, all.entry())),
            seq,
            Seen::Ingest,
        );
        timeline.publish(seq);
        Ok(())
    }
}
