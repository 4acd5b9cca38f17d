//! The same checks, over as many seeds as it takes to reach the figures in `docs/durability.md`.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{crashes, faults, fuzz, model};

/// Gives seeds to every core, until the counts that `run` returns add up to `goal`.
fn reach(goal: usize, what: &str, run: impl Fn(u64) -> usize + Sync) {
    let setting = |name| std::env::var(name).ok();
    let share = setting("SOAK_SHARE").map_or(1.0, |share| share.parse().expect("a number"));
    let first_seed = setting("SOAK_FROM").map_or(0, |seed| seed.parse().expect("a number"));
    let goal = (goal as f64 * share) as usize;
    let (seeds, count, failed) =
        (AtomicU64::new(first_seed), AtomicUsize::new(0), AtomicBool::new(false));
    let started = Instant::now();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while count.load(SeqCst) < goal && !failed.load(SeqCst) {
                    let case = std::panic::AssertUnwindSafe(|| run(seeds.fetch_add(1, SeqCst)));
                    match std::panic::catch_unwind(case) {
                        Ok(more) => _ = count.fetch_add(more, SeqCst),
                        Err(_) => failed.store(true, SeqCst),
                    }
                }
            });
        }
    });
    assert!(!failed.into_inner(), "the soak failed among the {what}");
    let (count, seeds) = (count.into_inner(), first_seed..seeds.into_inner());
    println!("{count:>10} {what} (seeds {seeds:?}, {:.0?})", started.elapsed());
}

#[test]
#[ignore = "takes minutes"]
fn soak() {
    let states = Mutex::new(crashes::States::new());
    reach(100_000, "distinct crash states", |seed| {
        let found = crashes::run_seed(seed);
        let mut states = states.lock();
        let known = states.len();
        states.extend(found);
        states.len() - known
    });
    for (phase, count) in crashes::count_by_phase(&states.lock()) {
        println!("{count:>18} in {phase}");
    }
    reach(2_000, "crash states in an upgrade", crashes::run_upgrade);
    reach(30_000, "injected errors", |seed| faults::run_seed(seed).len());
    reach(10_000_000, "model operations", model::run_seed);
    reach(100_000, "operations refused by a full disk", model::run_seed_on_a_full_disk);
    reach(30_000, "files damaged under valid checksums", fuzz::fuzz);
    reach(500, "kills", crate::processes::run_seed);
    println!("nothing was lost");
}
