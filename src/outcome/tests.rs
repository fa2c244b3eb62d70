use super::*;
use crate::model::head::{Anchor, Head};
use crate::model::readout::{Allowance, Suppression};

const MASKED: Tally = Tally::all_masked(1);
const SAFE: Tally = Tally { masked: 0, safe: 1, ..MASKED };
const UNSAFE: Tally = Tally { masked: 0, r#unsafe: 1, ..MASKED };
const TOP_CHANGED: Tally = Tally { top1_changed: 1, ..UNSAFE };
const NOT_FINITE: Tally = Tally { non_finite: 1, ..UNSAFE };

#[test]
fn the_first_nan_is_the_top_class_and_then_the_first_of_the_largest() {
    assert_eq!(judge::argmax(&[1.0, 3.0, 3.0]), 1);
    assert_eq!(judge::argmax(&[f32::INFINITY, f32::NAN, f32::NAN]), 1);
    assert_eq!(judge::argmax(&[f32::NEG_INFINITY; 2]), 0);
}

#[test]
fn a_classifier_is_judged_by_its_top_class_and_its_confidence() {
    // The golden confidence is 0.731, so 0.695 to 0.768 is Safe.
    let outcome = |faulty: [f32; 2]| judge::scores(&[1.0, 0.0], &faulty, 0.05);
    assert_eq!(outcome([1.0, -0.0]), MASKED);
    assert_eq!([[101.0, 100.0], [0.83, 0.0], [1.19, 0.0]].map(outcome), [SAFE; 3]);
    assert_eq!([[0.81, 0.0], [1.2, 0.0], [3e38, -3e38]].map(outcome), [UNSAFE; 3]);
    assert_eq!(outcome([0.0, 1.0]), TOP_CHANGED);
    assert_eq!([[1.0, f32::NEG_INFINITY], [f32::NAN, 0.0]].map(outcome), [NOT_FINITE; 2]);
    assert_eq!(outcome([1.0, f32::NAN]), Tally { top1_changed: 1, ..NOT_FINITE });
}

#[test]
fn values_may_move_by_a_share_of_the_largest_golden_magnitude() {
    let outcome = |faulty: [f32; 2]| judge::values(&[-100.0, 1.0], &faulty, &[], 0.05);
    assert_eq!(
        [[-100.0, 1.0], [-96.0, 5.9], [-100.0, 6.1], [f32::NAN, 1.0]].map(outcome),
        [MASKED, SAFE, UNSAFE, NOT_FINITE]
    );
}

#[test]
fn an_elements_scale_is_the_least_among_its_slices_that_are_not_zero() {
    // Two rows of a coordinate, a confidence and a zero, and then a tensor of one small number.
    let golden = [[300.0, 0.9, 0.0, -20.0, 0.1, 0.0, 0.5], [100.0, 0.2, 0.0, 40.0, 0.3, 0.0, -2.0]];
    let measured = scales::measure(&[vec![1, 2, 3], vec![]], golden.iter().map(|outputs| &outputs[..]));
    assert_eq!(measured, [300.0, 0.9, 300.0, 40.0, 0.9, 40.0, 2.0].map(Allowance::Scale));
    // On one input, a scale is at most the largest magnitude in its outputs, and at least the element's magnitude.
    assert_eq!(
        [(1.0, 100.0), (1.0, 4.0), (-20.0, 100.0)].map(|(own, all)| Allowance::Scale(8.0).limit(own, all, 0.5)),
        [4.0, 2.0, 10.0]
    );
}

#[test]
fn an_embedding_may_change_its_length_but_not_lose_it() {
    let outcome = |faulty: [f32; 2]| direction::judge(&[3.0, 4.0], &faulty, 0.05);
    assert_eq!([[3.0, 4.0], [3e9, 4e9], [3.2, 4.0]].map(outcome), [MASKED, SAFE, SAFE]);
    assert_eq!([[3.4, 4.0], [-3.0, -4.0], [0.0, 0.0], [3e20, 4e20]].map(outcome), [UNSAFE; 4]);
    assert_eq!(outcome([f32::NAN, 4.0]), NOT_FINITE);
}

fn found(class: u32, confidence: f32, x: f32) -> Detection {
    Detection { class, confidence, centre: [x, 0.5], size: [0.2, 0.4] }
}

#[test]
fn a_detector_is_judged_by_its_labels_and_its_top_box_or_all_boxes() {
    let (top, second) = (found(3, 0.9, 0.5), found(1, 0.6, 0.1));
    let outcomes = |faulty: &[Detection]| {
        let rule = |all_boxes| Rule { task: Task::Detection, safe_within: 0.05, all_boxes };
        [false, true].map(|all_boxes| judge::detections(&[top, second], faulty, true, &rule(all_boxes)))
    };
    assert_eq!(outcomes(&[top, second]), [MASKED; 2]);
    assert_eq!(outcomes(&[found(3, 0.86, 0.509), second]), [SAFE; 2]);
    assert_eq!(outcomes(&[top, found(1, 0.6, 0.8)]), [SAFE, UNSAFE]);
    assert_eq!(outcomes(&[found(3, 0.9, 0.511), second]), [UNSAFE; 2]);
    assert_eq!(outcomes(&[Detection { size: [0.2, f32::INFINITY], ..top }, second]), [UNSAFE; 2]);
    assert_eq!(outcomes(&[top, found(2, 0.6, 0.1)]), [Tally { missed_objects: 1, ghost_objects: 1, ..UNSAFE }; 2]);
    assert_eq!(outcomes(&[top, second, second]), [Tally { ghost_objects: 1, ..UNSAFE }; 2]);
    assert_eq!(outcomes(&[found(1, 0.9, 0.5), found(3, 0.6, 0.1)]), [TOP_CHANGED; 2]);
    assert_eq!(outcomes(&[]), [Tally { missed_objects: 1, ..TOP_CHANGED }; 2]);
}

/// A detection head of `boxes` boxes, each of them x, y, width, height and two class scores, which need no decoding.
fn plain_head(boxes: u32) -> [Head; 1] {
    let anchors = (0..boxes).map(|n| Anchor { at: n * 6, origin: [0.0; 2], step: [1.0; 2], size: [1.0; 2] }).collect();
    [Head { output: 0, classes: 2, field_stride: 1, has_objectness: false, logits: false, log_sizes: false, anchors }]
}

#[test]
fn suppression_is_per_class_and_ties_go_to_the_lower_box_and_class() {
    let boxes = [[0.5, 0.7, 0.7], [0.52, 0.7, 0.9], [0.6, 0.5, 0.49]].map(|[x, a, b]| [x, 0.5, 0.2, 0.4, a, b]);
    let detections = boxes::detect(&plain_head(3), &Suppression::default(), &[boxes.as_flattened()], None);
    assert_eq!(detections, [found(1, 0.9, 0.52), found(0, 0.7, 0.5), found(0, 0.5, 0.6)]);
}

#[test]
fn after_one_ghost_only_the_classes_that_golden_has_more_of_are_listed() {
    let apart: Vec<f32> = (0..50_000).flat_map(|n| [n as f32, 0.5, 0.2, 0.4, 1.0, 1.0]).collect();
    let golden = [found(1, 1.0, 7.0), found(1, 1.0, 8.0)];
    let detections = boxes::detect(&plain_head(50_000), &Suppression::default(), &[&apart], Some(&golden));
    assert_eq!(detections, [found(0, 1.0, 0.0), found(1, 1.0, 0.0), found(1, 1.0, 1.0)]);
}
