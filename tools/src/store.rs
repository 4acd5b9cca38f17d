//! Arguments that name a store, and the ways to open it.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sievedb::inspect::{Shape, Store};
use sievedb::{Db, Durability, Error, Keyspace};

use crate::escape;
use crate::settings::Settings;

pub const DEFAULT_KEYSPACE: &str = "default";

/// How long to wait for another writer, such as a second `sievedb put`, to finish.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Opens a store to change it. Closing it makes the changes durable.
pub fn open_for_writing(path: &Path, may_create: bool) -> Result<Db> {
    let start = Instant::now();
    loop {
        match Db::builder(path).create(may_create).durability(Durability::Buffered).open() {
            Err(Error::Locked { .. }) if start.elapsed() < LOCK_PATIENCE => {
                // Pauses of random length keep several waiters from taking turns in step.
                thread::sleep(Duration::from_micros(fastrand::u64(500..5000)));
            }
            db => return Ok(db?),
        }
    }
}

/// Opens a store to look at it. This changes no file, and works beside a writer.
pub fn open_read_only(path: &Path) -> Result<Db> {
    Ok(Db::builder(path).read_only(true).open()?)
}

/// Like [`open_read_only`], for one pass over the entries. A pass reads each index once, so a
/// small cache is enough, however large the store is.
pub fn open_to_scan(path: &Path) -> Result<Db> {
    Ok(Db::builder(path).read_only(true).memory_budget(16 << 20).open()?)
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

/// The name of a keyspace that exists, or else the names of all.
pub fn names(db: &Db, name: Option<&str>) -> Result<Vec<String>> {
    let all = db.keyspace_names()?;
    let Some(name) = name else { return Ok(all) };
    check_keyspace(name, all.iter()).map(|()| vec![name.into()])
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

    /// Opens the keyspace for one pass over its entries.
    pub fn scan(&self) -> Result<(Db, Keyspace)> {
        self.existing(open_to_scan(&self.db)?)
    }

    /// Opens the keyspace to change it. Closing the store makes the changes durable.
    pub fn write(&self) -> Result<(Db, Keyspace)> {
        self.existing(open_for_writing(&self.db, false)?)
    }

    /// Like [`Self::write`], but creates the store and the keyspace if need be.
    pub fn create(&self, settings: &Settings) -> Result<(Db, Keyspace)> {
        let db = open_for_writing(&self.db, true)?;
        let keyspace = settings.apply(&db, &self.keyspace)?;
        Ok((db, keyspace))
    }

    fn existing(&self, db: Db) -> Result<(Db, Keyspace)> {
        let keyspace = existing_keyspace(&db, &self.keyspace)?;
        Ok((db, keyspace))
    }
}
