//! Copies what is readable of a store into a new one.
//!
//! The layers are replayed as ordinary writes, from the oldest table to the newest log. So
//! newer versions and deletions win as they did before, and filters and indexes are new.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::guess::recovered_name;
use super::log::{LogFile, LogItem};
use super::store::Store;
use super::table::{TableFile, note_once, noting};
use super::vocabulary::KeySpan;
use crate::api::{Batch, Db, Keyspace};
use crate::base::entry::{Entry, Kind, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::keys::{Span, equal, successor};
use crate::base::options::Durability;
use crate::base::range_deletes::{RangeDeletes, RangeTombstone};
use crate::base::record::KeyspaceId;
use crate::blob;
use crate::engine::updates::written_by;
use crate::env::fs::{Dir, Name};
use crate::table::Table;
use crate::version::Run;
use crate::wal::LogReader;

const BATCH_LEN: usize = 1 << 20;

/// What a repair saved, and what it could not.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Repair {
    /// The entries copied, counting deletions and versions that later ones replaced.
    pub entries: u64,
    /// All that was found damaged, whether or not it lost anything.
    pub damage: Vec<Error>,
    /// Keys outside these spans are exactly as they were.
    pub losses: Vec<Loss>,
    /// Whether the manifest was past reading. Nothing else lists the store's files, so one that is
    /// gone cannot be noticed, and `losses` has a span of all keys.
    pub lacks_manifest: bool,
    /// Whether keyspaces' names and settings may be wrong, as the manifest failed its checks.
    pub doubts_settings: bool,
    /// The new names of the keyspaces whose own were lost.
    pub renamed: Vec<String>,
}

/// A span of keys, some writes to which are lost.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Loss {
    /// `None` if it could be any, as for a damaged log.
    pub keyspace: Option<String>,
    /// Keys here may be missing.
    pub span: KeySpan,
    /// Whether they may also have gone back to an older value, or be back after deletion.
    pub may_be_older: bool,
}

impl Loss {
    fn anywhere() -> Self {
        Self { keyspace: None, span: KeySpan::of(&Span::ALL), may_be_older: true }
    }
}

/// Makes a store in `new_dir`, which must be new or empty, of all that is readable in the
/// store in `dir`, which is not changed.
///
/// If the manifest is past reading, keyspaces other than the default one lose their names
/// and settings, and are called `recovered-1` and so on. `progress` is told how many bytes
/// of tables are done, and of how many.
pub fn repair(
    dir: impl AsRef<Path>,
    new_dir: impl AsRef<Path>,
    progress: impl Fn(u64, u64),
) -> Result<Repair> {
    let store = Store::open(dir)?;
    let source = &store.storage.dir;
    if std::path::absolute(&new_dir).is_ok_and(|target| target.starts_with(&source.path)) {
        return Err(Error::InvalidArgument("the new store cannot be inside the old one".into()));
    }
    let target = Dir::create(&source.fs, new_dir.as_ref(), Some(source))?;
    target.check_empty()?;
    let db = Db::builder(&target.path).durability(Durability::Buffered).open()?;
    let repair = Repair {
        damage: Vec::from_iter(store.damage().cloned()),
        losses: Vec::from_iter(store.is_guessed.then(Loss::anywhere)),
        lacks_manifest: store.is_guessed,
        doubts_settings: store.damage().is_some(),
        ..Repair::default()
    };
    let (keyspaces, lost_values) = Default::default();
    let mut copier =
        Copier { store: &store, batch: db.batch(), db, keyspaces, lost_values, repair };

    let (mut done, total) = (0, store.manifest.tables().map(|table| table.size).sum());
    for (&id, listed) in &store.manifest.keyspaces {
        let keyspace = copier.db.keyspace_with(&listed.name, listed.options)?;
        if store.is_guessed && keyspace.name() == recovered_name(id) {
            copier.repair.renamed.push(recovered_name(id));
        }
        let runs = store.runs(listed);
        for (at, run) in runs.iter().enumerate().rev() {
            for table in &run.tables {
                let lost = copier.copy_table(&keyspace, table)?;
                copier.note_losses(&keyspace, table, lost, &runs[at + 1..]);
                done += table.meta.size;
                progress(done, total);
            }
        }
        copier.keyspaces.insert(id, keyspace);
    }
    copier.copy_logs()?;

    let Copier { db, batch, mut repair, keyspaces, lost_values, .. } = copier;
    repair.losses.extend(lost_values.into_keys().map(|(id, key)| Loss {
        keyspace: keyspaces.values().find(|it| it.state.id == id).map(|it| it.name().into()),
        span: KeySpan::of(&Span::written_by(&Entry::tombstone(&key))),
        may_be_older: false,
    }));
    batch.commit()?;
    db.compact()?;
    db.close().map(|()| repair)
}

struct Copier<'a> {
    store: &'a Store,
    db: Db,
    batch: Batch,
    keyspaces: BTreeMap<KeyspaceId, Keyspace>,
    /// The keys whose newest value so far could not be read from its blob file.
    lost_values: BTreeMap<(KeyspaceId, Bytes), ()>,
    repair: Repair,
}

/// What could not be read of a table.
#[derive(Default)]
struct Lost {
    entries: Vec<Span>,
    range_tombstones: bool,
}

impl Copier<'_> {
    fn write(&mut self, keyspace: &Keyspace, entry: Entry) -> Result<()> {
        if self.batch.size() >= BATCH_LEN {
            std::mem::replace(&mut self.batch, self.db.batch()).commit()?;
        }
        // The new store knows nothing of what the clock has shown the old one.
        if entry.kind.is_value() && !self.store.now.is_live(&entry) {
            return self.write(keyspace, Entry::tombstone(entry.key));
        }
        if entry.kind == Kind::BlobRef {
            return self.write_large(keyspace, entry);
        }
        if !self.lost_values.is_empty() {
            let replaced = written_by(&mut self.lost_values, keyspace.state.id, &entry);
            let replaced: Vec<_> = replaced.map(|(key, ())| key.clone()).collect();
            replaced.iter().for_each(|key| _ = self.lost_values.remove(key));
        }
        self.batch.push(keyspace, Entry { seq: 0, ..entry });
        self.repair.entries += 1;
        Ok(())
    }

    /// A value that cannot be read becomes a deletion, so that no older one takes its place.
    fn write_large(&mut self, keyspace: &Keyspace, entry: Entry) -> Result<()> {
        match blob::read(&self.store.storage, entry.value) {
            Ok(value) => self.write(keyspace, Entry { kind: Kind::Value, value: &value, ..entry }),
            Err(error) => {
                note_once(&mut self.repair.damage, error);
                self.write(keyspace, Entry::tombstone(entry.key))?;
                self.lost_values.insert((keyspace.state.id, Bytes::copy_from_slice(entry.key)), ());
                Ok(())
            }
        }
    }

    /// Opens a table, unless it is gone or another one has taken its name.
    fn open_table(&mut self, listed: &Table) -> Option<TableFile> {
        let file = noting(&mut self.repair.damage, TableFile::open(listed.path()))?;
        self.repair.damage.extend_from_slice(file.damage());

        let other =
            file.disagreement(self.store.id(), &listed.meta).filter(|_| is_described(listed));
        noting(&mut self.repair.damage, other.map_or(Ok(file), Err))
    }

    fn copy_table(&mut self, keyspace: &Keyspace, listed: &Table) -> Result<Lost> {
        let stats = &listed.meta.stats;
        let Some(file) = self.open_table(listed) else {
            return Ok(Lost { entries: vec![listed.span().clone()], range_tombstones: false });
        };
        let tombstones = range_tombstones(&file, stats.range_tombstones);
        let mut lost = Lost { range_tombstones: tombstones.is_none(), ..Lost::default() };
        let deletes = RangeDeletes::new(tombstones.unwrap_or_default());
        // Outside a piece, a merge has already moved on what still holds.
        let piece = if listed.meta.is_piece() { listed.span() } else { &Span::ALL };
        for tombstone in deletes.tombstones.iter().filter(|it| it.span.overlaps(piece)) {
            let within = RangeTombstone { span: tombstone.span.intersection(piece), seq: 0 };
            self.write(keyspace, within.entry())?;
        }

        // A gap runs from after the last key before the damage through the first key after
        // it, whose newest version may have been in the lost block.
        let (mut last_key, mut in_gap, mut entries) = (None::<Vec<u8>>, false, 0);
        let gap_start =
            |last: &Option<Vec<u8>>| last.as_deref().map_or(stats.span.start.clone(), successor);
        let mut blocks = file.blocks();
        while let Some(block) = blocks.next_block() {
            in_gap |= block.damage.is_some();
            self.repair.damage.extend(block.damage);
            entries += block.entries.len() as u64;
            for entry in block.entries {
                if std::mem::take(&mut in_gap) {
                    lost.entries.push(Span {
                        start: gap_start(&last_key),
                        end: Some(successor(entry.key)),
                    });
                }
                if last_key.as_ref().is_some_and(|last| equal(last, entry.key)) {
                    continue;
                }
                entry.key.clone_into(last_key.get_or_insert_default());
                if piece.contains(entry.key)
                    && deletes.newest_covering(entry.key, SeqNo::MAX) <= Some(entry.seq)
                {
                    self.write(keyspace, entry)?;
                }
            }
        }
        // With no footer, the file may have been cut short.
        if in_gap || file.footer.is_none() {
            lost.entries.push(Span { start: gap_start(&last_key), end: stats.span.end.clone() });
        }
        let is_whole = entries == stats.entries && is_described(listed);
        lost.entries.iter_mut().for_each(|span| *span = span.intersection(piece));
        lost.entries.retain(|span| !span.is_empty() && !is_whole);
        Ok(lost)
    }

    fn note_losses(&mut self, keyspace: &Keyspace, table: &Table, lost: Lost, older: &[Arc<Run>]) {
        let stats = &table.meta.stats;
        if self.store.is_guessed && !is_described(table) {
            // Not even its keyspace is known, and the loss of the manifest covers all keys.
            return;
        }
        let is_covered = |span: &Span| older.iter().any(|run| run.overlaps(span));
        let mut note = |span: &Span, may_be_older| {
            let (keyspace, span) = (Some(keyspace.name().into()), KeySpan::of(span));
            self.repair.losses.push(Loss { keyspace, span, may_be_older });
        };
        // Only the manifest says where a piece ends.
        let is_in_doubt = self.store.damage().is_some() && table.meta.is_piece();
        if is_in_doubt || (self.store.is_guessed && is_covered(&stats.span)) {
            return note(&stats.span, true);
        }
        if lost.range_tombstones {
            return note(table.span(), true);
        }
        lost.entries
            .iter()
            .for_each(|span| note(span, is_covered(span) || stats.entries != stats.keys));
    }

    fn copy_logs(&mut self) -> Result<()> {
        let Store { storage, manifest, is_guessed, .. } = self.store;
        let damage_before = self.repair.damage.len();
        for &meta in manifest.logs.values() {
            let mut log = noting(&mut self.repair.damage, self.store.open_log(meta));
            if log.is_none() {
                // A log that is cut short, or has lost its header, may have sound records.
                let file = storage.dir.open_file(Name::Log(meta.number));
                log = file
                    .and_then(|file| {
                        LogReader::assume(file, storage.identity.store_id, meta.number)
                    })
                    .map(LogFile::new)
                    .ok();
            }
            let mut seq = 0;
            while let Some(item) = log.as_mut().and_then(|log| log.next_noting(&mut seq)) {
                match item {
                    LogItem::Batch { writes, .. } => {
                        for (id, entry) in writes {
                            self.copy_write(id, Entry { seq, ..entry })?;
                            seq = seq.saturating_add(1);
                        }
                    }
                    LogItem::Damaged { error, .. } => self.repair.damage.push(error),
                    LogItem::Tail(_) => {}
                }
            }
        }
        if self.repair.damage.len() > damage_before && !is_guessed {
            self.repair.losses.push(Loss::anywhere());
        }
        Ok(())
    }

    fn copy_write(&mut self, id: KeyspaceId, entry: Entry) -> Result<()> {
        if !self.keyspaces.contains_key(&id) && self.store.damage().is_some() {
            self.keyspaces.insert(id, self.db.keyspace(&recovered_name(id))?);
            self.repair.renamed.push(recovered_name(id));
        }
        // A sound manifest that lacks the keyspace has dropped it.
        self.keyspaces.get(&id).cloned().map_or(Ok(()), |keyspace| self.write(&keyspace, entry))
    }
}

/// Whether anything is known of what a table held, from the manifest or from itself.
fn is_described(table: &Table) -> bool {
    table.meta.stats != Default::default()
}

/// A table's range tombstones, of which the manifest counts `count`. `None` if they are lost.
fn range_tombstones(file: &TableFile, count: u64) -> Option<Vec<RangeTombstone>> {
    if file.footer.is_some() || count == 0 {
        return file.range_tombstones.clone().or((count == 0).then(Vec::new));
    }
    let mut blocks = file.blocks();
    while blocks.next_block().is_some() {}
    blocks.find_range_tombstones(count)
}
