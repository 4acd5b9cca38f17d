//! `sievedb completions`

use std::io::{self, Write};

use anyhow::Result;

use crate::outcome::Outcome;

/// Print a completion script for your shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(sievedb completions bash)
  sievedb completions fish > ~/.config/fish/completions/sievedb.fish")]
pub struct Args {
    /// The shell to complete in
    shell: clap_complete::Shell,
}

pub fn run(args: &Args, mut cli: clap::Command) -> Result<Outcome> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "sievedb", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Outcome::Done)
}
