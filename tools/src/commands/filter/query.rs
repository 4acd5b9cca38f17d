//! `sievedb filter query`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use sievedb::filter::{AnyFilter, Filter};

use super::row_groups;
use super::values::KeyType;
use crate::args::Reporting;
use crate::filter_file::{self, FilterReader};
use crate::json;
use crate::key_source::KeySource;
use crate::outcome::Outcome;
use crate::output::Lines;
use crate::parquet_file::ParquetFile;

const BATCH: usize = 512;

/// Print the keys that pass a filter; exit with 1 if none does
///
/// For a Parquet file, each key is followed by a tab and the row groups that may hold it, counted
/// from 0. Keys are read as values of the column's type, or with --hex as their plain encodings.
#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Args {
    /// The filter, or a Parquet file with filters inside
    file: PathBuf,
    /// The column of a Parquet file [default: the only one with filters]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    #[command(flatten)]
    reader: FilterReader,
    /// Print the keys that are certainly not in the filter instead
    #[arg(long, short = 'v')]
    invert: bool,
    /// What the keys are, as when the filter was built [default: what it records, or else bytes]
    #[arg(long, value_name = "TYPE")]
    key_type: Option<KeyType>,
    #[command(flatten)]
    source: KeySource,
    #[command(flatten)]
    reporting: Reporting,
}

/// Keys that wait to be probed together.
struct Query<'a> {
    args: &'a Args,
    filter: &'a AnyFilter,
    key_type: KeyType,
    /// One for each hash, and then spare buffers.
    keys: Vec<Vec<u8>>,
    hashes: Vec<u64>,
    lines: Lines,
    printed: bool,
}

impl Query<'_> {
    fn push(&mut self, key: &[u8]) -> Result<()> {
        key.clone_into(&mut self.keys[self.hashes.len()]);
        self.hashes.push(self.key_type.hash(self.filter, key)?);
        if self.hashes.len() == BATCH { self.probe() } else { Ok(()) }
    }

    fn probe(&mut self) -> Result<()> {
        let (args, answers) = (self.args, &mut [false; BATCH][..self.hashes.len()]);
        self.filter.contains_hashes(&self.hashes, answers);
        self.hashes.clear();
        for (key, _) in self.keys.iter().zip(answers).filter(|(_, passed)| **passed != args.invert)
        {
            self.printed = true;
            self.lines.push(|line| match args.reporting.json {
                true => json::push_key(line, key, args.source.spelling.hex),
                false => args.source.spelling.push_listed(line, key),
            })?;
        }
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    if let Some(file) = ParquetFile::open(&args.file)? {
        ensure!(args.key_type.is_none(), "a Parquet column has its own type, so omit --key-type");
        let column = file.column(args.column.as_deref())?;
        return row_groups::query(&file, column, &args.source, args.invert, args.reporting);
    }
    ensure!(args.column.is_none(), "--column is for a Parquet file; --key names one of KEYS");
    let file = args.reader.read(&args.file)?;
    let mut query = Query {
        args,
        filter: &file.filter,
        key_type: KeyType::of(&file.filter, args.key_type)?,
        keys: vec![Vec::new(); BATCH],
        hashes: Vec::new(),
        lines: Lines::default(),
        printed: false,
    };
    let read = args.source.for_each(|key| query.push(key));
    // The keys before a bad one get their answers too.
    read.and(query.probe())?;
    query.lines.finish()?;
    if !query.printed
        && !args.invert
        && args.key_type.is_none()
        && file.filter.shape().key_type().is_none()
    {
        filter_file::note_unknown_key_type();
    }
    Ok(Outcome::absent_if(!query.printed))
}
