//! The saved results: a line of JSON for the header, then one for each figure.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::engines::Name;
use crate::job::Figure;
use crate::plan::Suite;
use crate::{os, rows};

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub suite: Suite,
    pub records: u64,
    pub budget: usize,
    pub arguments: Vec<String>,
    pub machine: String,
    pub versions: String,
}

impl Header {
    pub fn describe(
        suite: Suite,
        records: u64,
        budget: usize,
        baseline: Option<&Path>,
    ) -> Result<Self> {
        let machine = format!(
            "{}, {} cores, {} GiB, Linux {}",
            os::field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.to_owned()),
            std::thread::available_parallelism()?,
            os::number("/proc/meminfo", "MemTotal")? >> 20,
            std::fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        );
        let crates = ["sievedb", "librocksdb-sys", "fjall", "surrealkv", "bf-tree", "heed", "redb"];
        let versions = crates.map(|name| {
            let entry =
                include_str!("../Cargo.lock").split_once(&format!("\"{name}\"\nversion = \""));
            let version = entry.and_then(|(_, rest)| rest.split('"').next());
            format!("{name} {}", version.expect("it is a dependency"))
        });
        let mut versions = versions.join(", ");
        if let Some(commit) = baseline.and_then(commit_of) {
            versions += &format!(", baseline at {commit}");
        }
        let arguments = std::env::args().skip(1).collect();
        Ok(Self { suite, records, budget, arguments, machine, versions })
    }
}

fn commit_of(checkout: &Path) -> Option<String> {
    let mut git = Command::new("git");
    let output =
        git.current_dir(checkout).args(["describe", "--always", "--dirty"]).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

pub struct Results {
    pub header: Header,
    pub figures: Vec<Figure>,
}

impl Results {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let text = std::fs::read_to_string(path)?;
            let (header, figures) = text.split_once('\n').context("it has no header")?;
            let figures: Vec<Figure> =
                figures.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
            ensure!(!figures.is_empty(), "nothing was measured: are those rows in this suite?");
            figures.iter().try_for_each(|figure| rows::find(&figure.row).map(drop))?;
            anyhow::Ok(Self { header: serde_json::from_str(header)?, figures })
        };
        parse().with_context(|| format!("cannot read results from {}", path.display()))
    }

    pub fn engines(&self) -> BTreeSet<Name> {
        self.figures.iter().map(|figure| figure.engine).collect()
    }

    /// The figure of each run, least first.
    pub fn runs(&self, case: &str, row: &str, engine: Name) -> Vec<f64> {
        let wanted =
            |figure: &&Figure| (&*figure.case, &*figure.row, figure.engine) == (case, row, engine);
        let mut values: Vec<_> =
            self.figures.iter().filter(wanted).map(|figure| figure.value).collect();
        values.sort_by(f64::total_cmp);
        values
    }

    pub fn median(&self, case: &str, row: &str, engine: Name) -> Option<f64> {
        let values = self.runs(case, row, engine);
        Some(values.get(values.len() / 2)?.midpoint(values[(values.len() - 1) / 2]))
    }

    /// The least median of any set-up of an engine.
    fn best(&self, case: &str, row: &str, family: Name) -> Option<f64> {
        let members = self.engines().into_iter().filter(|engine| engine.family() == family);
        members.filter_map(|engine| self.median(case, row, engine)).reduce(f64::min)
    }

    /// How many times better sievedb does than the better of RocksDB and fjall.
    pub fn lead(&self, case: &str, row: &str) -> Option<f64> {
        let peers = [Name::Rocksdb, Name::Ribbon, Name::Fjall];
        let best = peers.into_iter().filter_map(|peer| self.best(case, row, peer)).reduce(f64::min);
        Some(best? / self.median(case, row, Name::Sievedb)?)
    }
}
