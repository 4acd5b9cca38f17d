//! Filters as files.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use sievedb::filter::{AnyFilter, Format, Shape};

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

/// The format of a filter that is to be read.
#[derive(Clone, Copy, clap::Args)]
pub struct Reading {
    /// The filter's format; Spark's two look alike, so they must be named [default: from the file]
    #[arg(long)]
    format: Option<FileFormat>,
}

impl Reading {
    pub fn is_given(self) -> bool {
        self.format.is_some()
    }

    pub fn read(self, path: &Path) -> Result<FilterFile> {
        self.import(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn import(self, path: &Path) -> Result<FilterFile> {
        let file = File::open(path)?;
        let mut bytes = first_bytes(&file)?;
        let format = match (Format::detect(&bytes), self.format) {
            (None, _) if bytes.len() < 4 => bail!("it is empty or truncated"),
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
        file.take(MAX_FILE_LEN).read_to_end(&mut bytes)?;
        let filter = AnyFilter::import(&bytes, format)?;
        Ok(FilterFile { filter, format, len: bytes.len() as u64 })
    }
}

impl FilterFile {
    /// Writes the whole file or none of it: half a filter would replace a good one.
    pub fn write(filter: AnyFilter, format: Format, path: &Path) -> Result<Self> {
        let bytes = filter.export(format)?;
        replace(path, &bytes).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { filter, format, len: bytes.len() as u64 })
    }
}

/// Enough to tell the format by.
fn first_bytes(file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(4).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    match path.symlink_metadata() {
        // A link, a pipe or a device is written through, not replaced.
        Ok(existing) if !existing.is_file() => return Ok(fs::write(path, bytes)?),
        Ok(existing) if existing.len() > 0 => ensure!(
            Format::detect(&first_bytes(&File::open(path)?)?).is_some(),
            "it exists and is not a filter, so it was left as it is"
        ),
        _ => {}
    }
    let directory = path.parent().context("it is a directory")?;
    // Unlike a usual temporary file, this gets the permissions of any other new file.
    let mut file = tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
