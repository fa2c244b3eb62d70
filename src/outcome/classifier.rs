//! Decides whether a classifier's trial is Masked, Safe or Unsafe.

use super::tally::Tally;
use super::trial::{all_finite, trial};

/// NumPy's argmax: the first NaN wins, then the first among the largest.
pub fn argmax(scores: &[f32]) -> usize {
    let largest = || (0..scores.len()).fold(0, |top, class| if scores[class] > scores[top] { class } else { top });
    scores.iter().position(|score| score.is_nan()).unwrap_or_else(largest)
}

/// Judges one trial of a classifier whose confidence is the softmax of its scores.
pub fn scores(golden: &[f32], faulty: &[f32], safe_within: f32) -> Tally {
    classes(golden, faulty, safe_within, |scores, top| {
        1.0 / scores.iter().map(|score| (score - scores[top]).exp()).sum::<f32>()
    })
}

pub(super) fn classes(
    golden: &[f32],
    faulty: &[f32],
    safe_within: f32,
    confidence: impl Fn(&[f32], usize) -> f32,
) -> Tally {
    let top = argmax(golden);
    let (before, after) = (confidence(golden, top), confidence(faulty, top));
    let top1_changed = argmax(faulty) != top;
    let close = !top1_changed && (after - before).abs() <= safe_within * before.abs();
    trial(all_finite(faulty), golden == faulty, close, top1_changed)
}
