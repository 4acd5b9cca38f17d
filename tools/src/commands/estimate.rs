//! `sievedb estimate`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use sievedb::SizeEstimate;
use sievedb::filter::Filter;
use sievedb::sketch::{FrequentKeys, HyperLogLog};

use crate::args::{Reporting, Spelling};
use crate::filter_file::{self, FilterReader};
use crate::key_source::KeySource;
use crate::outcome::Outcome;
use crate::selection::Selection;
use crate::store::Target;
use crate::{bounds, json, output, units};

/// Count keys without a scan, or the lines of a stream in fixed memory, with 95% bounds
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb estimate distinct db
  sievedb estimate range db --prefix user/
  sievedb estimate join orders customers.bloom
  cut -d' ' -f1 access.log | sievedb estimate frequent - --top 5")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// The live keys of a store, or the distinct lines of a file
    #[command(allow_negative_numbers = true)]
    Distinct {
        #[command(flatten)]
        source: KeySource,
        #[command(flatten)]
        reporting: Reporting,
    },
    /// The keys in a range of a store, and the bytes of those keys and their values
    #[command(allow_negative_numbers = true)]
    Range(Scan),
    /// What `scan --filter` would print, false positives included
    #[command(allow_negative_numbers = true)]
    Join {
        #[command(flatten)]
        scan: Scan,
        /// The filter
        filter: PathBuf,
        #[command(flatten)]
        reader: FilterReader,
    },
    /// The most frequent lines of a file
    #[command(mut_arg("keys", |keys| keys.help("A file that `load` can read, or - for standard input")))]
    Frequent {
        #[command(flatten)]
        source: KeySource,
        /// How many to print
        #[arg(long, value_name = "N", default_value_t = 10)]
        top: usize,
        #[command(flatten)]
        reporting: Reporting,
    },
}

#[derive(clap::Args)]
struct Scan {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

pub fn run(args: &Args) -> Result<Outcome> {
    match &args.command {
        Command::Distinct { source, reporting } => distinct(source, *reporting)?,
        Command::Frequent { source, top, reporting } => frequent(source, *top, *reporting)?,
        Command::Range(scan) => {
            let range = scan.selection.range(scan.spelling)?;
            print_size(scan.target.read()?.1.estimate_range(range)?, scan.reporting)?;
        }
        Command::Join { scan, filter, reader } => {
            let (range, file) = (scan.selection.range(scan.spelling)?, reader.read(filter)?);
            file.check_holds_bytes(filter)?;
            let size = scan.target.read()?.1.estimate_matching(range, &file.filter)?;
            if size.keys.value == 0 && file.filter.shape().key_type().is_none() {
                filter_file::note_unknown_key_type();
            }
            print_size(size, scan.reporting)?;
        }
    }
    Ok(Outcome::Done)
}

fn distinct(source: &KeySource, reporting: Reporting) -> Result<()> {
    let keys = match source.keyspace()? {
        Some(keyspace) => keyspace.estimate_range(source.selection.range(source.spelling)?)?.keys,
        None => {
            let mut sketch = HyperLogLog::new();
            count_lines(source, |line| sketch.insert(line))?;
            sketch.estimate()
        }
    };
    reporting.print(&json!({ "keys": bounds::json(keys) }), |out| {
        Ok(output::fact(out, "distinct keys", bounds::text(keys, units::count))?)
    })
}

fn print_size(size: SizeEstimate, reporting: Reporting) -> Result<()> {
    let report = json!({ "keys": bounds::json(size.keys), "bytes": bounds::json(size.bytes) });
    reporting.print(&report, |out| {
        output::fact(out, "keys", bounds::text(size.keys, units::count))?;
        Ok(output::fact(out, "keys and values", bounds::text(size.bytes, units::bytes))?)
    })
}

fn frequent(source: &KeySource, top: usize, reporting: Reporting) -> Result<()> {
    ensure!(
        source.keyspace()?.is_none(),
        "a store holds each key once; a program can find its most-read keys with `track_reads`"
    );
    let mut sketch = FrequentKeys::new(top)?;
    let lines = count_lines(source, |line| sketch.insert(line))?;
    let top = sketch.top();
    let keys = top.iter().map(|(key, count)| {
        let mut entry = json!({});
        json::set_bytes(&mut entry, "key", key, source.spelling.hex);
        entry["count"] = bounds::json(*count);
        entry
    });
    reporting.print(&json!({ "lines": lines, "top": keys.collect::<Value>() }), |out| {
        if top.is_empty() {
            let lines = units::counted(lines, "line");
            return Ok(writeln!(out, "There is no frequent key among {lines}.")?);
        }
        let rows = top.iter().map(|(key, count)| {
            let share = units::percent(units::ratio(count.value, lines));
            [bounds::text(*count, units::count), share, source.spelling.show(key)]
        });
        Ok(output::table(out, [">count", ">share", "line"], rows)?)
    })
}

/// Passes each line to `insert`, and returns how many there were.
fn count_lines(source: &KeySource, mut insert: impl FnMut(&[u8])) -> Result<u64> {
    let mut lines = 0;
    source.for_each(|line| {
        insert(line);
        lines += 1;
        Ok(())
    })?;
    Ok(lines)
}
