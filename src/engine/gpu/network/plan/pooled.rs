//! A max pool that the layer before it takes over, so that the layer's own output need not be stored and read back.

use super::operand::UNCLIPPED;
use super::planner::Planner;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Fold, Linear, Op, Pool, Unary, Window};

/// One invocation sums a whole window, so larger ones would leave too few invocations to share the work.
const MOST_TAPS: usize = 16;

/// What `layer_pooled.wgsl` does to a layer's sums.
#[derive(Clone, Copy)]
pub(super) struct Pooling {
    pub clip: [f32; 2],
    pub window: Window,
    /// The pool's. The values before it stay clean in the plan, so their nodes are passed over.
    pub output: ValueId,
}

impl Planner<'_> {
    /// The pool that alone reads the `output` of `linear`, perhaps through a clip, if its windows do not overlap.
    pub fn pooling_after(&self, linear: &Linear, output: ValueId) -> Option<Pooling> {
        let next = self.only_reader(output).filter(|_| self.fuse && self.profile.pool_in_layers)?;
        let (clip, node) = match next.op {
            Op::Unary(Unary::Clip { low, high }) => ([low, high], self.only_reader(next.output)?),
            _ => (UNCLIPPED, next),
        };
        let Op::Pool(Pool { fold: Fold::Max, window, .. }) = node.op else { return None };
        let apart = (0..2).all(|axis| window.stride[axis] >= window.size[axis]);
        let suits = apart && window.taps() <= MOST_TAPS && window.input == linear.window.output;
        suits.then_some(Pooling { clip, window, output: node.output })
    }

    /// The node that reads `value`, if nothing else needs it: no other node, output or mask.
    fn only_reader(&self, value: ValueId) -> Option<&Node> {
        let reader = self.network.nodes.iter().find(|node| node.inputs().any(|input| input == value));
        reader.filter(|_| self.readers[value.0] == 1 && !self.is_masked(value))
    }
}
