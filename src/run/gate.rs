//! Gates, which turn a campaign into a check for CI.

use std::path::Path;

use crate::error::{Error, Result};
use crate::results::comparison::Findings;
use crate::results::files;
use crate::results::run::{BaselineVerdict, Difference, GateCheck, GateVerdict, RunSummary};
use crate::settings::{GateSettings, Share};
use crate::stats::{self, Stratum};
use crate::subject::SampleDesign;

const DEFAULT_REGRESSION: f64 = 0.1;

/// Refuses a gate that no result could pass.
pub fn check_passable(gates: &GateSettings, design: &SampleDesign, has_accuracy: bool) -> Result<()> {
    super::fit::check(gates, design)?;
    if gates.min_accuracy.is_some() && !has_accuracy {
        return Err(Error::Usage("--min-accuracy needs a classifier and labels (--labels or --label-column)".into()));
    }
    let (Some(limit), Some(confidence)) = (gates.max_unsafe, design.confidence) else { return Ok(()) };
    // A tensor that is sampled bit by bit has equal strata, which count as one.
    let populations: Vec<u64> = design.tensors.iter().map(|tensor| tensor.population()).collect();
    let best_case = |drawn: Vec<u64>| {
        let stratum = |(&population, drawn)| Stratum::new(population, drawn, 0.0);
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

pub fn against_baseline(gates: &GateSettings, folder: &Path, own: &Findings) -> Result<Option<BaselineVerdict>> {
    let baseline = Findings::with_rows(Findings::read_summary(folder)?, folder);
    let max_regression = gates.max_regression.map_or(DEFAULT_REGRESSION, |share| share.0);
    let verdict =
        |found: Difference| BaselineVerdict { passed: !found.exceeds(1.0 + max_regression), max_regression, found };
    Ok(Difference::between(&baseline, own)?.map(verdict))
}

/// Refuses a baseline that holds no finished campaign, or that this one would write over.
pub fn check_baseline(gates: &GateSettings, out: Option<&Path>) -> Result<()> {
    let Some(folder) = &gates.baseline else { return Ok(()) };
    if out.is_some_and(|out| files::is_same(out, folder)) {
        return Err(Error::Usage("--out is the --baseline, whose results would be lost; choose another --out".into()));
    }
    Findings::read_summary(folder).map(drop)
}

/// `unsafe_at_most` is the figure that the limit on the Unsafe rate applies to.
pub fn verdict(gates: &GateSettings, summary: &RunSummary, unsafe_at_most: Option<f64>) -> Option<GateVerdict> {
    let check = |limit: Option<Share>, value: Option<f64>, passes: fn(&f64, &f64) -> bool| {
        let value = value.filter(|_| summary.preamble.complete);
        limit.map(|Share(limit)| GateCheck { limit, value, passed: value.map(|value| passes(&value, &limit)) })
    };
    let max_unsafe = check(gates.max_unsafe, unsafe_at_most, f64::le);
    let min_accuracy = check(gates.min_accuracy, summary.golden.golden_accuracy, f64::ge);
    let max_fit = check(gates.max_fit.map(Share), summary.fit.as_ref().and_then(|fit| fit.residual.high), f64::le);
    let all_pass = [max_unsafe, min_accuracy, max_fit].iter().flatten().all(|check| check.passed == Some(true));
    let passed =
        summary.preamble.complete.then_some(all_pass && summary.baseline.iter().all(|baseline| baseline.passed));
    (max_unsafe.or(min_accuracy).or(max_fit).is_some() || gates.baseline.is_some()).then_some(GateVerdict {
        passed,
        max_unsafe,
        min_accuracy,
        max_fit,
    })
}
