//! Random operations under random options must do what a `BTreeMap` does.

use std::cell::Cell;

use sievedb::Error;

use crate::harness::driver::Driver;
use crate::harness::ops::{Change, Op, Write};
use crate::harness::replay::{self, chosen_seed, failure_of, seeds, shrink};
use crate::harness::workload::Workload;

fn check(workload: &Workload) {
    let mut driver = Driver::new(workload.config, |_| {});
    driver.open().unwrap();
    for op in &workload.ops {
        if let Op::Checkpoint = op {
            driver.check_last_checkpoint(&driver.disk.after_power_cut(0));
        }
        driver.apply(op).unwrap_or_else(|error| panic!("{error}, in {op:?}"));
    }
    driver.check_everything().unwrap();
    driver.check_last_checkpoint(&driver.disk);
}

/// Returns the number of operations.
pub fn run_seed(seed: u64) -> usize {
    let workload = Workload::for_model(seed);
    let operations = workload.ops.len();
    replay::run("matches_the_model", seed, workload, check);
    operations
}

#[test]
fn the_store_matches_the_model() {
    seeds(120).for_each(|seed| _ = run_seed(seed));
}

/// The disk fills and empties again under the store, by its own writes and by other programs'.
/// Returns the number of operations that were refused.
pub fn run_seed_on_a_full_disk(seed: u64) -> usize {
    let refused = Cell::new(0);
    let check = |workload: &Workload| {
        let mut driver = Driver::new(workload.config, |_| {});
        driver.open().unwrap();
        for (at, op) in workload.ops.iter().enumerate() {
            let is_compound = matches!(
                op,
                Op::Restart(..)
                    | Op::SetClockBack { .. }
                    | Op::Contend(..)
                    | Op::Rename(_)
                    | Op::Futures(_)
                    | Op::Checkpoint
            );
            if is_compound {
                driver.disk.heal();
            } else if at % 50 == 0 {
                let used: usize = driver.disk.files().values().map(|file| file.len()).sum();
                driver.disk.set_capacity(used + [0, 300, 3000, 20_000, 60_000][at / 50 % 5]);
            }
            match driver.apply(op) {
                Err(Error::DiskFull { .. }) => {
                    driver.history.forget_failed_commit();
                    refused.set(refused.get() + 1);
                }
                outcome => outcome.unwrap_or_else(|error| panic!("{error}, in {op:?}")),
            }
        }
        driver.check_everything().unwrap();
    };
    replay::run("often_full", seed, Workload::for_model(seed), check);
    refused.get()
}

#[test]
fn the_store_matches_the_model_on_a_disk_that_is_often_full() {
    let refused: usize = seeds(24).map(run_seed_on_a_full_disk).sum();
    assert!(refused > 500 || chosen_seed().is_some(), "only {refused} were refused");
}

#[test]
fn a_wrong_answer_is_caught_and_shrunk() {
    let forgets_removes = |workload: &Workload| {
        let mut driver = Driver::new(workload.config, |_| {});
        driver.open().unwrap();
        for op in &workload.ops {
            let before = driver.history.clone();
            driver.apply(op).unwrap();
            if let Op::Write(Write { change: Change::Remove(_), .. }) = op {
                driver.history = before;
            }
        }
        driver.check_everything().unwrap();
    };
    let fails = |workload: &Workload| failure_of(|| forgets_removes(workload)).is_err();
    let failing = (0..100).map(Workload::for_crashes).find(fails).expect("it goes unnoticed");
    assert!(shrink(failing, fails).ops.len() <= 4);
}
