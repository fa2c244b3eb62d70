//! Runs a sweep's passes.

use super::accumulator::{PassRecord, SweepAccumulator, SweepContext};
use super::plan::{self, SweepPlan};
use crate::engine::{CopyTally, Engine, Request, Watch};
use crate::error::{Error, Result};
use crate::fault::Corruption;
use crate::lifecycle::{Block, Header, Invocation, Work};
use crate::monitor::Monitor;
use crate::results::sweep::SweepSummary;
use crate::settings::SweepSettings;
use crate::subject::{InMemory, Subject};

/// Runs or resumes the sweep, or reports it if it is finished.
pub fn sweep(settings: &SweepSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<SweepSummary> {
    let invocation = Invocation::start(&settings.output, monitor)?;
    let mut subject = Subject::load(&settings.subject, memory, &|all| plan::aim(&settings.targets, all), monitor)?;
    let plan = SweepPlan::new(settings, &mut subject)?;
    let header = Header::new(&plan.spell_out(settings), &subject, plan.design.units());
    invocation.carry_out(&PassWork { subject: &subject, plan }, header, &subject)
}

/// `settings` with their defaults filled in. It fails if the sweep could not be run, but runs nothing.
pub fn spell_out(settings: &SweepSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<SweepSettings> {
    let aim = |all: &[_]| plan::aim(&settings.targets, all);
    let mut subject = Subject::load_for_dry_run(&settings.subject, memory, &aim, monitor)?;
    Ok(SweepPlan::new(settings, &mut subject)?.spell_out(settings))
}

struct PassWork<'a> {
    subject: &'a Subject,
    plan: SweepPlan,
}

impl Work for PassWork<'_> {
    type Accumulator = SweepAccumulator;
    type Output = Vec<CopyTally>;

    const NOUN: &'static str = "passes";
    const MAX_BLOCK: u64 = 4096;

    fn context(&self) -> SweepContext {
        let labels = self.subject.dataset.labels.as_deref().filter(|_| self.subject.has_accuracy());
        SweepContext { design: self.plan.design.clone(), commonest_class_accuracy: labels.map(commonest) }
    }

    fn cost(&self, _curve: usize) -> f64 {
        crate::plan::inference_cost(&self.subject.model) * self.trials() as f64
    }

    fn trials(&self) -> u64 {
        self.subject.dataset.len() as u64
    }

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output> {
        let copy = |unit| Corruption::Pass(self.plan.pass(block.group, unit));
        let copies: Vec<Corruption> = block.units.clone().map(copy).collect();
        Ok(engine.run(Request::copies(&copies), watch)?.by_copy())
    }

    fn record(&self, block: &Block, passes: Self::Output) -> Result<PassRecord> {
        if passes.len() as u64 == block.size() && passes.iter().all(|pass| pass.tally.trials() == self.trials()) {
            return Ok(PassRecord { passes, counts_not_finite: true });
        }
        Err(Error::Device("the counters of a pass do not add up to its inputs, so they cannot be trusted".into()))
    }
}

/// The accuracy of always answering the commonest class. No answer is correct for a label that the model lacks.
fn commonest(labels: &[u32]) -> f64 {
    let mut known: Vec<u32> = labels.iter().copied().filter(|&label| label != u32::MAX).collect();
    known.sort_unstable();
    known.chunk_by(u32::eq).map(<[u32]>::len).max().unwrap_or(0) as f64 / labels.len() as f64
}
