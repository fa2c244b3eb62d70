//! Plans: what to dispatch for a batch, decided without a device.
//!
//! A plan holds for every size of batch. `shaders/network/batch.wgsl` explains how a batch is laid out.

mod finish;
mod linear;
mod operand;
mod params;
mod planner;
mod pointwise;
mod pooled;
mod step;
mod storage;
mod window;

use std::collections::{BTreeSet, HashMap};
use std::fmt;

pub use finish::{COUNTER_ROW, DETECTION_WORDS, Finish, MOMENTS_WORDS};
pub use planner::Origin;
pub use step::{Batch, Size, Slot, Step};

use super::graph::Graph;
use crate::engine::gpu::Profile;
use crate::model::network::ValueId;

#[derive(Debug)]
pub struct Plan {
    pub steps: Vec<Step>,
    /// The size of each [`Slot::Scratch`].
    pub scratch: Vec<Size>,
    /// What is fetched after the steps; [`Finish`] says what it is.
    pub results: Vec<(Slot, Size)>,
}

impl Plan {
    pub fn new(graph: &Graph, profile: &Profile, origin: Origin<'_>, finish: Finish<'_>) -> Self {
        planner::Planner::new(graph, profile, origin).plan(finish).sharing_scratch()
    }

    /// A plan that only fetches golden `value`.
    pub fn fetching(graph: &Graph, value: ValueId) -> Self {
        let size = Size { per_input_quad: 4 * graph.elements(value), ..Size::default() };
        Self { steps: Vec::new(), scratch: Vec::new(), results: vec![(Slot::Golden(graph.root(value)), size)] }
    }

    /// The golden values that it reads.
    pub fn golden_values(&self) -> BTreeSet<ValueId> {
        let slots = self.steps.iter().flat_map(|step| &step.reads).chain(self.results.iter().map(|(slot, _)| slot));
        slots.filter_map(|slot| if let Slot::Golden(value) = slot { Some(*value) } else { None }).collect()
    }

    /// The work of one copy on `quads` quads of inputs, in multiply-adds or the time that they take.
    pub fn work(&self, quads: usize) -> u64 {
        self.steps.iter().map(|step| step.work(quads)).sum::<u64>().max(1)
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
        for (position, step) in self.steps.iter().enumerate() {
            last_use.extend(step.reads.iter().chain(&step.writes).map(|slot| (*slot, position)));
        }
        last_use.extend(self.results.iter().map(|(slot, _)| (*slot, usize::MAX)));

        // Each buffer, with the step after which it is free.
        let mut buffers: Vec<(Size, usize)> = Vec::new();
        let mut homes: HashMap<Slot, Slot> = HashMap::new();
        for (position, step) in self.steps.iter_mut().enumerate() {
            for slot in step.reads.iter_mut().chain(&mut step.writes) {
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

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.steps
            .iter()
            .try_for_each(|step| writeln!(f, "{}: {:?} -> {:?}", step.kernel.name, step.reads, step.writes))
    }
}
