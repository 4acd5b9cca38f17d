//! Entries to test with, and replicas on a simulated disk.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use openraft::entry::RaftEntry;
use openraft::storage::{IOFlushed, RaftLogStorage, RaftStateMachine};
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::{EntryOf, LogIdOf};
use sievedb::Db;
use sievedb::testing::{SimFs, Tuning};
use sievedb_raft::LogStore;
use sievedb_raft::kv::{Command, Op, Snapshot, StateMachine, TypeConfig};

pub const BUDGET: usize = 8 << 20;

pub type Entry = EntryOf<TypeConfig>;
pub type Log = LogStore<TypeConfig>;
/// Each key's value and expiry.
pub type Contents = BTreeMap<Vec<u8>, (Vec<u8>, Option<SystemTime>)>;

pub fn log_id(term: u64, index: u64) -> LogIdOf<TypeConfig> {
    openraft::testing::log_id::<TypeConfig>(term, 1, index)
}

pub fn time(millis: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(millis)
}

pub fn entry(index: u64, millis: u64, ops: impl Into<Vec<Op>>) -> Entry {
    Entry::new_normal(log_id(1, index), Command::at(time(millis), ops).unwrap())
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// An entry that inserts a key of its own, with a value that depends on the term too.
pub fn filler(term: u64, index: u64, len: usize) -> Entry {
    let ops = [Op::insert(format!("key {index}"), noise(term << 32 | index, len))];
    Entry::new_normal(log_id(term, index), Command::at(time(index), ops).unwrap())
}

pub fn expiring(key: &str, value: impl Into<Vec<u8>>, millis: u64) -> Op {
    Op::Insert { key: key.into(), value: value.into(), ttl: Some(Duration::from_millis(millis)) }
}

pub fn add(key: &str, delta: i64) -> Op {
    Op::Add { key: key.into(), delta }
}

/// Sizes so small that a few entries cause flushes and compactions.
pub fn tuning(disk: &SimFs, threads: bool) -> Tuning {
    Tuning {
        fs: Arc::new(disk.clone()),
        threads,
        memtable_bytes: Some(4 << 10),
        table_bytes: Some(4 << 10),
        hash_seed: Some(1),
        ..Tuning::default()
    }
}

pub fn open_log(disk: &SimFs, threads: bool) -> io::Result<(Db, Log)> {
    let db = Db::builder("/log").memory_budget(BUDGET).tuning(tuning(disk, threads)).open()?;
    Log::open(&db, "raft").map(|log| (db, log))
}

pub fn open_machine(disk: &SimFs) -> io::Result<StateMachine> {
    StateMachine::open_tuned("/state", BUDGET, tuning(disk, false))
}

/// Makes the append, and returns what waits until it is reported.
pub async fn start_append(
    log: &mut Log,
    entries: Vec<Entry>,
) -> io::Result<impl Future<Output = io::Result<()>> + use<>> {
    let (done, synced) = TypeConfig::oneshot();
    log.append(entries, IOFlushed::signal(done)).await?;
    Ok(async { synced.await.expect("every append is reported") })
}

pub async fn append(log: &mut Log, entries: Vec<Entry>) -> io::Result<()> {
    start_append(log, entries).await?.await
}

pub async fn apply(machine: &mut StateMachine, entries: impl IntoIterator<Item = Entry>) {
    let entries: Vec<_> = entries.into_iter().map(|entry| Ok((entry, None))).collect();
    machine.apply(futures_util::stream::iter(entries)).await.unwrap();
}

pub fn contents(machine: &StateMachine) -> Contents {
    let view = machine.view().unwrap();
    let entries = view.range(..).map(Result::unwrap);
    let entries =
        entries.inspect(|(key, value)| assert_eq!(view.get(key).unwrap().as_ref(), Some(value)));
    entries.map(|(key, value)| (key.into(), (value.bytes.into(), value.expires))).collect()
}

pub fn stream_of(snapshot: &Snapshot) -> Vec<u8> {
    let mut stream = Vec::new();
    snapshot.snapshot.send(&mut stream).unwrap();
    stream
}

pub async fn install(machine: &mut StateMachine, stream: &[u8]) -> io::Result<()> {
    let Snapshot { meta, snapshot } = machine.receive_snapshot(stream)?;
    machine.install_snapshot(&meta, snapshot).await
}

/// How many of a state machine's folders have files.
pub fn folders(disk: &SimFs) -> usize {
    let files = disk.files();
    let mut folders: Vec<_> =
        files.keys().filter_map(|path| path.parent()?.file_name()?.to_str()).collect();
    folders.dedup();
    folders.iter().filter(|folder| folder.starts_with("folder-")).count()
}

#[track_caller]
pub fn assert_fails<T>(result: io::Result<T>, cause: &str) {
    let error = result.err().expect("it should have failed").to_string();
    assert!(error.contains(cause), "{error:?} should say {cause:?}");
}
