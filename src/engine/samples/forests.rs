//! Seeded random forests and inputs, rich in awkward cases.

use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::dataset::Dataset;
use crate::fault::Place;
use crate::model::forest::{Draft, DraftNode, DraftTree, Forest, Link, Missing, Test};
use crate::model::tensor::TensorId;

/// Thresholds and values are both drawn from these numbers, so that they often tie. Four are subnormal.
const NUMBERS: [f32; 16] =
    [0.0, -0.0, 1e-45, -1e-45, 1e-40, 2e-40, 1e-35, -0.5, 0.5, 1.0, 1.5, 2.0, -3.0, 33.0, 70.0, 1e30];

/// How a forest's leaves are put together.
#[derive(Clone, Copy, Debug)]
pub struct Ensemble {
    pub classes: Option<usize>,
    pub sums: usize,
    pub leaf_width: usize,
    pub link: Link,
}

impl Ensemble {
    pub const RANDOM_FOREST: Self = Self { classes: Some(13), sums: 13, leaf_width: 13, link: Link::Identity };
    pub const BINARY_FOREST: Self = Self { classes: Some(2), sums: 1, leaf_width: 1, link: Link::Identity };
    pub const BOOSTED: Self = Self { classes: Some(3), sums: 3, leaf_width: 1, link: Link::Softmax };
    pub const BINARY_BOOSTED: Self = Self { classes: Some(2), sums: 1, leaf_width: 1, link: Link::Sigmoid };
    pub const REGRESSOR: Self = Self { classes: None, sums: 2, leaf_width: 2, link: Link::Identity };
    #[cfg(test)]
    pub const QUANTILES: Self = Self { classes: None, sums: 3, leaf_width: 1, link: Link::Sorted };
    pub const COUNTS: Self = Self { classes: None, sums: 1, leaf_width: 1, link: Link::Exp };
    pub const ALL: [Self; 6] =
        [Self::RANDOM_FOREST, Self::BINARY_FOREST, Self::BOOSTED, Self::BINARY_BOOSTED, Self::REGRESSOR, Self::COUNTS];
}

/// The shapes of trees.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Leaf,
    /// This many splits, any of which may share children, and some skipped numbers.
    Bushy(usize),
    /// This many splits in a row, which most values follow to the end.
    Chain(usize),
}

/// Each place that faults can hit, with its number of elements and its bits.
pub fn places(forest: &Forest) -> Vec<(Place, usize, u8)> {
    let values = (Place::Value(Forest::FEATURE_VALUES), forest.features, forest.feature_codec.format.bits());
    let stored = forest.tensors.iter().enumerate();
    let stored = stored.map(|(id, of)| (Place::Stored(TensorId(id)), of.words.len(), of.codec.format.bits()));
    stored.chain([values]).collect()
}

pub struct Random(ChaCha8Rng);

impl Random {
    pub const FEATURES: usize = 5;

    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn forest(&mut self, kind: Ensemble, shapes: &[Shape]) -> Forest {
        let averages = kind.classes.is_some() && kind.link == Link::Identity;
        let range = if averages { 0.0..1.0 / shapes.len() as f32 } else { -1.0..1.0 };
        let trees = shapes.iter().enumerate().map(|(number, &shape)| {
            let mut nodes = self.nodes(shape);
            for node in &mut nodes {
                if let DraftNode::Leaf(values) = node {
                    values.resize_with(kind.leaf_width, || self.0.random_range(range.clone()));
                }
            }
            DraftTree { nodes, root: 0, sum: if kind.leaf_width == 1 { number % kind.sums } else { 0 } }
        });
        let draft = Draft {
            trees: trees.collect(),
            features: Self::FEATURES,
            intake: Default::default(),
            classes: kind.classes.map(|count| (0..count).map(|class| class.to_string()).collect()),
            leaf_width: kind.leaf_width,
            start: vec![if averages { 0.0 } else { 0.25 }; kind.sums],
            scale: if averages { 1.0 } else { 0.7 },
            link: kind.link,
        };
        draft.finish().unwrap()
    }

    pub fn data(&mut self, inputs: usize, missing: bool) -> Dataset {
        let mut value = || if missing && self.0.random_ratio(1, 8) { f32::NAN } else { self.number() };
        let values = (0..inputs * Self::FEATURES).map(|_| value()).collect();
        let labels = (0..inputs).map(|_| self.0.random_range(0..3)).collect();
        Dataset { width: Self::FEATURES, values, positions: (0..inputs).collect(), labels: Some(labels) }
    }

    fn number(&mut self) -> f32 {
        *NUMBERS.choose(&mut self.0).unwrap()
    }

    fn nodes(&mut self, shape: Shape) -> Vec<DraftNode> {
        let leaf = DraftNode::Leaf(Vec::new());
        match shape {
            Shape::Leaf => vec![leaf],
            Shape::Chain(splits) => {
                let link = |node: usize| DraftNode::Split {
                    feature: (node % Self::FEATURES) as i64,
                    test: Test::AtMost,
                    threshold: f32::INFINITY,
                    missing: Missing::Goes { left: node + 10 < splits },
                    children: [node as i64 + 1, splits as i64 + 1],
                };
                (0..splits).map(link).chain([leaf.clone(), leaf]).collect()
            }
            Shape::Bushy(splits) => {
                let mut nodes: Vec<_> = (0..splits).map(|node| self.split(node, splits)).collect();
                nodes.extend(vec![leaf.clone(); splits + 1].into_iter().chain([DraftNode::Absent, leaf]));
                nodes
            }
        }
    }

    fn split(&mut self, node: usize, splits: usize) -> DraftNode {
        let set = vec![self.0.random(), self.0.random()];
        let ordered = [Test::AtMost, Test::AtMost, Test::Below, Test::AtLeast, Test::Above];
        let others = [Test::Equal, Test::NotEqual, Test::InSet(set.clone()), Test::NotInSet(set)];
        let left = self.0.random();
        let missing = [Missing::Goes { left }, Missing::GoesWithZero { left }, Missing::IsZero];
        DraftNode::Split {
            feature: self.0.random_range(0..Self::FEATURES as i64),
            test: [&ordered[..], &others].concat().choose(&mut self.0).unwrap().clone(),
            threshold: self.number(),
            missing: *missing.choose(&mut self.0).unwrap(),
            children: [0; 2].map(|_| self.0.random_range(node + 1..=(2 * node + 2).min(2 * splits)) as i64),
        }
    }
}
