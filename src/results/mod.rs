//! The result files: each summary as a type, the tables, and how they reach the disk.

pub mod code;
pub mod comparison;
pub mod fault_table;
pub mod files;
pub mod flat;
mod golden;
pub mod observe;
mod outcomes;
mod preamble;
pub mod run;
pub mod stored;
pub mod sweep;
mod verification;
mod words;

pub use golden::{Golden, Saturated};
pub use outcomes::{Outcomes, Rates};
pub use preamble::{Origin, Preamble, ShardState, Shortcut, Stage, TimeProfile, VERSION};
pub use verification::{Disagreement, Verification};
pub use words::{FaultAddress, WordValue};
