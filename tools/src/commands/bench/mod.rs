//! `sievedb bench`

mod measure;
mod own_store;
mod records;
mod report;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::ArgPredicate;

use crate::args::Reporting;
use crate::outcome::Outcome;
use crate::{forecast, html, input, progress, settings};
use measure::Setting;
use records::Records;
use report::{ABSENT_PERCENTS, Report};

/// Measure what filters save on point lookups
///
/// This loads the same records with no filters and at several bits a key, and runs the same
/// lookups on each store. Absent keys are records held back from the load, so they look like
/// present ones and lie between them.
///
/// With --store and --keys it runs your lookups on your store instead, read-only, with the filters
/// and without them.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb bench
  sievedb bench --store db --keys lookups.txt
  sievedb bench --input people.csv --key email --chart bench.html
  sievedb bench --bits 8,12 --keep stores && sievedb dump stores/bits-8")]
pub struct Args {
    /// Use the records of this file, read as `load` would [default: generated ones]
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The most records to use, absent ones included. They are held in memory
    #[arg(long, value_name = "N", default_value_t = 1_100_000, value_parser = clap::value_parser!(u32).range(100..=100_000_000))]
    records: u32,
    /// Lookups for each row of results, at most a fifth of the records; or the most to take from --keys
    #[arg(long, value_name = "N", default_value_t = 100_000, default_value_if("keys", ArgPredicate::IsPresent, "1000000"), value_parser = clap::value_parser!(u32).range(2..))]
    lookups: u32,
    /// The bits a key to try, besides none
    #[arg(long, value_delimiter = ',', default_value = "4,7,10,14", value_parser = settings::parse_bits)]
    bits: Vec<f64>,
    /// Build the stores in this directory, and leave them there
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Also draw the results on an HTML page
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten, next_help_heading = "Your own store")]
    own: own_store::Args,
    #[command(flatten, next_help_heading = "Reading --input or --keys")]
    options: input::Options,
}

/// The stores hold the user's records, which other users may not be meant to read.
fn create_private_dir(path: &Path) -> Result<()> {
    let builder = &mut fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
    builder.create(path).with_context(|| format!("cannot create {}", path.display()))
}

fn private_temporary_dir() -> Result<tempfile::TempDir> {
    let builder = &mut tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.tempdir().context("cannot make a temporary directory")
}

pub fn run(args: &Args) -> Result<Outcome> {
    if cfg!(debug_assertions) {
        crate::output::note("this is a debug build, so its times are too long; use --release");
    }
    let bits = forecast::including(&args.bits, 0.0);
    if args.own.is_given() {
        return args.own.run(&args.options, args.lookups as usize, &bits, args.reporting);
    }
    args.chart.as_deref().map_or(Ok(()), |path| html::PAGE.check(path))?;
    let scratch = private_temporary_dir()?;
    let dir = args.keep.as_deref().unwrap_or(scratch.path());
    let store_path = |bits: f64| dir.join(format!("bits-{bits}"));
    for path in bits.iter().map(|&bits| store_path(bits)) {
        ensure!(!path.exists(), "{} exists already", path.display());
    }

    let mut rng = fastrand::Rng::with_seed(1);
    let rows = match &args.input {
        Some(path) => records::read(path, &args.options, args.records as usize)?,
        None => records::generate(args.records as usize, &mut rng)?,
    };
    let bar = progress::steps("choosing keys", (bits.len() * (1 + ABSENT_PERCENTS.len())) as u64);
    let records = Records::split(rows, args.lookups as usize, &mut rng)?;
    let mixes = ABSENT_PERCENTS.map(|percent| (percent, records.lookups(percent, &mut rng)));
    fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;

    let mut settings: Vec<Setting> = Vec::new();
    for bits in bits {
        let path = store_path(bits);
        bar.set_message(format!("{bits} bits a key: loading"));
        create_private_dir(&path)?;
        let mut setting = measure::build(&path, bits, &records.stored)?;
        bar.inc(1);
        for (number, (percent, lookups)) in mixes.iter().enumerate() {
            bar.set_message(format!("{bits} bits a key: looking up, {percent}% absent"));
            let mut mix = measure::measure(&path, *percent, lookups)?;
            if let Some(plain) = settings.first() {
                mix.io_saved = 1.0 - mix.bytes_read / plain.mixes[number].bytes_read;
            }
            setting.mixes.push(mix);
            bar.inc(1);
        }
        let (_, absent) = &mixes[mixes.len() - 1];
        setting.empty_prefixes = measure::empty_prefixes(&path, absent)?;
        settings.push(setting);
    }
    drop(bar);

    let report = Report { records: records.stored.len(), lookups: mixes[0].1.len(), settings };
    if let Some(path) = &args.chart {
        html::save(path, report.page())?;
    }
    args.reporting.print(&report, |out| report.write(out))?;
    Ok(Outcome::Done)
}
