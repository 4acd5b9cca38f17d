//! `sievedb load`

mod chunk;
mod loader;
mod queue;
mod report;

use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use foldhash::HashSet;
use foldhash::quality::FixedState;

use self::loader::{Choices, Loader};
use self::queue::Queue;
use self::report::Report;
use crate::args::Reporting;
use crate::input::{self, Input, Row};
use crate::outcome::Outcome;
use crate::settings::Settings;
use crate::store::{DEFAULT_KEYSPACE, Target};
use crate::units;

/// With no store to ask, a dry run finds repeats by remembering the hashes of this many keys.
const REMEMBERED_KEYS: usize = 3_000_000;

/// Store the rows of a file: CSV, TSV, JSON, one key a line, an export, or a RocksDB dump
///
/// The file may be gzipped. The header is the first row that has the --key column. A bad row stops
/// the load, and the rows before it stay stored. Of rows with the same key, the last one wins.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  sievedb load db /usr/share/dict/words
  sievedb load db people.csv --key email --dry-run --skip-bad
  sievedb load db prices.tsv --key shop --key sku --value price --keyspace prices
  sievedb load db events.json.gz --key user.id --ttl 30days
  ldb --db=rocks dump --hex | sievedb load db - --format ldb")]
pub struct Args {
    #[command(flatten)]
    target: Target,
    /// The file to read, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    input: input::Options,
    /// Let the keys expire after this long, such as 90s or 7days, unless a row has its own time
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    ttl: Option<Duration>,
    /// Check the file, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    settings: Settings,
}

/// Passes each row to `accept`, with its line. `keyspace` is the one that the user chose.
fn read_all(
    input: &mut Input,
    keyspace: &str,
    mut accept: impl FnMut(&Row, u64) -> Result<()>,
) -> Result<()> {
    let mut row = Row::default();
    while input.read_any(&mut row)? {
        if let Some(name) = row.keyspace.as_deref().filter(|_| keyspace != DEFAULT_KEYSPACE) {
            ensure!(
                name == keyspace,
                "{}: this export names the keyspace {name:?}, and --keyspace names another. Load \
                 it without, or export one keyspace",
                input.place()
            );
        }
        accept(&row, input.row_line()).with_context(|| input.place())?;
    }
    Ok(())
}

impl Args {
    fn check(&self, mut input: Input, report: &mut Report) -> Result<()> {
        let mut seen = HashSet::default();
        let read = read_all(&mut input, &self.target.keyspace, |row, line| {
            if row.settings.is_some() {
                return Ok(());
            }
            report.count(line, row.expires);
            let keyspace = row.keyspace.as_deref().unwrap_or(&self.target.keyspace);
            let hash = FixedState::default().hash_one((keyspace, &row.key));
            if seen.contains(&hash) {
                report.count_repeat(&row.key, line, self.input.spelling);
            } else if seen.len() < REMEMBERED_KEYS {
                seen.insert(hash);
            } else {
                report.repeats_unchecked_from.get_or_insert(line);
            }
            Ok(())
        });
        report.skipped = input.skipped();
        read.map_err(|error| anyhow!("{error:#}. {}.", report.stored()))
    }

    fn load(&self, mut input: Input, report: &mut Report) -> Result<()> {
        let (db, _) = self.target.create(&self.settings)?;
        let (keyspace, spelling) = (&self.target.keyspace, self.input.spelling);
        let choices = Choices { keyspace, settings: self.settings, ttl: self.ttl, spelling };
        let (mut loader, bar) = (Loader::new(&db, choices)?, input.progress());

        let queue = Arc::new(Queue::default());
        let reader = thread::spawn({
            let (queue, keyspace) = (queue.clone(), keyspace.clone());
            move || {
                let read = read_all(&mut input, &keyspace, |row, line| queue.push(row, line));
                queue.close();
                read.map(|()| input.skipped())
            }
        });
        let written =
            std::iter::from_fn(|| queue.pop()).try_for_each(|it| loader.store(&it, report));
        drop(loader);
        bar.set_message("saving");
        written.and(db.close().map_err(Into::into)).with_context(|| {
            format!("the store failed after taking {}", units::counted(report.rows, "row"))
        })?;
        bar.finish_and_clear();
        let read = reader.join().expect("the reader does not panic");
        report.skipped = read.map_err(|error| anyhow!("{error:#}. {}.", report.stored()))?;
        Ok(())
    }
}

pub fn run(args: &Args) -> Result<Outcome> {
    let start = Instant::now();
    // The input comes first, so that a wrong file or column leaves no empty store behind.
    let input =
        Input::open(&args.file, &args.input).map_err(|e| anyhow!("{e:#}. Nothing was stored."))?;
    let (format, header_line) = (input.format(), input.header_line());
    let mut report = Report { format, header_line, dry_run: args.dry_run, ..Report::default() };
    match args.dry_run {
        true => args.check(input, &mut report)?,
        false => args.load(input, &mut report)?,
    }
    report.seconds = start.elapsed().as_secs_f64();
    args.reporting.print(&report, |out| report.write(out))?;
    Ok(Outcome::Done)
}
