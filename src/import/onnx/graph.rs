//! The structure of a graph: which nodes matter, in which order, and what it is fed.

use std::collections::{HashMap, HashSet};

use super::proto::{DataType, GraphProto, NodeProto};
use crate::error::Built;
use crate::model::shape;

/// The positions of the nodes that lead to an output: in the file's order, but each after those that it reads.
pub fn live_nodes(graph: &GraphProto) -> Vec<usize> {
    let mut makers = HashMap::new();
    for (position, node) in graph.node.iter().enumerate() {
        makers.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), position)));
    }
    let outputs = graph.output.iter().filter_map(|output| makers.get(output.name.as_str()).copied());
    let mut live = makers_first(&graph.node, &makers, outputs.collect());
    live.sort_unstable();
    makers_first(&graph.node, &makers, live)
}

/// Lists `roots` and all that they read, each after its makers. In a cycle, one node comes before its maker, and is
/// then refused for lack of an input.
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
    /// The shape of one input, with a batch axis of 1.
    pub shape: Vec<usize>,
    /// The batch size that the file fixes, or 1.
    pub batch: usize,
}

pub fn fed<'a>(graph: &'a GraphProto, live: &[usize]) -> Built<Fed<'a>> {
    let mut read: HashSet<&str> = live.iter().flat_map(|&node| &graph.node[node].input).map(String::as_str).collect();
    for stored in &graph.initializer {
        read.remove(stored.name.as_str());
    }
    let inputs: Vec<_> = graph.input.iter().filter(|input| read.contains(input.name.as_str())).collect();
    let [input] = inputs[..] else {
        let names: Vec<&str> = inputs.into_iter().map(|input| input.name.as_str()).collect();
        return Err(format!("it must take one input, and takes {names:?}; export it with its parameters inside"));
    };
    let numeric = [DataType::Float, DataType::Float16, DataType::Bfloat16, DataType::Double, DataType::Uint8];
    let kind = input.tensor().map(|tensor| tensor.elem_type()).unwrap_or_default();
    if !numeric.contains(&kind) {
        return Err(format!("its input is of type {kind:?}, and only floats and 8-bit pixels are supported"));
    }
    let mut lengths = input.lengths();
    let batch = match &mut lengths[..] {
        [Some(_)] => 1,
        [first, ..] => first.replace(1).unwrap_or(1),
        [] => return Err("the shape of its input is not stated; export it with a fixed size".into()),
    };
    shape::elements(&[batch])?;
    if let Some(axis) = lengths.iter().position(Option::is_none) {
        return Err(format!("axis {axis} of its input has no fixed length; export it with only the batch size open"));
    }
    Ok(Fed { name: &input.name, shape: lengths.into_iter().flatten().collect(), batch })
}
