//! `bitstorm merge`.

use std::path::PathBuf;

use super::Exit;
use super::console::Console;
use crate::campaign::run::{self, GateOptions};
use crate::campaign::store::Shards;
use crate::error::{Error, Result};
use crate::sweep;

/// Join the shards of a campaign or a sweep
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm merge shards/* --out results --max-unsafe 0.5%")]
pub struct Args {
    /// The --out folder of every shard
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,

    /// The folder for the joined results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Discard whatever results that folder holds
    #[arg(long)]
    overwrite: bool,

    /// Print the summary as JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    gate: GateOptions,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let (shards, console) = (Shards::read(&args.shards)?, Console::default());
    let out = Some(args.out.as_path());
    match shards.header.command.as_str() {
        "run" => {
            super::run::conclude(&run::merge(shards, &args.out, args.overwrite, args.gate, &console)?, out, args.json)
        }
        "sweep" if args.gate.max_unsafe.or(args.gate.min_accuracy).is_some() => {
            Err(Error::Usage("these are the shards of a sweep, and gates are for those of `run`".into()))
        }
        "sweep" => super::sweep::conclude(&sweep::merge(shards, &args.out, args.overwrite, &console)?, out, args.json),
        other => Err(Error::Invalid(format!("this release cannot merge the shards of `{other}`"))),
    }
}
