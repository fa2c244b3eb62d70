//! The report on campaigns of single faults.

mod array;
mod compare;
mod dry_run;
mod findings;
mod inputs;
mod language;
mod plan;
mod protect;
mod schemes;
mod single;
mod tensors;
pub mod variants;

pub use compare::compare;
pub use dry_run::plan;
pub use single::describe;
