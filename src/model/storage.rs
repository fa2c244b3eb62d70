//! Stores a network's weights and activations in other number formats.

use std::collections::HashMap;
use std::mem::take;

use super::network::{Network, Node, Operand, ValueId};
use super::op::Op;
use super::tensor::{Role, TensorId};
use crate::number::{Codec, Format, largest_magnitude};

impl Network {
    /// Encodes every kernel in `format`, and returns how many of their values saturated.
    pub fn store_weights(&mut self, format: Format) -> u64 {
        let mut saturated = 0;
        for id in (0..self.tensors.len()).map(TensorId) {
            let tensor = self.tensor(id);
            if tensor.role != Role::Weight || tensor.codec.format == format {
                continue;
            }
            let values = tensor.values();
            let codec = match format {
                Format::Int8Channel => codec_by_channel(&values, &self.output_channels(id)),
                _ => Codec::spanning(format, largest_magnitude(&values)),
            };
            let tensor = &mut self.tensors[id.0];
            for (index, (word, value)) in tensor.words.iter_mut().zip(values).enumerate() {
                saturated += u64::from(codec.saturates(index, value));
                *word = codec.encode(index, value);
            }
            tensor.codec = codec;
        }
        saturated
    }

    /// The output channel that each element of a kernel feeds, counting on through the layers that read other parts
    /// of it. Where layers share an element the first decides, and what none reads is channel 0.
    fn output_channels(&self, kernel: TensorId) -> Vec<u32> {
        let mut channels = vec![0; self.tensor(kernel).words.len()];
        let mut next = 1;
        for node in &self.nodes {
            let (Op::Linear(linear), Some(view)) = (&node.op, node.views().next()) else { continue };
            if view.tensor != kernel {
                continue;
            }
            for position in 0..view.elements() {
                let index = view.order.as_ref().map_or(position, |order| order[position] as usize);
                if channels[index] == 0 {
                    channels[index] = next + (position / linear.depth()) as u32;
                }
            }
            next += linear.outputs as u32;
        }
        channels
    }

    /// The input and the layers' outputs: what an activation format applies to.
    pub fn storable_values(&self) -> Vec<ValueId> {
        let layers = self.nodes.iter().map(|node| node.output).filter(|&value| self.value(value).layer_output);
        std::iter::once(self.input).chain(layers).collect()
    }

    /// Rounds each of the values through its codec. The rounded value is a new one, which takes over the old one's
    /// name and readers. All other ids stay valid.
    pub fn store_activations(&mut self, codecs: impl IntoIterator<Item = (ValueId, Codec)>) {
        let mut codecs: HashMap<ValueId, Codec> = codecs.into_iter().collect();
        let mut now: Vec<ValueId> = (0..self.values.len()).map(ValueId).collect();
        let nodes = take(&mut self.nodes);
        now[self.input.0] = self.rounded(self.input, codecs.remove(&self.input));
        for mut node in nodes {
            for operand in &mut node.operands {
                if let Operand::Value(value) = operand {
                    *value = now[value.0];
                }
            }
            let raw = node.output;
            self.values[raw.0].maker = Some(self.nodes.len());
            self.nodes.push(node);
            now[raw.0] = self.rounded(raw, codecs.remove(&raw));
        }
        self.outputs.iter_mut().for_each(|output| *output = now[output.0]);
    }

    /// Appends the node that rounds `raw` through `codec`, if there is one, and gives the value to read from now on.
    fn rounded(&mut self, raw: ValueId, codec: Option<Codec>) -> ValueId {
        let Some(codec) = codec else { return raw };
        let value = &mut self.values[raw.0];
        let (name, layer_output, shape) = (take(&mut value.name), take(&mut value.layer_output), value.shape.clone());
        let stored = self.push(&name, Op::Store(codec), vec![raw.into()], shape);
        (self.values[stored.0].name, self.values[stored.0].layer_output) = (name, layer_output);
        stored
    }

    /// The input as the layers see it, after any rounding: what `--target input` hits.
    pub fn fed_input(&self) -> ValueId {
        let rounds_input = |node: &&Node| matches!(node.op, Op::Store(_)) && node.inputs().eq([self.input]);
        self.nodes.iter().find(rounds_input).map_or(self.input, |node| node.output)
    }
}

fn codec_by_channel(values: &[f32], channels: &[u32]) -> Codec {
    let mut largest = vec![0.0_f32; channels.iter().max().map_or(0, |&last| last as usize + 1)];
    for (value, &channel) in values.iter().zip(channels) {
        largest[channel as usize] = largest[channel as usize].max(value.abs());
    }
    // When the channels are one of the file's axes they come in runs that repeat. Otherwise each element gets a step.
    let run = channels.iter().take_while(|&&channel| channel == channels[0]).count();
    let period = run + channels[run..].iter().take_while(|&&channel| channel != channels[0]).count();
    let regular = channels.iter().enumerate().all(|(index, &channel)| channel == channels[index % period / run * run]);
    let (run, period) = if regular && period % run == 0 { (run, period) } else { (1, channels.len()) };
    let steps = channels[..period].iter().step_by(run).map(|&channel| largest[channel as usize] / 127.0).collect();
    Codec { format: Format::Int8Channel, steps, run }
}
