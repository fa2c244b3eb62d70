//! A decoder's causal attention.

use std::ops::Range;

use super::operation::{Batch, Operation};
use crate::error::Built;
use crate::model::functions::Binary;

/// Causal attention. Every operand and the output are `[heads, width, positions]`, where keys and values have
/// `kv_heads` heads.
///
/// The operands are the queries, the keys, the values, and the keys and the values as the cache holds them. A position
/// reads its own key and value directly, and those of earlier positions from the cache. It reads nothing of later
/// positions, so not even a NaN there can reach it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Attention {
    pub heads: usize,
    /// The heads of keys and values. Each serves an equal run of consecutive heads of queries.
    pub kv_heads: usize,
    /// The number of features in one head.
    pub width: usize,
    pub positions: usize,
    /// The factor on each product of a query and a key.
    pub scale: f32,
    /// The most positions that one position attends to, itself included.
    pub window: usize,
}

impl Attention {
    /// The earlier positions that `position` attends to.
    pub fn earlier(&self, position: usize) -> Range<usize> {
        (position + 1).saturating_sub(self.window)..position
    }

    /// The head of keys and values that serves a `head` of queries.
    pub fn kv_head(&self, head: usize) -> usize {
        head / (self.heads / self.kv_heads)
    }
}

impl Operation for Attention {
    fn name(&self) -> &'static str {
        "attention"
    }

    fn shape(&self, _: &[&[usize]]) -> Built<Vec<usize>> {
        Ok(vec![1, self.heads * self.width, 1, self.positions])
    }

    fn cost(&self) -> usize {
        self.positions + 1
    }

    fn evaluate(&self, batch: &Batch<'_>) -> Vec<f32> {
        let at =
            |head: usize, feature: usize, position: usize| (head * self.width + feature) * self.positions + position;
        batch.each_input(|input, y| {
            let [queries, keys, values, cached_keys, cached_values] =
                [0, 1, 2, 3, 4].map(|it| batch.of_input(it, input));
            let mut mixed = vec![0.0; queries.len()];
            for (head, position) in
                (0..self.heads * self.positions).map(|it| (it / self.positions, it % self.positions))
            {
                let attended = self.earlier(position).start..position + 1;
                let read = |[own, cached]: [&[f32]; 2], feature: usize, other: usize| {
                    (if other == position { own } else { cached })[at(self.kv_head(head), feature, other)]
                };
                let score = |other: usize| {
                    let term =
                        |feature| queries[at(head, feature, position)] * read([keys, cached_keys], feature, other);
                    self.scale * (0..self.width).map(term).sum::<f32>()
                };
                let shares = softmax(attended.clone().map(score).collect());
                for feature in 0..self.width {
                    let term = |(other, share)| read([values, cached_values], feature, other) * share;
                    mixed[at(head, feature, position)] = attended.clone().zip(&shares).map(term).sum();
                }
            }
            y.append(&mut mixed);
        })
    }
}

fn softmax(scores: Vec<f32>) -> Vec<f32> {
    let largest = scores.iter().fold(f32::NEG_INFINITY, |most, &score| Binary::Max.apply(most, score));
    let powers = Vec::from_iter(scores.into_iter().map(|score| (score - largest).exp()));
    let sum: f32 = powers.iter().sum();
    powers.into_iter().map(|power| power / sum).collect()
}
