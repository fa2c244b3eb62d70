//! Protection: the schemes of `--protect`, and which flips remain after the memory's codes are decoded.
//!
//! Codes need no device, since the host decodes masks. The guards on activations are nodes of the network.

mod code;
mod memory;
mod scheme;
mod secded;
mod upsets;

pub use memory::{Memory, Reading, Words};
pub use scheme::Scheme;
pub use upsets::{Decoders, Outcome, PileUps, Runs, Upsets};
