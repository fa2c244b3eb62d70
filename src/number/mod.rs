//! Number formats: how a value becomes a stored word, and back.

mod codec;
mod format;
mod fp8;

pub use codec::{Codec, largest_magnitude};
pub use format::Format;
pub use fp8::Fp8;

#[cfg(test)]
mod tests;
