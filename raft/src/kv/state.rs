//! The store that holds the state.
//!
//! | keyspace | key | value |
//! |---|---|---|
//! | `default` | the user's | the user's, with its expiry |
//! | `raft` | `applied`, `membership`, `time`, `format` | that record |
//!
//! The records change in the same batch as the keys, so every checkpoint and every recovery shows
//! a state together with its place in the log. Batches are not synced: what a power cut takes is
//! applied again from the log, which is purged only as far as a snapshot has made the state durable.
//!
//! # Two clocks
//!
//! Reads judge expiry by the log's time. The store has a clock of its own, by which it deletes
//! expired keys for good, and that one must lag. If it kept up, a compaction could delete a key just
//! before a power cut took the state back to an entry at which the key was alive. This replica would
//! then apply the next entry unlike the others. So the store's clock moves only when the store is
//! opened or a snapshot has been taken, and then only to the log's time of that durable state.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::UNIX_EPOCH;

use openraft::type_config::alias::SnapshotMetaOf;
use sievedb::{Db, Durability, Keyspace};

use super::config::TypeConfig;
use super::home::{Folder, SMALL_BUDGET};
use super::time::{Millis, to_time};
use crate::codec::{self, FORMAT, FORMAT_KEY, encode, invalid};

const RECORDS: &str = "raft";
pub(super) const APPLIED: &str = "applied";
pub(super) const MEMBERSHIP: &str = "membership";
pub(super) const TIME: &str = "time";

pub(super) type Meta = SnapshotMetaOf<TypeConfig>;

pub(super) struct State {
    pub db: Db,
    pub records: Keyspace,
    store_clock: Arc<AtomicU64>,
    /// Last, so that the store is closed before its files can be deleted.
    pub folder: Arc<Folder>,
}

impl State {
    pub fn open(folder: Arc<Folder>, memory_budget: usize, may_create: bool) -> io::Result<Self> {
        let store_clock = Arc::new(AtomicU64::new(0));
        let reading = store_clock.clone();
        let db = (folder.home.disk.store(&folder.path))
            .create(may_create)
            .memory_budget(memory_budget)
            .durability(Durability::Buffered)
            .clock(move || to_time(reading.load(SeqCst)))
            .open()?;
        if may_create && !codec::check_format(&db.keyspace(RECORDS)?)? {
            db.keyspace(RECORDS)?.insert(FORMAT_KEY, encode(&FORMAT)?)?;
            db.sync()?;
        }
        let state = Self::of(db, store_clock, folder)?;
        // What a store shows when it is opened is durable.
        state.allow_expiry(state.time()?);
        Ok(state)
    }

    /// Opens a snapshot, and changes none of its files.
    pub fn inspect(folder: Arc<Folder>) -> io::Result<Self> {
        let builder = folder.home.disk.store(&folder.path).memory_budget(SMALL_BUDGET);
        Self::of(builder.read_only(true).clock(|| UNIX_EPOCH).open()?, Arc::default(), folder)
    }

    fn of(db: Db, store_clock: Arc<AtomicU64>, folder: Arc<Folder>) -> io::Result<Self> {
        match db.existing_keyspace(RECORDS) {
            Ok(records) if codec::check_format(&records)? => {
                Ok(Self { db, records, store_clock, folder })
            }
            _ => Err(invalid(format!("{} is no state machine's store", folder.path.display()))),
        }
    }

    /// Where the state stands in the log. Nothing may be applied meanwhile.
    pub fn meta(&self) -> io::Result<Meta> {
        Ok(Meta {
            last_log_id: codec::load(&self.records, APPLIED)?,
            last_membership: codec::load(&self.records, MEMBERSHIP)?.unwrap_or_default(),
        })
    }

    /// The log's time.
    pub fn time(&self) -> io::Result<Millis> {
        Ok(codec::load(&self.records, TIME)?.unwrap_or(0))
    }

    /// Lets the store delete the keys that had expired by `time`.
    pub fn allow_expiry(&self, time: Millis) {
        self.store_clock.fetch_max(time, SeqCst);
    }
}
