//! The report on campaigns of single faults.

mod compare;
pub mod findings;
mod inputs;
mod protect;
mod schemes;
mod single;
mod tensors;

pub use compare::compare;
pub use single::fill;
