//! Times every command of the `sievedb` program on a closed store, from start to exit.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::inputs;
use crate::data::{Data, Scratch, present};
use crate::job::Job;

/// Each row's arguments, in the order in which they run. `> FILE` keeps what the command prints,
/// and `< FILE` is its input. `inputs` makes the files that no command does. `COPY` is a new
/// store, whose keys are counted afterwards.
const COMMANDS: &[(&str, &str)] = &[
    ("command-get", "get DB KEY --hex"),
    ("command-explain", "explain DB KEY --hex"),
    ("command-scan", "scan DB --limit 100"),
    ("command-get-many", "get DB - --hex < present.txt"),
    ("command-count", "count DB"),
    ("command-count-prefix", "count DB --prefix KEY --hex"),
    ("command-keyspaces", "keyspaces DB"),
    ("command-bench-store", "bench --store DB --keys present.txt --hex"),
    ("command-stats", "stats DB"),
    ("command-dump", "dump DB"),
    ("command-report", "report DB -o report.html"),
    ("command-verify", "verify DB"),
    ("command-export", "export DB > export.jsonl"),
    ("command-export-csv", "export DB --format csv > export.csv"),
    ("command-load", "load loaded export.jsonl"),
    ("command-diff", "diff DB loaded"),
    ("command-load-dry-run", "load unwritten export.jsonl --dry-run"),
    ("command-load-ttl", "load COPY export.jsonl --ttl 1day --skip-bad"),
    ("command-load-csv", "load COPY export.csv"),
    ("command-load-array", "load COPY array.json"),
    ("command-load-ldb", "load COPY dump.ldb --format ldb"),
    ("command-load-gzip", "load COPY export.jsonl.gz"),
    ("command-backup", "backup DB backup"),
    ("command-repair", "repair DB repaired"),
    ("command-estimate", "estimate distinct DB"),
    ("command-filter-size", "filter size --keys 1000000 --fpr 0.01"),
    ("command-filter-build", "filter build DB --fpr 0.01 -o keys.filter"),
    ("command-filter-info", "filter info keys.filter"),
    ("command-filter-query", "filter query keys.filter DB"),
    ("command-filter-union", "filter union keys.filter keys.filter -o union.filter"),
    ("command-parquet-info", "filter info filters.parquet"),
    ("command-parquet-query", "filter query filters.parquet DB --column text --invert"),
    ("command-estimate-range", "estimate range DB"),
    ("command-estimate-join", "estimate join DB keys.filter"),
    ("command-estimate-frequent", "estimate frequent export.jsonl"),
    ("command-completions", "completions bash"),
    ("command-put", "put DB spare value"),
    ("command-backup-again", "backup DB backup"),
    ("command-delete", "delete DB spare"),
    ("command-delete-many", "delete DB - --hex < absent.txt"),
    ("command-delete-prefix", "delete DB --prefix spare"),
    ("command-put-file", "put DB large --file large.bin --keyspace files"),
    ("command-keyspaces-rename", "keyspaces DB --rename files renamed"),
    ("command-keyspaces-drop", "keyspaces DB --drop renamed"),
    ("command-compact", "compact DB"),
    ("command-bench", "bench --input export.jsonl"),
];

/// These run even if they were not asked for, since later ones need what they leave.
const NEEDED: &[&str] = &[
    "command-export",
    "command-export-csv",
    "command-load",
    "command-backup",
    "command-filter-build",
    "command-put",
    "command-put-file",
    "command-keyspaces-rename",
];

pub fn run(job: &Job, store: &Path, data: &Data) -> Result<()> {
    let dir = job.scratch()?;
    let shell = Shell {
        program: std::env::current_exe()?.with_file_name("sievedb"),
        dir: dir.path(),
        store: store.canonicalize()?,
        data,
    };
    let (count, mut failures) = (shell.count("DB")?, Vec::new());
    for &(row, arguments) in COMMANDS {
        // On a large input this is a benchmark in its own right.
        let is_too_long = row == "command-bench" && data.len > 100;
        if is_too_long || !(job.wants(row) || NEEDED.contains(&row)) {
            continue;
        }
        let measured = shell.time(arguments).and_then(|took| {
            if arguments.contains("COPY") {
                // Only the dump is made from the generated records and not from an export.
                let expected = if row == "command-load-ldb" { data.len } else { count };
                let loaded = shell.count("COPY")?;
                fs::remove_dir_all(shell.dir.join("COPY"))?;
                ensure!(loaded == expected, "it stored {loaded} keys of {expected}");
            }
            Ok(took)
        });
        match measured {
            Ok(took) => job.report(row, took),
            Err(error) => failures.push(format!("sievedb {arguments}: {error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    job.row("command-bare-gunzip", || {
        inputs::make(shell.dir, "export.jsonl.gz", data)?;
        time_to_exit(Command::new("gzip").current_dir(&dir).args(["--test", "export.jsonl.gz"]))
    })
}

/// Runs the program in a directory that holds its inputs and outputs.
struct Shell<'a> {
    program: PathBuf,
    dir: &'a Path,
    store: PathBuf,
    data: &'a Data,
}

impl Shell<'_> {
    fn time(&self, arguments: &str) -> Result<f64> {
        let mut command = Command::new(&self.program);
        command.current_dir(self.dir).stdin(Stdio::null());
        command.stdout(File::create(self.dir.join("output"))?);
        for word in arguments.split(' ') {
            inputs::make(self.dir, word, self.data)?;
        }
        let mut words = arguments.split(' ');
        while let Some(word) = words.next() {
            let mut file = || self.dir.join(words.next().expect("a file's name follows"));
            match word {
                "DB" => command.arg(&self.store),
                "KEY" => {
                    command.arg(inputs::hex(self.data.key(present(0), &mut Scratch::default())))
                }
                "<" => command.stdin(File::open(file())?),
                ">" => command.stdout(File::create(file())?),
                other => command.arg(other),
            };
        }
        // Let no command pay for what the one before it left to write.
        rustix::fs::syncfs(File::open(self.dir)?)?;
        time_to_exit(&mut command)
    }

    fn count(&self, store: &str) -> Result<u64> {
        self.time(&format!("count {store} > count"))?;
        Ok(fs::read_to_string(self.dir.join("count"))?.trim().parse()?)
    }
}

fn time_to_exit(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let output = command.output();
    let took = start.elapsed().as_nanos() as f64;
    let output =
        output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{}: {}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(took)
}
