//! The engines by name, with each set-up of a peer as an engine of its own.

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Name {
    Sievedb,
    /// sievedb with zstd
    SievedbZstd,
    /// sievedb from the checkout that --baseline names
    Baseline,
    /// RocksDB with Bloom filters, LZ4 and 4 KiB blocks
    Rocksdb,
    /// The same with 2 KiB blocks
    #[value(name = "rocksdb-2k")]
    Rocksdb2k,
    /// The same with 2 KiB blocks, and two thirds of the cache for rows
    RocksdbRows,
    /// The same with 4 KiB blocks and recycled logs
    RocksdbRecycled,
    /// The same with 4 KiB blocks, and zstd with a dictionary in the last level
    RocksdbZstd,
    /// RocksDB with Ribbon filters
    Ribbon,
    /// fjall with 4 KiB blocks
    Fjall,
    /// fjall with 2 KiB blocks
    #[value(name = "fjall-2k")]
    Fjall2k,
    /// surrealkv with 4 KiB blocks
    Surrealkv,
    /// surrealkv with 2 KiB blocks
    #[value(name = "surrealkv-2k")]
    Surrealkv2k,
    BfTree,
    Lmdb,
    Redb,
}

impl Name {
    pub fn label(self) -> &'static str {
        match self {
            Self::Sievedb => "sievedb",
            Self::SievedbZstd => "sievedb zstd",
            Self::Baseline => "baseline",
            Self::Rocksdb => "RocksDB",
            Self::Rocksdb2k => "RocksDB 2 KiB",
            Self::RocksdbRows => "RocksDB rows",
            Self::RocksdbRecycled => "RocksDB recycled",
            Self::RocksdbZstd => "RocksDB zstd",
            Self::Ribbon => "RocksDB Ribbon",
            Self::Fjall => "fjall",
            Self::Fjall2k => "fjall 2 KiB",
            Self::Surrealkv => "surrealkv",
            Self::Surrealkv2k => "surrealkv 2 KiB",
            Self::BfTree => "bf-tree",
            Self::Lmdb => "LMDB",
            Self::Redb => "redb",
        }
    }

    /// The engine that this is a set-up of. The lead is over the best of a family.
    pub fn family(self) -> Self {
        match self {
            Self::Rocksdb2k | Self::RocksdbRows | Self::RocksdbRecycled => Self::Rocksdb,
            Self::Fjall2k => Self::Fjall,
            Self::Surrealkv2k => Self::Surrealkv,
            other => other,
        }
    }

    pub fn is_sievedb(self) -> bool {
        matches!(self, Self::Sievedb | Self::SievedbZstd | Self::Baseline)
    }

    /// Whether it rewrites pages at every commit, which makes a long load of single puts too slow.
    pub fn is_b_tree(self) -> bool {
        matches!(self, Self::Lmdb | Self::Redb)
    }

    pub fn block_bytes(self) -> usize {
        if matches!(self, Self::Rocksdb2k | Self::RocksdbRows | Self::Fjall2k | Self::Surrealkv2k) {
            2048
        } else {
            4096
        }
    }

    /// Whether the main suite runs it on every shape, without being asked to.
    pub fn runs_every_shape(self) -> bool {
        !matches!(
            self,
            Self::RocksdbRecycled
                | Self::Ribbon
                | Self::Surrealkv
                | Self::Surrealkv2k
                | Self::BfTree
        )
    }

    /// Whether it takes part in a row. A set-up is left out of those that it cannot change.
    pub fn measures(self, row: &str) -> bool {
        let among = |starts: &[&str]| starts.iter().any(|start| row.starts_with(start));
        match self {
            Self::RocksdbRows => among(&["get", "steady-get", "ycsb", "stored"]),
            Self::RocksdbRecycled => {
                among(&["load", "put-", "overwrite", "synced", "ycsb-a", "tasks", "counter-batch"])
            }
            Self::RocksdbZstd => among(&["disk", "stored"]),
            Self::SievedbZstd => {
                among(&["disk", "stored"])
                    || ["get", "get-many", "seek", "count", "compact", "flush", "ingest", "open"]
                        .iter()
                        .any(|call| row.strip_prefix("call-") == Some(call))
            }
            Self::Surrealkv => !among(&["wasted", "filter-bits", "ingest", "counter", "follow"]),
            Self::Surrealkv2k => among(&["get", "steady-get", "scan", "seek", "cold"]),
            // Without a log it cannot sync or reopen, and it has no backward scan or transaction.
            Self::BfTree => {
                row != "ycsb-e"
                    && among(&["get", "steady-get", "load", "put-", "overwrite", "ycsb"])
            }
            _ => true,
        }
    }
}
