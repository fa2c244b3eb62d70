//! Runs a campaign of single faults, plans one, or merges its shards.

use std::path::Path;

use super::gate;
use super::ledger::{RunContext, RunLedger};
use super::work::FaultWork;
use crate::error::Result;
use crate::lifecycle::{Context, Header, Ledger, Shards, Sitting, Work};
use crate::monitor::Monitor;
use crate::results::run::RunSummary;
use crate::results::{Preamble, files};
use crate::settings::{GateSettings, PerFault, RunSettings};
use crate::subject::{FaultPlan, InMemory, Subject};

/// Above this many faults, `faults.csv` holds only the Unsafe ones unless more is asked for.
const MOST_ROWS: u64 = 2_000_000;

/// Runs, resumes or just reports the campaign. A failed gate or verification is in the summary, and is no error.
pub fn run(settings: &RunSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<RunSummary> {
    let sitting = Sitting::start(&settings.output, monitor)?;
    let load = if settings.dry_run { Subject::load_for_dry_run } else { Subject::load };
    let mut subject = load(&settings.subject, memory, &|all| FaultPlan::aim(&settings.faults, all), monitor)?;
    let (work, header) = prepare(settings, &mut subject, monitor)?;
    if settings.dry_run { dry_run(&work, &header, monitor) } else { sitting.carry_out(&work, header, work.subject) }
}

/// The work that `settings` ask for, and the header of its journal.
pub fn prepare<'a>(
    settings: &RunSettings,
    subject: &'a mut Subject,
    monitor: &dyn Monitor,
) -> Result<(FaultWork<'a>, Header)> {
    let mut settings = settings.clone();
    let plan = FaultPlan::new(&mut settings.faults, settings.subject.seed, subject)?;
    gate::check_passable(&settings.gate, &plan.design, subject.has_accuracy())?;
    let is_large = plan.design.faults() > MOST_ROWS;
    if is_large && settings.per_fault.is_none() && settings.output.out.is_some() && !settings.dry_run {
        monitor.note("above two million faults, faults.csv holds only the Unsafe ones; --per-fault all keeps all");
    }
    settings.per_fault.get_or_insert(if is_large { PerFault::Unsafe } else { PerFault::All });
    let header = Header::new(&settings, subject, plan.design.units());
    Ok((FaultWork::new(subject, plan, settings)?, header))
}

fn dry_run(work: &FaultWork<'_>, header: &Header, monitor: &dyn Monitor) -> Result<RunSummary> {
    let mut ledger = RunLedger::new(work.settings.clone(), work.context());
    for (group, by_bit) in work.plan.groups.iter().zip(&mut ledger.totals.by_bit) {
        by_bit.iter_mut().zip(group.draws.count_by_bit()).for_each(|(sums, faults)| sums.faults = faults);
    }
    let summary = ledger.counts(Preamble { dry_run: true, ..header.preamble() }, work.subject.golden_unmeasured());
    match &work.settings.output.out {
        Some(folder) if files::claim(folder, false).is_ok() => files::write_summary(folder, &summary)?,
        Some(folder) => monitor.note(&format!("{}: not empty or not writable, so left as it is", folder.display())),
        None => {}
    }
    Ok(summary)
}

/// Joins the shards of a campaign. Gates that are not given are those that the shards were run with.
pub fn merge(
    mut shards: Shards,
    out: &Path,
    overwrite: bool,
    gates: &GateSettings,
    monitor: &dyn Monitor,
) -> Result<RunSummary> {
    shards.header.settings = shards.header.settings.with(gates);
    let Context::<RunContext> { golden, job } = shards.header.context()?;
    gate::check_passable(&shards.header.settings.typed()?, &job.design, golden.golden_accuracy.is_some())?;
    shards.merge::<RunLedger>(out, overwrite, monitor)
}
