//! Readers of tree ensembles. Each makes a `Draft`, which checks the trees; errors are causes, to follow a file's name.

pub mod lightgbm;
pub mod onnx;
#[cfg(test)]
mod tests;
pub mod xgboost;

use crate::model::Built;

/// The labels of a library that keeps none: the classes' own numbers.
fn numbered_classes(count: usize) -> Vec<String> {
    (0..count).map(|class| class.to_string()).collect()
}

/// Refuses arrays of one tree that do not all have an entry for each of its `expected` nodes.
fn same_lengths(expected: usize, arrays: &[(&str, usize)]) -> Built<()> {
    match arrays.iter().find(|(_, length)| *length != expected) {
        Some((name, length)) => Err(format!("{name} has {length} entries where {expected} are needed")),
        None => Ok(()),
    }
}
