//! Runs a whole layer with the kernel that suits it, and spares a language model the positions before a fault.

use std::array::from_fn;

use super::batch::{Batch, Setting};
use super::matrix::Layer;
use super::overlay::interleave;
use super::stored::Values;
use super::tensor::{LANES, Octet, Tensor};
use super::threads::Threads;
use super::wide::{Input, WideLayer, is_wide};
use crate::engine::executor::{Copies, Trial};
use crate::model::op::{Linear, Window};
use crate::plan::{Damage, Step};

/// Runs `linear`, whose `bias` may be empty. `output` has a lane group for each of `inputs`.
pub fn run(
    linear: &Linear,
    [kernel, bias]: [&Values<'_>; 2],
    inputs: &[Input<'_>],
    output: &mut [Octet],
    threads: Threads,
) {
    let bias = (!bias.is_empty()).then_some(&bias[..]);
    if let Some(bytes) = kernel.narrow_bytes() {
        let each = inputs.iter().zip(output.chunks_mut(linear.outputs * linear.window.output_area()));
        each.for_each(|(input, output)| bytes.run(linear, bias, input.elements, output, threads));
    } else if is_wide(linear) {
        WideLayer { linear, weights: kernel.of_wide_layer(), bias }.run(inputs, output, threads);
    } else {
        let inputs = Vec::from_iter(inputs.iter().map(|input| input.elements));
        Layer { bias, ..Layer::new(linear, kernel) }.run(&inputs, output, threads);
    }
}

/// Runs a language model's layer on `columns` single positions, which lie side by side in the lane groups of `input`.
/// Each sum equals the one that the layer has for the whole text.
pub fn run_on_columns(
    linear: &Linear,
    stored: [&Values<'_>; 2],
    input: &[Octet],
    columns: usize,
    threads: Threads,
) -> Vec<Octet> {
    let trials = (0..columns).step_by(LANES).map(|first| LANES.min(columns - first));
    let inputs =
        Vec::from_iter(input.chunks(linear.inputs).zip(trials).map(|(elements, trials)| Input { elements, trials }));
    let mut output = bytemuck::zeroed_vec(inputs.len() * linear.outputs);
    run(&Linear { window: Window::POINT, ..*linear }, stored, &inputs, &mut output, threads);
    output
}

impl Setting<'_> {
    /// The first position of a language model's text that the fault of `trial` can change. It is 0 for any other model.
    pub fn first_changed_position(&self, trial: Trial) -> usize {
        match (&self.graph.network.decoder, self.copies) {
            (Some(decoder), Copies::Hits(hits))
                if let Damage::Word { element, .. } = hits[trial.copy as usize].damage =>
            {
                element as usize % decoder.positions
            }
            _ => 0,
        }
    }
}

impl Batch<'_> {
    pub fn layer(&self, step: &Step, linear: &Linear) -> Tensor {
        let (mut output, kernel, bias) = (self.new_output(step), self.stored(step, 1), self.stored(step, 2));
        let (clean, positions) = (self.clean_positions(step, linear), linear.window.output[1]);
        let input = |lane_group: usize| Input {
            elements: &self.computed(step.reads[0].source, lane_group)[clean..],
            trials: self.lane_groups[lane_group].count,
        };
        let inputs = Vec::from_iter((0..self.lane_groups.len()).map(input));
        if clean == 0 {
            run(linear, [&kernel, &bias], &inputs, &mut output, self.threads);
            return output;
        }
        let later = Linear { window: Window { output: [1, positions - clean], ..linear.window }, ..*linear };
        let mut changed = Tensor::new(inputs.len(), linear.outputs * (positions - clean));
        run(&later, [&kernel, &bias], &inputs, &mut changed, self.threads);
        let value = self.setting.plan.temp(step.output).value;
        for (lane_group, to) in output.lane_groups_mut().enumerate() {
            interleave(from_fn(|lane| self.golden(value, lane_group, lane)), to, self.threads);
            for (to, from) in to.chunks_mut(positions).zip(changed.lane_group(lane_group).chunks(positions - clean)) {
                to[clean..].copy_from_slice(from);
            }
        }
        output
    }

    /// How many of the first positions can be copied from the layer's golden output, since they come before the fault
    /// of every trial.
    fn clean_positions(&self, step: &Step, linear: &Linear) -> usize {
        let Setting { graph, plan, golden, .. } = self.setting;
        let positions = graph.network.decoder.as_ref().map(|decoder| decoder.positions);
        let is_at_hand = || golden.contains_key(&plan.temp(step.output).value);
        if positions != Some(linear.window.output[1]) || step.cropped.is_some() || !is_at_hand() {
            return 0;
        }
        let trials = self.lane_groups.iter().flat_map(|lane_group| lane_group.trials);
        trials.map(|trial| self.setting.first_changed_position(trial)).min().unwrap_or(0)
    }
}
