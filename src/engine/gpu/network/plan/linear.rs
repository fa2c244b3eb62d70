//! Convolutions and dense layers: the faulted one, the update after it, and those that run in full.

use super::operand::{Held, Reach, UNCLIPPED};
use super::planner::{Planner, shader};
use super::pooled::Pooling;
use super::step::Extent;
use super::window::geometry;
use super::{Slot, Step};
use crate::engine::gpu::TEAM;
use crate::engine::gpu::network::arrays::Array;
use crate::engine::gpu::network::tiling::{STEP, Tiling};
use crate::model::network::ValueId;
use crate::model::op::Linear;

/// What the sums start from: `START` in `linear.wgsl`.
#[derive(Clone, Copy)]
enum Start {
    Zero,
    Golden,
    Output,
}

impl Planner<'_> {
    pub fn inject(&mut self, index: usize, linear: &Linear) {
        let (from, to) = self.ends(index);
        let (input, golden, output) = (self.golden(from), self.golden(to), self.output(to, true));
        let step = self.over(self.kernel("inject", &[shader!("inject")], true), output.count());
        let step = step.counts(geometry(&linear.window)).counts([input.elements, output.elements]);
        self.push(step.buffers([input.slot, golden.slot], [output.slot]));
    }

    pub fn linear(&mut self, index: usize, linear: &Linear) {
        let (from, to) = self.ends(index);
        let update = self.is_narrow(from) && linear.groups == 1 && linear.inputs.is_multiple_of(self.channels());
        let input = if update { self.change(from) } else { self.held_for(from, false) };
        let golden = if update { self.golden(to).slot } else { Slot::Unused };

        let tiling = Tiling::new(linear, self.profile);
        let area = linear.window.output_area();
        let products = if update { linear.depth() / self.channels() } else { linear.depth() };
        let (rows, bias_row) = if update { (products, u32::MAX) } else { (products + 1, products as u32) };
        // Each member of a team may need a turn of its own.
        let rows_per_dispatch = self.profile.depth.min(STEP * (self.profile.limits.loops / TEAM).max(4));
        let pooling = self.pooling_after(linear, to);
        let pooling =
            pooling.filter(|pooling| rows.next_multiple_of(STEP) * pooling.window.taps() <= rows_per_dispatch);
        let layer = if pooling.is_some() { shader!("layer_pooled") } else { shader!("layer_plain") };
        let pooling = pooling.unwrap_or(Pooling { clip: UNCLIPPED, window: linear.window, output: to });
        let output = self.output(pooling.output, false);
        // An update reads the change from its own first element on, and the weights from its channel's first row.
        let source = if update { Held::new(input.slot, Reach::Wide, input.count()) } else { input };

        for part in 0..tiling.parts() {
            let weights = self.stored(index, Array::Weights { node: index, part });
            let mut weight_strides = weights.strides();
            if update {
                weight_strides[3] = (products * tiling.channels / 4) as u32;
            }
            let blocks = tiling.blocks(part);
            let outputs = (blocks.len() * tiling.channels).min(linear.outputs) * area;
            for first_row in (0..rows).step_by(rows_per_dispatch) {
                let end_row = rows.min(first_row + rows_per_dispatch);
                let start = match (first_row, update) {
                    (0, false) => Start::Zero,
                    (0, true) => Start::Golden,
                    _ => Start::Output,
                };
                let team = if self.profile.share_weights { shader!("team_sharing") } else { shader!("team_alone") };
                let kernel =
                    (self.kernel(if update { "update" } else { "linear" }, &[shader!("linear"), team, layer], update))
                        .with("CHANNELS", tiling.channels as u32)
                        .with("ROW_SIZE", tiling.channels as u32 / 4)
                        .with("PARTS", (STEP * tiling.channels / 4).div_ceil(TEAM) as u32)
                        .with("STEP", STEP as u32)
                        .with("TEAM", TEAM as u32)
                        .with("OWN_WEIGHTS", (weight_strides != [0; 4]).into())
                        .with("START", start as u32);
                let step =
                    Step::new(kernel, Extent::Tiles { area: pooling.window.output_area(), blocks: blocks.len() })
                        .words(source.source().chain(weight_strides))
                        .counts(geometry(&linear.window).chain(geometry(&pooling.window)))
                        .floats(pooling.clip)
                        .counts([first_row, end_row, products])
                        .words([bias_row])
                        .counts([tiling.block_words() / 4, blocks.start, blocks.len()])
                        .counts([tiling.group_blocks, tiling.group_outputs, source.elements / linear.groups])
                        .counts([self.graph.elements(to), output.elements])
                        .buffers([input.slot, weights.slot, golden, self.verdicts], [output.slot])
                        .costing(outputs * (end_row.min(products) - first_row), outputs);
                self.push(step);
            }
        }
    }

    /// Narrow `value` less its golden self.
    fn change(&mut self, value: ValueId) -> Held {
        let faulty = self.held(value);
        let change = self.temporary(faulty.elements, true);
        self.stop_unless_changed(value);
        let step = self.over(self.kernel("change", &[shader!("change")], true), change.count());
        let step = step.words(faulty.source()).counts([change.count(), change.elements]);
        self.push(step.buffers([faulty.slot, self.golden(value).slot], [change.slot, self.verdicts]));
        change
    }
}
