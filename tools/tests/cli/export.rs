//! `export`, and `load` of what it prints.

use std::time::Duration;

use serde_json::json;
use sievedb::{Compression, Db, Expiry, KeyspaceOptions};

use crate::sandbox::{Sandbox, assert_has};

#[test]
fn export_then_load_reproduces_any_bytes() {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    let mut rng = fastrand::Rng::with_seed(1);
    for text in [
        "",
        " ",
        "\u{feff}",
        "\"\\\r\n\0",
        "\u{9b}\u{202e}\u{7f}",
        "null",
        "{}",
        "'",
        "=1",
        "a\n\"",
        r"\xff",
        "🦀",
    ] {
        db.insert(text, text).unwrap();
    }
    for _ in 0..2000 {
        let top = rng.choice([127, 255]).unwrap();
        let mut bytes = || (0..rng.usize(1..40)).map(|_| rng.u8(..=top)).collect::<Vec<_>>();
        db.insert(bytes(), bytes()).unwrap();
    }
    db.insert(vec![0xff; sievedb::MAX_KEY_LEN], vec![0xfe; 1 << 20]).unwrap();
    let entries = |db: &sievedb::Db| db.iter().collect::<Result<Vec<_>, _>>().unwrap();
    for (copy, option) in
        [("text", ""), ("hex", "--hex"), ("csv", "--format csv"), ("both", "--format csv --hex")]
    {
        sandbox.feed(&format!("load {copy} -"), sandbox.run(&format!("export db {option}")), 0);
        assert!(entries(&sievedb::Db::open(sandbox.path(copy)).unwrap()) == entries(&db));
    }
}

/// A store with all that a store can have.
fn varied() -> Sandbox {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    db.keyspace_with("default", KeyspaceOptions::new().filter_bits_per_key(7.5)).unwrap();
    let options = KeyspaceOptions::new().compression(Compression::None).prefix_filter(3);
    let codes = db.keyspace_with("codes", options).unwrap();
    db.keyspace("empty").unwrap();
    db.insert("ada", "1815").unwrap();
    codes.insert_with_ttl("ada", "493817", Duration::from_secs(3600)).unwrap();
    // This is past the year 9999, where RFC 3339 ends, and before 30828, where Windows's times do.
    codes.insert_with_ttl("far", "", Duration::from_secs(1 << 38)).unwrap();
    for name in ["", "=odd,\n\"name\""] {
        db.keyspace(name).unwrap().insert("", b"\xff").unwrap();
    }
    db.close().unwrap();
    sandbox
}

#[test]
fn every_keyspace_setting_and_time_of_expiry_moves() {
    let sandbox = varied();
    let report = sandbox.feed("load copy - --json", sandbox.run("export db"), 0).out;
    assert_has(&report, &[r#""rows":5,"keys":5,"repeated":0"#]);
    let [old, new] = ["db", "copy"].map(|name| Db::open(sandbox.path(name)).unwrap());
    assert_eq!(new.keyspace_names().unwrap(), old.keyspace_names().unwrap());
    for name in old.keyspace_names().unwrap() {
        let [old, new] = [&old, &new].map(|db| db.keyspace(&name).unwrap());
        assert_eq!(new.options().unwrap(), old.options().unwrap());
        for (key, value) in old.iter().map(Result::unwrap) {
            assert_eq!(new.get(&key).unwrap(), Some(value));
            assert_eq!(new.expiry(&key).unwrap(), old.expiry(&key).unwrap());
        }
    }
    assert!(matches!(new.keyspace("codes").unwrap().expiry("ada"), Ok(Some(Expiry::At(_)))));
}

#[test]
fn one_keyspace_can_be_loaded_under_any_name() {
    let sandbox = varied();
    let codes = sandbox.run("export db --keyspace codes");
    sandbox.feed("load copy - --keyspace pins --prefix-filter 2", codes, 0);
    assert_eq!(sandbox.run("get copy ada -k pins"), "493817\n");
    let pins = &sandbox.json("keyspaces copy", 0)[1];
    let settings = [&pins["bits_per_key"], &pins["compression"], &pins["prefix_len"]];
    assert_eq!(settings, [&json!(7.5), &json!("none"), &json!(2)]);

    let refused = sandbox.feed("load other - --keyspace pins", sandbox.run("export db"), 2);
    assert_has(&refused.err, &["names the keyspace \"codes\"", "Nothing was stored"]);
}

#[test]
fn the_first_releases_exports_still_load_and_a_plain_store_gives_the_same() {
    let sandbox = Sandbox::new();
    let old = "{\"key\":\"\",\"value\":\"a\\nb\"}\n{\"key_hex\":\"ff\",\"value_hex\":\"fe\"}\n";
    sandbox.feed("load db -", old, 0);
    assert_eq!(sandbox.run("export db"), old);
}

#[test]
fn the_second_releases_exports_still_load() {
    let sandbox = Sandbox::new();
    let old = include_str!("data/export-0.2.0.jsonl");
    sandbox.feed("load db -", old, 0);
    assert_eq!(sandbox.run("export db"), old);
    sandbox.feed("load table -", include_str!("data/export-0.2.0.csv"), 0);
    assert_eq!(sandbox.run("diff db table"), "");
}

#[test]
fn csv_has_no_formula_and_loads_back() {
    let sandbox = varied();
    let db = sandbox.open();
    for text in ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "a,=1", "a\"\n=1"] {
        db.insert(text, text).unwrap();
    }
    db.close().unwrap();
    let printed = sandbox.exits("export db --format csv", 0);
    assert_has(&printed.err, &["CSV leaves out settings"]);
    let mut reader = csv::Reader::from_reader(printed.out.as_bytes());
    let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
    assert_eq!(rows.len(), 14);
    assert!(rows.iter().any(|row| row == vec!["ada", "1815", "", ""]));
    for cell in rows.iter().flatten() {
        assert!(!cell.trim_start().starts_with(['=', '+', '-', '@']), "{cell:?}");
    }
    sandbox.feed("load copy -", printed.out, 0);
    assert_eq!(sandbox.exits("diff db copy", 1).out, "only-a\tempty\n");
}

#[test]
fn a_keyspaces_types_move_with_it_and_never_replace_others() {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    for (name, types) in [("mail", u64::MAX - 1), ("other", 7)] {
        db.keyspace_with(name, KeyspaceOptions::new().types(types))
            .unwrap()
            .insert(name, "")
            .unwrap();
    }
    db.close().unwrap();
    sandbox.feed("load copy -", sandbox.run("export db"), 0);
    let mail = sandbox.run("export db --keyspace mail");
    sandbox.feed("load copy - --keyspace again", mail.clone(), 0);
    assert_has(&sandbox.feed("load copy - --keyspace other", mail, 2).err, &["types"]);
    let copy = Db::open(sandbox.path("copy")).unwrap();
    let types = |name| copy.keyspace(name).unwrap().options().unwrap().get_types();
    assert_eq!(["mail", "again", "other"].map(types), [u64::MAX - 1, u64::MAX - 1, 7].map(Some));
}

#[test]
fn a_row_of_csv_that_load_would_refuse_is_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.feed("put db huge --file -", vec![0; 32 << 20], 0);
    let output = sandbox.command("export db --format csv --hex").output().unwrap();
    assert_has(str::from_utf8(&output.stderr).unwrap(), &["too long for `load`"]);
    assert_has(&sandbox.feed("load copy -", output.stdout, 2).err, &["the row is too long"]);
}
