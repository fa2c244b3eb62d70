//! Builds a network that repeats the nodes of another, as a backward pass does.

use super::Builder;
use crate::error::Built;
use crate::model::guard::Guard;
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::{Op, Unary};

impl Builder {
    /// Starts a network with one input of `width` values, and with the stored tensors of `original` under their ids.
    pub fn with_tensors_of(original: &Network, width: usize) -> Built<Self> {
        let mut builder = Self::new("", &[1, width])?;
        builder.network.tensors.clone_from(&original.tensors);
        Ok(builder)
    }

    /// Appends what `node` of `original` computes, from `operands`. A range check is repeated without its alarm.
    pub fn repeat(&mut self, original: &Network, node: &Node, operands: Vec<Operand>) -> Built<ValueId> {
        let op = match node.op.range_check() {
            Some(guard) => Op::Unary(Unary::Guard(Guard { alarms: false, ..guard })),
            None => node.op.clone(),
        };
        let output = original.value(node.output);
        let repeated = self.push(op, operands, output.shape.clone())?;
        self.network.values[repeated.0].codec.clone_from(&output.codec);
        Ok(repeated)
    }

    /// The network as it has been built, with no outputs and with every id unchanged.
    pub fn unfinished(self) -> Network {
        self.network
    }
}
