//! Operations on single elements that wait to be fused into one dispatch.

use super::call::Slot;
use super::operand::Held;
use crate::model::guard::Guard;
use crate::model::op::{Binary, Unary};

/// One dispatch of `pointwise.wgsl`: a read, and then whichever of the operations below it has, in this order.
#[derive(Clone, Debug)]
pub struct Chain {
    pub a: Input,
    pub fill: f32,
    pub guard: Option<Guard>,
    pub norm: Option<Norming>,
    /// The function of two elements, its other operand, and whether that operand comes first.
    pub binary: Option<(Binary, Input, bool)>,
    pub unary: Option<Unary>,
}

#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub held: Held,
    pub table: Option<Slot>,
}

#[derive(Clone, Copy, Debug)]
pub struct Norming {
    pub entries: Held,
    pub kind: Entry,
    pub channels: usize,
    pub run: usize,
}

/// What a chain's batch-norm step holds for each channel. The numbers are `NORM` in `pointwise.wgsl`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// The mean, the scale divided by the standard deviation, and the shift.
    BatchNorm = 1,
    Factor = 2,
    Int32Bias = 3,
    /// An int32 bias with a fault: the bias, and the change in the part of it that f32 cannot hold.
    FaultyInt32Bias = 4,
}
