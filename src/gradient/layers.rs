//! The gradients of convolutions, dense layers and matrix products.

use super::moves::taps_of;
use super::tape::Tape;
use crate::error::Built;
use crate::model::layout::Layout;
use crate::model::network::{Node, ValueId};
use crate::model::op::{Linear, Op, Product, Window};
use crate::model::shape;

impl Tape<'_> {
    /// The gradient of a layer's input. It is another layer, which reads the same stored kernel in another order.
    pub fn back_through_layer(&mut self, node: &Node, linear: &Linear, gradient: ValueId) -> Built<Option<ValueId>> {
        let (Linear { inputs, outputs, groups, window }, taps) = (*linear, linear.window.taps());
        let kernel = node.views().next().expect("a layer has a kernel");
        let gradient = self.shaped(gradient, &[1, outputs, window.output[0], window.output[1]])?;
        let pad = [0, 1].map(|axis| ((window.size[axis] - 1) * window.dilation[axis]).checked_sub(window.pad[axis]));
        if let (2.., [1, 1], [Some(above), Some(left)]) = (taps, window.stride, pad) {
            // With a stride of 1, the gradient is a convolution with the kernel turned by half a turn.
            let strides = shape::strides(&[groups, outputs / groups, inputs / groups, taps]);
            let turned = Layout::build(vec![groups, inputs / groups, outputs / groups, taps], |axis, at| {
                Some(if axis == 3 { taps - 1 - at } else { at * strides[[0, 2, 1][axis]] })
            })?;
            let kernel = kernel.rearranged(turned).with_shape(&[inputs, outputs / groups, taps]);
            let window = Window { input: window.output, output: window.input, pad: [above, left], ..window };
            let opposite = Op::Linear(Linear { inputs: outputs, outputs: inputs, groups, window });
            return self.builder.apply(opposite, vec![gradient.into(), kernel.into()]).map(Some);
        }
        // Each tap of each input channel gets a plane, whose elements are then added up where the tap has read.
        let by_tap = kernel.with_shape(&[groups, outputs / groups, linear.depth()]).transposed(&[0, 2, 1])?;
        let by_tap = by_tap.with_shape(&[inputs * taps, outputs / groups]);
        let plane = Window::pointwise(window.output);
        let opposite = Op::Linear(Linear { inputs: outputs, outputs: inputs * taps, groups, window: plane });
        let of_taps = self.builder.apply(opposite, vec![gradient.into(), by_tap.into()])?;
        if window == plane {
            return Ok(Some(of_taps));
        }
        self.scatter(of_taps, &taps_of(&window, inputs)?.sources, |at| at, inputs * window.input_area())
    }

    pub fn back_through_product(
        &mut self,
        node: &Node,
        product: &Product,
        position: usize,
        gradient: ValueId,
    ) -> Built<ValueId> {
        let Product { batches, rows, depth, columns } = *product;
        let gradient = self.shaped(gradient, &[batches, rows, columns])?;
        let other = self.computed(&node.operands[1 - position])?;
        let other = self.shaped(other, &[[batches, depth, columns], [batches, rows, depth]][position])?;
        let other = self.builder.transpose(other, &[0, 2, 1])?;
        if position == 0 { self.builder.product(gradient, other) } else { self.builder.product(other, gradient) }
    }
}
