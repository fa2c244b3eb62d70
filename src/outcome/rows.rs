//! Outputs that are many classifiers at once: the labels of `multi-label`, and the positions of `tokens`.

use super::classifier::{self, argmax};
use super::tally::Tally;
use super::trial::trial;
use crate::model::readout::Rows;

/// Judges one trial by applying the classifier's rule to each row, except rows that `input`'s attention mask leaves
/// out.
pub fn judge(golden: &[f32], faulty: &[f32], rows: &Rows, input: &[f32], safe_within: f32) -> Tally {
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
