//! Extends the rates on the chosen inputs to rates on further inputs like them.

use super::decoding::Decoding;
use super::estimates::Estimator;
use super::record::{Failure, Totals};
use crate::stats::{InputRates, Rate, WorstCase, inputs_needed};

/// An interval whose upper end is less than this share above its estimate needs no more inputs.
const NARROW_ENOUGH: f64 = 0.1;

/// The inputs that a figure is claimed for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    TheseInputs,
    /// Further inputs like the chosen ones, as if `times` as many inputs had been tried with the same results.
    OtherInputs {
        times: f64,
    },
}

impl Scope {
    pub const OTHER_INPUTS: Self = Self::OtherInputs { times: 1.0 };

    pub fn of(these_inputs: bool) -> Self {
        if these_inputs { Self::TheseInputs } else { Self::OTHER_INPUTS }
    }
}

/// The share of some faults' trials that fail, and each input's own share.
pub struct TrialRate {
    /// The rate on the chosen inputs.
    pub sampled: Rate,
    pub inputs: InputRates,
    pub confidence: f64,
}

impl TrialRate {
    /// The rate for the inputs in `scope`. The uncertainties from sampling faults and from sampling inputs are
    /// independent, so they add as variances do.
    pub fn over(&self, scope: Scope) -> Rate {
        let (Scope::OtherInputs { times }, Some(estimate), Some([low, high])) =
            (scope, self.sampled.estimate, self.sampled.interval())
        else {
            return self.sampled;
        };
        let [below, above] = self.inputs.reach(estimate, times, self.confidence);
        let ends = [estimate - below.hypot(estimate - low), estimate + above.hypot(high - estimate)];
        Rate::new(estimate, Some(ends.map(|end| end.clamp(0.0, 1.0))))
    }

    /// If the inputs widen the upper end more than the faults do, a number of inputs that at least halves their
    /// contribution.
    pub fn inputs_that_would_help(&self) -> Option<u64> {
        let (estimate, high) = (self.sampled.estimate?, self.sampled.high?);
        let of_inputs = |times| self.inputs.reach(estimate, times, self.confidence)[1];
        let (now, of_faults) = (of_inputs(1.0), high - estimate);
        let goal = of_faults.max(NARROW_ENOUGH * estimate).clamp(now / 20.0, now / 2.0);
        inputs_needed(self.inputs.count(), |times| of_inputs(times) <= goal).filter(|_| now > of_faults)
    }
}

/// A campaign's counts, from which each input's failure rate can be estimated.
#[derive(Clone, Copy)]
pub struct Findings<'a> {
    pub estimator: &'a Estimator<'a>,
    pub totals: &'a Totals,
    pub decoding: &'a Decoding,
    /// Whether the model's outputs vary continuously, so that exact ties do not occur.
    pub is_continuous: bool,
}

impl Findings<'_> {
    /// The rate of `failure` in `cells`, which must be those of whole tensors.
    pub fn trial_rate(&self, failure: Failure, cells: &[usize]) -> TrialRate {
        let estimator = self.estimator;
        let sampled = estimator.failure_rate(failure, cells);
        let mut rates = vec![0.0; self.totals.by_input.len()];
        for (group, cells) in estimator.groups(cells) {
            for (bit, counts) in &self.totals.unsafe_by_input[group] {
                let weight = estimator.mean_weight(failure, cells, *bit);
                rates.iter_mut().zip(counts).for_each(|(rate, count)| *rate += weight * count[failure as usize] as f64);
            }
        }
        // The weights give only the inputs' relative rates, so scale them until their mean is the estimate.
        let mean = rates.iter().sum::<f64>() / rates.len() as f64;
        let scale = if mean > 0.0 { sampled.estimate.unwrap_or(0.0) / mean } else { 0.0 };
        rates.iter_mut().for_each(|rate| *rate = (*rate * scale).min(1.0));
        let [not_masked, per_halving] = estimator.not_masked(cells);
        let worst_case = WorstCase {
            not_masked,
            per_halving: self.is_continuous.then_some(per_halving),
            resolution: 1.0 / estimator.faults(cells).max(1) as f64,
            at_most: self.share_left(failure, cells),
        };
        TrialRate { sampled, inputs: InputRates::new(rates, worst_case), confidence: estimator.stated_confidence }
    }

    /// The share of the faults in `cells` that can still be such a `failure` after the memory's codes are decoded.
    pub fn share_left(&self, failure: Failure, cells: &[usize]) -> f64 {
        let estimator = self.estimator;
        let left = |(group, cells): (usize, &[usize])| {
            estimator.mass(cells) * self.decoding.shares_left[group][failure as usize]
        };
        (estimator.groups(cells).map(left).sum::<f64>() / estimator.mass(cells)).min(1.0)
    }
}
