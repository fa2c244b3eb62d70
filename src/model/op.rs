//! The few operations that every file's operators are lowered to. All engines implement exactly these.

use std::sync::Arc;

pub use super::functions::{Binary, Unary};
use super::guard::Guard;
use crate::number::Codec;

/// An operation. Operands are computed values unless it says otherwise, and all data is row-major.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    /// A convolution or a dense layer. Operands: the input, the stored kernel and perhaps a stored bias.
    Linear(Linear),
    /// The matrix product of two computed operands.
    Product(Product),
    /// An embedding. Operands: the ids, and the stored table.
    Lookup(Lookup),
    /// Batch norm along axis 1. Operands: the input, then the stored scale, shift, mean and variance.
    Norm(Norm),
    Unary(Unary),
    /// Two operands that broadcast as in NumPy. One may be stored.
    Binary(Binary),
    /// A pool, or a reduction along an axis.
    Pool(Pool),
    /// A reshape, which keeps the elements in the same order.
    Reshape,
    /// Joins the operands along `axis`. Some may be stored.
    Concat {
        axis: usize,
    },
    /// Element `i` is the input's element `sources[i]`, or `fill` where that is [`Op::FILL`]. Transposes, slices,
    /// splits, pads and nearest-neighbour resizes are all this.
    Gather {
        /// The table is shared between the clones of a network, and between nodes that move elements alike.
        sources: Arc<[u32]>,
        fill: f32,
    },
    /// Rounds each element to a format: encodes it and decodes it again.
    Store(Codec),
}

impl Op {
    /// The source index of a gathered element that is padding.
    pub const FILL: u32 = u32::MAX;

    /// The range guard, if this operation is one that can raise an alarm.
    pub fn range_check(&self) -> Option<Guard> {
        if let Self::Unary(Unary::Guard(guard @ Guard { alarms: true, .. })) = self { Some(*guard) } else { None }
    }
}

/// A window that slides over a plane. Each pair is (rows, columns).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub input: [usize; 2],
    pub output: [usize; 2],
    pub size: [usize; 2],
    pub stride: [usize; 2],
    pub dilation: [usize; 2],
    /// The padding above and to the left. Whatever else a window overhangs is padding too.
    pub pad: [usize; 2],
}

impl Window {
    /// A single tap on a single element, as in a dense layer.
    pub const POINT: Self =
        Self { input: [1, 1], output: [1, 1], size: [1, 1], stride: [1, 1], dilation: [1, 1], pad: [0, 0] };

    pub fn taps(&self) -> usize {
        self.size[0] * self.size[1]
    }

    pub fn input_area(&self) -> usize {
        self.input[0] * self.input[1]
    }

    pub fn output_area(&self) -> usize {
        self.output[0] * self.output[1]
    }
}

/// A convolution over zero padding. A dense layer is one whose window is [`Window::POINT`].
///
/// The input is read as `[inputs, rows, columns]` and the kernel as `[outputs, inputs / groups, rows, columns]`,
/// whatever their shapes say. The bias has `outputs` elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Linear {
    pub inputs: usize,
    pub outputs: usize,
    pub groups: usize,
    pub window: Window,
}

impl Linear {
    /// The number of products that are summed in one output element.
    pub fn depth(&self) -> usize {
        self.inputs / self.groups * self.window.taps()
    }
}

/// A batch norm: `(x - mean) / (sqrt(variance + inside) + outside) * scale + shift`. ONNX has its epsilon inside,
/// Darknet outside.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Norm {
    pub inside: f32,
    pub outside: f32,
}

/// A batched matrix product: for each of `batches`, a matrix of `rows` by `depth` times one of `depth` by `columns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Product {
    pub batches: usize,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
}

/// An embedding lookup, which picks rows of `width` elements from a table of `rows`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lookup {
    pub rows: usize,
    pub width: usize,
}

impl Lookup {
    /// The row that `id` names. A negative id counts from the end, as in ONNX. Only a fault makes an id that names no
    /// row, on which a real runtime would crash or read stray memory, so the lookup then gives NaN.
    pub fn row(&self, id: f32) -> Option<usize> {
        let row = if id < 0.0 { id + self.rows as f32 } else { id };
        (row >= 0.0 && row < self.rows as f32).then_some(row as usize)
    }
}

/// A pool, which reduces each window of each of `planes` planes to one element.
///
/// A reduction along an axis is a pool too: the axis is the rows, what follows it the columns, and the window is one
/// whole column.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pool {
    pub fold: Fold,
    pub planes: usize,
    pub window: Window,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// The maximum, which is NaN if any element is. Padding is ignored.
    Max,
    Sum,
    /// The sum divided by the number of taps that fall on the input or within `counted` padding: (above, left, below,
    /// right).
    Mean {
        counted: [usize; 4],
    },
}

impl Fold {
    /// The mean of the taps that fall on the input.
    pub const MEAN: Self = Self::Mean { counted: [0; 4] };
}
