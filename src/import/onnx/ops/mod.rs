//! The supported operators: one file for each family, and one table of them all.

mod arithmetic;
mod constants;
mod layers;
mod moves;
mod pools;
mod reshapes;
mod resize;
mod splits;
mod window;

use rten_onnx::onnx::NodeProto;

use super::call::{Call, Input};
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
    /// Its one output is a sequence of tensors.
    Sequence(fn(&mut Call<'_, '_>) -> Built<Vec<Item>>),
}

impl Operator {
    const fn new(
        name: &'static str,
        attributes: &'static [&'static str],
        lower: fn(&mut Call<'_, '_>) -> Built<Item>,
    ) -> Self {
        Self { name, attributes, lowering: Lowering::One(lower) }
    }

    /// What each of the node's outputs is to the nodes that read it.
    pub fn lower(&self, call: &mut Call<'_, '_>) -> Built<Vec<Input>> {
        Ok(match self.lowering {
            Lowering::One(lower) => vec![Input::Given(lower(call)?)],
            Lowering::Several(lower) => lower(call)?.into_iter().map(Input::Given).collect(),
            Lowering::Sequence(lower) => vec![Input::Sequence(lower(call)?.into())],
        })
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
        splits::OPERATORS,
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

#[cfg(test)]
mod tests {
    #[test]
    fn the_manual_and_the_comparison_with_onnxruntime_name_every_operator() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let [manual, cases] =
            ["docs/models.md", "tests/onnx/cases.py"].map(|name| crate::text::read(&root.join(name)).unwrap());
        for name in super::all().map(|operator| operator.name) {
            assert!(manual.contains(&format!("`{name}`")), "docs/models.md lacks {name}");
            assert!(cases.contains(&format!("\"{name}\"")), "tests/onnx/cases.py lacks {name}");
        }
    }
}
