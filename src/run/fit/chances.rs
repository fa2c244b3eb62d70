//! The probability that an upset causes a failure in the N inferences before it is scrubbed.

use statrs::function::factorial::ln_binomial;

use crate::run::other_inputs::{Scope, TrialRate};
use crate::run::record::{CellSums, Chance, Failure, Harm, SURE};
use crate::stats::Rate;
use crate::subject::TensorDesign;

/// For how many inferences an upset stays in `tensor`, if the memory is scrubbed after `inferences`. A buffer is
/// written anew for each.
pub fn stay(tensor: &TensorDesign, inferences: Option<f64>) -> Option<f64> {
    tensor.live_share.map_or(inferences, |_| Some(1.0))
}

/// The chances of `harms` in each bit position, as sums with no counts.
pub fn by_bit(harms: &[Harm], inputs: u64, inferences: Option<f64>) -> [CellSums; 32] {
    let mut by_bit = [CellSums::default(); 32];
    for harm in harms {
        let chances = of_harm(harm, inputs, inferences);
        by_bit[usize::from(harm.bit % 32)].add(CellSums { chances, ..CellSums::default() });
    }
    by_bit
}

/// The sum of each [`Chance`] of each [`Failure`] over the faults of `harm`, each of which ran on `inputs` inputs.
pub fn of_harm(harm: &Harm, inputs: u64, inferences: Option<f64>) -> [[u128; 2]; 3] {
    let of = |chance| {
        Failure::BOTH.map(|failure| {
            let failing = [harm.r#unsafe, harm.undetected][failure as usize];
            (of_fault(chance, failing, inputs, inferences).clamp(0.0, 1.0) * SURE) as u128 * u128::from(harm.faults)
        })
    };
    Chance::ALL.map(of)
}

/// The probability `chance` for a fault that fails on `failing` of the `inputs`, and stays for `inferences`.
pub fn of_fault(chance: Chance, failing: u64, inputs: u64, inferences: Option<f64>) -> f64 {
    let (drawn, others) = (inferences.map_or(inputs, |count| inputs.min(count as u64)), inputs.saturating_sub(failing));
    // The number of ways to choose `count` inputs that do not fail, over the number of ways to choose `drawn` of all
    // inputs.
    let ways = |count: u64| (ln_binomial(others, count) - ln_binomial(inputs, drawn)).exp();
    match (chance, inferences) {
        _ if failing == 0 => 0.0,
        (Chance::Failing, Some(count)) => -(count * (-(failing as f64) / inputs as f64).ln_1p()).exp_m1(),
        (Chance::Failing, None) => 1.0,
        (Chance::FailingOnAny, _) => 1.0 - ways(drawn),
        (Chance::FailingOnOne, _) => failing as f64 * ways(drawn - 1),
    }
}

/// What a sample shows about how often a set of upsets causes failures.
pub struct Upsets {
    /// The mean of each [`Chance`].
    pub chances: [Rate; 3],
    pub trials: TrialRate,
    /// The upper bound on the failing trials that the screen skipped, as a share of all trials.
    pub missed_at_most: f64,
    /// The share of the upsets that can still cause a failure after decoding.
    pub at_most: f64,
}

impl Upsets {
    /// The share of the upsets that fail within `inferences` inferences, where `None` means unlimited.
    ///
    /// Over further inputs, that share f(N) has an unbiased estimate for N up to the number n of inputs that were
    /// tried. f is concave in N, so each further inference adds at most what the last one added: the faults that fail
    /// on exactly one input (Good and Turing). What one input adds is as heavy-tailed as its Unsafe rate, and is
    /// bounded in the same way.
    pub fn failing(&self, inferences: Option<f64>, scope: Scope) -> Rate {
        let [failing, on_any, on_one] = self.chances;
        let (Some(estimate), Some([low, high])) = (failing.estimate, failing.interval()) else { return failing };
        let tried = self.trials.inputs.count() as f64;
        let ends = match (scope, inferences) {
            // One trial that the screen missed can make a whole fault fail, so the misses count once for each input
            // that it runs on before the scrub.
            (Scope::TheseInputs, _) => {
                [low, (high + inferences.unwrap_or(tried).min(tried) * self.missed_at_most).min(1.0)]
            }
            (Scope::OtherInputs { .. }, None) => [low, self.at_most],
            (Scope::OtherInputs { times }, Some(count)) => {
                let drawn = count.min(tried);
                let extended = |end: fn(Rate) -> Option<f64>| {
                    end(on_any).unwrap_or(1.0) + (count - drawn) / drawn * end(on_one).unwrap_or(1.0)
                };
                let (middle, added) = (extended(|rate| rate.estimate), on_one.estimate.unwrap_or(0.0) / drawn);
                let [below, above] = self.trials.inputs.reach(added, times, self.trials.confidence);
                let concave = middle + (extended(|rate| rate.high) - middle).hypot(count * above);
                let linear = count * self.trials.over(scope).high.unwrap_or(1.0);
                let high = (concave + count * self.missed_at_most).min(linear).min(self.at_most);
                [(estimate - (estimate - low).hypot(drawn * below)).max(0.0), high]
            }
        };
        Rate::new(estimate, Some(ends))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chances_are_those_of_drawing_inputs_from_an_urn() {
        // Of the ten pairs among five inputs, of which two fail, three hold no failing one and six hold one.
        let chances = |inferences| Chance::ALL.map(|chance| (of_fault(chance, 2, 5, inferences) * 1e9).round() / 1e9);
        assert_eq!(chances(Some(2.0)), [0.64, 0.7, 0.6]);
        assert_eq!(chances(Some(1.0)), [0.4; 3]);
        assert_eq!(chances(None), [1.0, 1.0, 0.0]);
        assert_eq!(Chance::ALL.map(|chance| of_fault(chance, 1, 5, Some(1e9)).round()), [1.0; 3]);
    }
}
