//! Which inputs read a word on their golden paths. A single fault is Masked on all others, with no work.

use std::ops::Range;

use crate::dataset::Dataset;
use crate::model::forest::{Forest, Node, Owner, Tree};
use crate::model::tensor::TensorId;

/// For each node of one tree, the inputs that leave it to the left and to the right, counted from the slab's first.
/// Those that end in a leaf count as left.
pub struct NodeReaders(Vec<[Vec<u32>; 2]>);

impl NodeReaders {
    pub fn new(forest: &Forest, tree: &Tree, data: &Dataset, inputs: Range<usize>) -> Self {
        let mut readers = vec![[Vec::new(), Vec::new()]; tree.nodes.len()];
        for (number, input) in (0..).zip(inputs) {
            golden_path(forest, tree, data.input(input), |node, side, _| readers[node][side].push(number));
        }
        Self(readers)
    }

    /// The inputs that read the word of `owner` in `tensor`. Only the child that is taken is read.
    pub fn of(&self, tensor: TensorId, owner: Owner) -> impl Iterator<Item = u32> {
        let sides = match tensor {
            Forest::THRESHOLDS | Forest::FEATURE_INDICES | Forest::LEAVES => 0..2,
            _ => owner.part..owner.part + 1,
        };
        self.0[owner.node][sides].iter().flatten().copied()
    }
}

/// For each feature, the inputs on which some tree reads it, counted from the slab's first.
pub fn feature_readers(forest: &Forest, data: &Dataset, inputs: Range<usize>) -> Vec<Vec<u32>> {
    let mut readers = vec![Vec::new(); forest.features];
    for (number, input) in (0..).zip(inputs) {
        for tree in &forest.trees {
            golden_path(forest, tree, data.input(input), |_, _, feature| {
                if let Some(feature) = feature.filter(|&feature| readers[feature].last() != Some(&number)) {
                    readers[feature].push(number);
                }
            });
        }
    }
    readers
}

/// Tells `visit` each node on the way, the side that it is left by, and the feature that it reads.
fn golden_path(forest: &Forest, tree: &Tree, input: &[f32], mut visit: impl FnMut(usize, usize, Option<usize>)) {
    let (codec, mut node) = (&forest.feature_codec, tree.root);
    while let Node::Split(split) = &tree.nodes[node] {
        let feature = forest.tensor(Forest::FEATURE_INDICES).words[split.feature] as usize;
        let value = codec.decode(0, codec.encode(0, input[feature]));
        let threshold = split.threshold.map_or(0.0, |element| forest.tensor(Forest::THRESHOLDS).value(element));
        let side = usize::from(!split.test.goes_left(split.missing, value, threshold));
        visit(node, side, Some(feature));
        node = forest.children(split)[side] as usize;
    }
    visit(node, 0, None);
}
