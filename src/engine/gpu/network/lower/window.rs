//! Pools, reductions and depthwise convolutions, in all of which a change to one channel stays in that channel.

use super::Call;
use super::call::Extent;
use super::lowering::Lowering;
use super::operand::Held;
use super::params::FoldParams;
use crate::engine::gpu::network::arrays::Array;
use crate::model::op::{Fold, Linear, Pool, Window};
use crate::plan::Step;

/// How a window is reduced: `FOLD` in `window.wgsl`.
#[derive(Clone, Copy)]
enum Folding {
    Max,
    Sum,
    Mean,
    Weighted,
}

impl Lowering<'_> {
    pub fn pool(&mut self, step: &Step, pool: &Pool) {
        let (folding, counted) = match pool.fold {
            Fold::Max => (Folding::Max, [0; 4]),
            Fold::Sum => (Folding::Sum, [0; 4]),
            Fold::Mean { counted } => (Folding::Mean, counted),
        };
        self.window(step, &pool.window, folding, counted, Held::UNUSED);
    }

    pub fn depthwise(&mut self, step: &Step, linear: &Linear) {
        let weights = self.stored(step, |node| Array::Taps { node });
        self.window(step, &linear.window, Folding::Weighted, [0; 4], weights);
    }

    fn window(&mut self, step: &Step, window: &Window, folding: Folding, counted: [usize; 4], weights: Held) {
        let (input, output) = (self.operand(step, 0), self.output(step.output));

        let (taps, loops) = (window.taps(), self.profile.limits.loops);
        let span = if self.profile.span * (taps + 1) <= loops { self.profile.span } else { 1 };
        let taps_per_dispatch = loops - 1;
        for first_tap in (0..taps).step_by(taps_per_dispatch) {
            let end_tap = taps.min(first_tap + taps_per_dispatch);
            let name = if matches!(folding, Folding::Weighted) { "depthwise" } else { "pool" };
            let kernel = self.kernel_spanning(name, "network/window.wgsl", output.is_one_channel(), span);
            let kernel = kernel.with("FOLD", folding as u32).with("RESUME", (first_tap > 0).into());
            let call = Call::new(kernel, Extent::PerQuad(output.count().div_ceil(span)))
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
            self.push(call);
        }
    }
}
