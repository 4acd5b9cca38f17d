//! `get`, `put`, `delete`, `scan`, `count`, `keyspaces`, `compact` and `backup`.

use std::thread;

use serde_json::json;

use crate::sandbox::{Sandbox, assert_has, key};

#[test]
fn puts_gets_and_deletes() {
    let sandbox = Sandbox::new();
    sandbox.run("put db ada 1815");
    sandbox.run("put db ada -1 --keyspace debts");
    assert_eq!(sandbox.run("get db ada"), "1815\n");
    assert_eq!(sandbox.run("get db ada -k debts --raw"), "-1");
    assert_eq!(sandbox.run("get db --hex 616461"), "31383135\n");
    assert_eq!(sandbox.json("get db ada", 0), json!({"key": "ada", "value": "1815"}));
    sandbox.run("delete db ada");
    assert_eq!(sandbox.exits("get db ada", 1).out, "");
    assert_eq!(sandbox.json("get db ada", 1), json!({"key": "ada", "value": null}));
    assert_eq!(sandbox.run("get db ada -k debts"), "-1\n");
    assert_has(&sandbox.error("get db --hex 6g"), &["\"6g\" is not hexadecimal"]);
}

#[test]
fn expires_keys_and_deletes_ranges() {
    let sandbox = Sandbox::with_table(5);
    sandbox.run("put db gone 1 --ttl 0s");
    sandbox.run("put db kept 1 --ttl 1h");
    sandbox.run("delete db key0000002 --to key0000008");
    assert_eq!(sandbox.run("scan db --keys-only"), "kept\nkey0000000\nkey0000008\n");
    assert_has(&sandbox.error("delete db b --to a"), &["--to must come after KEY"]);
}

#[test]
fn scan_combines_its_bounds() {
    let sandbox = Sandbox::new();
    sandbox.feed("load db - --hex", "61\n6261\n6262\n6263\n62ff\n63\nffff\n", 0);
    for (options, keys) in [
        ("", r"a ba bb bc b\xff c \xff\xff"),
        ("--prefix b", r"ba bb bc b\xff"),
        ("--prefix b --reverse --limit 2", r"b\xff bc"),
        ("--from bb --to c", r"bb bc b\xff"),
        ("--prefix b --from a --to bc", "ba bb"),
        ("--prefix b --from bc --to z --reverse", r"b\xff bc"),
        ("--hex --prefix ff --from 00", "ffff"),
        ("--from c --to a", ""),
        ("--limit 0", ""),
    ] {
        let found = sandbox.run(&format!("scan db --keys-only {options}"));
        assert_eq!(found.lines().collect::<Vec<_>>().join(" "), keys, "{options}");
    }
    assert_eq!(sandbox.run("scan db --limit 1"), "a\t\n");
    assert_eq!(sandbox.json("scan db --limit 1", 0), json!({"key": "a", "value": ""}));
}

#[test]
fn compact_rebuilds_filters_with_new_settings() {
    let sandbox = Sandbox::new();
    let keys: String = (0..20_000).map(|n| key(n) + "\n").collect();
    sandbox.feed("load db - --bits-per-key 0", keys, 0);
    let report = sandbox.json("compact db --bits-per-key 10", 0);
    assert!(report["before"]["filter_bytes"].as_u64().unwrap() < 100, "{report}");
    let full = report["after"]["filter_bytes"].as_f64().unwrap();
    assert!((24_000.0..26_000.0).contains(&full), "{report}");

    sandbox.run("delete db key0010000 --to z");
    let report = sandbox.json("compact db", 0);
    assert_eq!(
        (&report["after"]["runs"], &report["after"]["entries"]),
        (&json!(1), &json!(10_000))
    );
    let half = report["after"]["filter_bytes"].as_f64().unwrap();
    assert!((0.47..0.53).contains(&(half / full)), "{report}");
}

#[test]
fn backup_copies_a_store_that_is_open_for_writing() {
    let sandbox = Sandbox::with_table(1000);
    let db = sandbox.open();
    db.insert("unflushed", "1").unwrap();
    let before = sandbox.run("export db");
    assert_has(&sandbox.run("backup db copy"), &["Backed up to copy"]);
    db.remove_range(..).unwrap();
    db.compact().unwrap();
    assert_has(&sandbox.error("backup copy db"), &["not a backup"]);
    assert_eq!(sandbox.run("export copy"), before);
    sandbox.run("verify copy");
    sandbox.run("put copy writable 1");
    assert_has(&sandbox.error("backup db copy"), &["has been written to"]);
    assert_eq!(sandbox.run("get copy writable"), "1\n");
}

#[test]
fn backup_into_an_earlier_one_brings_only_what_is_new() {
    let sandbox = Sandbox::with_table(1000);
    let (table, db) = (sandbox.newest(".sst"), sandbox.open());
    let table_bytes = sandbox.read(&table).len();
    let busy = db.keyspace("busy").unwrap();
    for round in 0..3 {
        busy.insert("flushed", round.to_string()).unwrap();
        db.flush().unwrap();
        busy.insert("unflushed", round.to_string()).unwrap();
        let kept = sandbox.json("backup db copy", 0)["kept_bytes"].as_u64().unwrap();
        assert_eq!(kept >= table_bytes as u64, round > 0);
        sandbox.run("diff db copy");
        // A program that only reads it, even through a writable handle, leaves it a backup.
        drop(sievedb::Db::open(sandbox.path("copy")).unwrap());
    }
    db.compact().unwrap();
    sandbox.run("backup db copy");
    assert_eq!(sandbox.files("copy").keys().filter(|name| name.ends_with(".sst")).count(), 2);
    sandbox.run("verify copy");

    sandbox.run("put other a 1");
    assert_has(&sandbox.error("backup other copy"), &["another store"]);
    assert_has(&sandbox.error("backup db ."), &["not a backup"]);
    assert!(!sandbox.path("LOCK").exists());
    sandbox.run("diff db copy");
}

#[test]
fn many_keys_come_from_standard_input() {
    let sandbox = Sandbox::with_table(5);
    sandbox.run("put db - dash");
    let printed = sandbox.feed("get db -", "key0000004\r\nnobody\n\n-\n", 1);
    assert_eq!(printed.out, "key0000004\tthe value of record 4\n-\tdash\n");
    assert_has(&printed.err, &["\"nobody\" is absent"]);
    assert_eq!(sandbox.feed("get db - --json", "x", 1).out, "{\"key\":\"x\",\"value\":null}\n");
    assert_eq!(sandbox.run("get db --hex 2d"), "64617368\n");

    sandbox.feed("delete db -", "key0000000\nnobody\nkey0000002 \nkey0000004", 0);
    let printed = sandbox.feed("delete db - --hex", "2d\nzz\n6b657930303030303036\n", 2);
    assert_has(&printed.err, &["line 2", "Removed the 1 key before it"]);
    assert_eq!(sandbox.run("scan db --keys-only"), "key0000002\nkey0000006\nkey0000008\n");
}

#[test]
fn deleting_a_list_that_matches_nothing_says_so() {
    let sandbox = Sandbox::with_table(5);
    for wrong in ["scan db", "scan db --keys-only --json"] {
        assert_has(&sandbox.feed("delete db -", sandbox.run(wrong), 0).err, &["none of the keys"]);
    }
    assert_eq!(sandbox.feed("delete db -", "nobody\nkey0000002\n", 0).err, "");
    assert_eq!(sandbox.run("count db"), "4\n");
}

#[test]
fn a_key_or_a_setting_past_its_limit_leaves_no_store() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.feed("load db - --prefix-filter 65536", "a\n", 2).err, &["65535"]);
    // A command line on Windows is too short to hold such a key.
    if cfg!(unix) {
        assert_has(&sandbox.error(&format!("put db {} 1", "k".repeat(65_536))), &["65,535"]);
    }
    assert!(!sandbox.path("db").exists());
}

#[test]
fn a_value_comes_from_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("logo", b"\xff\x00\r\n");
    sandbox.run("put db a --file logo");
    sandbox.feed("put db b --file -", "two\nlines\n", 0);
    assert_eq!(sandbox.run("scan db"), "a\t\\xff\\x00\\r\\n\nb\ttwo\\nlines\\n\n");
    assert_has(&sandbox.error("put new a --file missing"), &["cannot read missing"]);
    assert!(!sandbox.path("new").exists());
}

#[test]
fn count_is_exact() {
    let sandbox = Sandbox::with_table(20_000);
    sandbox.run("delete db --prefix key0001");
    sandbox.run("put db gone 1 --ttl 0s");
    assert_eq!(sandbox.run("count db"), "19500\n");
    assert_eq!(sandbox.json("count db --from key0000990 --to key0002010", 0), json!({"keys": 10}));
    assert_has(&sandbox.error("delete db --prefix="), &["--prefix is empty"]);
}

#[test]
fn keyspaces_are_listed_renamed_and_dropped() {
    let sandbox = Sandbox::with_table(3);
    sandbox.run("put db a 1 -k users");
    sandbox.run("put db a 2 -k debts");
    assert_has(&sandbox.error("keyspaces db --rename users debts"), &["already"]);
    assert_has(&sandbox.error("keyspaces db --drop typo"), &["has default, users, debts"]);
    sandbox.run("keyspaces db --rename users people");
    sandbox.run("keyspaces db --drop debts");
    let listed = sandbox.json("keyspaces db", 0);
    let listed =
        listed.as_array().unwrap().iter().map(|it| json!([it["name"], it["keys"]["value"]]));
    assert_eq!(listed.collect::<Vec<_>>(), [json!(["default", 3]), json!(["people", 1])]);
    assert_has(&sandbox.run("keyspaces db"), &["people", "10 filter bits"]);
    assert_eq!(sandbox.run("get db a -k people"), "1\n");
}

#[test]
fn writers_wait_for_each_other() {
    let sandbox = &Sandbox::new();
    thread::scope(|scope| {
        for writer in 0..4 {
            scope.spawn(move || {
                (0..10).for_each(|n| _ = sandbox.run(&format!("put db {writer}/{n} 1")))
            });
        }
    });
    assert_eq!(sandbox.run("count db"), "40\n");
}
