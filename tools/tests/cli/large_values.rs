//! Every command that looks inside a store knows its blob files.

use crate::sandbox::{Sandbox, assert_has};

fn noise(seed: u64) -> Vec<u8> {
    let mut value = vec![0; 50_000];
    fastrand::Rng::with_seed(seed).fill(&mut value);
    value
}

/// A store with two large values, each in a blob file of its own.
fn with_blob_files() -> Sandbox {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    for (seed, key) in [(1, "first"), (2, "second")] {
        db.insert(key, noise(seed)).unwrap();
        db.flush().unwrap();
    }
    db.close().unwrap();
    sandbox
}

#[test]
fn commands_show_blob_files_and_a_missing_one_costs_only_its_values() {
    let sandbox = with_blob_files();
    assert_has(&sandbox.run("stats db"), &["2 blob files"]);
    assert_has(&sandbox.run("dump db"), &["2 blob files"]);
    assert_has(&sandbox.run("dump db/MANIFEST"), &["blob file", ".blob"]);
    assert_has(&sandbox.run("dump db --entries"), &["large_value\tfirst\tfile 0"]);
    assert_has(&sandbox.run("verify db"), &["2 large values", "no damage"]);
    sandbox.run("backup db copy");

    let file = sandbox.json("explain db first", 0)["blob"]["file"].as_u64().unwrap();
    let name = format!("{file:06}.blob");
    assert_has(&sandbox.error(&format!("dump db/{name}")), &["holds large values"]);
    std::fs::remove_file(sandbox.path("db").join(&name)).unwrap();
    for command in ["stats db", "verify db --quick", "report db -o page.html"] {
        assert_has(&sandbox.json(command, 1)["damage"].to_string(), &[&name]);
    }
    let losses = sandbox.json("repair db new", 1)["losses"].to_string();
    assert!(losses.contains("first") && !losses.contains("second"), "{losses}");
    for (store, key, seed) in [("new", "second", 2), ("copy", "first", 1)] {
        let db = sievedb::Db::open(sandbox.path(store)).unwrap();
        assert_eq!(db.get(key).unwrap().unwrap(), noise(seed));
    }
}

#[test]
fn commands_that_need_only_keys_read_no_large_value() {
    let sandbox = with_blob_files();
    sandbox.run("put other a 1 --keyspace more");
    sandbox.open().keyspace("more").unwrap().insert("b", noise(3)).unwrap();
    sandbox.run("keyspaces other --drop more");
    for (name, mut bytes) in sandbox.files("db").into_iter().filter(|it| it.0.ends_with(".blob")) {
        bytes[25_000] ^= 1;
        sandbox.write(&name, bytes);
    }
    assert_has(&sandbox.error("scan db"), &["damaged"]);
    assert_eq!(sandbox.run("count db"), "2\n");
    assert_eq!(sandbox.run("scan db --keys-only --reverse"), "second\nfirst\n");
    sandbox.run("filter build db -o f");
    assert_eq!(sandbox.run("filter query f db"), "first\nsecond\n");
    assert_has(&sandbox.run("explain db --prefix f"), &["\"first\""]);
    assert_eq!(sandbox.exits("diff db other -k more", 1).out, "only-a\tmore\nonly-a\tmore\tb\n");
    sandbox.feed("load db -", "third\n", 0);
}

#[test]
fn large_values_count_as_space_and_as_bytes_read() {
    let sandbox = with_blob_files();
    sandbox.run("report db -o page.html");
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    let figure = page.split(" KiB</b><span>on disk").next().unwrap().rsplit('>').next().unwrap();
    assert!(figure.parse::<f64>().unwrap() > 97.0, "{figure}");
    let sizes = sandbox.json("compact db", 0);
    assert!(sizes["after"]["bytes"].as_u64().unwrap() > 100_000, "{sizes}");

    let row = |n| format!("{n},{}\n", const_hex::encode(noise(n)));
    sandbox.write("rows.csv", (0..120).map(row).collect::<String>());
    let report = sandbox.json("bench --input rows.csv --no-header --bits 10", 0);
    let present = &report["settings"][1]["mixes"][0];
    assert!(present["bytes_read"].as_f64().unwrap() > 50_000.0, "{present}");
}
