use std::sync::Arc;

use super::random::{Maker, faults, places};
use super::{Case, assert_agree};
use crate::engine::Engine;
use crate::engine::gpu::Profile;
use crate::model::builder::Slide;
use crate::model::head::{Anchor, Head};
use crate::model::op::{Binary, Unary};
use crate::outcome::{Prediction, Rule, Task};

const CLASSES: usize = 3;

/// A detector with a Darknet head on a grid of 6 x 7, and one without objectness or logits on a grid of 3 x 4.
fn detector(seed: u64, threshold_shift: f32) -> Case {
    let mut maker = Maker::new(seed, &[1, 2, 6, 7]);
    let features = maker.conv(maker.builder.input(), 6, 1, [3, 3], Slide::square(1, 1)).unwrap();
    let features = maker.builder.unary(Unary::LeakyRelu { slope: 0.1 }, features).unwrap();
    let [fine, coarse] = [(5, 1), (4, 2)].map(|(fields, stride)| {
        let raw = maker.conv(features, fields + CLASSES, 1, [1, 1], Slide::square(stride, 0)).unwrap();
        maker.builder.with_scalar(Binary::Add, raw, threshold_shift).unwrap()
    });
    let coarse = maker.builder.unary(Unary::Sigmoid, coarse).unwrap();
    let mut case = maker.finish(&[fine, coarse], 6, Task::Detection);
    let head = |output, [rows, columns]: [u32; 2], raw: bool| {
        let step = [1.0 / columns as f32, 1.0 / rows as f32];
        let origin = |at: u32| [(at % columns) as f32 * step[0], (at / columns) as f32 * step[1]];
        let anchors = (0..rows * columns).map(|at| Anchor { at, origin: origin(at), step, size: [0.9, 0.8] }).collect();
        let field_stride = (rows * columns) as usize;
        Head { output, classes: CLASSES, field_stride, has_objectness: raw, logits: raw, log_sizes: raw, anchors }
    };
    Arc::make_mut(&mut case.network).heads = vec![head(0, [6, 7], true), head(1, [3, 4], false)];
    case
}

#[test]
fn detections_and_their_outcomes_agree_with_the_reference() {
    let mut counts = Vec::new();
    for (seed, shift, all_boxes) in [(0, -1.5, false), (1, -0.5, true), (2, 0.0, false), (3, -9.0, false)] {
        let mut case = detector(seed, shift);
        case.rule = Rule { all_boxes, ..case.rule };
        let (mut gpu, mut reference) = (case.gpu(Profile::ALL[seed as usize % Profile::ALL.len()]), case.reference());
        for pair in gpu.golden().iter().zip(reference.golden()) {
            let (Prediction::Detections(ours), Prediction::Detections(theirs)) = pair else { panic!("no detections") };
            assert_eq!(ours.len(), theirs.len());
            for (ours, theirs) in ours.iter().zip(theirs) {
                assert_eq!(ours.class, theirs.class);
                let [ours, theirs] = [ours, theirs].map(|it| [it.centre, it.size, [it.confidence; 2]].concat());
                assert!(
                    ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-4 * b.max(1.0)),
                    "{ours:?} {theirs:?}"
                );
            }
            counts.push(ours.len());
        }
        let [got, expected] = [&mut gpu as &mut dyn Engine, &mut reference].map(|engine| {
            let run = |(place, elements, bits)| engine.run_faults(place, &faults(seed, elements, bits), &()).unwrap();
            places(&case.network).into_iter().map(run).flat_map(|tallies| tallies.by_fault).collect::<Vec<_>>()
        });
        assert_agree(&got, &expected, &format!("seed {seed}"));
    }
    assert!(counts.contains(&0) && counts.iter().any(|&count| count > 16), "{counts:?}");
}
