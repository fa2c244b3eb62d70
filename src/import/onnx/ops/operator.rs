//! An entry in the table of operators.

use super::super::call::Call;
use super::super::item::{Binding, Item};
use crate::error::Built;

pub struct Operator {
    /// With the domain and a dot in front, unless it is one of ONNX's own.
    pub name: &'static str,
    /// The attributes that it knows, with spaces between. Any other refuses the node, and so does one of these that the
    /// lowering does not read.
    pub attributes: &'static str,
    pub lowering: Lowering,
    /// Whether a result of integers can leave the range of their type, and must then wrap.
    pub can_overflow: bool,
}

/// Adds a node to the network, or folds it. It should check its attributes and constants before it asks for a value,
/// so that what is wrong with them is reported even behind a node that failed.
pub enum Lowering {
    One(fn(&mut Call<'_, '_>) -> Built<Item>),
    Several(fn(&mut Call<'_, '_>) -> Built<Vec<Item>>),
    /// Its one output is a sequence of tensors.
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

    /// The same operator, with results of integers that wrap.
    pub const fn wrapping(self) -> Self {
        Self { can_overflow: true, ..self }
    }

    /// What each of the node's outputs is to the nodes that read it.
    pub fn lower(&self, call: &mut Call<'_, '_>) -> Built<Vec<Binding>> {
        Ok(match self.lowering {
            Lowering::One(lower) => vec![Binding::Given(lower(call)?)],
            Lowering::Several(lower) => lower(call)?.into_iter().map(Binding::Given).collect(),
            Lowering::Sequence(lower) => vec![Binding::Sequence(lower(call)?.into())],
        })
    }
}
