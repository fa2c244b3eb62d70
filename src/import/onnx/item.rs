//! What a name in the graph stands for.

use std::rc::Rc;

use crate::model::network::ValueId;
use crate::model::tensor::View;

#[derive(Clone, Debug)]
pub enum Item {
    /// Depends on the input.
    Value(ValueId),
    /// A tensor of floats that the file stores, perhaps rearranged. Faults can hit it.
    Stored(View),
    /// Integers, or the result of arithmetic that was done at load.
    Folded(Rc<Numbers>),
}

impl Item {
    /// How many elements had to be worked out at load to hold this.
    pub fn worked_out(&self) -> usize {
        match self {
            Self::Value(_) => 0,
            Self::Stored(view) => view.order.as_ref().map_or(0, Vec::len),
            Self::Folded(array) => array.values.len(),
        }
    }
}

/// Numbers known at load. An f64 holds every integer that a shape can have, and turns back into the nearest i64.
#[derive(Clone, Debug)]
pub struct Numbers {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
    /// Whether the type is an integer or a Boolean.
    pub whole: bool,
}

impl Numbers {
    pub fn floats(shape: Vec<usize>, values: Vec<f64>) -> Self {
        Self { shape, values, whole: false }
    }

    pub fn list(values: impl IntoIterator<Item = f64>, whole: bool) -> Self {
        let values = Vec::from_iter(values);
        Self { shape: vec![values.len()], values, whole }
    }

    pub fn scalar(value: f64, whole: bool) -> Self {
        Self { shape: Vec::new(), values: vec![value], whole }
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
