//! What the manifest keeps of each table so that dead data can be found without reading any.
//!
//! A table's *samples* are a few of its entries, drawn so that each byte has the same chance. Its
//! *covers* are those samples of older tables whose keys it holds too. So the manifest alone says
//! which samples have been overwritten, deleted or have expired, and each stands for its share of
//! its table.
//!
//! The draw is priority sampling (Duffield, Lund and Thorup, JACM 2007) by the key's hash. It
//! always takes an entry that is a large part of its table, and it mostly takes the same keys
//! again when a table is rewritten, so that newer tables' covers stay good.

use bytes::Bytes;

use crate::base::codec::{Damage, Decoder, put_bytes, put_varint, put_varints};
use crate::base::entry::{Entry, Kind, Millis, SeqNo};
use crate::base::hash::{remix, scale};
use crate::base::keys::shared_prefix_len;
use crate::table::meta::TableMeta;

const SAMPLES: usize = 32;
/// How much is kept of a key, after the prefix that all its table's keys share.
const KEY_BYTES: usize = 16;
/// About what an entry takes in a table, apart from its key and value.
const ENTRY_OVERHEAD: u64 = 4;

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub hash: u64,
    /// The start of its key. That is enough to tell, nearly always, which ranges hold it.
    pub key: Vec<u8>,
    pub is_tombstone: bool,
    pub seq: SeqNo,
    pub expires: Millis,
    /// The write that had replaced it when the table was made, or `SeqNo::MAX`.
    pub replaced_at: SeqNo,
    /// How many bytes of the table and its blob files it stands for.
    pub bytes: u64,
}

fn shared_prefix(meta: &TableMeta) -> &[u8] {
    let span = &meta.stats.span;
    &span.start[..shared_prefix_len(&span.start, span.stored_end())]
}

/// Those of a table's samples that lie in its span. `None` if it is from format version 1, and has none.
pub(super) fn samples(meta: &TableMeta) -> Option<Vec<Sample>> {
    let sample = |input: &mut Decoder| -> Result<Sample, Damage> {
        Ok(Sample {
            hash: input.u64()?,
            key: [shared_prefix(meta), input.bytes()?].concat(),
            is_tombstone: input.byte()? == 1,
            seq: input.varint()?.max(meta.seq_floor),
            expires: input.varint()?.wrapping_sub(1),
            replaced_at: input.varint()?.wrapping_sub(1),
            bytes: input.count()?,
        })
    };
    let input = &mut Decoder(&meta.samples);
    let count = input.number().ok().filter(|&count| count <= SAMPLES)?;
    let mut samples: Vec<_> = (0..count).map(|_| sample(input).ok()).collect::<Option<_>>()?;
    samples.retain(|sample| !meta.is_piece() || meta.span.contains(&sample.key));
    Some(samples)
}

pub(super) fn covers(meta: &TableMeta) -> impl Iterator<Item = u64> {
    meta.covers.as_chunks().0.iter().copied().map(u64::from_le_bytes)
}

/// The hashes of the samples of some tables.
#[derive(Default)]
pub(crate) struct OlderSamples {
    sorted: Vec<u64>,
    /// A bit for each, which rules out nearly every other hash in one load.
    bits: Vec<u64>,
}

impl OlderSamples {
    pub fn of<'a>(tables: impl Iterator<Item = &'a TableMeta>) -> Self {
        let mut sorted: Vec<u64> = tables.filter_map(samples).flatten().map(|it| it.hash).collect();
        sorted.sort_unstable();
        let mut bits = vec![0; sorted.len()];
        for &hash in &sorted {
            bits[Self::word_of(hash, sorted.len())] |= 1 << (hash % 64);
        }
        Self { sorted, bits }
    }

    /// Sampled hashes tend to be small, so their high bits will not do.
    #[inline(always)]
    fn word_of(hash: u64, words: usize) -> usize {
        scale(hash << 26, words)
    }

    #[inline(always)]
    fn has(&self, hash: u64) -> bool {
        self.bits
            .get(Self::word_of(hash, self.bits.len()))
            .is_some_and(|word| word >> (hash % 64) & 1 == 1)
            && self.sorted.binary_search(&hash).is_ok()
    }
}

/// Draws the samples and finds the covers of a table while it is being written.
#[derive(Default)]
pub(super) struct Sampler {
    /// Each with its priority, and its bytes in the table and in a blob file.
    drawn: Vec<(f64, [u64; 2], Sample)>,
    /// The highest priority that was not drawn.
    threshold: f64,
    raw_bytes: u64,
    last_seq: SeqNo,
    covers: Vec<u8>,
}

impl Sampler {
    /// Takes the table's entries in order. `hash` is that of the key.
    #[inline]
    pub fn add(&mut self, entry: &Entry, hash: u64, is_new_key: bool, older: &OlderSamples) {
        if is_new_key && older.has(hash) {
            self.covers.extend(hash.to_le_bytes());
        }
        let newer = std::mem::replace(&mut self.last_seq, entry.seq);
        let in_table = (entry.key.len() + entry.value.len()) as u64 + ENTRY_OVERHEAD;
        let in_blob = entry.blob().map_or(0, |blob| blob.stored_len.into());
        self.raw_bytes += in_table;
        let luck = ((if is_new_key { hash } else { remix(hash, entry.seq) } >> 11) + 1) as f64
            / (1u64 << 53) as f64;
        let weight = (in_table + in_blob) as f64;
        if weight > self.threshold * luck {
            self.draw(
                entry,
                hash,
                if is_new_key { SeqNo::MAX } else { newer },
                weight / luck,
                [in_table, in_blob],
            );
        }
    }

    #[inline(never)]
    fn draw(
        &mut self,
        entry: &Entry,
        hash: u64,
        replaced_at: SeqNo,
        priority: f64,
        bytes: [u64; 2],
    ) {
        let Entry { seq, expires, .. } = *entry;
        let is_tombstone = entry.kind == Kind::Tombstone;
        let sample = Sample {
            hash,
            key: entry.key.to_vec(),
            is_tombstone,
            seq,
            expires,
            replaced_at,
            bytes: 0,
        };
        self.drawn
            .insert(self.drawn.partition_point(|it| it.0 > priority), (priority, bytes, sample));
        if self.drawn.len() > SAMPLES {
            self.threshold = self.drawn.pop().map_or(0.0, |it| it.0);
        }
    }

    /// Puts the result into `meta`. `replaced_at` says if a newer layer has a write to a key.
    pub fn finish(self, meta: &mut TableMeta, replaced_at: impl Fn(&[u8]) -> Option<SeqNo>) {
        let shrinkage = meta.size as f64 / self.raw_bytes.max(1) as f64;
        let estimate = |&[in_table, in_blob]: &[u64; 2]| {
            let times = (self.threshold / (in_table + in_blob) as f64).max(1.0);
            times * (in_table as f64 * shrinkage + in_blob as f64)
        };
        let scale = (meta.size + meta.blob_bytes()) as f64
            / self.drawn.iter().map(|it| estimate(&it.1)).sum::<f64>();
        let mut out = Vec::new();
        put_varint(&mut out, self.drawn.len() as u64);
        for (_, bytes, sample) in &self.drawn {
            let tail = sample.key.get(shared_prefix(meta).len()..).unwrap_or_default();
            out.extend(sample.hash.to_le_bytes());
            put_bytes(&mut out, &tail[..tail.len().min(KEY_BYTES)]);
            out.push(sample.is_tombstone.into());
            let replaced_at =
                sample.replaced_at.min(replaced_at(&sample.key).unwrap_or(SeqNo::MAX));
            let bytes = (estimate(bytes) * scale) as u64;
            put_varints(
                &mut out,
                [sample.seq, sample.expires.wrapping_add(1), replaced_at.wrapping_add(1), bytes],
            );
        }
        (meta.samples, meta.covers) =
            (Bytes::copy_from_slice(&out), Bytes::copy_from_slice(&self.covers));
    }
}
