//! A temporary directory to run commands in.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use flate2::write::GzEncoder;
use serde_json::Value;
use sievedb::testing::Tuning;
use sievedb::{Db, Durability};

pub struct Sandbox(tempfile::TempDir);

/// What a command printed.
pub struct Printed {
    pub out: String,
    pub err: String,
}

/// Asserts that a text contains each of some pieces.
#[track_caller]
pub fn assert_has(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "{piece:?} is not in:\n{text}");
    }
}

/// The key of record `number`. Keys sort as their numbers do.
pub fn key(number: u32) -> String {
    format!("key{number:07}")
}

/// What `scan` prints after loading a file.
#[track_caller]
pub fn loaded(name: &str, bytes: impl AsRef<[u8]>, options: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(name, bytes);
    sandbox.run(&format!("load db {name} {options}"));
    sandbox.run("scan db")
}

/// The message with which loading a file fails.
#[track_caller]
pub fn refused(name: &str, bytes: impl AsRef<[u8]>, options: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(name, bytes);
    sandbox.error(&format!("load db {name} {options}"))
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes.as_ref()).unwrap();
    packer.finish().unwrap()
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A sandbox whose store `db` has one table with the even keys below `2 * count`.
    pub fn with_table(count: u32) -> Self {
        let sandbox = Self::new();
        let db = sandbox.open();
        db.ingest((0..count).map(|n| (key(2 * n), format!("the value of record {}", 2 * n))))
            .unwrap();
        db.close().unwrap();
        sandbox
    }

    /// Opens the store `db` through the library.
    pub fn open(&self) -> Db {
        // The rates that tests measure depend on the hash seed.
        let tuning = Tuning { hash_seed: Some(1), ..Tuning::default() };
        Db::builder(self.path("db")).durability(Durability::Buffered).tuning(tuning).open().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The paths of a directory's files, in the sandbox. The empty pins are left out, since an open
    /// store deletes them in the background.
    fn names(&self, dir: &str) -> impl Iterator<Item = String> {
        let files = fs::read_dir(self.path(dir)).unwrap().map(|file| file.unwrap().file_name());
        files
            .map(move |name| format!("{dir}/{}", name.display()))
            .filter(|it| !it.ends_with(".pin"))
    }

    /// Every file of a directory, by its path in the sandbox.
    pub fn files(&self, dir: &str) -> BTreeMap<String, Vec<u8>> {
        // Windows refuses to read a file that is locked, and a store's locks are empty.
        let read = |name: &str| match self.path(name).metadata().unwrap().len() {
            0 => Vec::new(),
            _ => self.read(name),
        };
        self.names(dir).map(|name| (name.clone(), read(&name))).collect()
    }

    /// The newest file of `db` with this extension.
    pub fn newest(&self, extension: &str) -> String {
        self.names("db").filter(|name| name.ends_with(extension)).max().unwrap()
    }

    /// The command for a line of arguments split at spaces.
    pub fn command(&self, line: &str) -> Command {
        let program = env!("CARGO_BIN_EXE_sievedb").into();
        let mut words = std::env::var_os("EMULATOR").into_iter().chain([program]);
        let mut command = Command::new(words.next().unwrap());
        command.current_dir(self.0.path()).args(words).args(line.split_whitespace());
        command.env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    /// Runs a command with this standard input, and asserts its exit status.
    #[track_caller]
    pub fn feed(&self, line: &str, input: impl Into<Vec<u8>>, status: i32) -> Printed {
        let mut command = assert_cmd::Command::from_std(self.command(line));
        let output = command.write_stdin(input).assert().code(status).get_output().clone();
        let text = |bytes| String::from_utf8(bytes).expect("the output is UTF-8");
        Printed { out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(&self, line: &str, status: i32) -> Printed {
        self.feed(line, "", status)
    }

    /// The output of a command that must succeed.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        self.exits(line, 0).out
    }

    /// The message of a command that must fail.
    #[track_caller]
    pub fn error(&self, line: &str) -> String {
        self.exits(line, 2).err
    }

    /// The report of a command that is run with `--json`.
    #[track_caller]
    pub fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_str(&self.exits(&format!("{line} --json"), status).out).unwrap()
    }
}
