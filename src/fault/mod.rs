//! Faults: where they can be, how they are drawn, and the bit masks that represent them.

pub mod array;
pub mod ber;
mod corruption;
mod kind;
pub mod list;
mod mask;
mod models;
pub mod per_read;
pub mod permutation;
mod replacement;
pub mod sampling;
mod single;
pub mod site;
pub mod target;

pub use corruption::{Corruption, Masks, masks_of};
pub use kind::FaultKind;
pub use mask::{ArrayPlace, Mask, Place};
pub use models::FaultModel;
pub use replacement::Replacement;
pub use single::{Fault, FaultId};
