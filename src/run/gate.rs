//! The gates on a campaign's own figures, which turn it into a check for CI.

use super::other_inputs::Scope;
use crate::error::{Error, Result};
use crate::results::Golden;
use crate::results::run::{GateCheck, GateVerdict, RunSummary};
use crate::settings::{GateSettings, Share};
use crate::stats::{self, Rate, Stratum};
use crate::subject::SampleDesign;

/// Refuses a gate that no result could pass.
pub fn check_passable(gates: &GateSettings, design: &SampleDesign, has_accuracy: bool) -> Result<()> {
    super::fit::check(gates, design)?;
    if gates.min_accuracy.is_some() && !has_accuracy {
        return Err(Error::Usage("--min-accuracy needs a classifier and labels (--labels or --label-column)".into()));
    }
    let (Some(limit), Some(confidence)) = (gates.max_unsafe, design.confidence) else { return Ok(()) };
    // A tensor that is sampled bit by bit has equal strata, which count as one. Check bits are drawn in addition, so
    // they are left out.
    let data = || design.tensors.iter().filter(|tensor| !tensor.is_check());
    let populations: Vec<u64> = data().map(|tensor| tensor.population()).collect();
    // A rate leaves out the trials that a language model's texts do not reach, which widens its interval.
    let reach = |name: &str| design.reach.get(name).map_or(1.0, |reach| reach.trials);
    let reached: f64 = data().map(|tensor| tensor.population() as f64 * reach(&tensor.name)).sum();
    let all: f64 = data().map(|tensor| tensor.population() as f64).sum();
    let widening = if reached > 0.0 { all / reached } else { 1.0 };
    let best_case = |drawn: Vec<u64>| {
        let stratum = |(&population, drawn)| Stratum::new(population, drawn, 0.0);
        let strata: Vec<Stratum> = populations.iter().zip(drawn).map(stratum).collect();
        stats::rate(&strata, Some(confidence)).high.map_or(1.0, |high| (high * widening).min(1.0))
    };
    let planned = best_case(data().map(|tensor| tensor.faults).collect());
    if planned <= limit.0 {
        return Ok(());
    }
    let (mut too_few, mut enough) = (0, populations.iter().sum::<u64>());
    while enough - too_few > 1 {
        let count = too_few.midpoint(enough);
        *(if best_case(stats::apportion(count, &populations)) <= limit.0 { &mut enough } else { &mut too_few }) = count;
    }
    Err(Error::Usage(format!(
        "--max-unsafe {limit} can never pass with this sample of {} faults: even if none were Unsafe, the interval \
             would reach {:.4}%. It needs at least --count {enough}, and more if any fault is Unsafe",
        design.faults(),
        100.0 * planned
    )))
}

/// Refuses `--max-unsafe` and `--ser` if the task is only a guess, since a safety case must not rest on one.
pub fn check_task(gates: &GateSettings, golden: &Golden) -> Result<()> {
    let flag =
        [("--max-unsafe", gates.max_unsafe.is_some()), ("--ser", gates.ser.is_some())].into_iter().find(|it| it.1);
    match flag.filter(|_| golden.task_is_guess) {
        Some((flag, _)) => Err(Error::Usage(format!(
            "{flag} needs --task: the model's outputs do not show what they mean, and {} is only a guess. Give --task \
             with the right one (see docs/tasks.md)",
            golden.task
        ))),
        None => Ok(()),
    }
}

/// The verdicts of the gates that have numeric limits. Each rate is a function of the inputs that it is claimed for.
pub fn verdict(
    gates: &GateSettings,
    summary: &RunSummary,
    unsafe_rate: &dyn Fn(Scope) -> Rate,
    residual_fit: &dyn Fn(Scope) -> Rate,
) -> Option<GateVerdict> {
    let is_complete = summary.preamble.complete;
    let at_most = |limit: f64, rate: &dyn Fn(Scope) -> Rate| {
        let upper_end = |scope| Some(rate(scope)).and_then(|rate| rate.high.or(rate.estimate)).filter(|_| is_complete);
        let passes = |scope| upper_end(scope).map(|value| value <= limit);
        let scope = Scope::of(gates.these_inputs);
        let fails_for_other_inputs = passes(scope) == Some(false) && passes(Scope::TheseInputs) == Some(true);
        let is_enough = |times| passes(Scope::OtherInputs { times }) == Some(true);
        let inputs_needed = fails_for_other_inputs.then(|| stats::inputs_needed(summary.golden.inputs, is_enough));
        let (value, passed) = (upper_end(scope), passes(scope));
        GateCheck { limit, value, passed, fails_for_other_inputs, inputs_needed: inputs_needed.flatten() }
    };
    let max_unsafe = gates.max_unsafe.map(|Share(limit)| at_most(limit, unsafe_rate));
    let max_fit = gates.max_fit.map(|limit| at_most(limit, residual_fit));
    let min_accuracy = gates.min_accuracy.map(|Share(limit)| {
        let value = summary.golden.golden_accuracy.filter(|_| is_complete);
        GateCheck { limit, value, passed: value.map(|value| value >= limit), ..GateCheck::default() }
    });
    let mut verdict = GateVerdict { passed: None, max_unsafe, min_accuracy, max_fit };
    let is_whole = summary.preamble.shard.is_none();
    verdict.passed = is_whole.then(|| is_complete && verdict.limits().all(|check| check.passed == Some(true)));
    (verdict.limits().next().is_some() || gates.baseline.is_some()).then_some(verdict)
}
