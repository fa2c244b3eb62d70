//! `bitstorm map`.

use super::exit::Exit;
use super::job::JobArgs;
use crate::api::Command;
use crate::error::Result;
use crate::settings::MapSettings;

/// Predict the effect of flipping every stored bit from a backward pass, and check that with real injections
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bitstorm map --model net.onnx --data images.npy --limit 32 --out mapped
  bitstorm map --model net.onnx --data images.npy --fault-list faults.csv --out predicted")]
pub struct Args {
    #[command(flatten)]
    job: JobArgs<MapSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    args.job.execute(Command::Map)
}
