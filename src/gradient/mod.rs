//! The backward pass, and the probes whose gradients it computes. `bitstorm map` and the screen use both.
//!
//! A *probe* is a weighted sum of a network's outputs that follows what the task's rule looks at, such as a
//! classifier's margin. The backward pass is itself a [`Network`](crate::model::network::Network) of the ordinary
//! operations, so every engine runs it with the kernels that it has.

mod attention;
mod elementwise;
mod integers;
mod layers;
mod moves;
mod pass;
pub mod probes;
mod rules;
mod tape;
#[cfg(test)]
mod tests;

pub use pass::{BackwardPass, Evaluate, Wanted, runs};
