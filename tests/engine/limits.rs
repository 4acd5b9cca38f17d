//! Real processes under Unix's limits on files and descriptors, and across a fork.

use std::thread;

use sievedb::{Db, Durability, Error};

use crate::harness::config::Config;
use crate::processes::*;
use crate::support::*;

/// Runs in a child process.
pub fn play(role: &str, store: &str) {
    match role {
        "long tables" => fill_until_refused(store),
        "many tables" => use_many_tables(store),
        "counts threads" => count_threads(store),
        "many stores" => use_many_stores(store),
        "stays within its budget" => write_and_read_in_turn(store),
        "forks" => fork(store),
        _ => panic!("there is no role {role:?}"),
    }
}

const SMALL_FILES: &str = "trap '' XFSZ; ulimit -f 300";

#[test]
fn a_log_that_meets_the_file_size_limit_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut child = spawn("long logs", dir.path(), SMALL_FILES);
    let mut acknowledged = [0; WRITERS];
    acknowledgements(&mut child).for_each(|(writer, n)| acknowledged[writer] = n + 1);
    assert!(child.wait().unwrap().success() && acknowledged.iter().sum::<usize>() > 100);
    check(&CONFIG.builder(dir.path()).open().unwrap(), &acknowledged);
}

fn fill_until_refused(store: &str) {
    let db = Config { table_bytes: 8 << 20, ..CONFIG.buffered() }.builder(store).open().unwrap();
    for n in 0.. {
        db.insert(key(n), value(n, 40)).unwrap();
        println!("committed 0 {n}");
        if let Some(error) = (n % 500 == 0).then(|| db.compact().err()).flatten() {
            assert_too_large(&error);
            return assert_holds(&db, 0..=n);
        }
    }
}

#[test]
fn a_compaction_that_meets_the_file_size_limit_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let mut child = spawn("long tables", dir.path(), SMALL_FILES);
    let written = acknowledgements(&mut child).count();
    assert!(child.wait().unwrap().success() && written > 1000);
    assert_holds(&CONFIG.builder(dir.path()).open().unwrap(), 0..written);
}

fn use_many_tables(store: &str) {
    let config = Config { table_bytes: 1024, ..CONFIG.buffered() };
    let db = config.builder(store).open().unwrap();
    fill(&db, (0..4000).map(|n| n * 7 % 4000));
    db.compact().unwrap();
    assert!(db.stats().keyspaces[0].runs[0].tables > 128);
    db.close().unwrap();
    let db = config.builder(store).open().unwrap();
    let iters: Vec<_> = (0..100).map(|n| db.range(key(n * 40)..)).collect();
    let started: Vec<_> =
        iters.into_iter().map(|mut iter| (iter.next().unwrap().unwrap(), iter)).collect();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..4000).for_each(|n| assert!(db.contains_key(key(n * 37 % 4000)).unwrap()))
            });
        }
    });
    assert_holds(&db, 0..4000);
    drop(started);
}

#[test]
fn sixty_four_open_files_are_enough() {
    succeeds("many tables", "ulimit -n 64");
}

/// The rest of the program then takes every descriptor that is left.
fn use_many_stores(store: &str) {
    let config = Config { table_bytes: 1024, ..CONFIG.buffered() };
    let paths = ["", ".2", ".3", ".4"].map(|suffix| format!("{store}{suffix}"));
    let stores = paths.each_ref().map(|path| config.builder(path).open().unwrap());
    for db in &stores {
        fill(db, 0..2000);
        db.compact().unwrap();
        assert!(db.stats().keyspaces[0].runs[0].tables > 70);
    }
    stores.iter().for_each(|db| assert_holds(db, 0..2000));
    let hogs: Vec<_> = std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()).collect();
    for db in &stores {
        fill(db, 2000..2200);
        db.flush().unwrap();
        assert_holds(db, 0..2200);
    }
    drop((hogs, stores));
    paths[1..].iter().for_each(|path| std::fs::remove_dir_all(path).unwrap());
}

#[test]
fn stores_share_one_cap_on_open_files_and_give_way_when_none_is_left() {
    succeeds("many stores", "ulimit -n 256");
}

#[expect(unsafe_code, reason = "the standard library cannot fork")]
fn fork(store: &str) {
    let (db, temporary) = (CONFIG.builder(store).open().unwrap(), Db::temporary().unwrap());
    fill(&db, 0..100);
    let (snapshot, mut iter) = (db.snapshot(), db.iter());
    iter.next();
    // SAFETY: the child uses nothing but the handles, which are made to cope with this.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let uses = [
            db.insert("child", ""),
            db.get(key(0)).map(drop),
            db.snapshot().get(&db, key(0)).map(drop),
            iter.next().unwrap().map(drop),
            db.update(key(0), |_| Some("")).map(drop),
            db.checkpoint(format!("{store}.copy")),
            db.flush(),
            db.close(),
        ];
        drop((db, temporary, snapshot, iter));
        let all_fail =
            uses.iter().all(|it| it.as_ref().is_err_and(|it| it.to_string().contains("fork")));
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(if all_fail { 7 } else { 1 }) };
    }
    let mut status = 0;
    // SAFETY: `status` is valid to write to.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(libc::WEXITSTATUS(status), 7);
    assert!(matches!(CONFIG.builder(store).open(), Err(Error::Locked { .. })));
    for db in [db, temporary] {
        fill(&db, 0..200);
        db.compact().unwrap();
        assert_holds(&db, 0..200);
    }
}

#[test]
fn a_forked_child_can_neither_use_nor_harm_its_parents_store() {
    without_hanging(|| succeeds("forks", ""));
}

fn count_threads(store: &str) {
    let count = |what| std::fs::read_dir(format!("/proc/self/{what}")).unwrap().count();
    let before = [count("task"), count("fd")];
    let db = CONFIG.buffered().builder(store).open().unwrap();
    fill(&db, 0..1000);
    assert!(count("task") > before[0]);
    drop(db);
    assert_eq!(count("fd"), before[1]);
    // A thread that has been joined may be listed for a moment longer.
    without_hanging(move || wait_until(|| count("task") == before[0] + 1));
}

#[test]
#[cfg(target_os = "linux")]
fn no_thread_or_descriptor_outlives_the_last_handle() {
    succeeds("counts threads", "");
}

/// Memtables and the cache take turns at the same share of the budget, in different threads.
fn write_and_read_in_turn(store: &str) {
    const BUDGET: usize = 96 << 20;
    const KEYS: usize = BUDGET / 500;
    let peak = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        1024 * line.trim_end_matches("kB").trim().parse::<usize>().unwrap()
    };
    let builder = Db::builder(store).memory_budget(BUDGET).durability(Durability::Buffered);
    let db = builder.open().unwrap();
    fill(&db, 0..100);
    db.compact().unwrap();
    let program = peak();
    let write = || (0..KEYS).for_each(|n| db.insert(scattered(n), value(n, 500)).unwrap());
    let read = || (0..KEYS).for_each(|n| assert!(db.get(scattered(n)).unwrap().is_some()));
    for _ in 0..2 {
        thread::scope(|scope| _ = scope.spawn(write));
        db.flush().unwrap();
        read();
    }
    let share = (peak() - program) as f64 / BUDGET as f64;
    assert!(share <= 1.15, "{share:.2} times the budget was resident");
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn resident_memory_stays_near_the_budget() {
    let dir = tempfile::tempdir().unwrap();
    let child = spawn("stays within its budget", dir.path(), "");
    assert!(child.wait_with_output().unwrap().status.success());
}
