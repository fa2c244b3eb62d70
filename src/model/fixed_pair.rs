//! The functions of two whole numbers that TFLite computes in more bits than an f32 has.

use crate::number::Multiplier;
use crate::number::fixed_point::{high_product, inverse_root, reciprocal, rounding_shift, saturating_shift, whole};

/// A function of `a` and `b`. The numbers are `FIXED` in `shaders/network/fixed_pair.wgsl`.
///
/// A *word* is a number of 31 bits that is held in the bits of an f32. See [`FixedPair::word`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FixedFunction {
    /// Shifts each operand to the left and applies its multiplier, adds them, and applies the third multiplier.
    Sum = 1,
    /// Like `Sum`, with `b` subtracted.
    Difference,
    /// Like `Difference`, squared before the third multiplier.
    SquaredDifference,
    /// `a * b`, times the third multiplier.
    Product,
    /// The word `a * 2^10 + b`.
    Join,
    /// A softmax's share in units of 2^-shift: the word `a`, with no whole bits, over the word `b`, with twelve.
    Share,
    /// `a * 2^shift` over the root of the word `b`.
    OverRoot,
}

/// A [`FixedFunction`] with its constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FixedPair {
    pub function: FixedFunction,
    pub shift: i32,
    pub multipliers: [Multiplier; 3],
    /// The least and the greatest result, unless that is a word.
    pub bounds: [i32; 2],
}

/// The bits of the float that holds the word 0. The 2^30 floats from there on are all normal numbers.
const FIRST_WORD: u32 = 0x2000_0000;

impl FixedPair {
    /// The shift of the first operand in [`FixedFunction::Join`].
    pub const JOINED_BITS: i32 = 10;

    /// A function that has no multipliers.
    pub fn plain(function: FixedFunction, shift: i32, bounds: [i32; 2]) -> Self {
        Self { function, shift, multipliers: Default::default(), bounds }
    }

    /// The low 31 bits of `number` as a normal float, which any engine copies and compares unchanged. The sign holds
    /// bit 30.
    pub fn word(number: i32) -> f32 {
        f32::from_bits(((number as u32) >> 30 << 31) | (FIRST_WORD + (number as u32 & 0x3fff_ffff)))
    }

    /// The number that `word` holds.
    pub fn number(word: f32) -> i32 {
        ((word.to_bits() >> 31 << 30) | (word.to_bits().wrapping_sub(FIRST_WORD) & 0x3fff_ffff)) as i32
    }

    #[inline(always)]
    pub fn apply(self, a: f32, b: f32) -> f32 {
        let ([first, second, last], shift) = (self.multipliers, self.shift);
        let scaled_a = first.times(whole(a).wrapping_shl(shift as u32));
        let scaled_b = second.times(whole(b).wrapping_shl(shift as u32));
        let difference = scaled_a.wrapping_sub(scaled_b);
        let result = match self.function {
            FixedFunction::Sum => last.times(scaled_a.wrapping_add(scaled_b)),
            FixedFunction::Difference => last.times(difference),
            FixedFunction::SquaredDifference => last.times(difference.wrapping_mul(difference)),
            FixedFunction::Product => last.times(whole(a).wrapping_mul(whole(b))),
            FixedFunction::Join => return Self::word((whole(a) << Self::JOINED_BITS).wrapping_add(whole(b))),
            FixedFunction::Share => {
                let (sum, zeros) = (Self::number(b).max(1), Self::number(b).max(1).leading_zeros() as i32);
                let inverse = saturating_shift(reciprocal(sum << zeros & i32::MAX), 1);
                rounding_shift(high_product(inverse, Self::number(a)), (43 - zeros - shift).max(0))
            }
            FixedFunction::OverRoot => {
                let root = inverse_root(Self::number(b));
                Multiplier { shift: root.shift + shift, ..root }.times(whole(a))
            }
        };
        result.max(self.bounds[0]).min(self.bounds[1]) as f32
    }
}
