//! Lowers a logical plan to a program for each stage: what to dispatch for a batch, decided without a device.
//!
//! A program holds for every size of batch. `shaders/network/batch.wgsl` explains how a batch is laid out.

mod array;
mod attention;
mod call;
mod chain;
mod ending;
mod finish;
mod judges;
mod linear;
mod lowering;
mod operand;
mod packing;
mod params;
mod pointwise;
mod pooled;
mod products;
mod requantise;
mod storage;
mod tiled;
mod window;

use std::collections::HashMap;
use std::fmt;

pub use array::array_key;
pub use call::{BatchShape, Call, Size, Slot, Target};
pub use finish::{COUNTER_ROW, Finish, MOMENTS_WORDS};
pub use judges::DETECTION_WORDS;

use crate::engine::gpu::Profile;
use crate::plan::{Graph, Plan, Source};

#[derive(Debug)]
pub struct Program {
    pub stage: usize,
    pub calls: Vec<Call>,
    /// The size of each [`Slot::Scratch`].
    pub scratch: Vec<Size>,
    /// The contents of each [`Slot::Table`].
    pub tables: Vec<Vec<u32>>,
    /// What is fetched after the calls: a filter's partial sums, or in the last stage what [`Finish`] says.
    pub results: Vec<(Slot, Size)>,
    /// The buffer behind each [`Slot::Carried`] of the next stage.
    pub carried: Vec<Slot>,
    /// Whether the stage ends in `filter.wgsl`. Its `results` are then the counter rows of each copy and of each input,
    /// and the list of survivors.
    pub compacts: bool,
    /// How many programs hold scratch buffers at once.
    stages: usize,
}

impl Program {
    pub fn stages(graph: &Graph, profile: &Profile, plan: &Plan, finish: Finish) -> Vec<Self> {
        let (stages, mut carried) = (plan.filters.len() + 1, Vec::new());
        let program = |stage| {
            let mut lowering = lowering::Lowering::new(graph, profile, plan, stage, matches!(finish, Finish::Golden));
            lowering.steps(&carried);
            let filter = plan.filters.get(stage);
            let compacts = filter.is_some_and(|filter| lowering.can_compact(filter, finish));
            let results = match filter {
                Some(filter) if compacts => lowering.compact(filter),
                Some(filter) => lowering.metric(filter),
                None => lowering.finish(finish),
            };
            carried = filter
                .iter()
                .flat_map(|filter| &filter.carried)
                .map(|&temp| (temp, lowering.held(Source::Temp(temp))))
                .collect();
            let lowering::Lowering { calls, scratch, tables, .. } = lowering;
            let carried = carried.iter().map(|(_, held)| held.slot).collect();
            Self { stage, calls, scratch, tables, results, carried, compacts, stages }.sharing_scratch()
        };
        (0..stages).map(program).collect()
    }

    pub fn is_last(&self) -> bool {
        self.stage + 1 == self.stages
    }

    /// The cost of running the program on `batch`, in multiply-adds or their equivalent in time.
    pub fn work(&self, batch: BatchShape) -> u64 {
        self.calls.iter().map(|call| call.work(batch)).sum::<u64>().max(1)
    }

    /// The most copies in a grid of `quads` quads of inputs that the limits of `profile` allow, and at least one.
    pub fn most_copies(&self, quads: usize, profile: &Profile) -> usize {
        // A hit and a payload are four words each.
        let per_copy = || self.scratch.iter().map(|size| size.per_quad * quads + size.per_copy).chain([4]);
        let in_one_buffer = profile.limits.binding / per_copy().max().unwrap_or(1);
        in_one_buffer.min(self.room(profile) / per_copy().sum::<usize>()).max(1)
    }

    /// Whether the limits of `profile` allow a packed batch.
    pub fn fits(&self, batch: BatchShape, profile: &Profile) -> bool {
        // The record of one lane is four words.
        let words = || self.scratch.iter().map(|size| size.words(batch)).chain([16 * batch.quads]);
        words().all(|words| words <= profile.limits.binding) && words().sum::<usize>() <= self.room(profile)
    }

    /// The number of words of scratch memory that a batch may take. The stages of one plan take less than twice the
    /// limit together.
    pub fn room(&self, profile: &Profile) -> usize {
        profile.limits.scratch / (self.stages + 1) * 2
    }

    /// Lets temporaries whose lives do not overlap share a buffer.
    fn sharing_scratch(mut self) -> Self {
        let mut last_use = HashMap::new();
        for (position, call) in self.calls.iter().enumerate() {
            last_use.extend(call.reads.iter().chain(&call.writes).map(|slot| (*slot, position)));
        }
        last_use.extend(self.results.iter().map(|(slot, _)| slot).chain(&self.carried).map(|slot| (*slot, usize::MAX)));

        // Each buffer, with the call after which it is free.
        let mut buffers: Vec<(Size, usize)> = Vec::new();
        let mut homes: HashMap<Slot, Slot> = HashMap::new();
        for (position, call) in self.calls.iter_mut().enumerate() {
            for slot in call.reads.iter_mut().chain(&mut call.writes) {
                let Slot::Scratch(temporary) = *slot else { continue };
                let (size, until) = (self.scratch[temporary], last_use[slot]);
                *slot = *homes.entry(*slot).or_insert_with(|| {
                    let free = (0..buffers.len()).filter(|&index| buffers[index].1 < position);
                    let alike = free.filter(|&index| buffers[index].0.grows_like(size));
                    let index = alike.min_by_key(|&index| buffers[index].0.per_quad.abs_diff(size.per_quad));
                    let index = index.unwrap_or_else(|| {
                        buffers.push((size, until));
                        buffers.len() - 1
                    });
                    buffers[index] = (buffers[index].0.max(size), until);
                    Slot::Scratch(index)
                });
            }
        }
        for slot in self.results.iter_mut().map(|(slot, _)| slot).chain(&mut self.carried) {
            *slot = homes.get(slot).copied().unwrap_or(*slot);
        }
        self.scratch = buffers.into_iter().map(|(size, _)| size).collect();
        self
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.calls
            .iter()
            .try_for_each(|call| writeln!(f, "{}: {:?} -> {:?}", call.kernel.name, call.reads, call.writes))
    }
}
