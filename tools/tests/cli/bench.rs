//! `bench`. Its counts are checked, and its times are not.

use serde_json::Value;

use crate::sandbox::{Sandbox, assert_has, key};

#[test]
fn filters_save_the_reads_that_theory_says() {
    let sandbox = Sandbox::new();
    let report = sandbox.json("bench --records 30000 --bits 4,10 --keep kept --chart a.html", 0);
    let figure = |setting: usize, mix: usize, name: &str| {
        report["settings"][setting]["mixes"][mix][name].as_f64().unwrap()
    };
    // With no filters, an absent key costs a read in every run: none is ruled out by its range.
    let runs = report["settings"][0]["runs"].as_f64().unwrap();
    assert!(runs > 1.0 && figure(0, 2, "false_positives") > 0.95 * runs, "{report}");
    let expected = report["settings"][1]["expected_false_positives"].as_f64().unwrap();
    assert!((figure(1, 2, "false_positives") / expected - 1.0).abs() < 0.2, "{report}");
    assert!(figure(2, 2, "io_saved") > 0.99, "{report}");
    assert!((0.5..1.02).contains(&figure(2, 0, "blocks_read")), "{report}");
    let scans =
        |setting: usize| report["settings"][setting]["empty_prefixes"]["blocks_needed"].as_f64();
    assert!(scans(0) > Some(0.95 * runs) && scans(2) < Some(0.05), "{report}");

    sandbox.run("verify kept/bits-10");
    assert_has(&std::fs::read_to_string(sandbox.path("a.html")).unwrap(), &["<svg", "100% absent"]);
    assert_has(&sandbox.error("bench --bits 4 --keep kept"), &["exists already"]);
}

#[test]
fn takes_the_users_records() {
    let sandbox = Sandbox::new();
    let rows: String = (0..1000).map(|n| format!("{};x\n", key(n % 500))).collect();
    sandbox.write("a.csv", format!("id;other\n{rows}"));
    let text = sandbox.run("bench --input a.csv --key id --bits 10");
    assert_has(&text, &["400 records", "100 lookups", "50% of the keys absent", "in theory"]);
    assert_has(&sandbox.feed("bench --input -", "a\nb\n", 2).err, &["needs 100 distinct keys"]);
}

#[test]
fn takes_keys_of_the_greatest_length() {
    let line = |n| key(n) + &"k".repeat(sievedb::MAX_KEY_LEN - key(n).len()) + "\n";
    let keys: String = (0..100).map(line).collect();
    assert_has(&Sandbox::new().feed("bench --input - --bits 10", keys, 0).out, &["80 records"]);
}

/// A store of 20,000 even keys in three runs, and a file of 60,000 lookups.
fn own_store(bits: u32) -> Sandbox {
    let (sandbox, mut rng) = (Sandbox::new(), fastrand::Rng::with_seed(1));
    let mut keys: Vec<_> = (0..20_000).map(|n| key(2 * n) + "\n").collect();
    rng.shuffle(&mut keys);
    for part in [&keys[..16_000], &keys[16_000..19_000], &keys[19_000..]] {
        sandbox.feed(&format!("load db - --bits-per-key {bits}"), part.concat(), 0);
    }
    // A sixth are present, half are absent among those, and a third are beyond the last.
    let absent = (0..30_000).map(|n| key(n + n / 3) + "x\n");
    let mut lookups: Vec<_> = absent.chain((50_000..70_000).map(|n| key(n) + "\n")).collect();
    lookups.extend_from_slice(&keys[10_000..]);
    rng.shuffle(&mut lookups);
    sandbox.write("keys", lookups.concat());
    sandbox
}

#[track_caller]
fn assert_near(found: &Value, expected: f64, share: f64) {
    let found = found.as_f64().unwrap();
    assert!((found - expected).abs() <= share * expected, "{found} is not near {expected}");
}

#[test]
fn the_users_lookups_run_with_the_filters_and_without() {
    let sandbox = own_store(6);
    let before = sandbox.files("db");
    let report = sandbox.json("bench --store db --keys keys", 0);
    assert!(sandbox.files("db") == before);
    let (used, bypassed) = (&report["with_filters"], &report["bypassed"]);
    assert_eq!([&report["lookups"], &used["found"], &bypassed["found"]], [60_000, 10_000, 10_000]);

    // What the two stages saved is exactly what is wasted without them.
    let figure = |name: &str| used[name].as_f64().unwrap();
    let saved = [figure("table_filter_skips"), figure("block_filter_skips")];
    assert!(saved.iter().all(|&stage| stage > 0.3), "{report}");
    assert_near(
        &bypassed["false_positives"],
        saved[0] + saved[1] + figure("false_positives"),
        1e-9,
    );

    // And bypassing them is like having none.
    let none = own_store(0).json("bench --store db --keys keys", 0);
    for name in ["false_positives", "blocks_read"] {
        assert_near(&bypassed[name], none["with_filters"][name].as_f64().unwrap(), 0.01);
    }

    let text = sandbox.feed("bench --store db --keys - --key id --lookups 2", "id\na\nb\nc\n", 0);
    assert_has(&text.out, &["2 lookups, 100% of them for absent keys", "bypassed", "block filter"]);
    assert_has(&text.err, &["--lookups takes more"]);
    assert_has(&sandbox.error("bench --store db --keys keys -k typo"), &["has default"]);
}

#[test]
fn the_forecast_for_the_users_lookups_is_what_compacting_then_measures() {
    let sandbox = own_store(10);
    sandbox.run("delete db key0010000 --to key0020000");
    let forecasts = sandbox.json("bench --store db --keys keys --bits 3,6", 0)["compacted"].take();
    for forecast in &forecasts.as_array().unwrap()[..3] {
        sandbox.run(&format!("compact db --bits-per-key {}", forecast["bits_per_key"]));
        let report = sandbox.json("bench --store db --keys keys", 0);
        let expected = |name: &str| forecast[name].as_f64().unwrap();
        assert_near(&report["with_filters"]["false_positives"], expected("false_positives"), 0.2);
        assert_near(&report["filter_bytes"], expected("filter_bytes"), 0.05);
    }
}

#[test]
fn the_forecast_for_a_tree_is_what_building_it_again_gives() {
    let stats = |bits| own_store(bits).json("stats db", 0)["keyspaces"][0].take();
    let trees = [6, 10, 14].map(|bits| (bits, stats(bits)));
    for (from, stats) in &trees {
        for (to, rebuilt) in &trees {
            let rows = stats["what_if"].as_array().unwrap();
            let row = rows.iter().find(|row| row["bits_per_key"] == f64::from(*to)).unwrap();
            let share = if from == to { 1e-9 } else { 0.2 };
            assert_near(&row["wasted_reads"], rebuilt["wasted_reads"].as_f64().unwrap(), share);
        }
    }
}

#[test]
fn the_forecast_allows_for_the_filters_overhead_beside_large_values() {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    db.ingest((0..5000).map(|n| (key(n), [0; 2500]))).unwrap();
    db.close().unwrap();
    let stats = || sandbox.json("stats db", 0)["keyspaces"][0].take();
    let rows = stats()["what_if"].take();
    for row in [&rows[2], &rows[4]] {
        sandbox.run(&format!("compact db --bits-per-key {}", row["bits_per_key"]));
        assert_near(
            &row["wasted_reads_compacted"],
            stats()["wasted_reads"].as_f64().unwrap(),
            0.06,
        );
    }
}
