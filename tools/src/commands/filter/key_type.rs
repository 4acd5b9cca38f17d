//! Spark and Parquet hash a number's bytes, not its digits.

use anyhow::{Context, Result};
use sievedb::filter::{AnyFilter, Filter, Kind};

use crate::escape;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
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
