//! The results of a finished job, as text, JSON, a report and the verdict of its gates.

use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::error::Result;
use crate::report::verdicts::undecided_advice;
use crate::report::{self, terminal, text};
use crate::results::map::MapSummary;
use crate::results::observe::ObserveSummary;
use crate::results::run::RunSummary;
use crate::results::sweep::SweepSummary;
use crate::results::variants::{Named, VariantsSummary};
use crate::results::{Preamble, Verification};

/// A job's summary. A comparison also has the summary of each of its variants.
pub enum Results {
    Run(Box<RunSummary>),
    Sweep(Box<SweepSummary>),
    Observe(Box<ObserveSummary>),
    Map(Box<MapSummary>),
    Runs(VariantsSummary, Named<RunSummary>),
    Sweeps(VariantsSummary, Named<SweepSummary>),
}

/// What the gates have decided.
pub enum Status {
    /// The gates passed, or there were none, or this is one shard of several.
    Done,
    /// The user stopped the job, so the results are those of its first part.
    Interrupted,
    /// A gate failed, for the reason in this sentence.
    GateFailed(String),
    Undecided(String),
}

/// A job that has ended and written its files. It serialises as its `summary.json`.
pub struct Finished {
    pub results: Results,
    /// The path of `report.html`, if the job has an output folder.
    pub report: Option<PathBuf>,
}

impl Finished {
    /// Writes the report on `results` into their `folder`, and on each variant into its subfolder.
    pub(super) fn new(results: Results, folder: Option<&Path>) -> Result<Self> {
        let mut finished = Self { results, report: None };
        let preambles = finished.preambles();
        let Some(folder) = folder.filter(|_| preambles.iter().all(|(_, preamble)| !preamble.dry_run)) else {
            return Ok(finished);
        };
        for subfolder in preambles.into_iter().filter_map(|(name, _)| Some(folder.join(name?))) {
            report::write(&[&subfolder], &subfolder)?;
        }
        finished.report = Some(report::write(&[folder], folder)?);
        Ok(finished)
    }

    /// The preamble of each summary, with its variant's name in a comparison.
    fn preambles(&self) -> Vec<(Option<&str>, &Preamble)> {
        match &self.results {
            Results::Run(summary) => vec![(None, &summary.preamble)],
            Results::Sweep(summary) => vec![(None, &summary.preamble)],
            Results::Observe(summary) => vec![(None, &summary.preamble)],
            Results::Map(summary) => vec![(None, &summary.preamble)],
            Results::Runs(_, named) => named.iter().map(|(name, it)| (Some(name.as_str()), &it.preamble)).collect(),
            Results::Sweeps(_, named) => named.iter().map(|(name, it)| (Some(name.as_str()), &it.preamble)).collect(),
        }
    }

    /// The results as a terminal shows them.
    pub fn text(&self) -> Result<String> {
        match &self.results {
            Results::Run(summary) => text::of_run(summary),
            Results::Sweep(summary) => text::of_sweep(summary),
            Results::Observe(summary) => text::of_observation(summary),
            Results::Map(summary) => text::of_map(summary),
            Results::Runs(comparison, named) => text::of_runs(comparison, named),
            Results::Sweeps(_, named) => text::one_by_one(named, text::of_sweep),
        }
    }

    /// The tables of `--profile`, or an empty string without that flag.
    pub fn profile(&self) -> String {
        let of_variant = |(name, preamble): (Option<&str>, &Preamble)| {
            let heading = name.map(|name| format!("\n{name}")).unwrap_or_default();
            Some(heading + &terminal::profile(preamble.profile.as_ref()?))
        };
        self.preambles().into_iter().filter_map(of_variant).collect()
    }

    /// What the gates have decided. A comparison passes if any one variant does. It is an error if `--verify` found
    /// that the engines disagree, since the counts then decide nothing.
    pub fn status(&self) -> Result<Status> {
        if self.preambles().iter().any(|(_, preamble)| preamble.interrupted) {
            return Ok(Status::Interrupted);
        }
        let (campaigns, has_failed): (Vec<(Option<&str>, &RunSummary)>, bool) = match &self.results {
            Results::Run(summary) => {
                (vec![(None, summary)], summary.gate.as_ref().is_some_and(|gate| gate.passed == Some(false)))
            }
            Results::Runs(comparison, named) => {
                (named.iter().map(|(name, it)| (Some(name.as_str()), it)).collect(), comparison.fails_gates())
            }
            Results::Observe(summary) => {
                return summary.verify.iter().try_for_each(Verification::check).map(|()| Status::Done);
            }
            Results::Sweep(_) | Results::Sweeps(..) | Results::Map(_) => return Ok(Status::Done),
        };
        campaigns.iter().flat_map(|(_, summary)| &summary.verify).try_for_each(Verification::check)?;
        Ok(match campaigns.iter().find(|(_, summary)| summary.is_undecided()) {
            _ if !has_failed => Status::Done,
            Some((name, summary)) => {
                let whose = name.map(|name| format!(" for {name}, and no variant passes")).unwrap_or_default();
                Status::Undecided(format!("the baseline gate is undecided{whose}. {}", undecided_advice(summary)))
            }
            None if campaigns.len() > 1 => Status::GateFailed("a gate failed for every variant".into()),
            None => Status::GateFailed("a gate failed".into()),
        })
    }
}

impl Serialize for Finished {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match &self.results {
            Results::Run(summary) => summary.serialize(out),
            Results::Sweep(summary) => summary.serialize(out),
            Results::Observe(summary) => summary.serialize(out),
            Results::Map(summary) => summary.serialize(out),
            Results::Runs(comparison, _) | Results::Sweeps(comparison, _) => comparison.serialize(out),
        }
    }
}
