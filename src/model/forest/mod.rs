//! A tree ensemble as plain data. Everything that a fault can hit lies in its tensors.

mod draft;
mod intake;
mod scores;
mod split;
mod store;

pub use draft::{Draft, DraftNode, DraftTree};
pub use intake::{Categories, Intake, Pipeline, Recipe, RecipeStage, Unseen};
pub use split::{Missing, Test};

use super::network::ValueId;
use super::readout::Allowance;
use super::tensor::{Tensor, TensorId};
use crate::number::Codec;

/// A walk down a tree is abandoned if it reaches no leaf within this many splits, unless the tree itself is deeper.
pub const STEP_LIMIT: usize = 256;

/// Trees whose leaves add up to sums, and how those sums become an answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Forest {
    /// The stored tensors: [`Self::THRESHOLDS`], [`Self::FEATURE_INDICES`], [`Self::LEAVES`], then one for each width
    /// of child index. Each holds its nodes tree after tree, in the file's order.
    pub tensors: Vec<Tensor>,
    pub trees: Vec<Tree>,
    pub features: usize,
    pub intake: Intake,
    /// How an input's features are stored.
    pub feature_codec: Codec,
    /// A classifier's labels.
    pub classes: Option<Vec<String>>,
    /// How many values a leaf holds: one, or one for each sum.
    pub leaf_width: usize,
    /// The starting value of each sum. Most classifiers of two classes have one sum, which is the second class's score.
    pub start: Vec<f32>,
    /// What each finished sum is multiplied by.
    pub scale: f32,
    pub link: Link,
    /// How the trees of a random forest classifier vote. `None` for boosting and regression.
    pub vote: Option<Vote>,
    /// How far each output may move in the task `values`. An empty list means [`Allowance::WIDEST`] for all outputs.
    pub allowances: Vec<Allowance>,
}

/// The link function, which turns scores into probabilities or values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Identity,
    Sigmoid,
    Softmax,
    Exp,
    /// The values are put in rising order, so that quantiles do not cross.
    Sorted,
}

/// How the trees of a random forest decide together.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    strum::VariantArray,
    strum::EnumMessage,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Vote {
    /// Average the leaves' probabilities, as scikit-learn does
    #[default]
    Average,
    /// Count each leaf as one vote for its top class
    Majority,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    /// The tree's nodes, in the file's numbering.
    pub nodes: Vec<Node>,
    pub root: usize,
    /// The index of the sum that a leaf's first value is added to.
    pub sum: usize,
    /// The most splits on the way to a leaf.
    pub depth: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Node {
    Split(Split),
    /// A leaf, with the index of its first value in [`Forest::LEAVES`].
    Leaf(usize),
    /// A node number that the file skips.
    Absent,
}

/// An inner node: its test, and where its words are stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub test: Test,
    pub missing: Missing,
    /// The index of the split's threshold in [`Forest::THRESHOLDS`]. A split on a set of categories has none.
    pub threshold: Option<usize>,
    /// The index of the split's element in [`Forest::FEATURE_INDICES`].
    pub feature: usize,
    /// The tensor that holds the split's child indices, and the left child's element in it. The right child's element
    /// is next.
    pub children: (TensorId, usize),
}

/// Where a walk down one tree ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// The walk reached a leaf, whose first value has this index.
    Leaf(usize),
    /// The walk followed a child index that names no node.
    OutOfRange,
    /// The walk was abandoned at [`Tree::step_limit`].
    Endless,
}

/// The node that a stored word belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Owner {
    pub tree: usize,
    pub node: usize,
    /// Which of the node's words in the tensor this is: a child's side, or a position in a leaf.
    pub part: usize,
}

impl std::fmt::Display for Owner {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "tree {} node {}", self.tree, self.node)
    }
}

impl Tree {
    pub fn step_limit(&self) -> usize {
        self.depth.max(STEP_LIMIT)
    }
}

impl Forest {
    pub const THRESHOLDS: TensorId = TensorId(0);
    pub const FEATURE_INDICES: TensorId = TensorId(1);
    pub const LEAVES: TensorId = TensorId(2);
    /// The id by which faults address an input's feature values.
    pub const FEATURE_VALUES: ValueId = ValueId(0);
    pub const FEATURE_VALUES_NAME: &str = "feature-value";

    pub fn tensor(&self, id: TensorId) -> &Tensor {
        &self.tensors[id.0]
    }

    /// The stored indices of a split's left and right child.
    pub fn children(&self, split: &Split) -> [u32; 2] {
        let (tensor, left) = split.children;
        [left, left + 1].map(|element| self.tensor(tensor).words.get(element))
    }

    /// The tree and node that each element of `tensor` belongs to.
    pub fn owners(&self, tensor: TensorId) -> Vec<Owner> {
        let mut owners = Vec::with_capacity(self.tensor(tensor).words.len());
        for (tree, Tree { nodes, .. }) in self.trees.iter().enumerate() {
            for (node, kind) in nodes.iter().enumerate() {
                let parts = match (kind, tensor) {
                    (Node::Leaf(_), Self::LEAVES) => self.leaf_width,
                    (Node::Split(split), Self::THRESHOLDS) => usize::from(split.threshold.is_some()),
                    (Node::Split(_), Self::FEATURE_INDICES) => 1,
                    (Node::Split(split), _) if split.children.0 == tensor => 2,
                    _ => 0,
                };
                owners.extend((0..parts).map(|part| Owner { tree, node, part }));
            }
        }
        owners
    }
}

fn bit_length(number: usize) -> u8 {
    (usize::BITS - number.leading_zeros()) as u8
}
