//! Telling formats apart, and reading gzip, JSON, lists of keys and RocksDB's dumps.

use std::process::Command;

use crate::sandbox::{Sandbox, assert_has, gzip, key, loaded, refused};

#[test]
fn a_table_or_an_array_is_not_taken_for_a_list_of_keys() {
    for file in ["key,value\na,1\n", "Key;Value\na;1\n", r#"[{"key":"a","value":1}]"#] {
        assert_eq!(loaded("piped", file, ""), "a\t1\n");
    }
    for file in ["name,city\nada,London\n", "a\t1\n", "People\nkey,value\na,1\n"] {
        assert_has(&refused("piped", file, ""), &["--format lines"]);
        assert_eq!(loaded("piped", file, "--format lines").lines().count(), file.lines().count());
    }
    assert_eq!(loaded("piped", "[section]\nLovelace, Ada\n", ""), "Lovelace, Ada\t\n[section]\t\n");
}

#[test]
fn filter_and_estimate_read_a_file_as_load_does() {
    let sandbox = Sandbox::new();
    sandbox.write("c.csv", "name,city\nada,London\nbo,London\n");
    for command in ["filter build c.csv -o f", "estimate distinct c.csv", "estimate frequent c.csv"]
    {
        assert_has(
            &sandbox.error(command),
            &["--key", "--input-format lines", "\"name\", \"city\""],
        );
    }
    let distinct = |options| sandbox.json(&format!("estimate distinct c.csv {options}"), 0);
    assert_eq!(distinct("--key city")["keys"]["value"], 1);
    assert_eq!(distinct("--input-format lines")["keys"]["value"], 3);
}

#[test]
fn what_scan_prints_loads_with_its_option() {
    let sandbox = Sandbox::new();
    let db = sandbox.open();
    db.insert(b"a\\\t\xff", "two\r\nlines \u{202e}").unwrap();
    db.insert("b ", "").unwrap();
    db.close().unwrap();
    for (copy, option) in [("text", ""), ("hex", "--hex")] {
        let scan = sandbox.run(&format!("scan db {option}"));
        assert_has(&sandbox.feed(&format!("load {copy} -"), &*scan, 2).err, &["--format scan"]);
        sandbox.feed(&format!("load {copy} - --format scan {option}"), scan, 0);
        sandbox.run(&format!("diff db {copy}"));
    }
}

#[test]
fn spaces_after_a_key_are_dropped_aloud() {
    let sandbox = Sandbox::new();
    assert_has(&sandbox.feed("load db -", "a\nb  \nc \n", 0).err, &["2 rows, from line 2 on"]);
    assert_eq!(sandbox.run("scan db"), "a\t\nb\t\nc\t\n");
    assert_eq!(loaded("keys", "b  \n", "--verbatim"), "b  \t\n");
}

#[test]
fn other_formats_are_named() {
    for (start, what) in [
        (&b"\xfd7zXZ\0\0\x04"[..], "an xz file"),
        (b"\x28\xb5\x2f\xfd\x24", "a Zstandard file"),
        (b"PAR1\x15\x04\x15\0", "a Parquet file"),
        (b"PK\x03\x04\x14\0", "spreadsheet"),
        (b"SQLite format 3\0\x10\0", "an SQLite database"),
        (b"\x7fELF\x02\x01\x01\0\0", "not text"),
    ] {
        for bytes in [start.to_vec(), gzip(start)] {
            let message = refused("a.csv", bytes, "");
            assert_has(&message, &[what, "not a format that this command reads"]);
        }
    }
}

#[test]
fn gzip_is_unpacked_and_checked() {
    let rows: String = (0..20_000).map(|n| format!("{},{n}\n", key(n))).collect();
    let packed = [gzip("id,n\n"), gzip(&rows)].concat();
    for name in ["a.CSV.gz", "no-extension"] {
        assert!(loaded(name, &packed, "--key id --value n") == rows.replace(',', "\t"));
    }
    let message = refused("a.gz", &packed[..packed.len() / 2], "--key id");
    assert_has(&message, &["cannot be read further", "and nothing after"]);
    let mut flipped = packed.clone();
    flipped[packed.len() - 6] ^= 1;
    assert_has(&refused("a.gz", flipped, "--key id"), &["checksum"]);
}

#[test]
fn json_may_be_an_array_or_indented() {
    let expected = "1\t{\"id\":1,\"t\":\"a ]\\\\\", b\",\"n\":[1.10]}\n2\t{\"id\":2}\n";
    let first = "{\n  \"id\": 1,\r\n  \"t\": \"a ]\\\", b\",\n  \"n\": [ 1.10 ]\n}";
    for file in [format!("[{first},{{\"id\":2}}]"), format!("\n{first}\n{{\n\"id\": 2\n}}\n")] {
        assert_eq!(loaded("piped", &file, "--key id"), expected, "{file}");
    }
    assert_eq!(loaded("piped", "[\"a\", 2]", ""), "2\t\na\t\n");
    assert_eq!(loaded("a.json", " [ ]\n", ""), "");
    for (file, cause) in [
        ("[\n{\"id\":1}", "line 2: bad JSON: the array is never closed"),
        ("[{\"id\":1}\n{\"id\":2}]", "line 2: bad JSON: a comma is missing"),
        ("[{\"id\":1},\n]", "line 2: bad JSON: a comma follows"),
        ("[{\"id\":1},{\n\"id\" 2}]", "line 2: bad JSON: expected `:`"),
        ("[{\"id\":1}]\n[{\"id\":2}]", "line 2: bad JSON: there is text after"),
        ("[{\"id\":1},\n{\"id\":2,\"id\":3}]", "line 2: the object has more than one field"),
    ] {
        assert_has(&refused("a.json", file, "--key id"), &[cause, "Stored 1 row"]);
    }
}

#[test]
fn an_array_is_read_wherever_the_reads_cut_it() {
    let element =
        |n: usize| format!("{{\"id\":-{n}.5e1,\"pad\":\"{}\\u00e9\"}}", "é".repeat(n % 7));
    let objects: Vec<_> = (0..60_000).map(element).collect();
    let numbers: Vec<_> = (0..200_000).map(|n| format!("-{n}.5e1")).collect();
    for (elements, options) in [(objects, "--key id"), (numbers, "")] {
        let scan = loaded("a.json", format!("[{}]", elements.join(",")), options);
        assert_eq!(scan.lines().filter(|line| line.contains(".5e1\t")).count(), elements.len());
    }
}

#[test]
fn rows_wrapped_in_an_object_are_pointed_out() {
    let file = r#"{"tags": ["a"], "data": [ {"id": 1}, {"id": 2} ]}"#;
    assert_has(&refused("a.json", file, "--key id"), &["If the rows are in \"data\""]);
}

#[test]
fn fields_may_be_nested() {
    let rows = r#"{"user": {"id": 7, "a": {"b": "x"}}, "day": "mon", "v.w": 1}"#;
    assert_eq!(loaded("a", rows, "--key user.id --key day --value user.a.b"), "7/mon\tx\n");
    assert_eq!(loaded("a", rows, "--key v.w --value day"), "1\tmon\n");
    assert_has(&refused("a", rows, "--key user.name"), &["no field \"user.name\""]);
}

#[test]
fn a_dump_that_ldb_did_not_finish_is_noticed() {
    for (dump, cause) in [
        ("", "as when ldb fails"),
        ("0x61 ==> 0x31\n0x62 ==> 0x32", "line 2: the dump was cut short"),
        ("0x61 ==> 0x31\nKeys in range: 2\n", "ldb counted 2 keys"),
        ("a ==> 1\nKeys in range: 1\n", "--hex"),
    ] {
        assert_has(&refused("dump", dump, "--format ldb"), &[cause]);
    }
    assert_has(&Sandbox::new().feed("load db -", "0x61 ==> 0x\n", 0).err, &["closing count"]);
}

#[test]
#[ignore = "needs ldb, from Debian's rocksdb-tools"]
fn a_rocksdb_store_moves_over_a_column_family_at_a_time() {
    let sandbox = Sandbox::new();
    let ldb = |line: &str| {
        let mut command = Command::new("ldb");
        command.current_dir(sandbox.path(".")).arg("--db=rocks").args(line.split(' '));
        let output = command.output().expect("ldb is installed");
        assert!(output.status.success(), "{line}: {output:?}");
        output.stdout
    };
    ldb("--create_if_missing --hex batchput 0x00 0xFF00 0x0A203D3D3E20 0x 0xFFFE 0x0D0A");
    ldb("create_column_family users");
    ldb("--column_family=users --hex put 0x00 0x01");
    ldb("compact");
    sandbox.feed("load db - --format ldb", ldb("dump --hex"), 0);
    sandbox.feed("load db - --keyspace users", ldb("--column_family=users dump --hex"), 0);
    assert_eq!(sandbox.run("scan db --hex"), "00\tff00\n0a203d3d3e20\t\nfffe\t0d0a\n");
    assert_eq!(sandbox.run("scan db --hex -k users"), "00\t01\n");

    let table = sandbox.files("rocks").into_keys().find(|name| name.ends_with(".sst")).unwrap();
    assert_has(&sandbox.error(&format!("dump {table}")), &["RocksDB table"]);
    assert_has(&sandbox.error("dump rocks"), &["not a sievedb store"]);
}
