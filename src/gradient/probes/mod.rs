//! The probes of each task: weighted sums of the outputs, each with how far it may move before the rule is broken.

mod boxes;
mod conditions;
pub mod outputs;
mod probe;
mod watched;

pub use conditions::conditions;
pub use probe::{Probe, pooled};
pub use watched::Probes;
