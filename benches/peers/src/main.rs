//! Runs sievedb and other embedded stores on the same work. README.md gives the method.
//!
//! This process only plans and reports. Each engine's turn at each case is a child process, which
//! prints its figures as lines of JSON.

// A build with some of the engines leaves unused what only the others need.
#![cfg_attr(not(all(feature = "sievedb", feature = "others")), allow(dead_code))]

mod data;
mod engines;
mod heap;
mod job;
mod os;
mod plan;
mod random;
mod report;
mod results;
mod rows;
mod store;
mod suites;
mod timing;

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::engines::Name;
use crate::job::{Figure, Job};
use crate::plan::{Plan, Suite};
use crate::results::{Header, Results};

/// Runs sievedb and its peers on the same work, and prints a Markdown table.
#[derive(Parser)]
#[command(name = "run")]
struct Args {
    #[arg(default_value = "main")]
    suite: Suite,
    /// [default: all that the suite has]
    #[arg(short, long, value_delimiter = ',')]
    engines: Vec<Name>,
    /// Rows as --list names them; a final * matches anything [default: all]
    #[arg(short, long, value_delimiter = ',')]
    rows: Vec<String>,
    /// Shapes or cases as --list names them [default: all]
    #[arg(short, long, value_delimiter = ',')]
    shapes: Vec<String>,
    /// Records in the largest store; for `values`, its kilobytes [default: as --list says]
    #[arg(short = 'n', long, value_parser = clap::value_parser!(u64).range(10_000..1 << 30))]
    records: Option<u64>,
    /// [default: as --list says]
    #[arg(long)]
    runs: Option<usize>,
    /// How long a time-boxed row is measured [default: as --list says]
    #[arg(short, long)]
    millis: Option<u64>,
    /// MiB of memory for sievedb, and of cache for a peer [default: as --list says]
    #[arg(long, value_parser = clap::value_parser!(u64).range(4..1 << 20))]
    budget: Option<u64>,
    /// Also run the sievedb of another checkout, as the engine `baseline`
    #[arg(long, value_name = "CHECKOUT")]
    baseline: Option<PathBuf>,
    /// Where to keep the stores: on a real disk [default: target]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Where to save the raw figures; their tables go beside them
    /// [default: target/results/SUITE.jsonl]
    #[arg(short, long)]
    out: Option<PathBuf>,
    /// Run nothing: print one page with the tables of these saved figures
    #[arg(long, value_name = "FILE.jsonl", num_args = 1..)]
    render: Vec<PathBuf>,
    /// Run nothing: list the suite's shapes and defaults, and all rows
    #[arg(long)]
    list: bool,
    #[arg(long, hide = true)]
    job: Option<String>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    if let Some(job) = &args.job {
        suites::run(serde_json::from_str(job)?)
    } else if !args.render.is_empty() {
        let results = args.render.iter().map(|path| Results::read(path));
        print!("{}", report::page(&results.collect::<Result<Vec<_>>>()?));
        Ok(())
    } else if args.list {
        let Plan { cases, records, runs, millis, budget_mib, .. } = args.suite.plan();
        println!("shapes: {}", cases.join(", "));
        println!("defaults: -n {records} --runs {runs} -m {millis} --budget {budget_mib}\n");
        rows::ALL.iter().for_each(|row| println!("{:28}{}", row.id, row.label));
        Ok(())
    } else {
        run(&args)
    }
}

fn run(args: &Args) -> Result<()> {
    let plan = args.suite.plan();
    for shape in &args.shapes {
        ensure!(plan.cases.contains(&shape.as_str()), "no shape is called {shape}: see --list");
    }
    for pattern in &args.rows {
        let known = rows::ALL.iter().any(|row| rows::matches(pattern, row.id));
        ensure!(known, "no row is called {pattern}: see --list");
    }
    for engine in &args.engines {
        if *engine == Name::Baseline {
            ensure!(args.baseline.is_some(), "the engine `baseline` needs --baseline");
            continue;
        }
        ensure!(plan.engines.contains(engine), "this suite does not run {}", engine.label());
    }
    let mut engines = if args.engines.is_empty() { plan.engines } else { &args.engines }.to_vec();
    if args.baseline.is_some() && !engines.contains(&Name::Baseline) {
        engines.push(Name::Baseline);
    }
    let mut cases = plan.cases.to_vec();
    cases.retain(|case| args.shapes.is_empty() || args.shapes.iter().any(|shape| shape == case));
    let records = args.records.unwrap_or(plan.records);
    let budget = (args.budget.unwrap_or(plan.budget_mib) << 20) as usize;

    let program = std::env::current_exe()?;
    let target = program.ancestors().nth(2).context("the program is not in a target directory")?;
    let stores = args.dir.as_deref().unwrap_or(target);
    let default_out = target.join(format!("results/{}.jsonl", args.suite.name()));
    let out = args.out.clone().unwrap_or(default_out);
    fs::create_dir_all(out.parent().context("--out needs a file name")?)?;
    fs::create_dir_all(stores)?;
    let mut saved = File::create(&out)?;
    let header = Header::describe(args.suite, records, budget, args.baseline.as_deref())?;
    writeln!(saved, "{}", serde_json::to_string(&header)?)?;

    let (start, mut failures) = (Instant::now(), Vec::new());
    for run in 1..=args.runs.unwrap_or(plan.runs) {
        for &case in &cases {
            for &engine in &engines {
                let is_spared =
                    args.suite == Suite::Main && case != "random" && !engine.runs_every_shape();
                // bf-tree is set up for keys of 16 bytes.
                if is_spared
                    && (args.engines.is_empty() || (engine, case) == (Name::BfTree, "paths"))
                {
                    continue;
                }
                let turn = format!("run {run}, {case}, {}", engine.label());
                eprintln!("[{:4} s] {turn}", start.elapsed().as_secs());
                let dir = tempfile::tempdir_in(stores)?;
                // Let no engine pay for what the one before it left to write or free.
                rustix::fs::syncfs(File::open(&dir)?)?;
                let job = Job {
                    suite: args.suite,
                    engine,
                    case: case.to_owned(),
                    rows: args.rows.clone(),
                    records,
                    millis: args.millis.unwrap_or(plan.millis),
                    budget,
                    data: target.join("data"),
                    dir: dir.path().to_owned(),
                    to_be_killed: false,
                };
                if !collect(&job, &mut saved)? {
                    failures.push(turn);
                }
            }
        }
        engines.rotate_left(1);
    }
    eprintln!("[{:4} s] saved {}", start.elapsed().as_secs(), out.display());
    let rendered = print_and_save_tables(&out);
    ensure!(failures.is_empty(), "failed: {}", failures.join("; "));
    rendered
}

/// Runs a job in a child, saving each figure as it comes. Returns whether the child succeeded.
fn collect(job: &Job, saved: &mut File) -> Result<bool> {
    let mut child = job.command()?.stdout(Stdio::piped()).spawn()?;
    for line in BufReader::new(child.stdout.take().expect("it is piped")).lines() {
        let line = line?;
        let figure: Figure = serde_json::from_str(&line)?;
        let shown = rows::find(&figure.row)?.unit.show(figure.value);
        eprintln!("         {:28}{shown}", figure.row);
        writeln!(saved, "{line}")?;
    }
    Ok(child.wait()?.success())
}

fn print_and_save_tables(figures: &Path) -> Result<()> {
    let tables = report::section(&Results::read(figures)?);
    print!("{tables}");
    Ok(fs::write(figures.with_extension("md"), tables)?)
}
