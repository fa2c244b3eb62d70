//! `bitstorm completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Exit, console};
use crate::error::Result;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm completions bash > ~/.local/share/bash-completion/completions/bitstorm")]
pub struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "bitstorm", &mut script);
    console::print(script)?;
    Ok(Exit::Done)
}
