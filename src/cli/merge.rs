//! `bitstorm merge`.

use std::path::PathBuf;

use super::console::Console;
use super::exit::Exit;
use super::flags::Flags;
use super::job;
use crate::api;
use crate::error::Result;
use crate::settings::GateSettings;

/// Join the shards of a campaign, a sweep or an observation
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm merge shards/* --out results --max-unsafe 0.5%")]
pub struct Args {
    /// The --out folder of every shard
    #[arg(required = true, value_name = "DIR")]
    shards: Vec<PathBuf>,

    /// The folder for the joined results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,

    /// Discard whatever results the --out folder holds
    #[arg(long)]
    overwrite: bool,

    /// Print the summary as JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    gates: Flags<GateSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let gates = args.gates.settings()?;
    job::show(&api::merge(&args.shards, &args.out, args.overwrite, &gates, &Console::default())?, args.json)
}
