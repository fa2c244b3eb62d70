//! An entry in the table of operators.

use super::super::call::Call;
use super::super::item::{Binding, Item};
use crate::error::Built;

pub struct Operator {
    /// The operator's name, with its domain and a dot in front unless it is one of ONNX's own.
    pub name: &'static str,
    /// The attributes that the operator knows, with spaces between. A node with any other attribute is refused, and so
    /// is a node with a listed one that the lowering does not read.
    pub attributes: &'static str,
    pub lowering: Lowering,
    /// Whether a result of integers can leave the range of their type, and must then wrap.
    pub can_overflow: bool,
}

/// A function that adds a node to the network, or folds it. It should check its attributes and constants before it asks
/// for a value, so that what is wrong with them is reported even after a node that failed.
pub enum Lowering {
    One(fn(&mut Call<'_, '_>) -> Built<Item>),
    Several(fn(&mut Call<'_, '_>) -> Built<Vec<Item>>),
    /// The operator's one output is a sequence of tensors.
    Sequence(fn(&mut Call<'_, '_>) -> Built<Vec<Item>>),
}

impl Operator {
    pub const fn new(
        name: &'static str,
        attributes: &'static str,
        lower: fn(&mut Call<'_, '_>) -> Built<Item>,
    ) -> Self {
        Self { name, attributes, lowering: Lowering::One(lower), can_overflow: false }
    }

    pub const fn several(
        name: &'static str,
        attributes: &'static str,
        lower: fn(&mut Call<'_, '_>) -> Built<Vec<Item>>,
    ) -> Self {
        Self { name, attributes, lowering: Lowering::Several(lower), can_overflow: false }
    }

    /// Marks the operator's integer results as wrapping on overflow.
    pub const fn wrapping(self) -> Self {
        Self { can_overflow: true, ..self }
    }

    /// Lowers the node, and returns what each of its outputs' names is bound to.
    pub fn lower(&self, call: &mut Call<'_, '_>) -> Built<Vec<Binding>> {
        Ok(match self.lowering {
            Lowering::One(lower) => vec![Binding::Given(lower(call)?)],
            Lowering::Several(lower) => lower(call)?.into_iter().map(Binding::Given).collect(),
            Lowering::Sequence(lower) => vec![Binding::Sequence(lower(call)?.into())],
        })
    }
}
