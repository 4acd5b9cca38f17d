//! Keys that come from either a store or a file.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use sievedb::Keyspace;

use crate::args::Spelling;
use crate::input::{self, Input, Purpose, Row};
use crate::selection::Selection;
use crate::store::{self, DEFAULT_KEYSPACE};

#[derive(clap::Args)]
pub struct KeySource {
    /// A store, a file that `load` can read, or - for standard input
    keys: PathBuf,
    /// The keyspace to use, if KEYS is a store [default: default]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
    #[command(flatten)]
    pub spelling: Spelling,
    /// The format of KEYS [default: from its name and its first lines]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<input::Format>,
    #[command(flatten)]
    options: input::KeyOptions,
}

impl KeySource {
    /// The keyspace, if the keys are a store's.
    pub fn keyspace(&self) -> Result<Option<Keyspace>> {
        if !self.keys.is_dir() {
            ensure!(
                self.keyspace.is_none() && self.selection.is_everything(),
                "--keyspace, --prefix, --from and --to are for a store, and {} is not one",
                self.keys.display()
            );
            return Ok(None);
        }
        ensure!(
            self.input_format.is_none() && !self.options.is_given(),
            "--key and the other options for reading are for a file, and {} is a directory",
            self.keys.display()
        );
        let name = self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE);
        store::existing_keyspace(&store::open_to_scan(&self.keys)?, name).map(Some)
    }

    /// Passes each key to `visit`, holding only one at a time.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(keyspace) = self.keyspace()? {
            let mut keys = self.selection.entries(&keyspace, self.spelling)?.keys();
            return keys.try_for_each(|key| visit(&key?));
        }
        let options = input::Options {
            keys: self.options.clone(),
            value: None,
            format: self.input_format,
            purpose: Purpose::Keys,
            spelling: self.spelling,
        };
        let (mut input, mut row) = (Input::open(&self.keys, &options)?, Row::default());
        while input.read(&mut row)? {
            visit(&row.key).with_context(|| input.place())?;
        }
        Ok(())
    }
}
