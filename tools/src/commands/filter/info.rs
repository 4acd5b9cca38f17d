//! `sievedb filter info`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;
use sievedb::filter::{Filter, Format};

use super::row_groups;
use crate::args::Reporting;
use crate::filter_file::{FilterFile, FilterReader};
use crate::outcome::Outcome;
use crate::parquet_file::ParquetFile;
use crate::{bounds, output, units};

/// Describe a filter: its size, about how many keys it holds, and its false-positive rate
#[derive(clap::Args)]
pub struct Args {
    /// The filter, or a Parquet file with filters inside
    file: PathBuf,
    /// The column of a Parquet file [default: all]
    #[arg(long, value_name = "NAME")]
    column: Option<String>,
    #[command(flatten)]
    reader: FilterReader,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    if let Some(file) = ParquetFile::open(&args.file)? {
        return row_groups::info(&file, args.column.as_deref(), args.reporting);
    }
    ensure!(args.column.is_none(), "--column is for a Parquet file");
    print(&args.reader.read(&args.file)?, args.reporting)
}

pub fn print(file: &FilterFile, reporting: Reporting) -> Result<Outcome> {
    let shape = file.filter.shape();
    let (keys, rate) = (file.filter.estimated_len(), file.filter.false_positive_rate());
    let format = match file.format {
        Format::Parquet => "parquet",
        Format::Spark => "spark",
        Format::SparkSql => "spark-sql",
        _ => "sievedb",
    };
    let report = json!({
        "kind": shape.kind().to_string(),
        "format": format,
        "spark_version": shape.spark_version(),
        "bits": shape.bits(),
        "probes": shape.probes(),
        "seed": shape.seed(),
        "key_type": shape.key_type().map(|key_type| key_type.to_string()),
        "file_bytes": file.len,
        "keys": bounds::json(keys),
        "fpr": rate,
    });
    reporting.print(&report, |out| {
        let version = shape.spark_version().map(|version| format!(" (Spark version {version})"));
        output::fact(out, "kind", format!("{}{}", shape.kind(), version.unwrap_or_default()))?;
        output::fact(out, "bits", units::count(shape.bits()))?;
        output::fact(out, "probes", shape.probes())?;
        output::fact(out, "seed", shape.seed())?;
        let key_type = shape.key_type().map_or("not recorded".into(), |it| it.to_string());
        output::fact(out, "key type", key_type)?;
        output::fact(out, "file", format!("{}, {format} format", units::bytes(file.len)))?;
        output::fact(out, "keys", bounds::text(keys, units::count))?;
        Ok(output::fact(out, "false positives", units::percent(rate))?)
    })?;
    Ok(Outcome::Done)
}
