//! What every command has in common.

use std::process::Stdio;

use crate::sandbox::{Sandbox, assert_has};

/// The commands that only look, each with `DB` for its store.
pub const LOOKING: [&str; 9] = [
    "get DB key0000000",
    "scan DB",
    "export DB",
    "explain DB key0000000",
    "dump DB",
    "dump DB --entries --blocks --filter",
    "stats DB",
    "report DB -o page.html",
    "verify DB",
];

#[test]
fn every_command_has_help_with_examples_and_completions() {
    let sandbox = Sandbox::new();
    let (help, completions) = (sandbox.run("--help"), sandbox.run("completions bash"));
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let commands: Vec<_> = listed.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.len() >= 15, "{help}");
    for command in commands.into_iter().filter(|&command| command != "help") {
        let example = format!("sievedb {command} ");
        let help = sandbox.run(&format!("{command} --help"));
        assert_has(help.split("Examples:").nth(1).expect(command), &[example.trim_end()]);
        assert_has(&completions, &[command]);
    }
}

#[test]
fn a_mistyped_path_or_keyspace_is_an_error() {
    let sandbox = Sandbox::with_table(1);
    let others = ["delete DB a", "compact DB", "backup DB copy", "repair DB copy"];
    for command in LOOKING.into_iter().chain(others) {
        assert_has(&sandbox.error(&command.replace("DB", "typo")), &["typo"]);
        assert!(!sandbox.path("typo").exists() && !sandbox.path("copy").exists(), "{command}");
    }
    for command in
        ["get db a", "scan db", "delete db a", "explain db a", "dump db", "stats db", "compact db"]
    {
        assert_has(&sandbox.error(&format!("{command} -k typo")), &["\"typo\"", "has default"]);
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let sandbox = Sandbox::with_table(5000);
    for command in LOOKING.into_iter().chain([
        "completions zsh",
        "stats DB --json",
        "dump DB --entries --json",
    ]) {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut child = sandbox.command(&command.replace("DB", "db"));
        let output = child.stdout(writer).stderr(Stdio::piped()).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(0), &b""[..]), "{command}");
    }
}

#[test]
fn a_closed_pipe_does_not_turn_damage_or_absence_into_success() {
    let sandbox = Sandbox::with_table(5000);
    let table = sandbox.newest(".sst");
    let mut bytes = std::fs::read(sandbox.path(&table)).unwrap();
    bytes[100] ^= 1;
    sandbox.write(&table, bytes);
    for command in ["verify db", "verify db --json", "repair db new", "explain db zoe"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = sandbox.command(command).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &*output.stderr), (Some(1), &b""[..]), "{command}");
    }
}

#[test]
fn colour_is_for_terminals_and_obeys_no_color() {
    let sandbox = Sandbox::with_table(1);
    let is_coloured = |variables: &[&str]| {
        let mut command = sandbox.command("stats db");
        command
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert!(!is_coloured(&[]));
    assert!(is_coloured(&["CLICOLOR_FORCE"]));
    assert!(!is_coloured(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn stored_text_stays_text() {
    let sandbox = Sandbox::new();
    let nasty = "<script>\x07\u{9b}\u{202e}\"'";
    let db = sandbox.open();
    for keyspace in [db.keyspace(nasty).unwrap(), (*db).clone()] {
        keyspace.insert(nasty, nasty).unwrap();
        db.flush().unwrap();
        keyspace.remove_range(format!("{nasty}a").as_str()..format!("{nasty}b").as_str()).unwrap();
    }
    let explain = format!("explain db {nasty}");
    let log = format!("dump {} --entries", sandbox.newest(".wal"));
    let commands =
        ["scan db", "export db", "dump db --entries --blocks", "dump db/MANIFEST", "stats db"];
    for command in commands.into_iter().chain([&*explain, &*log]) {
        for option in ["", "--json"] {
            let text = sandbox.run(&format!("{command} {option}"));
            assert_has(&text, &["<script>"]);
            assert!(!text.contains(['\x07', '\u{9b}', '\u{202e}']), "{command} {option}: {text:?}");
        }
    }
    sandbox.run("report db -o page.html");
    let page = std::fs::read_to_string(sandbox.path("page.html")).unwrap();
    assert_has(&page, &[r"&lt;script&gt;\x07\u{9b}\u{202e}&quot;"]);
    assert!(!page.contains("<script") && !page.contains("http:") && !page.contains("https:"));
}
