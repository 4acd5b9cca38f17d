//! Commands that only look change nothing, and work beside a writer.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use sievedb::{Db, Durability};

use crate::manners::LOOKING;
use crate::sandbox::{Sandbox, assert_has, key};

#[test]
fn looking_changes_no_file() {
    let sandbox = Sandbox::with_table(1000);
    let look = || {
        let before = sandbox.files("db");
        for command in LOOKING {
            sandbox.run(&command.replace("DB", "db"));
        }
        assert!(sandbox.files("db") == before);
    };
    look();
    let db = sandbox.open();
    db.insert("unflushed", "1").unwrap();
    db.sync().unwrap();
    look();
    assert_eq!(sandbox.run("get db unflushed"), "1\n");
    assert_has(&sandbox.error("put db a 1"), &["locked"]);
}

/// Stops the writer when the test ends, also by a failed assertion.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
fn readers_see_whole_batches_under_constant_compaction() {
    let sandbox = Sandbox::new();
    let db = Db::builder(sandbox.path("db")).durability(Durability::Buffered).open().unwrap();
    let write_round = |round: u32| {
        let mut batch = db.batch();
        (0..500).for_each(|n| batch.insert(&db, key(n), round.to_string()));
        batch.commit().unwrap();
    };
    write_round(0);
    let stop = AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(&stop);
        scope.spawn(|| {
            for round in (1..).take_while(|_| !stop.load(Relaxed)) {
                write_round(round);
                match round % 6 {
                    0 => db.compact().unwrap(),
                    2 | 4 => db.flush().unwrap(),
                    _ => {}
                }
            }
        });
        let mut last_round = 0;
        for command in LOOKING.repeat(3) {
            sandbox.run(&command.replace("DB", "db"));
            let scan = sandbox.run("scan db");
            let rounds: Vec<u32> = scan.lines().map(|line| line[11..].parse().unwrap()).collect();
            assert_eq!(rounds, [rounds[0]; 500]);
            assert!(rounds[0] >= last_round);
            last_round = rounds[0];
        }
        assert!(last_round > 0);
    });
}
