//! The sums from which the built-in observers compute their statistics. Partial sums can be merged in any order.

/// Sums over some elements of a tensor. Every field but `non_finite` covers only the finite elements.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Moments {
    pub finite: u64,
    pub non_finite: u64,
    pub min: f64,
    pub max: f64,
    pub sum_abs: f64,
    pub sum_squares: f64,
}

impl Default for Moments {
    fn default() -> Self {
        Self { finite: 0, non_finite: 0, min: f64::INFINITY, max: f64::NEG_INFINITY, sum_abs: 0.0, sum_squares: 0.0 }
    }
}

impl Moments {
    pub fn add(&mut self, value: f64) {
        if !value.is_finite() {
            self.non_finite += 1;
            return;
        }
        self.finite += 1;
        self.min = self.min.min(value);
        self.max = self.max.max(value);
        self.sum_abs += value.abs();
        self.sum_squares += value * value;
    }

    pub fn merge(&mut self, other: &Self) {
        self.finite += other.finite;
        self.non_finite += other.non_finite;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum_abs += other.sum_abs;
        self.sum_squares += other.sum_squares;
    }
}

/// The sums of one tensor in the golden run and in faulty runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Comparison {
    pub golden: Moments,
    pub faulty: Moments,
    /// The sums of faulty minus golden. A difference counts as non-finite if either value is non-finite.
    pub error: Moments,
    /// How many faulty elements equal their golden ones.
    pub equal: u64,
}

impl Comparison {
    /// Compares two tensors of one length, element by element.
    pub fn of(golden: &[f32], faulty: &[f32]) -> Self {
        let mut comparison = Self::default();
        for (&golden, &faulty) in golden.iter().zip(faulty) {
            comparison.golden.add(golden.into());
            comparison.faulty.add(faulty.into());
            comparison.error.add(f64::from(faulty) - f64::from(golden));
            comparison.equal += u64::from(faulty == golden);
        }
        comparison
    }

    pub fn merge(&mut self, other: &Self) {
        self.golden.merge(&other.golden);
        self.faulty.merge(&other.faulty);
        self.error.merge(&other.error);
        self.equal += other.equal;
    }
}
