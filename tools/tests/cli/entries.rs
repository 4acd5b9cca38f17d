//! `get`, `put`, `delete`, `scan`, `export`, `compact` and `backup`.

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
fn export_then_load_reproduces_any_bytes() {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    let mut rng = fastrand::Rng::with_seed(1);
    for text in ["", " ", "\u{feff}", "\"\\\r\n\0", "\u{9b}\u{202e}\u{7f}", "null", "{}", "🦀"] {
        db.insert(text, text).unwrap();
    }
    for _ in 0..2000 {
        let top = rng.choice([127, 255]).unwrap();
        let mut bytes = || (0..rng.usize(1..40)).map(|_| rng.u8(..=top)).collect::<Vec<_>>();
        db.insert(bytes(), bytes()).unwrap();
    }
    db.insert(vec![0xff; sievedb::MAX_KEY_LEN], vec![0xfe; 1 << 20]).unwrap();
    let entries = |db: &sievedb::Db| db.iter().collect::<Result<Vec<_>, _>>().unwrap();
    for (copy, option) in [("text", ""), ("hex", "--hex")] {
        sandbox.feed(&format!("load {copy} -"), sandbox.run(&format!("export db {option}")), 0);
        assert!(entries(&sievedb::Db::open(sandbox.path(copy)).unwrap()) == entries(&db));
    }
}

#[test]
fn export_names_the_keyspaces_it_leaves_out() {
    let sandbox = Sandbox::new();
    sandbox.run("put db a 1 --keyspace users");
    assert_has(&sandbox.exits("export db", 0).err, &["--keyspace: users"]);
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
    assert_has(&sandbox.error("backup db copy"), &["copy"]);
    assert_eq!(sandbox.run("export copy"), before);
    sandbox.run("verify copy");
    sandbox.run("put copy writable 1");
}
