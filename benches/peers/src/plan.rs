//! The suites, and what each runs unless told otherwise.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

use crate::engines::Name::{
    self, BfTree, Fjall, Fjall2k, Lmdb, Redb, Ribbon, Rocksdb, Rocksdb2k, RocksdbRecycled,
    RocksdbRows, RocksdbZstd, Sievedb, SievedbZstd, Surrealkv, Surrealkv2k,
};

/// The real data sets that sievedb may be tuned on. The others show whether the tuning carries over.
pub const TUNING_SETS: [&str; 3] = ["packages", "words", "source"];

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Suite {
    /// Every engine on three shapes of record
    Main,
    /// Six real data sets
    Real,
    /// The YCSB mixes, each until it has compacted, at an eighth of the main suite's sizes
    Mixes,
    /// Empty and short ranges with no prefix length declared, and absent keys asked again
    Ranges,
    /// Incompressible values from 2 KiB to 10 MiB
    Values,
    /// A queue in transactions, and puts beside `compact`
    Upkeep,
    /// Synced puts from tokio tasks, counters and followers
    Service,
    /// sievedb alone: range tombstones, prefix filters and space coming back
    Features,
    /// Ten times the records, with enough memory and with too little
    Scale,
    /// Unusual records and workloads, every call and every command
    Breadth,
}

pub struct Plan {
    pub engines: &'static [Name],
    pub cases: &'static [&'static str],
    pub records: u64,
    pub runs: usize,
    pub millis: u64,
    pub budget_mib: u64,
}

impl Suite {
    /// As it is typed.
    pub fn name(self) -> String {
        self.to_possible_value().expect("no suite is hidden").get_name().to_owned()
    }

    pub fn plan(self) -> Plan {
        let usual = Plan {
            engines: &[Sievedb, Rocksdb, Rocksdb2k, Fjall, Fjall2k],
            cases: &["random"],
            records: 5_000_000,
            runs: 3,
            millis: 300,
            budget_mib: 192,
        };
        match self {
            Self::Main => Plan {
                engines: &[
                    Sievedb,
                    Rocksdb,
                    Rocksdb2k,
                    RocksdbRows,
                    RocksdbRecycled,
                    Ribbon,
                    Fjall,
                    Fjall2k,
                    Surrealkv,
                    Surrealkv2k,
                    BfTree,
                    Lmdb,
                    Redb,
                ],
                cases: &["random", "sequential", "paths"],
                ..usual
            },
            Self::Real => Plan {
                engines: &[
                    Sievedb,
                    SievedbZstd,
                    Rocksdb,
                    Rocksdb2k,
                    RocksdbRows,
                    RocksdbZstd,
                    Fjall,
                    Fjall2k,
                ],
                cases: &["packages", "words", "source", "unihan", "cities", "lexicon"],
                records: 10_000_000,
                ..usual
            },
            Self::Mixes => Plan {
                engines: &[Sievedb, Rocksdb, Rocksdb2k, RocksdbRows, Fjall, Fjall2k],
                records: usual.records / 8,
                runs: 1,
                budget_mib: usual.budget_mib / 8,
                ..usual
            },
            Self::Ranges => Plan { cases: &["random", "random-ids", "dense-ids"], ..usual },
            Self::Values => Plan {
                engines: &[Sievedb, Rocksdb, Fjall],
                cases: &["2k-128k", "4k", "64k", "10m"],
                records: 1_000_000,
                ..usual
            },
            Self::Upkeep => Plan { engines: &[Sievedb, Rocksdb, Fjall], ..usual },
            Self::Service => Plan {
                engines: &[Sievedb, Rocksdb, RocksdbRecycled, Fjall, Surrealkv],
                records: 1_000_000,
                millis: 1_000,
                ..usual
            },
            Self::Features => Plan { engines: &[Sievedb], runs: 1, ..usual },
            Self::Scale => Plan {
                engines: &[Sievedb, Rocksdb, Rocksdb2k],
                cases: &["default-budget", "tight-budget"],
                records: 50_000_000,
                runs: 1,
                millis: 2_000,
                budget_mib: 256,
            },
            Self::Breadth => Plan {
                engines: &[Sievedb, SievedbZstd, Rocksdb, Rocksdb2k, Fjall, Fjall2k],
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
                millis: 100,
                ..usual
            },
        }
    }
}
