//! How one rate compares with another, with the interval that their own intervals imply.

use super::interval::Rate;

/// Two rates, as the part that they share and the part that each has alone.
///
/// What two campaigns on the same faults have in common cancels out, so their ratio is far more precise than either
/// rate.
#[derive(Clone, Copy, Debug)]
pub struct Contrast {
    /// For the common part, the first rate's own part and the second rate's own part: the estimate, and how far the
    /// interval extends below and above it. Without intervals, only the estimates are used.
    parts: [[f64; 3]; 3],
    has_interval: bool,
}

impl Contrast {
    pub fn unpaired(first: Rate, second: Rate) -> Option<Self> {
        Self::new([Rate::new(0.0, Some([0.0; 2])), first, second], |_| 1.0)
    }

    /// Compares two rates from the same draws, whose three parts are therefore not independent. To make up for that,
    /// each part is assumed to vary as a Poisson count does, which is more than a share varies.
    pub fn paired(common: Rate, first_alone: Rate, second_alone: Rate) -> Option<Self> {
        Self::new([common, first_alone, second_alone], |share| (1.0 - share).max(0.25).powf(-0.5))
    }

    fn new(rates: [Rate; 3], stretch: fn(f64) -> f64) -> Option<Self> {
        let part = |rate: Rate| {
            let estimate = rate.estimate?;
            let [low, high] = rate.interval().unwrap_or([estimate; 2]);
            Some([
                estimate,
                ((estimate - low) * stretch(estimate)).min(estimate),
                (high - estimate) * stretch(estimate),
            ])
        };
        let has_interval = rates.iter().all(|rate| rate.interval().is_some());
        Some(Self { parts: [part(rates[0])?, part(rates[1])?, part(rates[2])?], has_interval })
    }

    /// The interval of the second rate minus `factor` times the first. The parts' half-widths add as standard
    /// deviations do, in squares.
    fn excess(&self, factor: f64) -> [f64; 2] {
        let terms = || self.parts.iter().zip([1.0 - factor, -factor, 1.0]);
        let estimate: f64 = terms().map(|(part, weight)| weight * part[0]).sum();
        [-1.0, 1.0].map(|side: f64| {
            let reach = terms().map(|(part, weight)| (weight * part[if side * weight < 0.0 { 1 } else { 2 }]).powi(2));
            estimate + side * reach.sum::<f64>().sqrt()
        })
    }

    /// The second rate minus the first.
    pub fn difference(&self) -> Rate {
        Rate::new(self.parts[2][0] - self.parts[1][0], self.has_interval.then(|| self.excess(1.0)))
    }

    /// The second rate divided by the first. It has no figures if the first is zero, and no upper end if the first may
    /// be zero.
    pub fn ratio(&self) -> Rate {
        let [common, first, second] = self.parts.map(|part| part[0]);
        if common + first == 0.0 {
            return Rate::default();
        }
        let estimate = (common + second) / (common + first);
        // Bisects from the estimate towards `end`, for the last ratio that the samples do not rule out.
        let edge = |end: f64| {
            let is_allowed = |factor: f64| self.excess(factor)[0] <= 0.0 && 0.0 <= self.excess(factor)[1];
            let (mut inside, mut outside) = (estimate, end);
            for _ in 0..100 {
                let middle = inside.midpoint(outside);
                *(if is_allowed(middle) { &mut inside } else { &mut outside }) = middle;
            }
            Some(inside).filter(|&edge| self.has_interval && edge < 1e11)
        };
        Rate { estimate: Some(estimate), low: edge(0.0), high: edge(1e12) }
    }
}
