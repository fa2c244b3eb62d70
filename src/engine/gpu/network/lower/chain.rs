//! Operations on single elements that wait to be fused into one dispatch.

use super::call::Slot;
use super::operand::Held;
use crate::model::guard::Guard;
use crate::model::op::{Binary, Unary};

/// One dispatch of `pointwise.wgsl`: a read, and then the links that it has, in this order.
#[derive(Clone, Debug)]
pub struct Chain {
    pub a: Input,
    pub fill: f32,
    pub guard: Option<Guard>,
    pub norm: Option<Norming>,
    /// With whether the other operand comes first.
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
    /// Whether an entry is one factor, and not a batch norm's three numbers.
    pub only_scales: bool,
    pub channels: usize,
    pub run: usize,
}
