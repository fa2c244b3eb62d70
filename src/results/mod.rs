//! The result files: each summary as a type, the tables, and how they reach the disk.

pub mod array;
pub mod code;
pub mod comparison;
mod coverage;
pub mod fault_table;
pub mod files;
pub mod fit;
pub mod flat;
mod golden;
pub mod json;
pub mod map;
pub mod observe;
mod outcomes;
mod preamble;
mod protection;
pub mod run;
pub mod search;
pub mod stored;
mod strike_group;
pub mod sweep;
pub mod test_inputs;
pub mod variants;
mod verification;
mod words;

pub use golden::{Golden, Saturated};
pub use outcomes::{Outcomes, Rates};
pub use preamble::{Origin, Preamble, ShardState, Shortcut, Stage, TimeProfile, VERSION};
pub use protection::{PlanRow, ProtectionFacts};
pub use strike_group::{GroupRow, StrikeGroup};
pub use verification::{Disagreement, Verification};
pub use words::{FaultAddress, WordValue};
