//! The judges, which compare a trial's outputs with the golden ones. Each returns the tally of one trial, and assumes
//! that the golden outputs are finite.

use super::classifier::classes;
pub use super::classifier::{argmax, scores};
use super::rule::{Detection, Prediction, Rule};
use super::tally::Tally;
pub use super::trial::all_finite;
use super::trial::trial;
use super::{boxes, direction, rows};
use crate::model::Judge;
use crate::model::forest::Forest;
use crate::model::network::{Network, Pixels};
use crate::model::readout::Allowance;
use crate::number::largest_magnitude;

/// The answer of `network`, given all its outputs concatenated in `joined`.
pub fn prediction(network: &Network, rule: &Rule, joined: Vec<f32>) -> Prediction {
    match rule.task.judge() {
        Judge::Boxes => {
            let outputs = network.split_outputs(&joined);
            Prediction::Detections(boxes::detect(&network.heads, &network.readout.suppression, &outputs, None))
        }
        _ => Prediction::Outputs(joined),
    }
}

/// Judges a trial of `network` on `input`, given all its outputs concatenated in `joined`. Also returns whether the top
/// class is `label`.
pub fn network(
    network: &Network,
    rule: &Rule,
    golden: &Prediction,
    joined: &[f32],
    input: &[f32],
    label: Option<u32>,
) -> (Tally, bool) {
    let (readout, within) = (&network.readout, rule.safe_within);
    let golden = match golden {
        Prediction::Outputs(golden) => golden,
        Prediction::Detections(golden) => {
            let outputs = network.split_outputs(joined);
            let finite = network.heads.iter().all(|head| all_finite(outputs[head.output]));
            let faulty = boxes::detect(&network.heads, &readout.suppression, &outputs, Some(golden));
            return (detections(golden, &faulty, finite, rule), false);
        }
    };
    let judge = rule.task.judge();
    let tally = match judge {
        _ if golden == joined => Tally::all_masked(1),
        Judge::Scores => scores(golden, joined, within),
        Judge::Rows => rows::judge(golden, joined, &readout.rows.expect("the task was checked"), input, within),
        Judge::Pixels => pixels(golden, joined, &network.pixels.expect("the task was checked"), within),
        Judge::Values => values(golden, joined, &readout.allowances, within),
        Judge::Direction => direction::judge(golden, joined, within),
        Judge::Boxes => unreachable!("a detector's answer is its detections"),
    };
    (tally, judge == Judge::Scores && label.is_some_and(|label| label as usize == argmax(joined)))
}

/// Judges one trial of a forest, whose link function turns the raw scores into probabilities or values.
pub fn forest(forest: &Forest, golden: &[f32], faulty: &[f32], rule: &Rule) -> Tally {
    if golden == faulty {
        return Tally::all_masked(1);
    }
    if rule.task.judge() == Judge::Scores {
        return classes(golden, faulty, rule.safe_within, |scores, top| forest.answer(scores)[top]);
    }
    let answer = forest.answer(faulty);
    let close = values(&forest.answer(golden), &answer, &forest.allowances, rule.safe_within).r#unsafe == 0;
    trial(all_finite(faulty) && all_finite(&answer), false, close, false)
}

/// Judges one trial whose outputs are plain numbers, and so have no top class.
pub fn values(golden: &[f32], faulty: &[f32], allowances: &[Allowance], safe_within: f32) -> Tally {
    let largest = largest_magnitude(golden);
    let close = (golden.iter().zip(faulty).zip(Allowance::each(allowances)))
        .all(|((&before, after), allowance)| (after - before).abs() <= allowance.limit(before, largest, safe_within));
    trial(all_finite(faulty), golden == faulty, close, false)
}

/// The class of each pixel of a segmentation.
pub fn mask(scores: &[f32], pixels: &Pixels) -> Vec<u32> {
    let ([pixel_stride, class_stride], mut of_pixel) = (pixels.strides(), Vec::new());
    let class = |pixel: usize| {
        of_pixel.clear();
        of_pixel.extend(scores[pixel * pixel_stride..].iter().step_by(class_stride).take(pixels.classes));
        argmax(&of_pixel) as u32
    };
    (0..pixels.count()).map(class).collect()
}

/// Judges one trial of a segmentation, in which up to `share` of the pixels may change class.
pub fn pixels(golden: &[f32], faulty: &[f32], pixels: &Pixels, share: f32) -> Tally {
    let changed = mask(golden, pixels).into_iter().zip(mask(faulty, pixels)).filter(|(was, is)| was != is).count();
    trial(all_finite(faulty), golden == faulty, changed <= pixels.tolerated(share), changed > 0)
}

/// Judges one trial of a detector. `finite` says whether all outputs of its heads were finite. `faulty` need hold only
/// the first ghost (a detection that golden lacks), since one is enough to decide.
pub fn detections(golden: &[Detection], faulty: &[Detection], finite: bool, rule: &Rule) -> Tally {
    let labels = |detections: &[Detection]| {
        let mut labels: Vec<u32> = detections.iter().map(|detection| detection.class).collect();
        labels.sort_unstable();
        labels
    };
    let top_label = |detections: &[Detection]| detections.first().map(|top| top.class);
    let holds = |before: &Detection, after: &Detection| after.stays_within(before, rule.safe_within);
    let (golden_labels, faulty_labels) = (labels(golden), labels(faulty));
    let (missed, ghost) = (has_surplus(&golden_labels, &faulty_labels), has_surplus(&faulty_labels, &golden_labels));
    let close = !missed
        && !ghost
        && golden.first().is_none_or(|top| holds(top, &faulty[0]))
        && (!rule.all_boxes || golden.iter().all(|before| faulty.iter().any(|after| holds(before, after))));
    let tally = trial(finite, golden == faulty, close, top_label(golden) != top_label(faulty));
    Tally { missed_objects: missed.into(), ghost_objects: ghost.into(), ..tally }
}

/// Whether some label occurs more often in `labels` than in `others`. Both must be sorted.
fn has_surplus(labels: &[u32], others: &[u32]) -> bool {
    let mut others = others.iter();
    !labels.iter().all(|label| others.any(|other| other == label))
}
