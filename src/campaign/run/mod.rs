//! A campaign of single faults, from its settings to its result files.

pub mod api;
mod gate;
mod options;
mod outcomes;
mod plan;
mod profile;
mod record;
mod results;
pub mod rows;
mod summary;
pub mod verify;
mod work;

use std::sync::PoisonError;
use std::time::Instant;

use serde::{Deserialize, Serialize};

pub use gate::{Check, GateOptions};
pub use options::{PerFault, RunOptions};
pub use outcomes::{Outcomes, Rates};
use plan::Design;
pub use plan::Plan;
pub use profile::Profile;
use profile::Stopwatch;
pub use record::Row;
use record::Totals;
use results::Results;
pub use results::merge;
pub use summary::{Address, RunSummary, number_or_word};
pub use verify::Verification;
use work::Faults;

use super::driver::drive;
use super::monitor::{Monitor, StopOnly};
use super::store::{Header, Preamble, Store, files};
use super::subject::{Golden, Subject};
use crate::engine::Engine;
use crate::error::Result;
use crate::fault::site::Site;
use crate::outcome::Task;

/// What a failed verification means.
pub const DISAGREEMENT: &str = "the counts disagree with the reference engine's, so they cannot be trusted; \
                                the summary lists the faults";

/// What a journal keeps so that results can be written without the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Context {
    design: Design,
    golden: Golden,
    /// Each input's position in the data.
    positions: Vec<usize>,
    per_fault: PerFault,
}

/// Runs, resumes or just reports the campaign. A failed gate or verification is in the summary, and is no error.
pub fn run(options: &RunOptions, monitor: &dyn Monitor) -> Result<RunSummary> {
    let started = Instant::now();
    options.store.shard()?;
    let aim = |all: &[Site]| Plan::aim(&options.selection, all);
    if options.dry_run {
        return Campaign::new(options, &Subject::load_for_dry_run(&options.subject, &aim, monitor)?)?.dry_run(monitor);
    }
    let subject = Subject::load(&options.subject, &aim, monitor)?;
    Campaign::new(options, &subject)?.run(&|| subject.engine(monitor), started, monitor)
}

struct Campaign<'a> {
    options: &'a RunOptions,
    subject: &'a Subject,
    plan: Plan,
    header: Header,
}

impl<'a> Campaign<'a> {
    fn new(options: &'a RunOptions, subject: &'a Subject) -> Result<Self> {
        let sites = subject.sites();
        let plan = Plan::new(&options.selection, options.subject.seed, &sites)?;
        let has_accuracy = subject.dataset.labels.is_some() && subject.rule.task == Task::Classification;
        options.gate.check_passable(&plan.design, has_accuracy)?;
        let mut sha256 = subject.sha256.clone();
        if let Some(list) = &options.selection.fault_list {
            sha256.insert("fault_list".into(), super::subject::sha256(list)?);
        }
        let units = plan.groups.iter().map(|group| group.draws.count()).collect();
        let header = Header::new("run", &options.spelt_out(&plan, &sites), &sha256, units)?;
        Ok(Self { options, subject, plan, header })
    }

    fn context(&self, golden: Golden) -> Context {
        let (design, positions) = (self.plan.design.clone(), self.subject.dataset.positions.clone());
        Context { per_fault: self.options.per_fault(design.faults()), design, golden, positions }
    }

    fn dry_run(&self, monitor: &dyn Monitor) -> Result<RunSummary> {
        let mut totals = Totals::new(self.plan.groups.len(), 0);
        for (group, by_bit) in self.plan.groups.iter().zip(&mut totals.by_bit) {
            by_bit.iter_mut().zip(group.draws.count_by_bit()).for_each(|(sums, faults)| sums.faults = faults);
        }
        let context = self.context(self.subject.golden_unmeasured());
        let summary = RunSummary::planned(Preamble::new(&self.header), &context, &totals);
        match &self.options.store.out {
            Some(folder) if files::claim(folder, false).is_ok() => files::write_summary(folder, &summary)?,
            Some(folder) => monitor.note(&format!("{}: not empty or not writable, so left as it is", folder.display())),
            None => {}
        }
        Ok(summary)
    }

    fn run(
        &self,
        make_engine: &dyn Fn() -> Result<Box<dyn Engine>>,
        started: Instant,
        monitor: &dyn Monitor,
    ) -> Result<RunSummary> {
        let mut stopwatch = Stopwatch::new(started);
        let mut store = Store::open(&self.options.store, self.header.clone(), started, monitor)?;
        stopwatch.end("reading files and opening the device");
        if let (true, Some(folder)) = (store.is_finished(), store.folder()) {
            monitor.note(&format!("{}: this campaign is finished; these are its results", folder.display()));
            if self.options.verify.is_none() {
                store.begin(&())?;
                return Results::read(store, self.options.gate)?.finish(None, monitor);
            }
        }
        let mut engine = make_engine()?;
        store.begin(&self.context(self.subject.golden(engine.as_mut(), monitor)?))?;
        stopwatch.end("golden run");
        let mut results = Results::read(store, self.options.gate)?;
        results.write_unfinished()?;
        match self.count(engine.as_mut(), &mut results, &mut stopwatch, monitor) {
            Ok(()) => results.finish(self.options.profile.then_some(stopwatch), monitor),
            Err(error) => Err(results.abandon(error)),
        }
    }

    /// Runs the faults that are missing, and verifies.
    fn count(
        &self,
        engine: &mut dyn Engine,
        results: &mut Results,
        stopwatch: &mut Stopwatch,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let Results { store, totals, context, .. } = results;
        let per_fault = if store.folder().is_some() { context.per_fault } else { PerFault::None };
        if per_fault == PerFault::Unsafe && self.options.per_fault.is_none() {
            monitor.note("above two million faults, faults.csv holds only the Unsafe ones; --per-fault all keeps all");
        }
        let picks = verify::pick(self.options.verify.unwrap_or(0), &store.header().slices(), self.options.subject.seed);
        let work = Faults::new(self.subject, &self.plan, per_fault, picks);
        let device = self.subject.hardware.info();
        let recording = drive(&work, engine, &device, store, monitor, |block, record| {
            totals.add(block.group, record);
            Ok(())
        })?;
        stopwatch.end("faults");
        stopwatch.detail("drawing faults", work.drawing_time.into_inner().unwrap_or_else(PoisonError::into_inner));
        stopwatch.detail("tallying and journalling", recording);
        stopwatch.add_usage(engine.usage());

        let picks = work.picks.into_inner().unwrap_or_else(PoisonError::into_inner);
        if !picks.is_empty() {
            let mut reference = self.subject.reference_engine(monitor)?;
            let verification = Verification::run(&self.plan, &picks, engine, reference.as_mut(), &StopOnly(monitor))?;
            store.add_note(results::VERIFY, &verification)?;
            stopwatch.end("verifying");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
