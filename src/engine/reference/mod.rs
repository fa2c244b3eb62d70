//! The reference engines, on the CPU: patch the model, run all of it, compare.
//!
//! They share no shortcut with the GPU engines, which is what makes them a check.

mod forest;
mod network;

#[cfg(test)]
pub use forest::FaultyCopy;
pub use forest::ForestEngine;
pub use network::NetworkEngine;
