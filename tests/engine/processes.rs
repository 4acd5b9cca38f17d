//! Real processes on the real disk. Each child is this test binary, running [`child`].

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::{env, thread};

use fastrand::Rng;
use sievedb::{Db, Error};

use crate::harness::config::Config;
use crate::support::*;

pub const WRITERS: usize = 2;
const SLOTS: usize = 150;
pub const CONFIG: Config =
    Config { memtable_bytes: 16 << 10, table_bytes: 4 << 10, ..Config::THREADED };

/// Starts a child in `role`, after the shell commands in `limits`.
pub fn spawn(role: &str, store: &Path, limits: &str) -> Child {
    let shell = ["sh", "-ec", &format!("{limits}\nexec \"$@\""), "sh"].map(OsString::from);
    let shell = shell.into_iter().filter(|_| !limits.is_empty());
    let mut words =
        shell.chain(env::var_os("EMULATOR")).chain([env::current_exe().unwrap().into()]);
    Command::new(words.next().unwrap())
        .args(words)
        .args(["--exact", "processes::child", "--ignored", "--nocapture"])
        .envs([("CHILD_ROLE", role.as_ref()), ("CHILD_STORE", store)])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// The writer and the number of each batch that the child says it has committed.
pub fn acknowledgements(child: &mut Child) -> impl Iterator<Item = (usize, usize)> + use<> {
    BufReader::new(child.stdout.take().unwrap()).lines().filter_map(|line| {
        let line = line.unwrap();
        let (writer, batch) = line.split_once("committed ")?.1.split_once(' ')?;
        Some((writer.parse().unwrap(), batch.parse().unwrap()))
    })
}

#[test]
#[ignore = "the other tests run this in a process of its own"]
fn child() {
    let (Ok(role), Ok(store)) = (env::var("CHILD_ROLE"), env::var("CHILD_STORE")) else { return };
    match role.as_str() {
        "synced" => write_until_refused(CONFIG, &store),
        "large values" => write_until_refused(Config { blob_threshold: 30, ..CONFIG }, &store),
        "buffered" => write_until_refused(CONFIG.buffered(), &store),
        "long logs" => {
            write_until_refused(Config { memtable_bytes: 8 << 20, ..CONFIG.buffered() }, &store)
        }
        "thread-local" => end_a_thread_that_holds_the_store(&store),
        #[cfg(unix)]
        role => crate::limits::play(role, &store),
        #[cfg(not(unix))]
        role => panic!("there is no role {role:?}"),
    }
}

fn batches_of(db: &Db, writer: usize) -> usize {
    db.get(key(writer)).unwrap().map_or(0, |count| str::from_utf8(&count).unwrap().parse().unwrap())
}

/// Batch `n` counts itself in one keyspace, and in another adds a row and removes an old one.
fn write_until_refused(config: Config, store: &str) {
    let db = &config.builder(store).open().unwrap();
    let write = move |writer: usize| -> sievedb::Result<()> {
        let rows = db.keyspace(&format!("rows{writer}"))?;
        for n in batches_of(db, writer).. {
            let mut batch = db.batch();
            batch.insert(&rows, key(n), value(n, 40));
            batch.insert(db, key(writer), (n + 1).to_string());
            if let Some(old) = n.checked_sub(SLOTS) {
                batch.remove(&rows, key(old));
            }
            batch.commit()?;
            // One write, so that a kill cannot leave half a line. It fails if the parent is gone.
            std::io::stdout().write_all(format!("committed {writer} {n}\n").as_bytes()).unwrap();
        }
        Ok(())
    };
    thread::scope(|scope| {
        for writer in 0..WRITERS {
            scope.spawn(move || assert_too_large(&write(writer).unwrap_err()));
        }
    });
    check(db, &[0; WRITERS]);
}

pub fn assert_too_large(error: &Error) {
    match error {
        Error::Halted(cause) => assert_too_large(cause),
        Error::Io { cause, .. } => assert_eq!(cause.kind(), std::io::ErrorKind::FileTooLarge),
        _ => panic!("{error}"),
    }
}

/// The store holds whole batches, and at least `acknowledged` of each writer's.
pub fn check(db: &Db, acknowledged: &[usize; WRITERS]) {
    for (writer, &acknowledged) in acknowledged.iter().enumerate() {
        let batches = batches_of(db, writer);
        assert!(batches >= acknowledged, "{batches} batches are left of {acknowledged}");
        if batches > 0 {
            assert_holds(
                &db.keyspace(&format!("rows{writer}")).unwrap(),
                batches.saturating_sub(SLOTS)..batches,
            );
        }
    }
}

/// Kills writers of one store, over and over. Odd seeds are buffered. Returns the number of kills.
pub fn run_seed(seed: u64) -> usize {
    const KILLS: usize = 10;
    let mut rng = Rng::with_seed(seed);
    let dir = tempfile::tempdir().unwrap();
    let mut acknowledged = [0; WRITERS];
    for kill in 0..KILLS {
        let role =
            [["synced", "large values"], ["buffered", "long logs"]][seed as usize % 2][kill % 2];
        let mut child = spawn(role, dir.path(), "");
        let mut lines = acknowledgements(&mut child);
        let mut note = |(writer, n): (usize, usize)| acknowledged[writer] = n + 1;
        // Some die while they are still recovering from the last kill.
        if kill % 4 != 3 {
            lines.by_ref().take(rng.usize(1..400)).for_each(&mut note);
        }
        thread::sleep(std::time::Duration::from_micros(rng.u64(..6000)));
        assert!(child.try_wait().unwrap().is_none(), "the child ended by itself");
        child.kill().unwrap();
        child.wait().unwrap();
        lines.for_each(note);
        // A read-only look leaves the recovery to the next child.
        check(&CONFIG.builder(dir.path()).read_only(kill % 3 != 0).open().unwrap(), &acknowledged);
    }
    KILLS
}

#[test]
fn every_acknowledged_write_survives_kill_9() {
    without_hanging(|| (0..2).for_each(|seed| _ = run_seed(seed)));
}

pub fn succeeds(role: &str, limits: &str) {
    let dir = tempfile::tempdir().unwrap();
    let output = spawn(role, dir.path(), limits).wait_with_output().unwrap();
    assert!(output.status.success() && dir.path().join("MANIFEST").exists(), "{output:?}");
}

fn end_a_thread_that_holds_the_store(store: &str) {
    thread_local!(static HELD: std::cell::OnceCell<Db> = const { std::cell::OnceCell::new() });
    let path = store.to_owned();
    let work = move || HELD.with(|held| fill(held.get_or_init(|| Db::open(path).unwrap()), 0..1));
    thread::spawn(work).join().unwrap();
    if cfg!(windows) {
        wait_until(|| Db::open(store).is_ok());
    }
    assert_holds(&Db::open(store).unwrap(), 0..1);
}

#[test]
fn a_store_in_a_thread_local_closes_with_its_thread() {
    without_hanging(|| succeeds("thread-local", ""));
}

#[test]
fn a_store_opens_once_until_its_holder_is_gone() {
    let dir = tempfile::tempdir().unwrap();
    let store = dir.path().join("store");
    // Windows lets few users make links, and ignores the case of names.
    let link = dir.path().join(if cfg!(unix) { "link" } else { "STORE" });
    #[cfg(unix)]
    std::os::unix::fs::symlink(&store, &link).unwrap();
    let assert_locked = || {
        for path in [&store, &link] {
            let error = Db::open(path).unwrap_err();
            assert!(
                matches!(&error, Error::Locked { path: named, .. } if named == path),
                "{error}"
            );
        }
    };
    let db = Db::open(&store).unwrap();
    assert_locked();
    drop(db);

    let mut child = spawn("synced", &store, "");
    let mut lines = acknowledgements(&mut child);
    lines.next().unwrap();
    assert_locked();
    for _ in 0..10 {
        lines.nth(50).unwrap();
        check(&Db::builder(&link).read_only(true).open().unwrap(), &[0; WRITERS]);
    }
    child.kill().unwrap();
    child.wait().unwrap();
    check(&Db::open(&link).unwrap(), &[0; WRITERS]);
}
