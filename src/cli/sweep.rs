//! `bitstorm sweep`.

use super::exit::Exit;
use super::job::JobArgs;
use crate::api::Command;
use crate::error::Result;
use crate::settings::SweepSettings;

/// Measure accuracy and outcomes against the bit error rate
#[derive(clap::Args)]
#[command(after_help = "In --target, a,b draws one curve each and a+b corrupts both at once. A forest's default is \
threshold,feature-value,feature-index,child-index.

Examples:
  bitstorm sweep --model forest.onnx --data test.csv --label-column label --out results
  bitstorm sweep --model net.onnx --data images.npy --labels labels.npy --target weight,activation --ber 1e-6,1e-5")]
pub struct Args {
    #[command(flatten)]
    job: JobArgs<SweepSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    args.job.execute(Command::Sweep)
}
