//! A single fault, and the mask that every corruption comes down to.

use crate::model::network::ValueId;
use crate::model::tensor::TensorId;

/// An array that faults can hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Place {
    /// One of the model's stored tensors.
    Stored(TensorId),
    /// A network's input or an activation. A forest's feature values are value 0.
    Value(ValueId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FaultKind {
    StuckAt0,
    StuckAt1,
    Flip,
}

/// One broken bit of one element of some [`Place`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    /// Flat and row-major, in the file's own layout.
    pub index: u32,
    /// Bit 0 is the least significant.
    pub bit: u8,
    pub kind: FaultKind,
}

impl Fault {
    pub fn mask(self) -> Mask {
        let bit = 1 << self.bit;
        match self.kind {
            FaultKind::StuckAt0 => Mask { and: !bit, ..Mask::NONE },
            FaultKind::StuckAt1 => Mask { or: bit, ..Mask::NONE },
            FaultKind::Flip => Mask::flips(bit),
        }
    }
}

/// A change to a stored word: `(word & and | or) ^ xor`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mask {
    pub and: u32,
    pub or: u32,
    pub xor: u32,
}

impl Mask {
    pub const NONE: Self = Self { and: u32::MAX, or: 0, xor: 0 };

    pub fn flips(xor: u32) -> Self {
        Self { xor, ..Self::NONE }
    }

    pub fn apply(self, word: u32) -> u32 {
        (word & self.and | self.or) ^ self.xor
    }
}
