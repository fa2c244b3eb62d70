//! Sample sizes, and rates with their confidence intervals.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal};

/// A share of a population. All three figures are fractions from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rate {
    /// `None` where no fault was run.
    pub estimate: Option<f64>,
    /// The lower end of the confidence interval. A fault list or an incomplete campaign has none.
    pub low: Option<f64>,
    /// The upper end.
    pub high: Option<f64>,
}

impl Rate {
    pub(crate) fn interval(self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?])
    }
}

/// A part of a population that was sampled uniformly, without replacement.
#[derive(Clone, Copy, Debug)]
pub struct Stratum {
    pub population: u64,
    pub drawn: u64,
    /// The mean over the drawn units of some figure from 0 to 1. It is not read if none was drawn.
    pub mean: f64,
}

/// The two-sided normal quantile of `confidence`, to two decimals as the literature's tables have it.
pub fn quantile(confidence: f64) -> f64 {
    ((Normal::standard().inverse_cdf(0.5 + confidence / 2.0) * 100.0).round() / 100.0).clamp(0.01, 9.0)
}

/// How many of `population` must be drawn to know any rate within `margin`.
pub fn sample_size(population: u64, margin: f64, confidence: f64) -> u64 {
    let (size, t) = (population as f64, quantile(confidence));
    let drawn = size / (1.0 + margin * margin * (size - 1.0) / (t * t * 0.25));
    (drawn.round() as u64).max(1).min(population)
}

/// Shares `total` in proportion to `populations`, by largest remainder. It must not exceed their sum.
pub fn apportion(total: u64, populations: &[u64]) -> Vec<u64> {
    let sum: u128 = populations.iter().map(|&size| u128::from(size)).sum::<u128>().max(1);
    let scaled = |at: usize| u128::from(populations[at]) * u128::from(total);
    let mut shares: Vec<u64> = (0..populations.len()).map(|at| (scaled(at) / sum) as u64).collect();
    let mut order: Vec<usize> = (0..populations.len()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(scaled(at) % sum));
    let left = total - shares.iter().sum::<u64>();
    order.into_iter().take(left as usize).for_each(|at| shares[at] += 1);
    shares
}

/// The rate over `strata`, each weighted by its population, with Wilson's interval if a `confidence` is given.
///
/// Nothing is known of a stratum without draws, so it widens the interval by its whole weight.
pub fn rate(strata: &[Stratum], confidence: Option<f64>) -> Rate {
    let sampled = || strata.iter().filter(|stratum| stratum.drawn > 0);
    let covered: f64 = sampled().map(|stratum| stratum.population as f64).sum();
    if covered == 0.0 {
        return Rate::default();
    }
    let estimate = (sampled().map(|stratum| stratum.population as f64 * stratum.mean).sum::<f64>() / covered).min(1.0);
    let Some(confidence) = confidence else { return Rate { estimate: Some(estimate), low: None, high: None } };

    // What each stratum adds to the estimate's variance, per unit of its own.
    let leverage = |stratum: &Stratum| {
        let correction = (stratum.population - stratum.drawn) as f64 / (stratum.population - 1).max(1) as f64;
        (stratum.population as f64 / covered).powi(2) * correction / stratum.drawn as f64
    };
    let by_design: f64 = sampled().map(leverage).sum();
    let variance: f64 = sampled().map(|stratum| leverage(stratum) * stratum.mean * (1.0 - stratum.mean)).sum();
    // One over the effective sample size. Kish's is too hopeful if the failures lie in a thinly sampled stratum.
    let by_variance = if variance > 0.0 && estimate < 1.0 { variance / (estimate * (1.0 - estimate)) } else { 0.0 };
    let (low, high) = wilson(estimate, by_design.max(by_variance), quantile(confidence));

    let unknown = 1.0 - covered / strata.iter().map(|stratum| stratum.population as f64).sum::<f64>();
    let (low, high) = (low * (1.0 - unknown), high + unknown * (1.0 - high));
    Rate { estimate: Some(estimate), low: Some(low), high: Some(high) }
}

/// Wilson's score interval around `p`, for a sample of `1 / inverse_size`.
fn wilson(p: f64, inverse_size: f64, t: f64) -> (f64, f64) {
    let spread = t * t * inverse_size;
    let centre = p + spread / 2.0;
    let half = (spread * p * (1.0 - p) + spread * spread / 4.0).sqrt();
    (((centre - half) / (1.0 + spread)).clamp(0.0, p), ((centre + half) / (1.0 + spread)).clamp(p, 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(strata: &[(u64, u64, f64)]) -> [f64; 3] {
        let strata: Vec<_> =
            strata.iter().map(|&(population, drawn, mean)| Stratum { population, drawn, mean }).collect();
        let rate = rate(&strata, Some(0.95));
        [rate.low, rate.estimate, rate.high].map(Option::unwrap)
    }

    fn assert_near(found: [f64; 3], expected: [f64; 3]) {
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 5e-5), "{found:?} is not {expected:?}");
    }

    #[test]
    fn sample_sizes_are_those_published_for_lenet_and_tiny_yolo() {
        let lenet = [(153_600, 9039), (3_276_800, 9576), (205_520_896, 9604), (655_360, 9465)];
        let yolo_front = [(27_648, 7128), (294_912, 9301), (4_718_592, 9584), (18_874_368, 9599)];
        let yolo_middle = [(75_497_472, 9603), (301_989_888, 9604), (16_777_216, 9599), (75_497_472, 9603)];
        let yolo_back = [(8_355_840, 9593), (2_097_152, 9560), (56_623_104, 9602), (4_177_920, 9582)];
        for (population, size) in [lenet, yolo_front, yolo_middle, yolo_back].concat() {
            assert_eq!(sample_size(population, 0.01, 0.95), size);
        }
        assert_eq!([0.9, 0.95, 0.99].map(quantile), [1.64, 1.96, 2.58]);
    }

    #[test]
    fn a_large_population_gets_wilsons_interval() {
        assert_near(interval(&[(1 << 40, 100, 0.1)]), [0.05523, 0.1, 0.17437]);
        assert_near(interval(&[(1 << 40, 100, 0.0)]), [0.0, 0.0, 0.03699]);
    }

    #[test]
    fn the_interval_narrows_to_nothing_as_the_population_is_used_up() {
        assert_eq!(interval(&[(64, 64, 0.25), (1, 1, 0.25)]), [0.25; 3]);
        assert_near(interval(&[(101, 51, 0.1)]), interval(&[(1 << 40, 102, 0.1)]));
    }

    #[test]
    fn a_total_weights_strata_by_population() {
        let large = 1 << 40;
        assert_near(interval(&[(3 * large, 75, 0.1), (large, 25, 0.1)]), interval(&[(large, 100, 0.1)]));
        assert_eq!(interval(&[(9 * large, 100, 0.0), (large, 100, 0.5)])[1], 0.05);
        let (thin, thick) = ([(large, 10, 0.5), (large, 1000, 0.0)], [(large, 10, 0.0), (large, 1000, 0.5)]);
        assert!(interval(&thin)[2] > interval(&thick)[2]);
    }

    #[test]
    fn a_stratum_without_draws_could_hold_anything() {
        assert_near(interval(&[(90, 90, 0.5), (10, 0, f64::NAN)]), [0.45, 0.5, 0.55]);
    }

    #[test]
    fn shares_add_up_and_fit_their_populations() {
        assert_eq!(apportion(10, &[1, 1, 1, 97]), [0, 0, 0, 10]);
        assert_eq!(apportion(7, &[3, 3, 3]), [3, 2, 2]);
        assert_eq!(apportion(100, &[1, 2, 97]), [1, 2, 97]);
    }
}
