//! Pools, reductions and depthwise convolutions, which all keep a narrow tensor narrow.

use super::Step;
use super::operand::Held;
use super::params::FoldParams;
use super::planner::Planner;
use super::step::Extent;
use crate::engine::gpu::network::arrays::Array;
use crate::model::op::{Fold, Linear, Pool, Window};

/// `FOLD` in `window.wgsl`.
#[derive(Clone, Copy)]
enum Folding {
    Max,
    Sum,
    Mean,
    Weighted,
}

impl Planner<'_> {
    pub fn pool(&mut self, index: usize, pool: &Pool) {
        let (folding, counted) = match pool.fold {
            Fold::Max => (Folding::Max, [0; 4]),
            Fold::Sum => (Folding::Sum, [0; 4]),
            Fold::Mean { counted } => (Folding::Mean, counted),
        };
        self.window(index, &pool.window, folding, counted, Held::UNUSED);
    }

    pub fn depthwise(&mut self, index: usize, linear: &Linear) {
        let weights = self.stored(index, Array::Taps { node: index });
        self.window(index, &linear.window, Folding::Weighted, [0; 4], weights);
    }

    fn window(&mut self, index: usize, window: &Window, folding: Folding, counted: [usize; 4], weights: Held) {
        let (from, to) = self.ends(index);
        let planes = self.graph.elements(to) / window.output_area();
        let narrow = self.is_narrow(from) && planes.is_multiple_of(self.channels());
        let (input, output) = (self.held_for(from, narrow), self.output(to, narrow));

        let (taps, loops) = (window.taps(), self.profile.limits.loops);
        let span = if self.profile.span * (taps + 1) <= loops { self.profile.span } else { 1 };
        let taps_per_dispatch = loops - 1;
        for first_tap in (0..taps).step_by(taps_per_dispatch) {
            let end_tap = taps.min(first_tap + taps_per_dispatch);
            let name = if matches!(folding, Folding::Weighted) { "depthwise" } else { "pool" };
            let kernel = self.kernel_spanning(name, "network/window.wgsl", narrow, span);
            let kernel = kernel.with("FOLD", folding as u32).with("RESUME", (first_tap > 0).into());
            let step = Step::new(kernel, Extent::PerQuad(output.count().div_ceil(span)))
                .params(FoldParams {
                    input: input.source(),
                    weight_strides: weights.strides(),
                    window: (*window).into(),
                    counted_before: [counted[0] as u32, counted[1] as u32],
                    counted_after: [counted[2] as u32, counted[3] as u32],
                    count: output.count() as u32,
                    first_tap: first_tap as u32,
                    end_tap: end_tap as u32,
                })
                .buffers([input.slot, weights.slot], [output.slot])
                .costing(0, output.count() * (end_tap - first_tap));
            self.push(step);
        }
    }
}
