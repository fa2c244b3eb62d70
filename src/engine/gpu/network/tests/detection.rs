use super::assert_agree;
use super::random::{faults, places};
use crate::engine::Engine;
use crate::engine::gpu::Profile;
use crate::engine::samples::detector::detector;
use crate::outcome::{Prediction, Rule};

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
