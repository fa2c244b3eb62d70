//! ONNX's `TreeEnsembleClassifier` and `TreeEnsembleRegressor`, of ml opsets 1 and 3.

mod attributes;
mod operators;
mod pipeline;
mod rewrite;
mod symbolic;
mod trees;

use std::collections::{BTreeMap, HashSet};

pub use self::rewrite::rewrite;
use super::ReadForest;
use crate::error::Built;
use crate::import::onnx::Attributes;
use crate::import::onnx::proto::{DataType, GraphProto, NodeProto, ValueInfoProto};
use crate::limits;
use crate::model::forest::{Draft, DraftNode, DraftTree, Intake, Link, Missing};

/// Whether the graph is a tree ensemble rather than a network.
pub fn recognises(graph: &GraphProto) -> bool {
    graph.node.iter().any(is_ensemble)
}

pub fn read(graph: &GraphProto) -> Built<ReadForest> {
    let (ensemble, before) = lone_ensemble(graph)?;
    let attributes = Attributes::new(&ensemble.attribute);
    attributes::refuse_unknown(attributes)?;
    let classifies = operator(ensemble) == "TreeEnsembleClassifier";
    let weights = trees::LeafWeights::read(attributes, if classifies { "class" } else { "target" })?;
    let classes = classifies.then(|| labels(attributes)).transpose()?;
    let outputs = classes.as_ref().map_or(attributes.int("n_targets")?.unwrap_or(1) as usize, Vec::len);
    let outputs = Draft::within(outputs, limits::FOREST_OUTPUTS, "classes or outputs")?;
    // With two classes, converters give the leaf weights of only one. Whatever its id, they belong to the second class.
    let binary = classifies && outputs == 2 && weights.have_one_output();
    let sums = if binary { 1 } else { outputs };

    let links = [("NONE", Link::Identity), ("LOGISTIC", Link::Sigmoid), ("SOFTMAX", Link::Softmax)];
    let link = attributes.choice("post_transform", &links)?;
    if binary && link == Link::Identity && weights.any_negative() {
        return Err("the classifier gives raw scores; convert it without the option raw_scores".into());
    }
    let averages_probabilities = classifies && link == Link::Identity;
    let (trees, leaf_width) = trees::read(attributes, &weights, sums, binary, averages_probabilities)?;
    let divisor = attributes.choice("aggregate_function", &[("SUM", 1.0), ("AVERAGE", trees.len() as f32)])?;
    let start = match attributes::numbers(attributes, "base_values")?.as_slice() {
        [] => vec![0.0; sums],
        [base] | [_, base] if binary => vec![*base as f32],
        bases if bases.len() == sums => bases.iter().map(|&base| base as f32 * divisor).collect(),
        bases => return Err(format!("base_values has {} entries where {sums} are needed", bases.len())),
    };
    let stored = |name: &String| graph.initializer.iter().any(|tensor| tensor.name == *name);
    let inputs: Vec<_> = graph.input.iter().filter(|input| !stored(&input.name)).collect();
    let (features, mut intake) = match inputs[..] {
        [input] if before.iter().all(|node| passes_on(node)) => (features(input, &trees), Intake::default()),
        _ => pipeline::read(graph, &inputs, &before, ensemble)?,
    };
    let takes_missing =
        |node: &DraftNode| matches!(node, DraftNode::Split { missing: Missing::Goes { left: true }, .. });
    intake.may_lack_missing_sides = !trees.iter().flat_map(|tree| &tree.nodes).any(takes_missing);
    let forest = Draft { trees, features, intake, classes, leaf_width, start, scale: 1.0 / divisor, link }.finish()?;
    Ok(ReadForest { forest, warnings: Vec::new() })
}

fn operator(node: &NodeProto) -> &str {
    &node.op_type
}

fn is_ensemble(node: &NodeProto) -> bool {
    operator(node).starts_with("TreeEnsemble")
}

/// Whether `node` leaves numbers as they are.
fn passes_on(node: &NodeProto) -> bool {
    let to = Attributes::new(&node.attribute).int("to").ok().flatten();
    match operator(node) {
        "Cast" => to.is_some_and(|to| to == DataType::Float as i64 || to == DataType::Double as i64),
        other => ["Identity", "ZipMap", "Reshape", "Flatten", "Constant"].contains(&other),
    }
}

/// The graph's ensemble and the nodes before it, if all operators are supported.
fn lone_ensemble(graph: &GraphProto) -> Built<(&NodeProto, Vec<&NodeProto>)> {
    let ensembles: Vec<_> = graph.node.iter().filter(|node| is_ensemble(node)).collect();
    let [ensemble] = ensembles[..] else {
        return Err(format!("the graph has {} tree ensembles, but only one is supported", ensembles.len()));
    };
    if operator(ensemble) == "TreeEnsemble" {
        return Err("the operator TreeEnsemble (ai.onnx.ml 5) is not supported; convert for ai.onnx.ml 3".into());
    }
    let mut labels: HashSet<&String> = ensemble.output.iter().rev().skip(1).collect();
    let mut later: HashSet<&String> = ensemble.output.iter().collect();
    let (mut before, mut refused) = (Vec::new(), BTreeMap::new());
    for node in graph.node.iter().filter(|node| !is_ensemble(node)) {
        let reads_labels = node.input.first().is_some_and(|input| labels.contains(input));
        labels.extend(node.output.iter().filter(|_| reads_labels));
        let (is_supported, side) = if node.input.iter().any(|input| later.contains(input)) {
            later.extend(&node.output);
            (passes_on(node) || reads_labels && operator(node) == "Cast", "after")
        } else {
            before.push(node);
            (operators::SUPPORTED.contains(&operator(node)), "before")
        };
        if !is_supported {
            *refused.entry((operator(node), side)).or_insert(0) += 1;
        }
    }
    if refused.is_empty() {
        return Ok((ensemble, before));
    }
    let refused: Vec<_> =
        refused.iter().map(|((name, side), count)| format!("{name} ({count} {side} the trees)")).collect();
    Err(format!(
        "these operators are not supported around a tree ensemble: {}; convert the trees alone, and preprocess the data",
        refused.join(", ")
    ))
}

fn labels(attributes: Attributes<'_>) -> Built<Vec<String>> {
    let numbers = attributes::ints(attributes, "classlabels_int64s")?.iter().map(i64::to_string);
    Ok(numbers.chain(attributes.strings("classlabels_strings")?.unwrap_or_default().to_vec()).collect())
}

/// The width of the graph's input, or where that is left open, as many features as the trees read.
fn features(input: &ValueInfoProto, trees: &[DraftTree]) -> usize {
    let lengths = input.lengths();
    let axes = &lengths[usize::from(lengths.len() > 1)..];
    let stated = axes.iter().try_fold(1_i64, |width, length| width.checked_mul((*length)? as i64));
    let read = trees.iter().flat_map(|tree| &tree.nodes).map(|node| match node {
        DraftNode::Split { feature, .. } => feature.saturating_add(1),
        _ => 1,
    });
    stated.filter(|&width| width > 0 && !axes.is_empty()).or_else(|| read.max()).unwrap_or(1).max(1) as usize
}
