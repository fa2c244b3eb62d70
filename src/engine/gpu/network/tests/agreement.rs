use super::random::{KINDS, Maker, case, faults, places};
use super::{Case, assert_agree};
use crate::engine::gpu::Profile;
use crate::engine::gpu::profile::Shortcuts;
use crate::engine::{Counts, Engine, Request};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::model::builder::Slide;
use crate::model::network::ValueId;
use crate::model::op::Fold;
use crate::outcome::Moments;
use crate::outcome::{Prediction, Tally, Task};

/// Seeds that give every kind of block. `BITSTORM_TEST_SEEDS` asks for more.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("BITSTORM_TEST_SEEDS").map_or(KINDS as u64, |seeds| seeds.parse().unwrap())
}

pub fn run_everywhere(engine: &mut dyn Engine, case: &Case, seed: u64) -> Counts {
    let (mut by_fault, mut by_input) = (Vec::new(), Vec::new());
    for (place, elements, bits) in places(&case.network) {
        let tallies = engine.run(Request::faults(place, &faults(seed, elements, bits)), &()).unwrap();
        by_fault.extend(tallies.by_fault());
        by_input.extend(tallies.by_input);
    }
    Counts::new(by_fault, by_input)
}

#[track_caller]
fn assert_same_golden(gpu: &dyn Engine, reference: &dyn Engine, what: &str) {
    for pair in gpu.golden().iter().zip(reference.golden()) {
        let (Prediction::Outputs(ours), Prediction::Outputs(theirs)) = pair else { panic!("no outputs") };
        let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-4 * largest), "{what}: {ours:?} {theirs:?}");
    }
}

pub fn assert_case_agrees(case: &Case, seed: u64, profiles: &[Profile]) {
    let mut reference = case.reference();
    let expected = run_everywhere(&mut reference, case, seed);
    assert!(expected.by_fault().iter().any(|tally| tally.r#unsafe > 0));
    for &profile in profiles {
        let (mut gpu, what) = (case.gpu(profile), format!("seed {seed}, {}", profile.name));
        assert_same_golden(&gpu, &reference, &what);
        let got = run_everywhere(&mut gpu, case, seed);
        assert_agree(&got.by_fault(), &expected.by_fault(), &what);
        assert_agree(&got.by_input, &expected.by_input, &what);
    }
}

#[test]
fn single_faults_agree_with_the_reference_under_every_profile() {
    for seed in seeds() {
        assert_case_agrees(&case(seed), seed, &Profile::ALL);
    }
}

#[test]
fn the_all_full_plan_agrees_with_the_reference() {
    let full =
        |profile: Profile| Profile { shortcuts: Shortcuts { one_channel: false, ..profile.shortcuts }, ..profile };
    for seed in [2, 3, 14, 23] {
        assert_case_agrees(&case(seed), seed, &Profile::ALL.map(full));
    }
}

#[test]
fn counts_do_not_depend_on_limits_or_batch_size() {
    for (seed, profile) in [1, 2, 3, 13, 16, 25].into_iter().zip(Profile::ALL.into_iter().cycle()) {
        let case = case(seed);
        let (mut roomy, mut cramped) = (case.gpu(profile), case.gpu(case.cramped(profile)));
        assert_eq!(roomy.golden(), cramped.golden(), "seed {seed}");
        for (place, elements, bits) in places(&case.network).into_iter().step_by(2) {
            let faults: Vec<Fault> = faults(seed, elements, bits).into_iter().step_by(23).collect();
            let [ours, theirs] =
                [&mut roomy, &mut cramped].map(|engine| engine.run(Request::faults(place, &faults), &()).unwrap());
            assert_eq!(ours, theirs, "seed {seed}, {place:?}");
        }

        let (place, elements, bits) = places(&case.network)[0];
        let faults = faults(seed, elements, bits);
        let together = roomy.run(Request::faults(place, &faults), &()).unwrap().by_fault();
        let apart = faults.iter().map(|&fault| roomy.run(Request::faults(place, &[fault]), &()).unwrap().by_fault()[0]);
        assert_eq!(together, apart.collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn a_fault_that_changes_nothing_is_masked_down_every_path() {
    for (seed, profile) in seeds().zip(Profile::ALL.into_iter().cycle()) {
        let case = case(seed);
        let shortcuts =
            Shortcuts { skip_unchanged: false, one_channel: seed % 4 > 0, stop_early: false, ..profile.shortcuts };
        let mut gpu = case.gpu(Profile { shortcuts, ..profile });
        for (place, elements, _) in places(&case.network) {
            // One of the two stuck-at faults matches the stored bit.
            let index = elements as u32 / 2;
            let faults = [FaultKind::StuckAt0, FaultKind::StuckAt1].map(|kind| Fault { index, bit: 29, kind });
            let by_input = gpu.run(Request::faults(place, &faults), &()).unwrap().by_input;
            assert!(by_input.iter().all(|tally| tally.masked >= 1), "seed {seed}, {place:?}: {by_input:?}");
        }
    }
}

#[test]
fn reductions_longer_than_a_loop_may_run_are_split() {
    let mut maker = Maker::new(1, &[1, 1, 257, 259]);
    let planes = maker.conv(maker.builder.input(), 1, 1, [1, 1], Slide::default()).unwrap();
    let flat = maker.builder.flatten(planes).unwrap();
    let dense = maker.dense(flat, 3).unwrap();
    let [mean, max] = [Fold::MEAN, Fold::Max].map(|fold| maker.builder.global_pool(planes, fold).unwrap());
    let sums = maker.finish(&[dense, mean, max], 2, Task::Values);

    let mut maker = Maker::new(2, &[1, 2]);
    let scores = maker.dense(maker.builder.input(), 66_000).unwrap();
    let classes = maker.finish(&[scores], 2, Task::Classification);

    for case in [sums, classes] {
        let (place, elements, bits) = places(&case.network)[0];
        let faults = &faults(3, elements, bits)[60..];
        let mut reference = case.reference();
        let expected = reference.run(Request::faults(place, faults), &()).unwrap();
        for profile in Profile::ALL {
            let mut gpu = case.gpu(profile);
            assert_same_golden(&gpu, &reference, profile.name);
            let got = gpu.run(Request::faults(place, faults), &()).unwrap();
            // A sum of 66,000 terms hides small changes differently in each order, so Masked is left out.
            let [got, expected] = [&got, &expected].map(|tallies| {
                let merged = |tally: &Tally| Tally { masked: 0, safe: tally.masked + tally.safe, ..*tally };
                tallies.by_fault().iter().map(merged).collect::<Vec<_>>()
            });
            assert_agree(&got, &expected, profile.name);
        }
    }
}

/// Passes that flip a few bits of every place at once.
pub fn passes(case: &Case, stored: Redraw, values: Redraw) -> Vec<Corruption> {
    let expose = |(place, elements, bits): (Place, usize, u8)| {
        let redraw = if matches!(place, Place::Stored(_)) { stored } else { values };
        Exposure { place, elements: elements as u32, bits: u32::MAX >> (32 - bits), redraw }
    };
    let exposures: Vec<Exposure> = places(&case.network).into_iter().map(expose).collect();
    let pass = |(ber, repeat)| Corruption::Pass(Pass::flipping(exposures.clone(), ber, 5, repeat));
    [0.0, 1e-5, 1e-4, 1e-3].into_iter().flat_map(|ber| (0..6).map(move |repeat| (ber, repeat))).map(pass).collect()
}

#[test]
fn copies_with_many_flips_agree_with_the_reference() {
    let redraws = [(Redraw::Repeat, Redraw::Read), (Redraw::Repeat, Redraw::Repeat), (Redraw::Read, Redraw::Read)];
    for (seed, (stored, values)) in [2, 3, 14, 22, 27, 28].into_iter().zip(redraws.into_iter().cycle()) {
        let case = case(seed);
        let copies = passes(&case, stored, values);
        let expected = case.reference().run(Request::copies(&copies), &()).unwrap().by_copy();
        for profile in [Profile::ALL[1 + seed as usize % 2], case.cramped(Profile::HARDWARE)] {
            let got = case.gpu(profile).run(Request::copies(&copies), &()).unwrap().by_copy();
            let [ours, theirs] = [&got, &expected].map(|all| all.iter().map(|copy| copy.tally).collect::<Vec<_>>());
            assert_agree(&ours, &theirs, &format!("seed {seed}"));
            assert_eq!(ours[0], Tally::all_masked(case.dataset.len() as u64));
            assert!(got.iter().zip(&expected).all(|(ours, theirs)| ours.flips == theirs.flips));
            let miscounted: u64 = got.iter().zip(&expected).map(|(a, b)| a.correct.abs_diff(b.correct)).sum();
            assert!(miscounted <= 2, "seed {seed}: {miscounted}");
        }
    }
}

#[test]
fn observers_and_sightings_match_the_reference() {
    let close = |ours: &Moments, theirs: &Moments| {
        let near = |a: f64, b: f64| a == b || (a - b).abs() <= 1e-4 * b.abs().max(theirs.max - theirs.min);
        (ours.finite, ours.non_finite) == (theirs.finite, theirs.non_finite)
            && near(ours.min, theirs.min)
            && near(ours.max, theirs.max)
            && near(ours.sum_abs, theirs.sum_abs)
            && near(ours.sum_squares.sqrt(), theirs.sum_squares.sqrt())
    };
    let case = case(14);
    let values: Vec<ValueId> = (0..case.network.values.len()).map(ValueId).collect();
    let place = places(&case.network)[0].0;
    let copies = [(1, 31), (2, 24), (0, 30)]
        .map(|(index, bit)| Corruption::Fault(place, Fault { index, bit, kind: FaultKind::Flip }));
    let observe = |engine: &mut dyn Engine| {
        let mut seen = std::collections::BTreeMap::new();
        let mut sink = |sighting: crate::engine::Sighting<'_>| {
            seen.insert((sighting.value, sighting.copy, sighting.input), [sighting.golden, sighting.faulty].concat());
        };
        let observed = engine.run(Request::copies(&copies).observing(&values, Some(&mut sink)), &()).unwrap();
        assert_eq!(observed.by_copy(), engine.run(Request::copies(&copies), &()).unwrap().by_copy());
        (observed.comparisons, seen)
    };
    let (expected, expected_sightings) = observe(&mut case.reference());
    for profile in [Profile::HARDWARE, case.cramped(Profile::SOFTWARE)] {
        let (got, sightings) = observe(&mut case.gpu(profile));
        for (ours, theirs) in got.iter().zip(&expected) {
            let pairs = [(ours.golden, theirs.golden), (ours.faulty, theirs.faulty), (ours.error, theirs.error)];
            assert!(pairs.iter().all(|(ours, theirs)| close(ours, theirs)), "{ours:?} {theirs:?}");
        }
        assert!(sightings.keys().eq(expected_sightings.keys()));
        let mut elements = sightings.values().flatten().zip(expected_sightings.values().flatten());
        assert!(elements.all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs().max(1.0) || (a.is_nan() && b.is_nan())));
    }
}
