//! Number formats: how a value becomes a stored word, and back.

mod codec;
pub mod fixed_point;
mod format;
mod fp8;
mod meaning;
mod packed;

pub use codec::{Codec, Groups, largest_magnitude};
pub use fixed_point::Multiplier;
pub use format::Format;
pub use fp8::Fp8;
pub use meaning::Meaning;
pub use packed::PackedWords;

#[cfg(test)]
mod tests;
