//! `inline-parity`: each word's lowest bit is replaced by the parity of its other bits, so it takes no extra bit.

use crate::model::tensor::{Role, Tensor};
use crate::number::PackedWords;

/// `word` with the lowest bit that makes its number of ones even.
fn with_parity(word: u32) -> u32 {
    word & !1 | ((word >> 1).count_ones() % 2)
}

/// The words that `tensor` stores under the scheme.
pub fn words(tensor: &Tensor) -> PackedWords {
    PackedWords::new(tensor.codec.format, tensor.words.iter().map(with_parity))
}

/// Why `tensor` cannot have the scheme, if it cannot.
pub fn obstacle(tensor: &Tensor) -> Option<&'static str> {
    let (codec, format) = (&tensor.codec, tensor.codec.format);
    let becomes_nan = |(index, word): (usize, u32)| {
        codec.decode(index, with_parity(word)).is_nan() && !codec.decode(index, word).is_nan()
    };
    match tensor.role {
        Role::Scale => {
            Some("holds scales or zero points, whose every bit is needed and for which 0 is no harmless value")
        }
        Role::FeatureIndex | Role::ChildIndex => Some("holds indices, whose every bit is needed"),
        Role::Other if !format.is_float() && tensor.formula.is_none() => {
            Some("holds whole numbers that may be indices, whose every bit is needed")
        }
        _ if format.bits() < 2 => Some("has words of one bit"),
        _ if format.is_float() && tensor.words.iter().enumerate().any(becomes_nan) => {
            Some("has a word that its parity bit would turn into NaN")
        }
        _ => None,
    }
}
