//! The outcome of a trial: each task's rule for Masked, Safe and Unsafe, and the counts of those outcomes.

pub mod boxes;
mod classifier;
pub mod direction;
pub mod judge;
mod moments;
pub mod overlap;
pub mod rows;
mod rule;
pub mod scales;
pub mod slack;
mod tally;
mod trial;

pub use crate::model::{Judge, Task};
pub use moments::{Comparison, Moments};
pub use rule::{Detection, Prediction, Rule};
pub use tally::Tally;

#[cfg(test)]
mod tests;
