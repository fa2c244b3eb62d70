//! Tensors that are computed from others, as a quantised kernel is from its scales and zero points.
//!
//! A fault in such a source tensor changes many values at once. Engines need not know how: they ask
//! [`Network::changes`].

use super::network::{Network, Node};
use super::tensor::{Formula, Tensor, TensorId, View, int32_remainder};
use crate::number::{Codec, Multiplier};

/// A function that returns a tensor's faulty words, each with its index.
pub type FaultyWords<'a> = &'a dyn Fn(TensorId) -> Vec<(u32, u32)>;

impl Network {
    /// `tensor` itself, and then the other tensors whose words decide its values.
    pub fn sources(&self, tensor: TensorId) -> impl Iterator<Item = TensorId> + use<> {
        let others = self.tensor(tensor).formula.as_ref().map(Formula::sources).unwrap_or_default();
        [tensor].into_iter().chain(others.into_iter().filter(move |&source| source != tensor))
    }

    /// The tensors that `node` depends on, directly or through a formula.
    pub fn tensors_of<'a>(&'a self, node: &'a Node) -> impl Iterator<Item = TensorId> + 'a {
        node.views().flat_map(|view| self.sources(view.tensor))
    }

    /// The tensors in which a fault changes the values of another tensor. Some are listed more than once. An int32
    /// bias's own rounding remainder does not count, since it changes only in the same channel.
    pub fn formula_sources(&self) -> impl Iterator<Item = TensorId> {
        let derived = (0..self.tensors.len()).map(TensorId);
        derived
            .filter(|&id| !matches!(self.tensor(id).formula, None | Some(Formula::Remainder { .. })))
            .flat_map(|id| self.sources(id).skip(1))
    }

    /// The values of `id` that `faulty` words may have changed, each with its stored index.
    pub fn changes(&self, id: TensorId, faulty: FaultyWords<'_>) -> Vec<(u32, f32)> {
        let tensor = self.tensor(id);
        match &tensor.formula {
            Some(formula) if self.sources(id).skip(1).any(|source| !faulty(source).is_empty()) => {
                let values = (0..).zip(self.evaluate(tensor, formula, faulty));
                values.filter(|&(index, value)| value.to_bits() != tensor.value(index as usize).to_bits()).collect()
            }
            _ => faulty(id).into_iter().map(|(at, word)| (at, tensor.codec.decode(at as usize, word))).collect(),
        }
    }

    /// Computes every value of `tensor` by `formula`, from the `faulty` words of its sources.
    pub(super) fn evaluate(&self, tensor: &Tensor, formula: &Formula, faulty: FaultyWords<'_>) -> Vec<f32> {
        let words = |id: TensorId| {
            let mut words = self.tensor(id).words.to_vec();
            faulty(id).into_iter().for_each(|(index, word)| words[index as usize] = word);
            words
        };
        let values = |view: &View| view.arrange(decoded(&self.tensor(view.tensor).codec, &words(view.tensor)));
        match formula {
            Formula::Dequantised { levels, scales, zero_points } => {
                let mut codec = tensor.codec.clone();
                if let Some(scales) = scales {
                    codec.steps = values(scales);
                }
                if let Some(zero_points) = zero_points {
                    codec.zero_points = values(zero_points).into_iter().map(|level| level as i32).collect();
                }
                decoded(&codec, &words(*levels))
            }
            Formula::Rescaled { scales, times, over } => values(scales).iter().map(|by| times * by / over).collect(),
            &Formula::Multipliers { ref scales, times, over, precision } => {
                let floats = |scale| Multiplier::new(precision.factor(times, scale, over)).to_floats();
                values(scales).into_iter().flat_map(floats).collect()
            }
            Formula::Remainder { of } => of.arrange(words(of.tensor).iter().copied().map(int32_remainder).collect()),
            Formula::Cast { of } => decoded(&tensor.codec, &words(*of)),
            &Formula::WeightNorm { directions, lengths, run } => {
                let rounding =
                    Codec { cast_to: tensor.codec.cast_to, ..Codec::plain(self.tensor(lengths).codec.format) };
                let [directions, lengths] = [directions, lengths].map(|id| decoded(&self.tensor(id).codec, &words(id)));
                let (slot, mut squares) = (|index: usize| index / run % lengths.len(), vec![0.0_f32; lengths.len()]);
                directions.iter().enumerate().for_each(|(index, value)| squares[slot(index)] += value * value);
                let factors = Vec::from_iter(lengths.iter().zip(squares).map(|(length, sum)| length / sum.sqrt()));
                let scaled = directions.iter().enumerate().map(|(index, value)| value * factors[slot(index)]);
                scaled.map(|value| rounding.decode(0, rounding.encode(0, value))).collect()
            }
        }
    }
}

fn decoded(codec: &Codec, words: &[u32]) -> Vec<f32> {
    words.iter().enumerate().map(|(index, &word)| codec.decode(index, word)).collect()
}
