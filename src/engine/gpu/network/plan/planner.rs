//! The walk over the graph that decides which tensors are clean, narrow or wide.

use std::collections::HashMap;

use super::operand::{Held, Reach};
use super::params::{FillParams, WidenParams};
use super::pointwise::Chain;
use super::step::Extent;
use super::{Finish, Plan, Size, Slot, Step};
use crate::engine::gpu::network::arrays::Array;
use crate::engine::gpu::network::graph::Graph;
use crate::engine::gpu::network::injection::{Entry, Injection};
use crate::engine::gpu::network::tiling::is_depthwise;
use crate::engine::gpu::{Kernel, Profile};
use crate::fault::Place;
use crate::model::network::{Network, Operand, ValueId};
use crate::model::op::Op;

/// A verdict in which all four trials are `LIVE`.
const ALL_LIVE: u32 = 0x0101_0101;

/// What makes a plan's trials differ from golden.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// Nothing: this is the golden pass, which computes every value into its [`Slot::Golden`].
    Golden,
    /// One fault for each copy.
    Single(&'a Injection),
    /// Any number of masks for each copy, in these places. Whatever they reach is wide.
    Masks(&'a [Place]),
}

/// A value that can differ from golden.
#[derive(Clone, Debug)]
pub(super) enum Dirty {
    Held(Held),
    /// Not computed yet, in case its reader can join the chain.
    Pending(Box<Chain>),
}

pub(super) struct Planner<'a> {
    pub graph: &'a Graph,
    pub network: &'a Network,
    pub profile: &'a Profile,
    pub origin: Origin<'a>,
    pub verdicts: Slot,
    /// Whether a value may be left out of memory, as part of a chain or as a clip that its readers apply.
    pub fuse: bool,
    /// Values not in here are clean.
    pub dirty: HashMap<ValueId, Dirty>,
    /// For each value, the operands and outputs that read it and have not been planned yet.
    pub readers: Vec<usize>,
    widened: HashMap<ValueId, Held>,
    steps: Vec<Step>,
    scratch: Vec<Size>,
}

impl<'a> Planner<'a> {
    pub fn new(graph: &'a Graph, profile: &'a Profile, origin: Origin<'a>) -> Self {
        let network = &*graph.network;
        let mut readers = vec![0; network.values.len()];
        for value in network.nodes.iter().flat_map(|node| node.inputs()).chain([graph.output]) {
            readers[value.0] += 1;
        }
        let (dirty, widened) = (HashMap::new(), HashMap::new());
        let (verdicts, scratch) = (Slot::Scratch(0), vec![Size::per_quad(1)]);
        Self { graph, network, profile, origin, verdicts, fuse: false, dirty, readers, widened, steps: vec![], scratch }
    }

    pub fn plan(mut self, finish: Finish<'_>) -> Plan {
        self.fuse = !matches!(self.origin, Origin::Golden) && !matches!(finish, Finish::Observe { .. });
        self.fill(self.verdicts, ALL_LIVE);
        self.corrupt(self.network.input);
        for (index, node) in self.network.nodes.iter().enumerate() {
            if self.is_reached(index) {
                self.node(index);
            }
            for input in node.inputs() {
                self.readers[input.0] -= 1;
            }
            self.corrupt(node.output);
        }
        let results = self.finish(finish);
        Plan { steps: self.steps, scratch: self.scratch, results }
    }

    fn is_reached(&self, index: usize) -> bool {
        let node = &self.network.nodes[index];
        matches!(self.origin, Origin::Golden)
            || self.faulted_operand(index).is_some()
            || self.has_masks(index)
            || node.inputs().any(|input| self.dirty.contains_key(&input))
    }

    fn node(&mut self, index: usize) {
        let node = &self.network.nodes[index];
        match &node.op {
            Op::Linear(linear) if self.faulted_operand(index).is_some() => self.inject(index, linear),
            Op::Linear(linear) if is_depthwise(linear) => self.depthwise(index, linear),
            Op::Linear(linear) => self.linear(index, linear),
            Op::Pool(pool) => self.pool(index, pool),
            Op::Norm(_) => self.norm(index),
            Op::Unary(function) => self.unary(index, *function),
            Op::Binary(function) => self.binary(index, *function),
            Op::Gather { sources, fill } => self.gather(index, sources, *fill),
            Op::Reshape => self.reshape(index),
            Op::Concat { axis } => self.concat(index, *axis),
            Op::Store(_) => self.store(index),
        }
    }

    /// The first computed operand of a node, and its output.
    pub fn ends(&self, index: usize) -> (ValueId, ValueId) {
        let node = &self.network.nodes[index];
        (node.inputs().next().expect("every node has a computed operand"), node.output)
    }

    /// The operand of this node that single faults are in.
    pub fn faulted_operand(&self, index: usize) -> Option<usize> {
        match self.origin {
            Origin::Single(Injection { entry: Entry::Operand { node, operand }, .. }) if *node == index => {
                Some(*operand)
            }
            _ => None,
        }
    }

    /// Whether copies have masks in any stored operand of this node.
    pub fn has_masks(&self, index: usize) -> bool {
        let Origin::Masks(places) = self.origin else { return false };
        self.network.nodes[index].views().any(|view| places.contains(&Place::Stored(view.tensor)))
    }

    /// Whether copies have masks in `value`.
    pub fn is_masked(&self, value: ValueId) -> bool {
        matches!(self.origin, Origin::Masks(places) if places.contains(&Place::Value(value)))
    }

    /// How many channels a narrow tensor is one of.
    pub fn channels(&self) -> usize {
        if let Origin::Single(injection) = self.origin { injection.channels } else { 1 }
    }

    pub fn is_narrow(&self, value: ValueId) -> bool {
        match self.dirty.get(&value) {
            Some(Dirty::Held(held)) => held.is_narrow(),
            Some(Dirty::Pending(chain)) => chain.narrow,
            None => false,
        }
    }

    pub fn golden(&self, value: ValueId) -> Held {
        Held::new(Slot::Golden(self.graph.root(value)), Reach::Golden, self.graph.elements(value))
    }

    /// `value` in a buffer, as wide or narrow as it is.
    pub fn held(&mut self, value: ValueId) -> Held {
        match self.dirty.get(&value).cloned() {
            Some(Dirty::Held(held)) => held,
            Some(Dirty::Pending(chain)) => self.run_chain(value, *chain),
            None => self.golden(value),
        }
    }

    /// `value` for a step that is `narrow`, or else needs every channel.
    pub fn held_for(&mut self, value: ValueId, narrow: bool) -> Held {
        let held = self.held(value);
        if narrow || !held.is_narrow() {
            return held;
        }
        if let Some(wide) = self.widened.get(&value) {
            return *wide;
        }
        // Golden is clipped already, and clipping twice does no harm.
        let wide = Held { clip: held.clip, ..self.temporary(held.elements, false) };
        let kernel = self.kernel("widen", "network/widen.wgsl", true);
        let step = self
            .over(kernel, wide.elements)
            .params(WidenParams { narrow_count: held.count() as u32, elements: wide.elements as u32 });
        self.push(step.buffers([held.slot, self.golden(value).slot], [wide.slot]));
        self.widened.insert(value, wide);
        wide
    }

    /// Any operand of a node, for a step that is `narrow` or not.
    pub fn operand(&mut self, node: usize, operand: usize, narrow: bool) -> Held {
        match &self.network.nodes[node].operands[operand] {
            Operand::Value(value) => self.held_for(*value, narrow),
            Operand::Stored(_) => self.stored(node, Array::Operand { node, operand }),
        }
    }

    /// The buffer that `value` is about to be computed into.
    pub fn output(&mut self, value: ValueId, narrow: bool) -> Held {
        if matches!(self.origin, Origin::Golden) {
            return self.golden(value);
        }
        let held = self.temporary(self.graph.elements(value), narrow);
        self.dirty.insert(value, Dirty::Held(held));
        held
    }

    pub fn temporary(&mut self, elements: usize, narrow: bool) -> Held {
        let reach = if narrow { Reach::Narrow { channels: self.channels() } } else { Reach::Wide };
        let held = Held::new(Slot::Unused, reach, elements);
        Held { slot: self.scratch(Size::per_quad(4 * held.count())), ..held }
    }

    pub fn scratch(&mut self, size: Size) -> Slot {
        self.scratch.push(size);
        Slot::Scratch(self.scratch.len() - 1)
    }

    /// Sets every word of a scratch buffer.
    pub fn fill(&mut self, slot: Slot, word: u32) {
        self.push(self.filling(slot, word));
    }

    fn filling(&self, slot: Slot, word: u32) -> Step {
        let Slot::Scratch(index) = slot else { unreachable!("{slot:?} is not scratch") };
        let size = self.scratch[index];
        let step = Step::new(self.kernel("fill", "network/fill.wgsl", false), Extent::Words(size));
        let params = FillParams { per_quad: size.per_quad as u32, per_input_quad: size.per_input_quad as u32, word };
        step.params(params).buffers([], [slot])
    }

    /// Lets trials stop unless `change.wgsl` finds `value` changed, if nothing else that is still needed can differ.
    pub fn stop_unless_changed(&mut self, value: ValueId) {
        let alone = self.dirty.keys().all(|other| *other == value || self.readers[other.0] == 0);
        if alone && self.profile.shortcuts.stop_early {
            self.steps[0] = self.filling(self.verdicts, 0);
        }
    }

    pub fn kernel(&self, name: &'static str, file: &'static str, narrow: bool) -> Kernel {
        self.kernel_spanning(name, file, narrow, self.profile.span)
    }

    pub fn kernel_spanning(&self, name: &'static str, file: &'static str, narrow: bool, span: usize) -> Kernel {
        Kernel::new(name, file, self.profile.workgroup)
            .with("TEXTURES", self.profile.textures.into())
            .with("PAIR_WORDS", self.profile.pair_words.into())
            .with("NARROW", narrow.into())
            .with("SPAN", span as u32)
    }

    /// A step that shares out `count` elements of each quad.
    pub fn over(&self, kernel: Kernel, count: usize) -> Step {
        Step::new(kernel, Extent::PerQuad(count.div_ceil(self.profile.span))).costing(0, count)
    }

    pub fn push(&mut self, step: Step) {
        self.steps.push(step);
    }
}
