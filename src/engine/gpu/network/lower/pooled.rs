//! Fuses a max pool into the layer before it, so that the layer's own output need not be stored and read back.

use super::lowering::{Lowered, Lowering};
use super::operand::UNCLIPPED;
use crate::model::op::{Fold, Linear, Op, Pool, Unary, Window};
use crate::plan::TempId;

/// The largest pooling window that is fused. One invocation sums a whole window, so larger windows would leave too few
/// invocations to share the work.
const MOST_TAPS: usize = 16;

/// What `layer_pooled.wgsl` does to a layer's sums.
#[derive(Clone, Copy)]
pub(super) struct Pooling {
    pub clip: [f32; 2],
    pub window: Window,
    pub output: TempId,
}

impl Lowering<'_> {
    /// The pool that alone reads the `output` of `linear`, perhaps through a clip, if its windows do not overlap and
    /// have at most `most_taps`. The caller must then lower the pool's steps.
    pub fn take_over_pool(&mut self, linear: &Linear, output: TempId, most_taps: usize) -> Option<Pooling> {
        let next = self.only_reader(output).filter(|_| self.profile.pool_in_layers)?;
        let (clip, pool) = match next.op(self.network)? {
            Op::Unary(Unary::Clip { low, high }) => ([*low, *high], self.only_reader(next.output)?),
            _ => (UNCLIPPED, next),
        };
        let &Op::Pool(Pool { fold: Fold::Max, window, .. }) = pool.op(self.network)? else { return None };
        let apart = (0..2).all(|axis| window.stride[axis] >= window.size[axis]);
        if !apart || window.taps() > most_taps.min(MOST_TAPS) || window.input != linear.window.output {
            return None;
        }
        self.temps.insert(next.output, Lowered::PassedOver);
        Some(Pooling { clip, window, output: pool.output })
    }
}
