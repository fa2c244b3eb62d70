//! `bitstorm run`.

use std::path::{Path, PathBuf};

use super::console::{self, Console};
use super::{Exit, outcomes};
use crate::campaign::run::{self, RunOptions, RunSummary};
use crate::error::{Error, Result};

/// Run a campaign of single faults, and count their outcomes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  bitstorm run --model net.onnx --data images.npy --limit 100 --out results
  bitstorm run campaign.toml --fault flip --count 1000000 --max-unsafe 2%")]
pub struct Args {
    /// A TOML file whose keys are these flags. Flags override it, and its paths are relative to it
    campaign: Option<PathBuf>,

    /// Print the summary as JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    options: RunOptions,
}

pub fn execute(args: &Args) -> Result<Exit> {
    conclude(&run::run(&args.options, &Console::default())?, args.options.store.out.as_deref(), args.json)
}

/// Prints a campaign's results, reports on them in `out`, and gives the exit status that they call for.
pub fn conclude(summary: &RunSummary, out: Option<&Path>, json: bool) -> Result<Exit> {
    if json {
        console::print_json(summary)?;
    } else {
        console::print(outcomes::text(summary))?;
    }
    summary.profile.iter().for_each(|profile| console::say(outcomes::profile(profile).trim_end()));
    super::report::leave_in(out.filter(|_| !summary.dry_run))?;
    if summary.verify.as_ref().is_some_and(|verification| !verification.passed) {
        return Err(Error::Invalid(run::DISAGREEMENT.into()));
    }
    if summary.gate.as_ref().is_some_and(|verdict| verdict.passed == Some(false)) {
        console::say("a gate failed");
        return Ok(Exit::GateFailed);
    }
    Ok(Exit::Done)
}
