//! Merges the shards of a campaign, a sweep, an observation or a comparison.

use std::path::{Path, PathBuf};

use super::Command;
use super::comparison;
use super::finished::{Finished, Results};
use crate::error::{Error, Result};
use crate::lifecycle::Shards;
use crate::monitor::Monitor;
use crate::observe::ObserveAccumulator;
use crate::results::variants::VariantsSummary;
use crate::settings::{GateSettings, Group, MergeSettings};
use crate::sweep::SweepAccumulator;

/// Merges the shards in `folders`, which must not be empty, into `out`. `gates` replace the gates that the shards ran
/// with.
pub fn merge(
    folders: &[PathBuf],
    out: &Path,
    overwrite: bool,
    MergeSettings { gates, task }: &MergeSettings,
    monitor: &dyn Monitor,
) -> Result<Finished> {
    let Some(compared) = VariantsSummary::read(&folders[0]) else {
        let shards = Shards::read(folders)?.confirming(*task)?;
        let results = match command(&shards.header.command, gates)? {
            Command::Run => {
                Results::Run(crate::run::merge((shards, folders), out, overwrite, gates, monitor)?.0.into())
            }
            Command::Sweep => Results::Sweep(shards.merge::<SweepAccumulator>(out, overwrite, monitor)?.into()),
            Command::Map => return Err(Error::Usage("a map has no shards to merge".into())),
            Command::Observe => Results::Observe(shards.merge::<ObserveAccumulator>(out, overwrite, monitor)?.into()),
        };
        return Finished::new(results, Some(out));
    };

    // The shards of a list of schemes or formats are joined subfolder by subfolder.
    let command = command(&compared.compares, gates)?;
    let subfolders = |name: &str| Vec::from_iter(folders.iter().map(|folder| folder.join(name)));
    let read =
        compared.variants.into_iter().map(|it| Ok((Shards::read(&subfolders(&it.name))?.confirming(*task)?, it.name)));
    let all = read.collect::<Result<Vec<_>>>()?;
    comparison::claim(out, overwrite)?;
    let results = if command == Command::Run {
        let (mut named, mut unprotected) = (Vec::new(), Vec::new());
        for (shards, name) in all {
            let (summary, bare) =
                crate::run::merge((shards, &subfolders(&name)), &out.join(&name), overwrite, gates, monitor)?;
            named.push((name, summary));
            unprotected.extend(bare);
        }
        comparison::of_runs(named, &unprotected, Some(out))?
    } else {
        let join = |(shards, name): (Shards, String)| {
            shards.merge::<SweepAccumulator>(&out.join(&name), overwrite, monitor).map(|summary| (name, summary))
        };
        comparison::of_sweeps(all.into_iter().map(join).collect::<Result<_>>()?, Some(out))?
    };
    Finished::new(results, Some(out))
}

/// Parses the command `name` from a shard's header. Fails if it is unknown, or if `gates` are set and it is not `run`.
fn command(name: &str, gates: &GateSettings) -> Result<Command> {
    match name.parse() {
        Err(_) => Err(Error::Invalid(format!("this release cannot merge the shards of `{name}`"))),
        Ok(command) if command != Command::Run && !gates.record().is_empty() => {
            Err(Error::Usage(format!("these are the shards of `{name}`, and gates are for those of `run`")))
        }
        Ok(command) => Ok(command),
    }
}
