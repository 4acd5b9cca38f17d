//! Counts distinct keys.

use datasketches::common::NumStdDev;
use datasketches::hash::value::raw_bytes;
use datasketches::hll::{HllSketch, HllType, HllUnion};

use super::bounds::Estimate;
use crate::envelope::Envelope;
use crate::error::{Error, Result};
use crate::hash::key_hash;

/// 16,384 registers, for a standard error of 0.8%.
const LG_REGISTERS: u8 = 14;
const MAX_RANK: u8 = 63;
const ENVELOPE: Envelope =
    Envelope { magic: *b"SVHL", what: "HyperLogLog sketch", max_len: 1 << 17 };

/// Counts distinct keys to within 1.6% in 16 KiB, however many there are.
///
/// ```
/// use sievedb::sketch::HyperLogLog;
///
/// let (mut monday, mut tuesday) = (HyperLogLog::new(), HyperLogLog::new());
/// monday.insert("ada");
/// monday.insert("bo");
/// tuesday.insert("ada");
///
/// monday.union(&tuesday);
/// assert_eq!(monday.estimate().value, 2);
/// ```
#[derive(Clone, Debug)]
pub struct HyperLogLog(HllSketch);

impl HyperLogLog {
    /// A sketch of no keys.
    pub fn new() -> Self {
        Self(HllSketch::new(LG_REGISTERS, HllType::Hll8).expect("the size is allowed"))
    }

    /// Counts `key`, unless it was counted before.
    pub fn insert(&mut self, key: impl AsRef<[u8]>) {
        self.insert_hash(key_hash(key.as_ref()));
    }

    /// Counts the keys of `other` too. A key in both is counted once.
    pub fn union(&mut self, other: &Self) {
        self.0 = unite([&*self, other]).to_sketch(HllType::Hll8);
    }

    /// How many distinct keys were inserted.
    pub fn estimate(&self) -> Estimate {
        let sketch = &self.0;
        let (low, high) = (sketch.lower_bound(NumStdDev::Two), sketch.upper_bound(NumStdDev::Two));
        Estimate::rounded(low, sketch.estimate(), high)
    }

    /// The sketch as checksummed bytes, about 8 KiB at most.
    pub fn to_bytes(&self) -> Vec<u8> {
        ENVELOPE.seal(&self.encode())
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote. Anything else is
    /// [`Malformed`](Error::Malformed).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(&ENVELOPE.open(bytes)?).ok_or_else(|| Error::Malformed {
            what: ENVELOPE.what,
            why: "its registers make no sense".into(),
        })
    }

    pub(crate) fn insert_hash(&mut self, hash: u64) {
        self.0.update(raw_bytes::from_slice(&hash.to_le_bytes()));
    }

    /// The bare sketch, at four bits a register.
    pub(crate) fn encode(&self) -> Vec<u8> {
        unite([self]).serialize(HllType::Hll4)
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let sketch = Self(HllSketch::deserialize(bytes).ok()?);
        // The library adds byte 6 to each four-bit register without checking that the sum is a
        // possible rank, and trusts its cached counts until they are made anew for 8-bit registers.
        let sound = sketch.0.lg_config_k() == LG_REGISTERS
            && sketch.0.target_type() == HllType::Hll4
            && bytes[6] <= MAX_RANK - 15;
        sound.then(|| Self(unite([&sketch]).to_sketch(HllType::Hll8)))
    }
}

impl Default for HyperLogLog {
    fn default() -> Self {
        Self::new()
    }
}

fn unite<const N: usize>(sketches: [&HyperLogLog; N]) -> HllUnion {
    let mut union = HllUnion::new(LG_REGISTERS).expect("the size is allowed");
    sketches.iter().for_each(|sketch| union.update(&sketch.0));
    union
}
