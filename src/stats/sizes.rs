//! How many faults are drawn, and from where.

use statrs::distribution::{ContinuousCDF, Normal};

/// The two-sided normal quantile of `confidence`, to two decimals as the literature's tables have it.
fn quantile(confidence: f64) -> f64 {
    ((Normal::standard().inverse_cdf(0.5 + confidence / 2.0) * 100.0).round() / 100.0).clamp(0.01, 9.0)
}

/// How many units of `population` must be drawn to know any rate within `margin`.
pub fn sample_size(population: u64, margin: f64, confidence: f64) -> u64 {
    let (size, t) = (population as f64, quantile(confidence));
    let drawn = size / (1.0 + margin * margin * (size - 1.0) / (t * t * 0.25));
    (drawn.round() as u64).max(1).min(population)
}

/// Divides `total` in proportion to `populations`, by the largest remainder method. `total` must not exceed their sum.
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

#[cfg(test)]
mod tests {
    use super::*;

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
    fn shares_add_up_and_fit_their_populations() {
        assert_eq!(apportion(10, &[1, 1, 1, 97]), [0, 0, 0, 10]);
        assert_eq!(apportion(7, &[3, 3, 3]), [3, 2, 2]);
        assert_eq!(apportion(100, &[1, 2, 97]), [1, 2, 97]);
    }
}
