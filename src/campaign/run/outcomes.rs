//! The counts and rates of a set of faults: a campaign, one tensor, or one bit of it.

use serde::Serialize;

use super::record::Sums;
use crate::stats::{self, Rate, Stratum};

/// What some faults came to. A trial is one fault on one input.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Outcomes {
    /// The tensor that the faults lie in; `None` for a campaign's total.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// The bit that they lie in, if it is just one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit: Option<u8>,
    /// The faults that could have been drawn.
    pub population: u64,
    /// The faults that were run.
    pub faults: u64,
    /// The faults that were Unsafe on any input.
    pub unsafe_faults: u64,
    /// Masked, Safe and Unsafe together.
    pub trials: u64,
    /// Trials whose result equals golden.
    pub masked: u64,
    /// Trials whose result differs, but within tolerance.
    pub safe: u64,
    /// All other trials.
    pub r#unsafe: u64,
    /// Trials whose top class changed (SDC-1).
    pub top1_changed: u64,
    /// Trials with an output that is infinite or NaN.
    pub non_finite: u64,
    /// The estimates for the whole population.
    pub rates: Rates,
    /// The Unsafe rate times the population, by which number formats can be ranked. It needs a complete sample.
    pub unsafe_bits: Option<f64>,
}

/// Shares of the population's trials, but for `unsafe_faults`, which is a share of its faults.
///
/// Strata are weighted by their populations, so a total's rate is not its count over its trials.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Rates {
    /// Of [`Outcomes::masked`].
    pub masked: Rate,
    /// Of [`Outcomes::safe`].
    pub safe: Rate,
    /// Of the Unsafe trials.
    pub r#unsafe: Rate,
    /// Of [`Outcomes::top1_changed`].
    pub top1_changed: Rate,
    /// Of [`Outcomes::non_finite`].
    pub non_finite: Rate,
    /// Of [`Outcomes::unsafe_faults`].
    pub unsafe_faults: Rate,
}

/// How far counts can be read as estimates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Reading {
    /// A complete sample, with intervals of this confidence.
    Sample(f64),
    /// A part of a sample.
    Partial,
    /// A fault list: plain shares of what was run.
    List,
    /// The faults are only planned.
    DryRun,
}

impl Outcomes {
    /// The outcomes of `strata`, each a population with what was drawn from it.
    pub(super) fn new(strata: &[(u64, Sums)], reading: Reading) -> Self {
        let confidence = if let Reading::Sample(confidence) = reading { Some(confidence) } else { None };
        let rate = |share: &dyn Fn(&Sums) -> (u64, u64)| {
            let stratum = |(population, sums): &(u64, Sums)| {
                let (part, whole) = share(sums);
                let drawn = if reading == Reading::DryRun { 0 } else { sums.faults };
                let population = if reading == Reading::List { drawn } else { *population };
                Stratum { population, drawn, mean: part as f64 / whole as f64 }
            };
            stats::rate(&strata.iter().map(stratum).collect::<Vec<_>>(), confidence)
        };
        let of_trials = |count: fn(&Sums) -> u64| rate(&|sums| (count(sums), sums.tally.trials()));
        let rates = Rates {
            masked: of_trials(|sums| sums.tally.masked),
            safe: of_trials(|sums| sums.tally.safe),
            r#unsafe: of_trials(|sums| sums.tally.r#unsafe),
            top1_changed: of_trials(|sums| sums.tally.top1_changed),
            non_finite: of_trials(|sums| sums.tally.non_finite),
            unsafe_faults: rate(&|sums| (sums.unsafe_faults, sums.faults)),
        };
        let population = strata.iter().map(|(population, _)| population).sum();
        let Sums { faults, unsafe_faults, tally } = Sums::total(strata.iter().map(|(_, sums)| *sums));
        Self {
            tensor: None,
            bit: None,
            population,
            faults,
            unsafe_faults,
            trials: tally.trials(),
            masked: tally.masked,
            safe: tally.safe,
            r#unsafe: tally.r#unsafe,
            top1_changed: tally.top1_changed,
            non_finite: tally.non_finite,
            unsafe_bits: confidence.and(rates.r#unsafe.estimate).map(|rate| rate * population as f64),
            rates,
        }
    }
}
