//! Times every command of the `sievedb` program on a closed store, from start to exit.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::data::{Data, Scratch, present};
use crate::job::Job;

/// Each row's arguments. A command's output is kept in a file named after its row.
const COMMANDS: &[(&str, &str)] = &[
    ("command-get", "get DB KEY --hex"),
    ("command-explain", "explain DB KEY --hex"),
    ("command-scan", "scan DB --limit 100"),
    ("command-stats", "stats DB"),
    ("command-dump", "dump DB"),
    ("command-report", "report DB -o report.html"),
    ("command-verify", "verify DB"),
    ("command-export", "export DB"),
    ("command-load", "load loaded command-export.jsonl"),
    ("command-backup", "backup DB backup"),
    ("command-repair", "repair DB repaired"),
    ("command-estimate", "estimate distinct DB"),
    ("command-filter-size", "filter size --keys 1000000 --fpr 0.01"),
    ("command-filter-build", "filter build DB --fpr 0.01 -o keys.filter"),
    ("command-filter-info", "filter info keys.filter"),
    ("command-filter-query", "filter query keys.filter DB"),
    ("command-filter-union", "filter union keys.filter keys.filter -o union.filter"),
    ("command-estimate-range", "estimate range DB"),
    ("command-estimate-join", "estimate join DB keys.filter"),
    ("command-estimate-frequent", "estimate frequent command-export.jsonl"),
    ("command-completions", "completions bash"),
    ("command-put", "put DB spare value"),
    ("command-delete", "delete DB spare"),
    ("command-compact", "compact DB"),
    ("command-bench", "bench --input command-export.jsonl"),
];

pub fn run(job: &Job, store: &Path, data: &Data) -> Result<()> {
    if !COMMANDS.iter().any(|(row, _)| job.wants(row)) {
        return Ok(());
    }
    let program = std::env::current_exe()?.with_file_name("sievedb");
    let (dir, store) = (job.scratch()?, store.canonicalize()?);
    let key = data.key(present(0), &mut Scratch::default()).to_vec();
    let key: String = key.iter().map(|byte| format!("{byte:02x}")).collect();
    let mut failures = Vec::new();
    // All of them run, since some read what others write.
    for &(row, arguments) in COMMANDS {
        // On a large input this is a benchmark in its own right.
        if row == "command-bench" && data.len > 100 {
            continue;
        }
        let mut command = Command::new(&program);
        command.current_dir(&dir).stdout(File::create(dir.path().join(format!("{row}.jsonl")))?);
        command.args(arguments.split(' ').map(|argument| match argument {
            "DB" => store.as_os_str(),
            "KEY" => key.as_ref(),
            other => other.as_ref(),
        }));
        let start = Instant::now();
        let output =
            command.output().with_context(|| format!("cannot run {}", program.display()))?;
        if output.status.success() {
            job.report(row, start.elapsed().as_nanos() as f64);
        } else {
            let complaint = String::from_utf8_lossy(&output.stderr);
            failures.push(format!("sievedb {arguments}: {}: {complaint}", output.status));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
