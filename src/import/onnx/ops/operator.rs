//! An entry in the table of operators.

use super::super::call::{Binding, Call};
use super::super::item::Item;
use crate::error::Built;

pub struct Operator {
    pub name: &'static str,
    /// The attributes that it honours or that do not change inference, with spaces between. Any other refuses the node.
    pub attributes: &'static str,
    pub lowering: Lowering,
}

/// Adds a node to the network, or folds it. It should check the attributes before it asks for an input, so that what is
/// wrong with them is reported even behind a node that failed.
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
        Self { name, attributes, lowering: Lowering::One(lower) }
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
