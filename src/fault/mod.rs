//! Faults: where they can be, which are drawn, and the masks that they come down to.

pub mod ber;
mod corruption;
pub mod list;
mod mask;
pub mod per_read;
pub mod permutation;
pub mod sampling;
pub mod site;
pub mod target;

pub use corruption::{Corruption, Masks};
pub use mask::{Fault, FaultKind, Mask, Place};
