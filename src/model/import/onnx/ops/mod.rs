//! The supported operators: one file for each family, and one table of them all.

mod arithmetic;
mod constants;
mod layers;
mod moves;
mod pools;
mod reshapes;
mod resize;
mod window;

use rten_onnx::onnx::NodeProto;

use super::call::Call;
use super::item::Item;
use crate::model::Built;

pub struct Operator {
    pub name: &'static str,
    /// The attributes that it honours, or that do not change inference. Any other refuses the node.
    attributes: &'static [&'static str],
    lowering: Lowering,
}

/// Adds a node to the network, or folds it. It should check the attributes before it asks for an input, so that what is
/// wrong with them is reported even behind a node that failed.
enum Lowering {
    One(fn(&mut Call<'_, '_>) -> Built<Item>),
    Several(fn(&mut Call<'_, '_>) -> Built<Vec<Item>>),
}

impl Operator {
    const fn new(
        name: &'static str,
        attributes: &'static [&'static str],
        lower: fn(&mut Call<'_, '_>) -> Built<Item>,
    ) -> Self {
        Self { name, attributes, lowering: Lowering::One(lower) }
    }

    pub fn lower(&self, call: &mut Call<'_, '_>) -> Built<Vec<Item>> {
        match self.lowering {
            Lowering::One(lower) => Ok(vec![lower(call)?]),
            Lowering::Several(lower) => lower(call),
        }
    }
}

fn all() -> impl Iterator<Item = &'static Operator> {
    let families = [
        arithmetic::OPERATORS,
        constants::OPERATORS,
        layers::OPERATORS,
        moves::OPERATORS,
        pools::OPERATORS,
        reshapes::OPERATORS,
        resize::OPERATORS,
    ];
    families.into_iter().flatten()
}

/// The operator of `node`, if it and all the node's attributes are supported.
pub fn find(node: &NodeProto) -> Built<&'static Operator> {
    let name = node.op_type.as_deref().unwrap_or_default();
    let domain = node.domain.as_deref().filter(|_| !super::is_standard(node.domain.as_deref()));
    let Some(operator) = all().find(|operator| domain.is_none() && operator.name == name) else {
        let quantised = name.contains("uantize") || name.starts_with("QLinear") || name.ends_with("Integer");
        let advice = if quantised { "export the float model and use --format int8" } else { "see docs/models.md" };
        let full_name = domain.map_or_else(|| name.to_owned(), |domain| format!("{domain}.{name}"));
        return Err(format!("operator {} is not supported ({advice})", full_name.escape_debug()));
    };
    let given = node.attribute.iter().map(|attribute| attribute.name.as_deref().unwrap_or_default());
    let unknown: Vec<_> =
        given.filter(|name| !operator.attributes.contains(name)).map(|name| format!("{name:?}")).collect();
    if unknown.is_empty() {
        Ok(operator)
    } else {
        Err(format!("{name}: attribute {} is not supported", unknown.join(", ")))
    }
}
