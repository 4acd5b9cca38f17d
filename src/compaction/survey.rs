//! Finds dead data that ordinary compaction, which only writes set off, would leave. It goes by the
//! [samples](super::samples) in the manifest, and reads no block.

use std::collections::HashMap;
use std::sync::Arc;

use super::SnapshotList;
use super::samples::{self, Sample};
use crate::base::clock::ReadPoint;
use crate::base::entry::{Millis, NEVER, SeqNo};
use crate::base::error::Result;
use crate::base::keys::Span;
use crate::memtable::Memtable;
use crate::read::{RangeDeleteIter, Rank, View};
use crate::table::Table;
use crate::version::{Run, RunId, TreeVersion};

/// The tables that range tombstones hide from every reader. They can be dropped unread.
pub(crate) fn covered_tables(
    runs: &[Arc<Run>],
    oldest_reader: SeqNo,
) -> Result<Vec<(RunId, Arc<Table>)>> {
    // A memtable's tombstones do not count: a power cut could still take them back.
    for (at, run) in runs.iter().enumerate().take(runs.len().saturating_sub(1)) {
        let Some(set) = run.range_deletes()? else { continue };
        let older = runs[at + 1..]
            .iter()
            .flat_map(|run| run.tables.iter().map(|table| (run.id, table.clone())));
        let covered: Vec<_> =
            older.filter(|(_, table)| set.covers(table.span(), oldest_reader)).collect();
        if !covered.is_empty() {
            return Ok(covered);
        }
    }
    Ok(Vec::new())
}

/// How much of a keyspace's tables, and of their large values, no reader can see.
#[derive(Debug)]
pub(crate) struct DeadSpace {
    /// What a merge would free.
    pub bytes: u64,
    /// What it would free on top of that, after a flush.
    pub after_flush: u64,
    /// The neighbouring tables that have the most.
    pub span: Option<Span>,
    /// When the next sample expires.
    pub next_expiry: Millis,
}

pub(crate) fn dead_space(version: &TreeVersion, snapshots: &SnapshotList) -> Result<DeadSpace> {
    let view = version.view(SeqNo::MAX);
    let mut survey = Survey { view, snapshots, covers: HashMap::new(), next_expiry: NEVER };
    let (mut bytes, mut after_flush, mut worst) = (0u64, 0u64, (0, None));
    let mut keys_above = [0.0, version.memtables.iter().map(|it| it.keys() as f64).sum()];
    for (rank, run) in view.runs() {
        // How much of each file lies in none of its pieces.
        let mut unlisted: HashMap<u64, u64> =
            run.tables.iter().map(|it| (it.meta.number, it.meta.size)).collect();
        for meta in run.tables.iter().map(|table| &table.meta) {
            unlisted
                .entry(meta.number)
                .and_modify(|left| *left = left.saturating_sub(meta.live_bytes));
        }
        // The latest tables in a row that each have much that is dead.
        let mut streak: (u64, Option<Span>) = (0, None);
        for table in &run.tables {
            let all = table.meta.live_bytes + table.meta.blob_bytes();
            let [dead, dying] = match samples::samples(&table.meta) {
                Some(samples) => survey.weigh(rank, &samples)?,
                None => survey.fear_the_worst(
                    rank,
                    table,
                    keys_above.map(|keys| keys / run.keys().max(1) as f64),
                )?,
            };
            // The part of a file that a merge has passed is dead too.
            let dead = dead.min(all) + unlisted.remove(&table.meta.number).unwrap_or(0);
            (bytes, after_flush) = (bytes.saturating_add(dead), after_flush.saturating_add(dying));
            streak = match streak {
                _ if dead == 0 || dead < table.meta.live_bytes / 16 => (0, None),
                (sum, span) => {
                    (sum + dead, Some(span.unwrap_or(table.span().clone()).hull(table.span())))
                }
            };
            if streak.0 > worst.0 {
                worst = streak.clone();
            }
        }
        for table in &run.tables {
            // Its newest write stands for the one that covers the sample.
            survey
                .covers
                .extend(samples::covers(&table.meta).map(|hash| (hash, table.meta.max_seq())));
        }
        keys_above[0] += run.keys() as f64;
    }
    Ok(DeadSpace { bytes, after_flush, span: worst.1, next_expiry: survey.next_expiry })
}

struct Survey<'a> {
    view: View<'a>,
    snapshots: &'a SnapshotList,
    /// The sampled keys that the runs so far hold, and by when each was written there.
    covers: HashMap<u64, SeqNo>,
    next_expiry: Millis,
}

impl Survey<'_> {
    /// The bytes that are dead for what the runs hold, and those that are for what the memtables do.
    fn weigh(&mut self, rank: Rank, samples: &[Sample]) -> Result<[u64; 2]> {
        let mut dead = [0; 2];
        for sample in samples {
            let Some(ReadPoint { read_seq, now }) = self.snapshots.first_to_see(sample.seq) else {
                continue;
            };
            let replaced_at = self
                .covers
                .get(&sample.hash)
                .map_or(sample.replaced_at, |&seq| seq.min(sample.replaced_at));
            let deleted_by = self.range_deleted_by(rank, sample, *read_seq)?;
            let in_memtable = |it: &Arc<Memtable>| it.has_hash(sample.hash, *read_seq);
            let is_replaced_in_memtable = self.view.tree.memtables.iter().any(in_memtable);
            if now.has_expired(sample.seq, sample.expires)
                || (sample.is_tombstone && sample.seq <= self.snapshots.oldest())
                || deleted_by.is_some_and(|rank| rank > self.view.tree.memtables.len())
                || (replaced_at <= *read_seq
                    && (replaced_at <= self.view.tree.in_runs_through || !is_replaced_in_memtable))
            {
                dead[0] += sample.bytes;
            } else if deleted_by.is_some() || is_replaced_in_memtable {
                dead[1] += sample.bytes;
            } else {
                self.next_expiry = self.next_expiry.min(sample.expires);
            }
        }
        Ok(dead)
    }

    /// The lowest layer with a range tombstone that hides a sample of the layer `rank`.
    fn range_deleted_by(
        &self,
        rank: Rank,
        sample: &Sample,
        read_seq: SeqNo,
    ) -> Result<Option<Rank>> {
        let mut lowest = None;
        self.view.each_range_deletes(rank, |above, set, _| {
            if set
                .newest_covering(&sample.key, read_seq)
                .is_some_and(|seq| above < rank || seq > sample.seq)
            {
                lowest = Some(above);
            }
        })?;
        Ok(lowest)
    }

    /// [`Self::weigh`] for a table with no samples. All that may be dead counts as such, and a
    /// merge then replaces it with one that has them. `keys_above` is for each key of its run.
    fn fear_the_worst(
        &mut self,
        rank: Rank,
        table: &Table,
        keys_above: [f64; 2],
    ) -> Result<[u64; 2]> {
        let (stats, [in_runs, in_memtables]) = (&table.meta.stats, keys_above);
        let own = (stats.entries.saturating_sub(stats.keys) + stats.tombstones) as f64
            / stats.entries.max(1) as f64;
        let has_expired = self
            .snapshots
            .first_to_see(0)
            .is_some_and(|it| it.now.has_expired(0, stats.first_expiry));
        self.next_expiry =
            self.next_expiry.min(if has_expired { NEVER } else { stats.first_expiry });
        let mut shares = [own + in_runs + f64::from(has_expired), in_memtables];
        self.view.each_range_deletes(rank, |above, set, _| {
            let is_hit = set.tombstones.iter().any(|it| it.span.overlaps(table.span()));
            shares[usize::from(above <= self.view.tree.memtables.len())] += f64::from(is_hit);
        })?;
        let dead = shares[0].min(1.0);
        Ok([dead, shares[1].min(1.0 - dead)]
            .map(|share| (share * table.meta.live_bytes as f64) as u64))
    }
}

/// About how many bytes a flush of a keyspace's newest memtable would write, and when that next shrinks.
pub(crate) fn live_in_memtable(
    memtable: &Arc<Memtable>,
    reader: &ReadPoint,
) -> Result<(u64, Millis)> {
    /// How many of its keys are looked at.
    const KEYS: u64 = 4096;
    let one_in = (memtable.keys() as u64).div_ceil(KEYS).max(1);
    let alone = TreeVersion::of(vec![memtable.clone()], Vec::new());
    let (mut deletes, mut bytes, mut next_expiry) =
        (RangeDeleteIter::new(alone.view(reader.read_seq))?, 0, NEVER);
    for (entry, _) in memtable.hashed_up_to(u64::MAX / one_in, reader.read_seq) {
        if reader.now.is_live(&entry) && deletes.over(1, &entry, SeqNo::MAX).is_none() {
            bytes += (entry.key.len() + entry.value_len()) as u64 * one_in;
            next_expiry = next_expiry.min(entry.expires);
        }
    }
    Ok((bytes, next_expiry))
}
