//! The rule of each task. Every function returns the tally of one trial, and takes golden to be finite.

use super::boxes;
use super::rule::Prediction;
use super::rule::{Detection, Rule};
use super::tally::Tally;
use crate::model::Task;
use crate::model::network::{Network, Pixels};
use crate::number::largest_magnitude;

/// NumPy's argmax: the first NaN wins, then the first among the largest.
pub fn argmax(scores: &[f32]) -> usize {
    let largest = || (0..scores.len()).fold(0, |top, class| if scores[class] > scores[top] { class } else { top });
    scores.iter().position(|score| score.is_nan()).unwrap_or_else(largest)
}

/// The answer that `network` gives with these outputs, `joined` in order.
pub fn prediction(network: &Network, rule: &Rule, joined: Vec<f32>) -> Prediction {
    match rule.task {
        Task::Detection => {
            Prediction::Detections(boxes::detect(&network.heads, &network.split_outputs(&joined), usize::MAX))
        }
        _ => Prediction::Outputs(joined),
    }
}

/// The outcome of a trial of `network` that has these outputs, `joined` in order, and whether its top class is `label`.
pub fn network(
    network: &Network,
    rule: &Rule,
    golden: &Prediction,
    joined: &[f32],
    label: Option<u32>,
) -> (Tally, bool) {
    match golden {
        Prediction::Detections(golden) => {
            let outputs = network.split_outputs(joined);
            let finite = network.heads.iter().all(|head| all_finite(outputs[head.output]));
            (detections(golden, &boxes::detect(&network.heads, &outputs, golden.len() + 1), finite, rule), false)
        }
        Prediction::Outputs(golden) if rule.task == Task::Classification => {
            let tally = if golden == joined { Tally::all_masked(1) } else { scores(golden, joined, rule.safe_within) };
            (tally, label.is_some_and(|label| label as usize == argmax(joined)))
        }
        Prediction::Outputs(golden) if let Some(layout) = &network.pixels => {
            (pixels(golden, joined, layout, rule.safe_within), false)
        }
        Prediction::Outputs(golden) => (values(golden, joined, rule.safe_within), false),
    }
}

/// A classifier whose confidence is the softmax of its scores.
pub fn scores(golden: &[f32], faulty: &[f32], safe_within: f32) -> Tally {
    classes(golden, faulty, safe_within, |scores, top| {
        1.0 / scores.iter().map(|score| (score - scores[top]).exp()).sum::<f32>()
    })
}

/// A forest, whose `link` turns scores into probabilities or values.
pub fn linked(golden: &[f32], faulty: &[f32], link: impl Fn(&[f32]) -> Vec<f32>, rule: &Rule) -> Tally {
    if golden == faulty {
        return Tally::all_masked(1);
    }
    if rule.task == Task::Classification {
        return classes(golden, faulty, rule.safe_within, |scores, top| link(scores)[top]);
    }
    let answer = link(faulty);
    let close = values(&link(golden), &answer, rule.safe_within).r#unsafe == 0;
    trial(all_finite(faulty) && all_finite(&answer), false, close, false)
}

fn classes(golden: &[f32], faulty: &[f32], safe_within: f32, confidence: impl Fn(&[f32], usize) -> f32) -> Tally {
    let top = argmax(golden);
    let (before, after) = (confidence(golden, top), confidence(faulty, top));
    let top1_changed = argmax(faulty) != top;
    let close = !top1_changed && (after - before).abs() <= safe_within * before.abs();
    trial(all_finite(faulty), golden == faulty, close, top1_changed)
}

/// Outputs that are plain numbers. They have no top class.
pub fn values(golden: &[f32], faulty: &[f32], safe_within: f32) -> Tally {
    let allowed = safe_within * largest_magnitude(golden);
    let close = golden.iter().zip(faulty).all(|(before, after)| (after - before).abs() <= allowed);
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

/// A segmentation, in which up to `share` of the pixels may change class.
pub fn pixels(golden: &[f32], faulty: &[f32], pixels: &Pixels, share: f32) -> Tally {
    let changed = mask(golden, pixels).into_iter().zip(mask(faulty, pixels)).filter(|(was, is)| was != is).count();
    trial(all_finite(faulty), golden == faulty, changed <= pixels.tolerated(share), changed > 0)
}

/// A detector, whose heads' outputs were all `finite` or not. One detection more than golden has settles the
/// outcome, so `faulty` may stop there.
pub fn detections(golden: &[Detection], faulty: &[Detection], finite: bool, rule: &Rule) -> Tally {
    let labels = |detections: &[Detection]| {
        let mut labels: Vec<u32> = detections.iter().map(|detection| detection.class).collect();
        labels.sort_unstable();
        labels
    };
    let top_label = |detections: &[Detection]| detections.first().map(|top| top.class);
    let holds = |before: &Detection, after: &Detection| stays_within(before, after, rule.safe_within);
    let close = labels(golden) == labels(faulty)
        && golden.first().is_none_or(|top| holds(top, &faulty[0]))
        && (!rule.all_boxes || golden.iter().all(|before| faulty.iter().any(|after| holds(before, after))));
    trial(finite, golden == faulty, close, top_label(golden) != top_label(faulty))
}

fn stays_within(before: &Detection, after: &Detection, share: f32) -> bool {
    let near = |before: f32, after: f32, of: f32| (after - before).abs() <= share * of.abs();
    before.class == after.class
        && near(before.confidence, after.confidence, before.confidence)
        && (0..2).all(|axis| {
            let size = before.size[axis];
            near(before.centre[axis], after.centre[axis], size) && near(size, after.size[axis], size)
        })
}

pub fn all_finite(values: &[f32]) -> bool {
    values.iter().all(|value| value.is_finite())
}

fn trial(finite: bool, equal: bool, close: bool, top1_changed: bool) -> Tally {
    let (masked, safe) = (finite && equal, finite && !equal && close);
    Tally {
        masked: masked.into(),
        safe: safe.into(),
        r#unsafe: (!masked && !safe).into(),
        top1_changed: top1_changed.into(),
        non_finite: (!finite).into(),
        ..Tally::default()
    }
}
