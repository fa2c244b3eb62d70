//! From the counts of a sample to rates for its population.

use super::record::FaultSums;
use crate::results::{Outcomes, Rates};
use crate::stats::{self, Stratum};

/// How far counts can be read as estimates.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    /// A complete sample, with intervals of this confidence.
    Sample(f64),
    /// A part of a sample.
    Partial,
    /// A fault list: plain shares of what was run.
    List,
    /// The faults are only planned.
    DryRun,
}

/// The outcomes of `strata`, each a population with what was drawn from it.
pub fn outcomes(strata: &[(u64, FaultSums)], reading: Reading) -> Outcomes {
    let confidence = if let Reading::Sample(confidence) = reading { Some(confidence) } else { None };
    let rate = |share: &dyn Fn(&FaultSums) -> (u64, u64)| {
        let stratum = |(population, sums): &(u64, FaultSums)| {
            let (part, whole) = share(sums);
            let drawn = if reading == Reading::DryRun { 0 } else { sums.faults };
            let population = if reading == Reading::List { drawn } else { *population };
            Stratum { population, drawn, mean: part as f64 / whole as f64 }
        };
        stats::rate(&strata.iter().map(stratum).collect::<Vec<_>>(), confidence)
    };
    let of_trials = |count: fn(&FaultSums) -> u64| rate(&|sums| (count(sums), sums.tally.trials()));
    let rates = Rates {
        masked: of_trials(|sums| sums.tally.masked),
        safe: of_trials(|sums| sums.tally.safe),
        r#unsafe: of_trials(|sums| sums.tally.r#unsafe),
        top1_changed: of_trials(|sums| sums.tally.top1_changed),
        non_finite: of_trials(|sums| sums.tally.non_finite),
        unsafe_faults: rate(&|sums| (sums.unsafe_faults, sums.faults)),
    };
    let population = strata.iter().map(|(population, _)| population).sum();
    let FaultSums { faults, unsafe_faults, tally } = FaultSums::total(strata.iter().map(|(_, sums)| *sums));
    Outcomes {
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
