//! Finds the words that a layer's inputs and weights are, in the registers of a systolic array.

use super::network::{Network, Node, Operand, ValueId};
use super::op::{Binary, Fold, Linear, Op, Unary};
use super::systolic::{ArrayChannel, ArrayLayer, SumOrder};
use super::tensor::{Formula, View};
use crate::number::{Codec, Format};

/// The most bits of an integer input or weight. Sums of wider integers outgrow an int32 with no fault.
pub const WIDEST_INTEGER: u8 = 8;

/// The type of a word of `format`, without what only its scale decides.
fn word_type(format: Format) -> Format {
    if format.is_float() { format } else { Format::Levels { width: format.bits(), signed: format.levels()[0] < 0 } }
}

/// The codec of element `index` alone.
fn codec_of_element(codec: &Codec, index: usize) -> Codec {
    let step = match codec.format {
        Format::Fixed { fraction, .. } => 0.5_f32.powi(fraction.into()),
        _ => codec.step(index),
    };
    let zero_points = vec![codec.zero_point(index) as i32];
    Codec { steps: vec![step], zero_points, ..Codec::plain(word_type(codec.format)) }
}

impl Network {
    /// For each value, the codec that holds all its elements exactly, if it has one other than f32. The output of a ReLU
    /// or of a max pool, for one, holds the same words as its input.
    pub(super) fn exact_codecs(&self) -> Vec<Option<Codec>> {
        let has_one_step = |codec: &&Codec| codec.steps.len() <= 1 && codec.zero_points.len() <= 1;
        let stored = self.values.iter().map(|value| value.codec.as_ref().filter(has_one_step));
        let mut codecs = Vec::from_iter(stored.map(|codec| Some(codec_of_element(codec?, 0))));
        for node in &self.nodes {
            if codecs[node.output.0].is_none() {
                codecs[node.output.0] = self.codec_kept_by(node, &codecs);
            }
        }
        codecs
    }

    fn codec_kept_by(&self, node: &Node, codecs: &[Option<Codec>]) -> Option<Codec> {
        let mut codec = codecs[node.first_input().0].clone()?;
        let holds = |value: f32| value.is_infinite() || codec.round(0, value) == value;
        let scalar = node.views().find(|view| view.elements() == 1 && !codec.format.is_float());
        let keeps = match (&node.op, scalar.map(|view| self.tensor(view.tensor).value(view.index(0)))) {
            (Op::Reshape, _) => true,
            (Op::Pool(pool), _) => pool.fold == Fold::Max,
            (Op::Gather { sources, fill }, _) => holds(*fill) || !sources.contains(&Op::FILL),
            (Op::Unary(Unary::Clip { low, high }), _) => holds(*low) && holds(*high),
            (Op::Concat { .. }, _) => {
                node.views().count() == 0 && node.inputs().all(|input| codecs[input.0].as_ref() == Some(&codec))
            }
            (Op::Binary(Binary::Mul), Some(factor)) if factor > 0.0 => {
                codec.steps[0] *= factor;
                true
            }
            (Op::Binary(Binary::Add), Some(offset)) if codec.steps == [1.0] && offset.fract() == 0.0 => {
                let zero_point = i64::from(codec.zero_points[0]).saturating_sub(offset as i64);
                let [least, greatest] = codec.format.levels();
                codec.zero_points[0] = zero_point as i32;
                (least..=greatest).contains(&zero_point)
            }
            _ => false,
        };
        keeps.then_some(codec)
    }

    /// The inputs of layers that are not words of `format` yet, or with no `format` of any type narrower than f32.
    pub fn unrounded_layer_inputs(&self, format: Option<Format>) -> Vec<ValueId> {
        let codecs = self.exact_codecs();
        let is_rounded = |value: &ValueId| {
            codecs[value.0].as_ref().is_some_and(|codec| format.is_none_or(|format| codec.format == word_type(format)))
        };
        let layers = self.nodes.iter().filter(|node| matches!(node.op, Op::Linear(_)));
        let mut inputs = Vec::from_iter(layers.map(Node::first_input).filter(|input| !is_rounded(input)));
        inputs.sort_unstable();
        inputs.dedup();
        inputs
    }

    /// The layer of `node` as an array would run it, or why no array can. `input` is its input's exact codec.
    pub(super) fn array_layer(&self, node: &Node, linear: Linear, input: Option<&Codec>) -> Result<ArrayLayer, String> {
        let mut layer = self.f32_array_layer(node, linear);
        let (kernel, bias) = kernel_and_bias(node);
        let stored = &self.tensor(kernel.tensor).codec;
        if stored.format == Format::F64High {
            return Err("its weights are doubles".into());
        }
        if stored.format.is_float() {
            layer.weight = stored.cast_to.map_or_else(|| codec_of_element(stored, 0), Codec::plain);
            layer.input = input.filter(|codec| codec.format.is_float()).cloned().unwrap_or(layer.input);
            return match stored.steps.len() {
                0 | 1 => Ok(layer),
                _ => Err("its weights are floats with several scales".into()),
            };
        }
        let Some(input) = input.filter(|codec| !codec.format.is_float()) else {
            return Err("its weights are integers, but its inputs are not integers with one fixed scale".into());
        };
        if input.format.bits().max(stored.format.bits()) > WIDEST_INTEGER {
            return Err(format!("its integers have more than {WIDEST_INTEGER} bits, so their sums outgrow an int32"));
        }
        (layer.input, layer.weight) = (input.clone(), Codec::plain(word_type(stored.format)));
        let int32_bias = bias.and_then(|bias| match &self.tensor(bias.tensor).formula {
            Some(Formula::Remainder { of }) => Some(of),
            _ => None,
        });
        for (output, channel) in layer.channels.iter_mut().enumerate() {
            let indices = (0..linear.depth()).map(|k| kernel.index(output * linear.depth() + k));
            let mut entries = indices.map(|index| (stored.step(index), stored.zero_point(index)));
            if entries.next().is_some_and(|first| entries.any(|other| other != first)) || stored.cast_to.is_some() {
                return Err("its weights have more than one scale for each output, or are rounded to a float".into());
            }
            let own = codec_of_element(stored, kernel.index(output * linear.depth()));
            (channel.zero_point, channel.unit) = (own.zero_points[0], own.steps[0] * input.step(0));
            if let Some(bias) = int32_bias {
                (channel.bias, channel.int32_bias) =
                    (0.0, self.tensor(bias.tensor).words.get(bias.index(output)) as i32);
            }
        }
        Ok(layer)
    }

    /// The layer of `node` on an array whose words are all f32.
    pub(super) fn f32_array_layer(&self, node: &Node, linear: Linear) -> ArrayLayer {
        let (kernel, bias) = kernel_and_bias(node);
        let bias = bias.map_or_else(|| vec![0.0; linear.outputs], |bias| bias.values(self.tensor(bias.tensor)));
        let name = Some(&self.tensor(kernel.tensor).name).filter(|name| !name.is_empty()).unwrap_or(&node.name);
        ArrayLayer {
            name: name.clone(),
            linear,
            sum_order: SumOrder::default(),
            output: node.output.0,
            input: Codec::plain(Format::F32),
            weight: Codec::plain(Format::F32),
            channels: bias
                .into_iter()
                .map(|bias| ArrayChannel { zero_point: 0, unit: 1.0, bias, int32_bias: 0 })
                .collect(),
        }
    }
}

/// The stored operands of a layer's node.
pub(super) fn kernel_and_bias(node: &Node) -> (&View, Option<&View>) {
    let Operand::Stored(kernel) = &node.operands[1] else { unreachable!("a layer's kernel is stored") };
    (kernel, node.views().nth(1))
}
