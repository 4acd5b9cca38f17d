//! Keys that come from either a store or a file of lines.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use encoding_rs::Encoding;
use sievedb::Keyspace;

use crate::args::Spelling;
use crate::input::{self, Input, Row};
use crate::selection::Selection;
use crate::store::{self, DEFAULT_KEYSPACE};

#[derive(clap::Args)]
pub struct KeySource {
    /// A store, a file of one key a line, or - for standard input
    keys: PathBuf,
    /// The keyspace to use, if KEYS is a store [default: default]
    #[arg(long, short, value_name = "NAME")]
    keyspace: Option<String>,
    #[command(flatten)]
    pub selection: Selection,
    /// Read KEYS as CSV or JSON Lines, and take the keys from this column
    #[arg(long = "key", value_name = "COLUMN")]
    column: Option<String>,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what a byte-order mark says]
    #[arg(long, value_parser = input::parse_encoding)]
    encoding: Option<&'static Encoding>,
    #[command(flatten)]
    pub spelling: Spelling,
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
            self.column.is_none() && self.encoding.is_none(),
            "--key and --encoding are for a file, and {} is a directory",
            self.keys.display()
        );
        let name = self.keyspace.as_deref().unwrap_or(DEFAULT_KEYSPACE);
        store::existing_keyspace(&store::open_read_only(&self.keys)?, name).map(Some)
    }

    /// Passes each key to `visit`, holding only one at a time.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if let Some(keyspace) = self.keyspace()? {
            let mut cursor = self.selection.entries(&keyspace, self.spelling)?.into_cursor();
            while let Some((key, _)) = cursor.next()? {
                visit(key)?;
            }
            return Ok(());
        }
        let options = input::Options {
            key: self.column.clone(),
            value: self.column.clone(),
            format: self.column.is_none().then_some(input::Format::Lines),
            encoding: self.encoding,
            spelling: self.spelling,
        };
        let (mut input, mut row) = (Input::open(&self.keys, &options)?, Row::default());
        while input.read(&mut row)? {
            visit(&row.key)?;
        }
        Ok(())
    }
}
