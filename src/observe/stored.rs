//! Observes a stored tensor on the host, in time that goes with the faults and not with the tensor's size.

use crate::fault::Mask;
use crate::model::tensor::Tensor;
use crate::outcome::{Comparison, Moments};

/// The elements that `masks` change, with their new values.
pub fn changes(tensor: &Tensor, masks: Vec<(u32, Mask)>) -> Vec<(usize, f32)> {
    let change = |(element, mask): (u32, Mask)| {
        let (element, word) = (element as usize, tensor.words[element as usize]);
        (mask.apply(word) != word).then(|| (element, tensor.codec.decode(element, mask.apply(word))))
    };
    masks.into_iter().filter_map(change).collect()
}

pub struct StoredSums<'a> {
    pub tensor: &'a Tensor,
    versions: u64,
    /// In how many of them each element was changed. Empty until one is.
    changed: Vec<u64>,
    /// Of the changed elements alone. The others are added at the end: taking a sum back would lose digits.
    sums: Comparison,
}

impl<'a> StoredSums<'a> {
    pub fn new(tensor: &'a Tensor) -> Self {
        Self { tensor, versions: 0, changed: Vec::new(), sums: Comparison::default() }
    }

    /// Counts one version of the tensor, which differs from golden by `changes`.
    pub fn add(&mut self, changes: &[(usize, f32)]) {
        self.versions += 1;
        for &(element, faulty) in changes {
            self.changed.resize(self.tensor.words.len(), 0);
            self.changed[element] += 1;
            self.sums.merge(&Comparison::of(&[self.tensor.value(element)], &[faulty]));
        }
    }

    pub fn finish(mut self) -> Comparison {
        for element in 0..self.tensor.words.len() {
            let unchanged = self.versions - self.changed.get(element).unwrap_or(&0);
            if unchanged > 0 {
                let value = [self.tensor.value(element)];
                let Comparison { golden, faulty, error, equal } = Comparison::of(&value, &value);
                let [golden, faulty, error] = [golden, faulty, error].map(|once| repeated(once, unchanged));
                self.sums.merge(&Comparison { golden, faulty, error, equal: equal * unchanged });
            }
        }
        self.sums
    }
}

fn repeated(once: Moments, times: u64) -> Moments {
    Moments {
        finite: once.finite * times,
        non_finite: once.non_finite * times,
        sum_abs: once.sum_abs * times as f64,
        sum_squares: once.sum_squares * times as f64,
        ..once
    }
}
