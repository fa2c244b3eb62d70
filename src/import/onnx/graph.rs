//! The structure of a graph: which nodes matter, and in which order.

use std::collections::HashMap;

use super::proto::{GraphProto, NodeProto};

/// The nodes that lead to an output: in the file's order, but each after those that it reads.
pub fn live_nodes(graph: &GraphProto) -> Vec<&NodeProto> {
    let mut makers = HashMap::new();
    for (position, node) in graph.node.iter().enumerate() {
        makers.extend(node.output.iter().filter(|name| !name.is_empty()).map(|name| (name.as_str(), position)));
    }
    let outputs = graph.output.iter().filter_map(|output| makers.get(output.name.as_str()).copied());
    let mut live = makers_first(&graph.node, &makers, outputs.collect());
    live.sort_unstable();
    makers_first(&graph.node, &makers, live).into_iter().map(|position| &graph.node[position]).collect()
}

/// The names that `node` reads, in its own inputs or anywhere in its branches.
pub fn names_read(node: &NodeProto) -> Vec<&str> {
    let mut names: Vec<&str> = node.input.iter().map(String::as_str).collect();
    for branch in node.attribute.iter().filter_map(|attribute| attribute.g.as_deref()) {
        names.extend(branch.node.iter().flat_map(names_read));
        names.extend(branch.output.iter().map(|output| output.name.as_str()));
    }
    names
}

/// Lists `roots` and all that they read, each after the nodes that produce its inputs. In a cycle, one node comes
/// before its producer, and is then refused for lack of an input.
fn makers_first(nodes: &[NodeProto], makers: &HashMap<&str, usize>, roots: Vec<usize>) -> Vec<usize> {
    let mut stack: Vec<(usize, bool)> = roots.into_iter().rev().map(|root| (root, false)).collect();
    let (mut seen, mut order) = (vec![false; nodes.len()], Vec::new());
    while let Some((node, inputs_done)) = stack.pop() {
        if inputs_done {
            order.push(node);
        } else if !std::mem::replace(&mut seen[node], true) {
            stack.push((node, true));
            let inputs = names_read(&nodes[node]).into_iter().rev();
            stack.extend(inputs.filter_map(|input| Some((*makers.get(input)?, false))));
        }
    }
    order
}
