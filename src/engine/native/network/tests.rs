//! Compares the native engine with the reference engine, on seeded random networks.

use std::collections::BTreeMap;
use std::sync::Arc;

use fearless_simd::{dispatch, f32x8, f32x16};

use super::NetworkEngine;
use super::matrix::{Layer, tiled_length};
use super::tensor::Octet;
use crate::engine::agreement::disagreement;
use crate::engine::native::level::level;
use crate::engine::samples::detector::detector;
use crate::engine::samples::guarded::guarded;
use crate::engine::samples::networks::{Case, KINDS, Maker, case, faults, places, roomy_case};
use crate::engine::{Engine, Request, Screen, Sighting, reference};
use crate::fault::ber::{Exposure, Pass, Redraw};
use crate::fault::{Corruption, Fault, FaultKind, FaultModel, Place};
use crate::model::builder::Slide;
use crate::model::network::ValueId;
use crate::model::op::{Binary, Fold, Linear, Unary, Window};
use crate::outcome::{Prediction, Tally, Task};
use crate::plan::Shortcuts;

fn native(case: &Case, threads: usize) -> NetworkEngine {
    let pool = Arc::new(rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    NetworkEngine::new(pool, case.network.clone(), case.dataset.clone(), case.rule, &()).unwrap()
}

fn with_shortcuts(case: &Case, shortcuts: Shortcuts) -> NetworkEngine {
    let mut engine = native(case, 2);
    engine.shortcuts = shortcuts;
    engine
}

fn reference(case: &Case) -> reference::NetworkEngine {
    reference::NetworkEngine::new(case.network.clone(), case.dataset.clone(), case.rule, &()).unwrap()
}

/// The tallies by fault and then by input, of faults in every place.
fn everywhere(engine: &mut dyn Engine, case: &Case, step: usize) -> [Vec<Tally>; 2] {
    let mut all = [Vec::new(), Vec::new()];
    for (place, elements, bits) in places(&case.network) {
        let faults = Vec::from_iter(faults(7, elements, bits).into_iter().step_by(step));
        let tallies = engine.run(Request::faults(place, &faults), &()).unwrap();
        all[0].extend(tallies.by_fault());
        all[1].extend(tallies.by_input);
    }
    all
}

/// Two wide layers, whose sizes are not multiples of the matrix kernel's block sizes.
fn broad_case() -> Case {
    let mut maker = Maker::new(3, &[1, 23, 3, 4]);
    let planes = maker.conv(maker.builder.input(), 98, 1, [3, 3], Slide::square(1, 1)).unwrap();
    let flat = maker.builder.flatten(planes).unwrap();
    let scores = maker.dense(flat, 101).unwrap();
    maker.finish(&[scores], 9, Task::Classification)
}

#[test]
fn single_faults_agree_with_the_reference_with_and_without_packing() {
    let cases = (0..KINDS as u64).map(case).chain([broad_case(), detector(1, 0.0)]);
    let cases =
        cases.chain([(true, 0.1), (false, -0.02)].map(|(clips, margin)| guarded(case(14), clips, 1, margin).unwrap()));
    for (number, case) in cases.enumerate() {
        let (mut reference, mut packed) = (reference(&case), with_shortcuts(&case, Shortcuts::all(0)));
        for pair in packed.golden().iter().zip(reference.golden()) {
            let (Prediction::Outputs(ours), Prediction::Outputs(theirs)) = pair else { continue };
            let largest = theirs.iter().fold(0.0, |largest, value| value.abs().max(largest));
            assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= 1e-4 * largest), "case {number}");
        }
        let (got, expected) = (everywhere(&mut packed, &case, 2), everywhere(&mut reference, &case, 2));
        for (got, expected) in got.iter().zip(&expected) {
            assert_eq!(disagreement(got, expected), None, "case {number}");
        }
        assert_eq!(got, everywhere(&mut with_shortcuts(&case, Shortcuts::all(u64::MAX)), &case, 2), "case {number}");
    }
}

#[test]
fn windows_change_no_count() {
    for (kind, case) in (0..KINDS).map(roomy_case).enumerate() {
        let whole = Shortcuts { windows: false, ..Shortcuts::all(0) };
        let [got, expected] = [Shortcuts::all(0), whole].map(|it| everywhere(&mut with_shortcuts(&case, it), &case, 9));
        assert_eq!(got, expected, "kind {kind}");
    }
}

#[test]
fn a_fault_that_changes_nothing_is_masked_down_every_path() {
    for (seed, case) in (0..KINDS as u64).map(case).enumerate() {
        let shortcuts =
            Shortcuts { skip_unchanged: false, one_channel: seed % 3 > 0, stop_early: false, ..Shortcuts::all(0) };
        let mut engine = with_shortcuts(&case, shortcuts);
        for (place, elements, bits) in places(&case.network) {
            // One of the two stuck-at faults matches the stored bit.
            let fault = |kind| Fault { index: elements as u32 / 2, bit: bits - 3, kind };
            let by_input = engine
                .run(Request::faults(place, &[FaultKind::StuckAt0, FaultKind::StuckAt1].map(fault)), &())
                .unwrap()
                .by_input;
            assert!(by_input.iter().all(|tally| tally.masked >= 1), "seed {seed}, {place:?}");
        }
    }
}

#[test]
fn counts_do_not_depend_on_threads_batches_or_the_room_for_golden_tensors_and_weights() {
    let mut case = roomy_case(14);
    let dataset = Arc::make_mut(&mut case.dataset);
    (dataset.values, dataset.positions, dataset.labels) = (dataset.values.repeat(3), (0..21).collect(), None);
    let (mut roomy, mut cramped) = (native(&case, 3), native(&case, 1));
    cramped.backend.room = 0;
    cramped.backend.decode_for_each_use();
    assert_eq!(everywhere(&mut roomy, &case, 5), everywhere(&mut cramped, &case, 5));

    let (screen, (place, elements, bits)) =
        (Screen { seed: 1, audit: 0.1, faults: 100, by_gradient: false }, places(&case.network)[0]);
    let faults = faults(1, elements, bits);
    let all = roomy.run(Request::faults(place, &faults), &()).unwrap().by_input;
    assert_eq!(roomy.run(Request::faults(place, &faults).on(3..14), &()).unwrap().by_input, all[3..14]);
    let together = roomy.run(Request::faults(place, &faults).screened(Some(screen)), &()).unwrap().by_fault();
    let apart = faults
        .chunks(7)
        .flat_map(|some| cramped.run(Request::faults(place, some).screened(Some(screen)), &()).unwrap().by_fault());
    assert_eq!(together, Vec::from_iter(apart));
    assert!(together.iter().any(|tally| tally.screened > 0) && together.iter().any(|tally| tally.audited > 0));
}

#[test]
fn counts_are_the_same_when_threads_share_each_operation() {
    let mut maker = Maker::new(4, &[1, 8, 40, 40]);
    let (same, input) = (Slide::square(1, 1), maker.builder.input());
    let narrow = maker.conv(input, 40, 1, [3, 3], same).unwrap();
    let grouped = maker.conv(narrow, 24, 4, [3, 3], same).unwrap();
    let active = maker.builder.unary(Unary::RELU, grouped).unwrap();
    let wide = maker.conv(active, 64, 1, [3, 3], same).unwrap();
    let depthwise = maker.conv(wide, 64, 64, [3, 3], same).unwrap();
    let joined = maker.builder.binary(Binary::Add, wide, depthwise).unwrap();
    let pooled = maker.builder.pool(joined, Fold::Max, [2, 2], Slide::square(2, 0)).unwrap();
    let rows = maker.builder.reshape(pooled, &[1, 64, 400]).unwrap();
    let columns = maker.builder.transpose(rows, &[0, 2, 1]).unwrap();
    let product = maker.builder.product(columns, rows).unwrap();
    let means = maker.builder.reduce(product, Fold::MEAN, &[1], false).unwrap();
    let case = maker.finish(&[means], 7, Task::Values);
    let (mut alone, mut shared) = (native(&case, 1), native(&case, 16));
    assert_eq!(alone.golden(), shared.golden());
    let (outputs, mut seen) = ([means], [Vec::new(), Vec::new()]);
    for (place, elements, _) in places(&case.network).into_iter().filter(|it| matches!(it.0, Place::Stored(_))) {
        let fault = [Fault { index: elements as u32 / 3, bit: 23, kind: FaultKind::Flip }];
        let counts = [&mut alone, &mut shared].map(|engine| engine.run(Request::faults(place, &fault), &()).unwrap());
        assert_eq!(counts[0], counts[1], "{place:?}");
        for (engine, seen) in [&mut alone, &mut shared].into_iter().zip(&mut seen) {
            let mut sink = |it: Sighting<'_>| seen.extend_from_slice(it.faulty);
            engine.run(Request::faults(place, &fault).observing(&outputs, Some(&mut sink)), &()).unwrap();
        }
    }
    assert!(!seen[0].is_empty() && seen[0] == seen[1]);
}

#[test]
fn copies_with_many_flips_agree_with_the_reference() {
    let redraws = [(Redraw::Repeat, None), (Redraw::Repeat, Some(Redraw::Read)), (Redraw::Read, Some(Redraw::Repeat))];
    for (seed, (stored, values)) in [14, 2, 3, 22, 27, 28].into_iter().zip(redraws.into_iter().cycle()) {
        let case = case(seed);
        let expose = |(place, elements, bits): (Place, usize, u8)| {
            let redraw = if matches!(place, Place::Stored(_)) { stored } else { values? };
            Some(Exposure { place, elements: elements as u32, bits: u32::MAX >> (32 - bits), redraw })
        };
        let exposures = Vec::from_iter(places(&case.network).into_iter().filter_map(expose));
        let pass = |repeat: u32| Pass {
            exposures: exposures.clone(),
            ber: [0.0, 1e-5, 1e-4, 1e-2][repeat as usize % 4],
            seed,
            repeat,
            fault: FaultModel::OF_BITS[repeat as usize / 6],
        };
        let copies = Vec::from_iter((0..24).map(pass).map(Corruption::Pass));
        let mut engine = with_shortcuts(&case, Shortcuts::all(0));
        let [got, expected] = [
            engine.run(Request::copies(&copies), &()).unwrap().by_copy(),
            reference(&case).run(Request::copies(&copies), &()).unwrap().by_copy(),
        ];
        let [ours, theirs] = [&got, &expected].map(|all| Vec::from_iter(all.iter().map(|copy| copy.tally)));
        assert_eq!(disagreement(&ours, &theirs), None, "seed {seed}");
        assert!(got.iter().zip(&expected).all(|(ours, theirs)| ours.flips == theirs.flips), "seed {seed}");
        assert!(got.iter().zip(&expected).map(|(a, b)| a.correct.abs_diff(b.correct)).sum::<u64>() <= 2, "seed {seed}");
        assert!(seed != 14 || engine.usage().shortcuts.iter().any(|(name, _)| name.contains("NaN")));
    }
}

#[test]
fn observers_see_what_the_reference_shows_them() {
    [case(14), crate::engine::samples::wider::encoder(0).unwrap()].into_iter().for_each(assert_observers_agree);
}

fn assert_observers_agree(case: Case) {
    let values = Vec::from_iter((0..case.network.values.len()).map(ValueId));
    let flip =
        |(index, bit)| Corruption::Fault(places(&case.network)[0].0, Fault { index, bit, kind: FaultKind::Flip });
    let observe = |engine: &mut dyn Engine| {
        let mut seen = BTreeMap::new();
        let mut sink =
            |it: Sighting<'_>| drop(seen.insert((it.value, it.copy, it.input), [it.golden, it.faulty].concat()));
        (
            engine
                .run(Request::copies(&[(1, 31), (2, 24), (0, 30)].map(flip)).observing(&values, Some(&mut sink)), &())
                .unwrap(),
            seen,
        )
    };
    let ((got, seen), (expected, shown)) = (observe(&mut native(&case, 2)), observe(&mut reference(&case)));
    assert_eq!(got.by_copy(), expected.by_copy());
    assert!(got.comparisons.iter().zip(&expected.comparisons).all(|(a, b)| a.faulty.finite == b.faulty.finite));
    assert!(seen.keys().eq(shown.keys()));
    let mut pairs = seen.values().flatten().zip(shown.values().flatten());
    assert!(pairs.all(|(a, b)| (a - b).abs() <= 1e-4 * b.abs().max(1.0) || (a.is_nan() && b.is_nan())));
}

#[test]
fn the_tiles_for_avx_512_give_the_same_sums() {
    let window = Window { input: [4, 5], output: [3, 4], size: [2, 2], ..Window::POINT };
    for linear in [(4, 6, 2), (40, 97, 1)].map(|(inputs, outputs, groups)| Linear { inputs, outputs, groups, window }) {
        let mut maker = Maker::new(0, &[1]);
        let (weights, bias) =
            (maker.numbers(tiled_length(&linear), -1.0, 1.0), maker.numbers(linear.outputs, 0.0, 1.0));
        let input =
            Vec::from_iter(maker.numbers(8 * 20 * linear.inputs, -1.0, 1.0).as_chunks().0.iter().copied().map(Octet));
        let layer = Layer { bias: Some(&bias), ..Layer::new(&linear, &weights) };
        let [mut by_eight, mut by_sixteen, mut by_pairs] =
            [0, 1, 2].map(|fill| vec![Octet::splat(fill as f32); 12 * linear.outputs]);
        dispatch!(level(), simd => {
            layer.tiles::<_, f32x8<_>, 3, 3, false>(simd, window.input, &[&input], &mut by_eight);
            layer.tiles::<_, f32x16<_>, 4, 8, false>(simd, window.input, &[&input], &mut by_sixteen);
            layer.tiles::<_, f32x16<_>, 4, 8, true>(simd, window.input, &[&input], &mut by_pairs);
        });
        assert!([by_sixteen, by_pairs].iter().all(|other| by_eight.iter().zip(other).all(|(a, b)| a.0 == b.0)));
    }
}

#[test]
fn attention_integers_and_segmentation_agree_with_the_reference() {
    for (name, case) in (0..2).flat_map(crate::engine::samples::wider::cases) {
        let (ours, theirs) = (everywhere(&mut native(&case, 2), &case, 1), everywhere(&mut reference(&case), &case, 1));
        assert_eq!(disagreement(&ours[0], &theirs[0]), None, "{name}");
        assert!(name != "quantised" || ours == theirs, "sums of levels are exact");
    }
}

#[test]
fn the_screen_keeps_the_unsafe_trials_of_the_one_token_that_is_read() {
    let mut maker = Maker::new(5, &[1, 40, 6]);
    let tokens = maker.dense(maker.builder.input(), 6).unwrap();
    let first = maker.builder.slice(tokens, 1, [0]).unwrap();
    // The other tokens move the scores a little, so that a pilot which met only them would find a small gain.
    let mean = maker.builder.reduce(tokens, Fold::MEAN, &[1], true).unwrap();
    let sum = maker.builder.binary(Binary::Add, first, mean).unwrap();
    let scores = maker.builder.flatten(sum).unwrap();
    let case = maker.finish(&[scores], 8, Task::Classification);
    let (mut engine, faults) = (native(&case, 2), faults(1, 6, 32));
    let exact: Tally =
        engine.run(Request::faults(Place::Value(tokens), &faults), &()).unwrap().by_fault().into_iter().sum();
    for seed in 0..4 {
        let screen = Screen { seed, audit: 1e-9, faults: 20, by_gradient: false };
        let tallies =
            engine.run(Request::faults(Place::Value(tokens), &faults).screened(Some(screen)), &()).unwrap().by_fault();
        let screened: Tally = tallies.into_iter().sum();
        assert!(exact.r#unsafe > 0 && screened.r#unsafe == exact.r#unsafe && screened.screened > 0, "{screened:?}");
    }
}

#[test]
fn a_fault_in_an_embedding_row_runs_only_beside_the_inputs_that_hold_its_token() {
    let mut maker = Maker::new(0, &[1, 2]);
    let table = maker.kernel(&[3, 4], 4);
    let rows = maker.builder.lookup(maker.builder.input(), &table).unwrap();
    let mut case = maker.finish(&[rows], 20, Task::Values);
    Arc::make_mut(&mut case.dataset).values = (0..40).map(|at| if at == 21 { 2.0 } else { 0.0 }).collect();
    let (place, faults) =
        (Place::Stored(table.tensor), [4, 8].map(|index| Fault { index, bit: 30, kind: FaultKind::Flip }));
    let mut engine = native(&case, 2);
    assert_eq!(
        engine.run(Request::faults(place, &faults), &()).unwrap(),
        reference(&case).run(Request::faults(place, &faults), &()).unwrap()
    );
    assert!(engine.usage().shortcuts.contains(&("stored value unchanged", 2 * 20 - 8)));
}
