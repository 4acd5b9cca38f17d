//! The shapes of key. Each turns a slot's number into bytes.

use super::text::{text, word};
use crate::random::{Rng, mix, scale};

/// How many records share a prefix under [`Keys::Grouped`] and the two kinds of id.
pub const GROUP: u64 = 10;
pub const PREFIX_LEN: usize = 8;

pub enum Keys {
    /// 16 random bytes.
    Random,
    /// 12 random bytes.
    Short,
    /// 1 KiB: a random head, then this text, then a random tail.
    Long(Vec<u8>),
    /// 16-byte big-endian numbers.
    Ascending,
    Descending,
    /// One of these sorted stems, then eight hexadecimal digits.
    Paths(Vec<String>),
    /// A random prefix that records written together share, then eight random bytes.
    Grouped,
    /// The same prefix, as an id, then a counter.
    RandomIds,
    /// An id that counts up, then a counter.
    DenseIds,
}

impl Keys {
    pub fn long() -> Self {
        Self::Long(text(1024 - 16))
    }

    pub(super) fn paths() -> Self {
        let mut rng = Rng::new("paths");
        let mut stems = Vec::new();
        for _ in 0..16 {
            let tenant = word(rng.below(1 << 16));
            for _ in 0..32 {
                let project = word(rng.below(1 << 20));
                for kind in ["assets/img", "builds/log", "mail/inbox", "reports/q"] {
                    for year in [2025, 2026] {
                        stems.push(format!(
                            "/srv/tenants/{tenant}/projects/{project}/{year}/{kind}-"
                        ));
                    }
                }
            }
        }
        stems.sort();
        stems.dedup();
        Self::Paths(stems)
    }

    /// A number that sorts as the slot's key does (or its prefix, where a group shares one).
    #[inline]
    pub fn head(&self, slot: u64) -> u64 {
        match self {
            Self::Random | Self::Short | Self::Long(_) => mix(slot),
            Self::Ascending => slot,
            Self::Descending => !slot,
            Self::Grouped | Self::RandomIds => mix(slot / (2 * GROUP) * 2 + slot % 2),
            Self::DenseIds => slot / (2 * GROUP) * 2 + slot % 2,
            Self::Paths(stems) => {
                // Both steps can be undone, so no two slots get the same name.
                let name = (slot as u32).wrapping_mul(0x9e37_79b1);
                scale(mix(slot), stems.len() as u64) << 32 | u64::from(name ^ (name >> 15))
            }
        }
    }

    /// What sorts the keys that share a head.
    #[inline]
    pub(super) fn rest(&self, slot: u64) -> u64 {
        if matches!(self, Self::RandomIds | Self::DenseIds) { slot } else { mix(!slot) }
    }

    /// Appends the slot's key to `out`.
    #[inline]
    pub fn push(&self, slot: u64, out: &mut Vec<u8>) {
        let (head, tail) = (self.head(slot), self.rest(slot));
        let both = (u128::from(head) << 64 | u128::from(tail)).to_be_bytes();
        match self {
            Self::Random | Self::Grouped | Self::RandomIds | Self::DenseIds => {
                out.extend_from_slice(&both)
            }
            Self::Short => out.extend_from_slice(&both[..12]),
            Self::Ascending | Self::Descending => out.extend(u128::from(head).to_be_bytes()),
            Self::Long(text) => {
                out.extend(head.to_be_bytes());
                out.extend_from_slice(text);
                out.extend(tail.to_be_bytes());
            }
            Self::Paths(stems) => {
                let digit =
                    |place: usize| b"0123456789abcdef"[(head >> (28 - 4 * place)) as usize & 15];
                out.extend_from_slice(stems[(head >> 32) as usize].as_bytes());
                out.extend(std::array::from_fn::<u8, 8, _>(digit));
            }
        }
    }
}
