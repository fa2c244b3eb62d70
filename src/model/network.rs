//! A neural network as an unfused graph for one input at a time.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::decoder::Decoder;
use super::head::Head;
use super::input::Input;
use super::op::{Batch, Binary, Op, Unary};
use super::readout::Readout;
use super::systolic::SystolicArray;
use super::tensor::{Tensor, TensorId, View};
use super::transposition::Transposition;
use crate::number::{Codec, Format, Meaning};

/// A position in [`Network::values`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(pub usize);

/// A computed tensor: the network's input, or one node's output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Value {
    /// The name by which users address the value. It is empty for a step inside one of the file's operators.
    pub name: String,
    /// The row-major shape, with a batch axis of 1 where the file has one.
    pub shape: Vec<usize>,
    /// Whether `--target activation` hits the value: a layer's output, bias included, or what a quantised model stores.
    pub layer_output: bool,
    /// Whether `--target kv-cache` hits the value: a language model's keys or values, as later positions read them.
    pub in_cache: bool,
    /// Whether `--target input` hits the value: an input as the layers see it, after any rounding.
    pub is_input: bool,
    /// The value's transposed layout, if it is not held in the file's order. Only the copy of the network that plans
    /// are made from has such values.
    pub transposition: Option<Transposition>,
    /// The position among the layers of the network's systolic array of the layer that computes the value, if one does.
    pub array_layer: Option<usize>,
    /// The value's shape and order in the model's file, if an importer holds it otherwise.
    pub in_file: Option<FileLayout>,
    /// The function of which the value is the integer form, if it ends the network.
    pub(super) imitation: Option<Imitation>,
    /// How the value is stored, if not as f32.
    pub(super) codec: Option<Codec>,
    /// The 16-bit float in which the file computes the value, if it does. The value is rounded to it only if the
    /// activation format says so.
    pub(super) half: Option<Format>,
    /// The position of the node that computes the value. The network's input has none.
    pub(super) maker: Option<usize>,
}

/// How a model's file lays out a value that the network holds channel by channel.
#[derive(Clone, Debug, PartialEq)]
pub struct FileLayout {
    pub shape: Vec<usize>,
    pub transposition: Transposition,
}

/// A function that a quantised model computes by tables and fixed point. Its first steps quantise its real scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Imitation {
    Sigmoid,
    Tanh,
    /// A softmax along the last axis.
    Softmax,
}

impl Value {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }

    /// The position in memory of the element that faults and users know as `index`.
    pub fn position(&self, index: u32) -> u32 {
        let transpositions =
            self.in_file.as_ref().map(|layout| layout.transposition).into_iter().chain(self.transposition);
        transpositions.fold(index as usize, |index, transposition| transposition.position(index)) as u32
    }

    /// Whether the elements may be held in another order than users know.
    pub fn is_reordered(&self) -> bool {
        self.in_file.is_some() || self.transposition.is_some()
    }

    /// The elements that are `held`, in the order that users know.
    pub fn upright<'a>(&self, held: &'a [f32]) -> Cow<'a, [f32]> {
        let in_order = || (0..held.len() as u32).map(|index| held[self.position(index) as usize]).collect();
        if self.is_reordered() { Cow::Owned(in_order()) } else { Cow::Borrowed(held) }
    }

    /// The shape that users know.
    pub fn shown_shape(&self) -> &[usize] {
        self.in_file.as_ref().map_or(&self.shape, |layout| &layout.shape)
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

    pub fn first_input(&self) -> ValueId {
        self.inputs().next().expect("every node has a computed operand")
    }

    /// The stored operands, in order.
    pub fn views(&self) -> impl Iterator<Item = &View> {
        self.operands.iter().filter_map(|operand| match operand {
            Operand::Value(_) => None,
            Operand::Stored(view) => Some(view),
        })
    }
}

/// How a network's outputs were changed from the file's, so that the engines see plain scores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ending {
    #[default]
    AsInFile,
    /// A final softmax was left out.
    Softmax,
    /// Each score `z`, taken before any final sigmoid, became the two scores `(0, z)`.
    OneScore,
    /// Probabilities were replaced by their logarithms, so that a softmax gives them back.
    Probabilities,
}

/// How a segmentation's output holds a score for each class and pixel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pixels {
    /// The number of rows and columns of pixels.
    pub size: [usize; 2],
    pub classes: usize,
    pub classes_last: bool,
}

impl Pixels {
    pub fn count(&self) -> usize {
        self.size[0] * self.size[1]
    }

    /// How far apart the scores of neighbouring pixels lie, and those of neighbouring classes.
    pub fn strides(&self) -> [usize; 2] {
        if self.classes_last { [self.classes, 1] } else { [1, self.count()] }
    }

    /// The most pixels that may change class, if `share` of them may.
    pub fn tolerated(&self, share: f32) -> usize {
        // As an f32, 1% is a little less than one in a hundred.
        (f64::from(share.next_up()) * self.count() as f64) as usize
    }
}

/// A graph in which every node has a computed operand, comes after the nodes that it reads, and leads to an output.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Network {
    pub tensors: Vec<Tensor>,
    /// The number of bits in the file's constants that were folded into operations at load, such as an activation's
    /// scale or the bounds of a clip. No fault can hit them.
    pub folded_bits: u64,
    /// The real numbers behind the integers of the file's quantised tensors and activations, by name. Their own codecs
    /// may lack the scale, since layers compute on the integers.
    pub meanings: BTreeMap<String, Meaning>,
    pub values: Vec<Value>,
    pub nodes: Vec<Node>,
    /// The value that the data is fed to, which holds all of `inputs` concatenated. No node computes it.
    pub input: ValueId,
    pub inputs: Vec<Input>,
    /// The values that are compared with golden. A classifier's final softmax is left out, so these are its scores.
    pub outputs: Vec<ValueId>,
    /// How `outputs` differ from the file's outputs.
    pub ending: Ending,
    /// The file's outputs that no input or fault can change, each with the number of `outputs` that come before it.
    pub constant_outputs: Vec<(usize, Vec<f32>)>,
    /// The outputs that are shown as the file's integers: the position, the scale and the zero point of each.
    pub integer_outputs: Vec<(usize, f32, i32)>,
    /// How boxes are read from the outputs. Empty unless the network is a detector.
    pub heads: Vec<Head>,
    /// The layout of the pixels' scores, once the network has been prepared for segmentation.
    pub pixels: Option<Pixels>,
    pub readout: Readout,
    /// The systolic array that the layers run on, if faults can be in one.
    pub array: Option<SystolicArray>,
    /// The sizes of the texts, if the network is a language model.
    pub decoder: Option<Decoder>,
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

    pub fn shapes<'a>(&'a self, operands: &'a [Operand]) -> Vec<&'a [usize]> {
        operands.iter().map(|operand| self.shape(operand)).collect()
    }

    /// The node that makes `value`. The network's input has none.
    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.value(value).maker.map(|position| &self.nodes[position])
    }

    /// Appends a node, and returns its output, which has `shape` and no name. Nothing is checked.
    pub fn push(&mut self, name: &str, op: Op, operands: Vec<Operand>, shape: Vec<usize>) -> ValueId {
        let output = ValueId(self.values.len());
        let codec = if let Op::Store(codec) = &op { Some(codec.clone()) } else { None };
        self.values.push(Value { shape, codec, maker: Some(self.nodes.len()), ..Value::default() });
        self.nodes.push(Node { name: name.to_owned(), op, operands, output });
        output
    }

    /// How `value` is stored, and so which bits a fault in it can hit.
    pub fn codec(&self, value: ValueId) -> &Codec {
        static F32: Codec = Codec::plain(Format::F32);
        self.value(value).codec.as_ref().unwrap_or(&F32)
    }

    /// The earlier value that `value` is a copy of, found by going back through reshapes, quantisation and
    /// dequantisation.
    pub(super) fn before_storage(&self, mut value: ValueId) -> ValueId {
        while let Some(node) = self.producer(value) {
            let dequantises = matches!(node.op, Op::Binary(Binary::Mul | Binary::Add))
                && node.views().any(|by| self.tensor(by.tensor).name.is_empty() && by.elements() == 1)
                && self.value(node.first_input()).codec.is_some();
            let requantises = matches!(node.op, Op::Requantise(_)) && self.value(node.first_input()).codec.is_some();
            if !dequantises
                && !requantises
                && !matches!(node.op, Op::Reshape | Op::Store(_) | Op::Unary(Unary::Quantise { .. }))
            {
                break;
            }
            value = node.first_input();
        }
        value
    }

    /// The range of each output within all outputs concatenated.
    pub fn output_ranges(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let lengths = self.outputs.iter().map(|&output| self.value(output).elements());
        lengths.scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end))
    }

    pub fn split_outputs<'a>(&self, joined: &'a [f32]) -> Vec<&'a [f32]> {
        self.output_ranges().map(|range| &joined[range]).collect()
    }

    /// The multiply-adds that `node` takes for one input. A node without any counts one for each element that it reads.
    pub fn work(&self, node: &Node) -> u64 {
        self.value(node.output).elements() as u64 * node.op.definition(|op| op.cost()) as u64
    }

    /// The output of `node` for several `inputs`, as the reference engine computes it. `data` has each operand's
    /// elements, as in [`Batch::data`].
    pub fn reference_output(&self, node: &Node, data: &[&[f32]], inputs: usize) -> Vec<f32> {
        let (shapes, output) = (self.shapes(&node.operands), &self.value(node.output).shape);
        node.op.definition(|op| op.evaluate(&Batch { inputs, data, shapes: &shapes, output }))
    }
}
