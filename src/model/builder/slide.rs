//! Where a convolution's or a pool's window goes.

use crate::error::Built;
use crate::model::op::Window;
use crate::model::shape;

/// How a window moves. Each pair is (rows, columns); a 1-D signal is one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slide {
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// The padding above, to the left, below and to the right.
    pub pad: [usize; 4],
    /// Whether a last window may overhang the padding, so long as it does not start beyond the input.
    pub ceil: bool,
}

impl Default for Slide {
    fn default() -> Self {
        Self::square(1, 0)
    }
}

impl Slide {
    /// A slide with the same stride along both axes, and the same padding on all sides.
    pub fn square(stride: usize, pad: usize) -> Self {
        Self { stride: [stride; 2], dilation: [1; 2], pad: [pad; 4], ceil: false }
    }

    /// The window of `size` over a value of shape `[batch, channels, rows, columns]` or `[batch, channels, columns]`.
    pub(super) fn window(&self, over: &[usize], size: [usize; 2]) -> Built<Window> {
        let input = match *over {
            [_, _, columns] => [1, columns],
            [_, _, rows, columns] => [rows, columns],
            _ => return Err(format!("only 1-D and 2-D windows are supported, and its input has shape {over:?}")),
        };
        shape::elements(&size)?;
        let mut output = [0; 2];
        for axis in 0..2 {
            let (stride, dilation) = (self.stride[axis], self.dilation[axis]);
            let (before, after) = (self.pad[axis], self.pad[axis + 2]);
            if size[axis] == 0 || stride == 0 || dilation == 0 {
                return Err("a window's size, stride and dilation must be at least 1".into());
            }
            if [stride, dilation, before, after].iter().any(|&figure| shape::elements(&[figure]).is_err()) {
                return Err("its stride, dilation or padding is larger than any tensor can be".into());
            }
            let span = (size[axis] - 1) * dilation + 1;
            let slack = if self.ceil { stride - 1 } else { 0 };
            let room = (input[axis] + before + after + slack).checked_sub(span);
            let room = room.ok_or_else(|| format!("a window of {size:?} does not fit its input of {input:?}"))?;
            let last = room / stride;
            output[axis] = last + usize::from(!self.ceil || last * stride < input[axis] + before);
        }
        let pad = [self.pad[0], self.pad[1]];
        Ok(Window { input, output, size, stride: self.stride, dilation: self.dilation, pad })
    }
}

/// The shape that `window` makes of a value of shape `over`, with `channels` channels.
pub(super) fn output_shape(over: &[usize], channels: usize, window: &Window) -> Vec<usize> {
    [&[over[0], channels], &window.output[4 - over.len()..]].concat()
}
