//! The reading half of a load: rows in chunks, with the keys that may be repeats picked out.

use anyhow::Result;
use foldhash::HashSet;
use sievedb::filter::{Filter, SplitBlock};

use crate::input::{Input, Row};

/// A chunk becomes one batch. It is full at either limit.
const MAX_ROWS: usize = 4096;
const MAX_BYTES: usize = 1 << 20;

/// The filter of keys seen is sized for this many. More only make it wrong more often.
const EXPECTED_KEYS: u64 = 10_000_000;

/// A row whose key may have come before.
pub struct Suspect {
    pub row: usize,
    pub line: u64,
    /// Whether the key came earlier in this chunk. If not, only the store can tell.
    pub is_certain: bool,
}

#[derive(Default)]
pub struct Chunk {
    bytes: Vec<u8>,
    /// Where each row's key starts, its value starts and its value ends, and its line.
    rows: Vec<([usize; 3], u64)>,
    pub suspects: Vec<Suspect>,
}

impl Chunk {
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn entry(&self, row: usize) -> (&[u8], &[u8]) {
        let [key, value, end] = self.rows[row].0;
        (&self.bytes[key..value], &self.bytes[value..end])
    }

    pub fn last_line(&self) -> Option<u64> {
        self.rows.last().map(|row| row.1)
    }

    /// Reads rows until the chunk is full. Returns false at the input's end.
    fn fill(&mut self, input: &mut Input) -> Result<bool> {
        let mut row = Row::default();
        while self.len() < MAX_ROWS && self.bytes.len() < MAX_BYTES {
            if !input.read(&mut row)? {
                return Ok(false);
            }
            let (key, value) = (self.bytes.len(), self.bytes.len() + row.key.len());
            self.bytes.extend_from_slice(&row.key);
            self.bytes.extend_from_slice(&row.value);
            self.rows.push(([key, value, self.bytes.len()], input.line()));
        }
        Ok(true)
    }

    fn find_suspects(&self, seen: &mut SplitBlock) -> Vec<Suspect> {
        let keys: Vec<_> = (0..self.len()).map(|row| self.entry(row).0).collect();
        let maybe_seen = seen.contains_many(&keys);
        let mut here = HashSet::with_capacity_and_hasher(keys.len(), Default::default());
        let mut suspects = Vec::new();
        for (row, key) in keys.into_iter().enumerate() {
            seen.insert(key);
            let is_certain = !here.insert(key);
            if is_certain || maybe_seen[row] {
                suspects.push(Suspect { row, line: self.rows[row].1, is_certain });
            }
        }
        suspects
    }
}

/// Passes chunks to `accept` until it refuses one. The rows before a bad one are passed on too.
pub fn read_all(mut input: Input, mut accept: impl FnMut(Chunk) -> bool) -> Result<()> {
    let mut seen = SplitBlock::new(EXPECTED_KEYS, 0.01)?;
    loop {
        let mut chunk = Chunk { bytes: Vec::with_capacity(MAX_BYTES), ..Chunk::default() };
        let more = chunk.fill(&mut input);
        chunk.suspects = chunk.find_suspects(&mut seen);
        if !accept(chunk) || !more? {
            return Ok(());
        }
    }
}
