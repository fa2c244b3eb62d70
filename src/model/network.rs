//! A neural network as an unfused graph for one input at a time.

use super::head::Head;
use super::op::Op;
use super::tensor::{Tensor, TensorId, View};
use crate::number::{Codec, Format};

/// A position in [`Network::values`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// A computed tensor: the network's input, or one node's output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// Empty for a step inside one of the file's operators, which users cannot address.
    pub name: String,
    /// Row-major, with a batch axis of 1 where the file has one.
    pub shape: Vec<usize>,
    /// Whether this is the output of a layer that has weights, bias included: what `--target activation` hits.
    pub layer_output: bool,
    /// The position of the node that makes it. The input has none.
    pub(super) maker: Option<usize>,
}

impl Value {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

/// What a node reads.
#[derive(Clone, Debug, PartialEq)]
pub enum Operand {
    Value(ValueId),
    Stored(View),
}

/// One operation. [`Op`] says what its operands are.
#[derive(Clone, Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub op: Op,
    pub operands: Vec<Operand>,
    pub output: ValueId,
}

impl Node {
    /// The computed operands, in order.
    pub fn inputs(&self) -> impl Iterator<Item = ValueId> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Value(value) => Some(*value),
            Operand::Stored(_) => None,
        })
    }

    /// The stored operands, in order.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Value(_) => None,
            Operand::Stored(view) => Some(view),
        })
    }
}

/// A graph in which every node has a computed operand, comes after the nodes that it reads, and leads to an output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub tensors: Vec<Tensor>,
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    /// The value that the data is fed to. No node makes it.
    pub input: ValueId,
    /// What is compared with golden. A classifier's final softmax is left out, so these are its scores.
    pub outputs: Vec<ValueId>,
    /// Whether the file ends in a softmax that was left out.
    pub ends_in_softmax: bool,
    /// How boxes are read from the outputs. Empty unless the network is a detector.
    pub heads: Vec<Head>,
}

impl Network {
    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }

    pub fn value(&self, id: ValueId) -> &Value {
        &self.values[id.0]
    }

    pub fn shape<'a>(&'a self, operand: &'a Operand) -> &'a [usize] {
        match operand {
            Operand::Value(value) => &self.value(*value).shape,
            Operand::Stored(view) => &view.shape,
        }
    }

    /// The node that makes `value`; none for the input.
    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.value(value).maker.map(|position| &self.nodes[position])
    }

    /// Appends a node, and gives its output, which has `shape` and no name. Nothing is checked.
    pub fn push(&mut self, name: &str, op: Op, operands: Vec<Operand>, shape: Vec<usize>) -> ValueId {
        let output = ValueId(self.values.len());
        self.values.push(Value { shape, maker: Some(self.nodes.len()), ..Value::default() });
        self.nodes.push(Node { name: name.to_owned(), op, operands, output });
        output
    }

    /// How `value` is stored, and so which bits a fault in it meets.
    pub fn codec(&self, value: ValueId) -> &Codec {
        static F32: Codec = Codec::plain(Format::F32);
        match self.producer(value) {
            Some(Node { op: Op::Store(codec), .. }) => codec,
            _ => &F32,
        }
    }

    /// Where each output lies among all of them, joined in order.
    pub fn output_ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let lengths = self.outputs.iter().map(|&output| self.value(output).elements());
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
    }

    pub fn split_outputs<'a>(&self, joined: &'a [f32]) -> Vec<&'a [f32]> {
        self.output_ranges().map(|range| &joined[range]).collect()
    }

    /// The multiply-adds that `node` takes for one input; one for each element read where it has none.
    pub fn work(&self, node: &Node) -> u64 {
        let outputs = self.value(node.output).elements();
        let per_output = match &node.op {
            Op::Linear(linear) => linear.depth(),
            Op::Pool(pool) => pool.window.taps(),
            _ => 1,
        };
        outputs as u64 * per_output as u64
    }
}
