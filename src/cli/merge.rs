//! `bitstorm merge`.

use std::path::PathBuf;

use super::console::Console;
use super::exit::Exit;
use super::flags::Flags;
use super::variants;
use super::{observe, run, sweep};
use crate::error::{Error, Result};
use crate::lifecycle::Shards;
use crate::observe::ObserveLedger;
use crate::results::variants::VariantsSummary;
use crate::settings::{GateSettings, Group, OutputSettings};
use crate::sweep::SweepLedger;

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

    /// Discard whatever results that folder holds
    #[arg(long)]
    overwrite: bool,

    /// Print the summary as JSON instead of a table
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    gates: Flags<GateSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    if let Some(comparison) = VariantsSummary::read(&args.shards[0]) {
        return merge_variants(args, &comparison);
    }
    let (gates, shards, console) = (args.gates.settings()?, Shards::read(&args.shards)?, Console::default());
    let (out, overwrite) = (&args.out, args.overwrite);
    let output = OutputSettings { out: Some(out.clone()), json: args.json, ..OutputSettings::default() };
    match shards.header.command.as_str() {
        "run" => {
            run::conclude(&crate::run::merge((shards, &args.shards), out, overwrite, &gates, &console)?.0, &output)
        }
        other if !gates.record().is_empty() => {
            Err(Error::Usage(format!("these are the shards of `{other}`, and gates are for those of `run`")))
        }
        "sweep" => sweep::conclude(&shards.merge::<SweepLedger>(out, overwrite, &console)?, &output),
        "observe" => observe::conclude(&shards.merge::<ObserveLedger>(out, overwrite, &console)?, &output),
        other => Err(Error::Invalid(format!("this release cannot merge the shards of `{other}`"))),
    }
}

/// Joins the shards of a list of schemes or formats, subfolder by subfolder.
fn merge_variants(args: &Args, comparison: &VariantsSummary) -> Result<Exit> {
    let (gates, console): (GateSettings, _) = (args.gates.settings()?, &Console::default());
    if comparison.compares != "run" && !gates.record().is_empty() {
        return Err(Error::Usage("these are the shards of `sweep`, and gates are for those of `run`".into()));
    }
    let folders = |name: &String| Vec::from_iter(args.shards.iter().map(|shard| shard.join(name)));
    let read = |name: &String| Shards::read(&folders(name));
    let all = comparison.variants.iter().map(|it| Ok((it.name.clone(), args.out.join(&it.name), read(&it.name)?)));
    let all = all.collect::<Result<Vec<_>>>()?.into_iter();
    crate::variants::claim(&args.out, args.overwrite)?;
    let output = OutputSettings { out: Some(args.out.clone()), json: args.json, ..OutputSettings::default() };
    if comparison.compares == "run" {
        let (mut named, mut unprotected) = (Vec::new(), Vec::new());
        for (name, out, shards) in all {
            let (summary, bare) = crate::run::merge((shards, &folders(&name)), &out, args.overwrite, &gates, console)?;
            named.push((name, summary));
            unprotected.extend(bare);
        }
        crate::variants::measure_coverage(&mut named, &unprotected);
        return variants::conclude_runs(named, &output);
    }
    let named = all.map(|(name, out, shards)| Ok((name, shards.merge::<SweepLedger>(&out, args.overwrite, console)?)));
    variants::conclude_sweeps(&named.collect::<Result<_>>()?, &output, sweep::text)
}
