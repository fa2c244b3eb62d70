//! What a name in the graph stands for.

use std::rc::Rc;

use super::proto::DataType;
use crate::model::network::ValueId;
use crate::model::order::Order;
use crate::model::tensor::{TensorId, View};

#[derive(Clone, Debug)]
pub enum Item {
    /// A value of the network, which depends on the input.
    Value(ValueId),
    /// A tensor of up to 32 bits that the file stores, perhaps rearranged. Faults can hit it.
    Stored(View),
    /// Numbers that faults cannot hit: those of more than 32 bits, Booleans, and results of arithmetic at load.
    Folded(Rc<Numbers>),
}

impl Item {
    pub fn is_value(&self) -> bool {
        matches!(self, Self::Value(_))
    }

    /// How many elements had to be worked out at load to hold this.
    pub fn worked_out(&self) -> usize {
        match self {
            Self::Value(_) => 0,
            Self::Stored(view) => view.order.as_ref().map_or(0, Order::table_entries),
            Self::Folded(array) => array.values.len(),
        }
    }
}

/// Numbers known at load. An f64 holds every integer that a shape can have, and turns back into the nearest i64.
#[derive(Clone, Debug)]
pub struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    pub kind: DataType,
    /// If the numbers are stored floats that were only joined and moved, the tensor and the index of each. Otherwise
    /// empty.
    pub origins: Vec<(TensorId, u32)>,
}

impl Numbers {
    pub fn new(shape: Vec<usize>, values: Vec<f64>, kind: DataType) -> Self {
        Self { shape, values, kind, origins: Vec::new() }
    }

    pub fn floats(shape: Vec<usize>, values: Vec<f64>) -> Self {
        Self::new(shape, values, DataType::Float)
    }

    pub fn list(values: impl IntoIterator<Item = f64>, kind: DataType) -> Self {
        let values = Vec::from_iter(values);
        Self::new(vec![values.len()], values, kind)
    }

    pub fn scalar(value: f64, kind: DataType) -> Self {
        Self::new(Vec::new(), vec![value], kind)
    }

    /// 0, 1, 2 and so on along `axis` of `shape`, with length 1 on the other axes.
    pub fn positions(shape: &[usize], axis: usize) -> Self {
        let mut along = vec![1; shape.len()];
        along[axis] = shape[axis];
        Self { shape: along, ..Self::list((0..shape[axis]).map(|at| at as f64), DataType::Int64) }
    }
}

/// What a name in a node's list of inputs is bound to.
#[derive(Clone)]
pub enum Binding {
    Omitted,
    /// The node that should have produced the name was refused.
    Failed,
    Given(Item),
    Sequence(Rc<[Item]>),
}

impl Binding {
    pub fn items(&self) -> &[Item] {
        match self {
            Self::Omitted | Self::Failed => &[],
            Self::Given(item) => std::slice::from_ref(item),
            Self::Sequence(items) => items,
        }
    }
}

impl From<Numbers> for Item {
    fn from(array: Numbers) -> Self {
        Self::Folded(Rc::new(array))
    }
}

impl From<ValueId> for Item {
    fn from(value: ValueId) -> Self {
        Self::Value(value)
    }
}

/// A whole number counts as an integer, so that it leaves arithmetic on integers exact.
impl From<f32> for Item {
    fn from(value: f32) -> Self {
        Numbers::scalar(value.into(), if value.fract() == 0.0 { DataType::Int64 } else { DataType::Float }).into()
    }
}
