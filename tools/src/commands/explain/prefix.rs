//! `sievedb explain --prefix`

use std::io::Write;

use anyhow::Result;
use serde_json::json;
use sievedb::Keyspace;
use sievedb::inspect::{self, ScanStep, ScanVerdict};

use crate::args::{Reporting, Spelling};
use crate::outcome::Outcome;
use crate::output::{GOOD, WARN};
use crate::{describe, json, output, units};

/// A verdict's name in JSON, and in words.
fn names(verdict: ScanVerdict) -> (&'static str, &'static str) {
    match verdict {
        ScanVerdict::OutOfRange => ("key_range", "ruled out by key range"),
        ScanVerdict::PrefixFilterSaidNo => ("prefix_filter", "ruled out by the prefix filter"),
        ScanVerdict::RangeFilterSaidNo => ("range_filter", "ruled out by the range filter"),
        ScanVerdict::Passed => ("passed", "read: its filters pass the prefix"),
        _ => ("not_filtered", "read: it has no filter to ask about this prefix"),
    }
}

pub fn run(
    keyspace: &Keyspace,
    prefix: &[u8],
    spelling: Spelling,
    reporting: Reporting,
) -> Result<Outcome> {
    let steps = inspect::explain_prefix(keyspace, prefix)?;
    let first = keyspace.prefix(prefix).keys().next().transpose()?;
    let file = |step: &ScanStep| step.table.as_deref().map(describe::file_name);
    let step_json = |step: &ScanStep| json!({ "level": step.level, "table": file(step), "outcome": names(step.verdict).0 });
    let mut report =
        json!({ "found": first.is_some(), "steps": Vec::from_iter(steps.iter().map(step_json)) });
    json::set_bytes(&mut report, "prefix", prefix, spelling.hex);

    let write = |out: &mut dyn Write| -> Result<()> {
        let prefix = spelling.brief(prefix);
        match first.as_ref().map(|key| spelling.brief(key)) {
            Some(key) => writeln!(
                out,
                "{GOOD}Some keys{GOOD:#} start with \"{prefix}\". The first is \"{key}\"\n"
            )?,
            None => writeln!(out, "{WARN}No key{WARN:#} starts with \"{prefix}\"\n")?,
        }
        let row = |step: &ScanStep| {
            [
                format!("level {}", step.level),
                file(step).unwrap_or("-".into()),
                names(step.verdict).1.into(),
            ]
        };
        output::table(out, ["layer", "table", "outcome"], steps.iter().map(row))?;
        let is_read = |step: &&ScanStep| {
            matches!(step.verdict, ScanVerdict::Passed | ScanVerdict::NotFiltered)
        };
        let read = steps.iter().filter(is_read).count() as u64;
        Ok(writeln!(
            out,
            "\nA scan of it reads {}, and the memtables.",
            units::counted(read, "table")
        )?)
    };
    reporting.print(&report, write)?;
    Ok(Outcome::absent_if(first.is_none()))
}
