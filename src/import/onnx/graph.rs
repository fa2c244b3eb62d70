//! The structure of a graph: which nodes matter, in which order, and what it is fed.

use std::collections::{HashMap, HashSet};

use rten_onnx::onnx::{DataType, GraphProto, NodeProto, ValueInfoProto};

use crate::model::{Built, shape};

pub fn name(value: &ValueInfoProto) -> &str {
    value.name.as_deref().unwrap_or_default()
}

/// The positions of the nodes that lead to an output: in the file's order, but each after those that it reads.
pub fn live_nodes(graph: &GraphProto) -> Vec<usize> {
    let mut makers = HashMap::new();
    for (position, node) in graph.node.iter().enumerate() {
        makers.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), position)));
    }
    let outputs = graph.output.iter().filter_map(|output| makers.get(name(output)).copied());
    let mut live = makers_first(&graph.node, &makers, outputs.collect());
    live.sort_unstable();
    makers_first(&graph.node, &makers, live)
}

/// `roots` and all that they read. A cycle comes out in some order, in which one of its nodes lacks an input.
fn makers_first(nodes: &[NodeProto], makers: &HashMap<&str, usize>, roots: Vec<usize>) -> Vec<usize> {
    let mut stack: Vec<(usize, bool)> = roots.into_iter().rev().map(|root| (root, false)).collect();
    let (mut seen, mut order) = (vec![false; nodes.len()], Vec::new());
    while let Some((node, inputs_done)) = stack.pop() {
        if inputs_done {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            let inputs = nodes[node].input.iter().rev();
            stack.extend(inputs.filter_map(|input| Some((*makers.get(input.as_str())?, false))));
        }
    }
    order
}

/// The one input that data is fed to.
pub struct Fed<'a> {
    pub name: &'a str,
    /// With a batch axis of 1.
    pub shape: Vec<usize>,
    /// The batch size that the file fixes, or 1.
    pub batch: usize,
}

pub fn fed<'a>(graph: &'a GraphProto, live: &[usize]) -> Built<Fed<'a>> {
    let mut read: HashSet<&str> = live.iter().flat_map(|&node| &graph.node[node].input).map(String::as_str).collect();
    for stored in &graph.initializer {
        read.remove(stored.name.as_deref().unwrap_or_default());
    }
    let inputs: Vec<_> = graph.input.iter().filter(|input| read.contains(name(input))).collect();
    let [input] = inputs[..] else {
        let names: Vec<&str> = inputs.into_iter().map(name).collect();
        return Err(format!("it must take one input, and takes {names:?}; export it with its parameters inside"));
    };
    let tensor = input.r#type.as_ref().and_then(|kind| kind.tensor_type.as_ref());
    let numeric = [DataType::FLOAT, DataType::FLOAT16, DataType::BFLOAT16, DataType::DOUBLE, DataType::UINT8];
    let kind = tensor.and_then(|tensor| tensor.elem_type).unwrap_or(DataType(0));
    if !numeric.contains(&kind) {
        return Err(format!("its input is of type {kind}, and only floats and 8-bit pixels are supported"));
    }
    let axes = tensor.and_then(|tensor| tensor.shape.as_ref()).map_or(&[][..], |shape| &shape.dim);
    let mut lengths: Vec<_> = axes.iter().map(|axis| axis.dim_value.filter(|&length| length > 0)).collect();
    let batch = match &mut lengths[..] {
        [Some(_)] => 1,
        [first, ..] => first.replace(1).unwrap_or(1) as usize,
        [] => return Err("the shape of its input is not stated; export it with a fixed size".into()),
    };
    shape::elements(&[batch])?;
    if let Some(axis) = lengths.iter().position(Option::is_none) {
        return Err(format!("axis {axis} of its input has no fixed length; export it with only the batch size open"));
    }
    Ok(Fed { name: name(input), shape: lengths.into_iter().flatten().map(|length| length as usize).collect(), batch })
}
