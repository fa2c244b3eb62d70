//! The native engine for networks, which lowers the same plans as the GPU engine.
//!
//! Its tensors hold eight trials side by side, so that every operation is a loop over whole vectors. Each thread takes a
//! few such *lane groups* from layer to layer in its own cache. When too few lane groups are left for all threads, the
//! threads share each operation instead.

mod array;
mod attention;
mod backend;
mod batch;
mod bench;
mod elementwise;
mod embedding;
mod functions;
mod fused;
mod head;
mod integers;
mod layer;
mod matrix;
mod narrow_bytes;
mod overlay;
pub mod prediction;
mod products;
mod requantise;
mod room;
mod rounds;
mod sliding;
mod steps;
mod stored;
mod tensor;
#[cfg(test)]
mod tests;
mod threads;
mod vector;
mod wide;
mod writer;

pub use backend::{NetworkEngine, instructions};
pub use bench::{KernelRate, arithmetic_peak, kernel_rates};
pub use room::Purpose;
pub use tensor::LANES;
pub use writer::{Draft, Writer};
