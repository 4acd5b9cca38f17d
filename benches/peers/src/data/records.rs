//! Records that are made ahead of a timed batch.

use super::{Data, Pair, Scratch};

/// Many records, end to end in one reusable buffer.
#[derive(Default)]
pub struct Records {
    bytes: Vec<u8>,
    /// Where each record starts, its value starts, and it ends.
    bounds: Vec<[usize; 3]>,
}

impl Records {
    pub fn refill(&mut self, data: &Data, indexes: impl IntoIterator<Item = u64>) -> &Self {
        self.bytes.clear();
        self.bounds.clear();
        let mut buffer = Scratch::default();
        for index in indexes {
            let (key, value) = data.record(index, 0, &mut buffer);
            self.push(key, value);
        }
        self
    }

    pub fn push(&mut self, key: &[u8], value: &[u8]) {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(value);
        self.bounds.push([start, start + key.len(), self.bytes.len()]);
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Pair<'_>> {
        self.bounds
            .iter()
            .map(|&[key, value, end]| (&self.bytes[key..value], &self.bytes[value..end]))
    }
}

impl<'a> FromIterator<Pair<'a>> for Records {
    fn from_iter<I: IntoIterator<Item = Pair<'a>>>(pairs: I) -> Self {
        let mut records = Self::default();
        pairs.into_iter().for_each(|(key, value)| records.push(key, value));
        records
    }
}
