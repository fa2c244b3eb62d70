//! Walks one tree for many inputs side by side, so that their masks are drawn together and their loads overlap.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x16, mask32x16, u32x16};

use super::copy::{FEATURE_BITS, FIRST_RIGHT, ForestCopy, IS_SPECIAL, IS_SPLIT, NO_LEAF};
use super::lanes::{LANES, Words, load, ones, store, vectors};
use super::streams::{Streams, TreeReads};
use crate::fault::per_read::Field;
use crate::model::forest::{Forest, Node, Split};
use crate::number::Format;

/// The fields that a split reads, in the order of their numbers.
const SPLIT_FIELDS: [Field; 4] = [Field::Threshold, Field::FeatureIndex, Field::FeatureValue, Field::ChildIndex];

/// Walks one tree of one faulty copy.
#[derive(Clone, Copy)]
pub struct Walker<'a> {
    pub level: Level,
    pub forest: &'a Forest,
    /// The stored feature values, input after input.
    pub values: &'a [u32],
    pub copy: &'a ForestCopy<'a>,
    pub tree: usize,
}

/// Each walk's node, that node's words, and what is read there.
struct Step {
    at: Words,
    words: Words,
    flags: Words,
    children: [Words; 2],
    /// The masks of the [`SPLIT_FIELDS`].
    masks: [Words; 4],
    features: Words,
    /// Each walk's feature value. Like `thresholds`, it is first the word as read, and then the bits of its f32 value.
    values: Words,
    thresholds: Words,
}

impl Walker<'_> {
    /// The reads of `field`, if flips are drawn for them.
    pub fn reads(&self, field: Field, part: usize) -> Option<TreeReads> {
        let exposed = Some(self.copy.trees[self.tree].exposed[field as usize]).filter(|&bits| bits != 0)?;
        let steps = if field == Field::Leaf { 1 } else { self.forest.trees[self.tree].depth as u32 };
        let (level, tree, part) = (self.level, self.tree as u32, part as u32);
        Some(TreeReads { level, flips: self.copy.per_read?, tree, field, part, steps, exposed })
    }

    /// The `live` inputs on which a flip at some read may turn the walk from the path that the stored words give.
    pub fn disturbed(&self, inputs: &Words, live: u64) -> u64 {
        let exposed = SPLIT_FIELDS.into_iter().filter_map(|field| self.reads(field, 0));
        exposed.fold(0, |disturbed, reads| disturbed | reads.disturbed(inputs, live))
    }

    /// Where the walks of the `live` inputs end, and the flips that they meet.
    ///
    /// Nodes and values are fetched in short loops of their own, so that the processor waits for many at once.
    pub fn walk(&self, inputs: &Words, mut live: u64) -> (Words, u64) {
        let (tree, nodes) = (&self.forest.trees[self.tree], &*self.copy.trees[self.tree].nodes);
        let open = |field| Some((field as usize, self.reads(field, 0)?.open(inputs, live)));
        let streams: Vec<(usize, Streams)> = SPLIT_FIELDS.into_iter().filter_map(open).collect();
        let (none, mut flips) = ([0; LANES], 0);
        let mut step = Step {
            at: [tree.root as u32; LANES],
            words: none,
            flags: none,
            children: [none; 2],
            masks: [none; 4],
            features: none,
            values: none,
            thresholds: none,
        };
        dispatch!(self.level, simd => for number in 0.. {
            for lane in ones(live) {
                let node = nodes[step.at[lane] as usize];
                (step.words[lane], step.flags[lane]) = (node.word, node.feature);
                (step.children[0][lane], step.children[1][lane]) = node.children.into();
            }
            for at in vectors(live) {
                live &= !((load(simd, &step.flags, at) & IS_SPLIT).simd_eq(0).to_bitmask() << at);
            }
            if live == 0 || number == tree.step_limit() as u32 {
                break;
            }
            for (field, streams) in &streams {
                flips += streams.masks(number, live, &mut step.masks[*field]);
            }
            self.read_numbers(simd, inputs, live, &mut step);
            flips -= self.follow(simd, live, &mut step, nodes.len() as u32 - 1);
        });
        ones(live).for_each(|lane| step.words[lane] = NO_LEAF);
        (step.words, flips)
    }

    /// Reads each walk's feature value and threshold.
    #[inline(always)]
    fn read_numbers<S: Simd>(&self, simd: S, inputs: &Words, live: u64, step: &mut Step) {
        let (forest, values, width) = (self.forest, self.values, self.forest.features);
        let [threshold_masks, index_masks, value_masks, _] = &step.masks;
        for at in vectors(live) {
            let feature = load(simd, &step.flags, at) & FEATURE_BITS ^ load(simd, index_masks, at);
            store(feature.simd_lt(width as u32).select(feature, u32x16::splat(simd, 0)), &mut step.features, at);
            store(load(simd, &step.words, at) ^ load(simd, threshold_masks, at), &mut step.thresholds, at);
        }
        for lane in ones(live) {
            step.values[lane] = values[inputs[lane] as usize * width + step.features[lane] as usize];
        }
        if !self.copy.value_masks.is_empty() {
            for lane in ones(live) {
                let mask = self.copy.value_masks.get(step.features[lane] as usize);
                step.values[lane] = mask.map_or(step.values[lane], |mask| mask.apply(step.values[lane]));
            }
        }
        for at in vectors(live) {
            store(load(simd, &step.values, at) ^ load(simd, value_masks, at), &mut step.values, at);
        }
        let threshold_codec = &forest.tensor(Forest::THRESHOLDS).codec;
        for (codec, words) in [(&forest.feature_codec, &mut step.values), (threshold_codec, &mut step.thresholds)] {
            if codec.format != Format::F32 {
                ones(live).for_each(|lane| words[lane] = codec.decode(0, words[lane]).to_bits());
            }
        }
    }

    /// Moves each walk to its child, or to `out_of_range`. Returns the flips that were drawn for thresholds which do
    /// not exist, since a set of categories has none.
    #[inline(always)]
    fn follow<S: Simd>(&self, simd: S, live: u64, step: &mut Step, out_of_range: u32) -> u64 {
        let (zero, mut unread) = (u32x16::splat(simd, 0), 0);
        for at in vectors(live) {
            let value: f32x16<S> = load(simd, &step.values, at).bitcast();
            let threshold: f32x16<S> = load(simd, &step.thresholds, at).bitcast();
            let order =
                value.simd_le(threshold).select(zero + 1, zero) + value.simd_ge(threshold).select(zero + 2, zero);
            let flags = load(simd, &step.flags, at);
            let mut right = (flags >> (order + FIRST_RIGHT) & 1).simd_eq(1);
            let rare = (value.is_nan() | (flags & IS_SPECIAL).simd_ne(0)).to_bitmask() << at & live;
            if rare != 0 {
                let mut rights = right.to_bitmask() << at & !rare;
                for lane in ones(rare) {
                    let Split { test, missing, threshold: element, .. } = self.split(step.at[lane]);
                    let [value, threshold] = [step.values[lane], step.thresholds[lane]].map(f32::from_bits);
                    rights |= u64::from(!test.goes_left(*missing, value, threshold)) << lane;
                    let mask = step.masks[Field::Threshold as usize][lane];
                    unread += if element.is_none() { u64::from(mask.count_ones()) } else { 0 };
                }
                right = mask32x16::from_bitmask(simd, rights >> at);
            }
            let child = right.select(load(simd, &step.children[1], at), load(simd, &step.children[0], at));
            let child = child ^ load(simd, &step.masks[Field::ChildIndex as usize], at);
            store(child.min(out_of_range), &mut step.at, at);
        }
        unread
    }

    fn split(&self, node: u32) -> &Split {
        match &self.forest.trees[self.tree].nodes[node as usize] {
            Node::Split(split) => split,
            _ => unreachable!("a walk goes on only from a split"),
        }
    }
}
