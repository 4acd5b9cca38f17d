//! Input that has no end, or is past a limit, under a cap on memory.

#![cfg(target_os = "linux")]

use std::io::{ErrorKind, Write};
use std::iter::{once, repeat, repeat_n};
use std::process::{Command, Stdio};

use crate::sandbox::{Sandbox, assert_has, gzip};

/// Runs a command under the cap, and writes `pieces` to it for as long as it reads.
fn run_capped<'a>(line: &str, mut pieces: impl Iterator<Item = &'a [u8]>) -> (Option<i32>, String) {
    let sandbox = Sandbox::new();
    let mut command = Command::new("sh");
    command.args(["-c", "ulimit -v 800000 && exec \"$@\"", "sh", env!("CARGO_BIN_EXE_sievedb")]);
    command.args(line.split(' ')).current_dir(sandbox.path(".")).stdout(Stdio::null());
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pipe = child.stdin.as_mut().unwrap();
    if let Err(error) = pieces.try_for_each(|piece| pipe.write_all(piece)) {
        assert_eq!(error.kind(), ErrorKind::BrokenPipe);
    }
    let output = child.wait_with_output().unwrap();
    (output.status.code(), String::from_utf8(output.stderr).unwrap())
}

/// The message with which a command refuses `start`, followed by `filler` without end.
#[track_caller]
fn refusal(line: &str, start: impl AsRef<[u8]>, filler: impl AsRef<[u8]>) -> String {
    let filler = filler.as_ref().repeat((1_usize << 16).div_ceil(filler.as_ref().len()));
    let (status, message) = run_capped(line, once(start.as_ref()).chain(repeat(&*filler)));
    assert_eq!(status, Some(2), "{line}: {message}");
    message
}

/// `start`, about so many MiB of `filler`, and `end`.
fn long_row(start: &str, filler: &str, mebibytes: usize, end: &str) -> Vec<u8> {
    [start, &filler.repeat((mebibytes << 20) / filler.len()), end].concat().into()
}

#[test]
fn an_endless_row_is_refused() {
    for (line, start, filler, cause) in [
        ("load db -", "", "a", "line 1: the line is too long"),
        ("filter build - -o f", "a\n", "a", "line 2: the line is too long"),
        ("load db - --key id", "", "a", "the row is too long"),
        ("load db -", "key,value\na,\"", "b,2\n", "line 2: a quote is not closed"),
        ("load db -", &format!("key,value\na{}\n", ",".repeat(2 << 20)), "a", "a million cells"),
        ("load db -", "{\"key\":\"a\",\"value\":\"", "a", "not enough memory"),
        ("load db -", "[{\"key\":\"a\",\"value\":\"", "a", "the JSON value is too long"),
        ("load db - --format ldb", "0x61 ==> 0x", "a", "not enough memory"),
        ("put db a --file -", "", "a", "not enough memory"),
    ] {
        assert_has(&refusal(line, start, filler), &[cause]);
    }
}

#[test]
fn an_endless_row_is_refused_in_gzip_too() {
    let filler = gzip("a".repeat(1 << 20));
    for (start, cause) in [
        ("", "the line is too long"),
        ("key\tvalue\na\t", "the row is too long"),
        ("{\"key\":\"", "not enough memory"),
        ("[{\"key\":\"", "the JSON value is too long"),
        ("0x61 ==> 0x", "not enough memory"),
    ] {
        assert_has(&refusal("load db -", gzip(start), &filler), &[cause]);
    }
}

#[test]
fn a_row_that_swells_as_it_is_read_is_refused() {
    for (start, filler, end, cause) in [
        ("id,", "\x01", "\n1,2\n", "the header is too long"),
        ("id,text\n1,", "\x01", "\n", "not enough memory"),
        ("{\"id\":1,", "\"\":1,", "\"a\":1}\n", "a million fields"),
    ] {
        let row = long_row(start, filler, 60, end);
        let (status, message) = run_capped("load db - --key id", once(&*row));
        assert_eq!(status, Some(2), "{message}");
        assert_has(&message, &[cause]);
    }
}

#[test]
fn huge_rows_in_succession_are_stored_or_refused_without_an_abort() {
    let load = |mebibytes| {
        let row = long_row("{\"key\":\"a\",\"value\":\"", "a", mebibytes, "\"}\n");
        run_capped("load db -", repeat_n(&*row, 4))
    };
    assert_eq!(load(20), (Some(0), String::new()));
    let (status, message) = load(90);
    assert!(status == Some(0) || message.contains("not enough memory"), "{message}");
}

#[test]
fn a_benchmark_that_cannot_fit_is_refused() {
    assert_has(&refusal("bench --records 4000000000", "", "a"), &["100000000"]);
    assert_has(&refusal("bench --records 50000000", "", "a"), &["not enough memory"]);
    let line = "bench --input - --records 50000000";
    assert_has(&refusal(line, "", "a key\n"), &["--records takes fewer"]);
}
