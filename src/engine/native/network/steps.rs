//! Lowers each step of a plan to the kernels.

use std::array::from_fn;

use super::batch::{Batch, Setting};
use super::matrix::Layer;
use super::tensor::{LANES, Octet, Tensor, flushed};
use super::{attention, functions, products, sliding};
use crate::engine::Watch;
use crate::engine::executor::Copies;
use crate::error::Result;
use crate::model::guard::Guard;
use crate::model::op::{Linear, Op};
use crate::plan::channels::is_depthwise;
use crate::plan::{Action, Damage, Source, Step};

/// A batch asks whether it should stop after about this many multiply-adds on eight trials: a tenth of a second.
const WORK_BETWEEN_CHECKS: u64 = 1 << 28;

impl Batch<'_> {
    /// Runs the steps of the batch's stage, unless `watch` stops it.
    pub fn run(&mut self, watch: &dyn Watch) -> Result<()> {
        let Setting { plan, graph, last_reads, .. } = self.setting;
        let (mut left, mut unchecked) = (plan.stage(self.stage), 0);
        while !left.is_empty() {
            let fusible = self.fusible(left.clone());
            let positions = left.start..left.start + fusible.max(1);
            let steps = &plan.steps[positions.clone()];
            if fusible > 0 {
                steps.iter().for_each(|step| self.gather_golden(step));
                self.run_fused(positions.clone());
            } else {
                let output = self.step(&steps[0], positions.start);
                self.temps.insert(steps[0].output, output);
            }
            self.gathered.clear();
            for read in steps.iter().flat_map(|step| &step.reads) {
                if let Source::Temp(temp) = read.source
                    && last_reads[temp.0] < positions.end
                {
                    self.temps.remove(&temp);
                }
            }
            unchecked += self.lane_groups.len() as u64 * plan.work_of(graph, &steps[0]);
            if unchecked > WORK_BETWEEN_CHECKS {
                watch.advance(0)?;
                unchecked = 0;
            }
            left.start = positions.end;
        }
        Ok(())
    }

    fn step(&mut self, step: &Step, position: usize) -> Tensor {
        if let Action::Change | Action::Expand { .. } = step.action {
            return self.overlay(step);
        }
        self.gather_golden(step);
        match (step.action, step.op(&self.setting.graph.network)) {
            (Action::Inject { .. }, Some(Op::Linear(linear))) => self.inject(step, linear, position),
            (Action::Update { .. }, Some(Op::Linear(linear))) => self.update(step, linear, position),
            (Action::ArrayFault { layer, place }, _) => self.array_fault(step, (layer, place), position),
            (Action::Strike | Action::Mask, _) => self.corrupt(step, position),
            (_, Some(op)) if let Some(guard) = op.range_check() => self.check_range(step, guard, position),
            (_, Some(Op::Linear(linear))) if !is_depthwise(linear) => self.layer(step, linear),
            (_, Some(Op::Lookup(lookup))) => self.lookup(step, lookup),
            (_, Some(Op::Concat { axis })) => self.concatenate(step, *axis),
            (_, Some(Op::Requantise(op))) => self.requantise_digits(step, op),
            (_, Some(op)) => self.lane_group_by_lane_group(step, op),
            (_, None) => unreachable!("no plan has {step:?}"),
        }
    }

    fn inject(&mut self, step: &Step, linear: &Linear, position: usize) -> Tensor {
        let (mut output, area) = (self.start_from(step, 1, position), linear.window.input_area());
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            match *self.damage(lane_group) {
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
            let output = &mut output[lane_groups.start * elements..lane_groups.end * elements];
            Layer { update, ..Layer::new(linear, &weights) }.run(&inputs, output, self.threads);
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
                    Copies::Hits(_) if let Damage::Word { element, mask } = *self.damage(lane_group) => {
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

    fn check_range(&mut self, step: &Step, guard: Guard, position: usize) -> Tensor {
        let mut output = self.start_from(step, 0, position);
        self.alarms.resize(self.lane_groups.len(), Octet::default());
        for (alarms, to) in self.alarms.iter_mut().zip(output.lane_groups_mut()) {
            *alarms = alarms.zip(functions::check_range(guard, to), f32::max);
        }
        output
    }

    fn concatenate(&self, step: &Step, axis: usize) -> Tensor {
        let (mut output, shape) = (self.new_output(step), &self.setting.plan.temp(step.output).shape);
        let (elements, stride, mut offset) = (output.elements, shape[axis..].iter().product(), 0);
        for (operand, read) in step.reads.iter().enumerate() {
            let run: usize = read.shape[axis..].iter().product();
            self.each_part(step, operand, |lane_group, part| {
                let slabs = output[lane_group * elements..][..elements].chunks_mut(stride).enumerate();
                slabs.for_each(|(slab, to)| part.copy(slab * run, false, &mut to[offset..][..run]));
            });
            offset += run;
        }
        output
    }

    fn lane_group_by_lane_group(&self, step: &Step, op: &Op) -> Tensor {
        let Setting { plan, graph, .. } = self.setting;
        let (mut output, threads) =
            (self.new_output(step), self.threads.for_work(4 * plan.work_of(graph, step) as usize));
        let (elements, [weights, bias]) = (output.elements, [1, 2].map(|operand| self.stored(step, operand)));
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            let (from, first) = (self.computed(step.reads[0].source, lane_group), self.first(step.output, lane_group));
            match op {
                Op::Product(product) => {
                    products::product(product, from, self.computed(step.reads[1].source, lane_group), to, threads)
                }
                Op::Pick(pick) => products::pick(pick, from, self.computed(step.reads[1].source, lane_group), to),
                Op::Attention(op) => attention::run(
                    op,
                    from_fn(|operand| self.computed(step.reads[operand].source, lane_group)),
                    to,
                    threads,
                ),
                Op::Pool(pool) => sliding::pool(pool.fold, &pool.window, from, to, threads),
                Op::Linear(Linear { window, .. }) => threads.each_piece(to, window.output_area(), |skipped, to| {
                    let from = from.chunks(window.input_area()).skip(skipped / window.output_area());
                    let planes = from.zip(to.chunks_mut(window.output_area()));
                    for (plane, (from, to)) in ((first + skipped) / window.output_area()..).zip(planes) {
                        let (weights, bias) = (&weights[plane * window.taps()..][..window.taps()], bias.get(plane));
                        sliding::depthwise(window, weights, bias.copied().unwrap_or(0.0), from, to);
                    }
                }),
                Op::Gather { sources, fill } => threads.each_piece(to, 1, |skipped, to| {
                    let start = first / elements * from.len();
                    for (to, &source) in to.iter_mut().zip(&sources[first + skipped..]) {
                        *to = if source == Op::FILL { Octet::splat(*fill) } else { from[source as usize - start] };
                    }
                }),
                _ => unreachable!("{op:?} is lowered elsewhere"),
            }
        }
        output
    }
}
