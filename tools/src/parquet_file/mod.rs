//! The Bloom filters inside a Parquet file: one for each column of each row group, or none.

mod value;

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use parquet::bloom_filter::Sbbf;
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use sievedb::filter::{AnyFilter, Format};

pub use self::value::ValueType;
use crate::{escape, foreign, memory};

pub struct ParquetFile {
    file: File,
    metadata: ParquetMetaData,
    pub columns: Vec<Column>,
}

pub struct Column {
    number: usize,
    /// Its path in the schema, joined by dots.
    pub name: String,
    pub value_type: ValueType,
    /// Whether any row group has a filter for it.
    pub has_filters: bool,
}

impl ParquetFile {
    /// `None` if the file is something else.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        Self::try_open(path).with_context(|| format!("cannot read {}", path.display()))
    }

    fn try_open(path: &Path) -> Result<Option<Self>> {
        // What is read from a pipe would be lost to the reader that comes next.
        if !path.is_file() {
            return Ok(None);
        }
        let mut file = File::open(path)?;
        if !foreign::read_start(&file)?.starts_with(foreign::PARQUET) {
            return Ok(None);
        }
        check_footer(&mut file)?;
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file)?;
        let described = metadata.file_metadata().schema_descr().columns().iter().enumerate();
        let columns = described.map(|(number, column)| Column {
            number,
            name: column.path().string(),
            value_type: ValueType::of(column),
            has_filters: metadata
                .row_groups()
                .iter()
                .any(|group| group.column(number).bloom_filter_offset().is_some()),
        });
        Ok(Some(Self { columns: columns.collect(), file, metadata }))
    }

    /// How many rows each row group has.
    pub fn row_groups(&self) -> impl ExactSizeIterator<Item = u64> {
        self.metadata.row_groups().iter().map(|group| group.num_rows().max(0) as u64)
    }

    /// The column called `name`, or else the only one that has filters.
    pub fn column(&self, name: Option<&str>) -> Result<&Column> {
        let filtered: Vec<_> = self.columns.iter().filter(|column| column.has_filters).collect();
        let names: Vec<_> = filtered.iter().map(|column| escape::brief(&column.name)).collect();
        let others = match names.is_empty() {
            true => "no column has any".into(),
            false => format!("these have filters: {}", names.join(", ")),
        };
        let Some(name) = name else {
            let [only] = filtered[..] else { bail!("choose a column with --column; {others}") };
            return Ok(only);
        };
        let column = self.columns.iter().find(|column| column.name == name);
        let column = column.with_context(|| format!("there is no column {name:?}; {others}"))?;
        ensure!(column.has_filters, "column {name:?} has no Bloom filters; {others}");
        Ok(column)
    }

    /// The filter of `column` in a row group, if it has one.
    pub fn filter(&self, column: &Column, row_group: usize) -> Result<Option<AnyFilter>> {
        let chunk = self.metadata.row_group(row_group).column(column.number);
        let read = || {
            let Some(filter) = Sbbf::read_from_column_chunk(chunk, &self.file)? else {
                return Ok(None);
            };
            let mut bytes = Vec::new();
            filter.write(&mut bytes)?;
            anyhow::Ok(Some(AnyFilter::import(&bytes, Format::Parquet)?))
        };
        read().with_context(|| {
            format!("cannot read the filter of column {:?} in row group {row_group}", column.name)
        })
    }
}

/// A file ends in its footer's length and the same mark that it starts with.
fn check_footer(file: &mut File) -> Result<()> {
    /// Parsing makes a footer about this many times as large.
    const GROWTH: usize = 8;
    let (mut len, mut mark) = ([0; 4], [0; 4]);
    let end = file.seek(SeekFrom::End(-8)).context("it is a Parquet file that was cut short")?;
    file.read_exact(&mut len).and_then(|()| file.read_exact(&mut mark))?;
    let len = u32::from_le_bytes(len);
    ensure!(
        mark == foreign::PARQUET && u64::from(len) <= end,
        "it is a Parquet file that was cut short or damaged"
    );
    memory::check(GROWTH * len as usize, "its footer")
}
