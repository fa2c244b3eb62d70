//! Decodes a detector's raw outputs into detections, with non-maximum suppression.

use super::rule::Detection;
use crate::model::head::{Anchor, Head};
use crate::model::readout::Suppression;

/// The detections that survive non-maximum suppression. `outputs` has each of the network's outputs. Detections are
/// ordered by falling confidence, then by box (through the heads in order), then by class.
///
/// For a faulty run, pass the `golden` detections. A *ghost* is a detection beyond golden's number in its class. After
/// the first ghost, further ghosts are skipped. So the work is at worst the number of candidates times the number of
/// golden detections, however many boxes a fault creates.
pub fn detect(heads: &[Head], rule: &Suppression, outputs: &[&[f32]], golden: Option<&[Detection]>) -> Vec<Detection> {
    let mut candidates = Vec::new();
    for head in heads {
        add_candidates(head, rule, outputs[head.output], &mut candidates);
    }
    // The sort is stable, so ties stay in the order of boxes and classes.
    candidates.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    let mut unmatched = vec![0_usize; heads.iter().map(|head| head.classes).max().unwrap_or(0)];
    golden.into_iter().flatten().for_each(|detection| unmatched[detection.class as usize] += 1);
    let (mut kept, mut has_ghost): (Vec<Detection>, _) = (Vec::new(), false);
    for candidate in candidates {
        let unmatched = &mut unmatched[candidate.class as usize];
        if has_ghost && *unmatched == 0 || kept.iter().any(|other| suppresses(rule, other, &candidate)) {
            continue;
        }
        has_ghost |= golden.is_some() && *unmatched == 0;
        *unmatched = unmatched.saturating_sub(1);
        kept.push(candidate);
    }
    kept
}

/// Whether the detection `kept` suppresses a less confident `candidate`.
pub fn suppresses(rule: &Suppression, kept: &Detection, candidate: &Detection) -> bool {
    (rule.across_classes || kept.class == candidate.class) && overlap(kept, candidate) > rule.overlap
}

fn add_candidates(head: &Head, rule: &Suppression, output: &[f32], candidates: &mut Vec<Detection>) {
    for anchor in &head.anchors {
        let passing = confidences(head, anchor, output).enumerate().filter(|&(_, it)| it >= rule.threshold);
        let detection = |(class, confidence)| detection(head, anchor, output, class, confidence);
        if rule.best_class_only {
            candidates.extend(passing.reduce(|best, next| if next.1 > best.1 { next } else { best }).map(detection));
        } else {
            candidates.extend(passing.map(detection));
        }
    }
}

/// A box's confidence in each class. `output` is the head's tensor.
pub fn confidences(head: &Head, anchor: &Anchor, output: &[f32]) -> impl Iterator<Item = f32> {
    let first_class = 4 + usize::from(head.has_objectness);
    let objectness = if head.has_objectness { share(head, anchor, output, 4) } else { 1.0 };
    (0..head.classes).map(move |class| objectness * share(head, anchor, output, first_class + class))
}

/// A box as a detection of `class`.
pub fn detection(head: &Head, anchor: &Anchor, output: &[f32], class: usize, confidence: f32) -> Detection {
    let raw = |field: usize| output[anchor.at as usize + field * head.field_stride];
    let extent = |field| if head.log_sizes { raw(field).exp() } else { raw(field) };
    Detection {
        class: class as u32,
        confidence,
        centre: [0, 1].map(|axis| anchor.origin[axis] + share(head, anchor, output, axis) * anchor.step[axis]),
        size: [0, 1].map(|axis| extent(2 + axis) * anchor.size[axis]),
    }
}

/// A field of a box, after the sigmoid that it may need.
pub fn share(head: &Head, anchor: &Anchor, output: &[f32], field: usize) -> f32 {
    let raw = output[anchor.at as usize + field * head.field_stride];
    if head.logits { 1.0 / (1.0 + (-raw).exp()) } else { raw }
}

/// Intersection over union. It is NaN, which suppresses nothing, for two empty or two infinite boxes.
fn overlap(a: &Detection, b: &Detection) -> f32 {
    let [width, height] = [0, 1].map(|axis| {
        let edge = |of: &Detection, side: f32| of.centre[axis] + side * of.size[axis];
        (edge(a, 0.5).min(edge(b, 0.5)) - edge(a, -0.5).max(edge(b, -0.5))).max(0.0)
    });
    let shared = width * height;
    shared / (a.size[0] * a.size[1] + b.size[0] * b.size[1] - shared)
}
