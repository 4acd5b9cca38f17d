//! The shapes of value. Each turns a seed into bytes.

use crate::random::{mix, scale};

pub enum Values {
    /// 100 bytes: 50 random ones, twice.
    Halves,
    /// `len` bytes from somewhere in a pool.
    Slices { pool: Vec<u8>, len: usize },
    /// 20 to 400 bytes from somewhere in this text, mostly short.
    Text(Vec<u8>),
    /// `least` bytes, doubled up to `doublings` times, from a pool of random ones that is too large
    /// for a dictionary to help with. Each doubling of size has as many values as the next.
    Large { pool: Vec<u8>, least: usize, doublings: u32 },
}

impl Values {
    /// Room in a pool for so many different values that a block seldom holds the same bytes twice.
    pub(super) const SPREAD: usize = 256 << 10;

    pub fn half_compressible(len: usize) -> Self {
        let pieces = (0..).flat_map(|piece| halves(mix(piece)));
        Self::Slices { pool: pieces.take(len + Self::SPREAD).collect(), len }
    }

    pub fn incompressible(len: usize) -> Self {
        let bytes = (0..).flat_map(|word| mix(word).to_le_bytes());
        Self::Slices { pool: bytes.take(len + Self::SPREAD).collect(), len }
    }

    pub fn large(least: usize, doublings: u32) -> Self {
        let bytes = (0..).flat_map(|word| mix(word).to_le_bytes());
        Self::Large {
            pool: bytes.take((least << doublings) + (16 << 20)).collect(),
            least,
            doublings,
        }
    }

    /// The bytes of a pooled value; `None` if values are computed.
    #[inline]
    pub(super) fn pooled(&self, seed: u64) -> Option<&[u8]> {
        let (pool, len) = match self {
            Self::Halves => return None,
            Self::Slices { pool, len } => (pool, *len),
            Self::Text(pool) => (pool, 20 + 380 * (seed as usize & 255).pow(3) / 255_usize.pow(3)),
            Self::Large { pool, least, doublings } => {
                let power = f64::from(*doublings) * f64::from(seed as u16) / f64::from(u16::MAX);
                let len = (*least as f64 * power.exp2()) as usize;
                return Some(&pool[scale(seed, (pool.len() - len) as u64) as usize..][..len]);
            }
        };
        Some(&pool[scale(seed, Self::SPREAD as u64) as usize..][..len])
    }
}

const FACTORS: [u64; 6] = [mix(1) | 1, mix(2) | 1, mix(3) | 1, mix(4) | 1, mix(5) | 1, mix(6) | 1];

#[inline]
pub(super) fn halves(seed: u64) -> [u8; 100] {
    let mut value = [0; 100];
    for half in value.as_chunks_mut::<50>().0 {
        let (words, rest) = half.as_chunks_mut::<8>();
        for (word, factor) in words.iter_mut().zip(FACTORS) {
            *word = seed.wrapping_mul(factor).to_le_bytes();
        }
        rest.copy_from_slice(&seed.to_le_bytes()[6..]);
    }
    value
}

/// Whether `value == halves(seed)`, worked out in registers at a third of the cost.
#[inline]
pub(super) fn is_halves(seed: u64, value: &[u8]) -> bool {
    let Ok(value) = <&[u8; 100]>::try_from(value) else { return false };
    let mut wrong = 0;
    for half in value.as_chunks::<50>().0 {
        for (word, factor) in half.as_chunks::<8>().0.iter().zip(FACTORS) {
            wrong |= u64::from_le_bytes(*word) ^ seed.wrapping_mul(factor);
        }
        wrong |= u64::from(u16::from_le_bytes([half[48], half[49]])) ^ (seed >> 48);
    }
    wrong == 0
}
