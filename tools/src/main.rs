//! The `sievedb` command. It uses the library's public API alone.

mod args;
mod blob_files;
mod bounds;
mod commands;
mod describe;
mod escape;
mod exact;
mod filter_file;
mod forecast;
mod foreign;
mod html;
mod input;
mod interchange;
mod json;
mod key_source;
mod memory;
mod outcome;
mod output;
mod output_file;
mod parquet_file;
mod probes;
mod progress;
mod selection;
mod settings;
mod store;
mod table_file;
mod units;

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use commands::*;
use outcome::Outcome;
use output::BAD;

/// Load, inspect and benchmark sievedb stores.
#[derive(Parser)]
#[command(
    name = "sievedb",
    version,
    after_help = "\
Examples:
  sievedb bench                              see what the filters save
  sievedb load db people.csv --key email     make a store from a file
  sievedb explain db ada@example.org         follow one lookup
  sievedb report db -o report.html           draw the whole tree

Exit status: 0 for success, 1 for \"absent\", \"different\" or \"damage found\", 2 for any error."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Load(load::Args),
    Export(export::Args),
    Get(get::Args),
    Put(put::Args),
    Delete(delete::Args),
    Scan(scan::Args),
    Count(count::Args),
    Keyspaces(keyspaces::Args),
    Diff(diff::Args),
    Dump(dump::Args),
    Explain(explain::Args),
    Stats(stats::Args),
    Report(report::Args),
    Verify(verify::Args),
    Repair(repair::Args),
    Compact(compact::Args),
    Backup(backup::Args),
    Bench(bench::Args),
    Filter(filter::Args),
    Estimate(estimate::Args),
    Completions(completions::Args),
}

fn run(command: Command) -> anyhow::Result<Outcome> {
    match command {
        Command::Load(args) => load::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Get(args) => get::run(&args),
        Command::Put(args) => put::run(&args),
        Command::Delete(args) => delete::run(&args),
        Command::Scan(args) => scan::run(&args),
        Command::Count(args) => count::run(&args),
        Command::Keyspaces(args) => keyspaces::run(&args),
        Command::Diff(args) => diff::run(&args),
        Command::Dump(args) => dump::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Stats(args) => stats::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Repair(args) => repair::run(&args),
        Command::Compact(args) => compact::run(&args),
        Command::Backup(args) => backup::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Filter(args) => filter::run(&args),
        Command::Estimate(args) => estimate::run(&args),
        Command::Completions(args) => completions::run(&args, Cli::command()),
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    // To any other command, damage is a failure, and must not pass for "absent".
    let looks_for_damage = matches!(command, Command::Dump(_) | Command::Verify(_));
    let error = match run(command) {
        Ok(Outcome::Done) => return ExitCode::SUCCESS,
        Ok(Outcome::Absent | Outcome::Damaged | Outcome::Different) => return ExitCode::from(1),
        Err(error) => error,
    };
    if output::is_closed_pipe(&error) {
        return ExitCode::SUCCESS;
    }
    let message = escape::message(&format!("{error:#}"));
    // With standard error gone too, there is nobody left to tell.
    let _ = writeln!(anstream::stderr(), "{BAD}error:{BAD:#} {message}");
    let damaged = matches!(error.downcast_ref(), Some(sievedb::Error::Corrupt { .. }));
    ExitCode::from(if damaged && looks_for_damage { 1 } else { 2 })
}
