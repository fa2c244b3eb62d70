//! The supported operators: one file for each family, and one table of them all.

mod activations;
mod arithmetic;
mod attention;
mod cells;
mod constants;
mod few_bits;
mod fused;
mod indexing;
mod int32_bias;
mod integer_layers;
mod kernels;
mod layers;
mod logic;
mod modules;
mod moves;
mod new_attributes;
mod norms;
mod operator;
mod picking;
mod pools;
mod preprocessing;
mod qlinear;
mod qonnx;
mod quantise;
mod recurrent;
mod reductions;
mod reshapes;
mod resize;
mod rotary;
mod scaling;
mod splits;
mod standard;
mod volumes;
mod window;

pub use self::operator::Operator;
use super::proto::{NodeProto, is_standard};
use crate::import::refusal::Cause;

fn all() -> impl Iterator<Item = &'static Operator> {
    let families = [
        activations::OPERATORS,
        arithmetic::OPERATORS,
        attention::OPERATORS,
        constants::OPERATORS,
        few_bits::OPERATORS,
        fused::OPERATORS,
        picking::OPERATORS,
        preprocessing::OPERATORS,
        qonnx::OPERATORS,
        rotary::OPERATORS,
        indexing::OPERATORS,
        integer_layers::OPERATORS,
        layers::OPERATORS,
        logic::OPERATORS,
        moves::OPERATORS,
        norms::OPERATORS,
        pools::OPERATORS,
        qlinear::OPERATORS,
        quantise::OPERATORS,
        recurrent::OPERATORS,
        reductions::OPERATORS,
        reshapes::OPERATORS,
        resize::OPERATORS,
        splits::OPERATORS,
    ];
    families.into_iter().flatten()
}

/// The node's operator, with its domain in front unless it is one of ONNX's own.
pub fn full_name(node: &NodeProto) -> String {
    let name =
        if is_standard(&node.domain) { node.op_type.clone() } else { format!("{}.{}", node.domain, node.op_type) };
    name.escape_debug().to_string()
}

/// The operator of `node`, if it and all the node's attributes are supported.
pub fn find(node: &NodeProto) -> Result<&'static Operator, Cause> {
    if node.domain == "com.microsoft.nchwc" {
        return Err("onnxruntime has laid it out for one processor; save the model with ORT_ENABLE_EXTENDED".into());
    }
    let is_qonnx = qonnx::DOMAINS.contains(&node.domain.as_str());
    let name = if is_qonnx { format!("{}.{}", qonnx::DOMAINS[0], node.op_type) } else { full_name(node) };
    let operator =
        all().chain(modules::OPERATORS).find(|operator| operator.name == name).ok_or(Cause::UnknownOperator)?;
    let given = node.attribute.iter().map(|attribute| attribute.name.as_str());
    let known = |name: &str| operator.attributes.split_whitespace().any(|known| known == name);
    let unknown: Vec<_> = given.filter(|name| !known(name)).map(|name| format!("{name:?}")).collect();
    if unknown.is_empty() {
        Ok(operator)
    } else {
        Err(format!("attribute {} is not supported", unknown.join(", ")).into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    #[test]
    fn the_manual_and_the_comparison_with_onnxruntime_name_every_operator() {
        let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
        let read = |name: &str| crate::text::read(&root.join(name)).unwrap();
        let cases = ["cases", "wider_cases", "quantised_cases", "deployed_cases", "exports"]
            .map(|name| read(&format!("tests/onnx/{name}.py")))
            .concat();
        let mut supported = BTreeSet::from(["If"]);
        for name in super::all().map(|operator| operator.name) {
            assert!(cases.contains(&format!("\"{name}\"")), "no case in tests/onnx has {name}");
            supported.extend(name.rsplit('.').next());
        }
        let manual = read("docs/operators.md");
        let rows = manual.lines().skip_while(|line| !line.starts_with("| Family")).take_while(|line| !line.is_empty());
        let listed = rows.filter_map(|row| row.split('|').nth(2)).flat_map(|cell| cell.split('`').skip(1).step_by(2));
        assert_eq!(listed.collect::<BTreeSet<_>>(), supported, "the table in docs/operators.md");
    }
}
