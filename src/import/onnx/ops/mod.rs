//! The supported operators: one file for each family, and one table of them all.

mod arithmetic;
mod constants;
mod layers;
mod moves;
mod operator;
mod pools;
mod reshapes;
mod resize;
mod splits;
mod window;

use self::operator::Operator;
use super::proto::{NodeProto, is_standard};
use crate::error::Built;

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
    let name = node.op_type.as_str();
    let domain = Some(&node.domain).filter(|domain| !is_standard(domain));
    let Some(operator) = all().find(|operator| domain.is_none() && operator.name == name) else {
        let quantised = name.contains("uantize") || name.starts_with("QLinear") || name.ends_with("Integer");
        let advice = if quantised { "export the float model and use --format int8" } else { "see docs/models.md" };
        let full_name = domain.map_or_else(|| name.to_owned(), |domain| format!("{domain}.{name}"));
        return Err(format!("operator {} is not supported ({advice})", full_name.escape_debug()));
    };
    let given = node.attribute.iter().map(|attribute| attribute.name.as_str());
    let known = |name: &str| operator.attributes.split_whitespace().any(|known| known == name);
    let unknown: Vec<_> = given.filter(|name| !known(name)).map(|name| format!("{name:?}")).collect();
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
