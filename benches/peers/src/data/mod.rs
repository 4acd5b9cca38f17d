//! The records: keys derived from a number, values derived from their key.
//!
//! Keys are numbered by *slot*. Record `i` takes slot `2i` and odd slots are never written, so
//! absent keys are drawn like present ones and lie between them. A value follows from the last
//! eight bytes of its key and a version, so that any entry can be checked without a look-up.

mod keys;
mod records;
mod text;
mod values;

pub use self::keys::{GROUP, Keys, PREFIX_LEN};
pub use self::records::Records;
use self::text::text;
pub use self::values::Values;
use self::values::{halves, is_halves};
use crate::random::{GOLDEN, mix};

pub fn present(index: u64) -> u64 {
    2 * index
}

pub fn absent(index: u64) -> u64 {
    2 * index + 1
}

/// The part of a key that tells it from all others.
#[inline]
pub fn tail(key: &[u8]) -> u64 {
    u64::from_le_bytes(*key.last_chunk().expect("every key has eight bytes"))
}

#[inline]
fn seed(key: &[u8], version: u8) -> u64 {
    mix(tail(key) ^ u64::from(version).wrapping_mul(GOLDEN))
}

/// A kind of record, and how many of them a store is loaded with.
pub struct Data {
    pub keys: Keys,
    pub values: Values,
    pub len: u64,
}

impl Data {
    pub fn random(len: u64) -> Self {
        Self { keys: Keys::Random, values: Values::Halves, len }
    }

    pub fn sequential(len: u64) -> Self {
        Self { keys: Keys::Ascending, values: Values::Halves, len }
    }

    pub fn paths(len: u64) -> Self {
        Self { keys: Keys::paths(), values: Values::Text(text(Values::SPREAD + 400)), len }
    }

    /// Makes the slot's key in `buffer`.
    #[inline]
    pub fn key<'a>(&self, slot: u64, buffer: &'a mut Scratch) -> &'a [u8] {
        buffer.key.clear();
        self.keys.push(slot, &mut buffer.key);
        &buffer.key
    }

    /// Makes the key and the value of record `index` in `buffer`.
    #[inline]
    pub fn record<'a>(&'a self, index: u64, version: u8, buffer: &'a mut Scratch) -> Pair<'a> {
        let seed = seed(self.key(present(index), buffer), version);
        let value = self.values.pooled(seed).unwrap_or_else(|| {
            buffer.value = halves(seed);
            &buffer.value
        });
        (&buffer.key, value)
    }

    /// Panics unless `found` is this version of the key's value, or both are `None`.
    #[inline]
    pub fn check(&self, key: &[u8], version: Option<u8>, found: Option<&[u8]>) {
        let right = match (version, found) {
            (Some(version), Some(value)) => {
                let seed = seed(key, version);
                self.values.pooled(seed).map_or_else(|| is_halves(seed, value), |own| own == value)
            }
            (version, found) => version.is_none() && found.is_none(),
        };
        if !right {
            wrong_answer(key, version, found);
        }
    }

    /// The mean size of a key and its value.
    pub fn record_bytes(&self) -> f64 {
        let (mut buffer, sample) = (Scratch::default(), self.len.min(20_000));
        let sizes = (0..sample).map(|index| {
            let (key, value) = self.record(index, 0, &mut buffer);
            key.len() + value.len()
        });
        sizes.sum::<usize>() as f64 / sample as f64
    }

    /// The records' indexes in the order of their keys.
    pub fn sorted(&self) -> Vec<u64> {
        let mut heads: Vec<_> = (0..self.len).map(|i| (self.keys.head(present(i)), i)).collect();
        let tail = |index| self.keys.rest(present(index));
        heads.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| tail(a.1).cmp(&tail(b.1))));
        heads.into_iter().map(|(_, index)| index).collect()
    }
}

#[cold]
fn wrong_answer(key: &[u8], version: Option<u8>, found: Option<&[u8]>) -> ! {
    let found = found.map(|value| value[..value.len().min(100)].escape_ascii().to_string());
    panic!("wrong answer for {}: wanted version {version:?}, got {found:?}", key.escape_ascii());
}

pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Room for one record.
pub struct Scratch {
    key: Vec<u8>,
    value: [u8; 100],
}

impl Default for Scratch {
    fn default() -> Self {
        Self { key: Vec::new(), value: [0; 100] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shapes() -> Vec<Data> {
        let grouped = [Keys::Grouped, Keys::RandomIds, Keys::DenseIds]
            .map(|keys| Data { keys, ..Data::random(5_000) });
        let large = Data { values: Values::large(128, 3), ..Data::random(5_000) };
        [Data::random(5_000), Data::sequential(5_000), Data::paths(5_000), large]
            .into_iter()
            .chain(grouped)
            .collect()
    }

    #[test]
    fn sorted_indexes_give_ascending_keys() {
        for data in shapes() {
            let mut records = Records::default();
            assert!(records.refill(&data, data.sorted()).iter().is_sorted_by(|a, b| a.0 < b.0));
        }
    }

    #[test]
    fn the_check_refuses_every_other_answer() {
        for data in shapes() {
            let mut buffer = Scratch::default();
            let (key, value) = data.record(7, 1, &mut buffer);
            let passes = |version, found: Option<&[u8]>| {
                std::panic::catch_unwind(|| data.check(key, version, found)).is_ok()
            };
            assert!(passes(Some(1), Some(value)));
            assert!(!passes(Some(0), Some(value)));
            assert!(!passes(None, Some(value)));
            assert!(!passes(Some(1), None));
            assert!(!passes(Some(1), Some(&value[1..])));
            for place in 0..value.len() {
                let mut damaged = value.to_vec();
                damaged[place] ^= 1;
                assert!(!passes(Some(1), Some(&damaged)));
            }
        }
    }
}
