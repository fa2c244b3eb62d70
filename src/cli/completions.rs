//! `bitstorm completions`.

use clap_complete::Shell;

use super::console;
use super::exit::Exit;
use crate::error::Result;

/// Print the completion script for a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm completions bash > ~/.local/share/bash-completion/completions/bitstorm")]
pub struct Args {
    /// The shell to complete for
    shell: Shell,
}

pub fn execute(args: &Args, mut cli: clap::Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut cli, "bitstorm", &mut script);
    console::print(script)?;
    Ok(Exit::Done)
}
