//! Faults: where they can be, which are drawn, and the masks that they come down to.

pub mod ber;
mod corruption;
mod mask;

pub use corruption::Corruption;
pub use mask::{Fault, FaultKind, Mask, Place};
