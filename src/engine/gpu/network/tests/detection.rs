use std::sync::Arc;

use super::assert_agree;
use super::random::{faults, places};
use crate::engine::gpu::Profile;
use crate::engine::samples::detector::detector;
use crate::engine::{Engine, Request};
use crate::model::readout::Suppression;
use crate::outcome::{Prediction, Rule, Tally};

#[test]
fn detections_and_their_outcomes_agree_with_the_reference() {
    let mut counts = Vec::new();
    let darknet = Suppression::default();
    let best_class = Suppression { threshold: 0.4, overlap: 0.7, best_class_only: true, across_classes: false };
    for (seed, shift, all_boxes, suppression) in [
        (0, -1.5, false, darknet),
        (1, -0.5, true, darknet),
        (2, 0.0, false, darknet),
        (3, -9.0, false, darknet),
        (4, -1.0, false, best_class),
        (5, -1.0, false, Suppression { overlap: 0.3, across_classes: true, ..best_class }),
    ] {
        let mut case = detector(seed, shift);
        Arc::make_mut(&mut case.network).readout.suppression = suppression;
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
            let run = |(place, elements, bits)| {
                engine.run(Request::faults(place, &faults(seed, elements, bits)), &()).unwrap()
            };
            places(&case.network).into_iter().map(run).flat_map(|tallies| tallies.by_fault()).collect::<Vec<_>>()
        });
        assert_agree(&got, &expected, &format!("seed {seed}"));
        let objects = |tally: &Tally| [tally.missed_objects, tally.ghost_objects];
        let pairs =
            got.iter().zip(&expected).flat_map(|(got, expected)| objects(got).into_iter().zip(objects(expected)));
        let (apart, all) =
            pairs.fold((0, 0), |(apart, all), (got, expected)| (apart + got.abs_diff(expected), all + expected));
        assert!(all > 0 && apart <= 2 + all / 50, "seed {seed}: {apart} of {all}");
    }
    assert!(counts.contains(&0) && counts.iter().any(|&count| count > 16), "{counts:?}");
}
