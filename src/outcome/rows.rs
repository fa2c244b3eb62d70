//! Outputs that are many classifiers at once: the labels of `multi-label`, the positions of `tokens` and the steps of
//! `generation`.

use super::classifier::{self, argmax};
use super::tally::Tally;
use super::trial::{all_finite, trial};
use crate::model::readout::Rows;

/// The `safe_within` under which only a row's top class counts. A top class has a confidence of at least one over the
/// number of classes, so no confidence can move by this many times itself.
pub const ANY_CONFIDENCE: f32 = 1e10;

/// What is known of a language model's trial, from the steps that have been looked at.
#[derive(Clone, Copy, Debug, Default)]
pub struct TextVerdict {
    pub differs: bool,
    pub not_finite: bool,
    pub top_changed: bool,
}

impl TextVerdict {
    pub fn add_step(&mut self, golden: &[f32], faulty: &[f32]) {
        self.differs |= golden != faulty;
        self.not_finite |= !all_finite(faulty);
        self.top_changed |= argmax(golden) != argmax(faulty);
    }

    pub fn tally(&self) -> Tally {
        trial(!self.not_finite, !self.differs, !self.top_changed, self.top_changed)
    }
}

/// The top class of each row of `scores` whose classes come first, in one pass over them.
pub fn tops(scores: &[f32], rows: &Rows) -> Vec<usize> {
    let (mut tops, mut best) = (vec![0; rows.count], scores[..rows.count].to_vec());
    for (class, scores) in scores.chunks(rows.count).enumerate() {
        for ((top, best), &score) in tops.iter_mut().zip(&mut best).zip(scores) {
            if score > *best || score.is_nan() && !best.is_nan() {
                (*top, *best) = (class, score);
            }
        }
    }
    tops
}

/// Judges one trial by applying the classifier's rule to each row, except rows that `input`'s attention mask leaves
/// out.
pub fn judge(golden: &[f32], faulty: &[f32], rows: &Rows, input: &[f32], safe_within: f32) -> Tally {
    if safe_within == ANY_CONFIDENCE && !rows.classes_last && rows.mask_at.is_none() {
        let top_changed = tops(golden, rows) != tops(faulty, rows);
        return TextVerdict { differs: golden != faulty, not_finite: !all_finite(faulty), top_changed }.tally();
    }
    let (mut total, mut buffers) = (Tally::default(), [Vec::new(), Vec::new()]);
    for row in rows.counted(input) {
        let [for_golden, for_faulty] = &mut buffers;
        let (was, is) = (rows.scores(golden, row, for_golden), rows.scores(faulty, row, for_faulty));
        if was != is {
            total += classifier::scores(was, is, safe_within);
        }
    }
    trial(total.non_finite == 0, total.trials() == 0, total.r#unsafe == 0, total.top1_changed > 0)
}

/// The top class of each row, or `None` for a row that `input`'s attention mask leaves out.
pub fn top_classes(outputs: &[f32], rows: &Rows, input: &[f32]) -> Vec<Option<usize>> {
    let mut buffer = Vec::new();
    (0..rows.count).map(|row| rows.counts(row, input).then(|| argmax(rows.scores(outputs, row, &mut buffer)))).collect()
}
