//! Small things that many tests need.

use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::task::{Context, Poll, Wake};
use std::thread;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use sievedb::testing::{Call, CallKind, Fate, SimFs, Tuning};
use sievedb::{Builder, Bytes, Db, Durability, Keyspace};

use crate::harness::config::Config;

pub type Action = fn(&Db) -> sievedb::Result<()>;

pub fn key(n: usize) -> String {
    format!("key{n:06}")
}

/// `len` bytes that depend on `n` and do not compress.
pub fn value(n: usize, len: usize) -> Vec<u8> {
    let mut value = vec![0; len];
    fastrand::Rng::with_seed(n as u64).fill(&mut value);
    value
}

pub fn new_store(config: Config) -> (SimFs, Db) {
    let disk = SimFs::new(0);
    let db = config.open(&disk).unwrap();
    (disk, db)
}

pub fn fill(keyspace: &Keyspace, numbers: impl IntoIterator<Item = usize>) {
    numbers.into_iter().for_each(|n| keyspace.insert(key(n), value(n, 40)).unwrap());
}

pub fn rows(keyspace: &Keyspace) -> Vec<(Bytes, Bytes)> {
    keyspace.iter().collect::<Result<_, _>>().unwrap()
}

/// The keyspace holds what [`fill`] writes for these numbers, and nothing else.
#[track_caller]
pub fn assert_holds(keyspace: &Keyspace, numbers: impl IntoIterator<Item = usize>) {
    let expected: Vec<_> =
        numbers.into_iter().map(|n| (key(n).into(), value(n, 40).into())).collect();
    let found = rows(keyspace);
    assert!(
        found == expected,
        "{} rows, which are not the {} expected",
        found.len(),
        expected.len()
    );
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Whether a message has the path in it, with either of Windows' separators.
pub fn names(message: &str, path: &Path) -> bool {
    message.replace('\\', "/").contains(&path.to_str().unwrap().replace('\\', "/"))
}

/// Whether `path` is a log that holds more than its header.
pub fn is_log_in_use(disk: &SimFs, path: &Path) -> bool {
    has_extension(path, "wal") && disk.files().get(path).is_some_and(|log| log.len() > 32)
}

pub fn files_of(disk: &SimFs, extension: &str) -> Vec<(PathBuf, Vec<u8>)> {
    let files = disk.files().into_iter().filter(|(path, _)| has_extension(path, extension));
    files.map(|(path, bytes)| (path, bytes.to_vec())).collect()
}

pub fn bytes_of(disk: &SimFs, extension: &str) -> usize {
    files_of(disk, extension).iter().map(|(_, bytes)| bytes.len()).sum()
}

pub fn disk_bytes(disk: &SimFs) -> usize {
    disk.files().values().map(|file| file.len()).sum()
}

/// What a store does when it is left alone for a while.
pub fn idle(db: &Db) {
    for _ in 0..30 {
        db.tick().unwrap();
        db.wait_idle().unwrap();
    }
}

/// Buffered, and otherwise with the default sizes. It has no threads, so all its work can be counted.
pub fn unthreaded(fs: Option<&SimFs>, path: impl AsRef<Path>) -> Builder {
    let mut tuning = Tuning { threads: false, hash_seed: Some(7), ..Tuning::default() };
    tuning.fs = fs.map_or(tuning.fs, |fs| Arc::new(fs.clone()));
    Db::builder(path.as_ref()).durability(Durability::Buffered).tuning(tuning)
}

/// A key that is far from those of the numbers beside `n`.
pub fn scattered(n: usize) -> [u8; 8] {
    (n as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes()
}

/// A copy of the disk on which one file has other contents, or is gone.
pub fn with_file(disk: &SimFs, path: &Path, bytes: Option<&[u8]>) -> SimFs {
    let copy = disk.after_kill();
    copy.remove(path).unwrap();
    if let Some(bytes) = bytes {
        copy.create(path).unwrap().write_at(bytes, 0).unwrap();
    }
    copy
}

/// Turns a hang into a failure. The limit is far beyond what any machine needs.
pub fn without_hanging(test: impl FnOnce() + Send + 'static) {
    let (running, ended) = mpsc::channel::<()>();
    let thread = thread::spawn(move || {
        let _running = running;
        test();
    });
    assert!(
        ended.recv_timeout(Duration::from_secs(150)) != Err(RecvTimeoutError::Timeout),
        "it hangs"
    );
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
}

/// The least that an executor can be.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(thread::Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let (mut future, waker) = (pin!(future), Arc::new(Unpark(thread::current())).into());
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}

/// For use within [`without_hanging`].
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    while !condition() {
        thread::sleep(Duration::from_millis(1));
    }
}

/// Holds up certain calls, as a slow disk would, until it is opened.
#[derive(Default)]
pub struct Gate {
    /// How many calls have arrived, and what is to become of them.
    state: Mutex<(usize, Option<Fate>)>,
    changed: Condvar,
}

impl Gate {
    pub fn before(disk: &SimFs, holds: impl Fn(Call) -> bool + Send + Sync + 'static) -> Arc<Self> {
        let gate = Arc::<Self>::default();
        let shared = gate.clone();
        disk.intercept(move |_, call| if holds(call) { shared.pass() } else { Fate::Proceed });
        gate
    }

    pub fn before_table_writes(disk: &SimFs) -> Arc<Self> {
        Self::before(disk, |call| call.kind == CallKind::Write && has_extension(call.path, "sst"))
    }

    fn pass(&self) -> Fate {
        let mut state = self.state.lock();
        state.0 += 1;
        self.changed.notify_all();
        self.changed.wait_while(&mut state, |state| state.1.is_none());
        state.1.expect("it was opened")
    }

    pub fn wait_for_arrival(&self) {
        self.changed.wait_while(&mut self.state.lock(), |state| state.0 == 0);
    }

    pub fn open(&self, verdict: Fate) {
        self.state.lock().1 = Some(verdict);
        self.changed.notify_all();
    }
}
