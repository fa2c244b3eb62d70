//! Counts of trials.

use std::iter::Sum;
use std::ops::AddAssign;

/// Trials by outcome. Each is exactly one of Masked, Safe and Unsafe; the other two counters cut across those.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub masked: u64,
    pub safe: u64,
    pub r#unsafe: u64,
    pub top1_changed: u64,
    pub non_finite: u64,
}

impl Tally {
    /// The tally of `trials` trials that are all Masked.
    pub fn all_masked(trials: u64) -> Self {
        Self { masked: trials, ..Self::default() }
    }

    pub fn trials(&self) -> u64 {
        self.masked + self.safe + self.r#unsafe
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.masked += other.masked;
        self.safe += other.safe;
        self.r#unsafe += other.r#unsafe;
        self.top1_changed += other.top1_changed;
        self.non_finite += other.non_finite;
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut total, tally| {
            total += tally;
            total
        })
    }
}
