//! The values of options that several `filter` commands take.

use anyhow::{Context, Result};
use sievedb::filter::{AnyFilter, Filter, Kind};

use crate::escape;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KindName {
    /// The fastest, and Parquet's
    SplitBlock,
    /// The smallest, and Spark's
    Classic,
    /// Lets a program remove keys
    Counting,
}

impl From<KindName> for Kind {
    fn from(name: KindName) -> Self {
        match name {
            KindName::SplitBlock => Self::SplitBlock,
            KindName::Classic => Self::Classic,
            KindName::Counting => Self::Counting,
        }
    }
}

/// Parses `0.01` or `1%`.
pub fn parse_rate(text: &str) -> Result<f64> {
    let (number, whole) = text.strip_suffix('%').map_or((text, 1.0), |percent| (percent, 100.0));
    Ok(number.parse::<f64>().ok().context("write a rate as 0.01 or as 1%")? / whole)
}

/// Spark and Parquet hash a number's bytes, not its digits.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KeyType {
    /// The key's own bytes, for string and binary columns
    Bytes,
    /// A decimal number, for a 32-bit column
    Int,
    /// A decimal number, for a 64-bit column
    Bigint,
}

impl KeyType {
    #[inline]
    pub fn hash(self, filter: &AnyFilter, key: &[u8]) -> Result<u64> {
        Ok(match self {
            Self::Bytes => filter.hash(key),
            // Spark's `BloomFilter` class widens every integer to a long.
            Self::Int if filter.shape().kind() == Kind::Classic => {
                filter.hash(&i64::from(parse::<i32>(key)?).to_le_bytes())
            }
            Self::Int => filter.hash(&parse::<i32>(key)?.to_le_bytes()),
            Self::Bigint => filter.hash(&parse::<i64>(key)?.to_le_bytes()),
        })
    }
}

fn parse<N: std::str::FromStr>(key: &[u8]) -> Result<N> {
    str::from_utf8(key).ok().and_then(|text| text.trim().parse().ok()).with_context(|| {
        format!("the key \"{}\" is not a {}-bit integer", escape::brief(key), 8 * size_of::<N>())
    })
}
