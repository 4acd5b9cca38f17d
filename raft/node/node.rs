//! Opens a node's directory and starts Raft on it.
//!
//! ```text
//! DIR/log/     a store with the Raft log, and the node's id
//! DIR/state/   the state machine
//! ```

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use anyhow::{Result, ensure};
use clap::value_parser;
use openraft::{Config, Raft, SnapshotPolicy};
use sievedb::Db;
use sievedb_raft::LogStore;
use sievedb_raft::kv::{StateMachine, TypeConfig};
use tokio::sync::Semaphore;

use crate::network::Network;

#[derive(clap::Args)]
pub struct Settings {
    /// The node's number, which no other node may have or have had.
    #[arg(long)]
    pub id: u64,
    /// The node's directory, which is created if need be.
    #[arg(long)]
    dir: PathBuf,
    /// Where clients and other nodes reach it. Port 0 takes a free one.
    #[arg(long, default_value = "127.0.0.1:7001")]
    pub listen: SocketAddr,
    /// Allow an address other than loopback. Whoever can reach it can read and change everything.
    #[arg(long)]
    pub allow_remote: bool,
    /// The stores' memory in MiB: a quarter for the log, and the rest for the state.
    #[arg(long, default_value_t = 256, value_parser = value_parser!(u32).range(8..))]
    memory: u32,
    /// The shortest election timeout, in milliseconds. Heartbeats go five times as often.
    #[arg(long, default_value_t = 500, value_parser = value_parser!(u64).range(10..=60_000))]
    election_timeout: u64,
    /// The entries between snapshots. As many again are kept, for followers that are behind.
    #[arg(long, default_value_t = 50_000, value_parser = value_parser!(u64).range(1..1 << 32))]
    snapshot_every: u64,
    /// Exit when standard input is closed, so as not to outlive the program that started it.
    #[arg(long)]
    pub exit_with_stdin: bool,
}

pub struct Node {
    pub id: u64,
    pub raft: Raft<TypeConfig, StateMachine>,
    pub machine: StateMachine,
    /// One snapshot is received at a time, so that retries cannot fill the disk.
    pub receiving: Arc<Semaphore>,
    /// The bytes of snapshots that have arrived since the process started.
    pub received: AtomicU64,
}

impl Node {
    pub async fn start(settings: &Settings) -> Result<Self> {
        let Settings { id, ref dir, memory, election_timeout, snapshot_every, .. } = *settings;
        let quarter = (memory as usize).saturating_mul((1 << 20) / 4);
        let db = Db::builder(dir.join("log")).memory_budget(quarter).open()?;
        // A node that took another's directory would take its votes too.
        match db.get("id")? {
            Some(owner) => ensure!(
                owner == id.to_string(),
                "{} belongs to node {}, not to node {id}",
                dir.display(),
                owner.escape_ascii()
            ),
            None => {
                let why = "has lost its log, and with it the votes that it cast";
                ensure!(!dir.join("state").exists(), "{} {why}", dir.display());
                db.insert("id", id.to_string())?;
            }
        }
        let log = LogStore::open(&db, "raft")?;
        let machine = StateMachine::open(dir.join("state"), quarter.saturating_mul(3))?;

        let config = Config {
            heartbeat_interval: election_timeout / 5,
            election_timeout_min: election_timeout,
            election_timeout_max: election_timeout * 2,
            // A node that wakes from a pause then does not unseat a healthy leader.
            enable_pre_vote: Some(true),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(snapshot_every),
            max_in_snapshot_log_to_keep: snapshot_every,
            replication_lag_threshold: snapshot_every * 2,
            ..Config::default()
        };
        let raft = Raft::new(id, config.validate()?.into(), Network, log, machine.clone()).await?;
        Ok(Self { id, raft, machine, receiving: Semaphore::new(1).into(), received: 0.into() })
    }
}
