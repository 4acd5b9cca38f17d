//! One engine's turn at one case: what to measure, where, and how figures go back.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::engines::Name;
use crate::rows;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Suite {
    /// Six engines on three shapes of record
    Main,
    /// sievedb alone: range tombstones, prefix filters and space coming back
    Features,
    /// Ten times the records, with enough memory and with too little
    Scale,
    /// Unusual records and workloads, every call and every command
    Breadth,
}

/// What a suite runs unless told otherwise.
pub struct Plan {
    pub name: &'static str,
    pub engines: &'static [Name],
    pub cases: &'static [&'static str],
    pub records: u64,
    pub runs: usize,
    pub millis: u64,
}

impl Suite {
    pub fn plan(self) -> Plan {
        use Name::{Fjall, Lmdb, Redb, Ribbon, Rocksdb, Sievedb};
        let main = Plan {
            name: "main",
            engines: &[Sievedb, Rocksdb, Ribbon, Fjall, Lmdb, Redb],
            cases: &["random", "sequential", "paths"],
            records: 5_000_000,
            runs: 3,
            millis: 300,
        };
        match self {
            Self::Main => main,
            Self::Features => {
                Plan { name: "features", engines: &[Sievedb], cases: &["random"], runs: 1, ..main }
            }
            Self::Scale => Plan {
                name: "scale",
                engines: &[Sievedb, Rocksdb],
                cases: &["default-budget", "tight-budget"],
                records: 50_000_000,
                runs: 1,
                millis: 2_000,
            },
            Self::Breadth => Plan {
                name: "breadth",
                engines: &[Sievedb, Rocksdb, Fjall],
                cases: &[
                    "empty-values",
                    "1k-keys",
                    "4k-values",
                    "64k-values",
                    "10m-values",
                    "incompressible",
                    "descending",
                    "workloads",
                    "small-store",
                    "large-store",
                ],
                records: 1_000_000,
                runs: 3,
                millis: 100,
            },
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub suite: Suite,
    pub engine: Name,
    pub case: String,
    /// Patterns of the rows to measure; none means all.
    pub rows: Vec<String>,
    pub records: u64,
    pub millis: u64,
    pub dir: PathBuf,
    /// Instead of measuring, fill the log of a store in `dir` and wait to be killed.
    pub to_be_killed: bool,
}

/// One measurement. Less is better, except where the row's goal says otherwise.
#[derive(Serialize, Deserialize)]
pub struct Figure {
    pub case: String,
    pub row: String,
    pub engine: Name,
    pub value: f64,
}

impl Job {
    /// The child process that does this job.
    pub fn command(&self) -> Result<Command> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--job").arg(serde_json::to_string(self)?);
        Ok(command)
    }

    pub fn wants(&self, row: &str) -> bool {
        rows::find(row).expect("suites measure only listed rows");
        self.rows.is_empty() || self.rows.iter().any(|pattern| rows::matches(pattern, row))
    }

    pub fn wants_any(&self, rows: &[&str]) -> bool {
        rows.iter().any(|row| self.wants(row))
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
