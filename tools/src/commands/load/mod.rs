//! `sievedb load`

mod chunk;

use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use serde::Serialize;
use sievedb::{Db, Keyspace, Snapshot, inspect};

use crate::args::{Reporting, Spelling};
use crate::input::{self, Input};
use crate::outcome::Outcome;
use crate::output::WARN;
use crate::store::{Settings, Target};
use crate::units;
use chunk::Chunk;

/// Store the rows of a file: CSV, TSV, JSON Lines, or one key a line
///
/// The header is the first row that has the --key column. A bad row stops the load, and the
/// rows before it stay stored. Of rows with the same key, the last one wins.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb load db /usr/share/dict/words
  sievedb load db people.csv --key email
  sievedb load db prices.tsv --key sku --value price --keyspace prices
  gunzip -c events.jsonl.gz | sievedb load db - --key id")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The file to read, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Default, Serialize)]
struct Report {
    format: &'static str,
    rows: u64,
    /// Distinct keys among the rows.
    keys: u64,
    /// Rows whose key an earlier row had.
    repeated: u64,
    first_repeat: Option<Repeat>,
    /// The line on which the last stored row starts.
    last_line: Option<u64>,
    seconds: f64,
}

#[derive(Serialize)]
struct Repeat {
    key: String,
    line: u64,
}

struct Loader<'a> {
    db: &'a Db,
    keyspace: &'a Keyspace,
    spelling: Spelling,
    /// If the keyspace had keys before, this load's own are those after this sequence number.
    /// The snapshot keeps compaction from dropping their numbers.
    before: Option<(u64, Snapshot)>,
    report: Report,
}

impl Loader<'_> {
    fn store(&mut self, chunk: &Chunk) -> Result<()> {
        let mut repeated = 0;
        for suspect in &chunk.suspects {
            let key = chunk.entry(suspect.row).0;
            if suspect.is_certain || self.has_stored(key)? {
                repeated += 1;
                let repeat = || Repeat { key: self.spelling.brief(key), line: suspect.line };
                self.report.first_repeat.get_or_insert_with(repeat);
            }
        }
        let mut batch = self.db.batch();
        for (key, value) in (0..chunk.len()).map(|row| chunk.entry(row)) {
            batch.insert(self.keyspace, key, value);
        }
        batch.commit()?;
        self.report.rows += chunk.len() as u64;
        self.report.repeated += repeated;
        self.report.keys = self.report.rows - self.report.repeated;
        self.report.last_line = chunk.last_line().or(self.report.last_line);
        Ok(())
    }

    fn has_stored(&self, key: &[u8]) -> Result<bool> {
        let Some((before, _)) = self.before else { return Ok(self.keyspace.contains_key(key)?) };
        Ok(inspect::explain(self.keyspace, key)?.version.is_some_and(|it| it.sequence > before))
    }
}

impl Report {
    fn stored(&self) -> String {
        let Some(line) = self.last_line else { return "Nothing was stored".into() };
        let (rows, keys) = (units::counted(self.rows, "row"), units::counted(self.keys, "key"));
        format!("Stored {rows} with {keys}, up to and including line {line}, and nothing after")
    }

    fn write(&self, out: &mut dyn Write) -> Result<()> {
        let (rows, took) =
            (units::counted(self.rows, "row"), Duration::from_secs_f64(self.seconds));
        writeln!(out, "Loaded {rows} ({}) in {}.", self.format, units::duration(took))?;
        if let Some(Repeat { key, line }) = &self.first_repeat {
            writeln!(
                out,
                "{WARN}{} repeated a key{WARN:#} and replaced its value, which leaves {}. \
                 The first was \"{key}\" on line {line}.",
                units::counted(self.repeated, "row"),
                units::counted(self.keys, "key"),
            )?;
        }
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let start = Instant::now();
    // The input comes first, so that a wrong file or column leaves no empty store behind.
    let input =
        Input::open(&args.file, &args.input).map_err(|e| anyhow!("{e:#}. Nothing was stored."))?;
    let (db, keyspace) = args.target.create(&args.settings)?;
    let had_keys = keyspace.cursor().first()?.is_some();
    let mut loader = Loader {
        db: &db,
        keyspace: &keyspace,
        spelling: args.input.spelling,
        before: had_keys.then(|| (inspect::last_sequence(&db), db.snapshot())),
        report: Report { format: input.format(), ..Report::default() },
    };

    let bar = input.progress();
    let (sender, chunks) = mpsc::sync_channel(2);
    let reader = thread::spawn(move || chunk::read_all(input, |chunk| sender.send(chunk).is_ok()));
    let written = chunks.into_iter().try_for_each(|chunk| loader.store(&chunk));
    let mut report = loader.report;
    drop(loader.before);
    bar.set_message("saving");
    written.and(db.close().map_err(Into::into)).with_context(|| {
        format!("the store failed after taking {}", units::counted(report.rows, "row"))
    })?;
    bar.finish_and_clear();
    if let Err(bad_row) = reader.join().expect("the reader does not panic") {
        bail!("{bad_row:#}. {}.", report.stored());
    }

    report.seconds = start.elapsed().as_secs_f64();
    args.reporting.print(&report, |out| report.write(out))?;
    Ok(Outcome::Done)
}
