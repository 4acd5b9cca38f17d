//! One engine's turn at one case: what to measure, where, and how figures go back.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::engines::{Name, Setup};
use crate::plan::Suite;
use crate::rows;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub suite: Suite,
    pub engine: Name,
    pub case: String,
    /// Patterns of the rows to measure; none means all.
    pub rows: Vec<String>,
    pub records: u64,
    pub millis: u64,
    /// In bytes.
    pub budget: usize,
    /// Where the real data sets are.
    pub data: PathBuf,
    pub dir: PathBuf,
    /// Instead of measuring, fill the log of a store in `dir` and wait to be killed.
    pub to_be_killed: bool,
}

/// One measurement. Less is better.
#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub case: String,
    pub row: String,
    pub engine: Name,
    pub value: f64,
}

impl Job {
    /// The child process that does this job: this program if it has the engine, or else the one
    /// that `run` has built beside it.
    pub fn command(&self) -> Result<Command> {
        let (is_ours, name) = match self.engine {
            Name::Sievedb | Name::SievedbZstd => {
                (cfg!(all(feature = "sievedb", not(feature = "baseline"))), "peers-sievedb")
            }
            Name::Baseline => (cfg!(feature = "baseline"), "peers-baseline"),
            _ => (cfg!(feature = "others"), "peers-others"),
        };
        let this = std::env::current_exe()?;
        let program = if is_ours { this } else { this.with_file_name(name) };
        ensure!(program.exists(), "{} is missing: the script `run` builds it", program.display());
        let mut command = Command::new(program);
        command.arg("--job").arg(serde_json::to_string(self)?);
        Ok(command)
    }

    pub fn wants(&self, row: &str) -> bool {
        rows::find(row).expect("suites measure only listed rows");
        let is_asked = self.rows.is_empty() || self.rows.iter().any(|it| rows::matches(it, row));
        is_asked && self.engine.measures(row)
    }

    pub fn wants_any(&self, rows: &[&str]) -> bool {
        rows.iter().any(|row| self.wants(row))
    }

    /// Whether any row whose name begins so was asked for.
    pub fn wants_group(&self, start: &str) -> bool {
        rows::ALL.iter().any(|row| row.id.starts_with(start) && self.wants(row.id))
    }

    pub fn setup(&self) -> Setup {
        Setup::new(self.engine, self.budget)
    }

    pub fn time_box(&self) -> Duration {
        Duration::from_millis(self.millis)
    }

    /// An empty directory for a store.
    pub fn scratch(&self) -> Result<TempDir> {
        Ok(tempfile::tempdir_in(&self.dir)?)
    }

    /// Hands a figure to the parent, if it was asked for.
    pub fn report(&self, row: &str, value: f64) {
        if self.wants(row) {
            assert!(value.is_finite(), "{row} came out as {value}");
            let figure =
                Figure { case: self.case.clone(), row: row.to_owned(), engine: self.engine, value };
            println!("{}", serde_json::to_string(&figure).expect("a figure is plain data"));
        }
    }

    /// Measures a row, if it was asked for.
    pub fn row(&self, row: &str, measure: impl FnOnce() -> Result<f64>) -> Result<()> {
        if self.wants(row) {
            self.report(row, measure()?);
        }
        Ok(())
    }
}
