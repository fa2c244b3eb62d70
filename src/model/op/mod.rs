//! The few operations that every file's operators are lowered to. All engines implement exactly these.
//!
//! Each operation's name, shape, cost and reference evaluation are in its `impl Operation`, in a file of this folder.

mod attention;
mod elementwise;
mod linear;
mod lookup;
mod matrix;
mod moves;
mod norm;
mod operation;
mod pick;
mod pool;
mod product;
mod requantise;
mod window;

use std::sync::Arc;

pub use attention::Attention;
pub use linear::Linear;
pub use lookup::Lookup;
pub use moves::gather;
pub use norm::Norm;
pub use operation::{Batch, Operation};
pub use pick::Pick;
pub use pool::{Fold, Pool};
pub use product::Product;
pub use requantise::{ChannelScaling, Digits, Requantise};
pub use window::Window;

pub use super::fixed_pair::{FixedFunction, FixedPair};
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
    /// A decoder's causal attention, on five computed operands.
    Attention(Attention),
    /// An embedding. Operands: the ids, and the stored table.
    Lookup(Lookup),
    /// Picks elements by computed positions. Operands: the elements, and the positions.
    Pick(Pick),
    /// Batch norm along axis 1. Operands: the input, then the stored scale, shift, mean and variance.
    Norm(Norm),
    /// Takes integer sums to levels in fixed point. Operands: the sums, then the stored multipliers and bias.
    Requantise(Requantise),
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
    pub const FILL: u32 = moves::FILL;

    /// Calls `ask` with the operation's [`Operation`], which gives its name, shape, cost and reference evaluation.
    pub fn definition<T>(&self, ask: impl FnOnce(&dyn Operation) -> T) -> T {
        match self {
            Self::Linear(linear) => ask(linear),
            Self::Product(product) => ask(product),
            Self::Attention(attention) => ask(attention),
            Self::Lookup(lookup) => ask(lookup),
            Self::Pick(pick) => ask(pick),
            Self::Norm(norm) => ask(norm),
            Self::Requantise(requantise) => ask(requantise),
            Self::Unary(function) => ask(function),
            Self::Binary(function) => ask(function),
            Self::Pool(pool) => ask(pool),
            Self::Reshape => ask(&moves::Reshape),
            Self::Concat { axis } => ask(&moves::Concat { axis: *axis }),
            Self::Gather { sources, fill } => ask(&moves::Gather { sources, fill: *fill }),
            Self::Store(codec) => ask(codec),
        }
    }

    /// The range guard, if this operation is one that can raise an alarm.
    pub fn range_check(&self) -> Option<Guard> {
        if let Self::Unary(Unary::Guard(guard @ Guard { alarms: true, .. })) = self { Some(*guard) } else { None }
    }
}
