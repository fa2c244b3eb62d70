//! Makes a [`Network`] one operator at a time, inferring and checking every shape.
//!
//! Each method lowers its operator to the few in [`Op`] and returns the result's value. [`Builder::finish`] renumbers
//! the values and tensors, so look them up in the finished network by name.

mod copies;
mod decoder;
mod finish;
mod images;
mod integers;
mod layers;
mod levels;
mod moves;
mod pools;
mod products;
mod roles;
mod slide;

use std::collections::{HashMap, HashSet};

pub use integers::Table;
pub use slide::Slide;

use super::input::Input;
use super::layout::SharedTables;
use super::network::{Network, Operand, Value, ValueId};
use super::op::{Binary, Op, Unary};
use super::shape;
use super::tensor::{Role, Tensor, TensorId, View};
use crate::error::Built;
use crate::limits::{NETWORK_ELEMENTS, OPERATIONS};
use crate::memory;
use crate::number::{Codec, Format, PackedWords};

/// About the memory that one node and its value take, with the spare room in their lists.
const NODE_BYTES: usize = 1024;

/// A network that is being built.
#[derive(Default)]
pub struct Builder {
    network: Network,
    /// The value of each of the inputs.
    fed: Vec<ValueId>,
    /// The tensors that the file does not store, which therefore keep [`Role::Constant`] whatever reads them.
    made_up: HashSet<TensorId>,
    /// For each softmax over a whole value, a map from its result to its input scores.
    softmaxes: HashMap<ValueId, ValueId>,
    /// The name for the nodes that are added next.
    scope: String,
    /// The elements of all values so far.
    elements: usize,
    tables: SharedTables,
    /// The result of [`Self::zero`], once it is made.
    zero: Option<ValueId>,
}

impl Builder {
    /// Starts a network whose input is called `name`. `shape` includes the batch axis of 1.
    pub fn new(name: &str, shape: &[usize]) -> Built<Self> {
        Self::with_inputs(vec![Input::floats(name, shape)])
    }

    /// Starts a network with one or several inputs.
    pub fn with_inputs(inputs: Vec<Input>) -> Built<Self> {
        let mut builder = Self::default();
        let sizes: Vec<usize> = inputs.iter().map(|input| shape::elements(&input.shape)).collect::<Built<_>>()?;
        let joined = if let [only] = &inputs[..] { only.shape.clone() } else { vec![1, sizes.iter().sum()] };
        builder.admit(&joined)?;
        builder.network.values.push(Value { shape: joined, ..Value::default() });
        let mut end = 0;
        for (input, size) in inputs.iter().zip(sizes) {
            end += size;
            let mut value = builder.network.input;
            if inputs.len() > 1 {
                builder.scope(&input.name);
                let part = Op::Gather { sources: (end - size..end).map(|at| at as u32).collect(), fill: 0.0 };
                value = builder.push(part, vec![value.into()], input.shape.clone())?;
            }
            builder.name(value, &input.name);
            builder.network.values[value.0].is_input = true;
            builder.fed.push(value);
        }
        builder.network.inputs = inputs;
        Ok(builder)
    }

    /// The first input.
    pub fn input(&self) -> ValueId {
        self.fed[0]
    }

    pub fn inputs(&self) -> &[ValueId] {
        &self.fed
    }

    pub fn shape(&self, value: ValueId) -> &[usize] {
        &self.network.value(value).shape
    }

    /// The network built so far, including nodes that will lead to no output.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Lets users address `value` as `name`.
    pub fn name(&mut self, value: ValueId, name: &str) {
        name.clone_into(&mut self.network.values[value.0].name);
    }

    pub fn name_if_unnamed(&mut self, value: ValueId, name: &str) {
        if self.network.value(value).name.is_empty() {
            self.name(value, name);
        }
    }

    /// Gives the nodes that follow the name `name`.
    pub fn scope(&mut self, name: &str) {
        name.clone_into(&mut self.scope);
    }

    /// Stores `values`, one for each element of `shape`, as f32. The tensor's role follows from what reads it.
    pub fn tensor(&mut self, name: &str, shape: &[usize], values: &[f32]) -> View {
        self.words(name, shape, Format::F32, PackedWords::new(Format::F32, values.iter().map(|value| value.to_bits())))
    }

    /// Like [`Self::tensor`], for words that are already in a format that needs no scales.
    pub fn words(&mut self, name: &str, shape: &[usize], format: Format, words: PackedWords) -> View {
        assert_eq!(words.len(), shape.iter().product::<usize>(), "tensor {name} does not fill its shape");
        let (name, codec) = (name.to_owned(), Codec::plain(format));
        self.network.tensors.push(Tensor {
            name,
            role: Role::Constant,
            shape: shape.to_vec(),
            codec,
            words,
            formula: None,
        });
        View { tensor: TensorId(self.network.tensors.len() - 1), shape: shape.to_vec(), order: None }
    }

    /// A tensor of numbers that the graph needs but the file does not store, so that no fault hits them.
    pub fn constant(&mut self, shape: &[usize], values: &[f32]) -> View {
        let view = self.tensor("", shape, values);
        self.made_up.insert(view.tensor);
        view
    }

    /// Gives a tensor its role, unless it has one already. The role `Weight` replaces any other.
    pub fn claim(&mut self, view: &View, role: Role) {
        let tensor = &mut self.network.tensors[view.tensor.0];
        if !self.made_up.contains(&view.tensor) && (tensor.role == Role::Constant || role == Role::Weight) {
            tensor.role = role;
        }
    }

    pub fn unary(&mut self, function: Unary, x: ValueId) -> Built<ValueId> {
        self.apply(Op::Unary(function), vec![x.into()])
    }

    /// Applies `function` to two operands. Each is a computed value or a stored view, and at least one must be
    /// computed.
    pub fn binary(&mut self, function: Binary, a: impl Into<Operand>, b: impl Into<Operand>) -> Built<ValueId> {
        self.apply(Op::Binary(function), vec![a.into(), b.into()])
    }

    /// Applies `function` to `x` and the number `by`.
    pub fn with_scalar(&mut self, function: Binary, x: ValueId, by: f32) -> Built<ValueId> {
        let by = self.constant(&[], &[by]);
        self.binary(function, x, by)
    }

    /// Appends `op`, whose definition checks the operands and gives the shape of the result.
    pub fn apply(&mut self, op: Op, operands: Vec<Operand>) -> Built<ValueId> {
        let shape = self.shape_of(&op, &operands)?;
        self.push(op, operands, shape)
    }

    fn shape_of(&self, op: &Op, operands: &[Operand]) -> Built<Vec<usize>> {
        op.definition(|op| op.shape(&self.network.shapes(operands)))
    }

    /// Appends `op`, with a result of `shape`. That shape may differ from the operation's own, but must have as many
    /// elements.
    fn push(&mut self, op: Op, operands: Vec<Operand>, shape: Vec<usize>) -> Built<ValueId> {
        if !operands.iter().any(|operand| matches!(operand, Operand::Value(_))) {
            return Err("none of its operands depends on the input".into());
        }
        self.admit(&shape)?;
        debug_assert_eq!(self.shape_of(&op, &operands).and_then(|own| shape::elements(&own)), shape::elements(&shape));
        Ok(self.network.push(&self.scope, op, operands, shape))
    }

    /// Counts one more value of `shape`, and refuses it if it is empty or over a limit.
    fn admit(&mut self, shape: &[usize]) -> Built<()> {
        let elements = shape::elements(shape)?;
        if elements == 0 {
            return Err(format!("a tensor of shape {shape:?} is empty"));
        }
        if self.network.nodes.len() >= OPERATIONS {
            return Err(format!(
                "the network has more than the limit of {OPERATIONS} operations, its time steps unrolled"
            ));
        }
        memory::require_to_load(NODE_BYTES)?;
        self.elements += elements;
        if self.elements > NETWORK_ELEMENTS {
            return Err(format!("the activations of one input are over the limit of {NETWORK_ELEMENTS} elements"));
        }
        Ok(())
    }
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

impl From<View> for Operand {
    fn from(view: View) -> Self {
        Self::Stored(view)
    }
}
