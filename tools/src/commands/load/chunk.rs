//! Rows packed together, to be stored as one batch.

use std::time::SystemTime;

use crate::input::Row;
use crate::settings::Settings;

/// A chunk is full at either limit.
const MAX_ROWS: usize = 4096;
pub const MAX_BYTES: usize = 1 << 20;

/// Consecutive rows of one keyspace.
pub struct Stretch {
    pub keyspace: Option<String>,
    /// The settings that an export declares for the keyspace.
    pub settings: Option<Settings>,
}

pub struct Entry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub expires: Option<SystemTime>,
    pub line: u64,
    /// Its place in [`Chunk::stretches`].
    pub stretch: usize,
}

struct Packed {
    /// Where the key starts, the value starts and the value ends.
    bounds: [usize; 3],
    expires: Option<SystemTime>,
    line: u64,
    stretch: usize,
}

pub struct Chunk {
    bytes: Vec<u8>,
    rows: Vec<Packed>,
    pub stretches: Vec<Stretch>,
}

impl Chunk {
    pub fn new() -> Self {
        Self { bytes: Vec::with_capacity(MAX_BYTES), rows: Vec::new(), stretches: Vec::new() }
    }

    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        self.rows.iter().map(|&Packed { bounds: [key, value, end], expires, line, stretch }| {
            let (key, value) = (&self.bytes[key..value], &self.bytes[value..end]);
            Entry { key, value, expires, line, stretch }
        })
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows.len().max(self.stretches.len()) >= MAX_ROWS || self.bytes.len() >= MAX_BYTES
    }

    pub fn push(&mut self, row: &Row, line: u64) {
        let goes_on = self.stretches.last().is_some_and(|last| last.keyspace == row.keyspace);
        if !goes_on || row.settings.is_some() {
            self.stretches.push(Stretch { keyspace: row.keyspace.clone(), settings: row.settings });
        }
        if row.settings.is_none() {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(&row.key);
            self.bytes.extend_from_slice(&row.value);
            let bounds = [start, start + row.key.len(), self.bytes.len()];
            let stretch = self.stretches.len() - 1;
            self.rows.push(Packed { bounds, expires: row.expires, line, stretch });
        }
    }
}
