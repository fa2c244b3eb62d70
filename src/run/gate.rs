//! Gates, which turn a campaign into a check for CI.

use crate::error::{Error, Result};
use crate::results::run::{GateCheck, GateVerdict, RunSummary};
use crate::settings::{GateSettings, Share};
use crate::stats::{self, Stratum};
use crate::subject::SampleDesign;

/// Refuses a gate that no result could pass.
pub fn check_passable(gates: &GateSettings, design: &SampleDesign, has_accuracy: bool) -> Result<()> {
    if gates.min_accuracy.is_some() && !has_accuracy {
        return Err(Error::Usage("--min-accuracy needs a classifier and labels (--labels or --label-column)".into()));
    }
    let (Some(limit), Some(confidence)) = (gates.max_unsafe, design.confidence) else { return Ok(()) };
    // A tensor that is sampled bit by bit has equal strata, which count as one.
    let populations: Vec<u64> = design.tensors.iter().map(|tensor| tensor.population()).collect();
    let best_case = |drawn: Vec<u64>| {
        let stratum = |(&population, drawn)| Stratum { population, drawn, mean: 0.0 };
        let strata: Vec<Stratum> = populations.iter().zip(drawn).map(stratum).collect();
        stats::rate(&strata, Some(confidence)).high.unwrap_or(1.0)
    };
    let planned = best_case(design.units());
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

pub fn verdict(gates: &GateSettings, summary: &RunSummary) -> Option<GateVerdict> {
    let check = |limit: Option<Share>, value: Option<f64>, passes: fn(&f64, &f64) -> bool| {
        let value = value.filter(|_| summary.preamble.complete);
        limit.map(|Share(limit)| GateCheck { limit, value, passed: value.map(|value| passes(&value, &limit)) })
    };
    let rate = summary.total.rates.r#unsafe;
    let max_unsafe = check(gates.max_unsafe, rate.high.or(rate.estimate), f64::le);
    let min_accuracy = check(gates.min_accuracy, summary.golden.golden_accuracy, f64::ge);
    let all_pass = [max_unsafe, min_accuracy].iter().flatten().all(|check| check.passed == Some(true));
    let passed = summary.preamble.complete.then_some(all_pass);
    max_unsafe.or(min_accuracy).map(|_| GateVerdict { passed, max_unsafe, min_accuracy })
}
