//! How much some faults fail, as sums that can be scaled and added.

use crate::run::fit::chances;
use crate::run::record::Chance;

/// The position of the share of a fault's trials that fail among a [`Risk`]'s figures. Each [`Chance`] comes before it.
pub const TRIALS: usize = 3;

/// Sums over some faults, for one kind of failure. They may be counted, or estimated from a sample.
#[derive(Clone, Debug, Default)]
pub struct Risk {
    /// The number of the faults, whether they fail or not.
    pub faults: f64,
    /// The sum of each figure, and of its square.
    pub sums: [f64; 4],
    pub squares: [f64; 4],
    /// The variance of each of `sums`, as an estimate.
    pub doubts: [f64; 4],
    /// The most faults that one draw of the sample stands for, or zero if every fault was run.
    pub heaviest: f64,
    /// The faults that fail on each input. It is empty if none does, or if no gate asks.
    pub by_input: Vec<f64>,
    /// The sum of each fault's share of trials that are not Masked, and the most of that in one bit position.
    pub not_masked: f64,
    pub most_in_one_bit: f64,
}

impl Risk {
    /// So many `faults` that fail on every input.
    pub fn certain(faults: f64) -> Self {
        Self { faults, sums: [faults; 4], squares: [faults; 4], not_masked: faults, ..Self::default() }
    }

    /// Counts a fault that fails on `failing` of the `inputs`, and stays for `inferences`.
    pub fn count(&mut self, failing: u64, inputs: u64, inferences: Option<f64>) {
        let [a, b, c] = Chance::ALL.map(|chance| chances::of_fault(chance, failing, inputs, inferences));
        for (at, figure) in [a, b, c, failing as f64 / inputs as f64].into_iter().enumerate() {
            self.sums[at] += figure;
            self.squares[at] += figure * figure;
        }
    }

    /// Adds `other`, as if each of its faults were there `times` over.
    pub fn add(&mut self, other: &Self, times: f64) {
        if times == 0.0 {
            return;
        }
        self.faults += times * other.faults;
        for at in 0..self.sums.len() {
            self.sums[at] += times * other.sums[at];
            self.squares[at] += times * other.squares[at];
            self.doubts[at] += times * times * other.doubts[at];
        }
        self.by_input.resize(self.by_input.len().max(other.by_input.len()), 0.0);
        self.by_input.iter_mut().zip(&other.by_input).for_each(|(sum, own)| *sum += times * own);
        self.heaviest = self.heaviest.max(times * other.heaviest);
        self.not_masked += times * other.not_masked;
        self.most_in_one_bit = self.most_in_one_bit.max(times * other.most_in_one_bit);
    }

    /// The variance of the figure at position `at` from one fault to another, among a `population` that has these sums.
    pub fn variance(&self, at: usize, population: f64) -> f64 {
        (self.squares[at] / population - (self.sums[at] / population).powi(2)).max(0.0)
    }
}
