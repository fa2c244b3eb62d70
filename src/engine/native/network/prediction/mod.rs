//! Predicts which trials are Unsafe, from golden tensors and gradients, without running the rest of the network.
//!
//! A fault changes the output of each node that reads its word. A large change is followed exactly, by the engine's own
//! kernels, for as long as it stays in one channel, and is then multiplied by the gradient of each probe. A small change
//! of a weight is multiplied by that weight's own gradient. `docs/map.md` has the method.

mod chain;
mod effects;
mod lane_data;
mod predictor;
mod reader;
mod sums;
mod weights;

pub use lane_data::{LaneData, Source as LaneSource};
pub use predictor::{Predictor, Ready};
pub use reader::Readers;
