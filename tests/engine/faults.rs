//! Fails each I/O call of a workload in turn: once, for good, or by filling the disk.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use sievedb::testing::{Call, CallKind, Fate, SimFs};
use sievedb::{Durability, Error, Result};

use crate::harness::config::STORE;
use crate::harness::driver::Driver;
use crate::harness::model::contents;
use crate::harness::ops::{Change, Exit, Op, Write};
use crate::harness::replay::{self, chosen_seed, seeds};
use crate::harness::workload::Workload;
use crate::support::is_log_in_use;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Once,
    ForGood,
    DiskFull,
}

#[derive(Debug)]
struct Injector {
    fault: Fault,
    calls_to_go: usize,
    struck: Option<(CallKind, PathBuf)>,
    /// Whether the file that was struck had another name by then.
    was_renamed: bool,
}

impl Injector {
    fn before(&mut self, disk: &SimFs, call: Call) -> Fate {
        if self.struck.is_some() {
            return if self.fault == Fault::ForGood { Fate::Fail } else { Fate::Proceed };
        }
        if self.calls_to_go > 0 {
            self.calls_to_go -= 1;
            return Fate::Proceed;
        }
        self.struck = Some((call.kind, call.path.into()));
        self.was_renamed = !disk.files().contains_key(call.path);
        if self.fault == Fault::DiskFull {
            disk.set_capacity(disk.files().values().map(|file| file.len()).sum::<usize>() + 3);
            return Fate::Proceed;
        }
        Fate::Fail
    }
}

/// Makes one call fail and sees the store through to recovery. `None` if there are fewer calls.
fn inject(workload: &Workload, fault: Fault, call: usize) -> Option<CallKind> {
    let injector = Arc::new(Mutex::new(Injector {
        fault,
        calls_to_go: call,
        struck: None,
        was_renamed: false,
    }));
    let shared = injector.clone();
    let mut driver = Driver::new(workload.config, move |disk| {
        let injector = shared.clone();
        if injector.lock().struck.is_none() {
            disk.intercept(move |disk, call| injector.lock().before(disk, call));
        }
    });

    let (mut ops, mut last_op) = (workload.ops.iter(), None);
    let mut result = driver.open();
    // A full disk does no harm until a file has to grow.
    let is_unhurt = |driver: &Driver| {
        fault == Fault::DiskFull && driver.db().is_some_and(|db| db.sync().is_ok())
    };
    while injector.lock().struck.is_none() || (result.is_ok() && is_unhurt(&driver)) {
        result.unwrap();
        last_op = Some(ops.next()?);
        result = driver.apply(last_op?);
    }
    let (kind, path) = injector.lock().struck.clone()?;
    let context =
        format!("{fault:?} at call {call}, {kind:?} of {}, in {last_op:?}", path.display());
    let _context = replay::Context(context);

    if let Err(error) = &result {
        assert_is_io(error);
    }
    if driver.db().is_some() {
        let in_store =
            path.starts_with(STORE) && !matches!(last_op, Some(Op::Restart(..) | Op::Upgrade));
        let is_table = path.extension().is_some_and(|extension| extension == "sst");
        // The manifest is appended to through the handle that made it, under its first name.
        let is_manifest = path.ends_with("MANIFEST.tmp") && injector.lock().was_renamed;
        let is_in_use = is_manifest || is_log_in_use(&driver.disk, &path);
        let must_halt = in_store && is_in_use && matches!(kind, CallKind::Write | CallKind::Sync);
        let halted = go_on(&mut driver, fault);
        assert!(halted || !must_halt || fault == Fault::DiskFull, "writes went on");
        let may_halt =
            !is_table && !matches!(kind, CallKind::Read | CallKind::Remove | CallKind::Lock);
        assert!(
            !halted || may_halt || fault != Fault::Once,
            "nothing was in doubt, and yet it halted"
        );
    }

    // The power may fail now, or after the store has been reopened over the same page cache.
    let found =
        contents(&driver.open_at(&driver.disk.after_power_cut(call as u64), STORE, false).unwrap());
    driver.history.clone().rewind_to(&found.unwrap(), driver.clock.now());
    driver.disk.heal();
    driver.drop_handles();
    driver.open().unwrap();
    let cut = Op::Restart(Exit::PowerCut(call as u64), driver.config);
    for op in ops.take(call % 4).chain([&cut]) {
        driver.apply(op).unwrap();
    }
    driver.check_last_checkpoint(&driver.disk);
    Some(kind)
}

fn assert_is_io(error: &Error) {
    match error {
        Error::Io { .. } | Error::DiskFull { .. } => {}
        Error::Halted(cause) => assert_is_io(cause),
        _ => panic!("the failure was reported as: {error}"),
    }
}

/// Reads must stay right. A write must be refused, or else survive. Returns whether it was refused.
fn go_on(driver: &mut Driver, fault: Fault) -> bool {
    let db = driver.db().expect("it is open").clone();
    let read = |driver: &mut Driver| -> Result<()> {
        driver.history.settle(&contents(&db)?, driver.clock.now());
        Ok(())
    };
    if let Err(error) = read(driver) {
        assert!(fault == Fault::ForGood, "a read failed: {error}");
    }
    driver.disk.heal();
    read(driver).unwrap();

    let files = driver.disk.files();
    if let Err(error) = db.sync() {
        assert!(matches!(error, Error::Halted(_)), "{error}");
        assert_is_io(&error);
        let mut batch = db.batch();
        batch.insert(&db, "refused", "");
        let attempts = [
            batch.commit_with(Durability::Buffered),
            db.remove("refused"),
            db.ingest([("refused", "")]),
            db.keyspace("refused").map(drop),
            db.flush(),
            db.compact(),
        ];
        assert!(attempts.iter().all(|it| matches!(it, Err(Error::Halted(_)))), "{attempts:?}");
        let _ = (db.step(), db.tick());
        assert!(driver.disk.files() == files, "a halted store changed its files");
        return true;
    }
    driver.history.forget_failed_commit();
    let write = Write { space: 0, change: Change::Insert("after".into(), "the fault".into()) };
    driver.apply(&Op::Batch(vec![write], Some(Durability::Synced))).unwrap();
    driver.history.hold_to_promises();
    false
}

/// Returns the kind of each call that was made to fail.
pub fn run_seed(seed: u64) -> Vec<CallKind> {
    let check = |workload: &Workload| {
        let mut failed = Vec::new();
        let mut call = 0;
        while let Some(kind) = inject(workload, Fault::Once, call) {
            failed.push(kind);
            failed.extend(inject(workload, Fault::ForGood, call));
            if kind == CallKind::Write {
                failed.extend(inject(workload, Fault::DiskFull, call));
            }
            call += 1;
        }
        failed
    };
    let mut workload = Workload::for_crashes(seed);
    workload.ops.truncate(40);
    replay::run("every_failed_call", seed, workload, check)
}

#[test]
fn every_failed_call_is_reported_and_loses_nothing() {
    let kinds: BTreeSet<_> = seeds(6).flat_map(run_seed).collect();
    assert!(kinds.len() == 13 || chosen_seed().is_some(), "only these were reached: {kinds:?}");
}
