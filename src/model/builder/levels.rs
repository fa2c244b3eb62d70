//! Tensors and activations that are quantised, or rounded to a narrower float.

use super::Builder;
use crate::error::Built;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Op, Unary};
use crate::model::tensor::{Formula, Role, Tensor, TensorId, View};
use crate::number::{Codec, Format, Meaning, PackedWords};

impl Builder {
    /// Quantises `x` to integers of `format`. The result is the integer minus `zero_point`, so that 0 means zero.
    pub fn quantise(&mut self, x: ValueId, step: f32, format: Format, zero_point: i32) -> Built<ValueId> {
        let [low, high] = format.levels().map(|level| (level - i64::from(zero_point)) as f32);
        let levels = self.unary(Unary::Quantise { step, low, high }, x)?;
        self.stored_as(levels, Codec { zero_points: vec![zero_point], ..Codec::plain(format) });
        Ok(self.layer_output(levels))
    }

    /// Stores `x` through `codec`, as an activation that faults can hit.
    pub fn store(&mut self, x: ValueId, codec: Codec) -> Built<ValueId> {
        let stored = self.apply(Op::Store(codec), vec![x.into()])?;
        Ok(self.layer_output(stored))
    }

    /// Rounds `x` to the float `format`. Unlike with [`Self::store`], no target hits the result.
    pub fn round_to(&mut self, x: ValueId, format: Format) -> Built<ValueId> {
        self.apply(Op::Store(Codec::plain(format)), vec![x.into()])
    }

    /// Records that the file computes `value` in `format`, a float of 16 bits.
    pub fn computed_in(&mut self, value: ValueId, format: Format) {
        self.network.values[value.0].half = Some(format);
    }

    /// A cast of `view`, as a tensor of its own with the same words. Its values are rounded if the cast is to a
    /// `narrower` float.
    pub fn cast(&mut self, view: &View, narrower: Option<Format>) -> Built<View> {
        let mut tensor = self.network.tensor(view.tensor).clone();
        if tensor.codec.cast_to.zip(narrower).is_some_and(|(first, second)| first != second) {
            return Err("a stored tensor that is cast to both f16 and bf16 in turn is not supported".into());
        }
        tensor.codec.cast_to = narrower.or(tensor.codec.cast_to);
        tensor.formula.get_or_insert(Formula::Cast { of: view.tensor });
        self.network.tensors.push(tensor);
        Ok(View { tensor: TensorId(self.network.tensors.len() - 1), ..view.clone() })
    }

    /// Copies the convolution or dense layer that computes `sums`, which has no bias, and gives the copy `bias`.
    pub fn with_bias(&mut self, sums: ValueId, bias: &View) -> Built<ValueId> {
        let node = self.network.producer(sums).expect("a layer makes the sums").clone();
        let (before, Node { op, mut operands, .. }) = (node.first_input(), node);
        match op {
            Op::Linear(_) => operands.push(bias.clone().into()),
            _ => operands[0] = self.with_bias(before, bias)?.into(),
        }
        self.push(op, operands, self.shape(sums).to_vec())
    }

    /// Records that `codec` holds every element of `value` exactly, so that faults apply to words of that codec.
    pub fn stored_as(&mut self, value: ValueId, codec: Codec) {
        self.network.values[value.0].codec = Some(codec);
    }

    /// Records what the integers of the tensor or value `name` stand for.
    pub fn means(&mut self, name: &str, meaning: Meaning) {
        if !name.is_empty() {
            self.network.meanings.insert(name.to_owned(), meaning);
        }
    }

    /// A view that decodes the same stored words with another `codec`, whose scales and zero points come from the given
    /// tensors.
    pub fn reading(&mut self, view: &View, codec: Codec, scales: Option<View>, zero_points: Option<View>) -> View {
        let source = self.network.tensor(view.tensor);
        let levels = if let Some(Formula::Dequantised { levels, .. }) = source.formula { levels } else { view.tensor };
        let formula = Some(Formula::Dequantised { levels, scales, zero_points });
        let tensor = Tensor { codec: codec.clone(), formula, ..source.clone() };
        if codec.steps.is_empty() {
            self.network.meanings.entry(tensor.name.clone()).or_insert(Meaning::OnlyZero(codec.into()));
        } else {
            self.means(&tensor.name, codec.into());
        }
        self.network.tensors.push(tensor);
        View { tensor: TensorId(self.network.tensors.len() - 1), ..view.clone() }
    }

    /// A tensor of `shape` that `formula` computes from stored tensors. Faults reach it only through those tensors.
    pub fn derived(&mut self, shape: &[usize], formula: Formula) -> View {
        let (name, codec, words) = (String::new(), Codec::plain(Format::F32), PackedWords::new(Format::F32, []));
        let empty = Tensor { name, role: Role::Constant, shape: Vec::new(), codec, words, formula: None };
        let view = self.constant(shape, &self.network.evaluate(&empty, &formula, &|_| Vec::new()));
        self.network.tensors[view.tensor.0].formula = Some(formula);
        view
    }
}
