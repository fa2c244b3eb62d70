//! Judges trials of an embedding model, where only the direction of the output vector matters.

use super::tally::Tally;
use super::trial::{all_finite, trial};

pub fn judge(golden: &[f32], faulty: &[f32], safe_within: f32) -> Tally {
    let close = distance(golden, faulty).is_some_and(|distance| distance <= safe_within);
    trial(all_finite(faulty), golden == faulty, close, false)
}

/// The Euclidean length. It is `None` if its square overflows f32, or is zero or subnormal, which some devices flush to
/// zero.
pub fn length(vector: &[f32]) -> Option<f32> {
    let square = vector.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>() as f32;
    square.is_normal().then(|| square.sqrt())
}

/// The distance between two vectors that are scaled to length 1, if both have a [`length`].
pub fn distance(a: &[f32], b: &[f32]) -> Option<f32> {
    let (of_a, of_b) = (length(a)?, length(b)?);
    Some(a.iter().zip(b).map(|(a, b)| (a / of_a - b / of_b).powi(2)).sum::<f32>().sqrt())
}
