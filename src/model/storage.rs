//! Stores a network's weights and activations in other number formats, and guards its activations.

use std::collections::HashMap;
use std::mem::take;

use super::guard::Guard;
use super::network::{Network, Node, Operand, Value, ValueId};
use super::op::{Binary, Op, Unary};
use super::tensor::{Formula, Role, Tensor, TensorId, View};
use crate::number::{Codec, Format, Groups, PackedWords, largest_magnitude};

impl Network {
    /// The name of a kernel that the file has quantised, if there is one.
    pub fn quantised_kernel(&self) -> Option<&str> {
        let kernel = self.tensors.iter().find(|tensor| tensor.role == Role::Weight && tensor.is_quantised());
        kernel.map(|kernel| kernel.name.as_str())
    }

    /// The name of an activation that the file quantises, if there is one.
    pub fn quantised_activation(&self) -> Option<&str> {
        let activation = self.values.iter().find(|value| value.layer_output && value.codec.is_some());
        activation.map(|activation| activation.name.as_str())
    }

    /// Whether any activation is held in fewer bits than an f32 has.
    pub fn rounds_activations(&self) -> bool {
        self.values.iter().any(|value| value.codec.is_some() && !value.is_input)
    }

    /// Encodes every kernel in `format`, and returns how many of their values saturated.
    pub fn store_weights(&mut self, format: Format) -> u64 {
        let mut saturated = 0;
        for id in (0..self.tensors.len()).map(TensorId) {
            let tensor = self.tensor(id);
            if tensor.role != Role::Weight || tensor.codec.format == format {
                continue;
            }
            let (values, cast_to) = (tensor.uncast_values(), tensor.codec.cast_to);
            let codec = match format {
                Format::Grouped { size, .. } => self.codec_by_group(id, format, size.into(), &values),
                _ if format.is_per_channel() => codec_by_channel(format, &values, &self.scale_groups(id, usize::MAX)),
                _ => Codec::spanning(format, largest_magnitude(&values)),
            };
            let tensor = &mut self.tensors[id.0];
            let words = values.into_iter().enumerate().map(|(index, value)| {
                saturated += u64::from(codec.saturates(index, value));
                codec.encode(index, value)
            });
            tensor.words = PackedWords::new(format, words);
            tensor.codec = Codec { cast_to, ..codec };
            // A pruned kernel is stored with its zeros in place of its mask.
            tensor.formula.take_if(|formula| matches!(formula, Formula::Dequantised { .. }));
            self.renew_casts_of(id);
            self.renew_weight_norms_of(id);
        }
        saturated
    }

    /// Replaces the stored words of the tensor `source`, and renews the tensors that are derived from them. `source`
    /// must hold no scales or zero points.
    pub fn replace_words(&mut self, source: TensorId, words: &PackedWords) {
        self.tensors[source.0].words = words.clone();
        for id in 0..self.tensors.len() {
            let tensor = &self.tensors[id];
            self.tensors[id].words = match &tensor.formula {
                Some(Formula::Dequantised { levels: of, .. } | Formula::Cast { of }) if *of == source => words.clone(),
                Some(formula @ Formula::Remainder { of }) if of.tensor == source => {
                    let values = self.evaluate(tensor, formula, &|_| Vec::new()).into_iter().enumerate();
                    PackedWords::new(tensor.codec.format, values.map(|(at, value)| tensor.codec.encode(at, value)))
                }
                _ => continue,
            };
        }
        self.renew_weight_norms_of(source);
    }

    /// Updates the casts of the tensor `source` to the words and the format that it now has.
    fn renew_casts_of(&mut self, source: TensorId) {
        for id in 0..self.tensors.len() {
            if self.tensors[id].formula == Some(Formula::Cast { of: source }) {
                let Tensor { codec, words, .. } = self.tensor(source).clone();
                let cast = &mut self.tensors[id];
                (cast.codec, cast.words) = (Codec { cast_to: cast.codec.cast_to, ..codec }, words);
            }
        }
    }

    /// Whether `tensor` is the weight norm of the directions in `source`.
    fn is_weight_norm_of(&self, tensor: TensorId, source: TensorId) -> bool {
        matches!(self.tensor(tensor).formula, Some(Formula::WeightNorm { directions, .. }) if directions == source)
    }

    /// Updates the weight norms of the tensor `source` to the values that it now has.
    fn renew_weight_norms_of(&mut self, source: TensorId) {
        for id in (0..self.tensors.len()).map(TensorId) {
            let tensor = self.tensor(id);
            if let Some(formula) = tensor.formula.as_ref().filter(|_| self.is_weight_norm_of(id, source)) {
                let values = self.evaluate(tensor, formula, &|_| Vec::new());
                self.tensors[id.0].words = PackedWords::new(Format::F32, values.into_iter().map(f32::to_bits));
            }
        }
    }

    /// The codec with a scale for each `size` weights of a kernel's output channel.
    fn codec_by_group(&self, kernel: TensorId, format: Format, size: usize, values: &[f32]) -> Codec {
        let reads_kernel = |node: &&Node| node.views().next().is_some_and(|view| view.tensor == kernel);
        let mut views = self.nodes.iter().filter(reads_kernel).filter_map(|node| node.views().next());
        let along = |view: &View| {
            let (outputs, length) = (view.shape[0], view.elements() / view.shape[0]);
            let stride = match view.order.as_ref().map(|order| order.matrix_strides(length)) {
                None => 1,
                Some(Some([0, 1, stride])) if stride == outputs => stride,
                Some(_) => return None,
            };
            (view.elements() == values.len()).then_some(Groups { length, stride, size })
        };
        match views.next().and_then(along) {
            Some(groups) => Codec::in_groups(format, values, groups),
            None => codec_by_channel(format, values, &self.scale_groups(kernel, size)),
        }
    }

    /// The output channel, or embedding row, of each element of a kernel, numbered as by [`Self::scale_groups`].
    pub fn output_channels(&self, kernel: TensorId) -> Vec<u32> {
        self.scale_groups(kernel, usize::MAX)
    }

    /// The group of each element of a kernel, where each output channel or embedding row is cut into groups of `size`.
    /// The numbering starts at 1 and continues through all layers that read parts of the kernel. Where layers share an
    /// element the first decides, and an unread element is in group 0.
    fn scale_groups(&self, kernel: TensorId, size: usize) -> Vec<u32> {
        let mut channels = vec![0; self.tensor(kernel).words.len()];
        let mut next = 1;
        for node in &self.nodes {
            let (Op::Linear(_) | Op::Lookup(_), Some(view)) = (&node.op, node.views().next()) else { continue };
            if view.tensor != kernel && !self.is_weight_norm_of(view.tensor, kernel) {
                continue;
            }
            let depth = view.elements() / view.shape[0];
            for position in 0..view.elements() {
                let index = view.index(position);
                if channels[index] == 0 {
                    channels[index] = next + (position / depth * depth.div_ceil(size) + position % depth / size) as u32;
                }
            }
            next += (view.shape[0] * depth.div_ceil(size)) as u32;
        }
        channels
    }

    /// The inputs, the layers' outputs and the cache that are floats, which an activation format applies to.
    pub fn storable_values(&self) -> Vec<ValueId> {
        let storable =
            |value: &Value| (value.is_input || value.layer_output || value.in_cache) && value.codec.is_none();
        (0..self.values.len()).map(ValueId).filter(|&value| storable(self.value(value))).collect()
    }

    /// The type of float in which the file computes `value`. An input that is only cast has the type that it is cast
    /// to.
    fn float_type(&self, value: ValueId) -> Format {
        let cast_at_once = || {
            let readers = self.nodes.iter().filter(|node| node.inputs().any(|input| input == value));
            let types =
                readers.map(|reader| self.value(reader.output).half.filter(|_| matches!(reader.op, Op::Store(_))));
            types.reduce(|a, b| a.filter(|_| a == b)).flatten()
        };
        let Value { half, is_input, .. } = *self.value(value);
        half.or_else(|| is_input.then(cast_at_once).flatten()).unwrap_or(Format::F32)
    }

    /// The one activation format that stores all [`Self::storable_values`] as the file does, if there is one.
    pub fn common_float_type(&self) -> Option<Format> {
        let mut types = self.storable_values().into_iter().map(|value| self.float_type(value));
        let first = types.next().unwrap_or(Format::F32);
        let fits = first == Format::F32 || self.quantised_activation().is_none();
        (fits && types.all(|other| other == first)).then_some(first)
    }

    /// Rounds those of `values` that the file computes in f16 or bf16 to that type.
    pub fn store_as_in_file(&mut self, values: Vec<ValueId>) {
        let codecs = values.into_iter().map(|value| (value, Codec::plain(self.float_type(value))));
        self.store_activations(Vec::from_iter(codecs.filter(|(_, codec)| codec.format.is_half())));
    }

    /// Rounds each of the values through its codec. The rounded value is a new one, which takes over the old one's
    /// name and readers. All other ids stay valid.
    pub fn store_activations(&mut self, codecs: impl IntoIterator<Item = (ValueId, Codec)>) {
        let mut codecs: HashMap<ValueId, Codec> = codecs.into_iter().collect();
        self.insert_after_values(|network, value| network.rounded(value, codecs.remove(&value)));
    }

    /// Puts a range guard after each of the values. The values keep their names, so a fault in one happens before its
    /// guard.
    pub fn guard_activations(&mut self, guards: impl IntoIterator<Item = (ValueId, Guard)>) {
        let guards: HashMap<ValueId, Guard> = guards.into_iter().collect();
        let (has_fixed_point, reached) = (self.has_fixed_point(), self.reached());
        self.insert_after_values(|network, value| {
            let Some(mut guard) = guards.get(&value).copied() else { return value };
            if has_fixed_point && network.value(value).codec.is_some() {
                (guard.low, guard.high) = (guard.low.ceil(), guard.high.floor());
            }
            let Value { name, shape, .. } = network.value(value).clone();
            let mut checked = value;
            if let Some(reached) = reached.filter(|_| guard.alarms) {
                // A language model's padding must raise no alarm, so the guard sees zeros there.
                checked =
                    network.push(&name, Op::Binary(Binary::Keep), vec![value.into(), reached.into()], shape.clone());
                (guard.low, guard.high) = (guard.low.min(0.0), guard.high.max(0.0));
            }
            network.push(&name, Op::Unary(Unary::Guard(guard)), vec![checked.into()], shape)
        });
    }

    /// Whether the network computes in fixed point, so that its quantised activations must stay whole numbers.
    pub fn has_fixed_point(&self) -> bool {
        self.nodes.iter().any(|node| matches!(node.op, Op::Requantise(_) | Op::Binary(Binary::Fixed(_))))
    }

    /// Whether any guard can raise an alarm.
    pub fn checks_ranges(&self) -> bool {
        self.nodes.iter().any(|node| node.op.range_check().is_some())
    }

    /// Lets `insert` append nodes right after each value is computed. `insert` returns the value that later nodes read
    /// in its place.
    fn insert_after_values(&mut self, mut insert: impl FnMut(&mut Self, ValueId) -> ValueId) {
        let mut now: Vec<ValueId> = (0..self.values.len()).map(ValueId).collect();
        let nodes = take(&mut self.nodes);
        let input = self.input;
        now[input.0] = insert(self, input);
        for mut node in nodes {
            for operand in &mut node.operands {
                if let Operand::Value(value) = operand {
                    *value = now[value.0];
                }
            }
            let raw = node.output;
            self.values[raw.0].maker = Some(self.nodes.len());
            self.nodes.push(node);
            now[raw.0] = insert(self, raw);
        }
        self.outputs.iter_mut().for_each(|output| *output = now[output.0]);
    }

    /// Appends the node that rounds `raw` through `codec`, if there is one, and returns the value that later nodes
    /// should read.
    fn rounded(&mut self, raw: ValueId, codec: Option<Codec>) -> ValueId {
        let Some(codec) = codec else { return raw };
        let value = &mut self.values[raw.0];
        let (name, shape) = (take(&mut value.name), value.shape.clone());
        let targets = (take(&mut value.layer_output), take(&mut value.is_input), value.in_file.clone());
        let in_cache = take(&mut value.in_cache);
        let stored = self.push(&name, Op::Store(codec), vec![raw.into()], shape);
        let value = &mut self.values[stored.0];
        value.in_cache = in_cache;
        (value.name, (value.layer_output, value.is_input, value.in_file)) = (name, targets);
        stored
    }

    /// The first value that `--target input` hits.
    #[cfg(test)]
    pub fn fed_input(&self) -> ValueId {
        ValueId(self.values.iter().position(|value| value.is_input).unwrap_or(0))
    }
}

fn codec_by_channel(format: Format, values: &[f32], channels: &[u32]) -> Codec {
    let mut largest = vec![0.0_f32; channels.iter().max().map_or(0, |&last| last as usize + 1)];
    for (value, &channel) in values.iter().zip(channels) {
        largest[channel as usize] = largest[channel as usize].max(value.abs());
    }
    // If the channels are one axis of the stored tensor, consecutive elements share a scale in runs that repeat.
    // Otherwise each element gets its own scale.
    let run = channels.iter().take_while(|&&channel| channel == channels[0]).count();
    let period = run + channels[run..].iter().take_while(|&&channel| channel != channels[0]).count();
    let regular = channels.iter().enumerate().all(|(index, &channel)| channel == channels[index % period / run * run]);
    let (run, period) = if regular && period % run == 0 { (run, period) } else { (1, channels.len()) };
    Codec::spanning_each(format, channels[..period].iter().step_by(run).map(|&channel| largest[channel as usize]), run)
}
