//! Protection: the schemes and plans of `--protect`, and which flips remain after the memory's codes are decoded.
//!
//! Codes need no device, since the host decodes masks. The guards on activations are nodes of the network.

mod code;
pub mod inline_parity;
mod memory;
mod plan;
mod scheme;
mod secded;
mod upsets;

pub use memory::{Memory, Reading, Words};
pub use plan::{Line, Plan};
pub use scheme::Scheme;
pub use upsets::{Decoders, Outcome, PileUps, Runs, Upsets};
