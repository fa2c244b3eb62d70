//! Gates, which turn a campaign into a check for CI.

use clap::Args;
use serde::{Deserialize, Serialize};

use super::plan::Design;
use super::summary::RunSummary;
use crate::campaign::options::Share;
use crate::error::{Error, Result};
use crate::stats::{self, Stratum};

#[derive(Clone, Copy, Debug, Default, Args, Serialize, Deserialize)]
#[command(next_help_heading = "Gates (exit status 3)")]
pub struct GateOptions {
    /// Fail if the upper end of the total Unsafe rate's interval (a fault list's plain rate) is above this, as in 0.5%
    #[arg(long, value_name = "SHARE", value_parser = Share::at_most_all)]
    pub max_unsafe: Option<Share>,

    /// Fail if golden accuracy is below this, as in 98%
    #[arg(long, value_name = "SHARE", value_parser = Share::at_most_all)]
    pub min_accuracy: Option<Share>,
}

/// A summary's `gate`.
#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    /// `None` until the whole campaign is counted.
    pub passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unsafe: Option<Check>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_accuracy: Option<Check>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Check {
    pub limit: f64,
    pub value: Option<f64>,
    pub passed: Option<bool>,
}

impl GateOptions {
    /// These gates, and `others` where these have none.
    pub fn or(self, others: Self) -> Self {
        Self {
            max_unsafe: self.max_unsafe.or(others.max_unsafe),
            min_accuracy: self.min_accuracy.or(others.min_accuracy),
        }
    }

    /// Refuses a gate that no result could pass.
    pub(super) fn check_passable(&self, design: &Design, has_accuracy: bool) -> Result<()> {
        if self.min_accuracy.is_some() && !has_accuracy {
            return Err(Error::Usage(
                "--min-accuracy needs a classifier and labels (--labels or --label-column)".into(),
            ));
        }
        let (Some(limit), Some(confidence)) = (self.max_unsafe, design.confidence) else { return Ok(()) };
        // A tensor that is sampled bit by bit has equal strata, which count as one.
        let populations: Vec<u64> = design.tensors.iter().map(|tensor| tensor.population()).collect();
        let best_case = |drawn: Vec<u64>| {
            let stratum = |(&population, drawn)| Stratum { population, drawn, mean: 0.0 };
            let strata: Vec<Stratum> = populations.iter().zip(drawn).map(stratum).collect();
            stats::rate(&strata, Some(confidence)).high.unwrap_or(1.0)
        };
        let planned = best_case(design.tensors.iter().map(|tensor| tensor.faults).collect());
        if planned <= limit.0 {
            return Ok(());
        }
        let (mut too_few, mut enough) = (0, populations.iter().sum::<u64>());
        while enough - too_few > 1 {
            let count = too_few.midpoint(enough);
            *(if best_case(stats::apportion(count, &populations)) <= limit.0 { &mut enough } else { &mut too_few }) =
                count;
        }
        Err(Error::Usage(format!(
            "--max-unsafe {limit} can never pass with this sample of {} faults: even if none were Unsafe, the interval \
             would reach {:.4}%. It needs at least --count {enough}, and more if any fault is Unsafe",
            design.faults(),
            100.0 * planned
        )))
    }

    pub(super) fn verdict(&self, summary: &RunSummary) -> Option<Verdict> {
        let check = |limit: Option<Share>, value: Option<f64>, passes: fn(&f64, &f64) -> bool| {
            let value = value.filter(|_| summary.preamble.complete);
            limit.map(|Share(limit)| Check { limit, value, passed: value.map(|value| passes(&value, &limit)) })
        };
        let rate = summary.total.rates.r#unsafe;
        let max_unsafe = check(self.max_unsafe, rate.high.or(rate.estimate), f64::le);
        let min_accuracy = check(self.min_accuracy, summary.golden.golden_accuracy, f64::ge);
        let all_pass = [max_unsafe, min_accuracy].iter().flatten().all(|check| check.passed == Some(true));
        let passed = summary.preamble.complete.then_some(all_pass);
        max_unsafe.or(min_accuracy).map(|_| Verdict { passed, max_unsafe, min_accuracy })
    }
}
