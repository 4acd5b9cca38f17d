//! Decides which large values move to new blob files.

use std::collections::{BTreeMap, BTreeSet};

use super::{Relocation, Sizes};
use crate::base::frame::Framer;
use crate::base::options::Compression;
use crate::blob::{self, BlobWriter};
use crate::env::storage::Storage;
use crate::memtable::Memtable;
use crate::table::meta::TableMeta;

/// Blob files are emptied once this share of all their bytes is dead, and until the second is.
/// Leaving more would save some rewriting, and take more room.
const MOST_DEAD: f64 = 0.29;
const DEAD_AFTERWARDS: f64 = 0.24;

/// How much of each blob file the listed tables refer to.
#[derive(Default)]
pub(crate) struct BlobFiles {
    /// Each file's size, and the bytes of it that are referred to.
    files: BTreeMap<u64, (u64, u64)>,
    pub bytes: u64,
    referred: u64,
}

impl BlobFiles {
    pub fn add(&mut self, table: &TableMeta) {
        for it in &table.blobs {
            let (size, referred) = self.files.entry(it.file).or_insert((it.file_size, 0));
            self.bytes += if *referred == 0 { *size } else { 0 };
            *referred += table.share_of(it.bytes).max(1);
            self.referred += table.share_of(it.bytes).max(1);
        }
    }

    pub fn remove(&mut self, table: &TableMeta) {
        for it in &table.blobs {
            let Some((size, referred)) = self.files.get_mut(&it.file) else { continue };
            *referred -= table.share_of(it.bytes).max(1);
            self.referred -= table.share_of(it.bytes).max(1);
            if *referred == 0 {
                self.bytes -= *size;
                self.files.remove(&it.file);
            }
        }
    }

    pub fn has(&self, file: u64) -> bool {
        self.files.contains_key(&file)
    }

    fn dead_bytes(&self) -> u64 {
        self.bytes.saturating_sub(self.referred)
    }

    /// How many dead bytes are let be. Emptying a file rewrites the tables that refer to it,
    /// which may be all `table_bytes` of them.
    pub fn tolerated(&self, table_bytes: u64) -> u64 {
        ((MOST_DEAD * self.bytes as f64) as u64).max(table_bytes / 8)
    }

    /// The files to empty next, if more than `tolerated` bytes are dead: the emptiest first, with
    /// about `most_live` bytes to move. None is worth it for under a 32nd of its size.
    pub fn to_empty(
        &self,
        tolerated: u64,
        most_live: u64,
        except: &BTreeSet<u64>,
    ) -> BTreeSet<u64> {
        let (mut dead, mut live, mut chosen) = (self.dead_bytes(), 0, BTreeSet::new());
        if dead <= tolerated {
            return chosen;
        }
        let mut files: Vec<_> = self
            .files
            .iter()
            .filter(|(file, (size, referred))| {
                *referred < size - size / 32 && !except.contains(file)
            })
            .collect();
        let live_share = |(size, referred): &(u64, u64)| *referred as f64 / *size as f64;
        files.sort_by(|a, b| live_share(a.1).total_cmp(&live_share(b.1)));
        for (&file, &(size, referred)) in files {
            if dead as f64 <= tolerated as f64 * DEAD_AFTERWARDS / MOST_DEAD
                || (live > 0 && live + referred > most_live)
            {
                break;
            }
            (dead, live) = (dead.saturating_sub(size - referred), live + referred);
            chosen.insert(file);
        }
        chosen
    }

    /// The files that any merge should empty as it passes, so that small ones do not pile up.
    pub fn small(&self, sizes: Sizes) -> BTreeSet<u64> {
        let small = self.files.iter().filter(|(_, (size, _))| *size < sizes.blob_file_bytes / 32);
        Some(small.map(|(&file, _)| file).collect::<BTreeSet<_>>())
            .filter(|it| it.len() >= 8)
            .unwrap_or_default()
    }
}

/// Whether enough of a log is large values for it to be kept as a blob file. `memtables` are all that go with it.
pub(crate) fn is_worth_keeping<'a>(memtables: impl Iterator<Item = &'a Memtable>) -> bool {
    let uses: Vec<_> = memtables.flat_map(|memtable| memtable.logs.lock().clone()).collect();
    let large: u64 = uses.iter().map(|it| it.1).sum();
    uses.iter().all(|(log, _)| large as f64 >= (1.0 - DEAD_AFTERWARDS) * log.size() as f64)
}

/// What a flush does with a memtable's large values. They leave their log if it is not to be
/// kept, or if a few of them show that they compress.
pub(crate) fn for_flush(
    storage: &Storage,
    memtable: &Memtable,
    compression: Compression,
    keeps_log: bool,
) -> Relocation {
    /// How many are tried.
    const TRIALS: usize = 16;
    let files: BTreeSet<u64> = memtable.logs.lock().iter().map(|(log, _)| log.number).collect();
    if files.is_empty() || !keeps_log {
        return Relocation { files, compresses: true, source: None };
    }
    let blobs: Vec<_> = memtable.history().filter_map(|entry| entry.blob()).collect();
    let (mut framer, mut bytes, mut saved) = (Framer::default(), 0, 0);
    for &blob in blobs
        .iter()
        .step_by(blobs.len().div_ceil(TRIALS).max(1))
        .filter(|_| compression != Compression::None)
    {
        let trial = blob::read_middle(storage, blob, 16 << 10).unwrap_or_default();
        let packed =
            BlobWriter::pack(&mut framer, &trial, compression).map_or(trial.len(), |it| it.len());
        bytes += u64::from(blob.len);
        saved += u64::from(blob.len) * (trial.len() - packed) as u64 / trial.len().max(1) as u64;
    }
    if saved > bytes / 4 {
        Relocation { files, compresses: true, source: None }
    } else {
        Relocation::default()
    }
}
