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
    /// Several flips in one word: a burst, or what a code leaves of one. Bit 0 of the pattern is the fault's own bit.
    Flips(u32),
    /// The first row of a fault list's strike group with this number. It stands for all the rows, and has no mask.
    Group(u32),
}

impl FaultKind {
    /// So many adjacent flips.
    pub fn burst(size: u8) -> Self {
        if size > 1 { Self::Flips(u32::MAX >> (32 - size)) } else { Self::Flip }
    }

    /// How many bits it breaks in its word.
    pub fn size(self) -> u8 {
        if let Self::Flips(pattern) = self { pattern.count_ones() as u8 } else { 1 }
    }

    pub fn is_stuck_at(self) -> bool {
        matches!(self, Self::StuckAt0 | Self::StuckAt1)
    }

    /// Its number and its argument, as journals and seeded hashes take them.
    pub fn numbers(self) -> [u32; 2] {
        match self {
            Self::StuckAt0 => [0, 0],
            Self::StuckAt1 => [1, 0],
            Self::Flip => [2, 0],
            Self::Flips(pattern) => [3, pattern],
            Self::Group(group) => [4, group],
        }
    }
}

/// One broken bit, or a few, of one element of some [`Place`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    /// Flat and row-major, in the file's own layout.
    pub index: u32,
    /// Bit 0 is the least significant.
    pub bit: u8,
    pub kind: FaultKind,
}

impl Fault {
    /// The fault that inverts the bits of `xor`, of which there must be some.
    pub fn flipping(index: u32, xor: u32) -> Self {
        let (bit, pattern) = (xor.trailing_zeros() as u8, xor >> xor.trailing_zeros());
        Self { index, bit, kind: if pattern == 1 { FaultKind::Flip } else { FaultKind::Flips(pattern) } }
    }

    pub fn mask(self) -> Mask {
        let bit = 1 << self.bit;
        match self.kind {
            FaultKind::StuckAt0 => Mask { and: !bit, ..Mask::NONE },
            FaultKind::StuckAt1 => Mask { or: bit, ..Mask::NONE },
            FaultKind::Flip => Mask::flips(bit),
            FaultKind::Flips(pattern) => Mask::flips(pattern << self.bit),
            FaultKind::Group(_) => Mask::NONE,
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

    /// This change followed by `next`.
    pub fn then(self, next: Self) -> Self {
        let [of_zeros, of_ones] = [0, u32::MAX].map(|word| next.apply(self.apply(word)));
        Self { and: of_zeros ^ of_ones, or: 0, xor: of_zeros }
    }

    pub fn apply(self, word: u32) -> u32 {
        (word & self.and | self.or) ^ self.xor
    }
}
