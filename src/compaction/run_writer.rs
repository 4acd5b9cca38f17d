//! Cuts a stream of sorted entries into tables, and puts large values into blob files.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;

use super::Sizes;
use super::samples::{OlderSamples, Sampler};
use crate::base::entry::{BlobRef, Entry, Kind, SeqNo};
use crate::base::error::{Error, Result};
use crate::base::keys::Span;
use crate::base::range_deletes::RangeTombstone;
use crate::blob::{self, BlobWriter};
use crate::env::storage::Storage;
use crate::table::meta::{BlobUse, TableMeta};
use crate::table::{Table, TableBuilder, TablePlan};

/// Finds a write to a key in the layers above those that are merged.
pub(crate) type NewerWrites = Box<dyn Fn(&[u8]) -> Option<SeqNo> + Send + Sync>;

/// What new tables need to know of the store around them.
#[derive(Default)]
pub(crate) struct Surroundings {
    /// Sorted by start. Each table gets the parts that fall in its share of the keys.
    pub range_tombstones: Vec<RangeTombstone>,
    pub older: OlderSamples,
    pub newer: Option<NewerWrites>,
    pub relocation: Relocation,
}

/// Which large values are to move to new blob files.
#[derive(Clone, Default)]
pub(crate) struct Relocation {
    /// Those that are in these files.
    pub files: BTreeSet<u64>,
    /// Whether to try compressing them. It is tried once, as they leave their log.
    pub compresses: bool,
    /// The store that has the files, if it is not the one that is written to.
    pub source: Option<Arc<Storage>>,
}

/// If it is dropped unfinished, its files are discarded.
pub(crate) struct RunWriter {
    storage: Arc<Storage>,
    plan: TablePlan,
    pub sizes: Sizes,
    around: Arc<Surroundings>,
    /// The keys that no finished table answers for.
    rest: Span,
    builder: Option<TableBuilder>,
    sampler: Sampler,
    /// How many bytes of each blob file the table in hand refers to.
    blob_bytes: BTreeMap<u64, u64>,
    blobs: BlobWriter,
    finished: Vec<(Table, TableMeta)>,
}

impl RunWriter {
    pub fn new(
        storage: &Arc<Storage>,
        plan: TablePlan,
        span: Span,
        around: Arc<Surroundings>,
    ) -> Self {
        let (sizes, (builder, sampler, blob_bytes, finished)) =
            (Sizes::of(storage), Default::default());
        let blobs = BlobWriter::new(storage, sizes.blob_file_bytes);
        Self {
            storage: storage.clone(),
            plan,
            sizes,
            around,
            rest: span,
            builder,
            sampler,
            blob_bytes,
            blobs,
            finished,
        }
    }

    #[inline]
    pub fn last_key(&self) -> Option<&[u8]> {
        self.builder.as_ref()?.last_key()
    }

    #[inline]
    pub fn add(&mut self, entry: &Entry) -> Result<()> {
        if let Some(builder) = &self.builder
            && (builder.size() >= self.sizes.table_bytes
                || builder.keys() as u64 >= self.sizes.table_keys
                || builder.is_full())
            && builder.last_key() != Some(entry.key)
        {
            let next = Bytes::copy_from_slice(entry.key);
            let start = std::mem::replace(&mut self.rest.start, next.clone());
            self.cut(&Span { start, end: Some(next) })?;
        }
        if entry.kind == Kind::BlobRef || entry.value.len() >= self.storage.tuning.blob_threshold {
            return self.add_large(entry);
        }
        self.add_to_table(entry)
    }

    #[inline(always)]
    fn add_to_table(&mut self, entry: &Entry) -> Result<()> {
        let builder = match &mut self.builder {
            Some(builder) => builder,
            None => self.builder.insert(TableBuilder::create(&self.storage, self.plan)?),
        };
        let keys = builder.keys();
        builder.add(entry)?;
        self.sampler.add(entry, builder.last_hash(), builder.keys() > keys, &self.around.older);
        Ok(())
    }

    #[inline(never)]
    fn add_large(&mut self, entry: &Entry) -> Result<()> {
        let blob = match entry.blob() {
            Some(blob) if self.around.relocation.files.contains(&blob.file) => {
                self.relocate(blob)?
            }
            Some(blob) => blob,
            None if entry.kind == Kind::Value => {
                self.blobs.add(entry.value, self.plan.settings.compression)?
            }
            None => return self.add_to_table(entry),
        };
        *self.blob_bytes.entry(blob.file).or_default() += u64::from(blob.stored_len).max(1);
        let mut reference = Vec::new();
        blob.encode(&mut reference);
        self.add_to_table(&Entry { kind: Kind::BlobRef, value: &reference, ..*entry })
    }

    fn relocate(&mut self, blob: BlobRef) -> Result<BlobRef> {
        match blob::read_stored(
            self.around.relocation.source.as_ref().unwrap_or(&self.storage),
            blob,
        ) {
            Ok(value) if self.around.relocation.compresses && blob.stored_len == blob.len => {
                self.blobs.add(&value, self.plan.settings.compression)
            }
            Ok(stored) => self.blobs.add_stored(&stored, blob.len, blob.crc),
            // Damage costs only its own values, which stay where they are. A copy has no such place.
            Err(Error::Corrupt { .. }) if self.around.relocation.source.is_none() => Ok(blob),
            Err(error) => Err(error),
        }
    }

    /// The files are synced, but their names in the directory are not.
    pub fn finish(mut self) -> Result<Vec<Table>> {
        self.cut(&self.rest.clone())?;
        self.blobs.end_file()?;
        let complete = |(table, mut meta): (Table, TableMeta)| {
            meta.blobs.retain_mut(|it| {
                self.storage.held(it.file).inspect(|file| it.file_size = file.size()).is_some()
            });
            table.described_by(meta)
        };
        Ok(self.finished.into_iter().map(complete).collect())
    }

    fn cut(&mut self, share: &Span) -> Result<()> {
        let begun =
            self.around.range_tombstones.iter().take_while(|it| share.ends_after(&it.span.start));
        let within = begun.filter(|it| it.span.overlaps(share));
        let clipped: Vec<_> = within
            .map(|it| RangeTombstone { span: it.span.intersection(share), seq: it.seq })
            .collect();
        let builder = match self.builder.take() {
            Some(builder) => builder,
            None if clipped.is_empty() => return Ok(()),
            None => TableBuilder::create(&self.storage, self.plan)?,
        };
        let table = builder.finish(&clipped)?;
        let blobs = std::mem::take(&mut self.blob_bytes).into_iter().map(|(file, bytes)| BlobUse {
            file,
            file_size: 0,
            bytes,
        });
        let mut meta = TableMeta { blobs: blobs.collect(), ..table.meta.clone() };
        std::mem::take(&mut self.sampler).finish(&mut meta, |key| self.around.newer.as_ref()?(key));
        self.finished.push((table, meta));

        let total = |of: fn(&TableMeta) -> u64| self.finished.iter().map(|it| of(&it.1)).sum();
        self.plan.keyspace_keys = self.plan.keyspace_keys.max(total(|meta| meta.stats.keys));
        let grown = Sizes::after_adding(&self.storage, total(|meta| meta.size));
        self.sizes.table_bytes = self.sizes.table_bytes.max(grown.table_bytes);
        Ok(())
    }
}
