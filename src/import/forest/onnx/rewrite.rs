//! Writes an ONNX tree ensemble in which some stored words are faulty.

use std::collections::{BTreeSet, HashMap};

use bytes::Bytes;

use super::attributes::ints;
use crate::error::Built;
use crate::import::changes::NodeChange;
use crate::import::onnx::proto::{DataType, ModelProto};
use crate::import::onnx::wire::{RawMessage, Wire, edit_as_bytes, tag};
use crate::import::onnx::{Attributes, edit_data};
use crate::model::forest::{Forest, Link};
use crate::model::tensor::Role;

/// The new entries of an ensemble's attributes.
#[derive(Default)]
struct Edits {
    /// The position and the value of each entry that changes, by the attribute's name.
    changed: HashMap<String, Vec<(usize, f64)>>,
    /// The entries that are added at the attribute's end.
    added: HashMap<String, Vec<f64>>,
}

/// The file in `bytes`, which holds `forest`, with the faulty words of `changes`.
pub fn rewrite(bytes: &Bytes, forest: &Forest, changes: &[NodeChange]) -> Built<Vec<u8>> {
    let (model, mut file) = (ModelProto::parse(bytes.clone())?, RawMessage::parse(bytes.clone())?);
    let is_ensemble = |operator: &str| operator.starts_with("TreeEnsemble");
    let ensemble = model.graph()?.node.iter().find(|node| is_ensemble(&node.op_type)).ok_or("it has no trees")?;
    let attributes = Attributes::new(&ensemble.attribute);
    let edits = Edits::new(attributes, if forest.classes.is_some() { "class" } else { "target" }, forest, changes)?;
    file.edit(tag::GRAPH, |graph| {
        graph.edit(tag::NODES, |node| match is_ensemble(&node.text(tag::OPERATOR)) {
            true => node.edit(tag::ATTRIBUTES, |attribute| edits.apply(attributes, attribute)),
            false => Ok(()),
        })
    })?;
    Ok(file.encode())
}

impl Edits {
    /// The edits that make `changes`. The attributes of the leaves start with `prefix`.
    fn new(attributes: Attributes<'_>, prefix: &str, forest: &Forest, changes: &[NodeChange]) -> Built<Self> {
        let list = |prefix: &str, name: &str| ints(attributes, &format!("{prefix}_{name}"));
        let tree_ids = Vec::from_iter(BTreeSet::from_iter(list("nodes", "treeids")?.iter().copied()));
        let entries_of = |prefix: &str| {
            let mut entries = HashMap::<(i64, i64), Vec<usize>>::new();
            let nodes = list(prefix, "treeids")?.iter().zip(list(prefix, "nodeids")?);
            nodes.enumerate().for_each(|(entry, (&tree, &node))| entries.entry((tree, node)).or_default().push(entry));
            Built::Ok(entries)
        };
        let (nodes, leaves, outputs) = (entries_of("nodes")?, entries_of(prefix)?, list(prefix, "ids")?);
        let is_one_probability = forest.classes.is_some() && forest.sums() == 1 && forest.link == Link::Identity;
        let mut edits = Self::default();
        for change @ NodeChange { role, owner, word } in changes {
            let (node, value) = ((tree_ids[owner.tree], owner.node as i64), f64::from(change.value()));
            let mut set = |name: &str, entry, value| edits.changed.entry(name.into()).or_default().push((entry, value));
            match role {
                Role::Threshold => set("nodes_values", nodes[&node][0], value),
                Role::FeatureIndex => set("nodes_featureids", nodes[&node][0], f64::from(*word)),
                Role::Leaf if value < 0.0 && is_one_probability => {
                    return Err(format!(
                        "{owner} would hold a negative number, and a runtime then takes all the leaves of a classifier \
                         of two classes for raw scores; `predict --replay` gives the answers under such a fault"
                    ));
                }
                Role::Leaf => {
                    // A model with one sum gives all its weights one id, which may be that of either of two classes.
                    let output = (forest.trees[owner.tree].sum + owner.part) as i64;
                    let output = outputs.first().copied().filter(|_| forest.sums() == 1).unwrap_or(output);
                    let own = leaves.get(&node).into_iter().flatten().filter(|&&entry| outputs[entry] == output);
                    // A leaf's value is the sum of its entries, and a zero may have none.
                    let values = [value].into_iter().chain(std::iter::repeat(0.0));
                    if own.zip(values).map(|(&entry, it)| set(&format!("{prefix}_weights"), entry, it)).count() == 0 {
                        let entry = [node.0 as f64, node.1 as f64, output as f64, value];
                        for (name, number) in ["treeids", "nodeids", "ids", "weights"].into_iter().zip(entry) {
                            edits.added.entry(format!("{prefix}_{name}")).or_default().push(number);
                        }
                    }
                }
                _ => return Err(format!("{owner} would get another child, but an ONNX ensemble must stay a tree")),
            }
        }
        Ok(edits)
    }

    /// Edits `attribute`, which is one of `all`.
    fn apply(&self, all: Attributes<'_>, attribute: &mut RawMessage) -> Built<()> {
        let full_name = attribute.text(tag::ATTRIBUTE_NAME);
        let name = full_name.trim_end_matches("_as_tensor");
        let changed = self.changed.get(name).map_or(&[][..], Vec::as_slice);
        let added = self.added.get(name).map_or(&[][..], Vec::as_slice);
        if changed.is_empty() && added.is_empty() {
            return Ok(());
        }
        let put = |bytes: &mut [u8], is_double: bool| {
            for &(entry, value) in changed {
                let new = if is_double { &value.to_le_bytes()[..] } else { &(value as f32).to_le_bytes() };
                bytes
                    .get_mut(entry * new.len()..(entry + 1) * new.len())
                    .ok_or("a list is too short")?
                    .copy_from_slice(new);
            }
            Ok(())
        };
        if name.ends_with("ids") {
            return attribute.edit_numbers(tag::ATTRIBUTE_INTS, Wire::Varint, |numbers| {
                changed.iter().for_each(|&(entry, value)| numbers[entry] = value as u64);
                numbers.extend(added.iter().map(|&value| value as i64 as u64));
                Ok(())
            });
        }
        if name == full_name {
            edit_as_bytes(attribute, (tag::ATTRIBUTE_FLOATS, Wire::Fixed32), (4, false), |bytes| put(bytes, false))?;
            return attribute.edit_numbers(tag::ATTRIBUTE_FLOATS, Wire::Fixed32, |numbers| {
                numbers.extend(added.iter().map(|&value| u64::from((value as f32).to_bits())));
                Ok(())
            });
        }
        match all.tensor(&full_name)?.map(|tensor| tensor.data_type()) {
            Some(kind @ (DataType::Float | DataType::Double)) if added.is_empty() => attribute
                .edit(tag::ATTRIBUTE_TENSOR, |it| edit_data(it, kind, |all| put(all, kind == DataType::Double))),
            _ => Err(format!("{full_name} has no float for the faulty value")),
        }
    }
}
