//! Lowers a logical plan to a program: what to dispatch for a batch, decided without a device.
//!
//! A program holds for every size of batch. `shaders/network/batch.wgsl` explains how a batch is laid out.

mod call;
mod chain;
mod finish;
mod linear;
mod lowering;
mod operand;
mod params;
mod pointwise;
mod pooled;
mod storage;
mod window;

use std::collections::{BTreeSet, HashMap};
use std::fmt;

pub use call::{Batch, Call, Size, Slot};
pub use finish::{COUNTER_ROW, DETECTION_WORDS, Finish, MOMENTS_WORDS};

use crate::engine::gpu::Profile;
use crate::model::network::ValueId;
use crate::plan::{Graph, Plan};

#[derive(Debug)]
pub struct Program {
    pub calls: Vec<Call>,
    /// The size of each [`Slot::Scratch`].
    pub scratch: Vec<Size>,
    /// What is fetched after the calls; [`Finish`] says what it is.
    pub results: Vec<(Slot, Size)>,
}

impl Program {
    pub fn new(graph: &Graph, profile: &Profile, plan: &Plan, finish: Finish) -> Self {
        let mut lowering = lowering::Lowering::new(graph, profile, plan, matches!(finish, Finish::Golden));
        lowering.steps();
        let results = lowering.finish(finish);
        Self { calls: lowering.calls, scratch: lowering.scratch, results }.sharing_scratch()
    }

    /// The golden values that it reads.
    pub fn golden_values(&self) -> BTreeSet<ValueId> {
        let slots = self.calls.iter().flat_map(|call| &call.reads).chain(self.results.iter().map(|(slot, _)| slot));
        slots.filter_map(|slot| if let Slot::Golden(value) = slot { Some(*value) } else { None }).collect()
    }

    /// The work of one copy on `quads` quads of inputs, in multiply-adds or the time that they take.
    pub fn work(&self, quads: usize) -> u64 {
        self.calls.iter().map(|call| call.work(quads)).sum::<u64>().max(1)
    }

    /// The most copies in a batch of `quads` quads of inputs that the limits of `profile` allow, and at least one.
    pub fn most_copies(&self, quads: usize, profile: &Profile) -> usize {
        // A hit and a payload are four words each.
        let per_copy = || self.scratch.iter().map(|size| size.per_quad * quads + size.per_copy).chain([4]);
        let in_one_buffer = profile.limits.binding / per_copy().max().unwrap_or(1);
        in_one_buffer.min(profile.limits.scratch / per_copy().sum::<usize>()).max(1)
    }

    /// Lets temporaries whose lives do not overlap share a buffer.
    fn sharing_scratch(mut self) -> Self {
        let mut last_use = HashMap::new();
        for (position, call) in self.calls.iter().enumerate() {
            last_use.extend(call.reads.iter().chain(&call.writes).map(|slot| (*slot, position)));
        }
        last_use.extend(self.results.iter().map(|(slot, _)| (*slot, usize::MAX)));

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
        for (slot, _) in &mut self.results {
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
