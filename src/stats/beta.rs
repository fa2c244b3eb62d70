//! Quantiles of the beta distribution, for shapes from nearly zero to many billions.

use statrs::distribution::{ContinuousCDF, Normal};
use statrs::function::beta::{beta_reg, ln_beta};

/// Once both shape parameters are above this, the continued fraction of `beta_reg` converges slowly, while a normal
/// quantile with a term for the skew is right to a thousandth of a standard deviation.
const NEARLY_NORMAL: f64 = 300.0;

/// The value that a share with this `mean` and `variance` exceeds with probability `tail`, if it is beta distributed.
pub fn upper_quantile(mean: f64, variance: f64, tail: f64) -> f64 {
    if mean <= 0.0 || mean >= 1.0 || variance <= 0.0 {
        return mean.clamp(0.0, 1.0);
    }
    let size = mean * (1.0 - mean) / variance - 1.0;
    if size < 1e-9 {
        // So large a variance puts all the probability at 0 and 1.
        return 1.0;
    }
    let (a, b) = (mean * size, (1.0 - mean) * size);
    if a.min(b) > NEARLY_NORMAL {
        let z = -Normal::standard().inverse_cdf(tail);
        let skew = 2.0 * (b - a) * (size + 1.0).sqrt() / ((size + 2.0) * (a * b).sqrt());
        return mean + variance.sqrt() * (z + skew * (z * z - 1.0) / 6.0);
    }
    // Floats are finest near zero, so a share near one is worked out by way of its complement.
    if a <= b { quantile(a, b, 1.0 - tail) } else { 1.0 - quantile(b, a, tail) }
}

/// The quantile of Beta(a, b) at `probability`, by Newton's method on its logarithm. The bracket is halved whenever a
/// step would leave it.
fn quantile(a: f64, b: f64, probability: f64) -> f64 {
    let (mut low, mut high, mut at) = (-80.0, 0.0, (a / (a + b)).ln().max(-79.0));
    let scale = ln_beta(a, b);
    for _ in 0..100 {
        let x = f64::exp(at);
        let excess = beta_reg(a, b, x) - probability;
        *(if excess > 0.0 { &mut high } else { &mut low }) = at;
        let step = excess / (a * at + (b - 1.0) * (-x).ln_1p() - scale).exp();
        if step.abs() < 1e-9 || high - low < 1e-9 {
            break;
        }
        at = if low < at - step && at - step < high { at - step } else { low.midpoint(high) };
    }
    at.exp()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_those_of_scipy() {
        // scipy.stats.beta.isf(0.025, a, b)
        let cases: [(f64, f64, f64); 7] = [
            (1.0, 100.0, 3.6216692645e-02),
            (0.05, 3.0, 1.9944031922e-01),
            (12.5, 1000000000.0, 2.0323234237e-08),
            (290.0, 1000000.0, 3.2421438780e-04),
            (310.0, 1000000.0, 3.4533289812e-04),
            (500000.0, 500000.0, 5.0097998130e-01),
            (1000000.0, 2.0, 9.9999975779e-01),
        ];
        for (a, b, expected) in cases {
            let mean = a / (a + b);
            let found = upper_quantile(mean, mean * (1.0 - mean) / (a + b + 1.0), 0.025);
            assert!(((found - mean) / (expected - mean) - 1.0).abs() < 1e-3, "{a}, {b}: {found}");
        }
    }
}
