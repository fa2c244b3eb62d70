//! A fault in one word, and how results tell the faults of a campaign apart.

use super::kind::{FaultKind, STRIKE_GROUP_NUMBER};
use super::mask::Mask;

/// One faulty bit, a few, or the whole word, in one element of a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fault {
    /// The element's flat, row-major index, in the model file's own layout.
    pub index: u32,
    /// The bit's position in the word. Bit 0 is the least significant.
    pub bit: u8,
    pub kind: FaultKind,
}

impl Fault {
    /// The fault that inverts the bits of `xor`, which must not be zero.
    pub fn flipping(index: u32, xor: u32) -> Self {
        let (bit, pattern) = (xor.trailing_zeros() as u8, xor >> xor.trailing_zeros());
        Self { index, bit, kind: if pattern == 1 { FaultKind::Flip } else { FaultKind::Flips(pattern) } }
    }

    /// The bit that users see. A fault that replaces its whole word has none.
    pub fn shown_bit(self) -> Option<u8> {
        (!self.kind.is_whole_word()).then_some(self.bit)
    }

    #[inline]
    pub fn mask(self) -> Mask {
        self.kind.mask(self.bit)
    }
}

/// Identifies the fault or strike group of a row of results, within the row's tensor. Engines never see this type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultId {
    Single(Fault),
    /// A fault list's strike group (faults that occur together) with this `number`. It is listed under the element and
    /// the bit of its first row.
    StrikeGroup {
        index: u32,
        bit: u8,
        number: u32,
    },
}

impl FaultId {
    pub fn index(self) -> u32 {
        self.numbers()[0]
    }

    /// The index, the bit, and the kind's numbers. Journals store these numbers, and equally bad faults are sorted by
    /// them.
    pub fn numbers(self) -> [u32; 6] {
        let (index, bit, [kind, first, second, third]) = match self {
            Self::Single(Fault { index, bit, kind }) => (index, bit, kind.numbers()),
            Self::StrikeGroup { index, bit, number } => (index, bit, [STRIKE_GROUP_NUMBER, number, 0, 0]),
        };
        [index, bit.into(), kind, first, second, third]
    }

    pub fn from_numbers([index, bit, kind @ ..]: [u32; 6]) -> Option<Self> {
        let bit = bit.try_into().ok()?;
        Some(match kind {
            [STRIKE_GROUP_NUMBER, number, ..] => Self::StrikeGroup { index, bit, number },
            _ => Self::Single(Fault { index, bit, kind: FaultKind::from_numbers(kind)? }),
        })
    }
}
