//! The layers of a language model, on tensors of `[1, features, 1, positions]`.

use super::Builder;
use crate::error::Built;
use crate::model::decoder::{Decoder, InputPart};
use crate::model::layout::Layout;
use crate::model::network::{FileLayout, ValueId};
use crate::model::op::{Linear, Op, Pick, Window};
use crate::model::tensor::View;
use crate::model::transposition::Transposition;
use crate::number::Format;

impl Builder {
    /// Starts a language model, and gives the value of each of [`InputPart::ALL`].
    pub fn for_decoder(decoder: Decoder) -> Built<(Self, [ValueId; 4])> {
        let mut builder = Self::new("", &[1, decoder.input_width()])?;
        let (input, mut parts) = (builder.input(), [ValueId::default(); 4]);
        // Token ids are not numbers that a fault or an activation format could apply to.
        builder.network.values[input.0].is_input = false;
        for (value, part) in parts.iter_mut().zip(InputPart::ALL) {
            let range = decoder.range(part);
            let shape = if part == InputPart::Reached { vec![1, 1, 1, range.len()] } else { vec![range.len()] };
            let sources = range.map(|at| at as u32).collect();
            *value = builder.push(Op::Gather { sources, fill: 0.0 }, vec![input.into()], shape)?;
        }
        builder.network.decoder = Some(decoder);
        Ok((builder, parts))
    }

    /// The rows of `table` that `ids` name, one for each position.
    pub fn embed(&mut self, ids: ValueId, table: &View) -> Built<ValueId> {
        let rows = self.lookup(ids, table)?;
        let (rows, layout) = (self.inside_layer(rows), Layout::transpose(self.shape(rows), &[1, 0])?);
        self.rearrange(rows, Layout { shape: vec![1, layout.shape[0], 1, layout.shape[1]], ..layout }, 0.0)
    }

    /// A dense layer at each position. `kernel` is `[outputs, inputs]`. No target hits the result yet.
    pub fn project(&mut self, x: ValueId, kernel: &View, bias: Option<&View>) -> Built<ValueId> {
        let (outputs, inputs, plane) = (kernel.shape[0], kernel.shape[1], [1, self.shape(x)[3]]);
        let window = Window { input: plane, output: plane, ..Window::POINT };
        self.linear(Linear { inputs, outputs, groups: 1, window }, x, kernel, bias, vec![1, outputs, 1, plane[1]])
    }

    /// Lets faults hit `value` under `name`, as a tensor of `[positions, features]` that the file computes in `format`.
    /// It belongs to `--target kv-cache` if it is `in_cache`, and else to `--target activation`.
    pub fn expose(&mut self, value: ValueId, name: &str, format: Format, in_cache: bool) {
        self.name(value, name);
        let value = &mut self.network.values[value.0];
        let transposition = Transposition { tokens: value.shape[3], features: value.shape[1] };
        value.in_file = Some(FileLayout { shape: vec![transposition.tokens, transposition.features], transposition });
        (value.layer_output, value.in_cache, value.half) = (!in_cache, in_cache, format.is_half().then_some(format));
    }

    /// The features of `x` at the position of each of the `steps`.
    pub fn pick_steps(&mut self, x: ValueId, steps: ValueId) -> Built<ValueId> {
        let pick = Pick { batches: 1, rows: self.shape(x)[1], length: self.shape(x)[3], picks: self.shape(steps)[0] };
        self.push(Op::Pick(pick), vec![x.into(), steps.into()], vec![1, pick.rows, 1, pick.picks])
    }
}
