//! A merge that is under way. It goes on a few slices at a time, and each round is installed at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::disk_space::{self, Effect};
use super::{KeyspaceState, VersionSet};
use crate::base::entry::SeqNo;
use crate::base::error::Result;
use crate::base::hash::HashSeed;
use crate::base::keys::Span;
use crate::compaction::{Merge, Relocation, Sizes, TableMerge, plan, slices};
use crate::table::{LookupKey, TablePlan};
use crate::version::{Run, RunId, TreeVersion, VersionEdit};

pub(super) struct RunningMerge {
    keyspace: Arc<KeyspaceState>,
    /// Its span is what is left to do.
    merge: Merge,
    plan: TablePlan,
    /// Those whose values it moves to new files.
    blob_files: BTreeSet<u64>,
}

impl RunningMerge {
    pub fn new(
        versions: &VersionSet,
        keyspace: Arc<KeyspaceState>,
        merge: Merge,
        mut blob_files: BTreeSet<u64>,
    ) -> Self {
        // The newest flush is the best guess at the next, if it was flushes that asked for this.
        let expects_flushes = !merge.is_for_readers
            && merge.span != Span::ALL
            && keyspace.reclaimed.lock().attempt.is_none();
        let next_flush = if expects_flushes { keyspace.flushed_keys.load(Relaxed) } else { 0 };
        let plan = plan::for_merge(
            versions.settings(&keyspace),
            &merge,
            &keyspace.version().runs,
            next_flush,
        );
        blob_files.extend(versions.with_blobs(|blobs| blobs.small(Sizes::of(&versions.storage))));
        log::debug!(
            "{}: merging {:?} into level {}",
            versions.storage.dir.path.display(),
            keyspace.name(),
            merge.target.level
        );
        Self { keyspace, merge, plan, blob_files }
    }

    /// Merges and installs the next few slices. Returns their size, and whether more are left.
    pub fn advance(
        &mut self,
        versions: &VersionSet,
        should_stop: &(dyn Fn() -> bool + Sync),
        install: impl FnOnce(VersionEdit) -> Result<()>,
    ) -> Result<(u64, bool)> {
        let (VersionSet { storage, timeline, .. }, Self { keyspace, merge, .. }) =
            (versions, &*self);
        let runs = keyspace.version().runs.clone();
        let (sources, below) = merge.split(&runs);
        // Readers should not have to wait for a processor for work that is for their sake.
        let threads = slices::threads(storage).saturating_sub(merge.is_for_readers.into()).max(1);
        let threads = if disk_space::spare(storage, Effect::Deletes) == 0 { 1 } else { threads };
        let target = sources.last().filter(|run| run.id == merge.target).map(Arc::as_ref);
        let slices =
            slices::of_runs(sources, target, &merge.span, Sizes::of(storage).table_bytes, threads)?;
        let round =
            Merge { span: slices[0].span.hull(&slices[slices.len() - 1].span), ..merge.clone() };
        let (inputs, below) =
            (TreeVersion::of(Vec::new(), round.inputs(&runs)), parts(below, &round.span));
        // Holding all the runs would keep files alive that flushes let go of meanwhile.
        drop(runs);
        if !inputs.runs.is_empty() {
            versions.mark_in_use()?;
            let tables = TableMerge {
                storage,
                inputs: inputs.view(SeqNo::MAX),
                below: &below,
                snapshots: &timeline.snapshots(),
                plan: self.plan,
                relocation: Relocation { files: self.blob_files.clone(), ..Relocation::default() },
                newer: Some(Box::new(newer_writes(
                    keyspace.clone(),
                    merge.newest,
                    storage.identity.seed,
                ))),
                should_stop,
            };
            let edit = round.edit(keyspace.id, &inputs.runs, tables.run(&slices)?)?;
            versions.sync_dir()?;
            drop(inputs);
            install(edit)?;
        }
        let rest = merge.span.without(&round.span).next();
        if rest.is_none() {
            keyspace.extra_probes.store(0, Relaxed);
            versions.unsettle(keyspace.id);
        }
        let bytes = slices.iter().filter_map(|slice| slice.bytes).sum();
        Ok((bytes, rest.map(|rest| self.merge.span = rest).is_some()))
    }
}

/// Looks keys up in the layers above the run `newest`, as they are at the time.
fn newer_writes(
    keyspace: Arc<KeyspaceState>,
    newest: RunId,
    seed: HashSeed,
) -> impl Fn(&[u8]) -> Option<SeqNo> + use<> {
    move |key| {
        let version = keyspace.version();
        let runs = version.runs.iter().take_while(|run| run.id < newest).cloned().collect();
        let above = TreeVersion::of(version.memtables.clone(), runs);
        Some(above.view(SeqNo::MAX).get(&LookupKey::for_maintenance(key, seed), &mut ()).ok()??.seq)
    }
}

fn parts(runs: &[Arc<Run>], span: &Span) -> Vec<Arc<Run>> {
    runs.iter().filter_map(|run| run.part(run.overlapping(span))).collect()
}
