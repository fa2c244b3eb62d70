//! The state of a lowering: which buffer holds each of the plan's temporaries.

use std::collections::HashMap;

use super::call::{Call, Extent, Size, Slot};
use super::chain::Chain;
use super::operand::{Coverage, Held, Overlay};
use super::params::FillParams;
use crate::engine::gpu::network::arrays::Array;
use crate::engine::gpu::{Kernel, Profile};
use crate::model::network::{Network, ValueId};
use crate::model::op::Op;
use crate::plan::channels::is_depthwise;
use crate::plan::{Action, Graph, Plan, Source, Step, TempId};

/// A verdict in which all four trials are `LIVE`.
const ALL_LIVE: u32 = 0x0101_0101;

#[derive(Clone, Debug)]
pub(super) enum Lowered {
    Held(Held),
    /// The temporary is not computed yet, in case its reader can join the chain.
    Pending(Box<Chain>),
    /// The temporary was computed in the previous stage, and is still in that stage's order of trials.
    Carried(Held),
    /// The temporary is never stored, since the call that made it also ran its only reader.
    PassedOver,
}

pub(super) struct Lowering<'a> {
    pub graph: &'a Graph,
    pub network: &'a Network,
    pub profile: &'a Profile,
    pub plan: &'a Plan,
    pub stage: usize,
    pub verdicts: Slot,
    pub temps: HashMap<TempId, Lowered>,
    /// For each temporary, the steps that read it, once for each operand. A temporary that outlasts the stage has
    /// `None` too.
    readers: Vec<Vec<Option<&'a Step>>>,
    /// Whether the results are golden values, which go to their [`Slot::Golden`].
    makes_golden: bool,
    /// In a packed stage, the golden values that have been gathered for its trials.
    gathered: HashMap<ValueId, Held>,
    pub tables: Vec<Vec<u32>>,
    pub calls: Vec<Call>,
    pub scratch: Vec<Size>,
}

impl<'a> Lowering<'a> {
    pub fn new(graph: &'a Graph, profile: &'a Profile, plan: &'a Plan, stage: usize, makes_golden: bool) -> Self {
        let mut readers = vec![Vec::new(); plan.temps.len()];
        let reads = plan.steps[plan.stage(stage)]
            .iter()
            .flat_map(|step| step.reads.iter().map(move |read| (read.source, Some(step))));
        let kept = plan
            .filters
            .get(stage)
            .map_or(plan.results.clone(), |filter| filter.carried.iter().copied().map(Source::Temp).collect());
        for (source, reader) in reads.chain(kept.into_iter().map(|source| (source, None))) {
            if let Source::Temp(temp) = source {
                readers[temp.0].push(reader);
            }
        }
        let (network, (temps, gathered, tables, calls)) = (&*graph.network, Default::default());
        let (verdicts, scratch) = (Slot::Scratch(0), vec![Size::per_quad(1)]);
        Self {
            graph,
            network,
            profile,
            plan,
            stage,
            verdicts,
            temps,
            readers,
            makes_golden,
            gathered,
            tables,
            calls,
            scratch,
        }
    }

    /// Lowers the stage's steps. The previous stage has left the tensors that are `carried`.
    pub fn steps(&mut self, carried: &[(TempId, Held)]) {
        for (index, &(temp, held)) in carried.iter().enumerate() {
            self.temps.insert(temp, Lowered::Carried(Held { slot: Slot::Carried(index), ..held }));
        }
        self.fill(self.verdicts, if self.plan.stops_early { 0 } else { ALL_LIVE });
        for step in &self.plan.steps[self.plan.stage(self.stage)] {
            if !self.temps.contains_key(&step.output) {
                self.step(step);
            }
        }
    }

    fn step(&mut self, step: &Step) {
        match (step.action, step.op(self.network)) {
            (Action::Inject { .. }, Some(Op::Linear(linear))) => self.inject(step, linear),
            (Action::Strike, _) | (_, Some(Op::Store(_))) => self.store(step),
            (Action::Change | Action::Expand { .. }, _) if self.stage > 0 => self.overlay_step(step),
            (Action::Change, _) => self.change(step),
            (Action::Expand { .. }, _) => self.expand(step),
            (Action::Mask, _) => self.mask(step),
            (Action::ArrayFault { layer, place }, _) => self.array_fault(step, layer, place),
            (_, Some(Op::Linear(linear))) if is_depthwise(linear) => self.depthwise(step, linear),
            (_, Some(Op::Linear(linear))) => self.linear(step, linear),
            (_, Some(Op::Product(product))) => self.product(step, product),
            (_, Some(Op::Attention(attention))) => self.attention(step, attention),
            (_, Some(Op::Lookup(lookup))) => self.lookup(step, lookup),
            (_, Some(Op::Pick(pick))) => self.pick(step, pick),
            (_, Some(Op::Pool(pool))) => self.pool(step, pool),
            (_, Some(Op::Norm(_))) => self.norm(step),
            (_, Some(Op::Requantise(op))) => self.requantise(step, op),
            (_, Some(Op::Unary(function))) => self.unary(step, *function),
            (_, Some(Op::Binary(function))) => self.binary(step, *function),
            (_, Some(Op::Gather { fill, .. })) => self.gather(step, *fill),
            (_, Some(Op::Concat { axis })) => self.concat(step, *axis),
            (_, Some(Op::Reshape) | None) => unreachable!("no plan has {step:?}"),
        }
    }

    /// The step that reads `temp`, if nothing else needs it.
    pub fn only_reader(&self, temp: TempId) -> Option<&'a Step> {
        if let [reader] = self.readers[temp.0][..] { reader } else { None }
    }

    /// Whether `temp` must be stored with any pending clip applied. A temporary that is carried to the next stage need
    /// not be, since its readers can clip it.
    pub fn is_result(&self, temp: TempId) -> bool {
        self.stage == self.plan.filters.len() && self.readers[temp.0].iter().any(Option::is_none)
    }

    /// The buffer that holds the golden `value` for each input of the chunk.
    pub fn golden_buffer(&self, value: ValueId) -> Held {
        Held::new(Slot::Golden(self.graph.root(value)), Coverage::Golden, self.graph.elements(value))
    }

    /// The buffer that holds the golden `value` for each trial of the batch.
    pub fn golden(&mut self, value: ValueId) -> Held {
        let golden = self.golden_buffer(value);
        if self.stage > 0 && !self.gathered.contains_key(&value) {
            let output = self.temporary(golden.elements, false);
            self.overlay(
                Overlay { golden: Some(golden), dirty: None, is_change: false, fill: 0.0 },
                output,
                None,
                &[golden.elements],
            );
            self.gathered.insert(value, output);
        }
        *self.gathered.get(&value).unwrap_or(&golden)
    }

    pub fn table(&mut self, words: Vec<u32>) -> Slot {
        self.tables.push(words);
        Slot::Table(self.tables.len() - 1)
    }

    /// The buffer that holds the computed tensor `source`.
    pub fn held(&mut self, source: Source) -> Held {
        match source {
            Source::Golden(value) => self.golden(value),
            Source::Temp(temp) => match self.temps[&temp].clone() {
                Lowered::Held(held) => held,
                Lowered::Pending(chain) => self.run_chain(temp, *chain),
                Lowered::Carried(held) => {
                    let output = self.temporary(held.elements, false);
                    self.overlay(
                        Overlay { golden: None, dirty: Some(temp), is_change: false, fill: 0.0 },
                        output,
                        None,
                        &[held.elements],
                    );
                    self.temps.insert(temp, Lowered::Held(output));
                    output
                }
                Lowered::PassedOver => unreachable!("{temp:?} has no other reader"),
            },
            Source::Stored => unreachable!("a stored operand needs its node"),
        }
    }

    /// The buffer that holds a step's operand, whether computed or stored.
    pub fn operand(&mut self, step: &Step, operand: usize) -> Held {
        match step.reads[operand].source {
            Source::Stored => self.stored(step, |node| Array::Operand { node, operand }),
            source => self.held(source),
        }
    }

    /// The buffer that `temp` is about to be computed into.
    pub fn output(&mut self, id: TempId) -> Held {
        let temp = self.plan.temp(id);
        let held = match self.makes_golden && self.is_result(id) {
            true => self.golden_buffer(temp.value),
            false => self.temporary(temp.shape.iter().product(), temp.one_channel),
        };
        self.temps.insert(id, Lowered::Held(held));
        held
    }

    pub fn temporary(&mut self, elements: usize, one_channel: bool) -> Held {
        let coverage = if one_channel { Coverage::OneChannel { channels: self.plan.channels } } else { Coverage::Full };
        let held = Held::new(Slot::Unused, coverage, elements);
        Held { slot: self.scratch(Size::per_quad(4 * held.count())), ..held }
    }

    pub fn scratch(&mut self, size: Size) -> Slot {
        self.scratch.push(size);
        Slot::Scratch(self.scratch.len() - 1)
    }

    /// Sets every word of a scratch buffer.
    pub fn fill(&mut self, slot: Slot, word: u32) {
        let Slot::Scratch(index) = slot else { unreachable!("{slot:?} is not scratch") };
        let size = self.scratch[index];
        let call = Call::new(self.kernel("fill", "network/fill.wgsl", false), Extent::Words(size));
        let params = FillParams { per_quad: size.per_quad as u32, per_input_quad: size.per_input_quad as u32, word };
        self.push(call.params(params).buffers([], [slot]));
    }

    pub fn kernel(&self, name: &'static str, file: &'static str, one_channel: bool) -> Kernel {
        self.kernel_spanning(name, file, one_channel, self.profile.span)
    }

    pub fn kernel_spanning(&self, name: &'static str, file: &'static str, one_channel: bool, span: usize) -> Kernel {
        Kernel::new(name, file, self.profile.workgroup)
            .with("TEXTURES", self.profile.textures.into())
            .with("PAIR_WORDS", self.profile.pair_words.into())
            .with("REDUCE", self.profile.reduce_in_groups.into())
            .with("ONE_CHANNEL", one_channel.into())
            .with("SPAN", span as u32)
    }

    /// A call that divides `count` elements of each quad among its invocations.
    pub fn over(&self, kernel: Kernel, count: usize) -> Call {
        Call::new(kernel, Extent::PerQuad(count.div_ceil(self.profile.span))).costing(0, count)
    }

    pub fn push(&mut self, call: Call) {
        self.calls.push(call);
    }
}
