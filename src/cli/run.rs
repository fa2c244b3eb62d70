//! `bitstorm run`.

use super::exit::Exit;
use super::job::JobArgs;
use crate::api::Command;
use crate::error::Result;
use crate::settings::RunSettings;

/// Run a campaign of single faults, and count their outcomes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bitstorm run --model net.onnx --data images.npy --limit 100 --out results
  bitstorm run campaign.toml --fault flip --count 1000000 --max-unsafe 2%
  bitstorm run campaign.toml --fault flip --protect none,secded,clip --ser 1000 --max-fit 10 --out schemes
  bitstorm run campaign.toml --fault flip --protect auto --ser 1000 --max-fit 10 --out plan")]
pub struct Args {
    #[command(flatten)]
    job: JobArgs<RunSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    args.job.execute(Command::Run)
}
