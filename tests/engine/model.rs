//! Random operations under random options must do what a `BTreeMap` does.

use crate::harness::driver::Driver;
use crate::harness::ops::{Change, Op, Write};
use crate::harness::replay::{self, failure_of, seeds, shrink};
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
