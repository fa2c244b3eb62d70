//! Runs a campaign of single faults or its dry run, or merges its shards.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::accumulator::{MOST_ROWS, RunAccumulator, RunContext};
use super::work::FaultWork;
use super::{baseline, gate, search, test_inputs, unprotected};
use crate::engine::choice::DeviceChoice;
use crate::error::{Error, Result};
use crate::fault::target::Targets;
use crate::lifecycle::{Accumulator, Context, Header, Invocation, Shards, Work, stored_header};
use crate::model::{Model, RuleNumber};
use crate::monitor::Monitor;
use crate::results::run::RunSummary;
use crate::results::search::StoredSearch;
use crate::results::{Preamble, files};
use crate::settings::{GateSettings, JobSettings, OutputSettings, PerFault, RunSettings, Shard};
use crate::subject::{FaultPlan, InMemory, Subject};

/// We suggest `--screen` for a campaign of more than `LONG_CAMPAIGN` multiply-adds, which takes minutes on two cores,
/// if its trials are expensive enough for the screen to help.
const LONG_CAMPAIGN: f64 = 3e12;
const DEAR_TRIAL: f64 = 1e6;

/// Runs or resumes the campaign, or reports it if it is finished. A failed gate or verification is in the summary, and
/// is not an error. Nor is an interruption, once the faults have begun to run.
pub fn run(settings: &RunSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<RunSummary> {
    let settings = with_defaults(settings)?;
    let mut summary = run_alone(&settings, memory, monitor)?;
    if unprotected::is_needed(&settings, &summary.golden) && !settings.dry_run && !summary.preamble.interrupted {
        match unprotected::run(&settings, &|settings| run_alone(settings, memory, monitor), monitor)? {
            Some(bare) => unprotected::add_coverage(&mut summary, &bare, settings.output.out.as_deref())?,
            None => summary.preamble.interrupted = true,
        }
    }
    Ok(summary)
}

/// Fills in the defaults that `--ser` implies in a new campaign: `--target stored` and `--every-tensor`. A campaign
/// that has begun keeps the faults that it has.
pub fn with_defaults(given: &RunSettings) -> Result<RunSettings> {
    let mut settings = given.clone();
    let faults = &mut settings.faults;
    let stored = stored_header(&given.output).filter(|header| header.command == RunSettings::COMMAND);
    let (target, every_tensor) = match stored.map(|header| header.settings.typed::<RunSettings>()).transpose()? {
        Some(begun) if given.gate.ser.is_some() => (begun.faults.targets.target, begun.faults.every_tensor),
        Some(begun) if begun.gate.ser.is_some() => {
            let by_default = begun.faults.targets.target.into_iter().filter(|target| *target == Targets::stored());
            (by_default.collect(), begun.faults.every_tensor)
        }
        None if given.gate.ser.is_some() && faults.fault_list.is_none() => (vec![Targets::stored()], true),
        _ => (Vec::new(), false),
    };
    if faults.targets.target.is_empty() {
        faults.targets.target = target;
    }
    faults.every_tensor |= every_tensor;
    Ok(settings)
}

/// Runs a campaign whose defaults are filled in, but not the unprotected campaign that its diagnostic coverage may
/// need.
pub fn run_alone(settings: &RunSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<RunSummary> {
    if !search::is_asked_for(settings)? {
        return run_as_given(settings, None, memory, monitor);
    }
    let unprotected = search::before_plan(settings);
    if settings.dry_run {
        monitor.note("a dry run does not search for a plan; this is the campaign before its check bits are added");
        return run_as_given(&unprotected, None, memory, monitor);
    }
    // A dry run refuses wrong settings before the search spends any time.
    let trial = RunSettings { dry_run: true, output: OutputSettings::default(), ..unprotected };
    run_as_given(&trial, None, memory, &Mutex::new(Vec::new()))?;
    let (planned, found) = search::plan(settings, memory, monitor)?;
    run_as_given(&planned, Some(found), memory, monitor)
}

/// Runs a campaign whose scheme or plan is known. `search` is the search that has chosen that plan, if one has.
fn run_as_given(
    settings: &RunSettings,
    search: Option<StoredSearch>,
    memory: InMemory<'_>,
    monitor: &dyn Monitor,
) -> Result<RunSummary> {
    let invocation = Invocation::start(&settings.output, monitor)?;
    baseline::check_folder(&settings.gate, settings.output.out.as_deref())?;
    if settings.draws_in_rounds() && settings.output.own_shard()? != Shard::WHOLE {
        let cause = "--shard cannot be used with --precision or --time: each round is planned from all the counts before \
                     it, which no shard has. Use --count or --margin for shards";
        return Err(Error::Usage(cause.into()));
    }
    if settings.gate.ser.is_some() && settings.subject.accelerator.systolic.is_some() {
        let cause = "--ser is a memory's rate of upsets, and says nothing of the array of --systolic; run the two as \
                     separate campaigns";
        return Err(Error::Usage(cause.into()));
    }
    let load = if settings.dry_run && !settings.estimate { Subject::load_for_dry_run } else { Subject::load };
    let mut subject = load(&settings.subject, memory, &|all| FaultPlan::aim(&settings.faults, all), monitor)?;
    let (mut work, header) = prepare(settings, &mut subject, monitor)?;
    work.search = search;
    baseline::check_comparable(&header.preamble(), work.subject.rule.task, &work.subject.dataset.positions)?;
    refuse_outdated_counts(settings, &header)?;
    if settings.dry_run {
        return dry_run(&work, &header, &invocation);
    }
    let summary = invocation.carry_out(&work, header, work.subject)?;
    Ok(warn_of_misses(summary, monitor))
}

/// Refuses to base a gate or a failure rate on stored counts whose rule a later release has corrected.
fn refuse_outdated_counts(settings: &RunSettings, header: &Header) -> Result<()> {
    let is_at_stake = settings.gate.rest_on_counts() && header.rule_number() > RuleNumber::UNCHANGED;
    let stored = is_at_stake.then(|| stored_header(&settings.output)).flatten();
    match stored.and_then(|stored| stored.rule_conflict(header, "now")).zip(settings.output.out.as_ref()) {
        Some((cause, folder)) => Err(Error::file(folder, cause + ". For a gate or --ser, add --overwrite")),
        None => Ok(()),
    }
}

fn warn_of_misses(summary: RunSummary, monitor: &dyn Monitor) -> RunSummary {
    summary.golden.cautions.iter().for_each(|warning| monitor.warn(warning));
    summary
}

/// The work that `settings` ask for, and the header of its journal.
pub fn prepare<'a>(
    settings: &RunSettings,
    subject: &'a mut Subject,
    monitor: &dyn Monitor,
) -> Result<(FaultWork<'a>, Header)> {
    let (mut settings, in_rounds) = (settings.clone(), settings.draws_in_rounds());
    let no_screen = why_no_screen(&settings, subject);
    if let Some(cause) = no_screen.filter(|_| settings.screen) {
        return Err(Error::Usage(format!("--screen {cause}")));
    }
    let new_plan = if in_rounds { FaultPlan::for_rounds } else { FaultPlan::new };
    let mut plan = new_plan(&mut settings.faults, settings.subject.seed, subject)?;
    plan.design.inputs_per_fault = settings.inputs_per_fault.filter(|&size| size < subject.dataset.len() as u64);
    subject.needs_only_outputs = plan.design.is_of_stored_tensors();
    gate::check_task(&settings.gate, &subject.golden_unmeasured())?;
    gate::check_passable(&settings.gate, &plan.design, subject.has_accuracy())?;
    test_inputs::check(&settings, &plan, subject.dataset.len())?;
    if !in_rounds {
        let is_large = plan.design.faults() > MOST_ROWS;
        if is_large && settings.per_fault.is_none() && settings.output.out.is_some() && !settings.dry_run {
            monitor.note("above two million faults, faults.csv holds only the Unsafe ones; --per-fault all keeps all");
        }
        settings.per_fault.get_or_insert(if is_large { PerFault::Unsafe } else { PerFault::All });
    } else if plan.design.inputs_per_fault.is_some() {
        // Rounds with `--inputs-per-fault` draw with replacement, so the population sets no limit.
        plan.design.tensors.iter_mut().for_each(|tensor| tensor.faults = 1 << 48);
    }
    let header = Header { in_rounds: Some(in_rounds), ..Header::new(&settings, subject, plan.design.units()) };
    let work = FaultWork::new(subject, plan, settings);

    let cost: f64 =
        (header.units.iter().enumerate()).map(|(group, &faults)| faults as f64 * work.planned_cost(group)).sum();
    let is_long =
        !in_rounds && cost > LONG_CAMPAIGN && cost / (work.plan.design.faults() * work.trials()) as f64 > DEAR_TRIAL;
    if is_long && !work.settings.screen && no_screen.is_none() {
        monitor.note(
            "this campaign is long; --screen skips the trials that are far too mild to be Unsafe, and audits that",
        );
    }
    Ok((work, header))
}

fn why_no_screen(settings: &RunSettings, subject: &Subject) -> Option<&'static str> {
    // A dry run opens no device, so only `--device` can show that the reference engine was chosen.
    let is_reference =
        settings.subject.device == DeviceChoice::Cpu || !settings.dry_run && !subject.hardware.takes_shortcuts();
    match subject.model {
        Model::Forest(_) => Some("is for networks: a forest's trials are short already. Leave it out"),
        _ if subject.own_rule.is_some() => Some(
            "skips changes that are too small for the task's rule, which may matter to a rule of your own. Leave it out",
        ),
        _ if settings.subject.accelerator.systolic.is_some() => {
            Some("judges a fault in a tensor by its first change, and does not work with --systolic. Leave it out")
        }
        _ => is_reference.then_some("is a shortcut, and the reference engine takes none. Choose another --device"),
    }
}

fn dry_run(work: &FaultWork<'_>, header: &Header, invocation: &Invocation<'_>) -> Result<RunSummary> {
    let (monitor, mut accumulator) = (invocation.monitor, RunAccumulator::new(work.settings.clone(), work.context()));
    for (group, by_bit) in
        work.plan.groups.iter().zip(&mut accumulator.totals.by_bit).filter(|_| !header.draws_in_rounds())
    {
        by_bit.iter_mut().zip(group.draws.count_by_bit()).for_each(|(sums, faults)| sums.counts.faults = faults);
    }
    let mut summary =
        accumulator.counts(Preamble { dry_run: true, ..header.preamble() }, work.subject.golden_unmeasured(), None);
    if work.settings.estimate {
        let mut engine = work.subject.engine(monitor)?;
        work.subject.golden(engine.as_mut(), monitor)?;
        let elapsed = invocation.seconds();
        summary.estimated_seconds = Some(elapsed + work.estimate(engine.as_mut(), elapsed, monitor)?);
    }
    match &work.settings.output.out {
        Some(folder) if files::claim(folder, false).is_ok() => files::write_summary(folder, &summary)?,
        Some(folder) => monitor.note(&format!("{}: not empty or not writable, so left as it is", folder.display())),
        None => {}
    }
    Ok(summary)
}

/// Merges the shards of a campaign, which lie in `folders`. Gates that are not given default to the shards' own. If the
/// shards hold an unprotected campaign, it is merged and returned too.
pub fn merge(
    (shards, folders): (Shards, &[PathBuf]),
    out: &Path,
    overwrite: bool,
    gates: &GateSettings,
    monitor: &dyn Monitor,
) -> Result<(RunSummary, Option<RunSummary>)> {
    let mut summary = merge_alone(shards, out, overwrite, gates, monitor)?;
    let settings: RunSettings = summary.preamble.campaign.settings.typed()?;
    let folders: Vec<PathBuf> = folders.iter().map(|folder| folder.join(files::UNPROTECTED)).collect();
    if !unprotected::is_needed(&settings, &summary.golden)
        || !folders.iter().all(|folder| folder.join(files::JOURNAL).exists())
    {
        return Ok((summary, None));
    }
    let (shards, gates) =
        (Shards::read(&folders)?.confirming(settings.subject.task)?, unprotected::assumptions(&settings.gate));
    let bare = merge_alone(shards, &out.join(files::UNPROTECTED), overwrite, &gates, monitor)?;
    if summary.is_protected_form_of(&bare) {
        unprotected::add_coverage(&mut summary, &bare, Some(out))?;
    }
    Ok((summary, Some(bare)))
}

fn merge_alone(
    mut shards: Shards,
    out: &Path,
    overwrite: bool,
    gates: &GateSettings,
    monitor: &dyn Monitor,
) -> Result<RunSummary> {
    shards.header.settings = shards.header.settings.with(gates);
    let Context::<RunContext> { golden, job } = shards.header.context()?;
    let gates = shards.header.settings.typed()?;
    baseline::check_folder(&gates, Some(out))?;
    baseline::check_comparable(&shards.header.preamble(), golden.task, &job.positions)?;
    gate::check_task(&gates, &golden)?;
    gate::check_passable(&gates, &job.design, golden.golden_accuracy.is_some())?;
    Ok(warn_of_misses(shards.merge::<RunAccumulator>(out, overwrite, monitor)?, monitor))
}
