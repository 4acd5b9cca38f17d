//! Cuts the power before every I/O call of a workload, and again during each recovery.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use sievedb::testing::{Call, CallKind, Fate, SimFs};
use sievedb::{Db, Error};

use crate::harness::config::STORE;
use crate::harness::driver::Driver;
use crate::harness::model::{assert_same, contents};
use crate::harness::ops::Op;
use crate::harness::replay::{self, chosen_seed, failure_of, seeds};
use crate::harness::workload::Workload;
use crate::support::has_extension;

/// The distinct disks that were recovered and checked, and what the store was doing when cut.
pub type States = BTreeMap<u64, &'static str>;

pub const PHASES: [&str; 9] = [
    "creation",
    "commit",
    "log rotation",
    "flush",
    "compaction",
    "ingest",
    "checkpoint",
    "restart",
    "recovery",
];

/// Collects what power cuts would leave, as a disk is used.
#[derive(Clone)]
struct Cutter(Arc<Mutex<Cuts>>);

struct Cuts {
    rng: Rng,
    disks: Vec<SimFs>,
    killed: Vec<SimFs>,
    started_a_log: bool,
    /// The sync to leave out, and all that were met.
    skipped: Option<String>,
    syncs: BTreeSet<String>,
}

impl Cutter {
    fn new(seed: u64, skipped: Option<&str>) -> Self {
        let (rng, skipped) = (Rng::with_seed(seed), skipped.map(String::from));
        let cuts = Cuts {
            rng,
            disks: Vec::new(),
            killed: Vec::new(),
            started_a_log: false,
            skipped,
            syncs: BTreeSet::new(),
        };
        Self(Arc::new(cuts.into()))
    }

    fn watch(&self, disk: &SimFs) {
        let cutter = self.clone();
        disk.intercept(move |disk, call| cutter.before(disk, call));
    }

    fn before(&self, disk: &SimFs, call: Call) -> Fate {
        use CallKind::*;
        // A call that changes nothing leaves the same choices to the cut before the next call.
        if !matches!(call.kind, Open | List | Read | Size) {
            self.cut(disk);
        }
        self.0.lock().started_a_log |= call.kind == Create && has_extension(call.path, "wal");
        self.judge(call)
    }

    fn judge(&self, call: Call) -> Fate {
        use CallKind::{HardLink, Sync, SyncDir};
        let mut cuts = self.0.lock();
        match call.kind {
            // As between file systems, so that some checkpoints copy.
            HardLink if call.path.starts_with("/checkpoint1") => Fate::Fail,
            Sync | SyncDir => {
                let site = call.site.to_string();
                let skip = cuts.skipped.as_ref() == Some(&site);
                cuts.syncs.insert(site);
                if skip { Fate::SkipSync } else { Fate::Proceed }
            }
            _ => Fate::Proceed,
        }
    }

    fn cut(&self, disk: &SimFs) {
        let mut cuts = self.0.lock();
        for _ in 0..2 {
            let seed = cuts.rng.u64(..);
            cuts.disks.push(disk.after_power_cut(seed));
        }
        if cuts.rng.u8(..4) == 0 {
            cuts.killed.push(disk.after_kill());
        }
    }

    /// The distinct disks since the last call.
    fn take(&self) -> Vec<(u64, SimFs)> {
        let mut seen = HashSet::new();
        let disks = std::mem::take(&mut self.0.lock().disks).into_iter();
        disks
            .map(|disk| (disk.fingerprint(), disk))
            .filter(|(print, _)| seen.insert(*print))
            .collect()
    }
}

struct Simulation {
    driver: Driver,
    cutter: Cutter,
    rng: Rng,
    states: States,
}

impl Simulation {
    fn run(workload: &Workload, skipped: Option<&str>) -> Self {
        let cutter = Cutter::new(1, skipped);
        let watcher = cutter.clone();
        let driver = Driver::new(workload.config, move |disk| watcher.watch(disk));
        let mut this = Self { driver, cutter, rng: Rng::with_seed(2), states: States::new() };
        this.driver.open().unwrap();
        this.check_cuts("creation");
        for op in &workload.ops {
            this.apply(op);
        }
        this.driver.disk.heal();
        this
    }

    fn apply(&mut self, op: &Op) {
        let work =
            |driver: &Driver| driver.db().map(Db::stats).map(|it| (it.flushes, it.compactions));
        let before = work(&self.driver).unwrap();
        self.driver.apply(op).unwrap_or_else(|error| panic!("{error}, in {op:?}"));
        let after = work(&self.driver).unwrap();
        let started_a_log = std::mem::take(&mut self.cutter.0.lock().started_a_log);
        let phase = match op {
            Op::Restart(..) => "restart",
            Op::Upgrade => "upgrade",
            Op::Ingest(..) | Op::IngestEverywhere(_) => "ingest",
            Op::Checkpoint => "checkpoint",
            _ if after.1 > before.1 => "compaction",
            _ if after.0 > before.0 => "flush",
            _ if started_a_log => "log rotation",
            _ => "commit",
        };

        // While it ran, the operation had promised nothing yet.
        let set_finished = |driver: &mut Driver, finished| {
            if let (Op::Checkpoint, Some(checkpoint)) = (op, driver.checkpoints.last_mut()) {
                checkpoint.finished = finished;
            }
        };
        set_finished(&mut self.driver, false);
        let did_io = self.check_cuts(phase);
        set_finished(&mut self.driver, true);
        if self.driver.history.hold_to_promises() || did_io {
            self.cutter.cut(&self.driver.disk);
            self.check_cuts(phase);
        }
    }

    /// Returns whether there were any.
    fn check_cuts(&mut self, phase: &'static str) -> bool {
        let cuts = self.cutter.take();
        for (fingerprint, disk) in &cuts {
            self.states.entry(*fingerprint).or_insert(phase);
            if phase == "checkpoint" || self.rng.u8(..8) == 0 {
                self.driver.check_last_checkpoint(&disk.after_kill());
            }
            let cut_recovery = self.rng.u8(..16) == 0;
            self.recover(disk, cut_recovery);
        }
        let killed = std::mem::take(&mut self.cutter.0.lock().killed);
        killed.iter().for_each(|disk| self.recover_from_kill(disk));
        !cuts.is_empty()
    }

    /// The page cache shows more than the disk has. Whatever recovery shows, it must make durable.
    fn recover_from_kill(&mut self, disk: &SimFs) {
        let (driver, cutter) = (&self.driver, self.cutter.clone());
        disk.intercept(move |_, call| cutter.judge(call));
        let db = driver.open_at(disk, STORE, false).unwrap();
        let found = contents(&db).unwrap();
        driver.history.without_power_cuts().rewind_to(&found, driver.clock.now());
        let db = driver.open_at(&disk.after_power_cut(self.rng.u64(..)), STORE, false).unwrap();
        assert_same(&contents(&db).unwrap(), &found);
    }

    fn recover(&mut self, disk: &SimFs, cut_recovery: bool) {
        let driver = &self.driver;
        let open = |disk: &SimFs, read_only| driver.open_at(disk, STORE, read_only);
        let look = |db: &Db| contents(db).unwrap_or_else(|error| panic!("{error}, on {disk:?}"));

        let files = disk.files();
        let seen_read_only = match open(disk, true) {
            Ok(db) => Some(look(&db)),
            Err(Error::NotAStore { .. }) => None,
            Err(error) => panic!("{error}, read-only on {disk:?}"),
        };
        assert!(disk.files() == files, "a read-only open changed the disk");

        let cutter = Cutter::new(self.rng.u64(..), self.cutter.0.lock().skipped.as_deref());
        if cut_recovery {
            cutter.watch(disk);
        }
        let db = open(disk, false).unwrap_or_else(|error| panic!("{error}, on {disk:?}"));
        let found = look(&db);
        driver.history.clone().rewind_to(&found, driver.clock.now());
        match seen_read_only {
            Some(seen) => assert_same(&seen, &found),
            None => assert!(found.values().all(Vec::is_empty), "read-only, it was not a store"),
        }
        if !cut_recovery {
            return;
        }

        // However often recovery is interrupted, it comes to the same result and takes writes.
        cutter.cut(disk);
        disk.heal();
        self.cutter.0.lock().syncs.append(&mut cutter.0.lock().syncs);
        for (fingerprint, disk) in cutter.take() {
            self.states.entry(fingerprint).or_insert("recovery");
            let db = open(&disk, false).unwrap_or_else(|error| panic!("{error}, on {disk:?}"));
            assert_same(&look(&db), &found);
            db.insert("after", "recovery").unwrap();
            db.sync().unwrap();
            let db = open(&disk.after_power_cut(fingerprint), false).unwrap();
            assert_eq!(db.get("after").unwrap().unwrap(), "recovery");
        }
    }
}

pub fn run_seed(seed: u64) -> States {
    let check = |workload: &Workload| Simulation::run(workload, None).states;
    replay::run("every_power_cut", seed, Workload::for_crashes(seed), check)
}

/// Returns how many of the cuts came during the upgrade itself.
pub fn run_upgrade(seed: u64) -> usize {
    let check = |workload: &Workload| Simulation::run(workload, None).states;
    let workload = Workload::for_crashes_in_an_upgrade(seed);
    let states = replay::run("a_power_cut_in_an_upgrade", seed, workload, check);
    states.values().filter(|&&phase| phase == "upgrade").count()
}

pub fn count_by_phase(states: &States) -> [(&'static str, usize); PHASES.len()] {
    PHASES.map(|phase| (phase, states.values().filter(|&&it| it == phase).count()))
}

#[test]
fn every_power_cut_leaves_a_prefix_with_all_that_was_synced() {
    let mut by_mode = [States::new(), States::new()];
    for seed in seeds(16) {
        by_mode[seed as usize % 2].extend(run_seed(seed));
    }
    for counts in by_mode.iter().map(count_by_phase).filter(|_| chosen_seed().is_none()) {
        assert!(counts.iter().all(|&(_, count)| count >= 10), "a phase was hardly cut: {counts:?}");
    }
}

/// Checks the checker: with the syncs of any one line of the engine doing nothing, it must fail.
#[test]
fn leaving_out_any_one_sync_is_noticed() {
    let workloads: Vec<_> = (0..60).map(Workload::for_crashes).collect();
    let syncs_of = |workload: &Workload| {
        let cutter = Cutter::new(0, None);
        let watcher = cutter.clone();
        let mut driver = Driver::new(workload.config, move |disk| watcher.watch(disk));
        driver.open().unwrap();
        workload.ops.iter().for_each(|op| driver.apply(op).unwrap());
        std::mem::take(&mut cutter.0.lock().syncs)
    };
    let syncs: Vec<_> = workloads.iter().map(syncs_of).collect();
    let sites: BTreeSet<_> = syncs.iter().flatten().collect();
    assert!(sites.iter().any(|site| site.contains("blob")), "no blob file was synced: {sites:?}");
    let noticed = |site: &String| {
        let mut reaching = workloads.iter().zip(&syncs).filter(|(_, syncs)| syncs.contains(site));
        reaching.any(|(workload, _)| failure_of(|| Simulation::run(workload, Some(site))).is_err())
    };
    let unnoticed: Vec<_> = sites.iter().filter(|site| !noticed(site)).collect();
    assert!(unnoticed.is_empty(), "nothing shows these syncs to be needed: {unnoticed:?}");
    println!("each of these is needed: {sites:#?}");
}

#[test]
fn a_power_cut_in_an_upgrade_loses_nothing() {
    seeds(1).for_each(|seed| assert!(run_upgrade(seed) >= 10));
}
