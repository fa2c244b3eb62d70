//! Lowers each step of a plan to the kernels.

use std::array::from_fn;
use std::borrow::Cow;

use super::batch::{Batch, Setting};
use super::elementwise::{self, Broadcast, Elements};
use super::matrix::Layer;
use super::products;
use super::sliding;
use super::tensor::{LANES, Octet, Tensor, flushed};
use super::{functions, overlay};
use crate::engine::executor::Copies;
use crate::model::op::{Binary, Linear, Op};
use crate::plan::channels::is_depthwise;
use crate::plan::{Action, Damage, Source, Step, StoredState, norm_entry};

/// A broadcast operand is laid out in runs of this many elements, which stay in the first-level cache.
const EXPANDED: usize = 256;

impl Batch<'_> {
    pub fn run(&mut self) {
        let Setting { plan, last_reads, .. } = self.setting;
        for position in plan.stage(self.stage) {
            let step = &plan.steps[position];
            let output = self.step(step, position);
            self.temps.insert(step.output, output);
            self.gathered.clear();
            for read in &step.reads {
                if let Source::Temp(temp) = read.source
                    && last_reads[temp.0] == position
                {
                    self.temps.remove(&temp);
                }
            }
        }
    }

    fn step(&mut self, step: &Step, position: usize) -> Tensor {
        if let Action::Change | Action::Expand { .. } = step.action {
            return self.overlay(step);
        }
        for read in step.reads.iter().filter(|_| self.stage > 0) {
            if let Source::Golden(value) = read.source {
                let mut gathered = Tensor::new(self.lane_groups.len(), read.elements());
                for (lane_group, to) in gathered.lane_groups_mut().enumerate() {
                    overlay::interleave(from_fn(|lane| self.golden(value, lane_group, lane)), to);
                }
                self.gathered.insert(value, gathered);
            }
        }
        match (step.action, step.op(&self.setting.graph.network)) {
            (Action::Inject { .. }, Some(Op::Linear(linear))) => self.inject(step, linear, position),
            (Action::Update { .. }, Some(Op::Linear(linear))) => self.update(step, linear, position),
            (Action::Strike | Action::Mask, _) => self.corrupt(step, position),
            (_, Some(op @ (Op::Norm(_) | Op::Unary(_) | Op::Store(_)))) => self.in_place(step, op, position),
            (_, Some(Op::Binary(function))) => self.binary(step, *function, position),
            (_, Some(Op::Linear(linear))) if !is_depthwise(linear) => {
                let (mut output, weights, bias) = (self.new_output(step), self.stored(step, 1), self.stored(step, 2));
                let inputs = Vec::from_iter(
                    (0..self.lane_groups.len()).map(|lane_group| self.computed(step.reads[0].source, lane_group)),
                );
                Layer { linear, weights: &weights, bias: (!bias.is_empty()).then_some(&bias), update: None }
                    .run(&inputs, &mut output);
                output
            }
            (_, Some(op)) => self.lane_group_by_lane_group(step, op),
            (_, None) => unreachable!("no plan has {step:?}"),
        }
    }

    fn inject(&mut self, step: &Step, linear: &Linear, position: usize) -> Tensor {
        let (mut output, area) = (self.start_from(step, 1, position), linear.window.input_area());
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            match self.damage(lane_group) {
                Damage::Weight { input, tap, by } => {
                    let from = &self.computed(step.reads[0].source, lane_group)[input as usize * area..][..area];
                    sliding::add_tap(&linear.window, tap as usize, flushed(by), from, to);
                }
                Damage::Bias { by } => functions::add(by, to),
                damage => unreachable!("a layer has no {damage:?}"),
            }
        }
        output
    }

    fn update(&mut self, step: &Step, linear: &Linear, position: usize) -> Tensor {
        let (mut output, weights) = (self.start_from(step, 1, position), self.stored(step, 1));
        let (rows, elements) = (linear.depth() / self.setting.plan.channels, output.elements);
        let trials = (0..self.lane_groups.len()).flat_map(|lane_group| (0..LANES).map(move |lane| (lane_group, lane)));
        let channels = Vec::from_iter(trials.map(|(lane_group, lane)| self.channel(lane_group, lane)));
        // Each channel's weights meet the lane groups that have it, in which the lanes of other channels are zero.
        let mut first = 0;
        for run in channels.chunk_by(|a, b| a == b) {
            let (lanes, lane_groups) = (first..first + run.len(), first / LANES..(first + run.len()).div_ceil(LANES));
            let mut inputs =
                Vec::from_iter(lane_groups.clone().map(|lane_group| self.computed(step.reads[0].source, lane_group)));
            let masked = [lane_groups.start, lane_groups.end - 1].map(|lane_group| {
                let keep = Octet(from_fn(|lane| f32::from(lanes.contains(&(lane_group * LANES + lane)))));
                let masked = inputs[lane_group - lane_groups.start]
                    .iter()
                    .map(|it| it.zip(keep, |x, keep| if keep == 0.0 { 0.0 } else { x }));
                keep.0.contains(&0.0).then(|| (lane_group - lane_groups.start, Vec::from_iter(masked)))
            });
            masked.iter().flatten().for_each(|(at, lane_group)| inputs[*at] = lane_group);
            let update = Some(run[0] * rows..(run[0] + 1) * rows);
            Layer { linear, weights: &weights, bias: None, update }
                .run(&inputs, &mut output[lane_groups.start * elements..lane_groups.end * elements]);
            first = lanes.end;
        }
        output
    }

    /// Applies a fault in an activation, or a copy's masks, to the stored words.
    fn corrupt(&mut self, step: &Step, position: usize) -> Tensor {
        let (mut output, Setting { plan, graph, copies, .. }) = (self.start_from(step, 0, position), self.setting);
        let value = plan.temp(step.output).value;
        let (codec, is_result) = (graph.network.codec(value), plan.results.contains(&Source::Temp(step.output)));
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            for (lane, trial) in
                self.lane_groups[lane_group].trials.iter().enumerate().take(self.lane_groups[lane_group].count)
            {
                let masks = match copies {
                    Copies::Masks(flips) => flips[trial.copy as usize].masks(value, trial.input as usize),
                    Copies::Hits(_) if let Damage::Word { element, mask } = self.damage(lane_group) => {
                        vec![(element, mask)].into()
                    }
                    Copies::Hits(_) => unreachable!("a strike has a word"),
                };
                for (index, mask) in masks.iter().map(|&(index, mask)| (index as usize, mask)) {
                    let element = &mut to[index - self.first(step.output, lane_group)].0[lane];
                    let faulty = codec.decode(index, mask.apply(codec.encode(index, *element)));
                    *element = if step.action == Action::Mask && !is_result { flushed(faulty) } else { faulty };
                }
            }
        }
        output
    }

    fn in_place(&mut self, step: &Step, op: &Op, position: usize) -> Tensor {
        let mut output = self.start_from(step, 0, position);
        if let Some(guard) = op.range_check() {
            self.alarms.resize(self.lane_groups.len(), Octet::default());
            for (alarms, to) in self.alarms.iter_mut().zip(output.lane_groups_mut()) {
                *alarms = alarms.zip(functions::check_range(guard, to), f32::max);
            }
            return output;
        }
        let parameters = [1, 2, 3, 4].map(|operand| self.stored(step, operand));
        let is_hit = matches!(step.action, Action::Run { stored: StoredState::Hit, .. });
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            let first = self.first(step.output, lane_group);
            match op {
                Op::Norm(norm) => elementwise::normalise(to, first, step.reads[0].shape[2..].iter().product(), |run| {
                    match is_hit.then(|| self.damage(lane_group)) {
                        Some(Damage::Entry(entry)) => entry,
                        _ => norm_entry(norm, parameters.each_ref().map(|values| values[run % values.len()])),
                    }
                }),
                Op::Unary(function) => functions::unary(*function, to),
                Op::Store(codec) => elementwise::store(codec, to, first),
                _ => unreachable!("{op:?} needs an output of its own"),
            }
        }
        output
    }

    fn binary(&mut self, step: &Step, function: Binary, position: usize) -> Tensor {
        let kept = usize::from(self.spent(step, 0, position).is_none() && self.spent(step, 1, position).is_some());
        let (mut output, shape) = (self.start_from(step, kept, position), &self.setting.plan.temp(step.output).shape);
        let (other, elements) = (&step.reads[1 - kept], output.elements);
        if let (Binary::AddInt32, Action::Run { stored: StoredState::Hit, .. }) = (function, step.action) {
            for (lane_group, to) in output.lane_groups_mut().enumerate() {
                let Damage::Entry([_, change, ..]) = self.damage(lane_group) else {
                    unreachable!("a bias has an entry")
                };
                functions::add(change, to);
            }
        }
        let (broadcast, mut expanded) = (Broadcast::new(&other.shape, shape), Tensor::new(1, EXPANDED));
        self.each_part(step, 1 - kept, |lane_group, part| {
            let (to, first) = (&mut output[lane_group * elements..][..elements], self.first(step.output, lane_group));
            if let Elements::Computed(from) = part.elements
                && other.elements() == shape.iter().product::<usize>()
            {
                return functions::binary(function, to, &from[first - part.first..], kept == 1);
            }
            for (to, first) in to.chunks_mut(EXPANDED).zip((first..).step_by(EXPANDED)) {
                broadcast.expand(part, first, &mut expanded[..to.len()]);
                functions::binary(function, to, &expanded, kept == 1);
            }
        });
        output
    }

    fn lane_group_by_lane_group(&self, step: &Step, op: &Op) -> Tensor {
        let (mut output, shape) = (self.new_output(step), &self.setting.plan.temp(step.output).shape);
        let elements = output.elements;
        if let Op::Concat { axis } = op {
            let (stride, mut offset) = (shape[*axis..].iter().product(), 0);
            for (operand, read) in step.reads.iter().enumerate() {
                let run: usize = read.shape[*axis..].iter().product();
                self.each_part(step, operand, |lane_group, part| {
                    let slabs = output[lane_group * elements..][..elements].chunks_mut(stride).enumerate();
                    slabs.for_each(|(slab, to)| part.copy(slab * run, false, &mut to[offset..][..run]));
                });
                offset += run;
            }
            return output;
        }
        let is_stored = |operand: usize| step.reads.get(operand).is_some_and(|read| read.source == Source::Stored);
        let [weights, bias] =
            [1, 2].map(|operand| if is_stored(operand) { self.stored(step, operand) } else { Cow::default() });
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            let (from, first) = (self.computed(step.reads[0].source, lane_group), self.first(step.output, lane_group));
            match op {
                Op::Product(product) => {
                    products::product(product, from, self.computed(step.reads[1].source, lane_group), to)
                }
                Op::Lookup(lookup) => products::lookup(lookup, from, &weights, to),
                Op::Pool(pool) => sliding::pool(pool.fold, &pool.window, from, to),
                Op::Linear(Linear { window, .. }) => {
                    let planes = from.chunks(window.input_area()).zip(to.chunks_mut(window.output_area()));
                    for (plane, (from, to)) in (first / window.output_area()..).zip(planes) {
                        let (weights, bias) = (&weights[plane * window.taps()..][..window.taps()], bias.get(plane));
                        sliding::depthwise(window, weights, bias.copied().unwrap_or(0.0), from, to);
                    }
                }
                Op::Gather { sources, fill } => {
                    let start = first / elements * from.len();
                    for (to, &source) in to.iter_mut().zip(&sources[first..]) {
                        *to = if source == Op::FILL { Octet::splat(*fill) } else { from[source as usize - start] };
                    }
                }
                _ => unreachable!("{op:?} is lowered elsewhere"),
            }
        }
        output
    }
}
