//! Arguments that name a store, and the ways to open it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use sievedb::inspect::{Shape, Store};
use sievedb::{Compression, Db, Durability, Keyspace, KeyspaceOptions};

use crate::escape;

pub const DEFAULT_KEYSPACE: &str = "default";

/// Opens a store to look at it. This changes no file, and works beside a writer.
pub fn open_read_only(path: &Path) -> Result<Db> {
    Ok(Db::builder(path).read_only(true).open()?)
}

/// A mistyped keyspace is an error that lists the real ones.
fn check_keyspace<'a>(name: &str, known: impl Iterator<Item = &'a String> + Clone) -> Result<()> {
    ensure!(
        known.clone().any(|known| known == name),
        "there is no keyspace {name:?}; the store has {}",
        known.map(escape::brief).collect::<Vec<_>>().join(", ")
    );
    Ok(())
}

/// A keyspace that exists already.
pub fn existing_keyspace(db: &Db, name: &str) -> Result<Keyspace> {
    check_keyspace(name, db.keyspace_names()?.iter())?;
    Ok(db.keyspace(name)?)
}

/// The keyspace called `name`, or else all of them.
pub fn shapes(store: &Store, name: Option<&str>) -> Result<Vec<Shape>> {
    let mut shapes = store.keyspaces();
    if let Some(name) = name {
        check_keyspace(name, shapes.iter().map(|shape| &shape.name))?;
        shapes.retain(|shape| shape.name == name);
    }
    Ok(shapes)
}

/// One keyspace of one store.
#[derive(clap::Args)]
pub struct Target {
    /// The store's directory
    pub db: PathBuf,
    /// The keyspace to use
    #[arg(long, short, value_name = "NAME", default_value = DEFAULT_KEYSPACE)]
    pub keyspace: String,
}

impl Target {
    /// Opens the keyspace to look at it.
    pub fn read(&self) -> Result<(Db, Keyspace)> {
        self.existing(open_read_only(&self.db)?)
    }

    /// Opens the keyspace to change it. Closing the store makes the changes durable.
    pub fn write(&self) -> Result<(Db, Keyspace)> {
        self.existing(Db::builder(&self.db).create(false).open()?)
    }

    /// Like [`Self::write`], but creates the store and the keyspace if need be.
    pub fn create(&self, settings: &Settings) -> Result<(Db, Keyspace)> {
        let db = Db::builder(&self.db).durability(Durability::Buffered).open()?;
        let keyspace = settings.apply(&db, &self.keyspace)?;
        Ok((db, keyspace))
    }

    fn existing(&self, db: Db) -> Result<(Db, Keyspace)> {
        let keyspace = existing_keyspace(&db, &self.keyspace)?;
        Ok((db, keyspace))
    }
}

/// Settings that are stored with a keyspace. Those left out stay as they are.
#[derive(Default, clap::Args)]
#[command(next_help_heading = "Settings, stored with the keyspace")]
pub struct Settings {
    /// Filter bits a key, on average over the tree; 0 builds no filters [at first: 10]
    #[arg(long, value_name = "BITS", value_parser = parse_bits)]
    bits_per_key: Option<f64>,
    /// How data blocks are compressed [at first: lz4]
    #[arg(long)]
    compression: Option<Codec>,
    /// Also filter on the keys' first LEN bytes, so that prefix scans can skip tables
    #[arg(long, value_name = "LEN")]
    prefix_filter: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Codec {
    None,
    Lz4,
}

/// Parses a number of filter bits a key.
pub fn parse_bits(text: &str) -> Result<f64> {
    let bits = text.parse()?;
    ensure!((0.0..=64.0).contains(&bits), "it must be from 0 to 64");
    Ok(bits)
}

impl Settings {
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
            });
        }
        if let Some(len) = self.prefix_filter {
            options = options.prefix_filter(len);
        }
        Ok(db.keyspace_with(name, options)?)
    }
}
