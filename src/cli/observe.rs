//! `bitstorm observe`.

use super::exit::Exit;
use super::job::JobArgs;
use crate::api::Command;
use crate::error::Result;
use crate::settings::ObserveSettings;

/// Compare each tensor in faulty runs with the golden run, or replay one fault
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bitstorm observe --model net.onnx --data images.npy --limit 20 --count 100 --out observed
  bitstorm observe --model net.onnx --data images.npy --ber 1e-5 --repeat 10 --watch 'layer3*'
  bitstorm observe results/campaign.toml --replay conv1.weight:17:30:sa1")]
pub struct Args {
    #[command(flatten)]
    job: JobArgs<ObserveSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    args.job.execute(Command::Observe)
}
