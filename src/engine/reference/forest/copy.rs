//! One faulty copy of a forest, and its inference on one input.

use crate::engine::LostWalks;
use crate::fault::ber::Redraw;
use crate::fault::per_read::{Field, PerRead, Reads};
use crate::fault::{Corruption, Mask, Place};
use crate::model::forest::{End, Forest, Node, Vote};
use crate::model::tensor::TensorId;
use crate::outcome::judge::argmax;

const FEATURE_VALUES: Place = Place::Value(Forest::FEATURE_VALUES);

pub struct FaultyCopy<'a> {
    forest: &'a Forest,
    /// For each tensor that the copy's stored masks hit, its words with those masks applied.
    words: Vec<Option<Vec<u32>>>,
    /// The stored mask of each feature's value.
    value_masks: Vec<Mask>,
    /// The generator of flips at every read, and the bits of each place that it hits.
    per_read: Option<PerRead>,
    exposed: Vec<(Place, u32)>,
    pub stored_flips: u64,
}

/// One input on its way through all trees.
pub struct Inference<'a> {
    copy: &'a FaultyCopy<'a>,
    input: usize,
    features: &'a [f32],
    pub flips: u64,
    pub lost_walks: LostWalks,
}

impl<'a> FaultyCopy<'a> {
    pub fn new(forest: &'a Forest, corruption: &Corruption) -> Self {
        let mut copy = Self {
            forest,
            words: vec![None; forest.tensors.len()],
            value_masks: vec![Mask::NONE; forest.features],
            per_read: None,
            exposed: Vec::new(),
            stored_flips: 0,
        };
        for (place, _) in corruption.places().into_iter().filter(|&(_, redraw)| redraw == Redraw::Repeat) {
            for (element, mask) in corruption.masks(place, 0) {
                copy.stored_flips += u64::from(mask.faulty_bits());
                match place {
                    Place::Array(_) => unreachable!("a forest runs on no array"),
                    Place::Value(_) => copy.value_masks[element as usize] = mask,
                    Place::Stored(tensor) => {
                        let words = copy.words[tensor.0].get_or_insert_with(|| forest.tensor(tensor).words.to_vec());
                        let word = &mut words[element as usize];
                        *word = mask.apply(*word);
                    }
                }
            }
        }
        if let Some(pass) = corruption.pass() {
            let at_reads = pass.exposures.iter().filter(|exposure| exposure.redraw == Redraw::Read);
            copy.exposed = at_reads.map(|exposure| (exposure.place, exposure.bits)).collect();
            copy.per_read = Some(PerRead::new(pass));
        }
        copy
    }

    pub fn inference(&'a self, input: usize, features: &'a [f32]) -> Inference<'a> {
        Inference { copy: self, input, features, flips: 0, lost_walks: LostWalks::default() }
    }
}

impl Inference<'_> {
    pub fn scores(&mut self) -> Vec<f32> {
        let forest = self.copy.forest;
        let mut sums = forest.start.clone();
        let mut leaf = Vec::new();
        for tree in 0..forest.trees.len() {
            let end = self.walk(tree);
            self.lost_walks.out_of_range += u64::from(end == End::OutOfRange);
            self.lost_walks.endless += u64::from(end == End::Endless);
            let End::Leaf(first) = end else {
                sums[0] += forest.vote_of_lost_walk();
                continue;
            };
            leaf.clear();
            for part in 0..forest.leaf_width {
                leaf.push(f32::from_bits(self.read_stored(Forest::LEAVES, first + part, Field::Leaf, tree, part)));
            }
            match (forest.vote, leaf.as_slice()) {
                (Some(Vote::Majority), &[second]) if sums.len() == 2 => {
                    sums[usize::from(second > forest.share() / 2.0)] += 1.0;
                }
                (Some(Vote::Majority), _) => sums[argmax(&leaf)] += 1.0,
                _ => sums[forest.trees[tree].sum..].iter_mut().zip(&leaf).for_each(|(sum, value)| *sum += value),
            }
        }
        forest.scores(&sums)
    }

    pub fn walk(&mut self, tree: usize) -> End {
        let forest = self.copy.forest;
        let (nodes, limit) = (&forest.trees[tree].nodes, forest.trees[tree].step_limit());
        let (mut node, mut step) = (forest.trees[tree].root, 0);
        loop {
            let split = match nodes.get(node) {
                None | Some(Node::Absent) => return End::OutOfRange,
                Some(Node::Leaf(first)) => return End::Leaf(*first),
                Some(Node::Split(_)) if step == limit => return End::Endless,
                Some(Node::Split(split)) => split,
            };
            let feature = self.read_stored(Forest::FEATURE_INDICES, split.feature, Field::FeatureIndex, tree, step);
            let feature = if (feature as usize) < forest.features { feature as usize } else { 0 };
            let word = self.copy.value_masks[feature].apply(forest.feature_codec.encode(0, self.features[feature]));
            let value =
                forest.feature_codec.decode(0, self.read(FEATURE_VALUES, word, Field::FeatureValue, tree, step));
            let threshold = split.threshold.map_or(0.0, |element| {
                let word = self.read_stored(Forest::THRESHOLDS, element, Field::Threshold, tree, step);
                forest.tensor(Forest::THRESHOLDS).codec.decode(0, word)
            });
            let (children, left) = split.children;
            let child = left + usize::from(!split.test.goes_left(split.missing, value, threshold));
            node = self.read_stored(children, child, Field::ChildIndex, tree, step) as usize;
            step += 1;
        }
    }

    fn read_stored(&mut self, tensor: TensorId, element: usize, field: Field, tree: usize, step: usize) -> u32 {
        let word = match &self.copy.words[tensor.0] {
            Some(faulty) => faulty[element],
            None => self.copy.forest.tensor(tensor).words.get(element),
        };
        self.read(Place::Stored(tensor), word, field, tree, step)
    }

    /// Reads a word, with any flips at this read. For a leaf, `step` is the position of the value in it.
    fn read(&mut self, place: Place, word: u32, field: Field, tree: usize, step: usize) -> u32 {
        let exposure = self.copy.exposed.iter().find(|(exposed, _)| *exposed == place);
        let (Some(per_read), Some(&(_, bits))) = (&self.copy.per_read, exposure) else { return word };
        let (part, step, steps) = match field {
            Field::Leaf => (step as u32, 0, 1),
            _ => (0, step as u32, self.copy.forest.trees[tree].depth as u32),
        };
        let reads = Reads { input: self.input as u32, tree: tree as u32, field, part, steps };
        let mask = per_read.stream(reads).mask(step, bits);
        self.flips += u64::from(mask.count_ones());
        word ^ mask
    }
}
