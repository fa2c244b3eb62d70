//! Quantised tensors and activations.

use super::Builder;
use crate::error::Built;
use crate::model::network::ValueId;
use crate::model::op::{Op, Unary};
use crate::model::tensor::{Formula, Role, Tensor, TensorId, View};
use crate::number::{Codec, Format};

impl Builder {
    /// Stores `x` as integers of `format`. The result counts steps from `zero_point`, so that its zero is zero.
    pub fn quantise(&mut self, x: ValueId, step: f32, format: Format, zero_point: i32) -> Built<ValueId> {
        let [low, high] = format.levels().map(|level| (level - i64::from(zero_point)) as f32);
        let levels = self.unary(Unary::Quantise { step, low, high }, x)?;
        self.stored_as(levels, Codec { zero_points: vec![zero_point], ..Codec::plain(format) });
        Ok(self.layer_output(levels))
    }

    /// Stores `x` through `codec`, as an activation that faults can hit.
    pub fn store(&mut self, x: ValueId, codec: Codec) -> Built<ValueId> {
        let stored = self.push(Op::Store(codec), vec![x.into()], self.shape(x).to_vec())?;
        Ok(self.layer_output(stored))
    }

    /// Says that every element of `value` is one that `codec` holds exactly, so that faults meet its words.
    pub fn stored_as(&mut self, value: ValueId, codec: Codec) {
        self.network.values[value.0].codec = Some(codec);
    }

    /// The words of `view` read through another `codec`, whose steps and zero points come from those tensors.
    pub fn reading(&mut self, view: &View, codec: Codec, scales: Option<View>, zero_points: Option<View>) -> View {
        let source = self.network.tensor(view.tensor);
        let levels = if let Some(Formula::Dequantised { levels, .. }) = source.formula { levels } else { view.tensor };
        let formula = Some(Formula::Dequantised { levels, scales, zero_points });
        self.network.tensors.push(Tensor { codec, formula, ..source.clone() });
        View { tensor: TensorId(self.network.tensors.len() - 1), ..view.clone() }
    }

    /// Numbers of `shape` that `formula` works out from stored ones. Faults reach them through those alone.
    pub fn derived(&mut self, shape: &[usize], formula: Formula) -> View {
        let (name, codec) = (String::new(), Codec::plain(Format::F32));
        let empty = Tensor { name, role: Role::Constant, shape: Vec::new(), codec, words: Vec::new(), formula: None };
        let view = self.constant(shape, &self.network.evaluate(&empty, &formula, &|_| Vec::new()));
        self.network.tensors[view.tensor.0].formula = Some(formula);
        view
    }
}
