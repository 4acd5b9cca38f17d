//! Compresses and writes a table's data blocks, with a dictionary if one pays.
//!
//! The first blocks are held back as a sample. Evenly spaced pieces of them make the dictionary,
//! which is nearly as good as a trained one and costs nothing to choose. It is then tried on blocks
//! that gave no piece. Packing with it is slower, so a table that will soon be merged gets none.

use super::footer::Section;
use super::output::Output;
use crate::base::dictionary::Dictionary;
use crate::base::error::Result;
use crate::base::frame::Framer;
use crate::base::options::Compression;
use crate::base::zstd;
use crate::env::storage::Storage;

const SAMPLE_BLOCKS: usize = 256;
const SAMPLE_PER_DICTIONARY: usize = 16;
const PIECE_LEN: usize = 256;
/// One block in so many is kept for the trial.
const TRIAL_STRIDE: usize = 8;
/// A dictionary must save one byte in so many.
const LEAST_SAVING: usize = 20;

pub(super) struct DataWriter {
    compression: Compression,
    framer: Framer,
    sample: Option<Sample>,
    /// As it is stored. Empty if there is none.
    pub dictionary: Vec<u8>,
    /// Of the blocks that have been written.
    pub lens: Vec<u32>,
}

/// The blocks that are held back.
struct Sample {
    bytes: Vec<u8>,
    lens: Vec<usize>,
    limit: usize,
    takes_any_dictionary: bool,
}

impl DataWriter {
    pub fn new(storage: &Storage, compression: Compression, is_at_rest: bool) -> Self {
        let takes_any_dictionary = storage.tuning.keeps_useless_parts;
        let wants_dictionary =
            compression != Compression::None && (is_at_rest || takes_any_dictionary);
        let limit =
            storage.budget.dictionary_sample().min(SAMPLE_BLOCKS * storage.tuning.block_bytes);
        let sample = Sample { bytes: Vec::new(), lens: Vec::new(), limit, takes_any_dictionary };
        Self {
            compression,
            framer: Framer::default(),
            sample: wants_dictionary.then_some(sample),
            dictionary: Vec::new(),
            lens: Vec::new(),
        }
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.sample.as_ref().map_or(0, |sample| sample.bytes.len())
    }

    pub fn add(&mut self, out: &mut Output, raw: &[u8]) -> Result<()> {
        match &mut self.sample {
            Some(sample) if sample.bytes.len() + raw.len() <= sample.limit => {
                sample.bytes.extend_from_slice(raw);
                sample.lens.push(raw.len());
                Ok(())
            }
            _ => self.release(out, false).and_then(|()| self.write(out, raw)),
        }
    }

    pub fn finish(&mut self, out: &mut Output) -> Result<()> {
        self.release(out, true)?;
        out.end(Section::Data);
        Ok(())
    }

    fn write(&mut self, out: &mut Output, raw: &[u8]) -> Result<()> {
        self.lens.push(out.frame_with(&mut self.framer, raw, self.compression)? as u32);
        Ok(())
    }

    /// Decides on the dictionary, and writes it and the blocks that have waited for it.
    fn release(&mut self, out: &mut Output, is_whole_table: bool) -> Result<()> {
        let Some(sample) = self.sample.take() else { return Ok(()) };
        if let Some((dictionary, framer)) = self.choose(&sample, is_whole_table) {
            (self.dictionary, self.framer) =
                (Dictionary::encode(self.compression, &dictionary), framer);
            out.whole(Section::Dictionary, &self.dictionary)?;
        }
        sample.blocks().try_for_each(|(_, raw)| self.write(out, raw))
    }

    fn choose(&mut self, sample: &Sample, is_whole_table: bool) -> Option<(Vec<u8>, Framer)> {
        let mut dictionary = Some(sample.pieces()).filter(|pieces| !pieces.is_empty())?;
        if self.compression == Compression::Zstd {
            let blocks: Vec<_> = sample.blocks().map(|(_, raw)| raw).collect();
            dictionary = zstd::make_dictionary(&dictionary, &blocks);
        }
        let mut framer = Framer::with_dictionary(self.compression, &dictionary)?;
        let trial_len = |framer: &mut Framer| {
            let mut frames = Vec::new();
            for (_, raw) in sample.blocks().filter(|&(is_for_trial, _)| is_for_trial) {
                framer.append(raw, self.compression, 0, &mut frames);
            }
            frames.len()
        };
        let (without, with) = (trial_len(&mut self.framer), trial_len(&mut framer));
        // It is stored twice. In a table that goes on, that soon counts for little.
        let cost = if is_whole_table { 2 * dictionary.len() / TRIAL_STRIDE } else { 0 };
        let pays = with + cost + without / LEAST_SAVING < without;
        (pays || sample.takes_any_dictionary).then_some((dictionary, framer))
    }
}

impl Sample {
    /// Each block, and whether it is kept for the trial.
    fn blocks(&self) -> impl Iterator<Item = (bool, &[u8])> {
        let mut rest = &self.bytes[..];
        (1..)
            .zip(&self.lens)
            .filter_map(move |(nth, &len)| Some((nth % TRIAL_STRIDE == 0, rest.split_off(..len)?)))
    }

    fn pieces(&self) -> Vec<u8> {
        let stride = PIECE_LEN * SAMPLE_PER_DICTIONARY * (TRIAL_STRIDE - 1) / TRIAL_STRIDE;
        let (mut pieces, mut next) = (Vec::new(), 0);
        for (_, raw) in self.blocks().filter(|&(is_for_trial, _)| !is_for_trial) {
            while let Some(rest) = raw.get(next..) {
                pieces.extend_from_slice(&rest[..rest.len().min(PIECE_LEN)]);
                next += stride;
            }
            next -= raw.len();
        }
        pieces
    }
}
