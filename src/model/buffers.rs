//! A network's *buffers*, which are the computed tensors that an accelerator writes to memory, and how long each stays
//! there.
//!
//! An accelerator applies batch norm, activation functions and pools on the way out of a layer. So it writes only the
//! input, and what a layer or a *join* reads. A join is a concatenation, or an elementwise operation on two branches.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::network::{Network, Node, ValueId};
use super::op::{Binary, Op, Unary};
use crate::number::Format;

/// The multiply-adds of an inference during which a buffer holds its values, and those of the whole inference.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Liveness {
    live: u64,
    all: u64,
}

impl Liveness {
    pub fn share(self) -> f64 {
        if self.all == 0 { 1.0 } else { self.live as f64 / self.all as f64 }
    }
}

pub struct Buffer {
    /// The value's name. A value inside one of the file's operators has none, and is named after its first reader.
    pub name: String,
    pub liveness: Liveness,
}

fn is_layer(node: &Node) -> bool {
    matches!(node.op, Op::Linear(_) | Op::Product(_))
}

impl Network {
    /// The network's buffers, by their values. Two kinds of network have none. A language model's graph takes a whole
    /// text at once, and so does not tell how long a value stays in memory while the text is written token by token.
    /// An integer state is held here as floats, whose bits are not those of a device.
    pub fn buffers(&self) -> BTreeMap<ValueId, Buffer> {
        if self.decoder.is_some() || self.has_integer_state() {
            return BTreeMap::new();
        }
        // For each value: the multiply-adds that are done when the last layer before it starts, and when the last
        // node that reads it ends. `clock` has those that are done after each node.
        let (mut starts, mut ends, mut clock) = (vec![0; self.values.len()], vec![0; self.values.len()], Vec::new());
        let mut all = 0;
        for node in &self.nodes {
            starts[node.output.0] =
                if is_layer(node) { all } else { node.inputs().map(|it| starts[it.0]).fold(0, u64::max) };
            all += if is_layer(node) { self.work(node) } else { 0 };
            node.inputs().for_each(|input| ends[input.0] = all);
            clock.push(all);
        }
        let inputs = (0..self.values.len()).map(ValueId).filter(|&id| self.value(id).is_input);
        let mut reads = Vec::from_iter(inputs.map(|input| (input, "input", 0)));
        for (node, &end) in
            self.nodes.iter().zip(&clock).zip(self.read_from_memory()).filter_map(|(it, reads)| reads.then_some(it))
        {
            reads.extend(node.inputs().map(|operand| (self.in_memory(operand), node.name.as_str(), end)));
        }
        // A reshape moves no data, so the reshaped form of a buffer is that buffer.
        let written = HashSet::<ValueId>::from_iter(reads.iter().map(|(value, ..)| *value));
        for (value, _, end) in &mut reads {
            let reshaped =
                |value: &ValueId| self.producer(*value).filter(|it| it.op == Op::Reshape).map(Node::first_input);
            *value = std::iter::successors(Some(*value), reshaped)
                .filter(|it| written.contains(it))
                .last()
                .unwrap_or(*value);
            ends[value.0] = ends[value.0].max(*end);
        }
        let (mut buffers, mut unnamed) = (BTreeMap::new(), HashMap::<&str, usize>::new());
        for (id, reader, _) in reads {
            buffers.entry(id).or_insert_with(|| {
                // A buffer that is written and read between two layers is taken to stay for the next one.
                let next = clock.get(clock.partition_point(|&done| done <= starts[id.0])).copied().unwrap_or(all);
                let name = match self.value(id).name.as_str() {
                    "" => format!("{reader}.buffer{}", unnamed.entry(reader).and_modify(|it| *it += 1).or_default()),
                    name => name.into(),
                };
                Buffer { name, liveness: Liveness { live: ends[id.0].max(next) - starts[id.0], all } }
            });
        }
        buffers
    }

    /// Whether a layer reads integers that have no tensor in the file, as inside TFLite's LSTM and SVDF.
    fn has_integer_state(&self) -> bool {
        let mut read = self.nodes.iter().filter(|node| is_layer(node)).flat_map(Node::inputs);
        self.has_fixed_point()
            && read.any(|it| self.is_inside_operator(it) && self.value(self.in_memory(it)).codec.is_none())
    }

    /// Whether `operand` is read from a value that exists only inside one of the file's operators.
    fn is_inside_operator(&self, operand: ValueId) -> bool {
        self.value(self.in_memory(operand)).name.is_empty()
    }

    /// Whether each node is a layer or a join. Operands that come from one layer's output, as in `x * sigmoid(x)` or a
    /// norm that is spelt out, make no join, unless the file itself concatenates them.
    fn read_from_memory(&self) -> Vec<bool> {
        let mut origins = Vec::from_iter(0..self.values.len());
        let reads = |node: &Node| {
            let origin = origins[node.first_input().0];
            let concatenates = matches!(node.op, Op::Concat { .. }) && node.inputs().count() > 1;
            let reads = is_layer(node)
                || concatenates && !node.inputs().all(|input| self.is_inside_operator(input))
                || node.inputs().any(|input| origins[input.0] != origin);
            // An embedding starts a branch. A table with no name only stands for a function, such as an exponential.
            let embeds = matches!(node.op, Op::Lookup(_))
                && node.views().any(|table| !self.tensor(table.tensor).name.is_empty());
            if !reads && !embeds && !self.value(node.output).is_input {
                origins[node.output.0] = origin;
            }
            reads
        };
        self.nodes.iter().map(reads).collect()
    }

    /// The value in memory that `operand` is read from. The steps inside the reader's own operator are passed over, and
    /// so is a dequantisation, since a device stores the integers.
    fn in_memory(&self, operand: ValueId) -> ValueId {
        let step = |value: ValueId| self.producer(value).filter(|node| !is_layer(node) && node.inputs().count() == 1);
        let format = |value: ValueId| self.value(value).codec.as_ref().map(|codec| codec.format);
        let is_quantised = |value: ValueId| matches!(format(value), Some(Format::Levels { .. }));
        let inside_operator = |&value: &ValueId| {
            let is_step = self.value(value).name.is_empty() && (format(value).is_none() || is_quantised(value));
            step(value).filter(|node| is_step && !matches!(node.op, Op::Lookup(_))).map(Node::first_input)
        };
        let own = std::iter::successors(Some(operand), inside_operator).last().unwrap_or(operand);
        let only_converts = |node: &&Node| match node.op {
            Op::Reshape | Op::Gather { .. } | Op::Unary(Unary::Guard(_)) => true,
            Op::Binary(Binary::Mul | Binary::Add) => node.views().all(|by| self.tensor(by.tensor).name.is_empty()),
            _ => false,
        };
        let mut earlier = std::iter::successors(Some(own), |&it| step(it).filter(only_converts).map(Node::first_input));
        earlier.find(|&value| is_quantised(value) && !self.value(value).name.is_empty()).unwrap_or(own)
    }
}
