//! A forest laid out for walking, and faulty copies that borrow from it whatever they leave as it is.

use std::borrow::Cow;

use crate::fault::ber::Redraw;
use crate::fault::per_read::{Field, PerRead};
use crate::fault::{Corruption, Mask, Place};
use crate::model::forest::{Forest, Missing, Node, Owner, Split, Tree};
use crate::plan::Owners;

/// The end of a walk that followed a child index to no node. Other ends are a leaf's first element in its tree.
pub const NO_SUCH_NODE: u32 = u32::MAX - 1;
/// The end of a walk that was abandoned at the limit of steps.
pub const NO_LEAF: u32 = u32::MAX;

/// The bits of [`PackedNode::feature`] that hold the index. The flags below lie above them.
pub const FEATURE_BITS: u32 = (1 << 24) - 1;
/// The first of four bits that tell whether a value goes right if it is unordered with, less than, greater than or
/// equal to the threshold.
pub const FIRST_RIGHT: u32 = 24;
/// The flag of a split that needs more than a comparison with its threshold: a set of categories, or zeros that count
/// as missing.
pub const IS_SPECIAL: u32 = 1 << 28;
pub const IS_SPLIT: u32 = 1 << 29;

#[derive(Clone, Copy, Default)]
pub struct PackedNode {
    /// A split's threshold. In any other node, the end that a walk has when it reaches that node.
    pub word: u32,
    pub feature: u32,
    pub children: [u32; 2],
}

/// One tree's nodes in the file's numbering, then one that stands for all indices out of range; and its leaves' values.
pub struct PackedTree {
    nodes: Vec<PackedNode>,
    leaves: Vec<u32>,
}

impl PackedTree {
    pub fn new(forest: &Forest, tree: &Tree) -> Self {
        let mut leaves = Vec::new();
        let pack = |node: &Node| match node {
            Node::Split(split) => PackedNode::split(forest, split),
            Node::Absent => PackedNode { word: NO_SUCH_NODE, ..PackedNode::default() },
            Node::Leaf(first) => {
                let word = leaves.len() as u32;
                let words = &forest.tensor(Forest::LEAVES).words;
                leaves.extend((*first..first + forest.leaf_width).map(|element| words.get(element)));
                PackedNode { word, ..PackedNode::default() }
            }
        };
        Self { nodes: tree.nodes.iter().chain([&Node::Absent]).map(pack).collect(), leaves }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.nodes[..]) + size_of_val(&self.leaves[..])
    }
}

impl PackedNode {
    fn split(forest: &Forest, split: &Split) -> Self {
        let rights = [f32::NAN, 2.0, 0.0, 1.0].map(|threshold| !split.test.goes_left(split.missing, 1.0, threshold));
        let rights: u32 = (FIRST_RIGHT..).zip(rights).map(|(bit, right)| u32::from(right) << bit).sum();
        let is_special = split.threshold.is_none() || matches!(split.missing, Missing::GoesWithZero { .. });
        let flags = rights | IS_SPLIT | if is_special { IS_SPECIAL } else { 0 };
        Self {
            word: split.threshold.map_or(0, |element| forest.tensor(Forest::THRESHOLDS).words.get(element)),
            feature: forest.tensor(Forest::FEATURE_INDICES).words.get(split.feature) | flags,
            children: forest.children(split),
        }
    }
}

/// A copy's words of one tree. The words that the copy owns may differ from golden.
pub struct TreeCopy<'a> {
    pub nodes: Cow<'a, [PackedNode]>,
    pub leaves: Cow<'a, [u32]>,
    /// For each [`Field`], the bits that flip at every read.
    pub exposed: [u32; 5],
}

pub struct ForestCopy<'a> {
    pub trees: Vec<TreeCopy<'a>>,
    /// The stored mask of each feature's value. Features past its end have none.
    pub value_masks: Vec<Mask>,
    pub per_read: Option<PerRead>,
    pub stored_flips: u64,
}

impl<'a> ForestCopy<'a> {
    pub fn golden(trees: &'a [PackedTree]) -> Self {
        let borrow = |tree: &'a PackedTree| TreeCopy {
            nodes: Cow::from(&tree.nodes),
            leaves: Cow::from(&tree.leaves),
            exposed: [0; 5],
        };
        Self { trees: trees.iter().map(borrow).collect(), value_masks: Vec::new(), per_read: None, stored_flips: 0 }
    }

    pub fn new(forest: &Forest, trees: &'a [PackedTree], owners: &Owners, corruption: &Corruption) -> Self {
        let mut copy = Self::golden(trees);
        for (place, _) in corruption.places().into_iter().filter(|&(_, redraw)| redraw == Redraw::Repeat) {
            for (element, mask) in corruption.masks(place, 0) {
                copy.stored_flips += u64::from(mask.faulty_bits());
                copy.strike(owners, place, element, mask);
            }
        }
        let Some(pass) = corruption.pass() else { return copy };
        copy.per_read = Some(PerRead::new(pass));
        for exposure in pass.exposures.iter().filter(|exposure| exposure.redraw == Redraw::Read) {
            let field = Field::of(exposure.place);
            for (own, tree) in copy.trees.iter_mut().zip(&forest.trees) {
                if field != Field::ChildIndex || child_indices(tree) == Some(exposure.place) {
                    own.exposed[field as usize] = exposure.bits;
                }
            }
        }
        copy
    }

    /// Applies `mask` to a stored word. Returns the mask that restores the word.
    pub fn strike(&mut self, owners: &Owners, place: Place, element: u32, mask: Mask) -> Mask {
        let Place::Stored(tensor) = place else {
            let feature = element as usize;
            self.value_masks.resize(self.value_masks.len().max(feature + 1), Mask::NONE);
            return std::mem::replace(&mut self.value_masks[feature], mask);
        };
        let Owner { tree, node, part } = owners.of(tensor, element);
        let TreeCopy { nodes, leaves, .. } = &mut self.trees[tree];
        let word = match tensor {
            Forest::LEAVES => &mut leaves.to_mut()[nodes[node].word as usize + part],
            Forest::THRESHOLDS => &mut nodes.to_mut()[node].word,
            Forest::FEATURE_INDICES => &mut nodes.to_mut()[node].feature,
            _ => &mut nodes.to_mut()[node].children[part],
        };
        let change = *word ^ mask.apply(*word);
        *word ^= change;
        Mask::flips(change)
    }
}

/// The one tensor that holds the child indices of `tree`.
fn child_indices(tree: &Tree) -> Option<Place> {
    tree.nodes.iter().find_map(|node| match node {
        Node::Split(split) => Some(Place::Stored(split.children.0)),
        _ => None,
    })
}
