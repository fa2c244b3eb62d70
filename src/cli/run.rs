//! `bitstorm run`.

use super::console::{self, Console};
use super::exit::Exit;
use super::job::{self, JobArgs};
use super::{outcomes, variants};
use crate::error::Result;
use crate::report::verdicts::undecided_advice;
use crate::results::Verification;
use crate::results::run::RunSummary;
use crate::settings::{OutputSettings, RunSettings, Variants};
use crate::subject::InMemory;

/// Run a campaign of single faults, and count their outcomes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bitstorm run --model net.onnx --data images.npy --limit 100 --out results
  bitstorm run campaign.toml --fault flip --count 1000000 --max-unsafe 2%
  bitstorm run campaign.toml --fault flip --protect none,secded,clip --ser 1000 --max-fit 10 --out schemes")]
pub struct Args {
    #[command(flatten)]
    job: JobArgs<RunSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let (memory, console) = (InMemory::default(), &Console::default());
    match args.job.variants()? {
        Variants::One(settings) => conclude(&crate::run::run(&settings, memory, console)?, &settings.output),
        Variants::Several(all) => {
            let output = variants::output_of(&all[0].1.output);
            variants::conclude_runs(crate::variants::run(all, memory, console)?, &output)
        }
    }
}

/// Shows a campaign's results, and gives the exit status that they call for.
pub fn conclude(summary: &RunSummary, output: &OutputSettings) -> Result<Exit> {
    job::show(summary, &summary.preamble, output, outcomes::text(summary)?)?;
    summary.verify.iter().try_for_each(Verification::check)?;
    if summary.is_undecided() {
        console::say(&format!("the baseline gate is undecided. {}", undecided_advice(summary)));
        return Ok(Exit::Undecided);
    }
    if summary.gate.as_ref().is_some_and(|verdict| verdict.passed == Some(false)) {
        console::say("a gate failed");
        return Ok(Exit::GateFailed);
    }
    Ok(Exit::Done)
}
