//! `sievedb explain`

mod prefix;

use std::ffi::OsString;
use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};
use sievedb::inspect::{self, Explanation, Layer, Step, Verdict};

use crate::args::{Reporting, Spelling};
use crate::blob_files;
use crate::outcome::Outcome;
use crate::output::{GOOD, WARN};
use crate::store::Target;
use crate::{describe, json, output, units};

/// Follow one lookup through the memtables, filters and tables
///
/// This is the store's real read path, observed. The exit status is 1 if the key is absent.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb explain db ada@example.org
  sievedb explain db --prefix ada@
  sievedb explain db --keyspace users --hex 00ff --json")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The key to look up
    #[arg(allow_negative_numbers = true)]
    key: OsString,
    /// Take the key as a prefix, and show which tables a scan of it reads
    #[arg(long)]
    prefix: bool,
    #[command(flatten)]
    spelling: Spelling,
    #[command(flatten)]
    reporting: Reporting,
}

/// A verdict's name in JSON, and in words.
fn names(verdict: &Verdict) -> (&'static str, &'static str) {
    match verdict {
        Verdict::NotInMemtable => ("not_in_memtable", "not there"),
        Verdict::OutOfRange => ("key_range", "ruled out by key range"),
        Verdict::TableFilterSaidNo => ("table_filter", "ruled out by the table filter"),
        Verdict::BlockFilterSaidNo => ("block_filter", "ruled out by the block filter"),
        Verdict::FalsePositive => ("false_positive", "false positive: the block lacks the key"),
        Verdict::TooNew => ("too_new", "holds only writes made after the lookup began"),
        Verdict::Hit => ("hit", "hit"),
        Verdict::Tombstone => ("tombstone", "tombstone"),
        Verdict::Expired => ("expired", "hit, but expired"),
        Verdict::Hidden => ("hidden", "has the key, under a range tombstone"),
        Verdict::RangeTombstone(_) => ("range_tombstone", "range tombstone"),
        Verdict::NotReached => ("not_reached", "not reached"),
        _ => ("other", "passed over"),
    }
}

impl Args {
    fn row(&self, step: &Step) -> [String; 4] {
        let (layer, file) = match &step.layer {
            Layer::Memtable => ("memtable".into(), None),
            Layer::Run { level, table } => (format!("level {level}"), table.as_deref()),
        };
        let mut what = names(&step.verdict).1.to_owned();
        if let Verdict::RangeTombstone(span) = &step.verdict {
            what += &format!(" over {}", describe::span(span, |key| self.spelling.brief(key)));
        }
        what += match step.prefix_filter {
            Some(true) => " (a scan of its prefix reads this table)",
            Some(false) => " (a scan of its prefix skips this table)",
            None => "",
        };
        let read = if step.bytes_read > 0 { units::bytes(step.bytes_read) } else { "-".into() };
        [layer, file.map_or("-".into(), describe::file_name), read, what]
    }

    fn write(&self, out: &mut dyn Write, key: &[u8], lookup: &Explanation) -> Result<()> {
        let key = self.spelling.brief(key);
        match &lookup.value {
            Some(value) if value.is_empty() => {
                writeln!(out, "\"{key}\" is {GOOD}present{GOOD:#}, with an empty value")?
            }
            Some(value) => {
                let (len, value) = (units::bytes(value.len() as u64), self.spelling.brief(value));
                writeln!(
                    out,
                    "\"{key}\" is {GOOD}present{GOOD:#}, with a value of {len}: {value}"
                )?;
            }
            None => writeln!(out, "\"{key}\" is {WARN}absent{WARN:#}")?,
        }
        if let Some(time) = lookup.version.as_ref().and_then(|version| version.expires) {
            let verb = if lookup.value.is_some() { "expires" } else { "expired" };
            writeln!(out, "It {verb} at {}", units::time(time))?;
        }
        if let Some(place) = lookup.version.as_ref().and_then(|version| version.blob.as_ref()) {
            writeln!(
                out,
                "The tree only refers to the value, which is in {}",
                blob_files::place(place)
            )?;
        }
        writeln!(out)?;
        let rows = lookup.steps.iter().map(|step| self.row(step));
        output::table(out, ["layer", "table", ">read", "outcome"], rows)?;
        let reads = lookup.steps.iter().filter(|step| step.bytes_read > 0);
        let wasted = reads.clone().filter(|step| step.verdict == Verdict::FalsePositive).count();
        writeln!(
            out,
            "\n{} ({}), {wasted} wasted. Loading filters and indexes, once a process, read {}.",
            units::counted(reads.count() as u64, "block read"),
            units::bytes(lookup.bytes_read()),
            units::bytes(lookup.metadata_bytes_read),
        )?;
        Ok(())
    }

    fn step_json(&self, step: &Step) -> Value {
        let mut object = match &step.layer {
            Layer::Memtable => json!({ "layer": "memtable" }),
            Layer::Run { level, table } => {
                json!({ "layer": "run", "level": level, "table": table.as_deref().map(describe::file_name) })
            }
        };
        object["outcome"] = names(&step.verdict).0.into();
        object["bytes_read"] = step.bytes_read.into();
        object["prefix_filter"] = step.prefix_filter.into();
        if let Verdict::RangeTombstone(span) = &step.verdict {
            object["span"] = describe::span_json(span, self.spelling);
        }
        object
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let key = args.spelling.parse(&args.key)?;
    if args.prefix {
        return prefix::run(&args.target.read()?.1, &key, args.spelling, args.reporting);
    }
    let lookup = inspect::explain(&args.target.read()?.1, &key)?;
    let mut report = json!({
        "found": lookup.value.is_some(),
        "expires": lookup.version.as_ref().and_then(|version| version.expires).map(units::time),
        "blob": lookup.version.as_ref().and_then(|it| it.blob.as_ref()).map(blob_files::place_json),
        "steps": lookup.steps.iter().map(|step| args.step_json(step)).collect::<Vec<_>>(),
        "bytes_read": lookup.bytes_read(),
        "metadata_bytes_read": lookup.metadata_bytes_read,
    });
    json::set_bytes(&mut report, "key", &key, args.spelling.hex);
    if let Some(value) = &lookup.value {
        json::set_bytes(&mut report, "value", value, args.spelling.hex);
    }
    args.reporting.print(&report, |out| args.write(out, &key, &lookup))?;
    Ok(Outcome::absent_if(lookup.value.is_none()))
}
