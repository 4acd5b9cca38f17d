//! A keyspace's settings, as options and as they are exported.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use sievedb::{Compression, Db, Keyspace, KeyspaceOptions, MAX_KEY_LEN};

/// Settings that are stored with a keyspace. Those left out stay as they are.
#[derive(Clone, Copy, Default, PartialEq, clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Settings, stored with the keyspace")]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Filter bits a key, on average over the tree; 0 builds no filters [at first: 10]
    #[arg(long, value_name = "BITS", value_parser = parse_bits)]
    #[serde(skip_serializing_if = "Option::is_none")]
    bits_per_key: Option<f64>,
    /// How data blocks are compressed [at first: lz4]
    #[arg(long)]
    #[serde(skip_serializing_if = "Option::is_none")]
    compression: Option<Codec>,
    /// Also filter on the keys' first LEN bytes, so that prefix scans can skip tables
    #[arg(long, value_name = "LEN", value_parser = parse_prefix_len)]
    #[serde(skip_serializing_if = "Option::is_none")]
    prefix_filter: Option<usize>,
    /// The fingerprint of a typed keyspace's types
    #[arg(skip)]
    #[serde(skip_serializing_if = "Option::is_none")]
    types: Option<Fingerprint>,
}

/// It is written in hexadecimal, because many JSON tools round large numbers.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Fingerprint(u64);

impl From<Fingerprint> for String {
    fn from(fingerprint: Fingerprint) -> Self {
        format!("{:016x}", fingerprint.0)
    }
}

impl TryFrom<String> for Fingerprint {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Codec {
    None,
    Lz4,
    Zstd,
}

/// Parses a number of filter bits a key.
pub fn parse_bits(text: &str) -> Result<f64> {
    let bits = text.parse()?;
    ensure!((0.0..=64.0).contains(&bits), "it must be from 0 to 64");
    Ok(bits)
}

fn parse_prefix_len(text: &str) -> Result<usize> {
    let len = text.parse()?;
    ensure!(len <= MAX_KEY_LEN, "it must be from 0 to {MAX_KEY_LEN}");
    Ok(len)
}

impl Settings {
    /// Those that are stored with `keyspace` itself. For the rest it follows the default keyspace.
    pub fn of(keyspace: &Keyspace) -> Result<Self> {
        let options = keyspace.options()?;
        Ok(Self {
            bits_per_key: options.get_filter_bits_per_key(),
            compression: match options.get_compression() {
                None => None,
                Some(Compression::None) => Some(Codec::None),
                Some(Compression::Lz4) => Some(Codec::Lz4),
                Some(Compression::Zstd) => Some(Codec::Zstd),
                Some(other) => bail!("this tool has no name for the compression {other:?}"),
            },
            prefix_filter: options.get_prefix_filter(),
            types: options.get_types().map(Fingerprint),
        })
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These settings, with `fallback`'s where they are silent.
    pub fn or(self, fallback: Self) -> Self {
        Self {
            bits_per_key: self.bits_per_key.or(fallback.bits_per_key),
            compression: self.compression.or(fallback.compression),
            prefix_filter: self.prefix_filter.or(fallback.prefix_filter),
            types: self.types.or(fallback.types),
        }
    }

    /// Opens the keyspace `name` with these settings.
    pub fn apply(&self, db: &Db, name: &str) -> Result<Keyspace> {
        let mut options = KeyspaceOptions::new();
        if let Some(bits) = self.bits_per_key {
            options = options.filter_bits_per_key(bits);
        }
        if let Some(codec) = self.compression {
            options = options.compression(match codec {
                Codec::None => Compression::None,
                Codec::Lz4 => Compression::Lz4,
                Codec::Zstd => Compression::Zstd,
            });
        }
        if let Some(len) = self.prefix_filter {
            options = options.prefix_filter(len);
        }
        if let Some(Fingerprint(types)) = self.types {
            options = options.types(types);
        }
        Ok(db.keyspace_with(name, options)?)
    }
}
