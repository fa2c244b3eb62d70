//! What the fast engines for networks share: all that is decided between a campaign's faults and a plan's steps.
//!
//! A [`Backend`] only runs plans. Skipping faults, grouping copies, filtering trials, the screen and its limits are
//! here.

mod answers;
mod backend;
mod by_copy;
mod copies;
mod engine;
mod flips;
mod gains;
mod golden;
mod pilot;
mod recorder;
mod screen;
mod sorting;
#[cfg(test)]
mod tests;
mod thresholds;
mod tied;

pub use answers::Answers;
pub use backend::{Backend, Copies, Observer};
pub use engine::Executor;
pub use flips::Flips;
pub use golden::{GoldenCache, GoldenSet};
pub use recorder::{Asked, FilterVerdict, Recorder, Trial};
pub use screen::is_audited;
pub use sorting::sort;
