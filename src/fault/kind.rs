//! Every kind of fault: its name, its mask, and its numbers in journals.
//!
//! `docs/adding-a-fault-kind.md` walks through adding one.

use std::borrow::Cow;

use super::mask::Mask;

/// The journal number that marks a strike group. No kind may take it.
pub(super) const STRIKE_GROUP_NUMBER: u32 = 4;

/// What a fault does to its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FaultKind {
    StuckAt0,
    StuckAt1,
    Flip,
    /// Several flips in one word: a burst, or the part of a burst that an error-correcting code fails to correct. Bit 0
    /// of the pattern stands for the fault's `bit`.
    Flips(u32),
    /// The whole word, of `width` bits, becomes `word`. The fault's `bit` is 0.
    Word {
        word: u32,
        width: u8,
    },
    /// Like [`Self::Word`], where `word` is the nearest to a real number. `value` has the bits of that f32.
    Set {
        word: u32,
        width: u8,
        value: u32,
    },
}

impl FaultKind {
    /// The kinds that lie in one bit.
    pub const OF_ONE_BIT: [Self; 3] = [Self::StuckAt0, Self::StuckAt1, Self::Flip];

    /// Every kind of fault. The kinds that hold numbers get the `arguments`.
    fn all([word, width, value]: [u32; 3]) -> [Self; 6] {
        let width = width.clamp(1, 32) as u8;
        let [set, whole] = [Self::Set { word, width, value }, Self::Word { word, width }];
        [Self::StuckAt0, Self::StuckAt1, Self::Flip, Self::Flips(word), whole, set]
    }

    /// The kind's name in `faults.csv`, in fault lists and in `--replay`.
    pub fn name(self) -> Cow<'static, str> {
        match self {
            Self::StuckAt0 => "sa0".into(),
            Self::StuckAt1 => "sa1".into(),
            Self::Flip | Self::Flips(_) => "flip".into(),
            Self::Word { word, .. } => format!("word:{word:#x}").into(),
            Self::Set { value: 0, .. } => "zero".into(),
            Self::Set { value, .. } => match f32::from_bits(value) {
                value if value == 0.0 || (1e-6..1e10).contains(&value.abs()) => format!("set:{value}").into(),
                value => format!("set:{value:e}").into(),
            },
        }
    }

    /// The change that this kind of fault makes at `bit`.
    #[inline]
    pub fn mask(self, bit: u8) -> Mask {
        match self {
            Self::StuckAt0 => Mask { and: !(1 << bit), ..Mask::NONE },
            Self::StuckAt1 => Mask { or: 1 << bit, ..Mask::NONE },
            Self::Flip => Mask::flips(1 << bit),
            Self::Flips(pattern) => Mask::flips(pattern << bit),
            Self::Word { word, width } | Self::Set { word, width, .. } => {
                Mask { and: word | !(u32::MAX >> (32 - width)), or: word, xor: 0 }
            }
        }
    }

    /// The kind's number and its arguments. Journals and seeded hashes hold them, so a number can never change.
    pub fn numbers(self) -> [u32; 4] {
        match self {
            Self::StuckAt0 => [0, 0, 0, 0],
            Self::StuckAt1 => [1, 0, 0, 0],
            Self::Flip => [2, 0, 0, 0],
            Self::Flips(pattern) => [3, pattern, 0, 0],
            Self::Word { word, width } => [5, word, width.into(), 0],
            Self::Set { word, width, value } => [6, word, width.into(), value],
        }
    }

    pub fn from_numbers([number, arguments @ ..]: [u32; 4]) -> Option<Self> {
        Self::all(arguments).into_iter().find(|kind| kind.numbers()[0] == number)
    }

    /// Whether the fault replaces its whole word, and so lies in no one bit.
    pub fn is_whole_word(self) -> bool {
        matches!(self, Self::Word { .. } | Self::Set { .. })
    }

    /// A burst of `size` adjacent flips.
    pub fn burst(size: u8) -> Self {
        if size > 1 { Self::Flips(u32::MAX >> (32 - size)) } else { Self::Flip }
    }

    /// The size of the burst, which is 1 for every other kind.
    pub fn size(self) -> u8 {
        if let Self::Flips(pattern) = self { pattern.count_ones() as u8 } else { 1 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ARGUMENTS: [u32; 3] = [0b101, 3, 2.5_f32.to_bits()];

    #[test]
    fn each_kind_keeps_its_name_its_number_and_its_effect_on_a_word() {
        // The last two columns are the faulty words that a fault in bit 1 makes of 0b0000 and of 0b1111.
        let expected = [
            ("sa0", 0, 0b0000, 0b1101),
            ("sa1", 1, 0b0010, 0b1111),
            ("flip", 2, 0b0010, 0b1101),
            ("flip", 3, 0b1010, 0b0101),
            ("word:0x5", 5, 0b0101, 0b1101),
            ("set:2.5", 6, 0b0101, 0b1101),
        ];
        for (kind, expected) in FaultKind::all(ARGUMENTS).into_iter().zip(expected) {
            assert_eq!((&*kind.name(), kind.numbers()[0], kind.mask(1).apply(0), kind.mask(1).apply(0b1111)), expected);
        }
    }

    #[test]
    fn every_kind_is_read_back_from_a_journal() {
        for kind in FaultKind::all(ARGUMENTS) {
            assert_eq!(FaultKind::from_numbers(kind.numbers()), Some(kind));
        }
        assert_eq!(FaultKind::from_numbers([STRIKE_GROUP_NUMBER, 0, 0, 0]), None);
    }
}
