//! Filters as files.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sievedb::filter::{AnyFilter, Filter, Format, KeyType, Shape};

use crate::output_file::FileKind;
use crate::{foreign, memory, output};

/// The largest filter, with room for a header.
const MAX_FILE_LEN: u64 = Shape::MAX_BITS / 8 + 64;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum FileFormat {
    /// Checksummed and compressed; holds every kind
    Sievedb,
    /// A Parquet column's split-block filter, with its header
    Parquet,
    /// For Spark's BloomFilter.readFrom
    Spark,
    /// For Spark SQL's might_contain(filter, xxhash64(column))
    SparkSql,
}

impl From<FileFormat> for Format {
    fn from(format: FileFormat) -> Self {
        match format {
            FileFormat::Sievedb => Self::Native,
            FileFormat::Parquet => Self::Parquet,
            FileFormat::Spark => Self::Spark,
            FileFormat::SparkSql => Self::SparkSql,
        }
    }
}

/// A filter, with the format and the length of its file.
pub struct FilterFile {
    pub filter: AnyFilter,
    pub format: Format,
    pub len: u64,
}

/// Reads filters, in the format that the user named or else the one that they show.
#[derive(Clone, Copy, clap::Args)]
pub struct FilterReader {
    /// The filter's format; Spark's two look alike, so they must be named [default: from the file]
    #[arg(long)]
    format: Option<FileFormat>,
}

impl FilterReader {
    pub fn has_format(self) -> bool {
        self.format.is_some()
    }

    pub fn read(self, path: &Path) -> Result<FilterFile> {
        self.import(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn import(self, path: &Path) -> Result<FilterFile> {
        let file = File::open(path)?;
        let mut bytes = foreign::read_start(&file)?;
        let format = match (Format::detect(&bytes), self.format) {
            (None, _) if bytes.len() < 4 => bail!("it is empty or truncated"),
            (None, _) if bytes.starts_with(foreign::PARQUET) => {
                bail!(
                    "it is a whole Parquet file, which only `filter info` and `filter query` read"
                )
            }
            (None, _) => bail!("it is not a filter in sievedb's, Parquet's or Spark's format"),
            (_, Some(format)) => format.into(),
            (Some(Format::Spark), None) => {
                bail!("it is one of Spark's filters; say which, by --format spark or spark-sql")
            }
            (Some(format), None) => format,
        };
        if file.metadata()?.len() > MAX_FILE_LEN {
            bail!("it is larger than any filter, as the limit is 2 GB");
        }
        memory::check(file.metadata()?.len() as usize, "the filter")?;
        file.take(MAX_FILE_LEN).read_to_end(&mut bytes)?;
        let filter = AnyFilter::import(&bytes, format)?;
        Ok(FilterFile { filter, format, len: bytes.len() as u64 })
    }
}

impl FilterFile {
    /// Writes the whole file or none of it: half a filter would replace a good one.
    pub fn write(filter: AnyFilter, format: Format, path: &Path) -> Result<Self> {
        let bytes = filter.export(format)?;
        FILTER.write(path, &bytes)?;
        Ok(Self { filter, format, len: bytes.len() as u64 })
    }

    /// Checks that the filter can be asked about a store's keys, which are bytes.
    pub fn check_holds_bytes(&self, path: &Path) -> Result<()> {
        let key_type = self.filter.shape().key_type().unwrap_or(KeyType::Bytes);
        ensure!(
            key_type == KeyType::Bytes,
            "{0} has the key type {key_type}, and a store's keys are bytes. Build it with no \
             --key-type, or run `sievedb filter query {0} DB`, which reads the keys as numbers",
            path.display()
        );
        Ok(())
    }
}

/// For when no key passed a filter that records no key type.
pub fn note_unknown_key_type() {
    output::note(
        "no key passed. The filter does not record its key type; if it is of integers, use \
         `sievedb filter query --key-type`",
    );
}

pub const FILTER: FileKind = FileKind { name: "a filter", is_one: is_filter };

/// Our own format is known by its first bytes. Spark's and Parquet's start as many other files do,
/// so those have to be read whole.
fn is_filter(path: &Path) -> Result<bool> {
    let format = match Format::detect(&foreign::read_start(&File::open(path)?)?) {
        Some(Format::Native) => return Ok(true),
        Some(Format::Spark) => FileFormat::Spark,
        Some(_) => FileFormat::Parquet,
        None => return Ok(false),
    };
    Ok(FilterReader { format: Some(format) }.import(path).is_ok())
}
