//! From a detector's raw outputs to its detections.

use super::rule::Detection;
use crate::model::head::Head;

/// The first `most` detections that survive suppression, from `outputs`, which has each of the network's outputs.
///
/// They come by falling confidence, then by box (through the heads in order), then by class. The work is the number of
/// candidates times `most` at worst, however many boxes a fault lights up.
pub fn detect(heads: &[Head], outputs: &[&[f32]], most: usize) -> Vec<Detection> {
    let mut candidates = Vec::new();
    for head in heads {
        add_candidates(head, outputs[head.output], &mut candidates);
    }
    // The sort is stable, which settles ties.
    candidates.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
    let mut kept: Vec<Detection> = Vec::new();
    for candidate in candidates {
        if kept.len() == most {
            break;
        }
        if !kept.iter().any(|other| other.class == candidate.class && overlap(other, &candidate) > Detection::OVERLAP) {
            kept.push(candidate);
        }
    }
    kept
}

fn add_candidates(head: &Head, output: &[f32], candidates: &mut Vec<Detection>) {
    let first_class = 4 + usize::from(head.has_objectness);
    for anchor in &head.anchors {
        let raw = |field: usize| output[anchor.at as usize + field * head.field_stride];
        let unit = |field| if head.logits { 1.0 / (1.0 + (-raw(field)).exp()) } else { raw(field) };
        let extent = |field| if head.log_sizes { raw(field).exp() } else { raw(field) };
        let objectness = if head.has_objectness { unit(4) } else { 1.0 };
        for class in 0..head.classes {
            let confidence = objectness * unit(first_class + class);
            if confidence >= Detection::THRESHOLD {
                candidates.push(Detection {
                    class: class as u32,
                    confidence,
                    centre: [0, 1].map(|axis| anchor.origin[axis] + unit(axis) * anchor.step[axis]),
                    size: [0, 1].map(|axis| extent(2 + axis) * anchor.size[axis]),
                });
            }
        }
    }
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
