//! How far a mean over some inputs may lie from the mean over further inputs like them.
//!
//! An input's Unsafe rate is heavy-tailed: one near tie can hold most of a set's Unsafe trials, and a small set often
//! has none. So the inputs' rates are taken as the weights of Poisson events, whose sum gets Fay and Feuer's gamma
//! bound: the upper end allows for one more input, which is worse than any that was seen.

use statrs::distribution::{ContinuousCDF, Gamma};

/// How many times an unseen input may halve the least margin (the lead of the top class) that was seen. Margins lie
/// evenly near zero, so those below the least one seen halve it 1.44 times on average. The rest allows for a halving
/// that makes two more bits fail at once.
const UNSEEN_HALVINGS: f64 = 3.0;

/// What the trials show about how bad an untried input can be. Each figure is a share of the faults.
#[derive(Clone, Copy, Debug, Default)]
pub struct WorstCase {
    /// The share of the trials that are not Masked. On an input whose top classes tie exactly, half of them change the
    /// answer.
    pub not_masked: f64,
    /// The most that halving an input's margin adds to its Unsafe rate, which is the share that one bit of each word
    /// holds. It is `None` where outputs are not continuous, so that exact ties are common.
    pub per_halving: Option<f64>,
    /// The least rate above zero that the sample could have shown.
    pub resolution: f64,
    /// The share of the faults that can fail at all.
    pub at_most: f64,
}

/// The Unsafe rate of each input that was tried.
#[derive(Clone, Debug, Default)]
pub struct InputRates {
    /// Each input's rate, the highest first.
    rates: Vec<f64>,
    /// The rate of the one extra, unseen input that the upper end allows for.
    unseen: f64,
}

impl InputRates {
    pub fn new(mut rates: Vec<f64>, worst_case: WorstCase) -> Self {
        rates.sort_unstable_by(|a, b| b.total_cmp(a));
        let worst = rates.first().copied().unwrap_or(0.0);
        let WorstCase { not_masked, per_halving, resolution, at_most } = worst_case;
        let near_tie = per_halving.map_or(f64::INFINITY, |rise| worst + UNSEEN_HALVINGS * rise);
        Self { rates, unseen: near_tie.min(not_masked / 2.0).max(resolution).min(at_most).max(worst) }
    }

    pub fn count(&self) -> usize {
        self.rates.len()
    }

    /// How far the mean over all such inputs may lie below and above `mean`, if `times` as many inputs had been tried.
    ///
    /// `mean` is the mean of the rates, or of a part of each rate. Such a part is assumed to lie in the worst inputs,
    /// where it varies most.
    pub fn reach(&self, mean: f64, times: f64, confidence: f64) -> [f64; 2] {
        let (tail, count) = ((1.0 - confidence) / 2.0, self.count() as f64);
        let mut left = mean * count;
        let mut squares = 0.0;
        for rate in &self.rates {
            let part = rate.min(left);
            (squares, left) = (squares + part * part, left - part);
        }
        // Any part of the mean that the rates cannot hold, through rounding or sampling noise, is assigned to unseen
        // inputs.
        let (sum, squares) = (times * mean * count, times * (squares + left * self.unseen));
        let low = gamma_quantile(sum, squares, tail);
        let high = gamma_quantile(sum + self.unseen, squares + self.unseen.powi(2), 1.0 - tail);
        [sum - low, high - sum].map(|reach| reach.max(0.0) / (times * count))
    }
}

fn gamma_quantile(mean: f64, variance: f64, probability: f64) -> f64 {
    let shape = mean * mean / variance;
    Gamma::new(shape, 1.0).map_or(mean, |gamma| gamma.inverse_cdf(probability) * mean / shape)
}

/// The first of 10, 20, 50, 100 and so on that is above `tried` and that `is_enough` accepts. `is_enough` gets the
/// number as a multiple of `tried`.
pub fn inputs_needed(tried: usize, is_enough: impl Fn(f64) -> bool) -> Option<u64> {
    let round_numbers = (1..7).flat_map(|power| [1, 2, 5].map(|digit| digit * 10_u64.pow(power)));
    round_numbers.filter(|&count| count > tried as u64).find(|&count| is_enough(count as f64 / tried as f64))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIES: WorstCase = WorstCase { not_masked: 1.0, per_halving: None, resolution: 0.0, at_most: 1.0 };

    #[test]
    fn inputs_that_fail_whole_get_the_exact_poisson_interval() {
        // Three events allow a mean of 0.6187 to 8.7673, and none up to 3.6889.
        let rates = |failing: usize| (0..1000).map(|input| f64::from(input < failing)).collect();
        let [below, above] = InputRates::new(rates(3), TIES).reach(0.003, 1.0, 0.95);
        assert!((0.003 - below - 0.000_618_7).abs() < 1e-7 && (0.003 + above - 0.008_767_3).abs() < 1e-7);
        let [below, above] = InputRates::new(rates(0), TIES).reach(0.0, 1.0, 0.95);
        assert!(below == 0.0 && (above - 0.5 * 0.003_688_9).abs() < 1e-7, "{above}");
    }

    #[test]
    fn faults_that_cannot_fail_leave_no_doubt_and_masked_ones_leave_some() {
        let reach = |worst_case| InputRates::new(vec![0.0; 8], worst_case).reach(0.0, 1.0, 0.95)[1];
        assert_eq!(reach(WorstCase { at_most: 0.0, resolution: 0.01, ..TIES }), 0.0);
        assert!(reach(WorstCase { not_masked: 0.0, resolution: 0.01, ..TIES }) > 0.0);
    }

    #[test]
    fn the_number_of_inputs_that_would_help_is_a_round_one() {
        assert_eq!(inputs_needed(32, |times| times >= 10.0), Some(500));
        assert_eq!(inputs_needed(32, |_| false), None);
    }
}
