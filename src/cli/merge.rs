//! `bitstorm merge`.

use std::path::PathBuf;

use super::console::Console;
use super::exit::Exit;
use super::flags::Flags;
use super::job;
use crate::api;
use crate::error::Result;
use crate::settings::MergeSettings;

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
    flags: Flags<MergeSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let settings = args.flags.settings()?;
    job::show(&api::merge(&args.shards, &args.out, args.overwrite, &settings, &Console::default())?, args.json)
}
