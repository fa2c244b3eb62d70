//! What a trial comes to: the rules for each task, and their counts.

pub mod boxes;
pub mod judge;
mod rule;
mod tally;

pub use rule::{Detection, Prediction, Rule, Task};
pub use tally::Tally;

#[cfg(test)]
mod tests;
