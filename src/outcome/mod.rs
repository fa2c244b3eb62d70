//! What a trial comes to: the rules for each task, and their counts.

pub mod boxes;
pub mod judge;
mod moments;
pub mod overlap;
mod rule;
pub mod slack;
mod tally;

pub use crate::model::Task;
pub use moments::{Comparison, Moments};
pub use rule::{Detection, Prediction, Rule};
pub use tally::Tally;

#[cfg(test)]
mod tests;
