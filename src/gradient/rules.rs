//! Chooses the rule that takes a gradient back through each operation.

use super::tape::Tape;
use crate::error::Built;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Binary, Op};

impl Tape<'_> {
    /// The gradient of the computed operand at `position`, from the `gradient` of the node's output. It has the
    /// operand's elements, in any shape. It is `None` where the output does not follow small changes of the operand.
    pub fn back(&mut self, node: &Node, position: usize, gradient: ValueId) -> Built<Option<ValueId>> {
        let shape = self.forward.shape(&node.operands[position]);
        Ok(Some(match &node.op {
            Op::Linear(linear) => return self.back_through_layer(node, linear, gradient),
            Op::Product(product) => self.back_through_product(node, product, position, gradient)?,
            Op::Attention(attention) => self.back_through_attention(node, attention, position, gradient)?,
            Op::Lookup(lookup) => return self.back_through_table(node, lookup, gradient),
            Op::Pick(pick) if position == 0 => self.back_through_pick(node, pick, gradient)?,
            Op::Pick(_) | Op::Binary(Binary::Less | Binary::Equal) => return Ok(None),
            Op::Binary(Binary::Keep) if position == 1 => return Ok(None),
            Op::Norm(norm) => self.back_through_norm(node, norm, gradient)?,
            Op::Requantise(requantise) => self.back_through_requantise(node, requantise, gradient)?,
            Op::Unary(function) => self.back_through_unary(node, *function, gradient)?,
            Op::Store(codec) => self.back_through_rounding(node, codec, gradient)?,
            Op::Binary(function) => {
                let broadcast = self.back_through_binary(node, *function, position, gradient)?;
                self.unbroadcast(broadcast, shape)?
            }
            Op::Pool(pool) => return self.back_through_pool(node, pool, gradient),
            Op::Reshape => gradient,
            Op::Concat { axis } => {
                let first: usize = node.operands[..position].iter().map(|part| self.forward.shape(part)[*axis]).sum();
                self.builder.slice(gradient, *axis, first..first + shape[*axis])?
            }
            Op::Gather { sources, .. } => return self.scatter(gradient, sources, |at| at, shape.iter().product()),
        }))
    }
}
