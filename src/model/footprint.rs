//! The memory that running a model takes, from its shapes alone.

use super::forest::{self, Forest, Owner};
use super::network::{Network, Node};

impl Network {
    /// For each value, the position of the last node that reads it. Outputs are read after all nodes.
    pub fn last_readers(&self) -> Vec<usize> {
        let mut last_readers = vec![0; self.values.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            node.inputs().for_each(|input| last_readers[input.0] = position);
        }
        self.outputs.iter().for_each(|output| last_readers[output.0] = self.nodes.len());
        last_readers
    }

    /// The most elements of activations that one inference holds at a time.
    pub fn most_live_elements(&self) -> usize {
        let mut freed_after = vec![0; self.nodes.len() + 1];
        for (value, last_reader) in self.values.iter().zip(self.last_readers()) {
            freed_after[last_reader.max(value.maker.unwrap_or(0))] += value.elements();
        }
        let (mut live, mut most) = (self.value(self.input).elements(), 0);
        for (node, freed) in self.nodes.iter().zip(freed_after) {
            live += self.value(node.output).elements();
            (most, live) = (most.max(live), live.saturating_sub(freed));
        }
        most
    }

    /// How often `node` uses each of its stored elements for one input, on average.
    pub fn uses_of_each_weight(&self, node: &Node) -> u64 {
        self.work(node) / weights(node).max(1) as u64
    }

    /// For each node, whether an engine with `room` bytes should keep its stored operands as f32. Nodes that use each
    /// weight only a few times come first, since decoding would take the largest share of their time. Only
    /// nodes that the engine `decodes` at all are kept.
    pub fn worth_keeping_decoded(&self, mut room: usize, decodes: impl Fn(&Node) -> bool) -> Vec<bool> {
        let mut order = Vec::from_iter(self.nodes.iter().enumerate().filter(|(_, node)| decodes(node)));
        order.sort_by_cached_key(|(_, node)| self.uses_of_each_weight(node));
        let mut is_kept = vec![false; self.nodes.len()];
        for (position, node) in order {
            if let Some(rest) = room.checked_sub(weights(node) * size_of::<f32>()) {
                (room, is_kept[position]) = (rest, true);
            }
        }
        is_kept
    }
}

impl Forest {
    /// The bytes of an engine's tables: its own copy of the nodes, the stored words unpacked, and each word's owner.
    pub fn table_bytes(&self) -> usize {
        let nodes: usize = self.trees.iter().map(|tree| tree.nodes.len()).sum();
        let words: usize = self.tensors.iter().map(|tensor| tensor.words.len()).sum();
        nodes * (size_of::<forest::Node>() + size_of::<[u32; 4]>()) + words * (size_of::<u32>() + size_of::<Owner>())
    }
}

/// The elements in all of the stored operands of `node`.
fn weights(node: &Node) -> usize {
    node.views().map(|view| view.elements()).sum()
}
