//! Packing, windows, a sweep's shortcuts and the keeping of golden tensors: each agrees with the reference engine, and
//! changes no count.

use super::agreement::{passes, run_everywhere};
use super::random::{KINDS, case, faults, places, roomy_case};
use super::{Case, assert_agree};
use crate::engine::gpu::Profile;
use crate::engine::gpu::profile::Limits;
use crate::engine::samples::detector::detector;
use crate::engine::{Engine, Request, Screen};
use crate::fault::ber::Redraw;
use crate::fault::{Corruption, Place};
use crate::outcome::Tally;
use crate::plan::Shortcuts;

fn packing(profile: Profile, packing_cost: u64) -> Profile {
    Profile { shortcuts: Shortcuts::all(packing_cost), ..profile }
}

fn trials_of(engine: &dyn Engine, shortcut: &str) -> u64 {
    engine.usage().shortcuts.iter().filter(|(name, _)| name.starts_with(shortcut)).map(|(_, trials)| trials).sum()
}

#[test]
fn packing_the_survivors_changes_no_count() {
    let cases = [2, 4, 14, 15, 16].map(case).into_iter().chain([detector(1, 0.0)]);
    for (case, profile) in cases.zip(Profile::ALL.into_iter().cycle()) {
        let (mut packed, mut unpacked) = (case.gpu(packing(profile, 0)), case.gpu(packing(profile, u64::MAX)));
        let got = run_everywhere(&mut packed, &case, 1);
        assert_eq!(got, run_everywhere(&mut unpacked, &case, 1), "{}", profile.name);
        assert_agree(&got.by_fault(), &run_everywhere(&mut case.reference(), &case, 1).by_fault(), profile.name);
        assert!(trials_of(&packed, "packed") > 0 && trials_of(&packed, "equal to golden") > 0);
        assert_eq!(trials_of(&unpacked, "packed"), 0);
    }
}

#[test]
fn windows_change_no_count() {
    for (kind, profile) in (0..KINDS).zip(Profile::ALL.into_iter().cycle()) {
        let case = roomy_case(kind);
        let (mut windowed, mut whole) = (case.gpu(packing(profile, 0)), case.gpu(packing(profile, u64::MAX)));
        let values = places(&case.network).into_iter().filter(|(place, ..)| matches!(place, Place::Value(_)));
        for (place, elements, bits) in values.skip(kind % 2).take(2) {
            let faults = &faults(kind as u64, elements, bits)[54..];
            let got = windowed.run(Request::faults(place, faults), &()).unwrap();
            assert_eq!(got, whole.run(Request::faults(place, faults), &()).unwrap(), "kind {kind}, {place:?}");
            let expected = case.reference().run(Request::faults(place, faults), &()).unwrap();
            assert_agree(&got.by_fault(), &expected.by_fault(), &format!("kind {kind}, {place:?}"));
        }
        assert!(trials_of(&windowed, "packed in windows") > 0, "kind {kind}");
    }
}

/// Passes over the stored tensors alone, from those that flip nothing to those that end in NaN.
fn stored_passes(case: &Case) -> Vec<Corruption> {
    let mut copies = passes(case, Redraw::Repeat, Redraw::Repeat);
    copies.extend(copies.clone());
    for (position, copy) in copies.iter_mut().enumerate() {
        let Corruption::Pass(pass) = copy else { unreachable!() };
        pass.exposures.retain(|exposure| matches!(exposure.place, Place::Stored(_)));
        pass.ber *= if position % 2 == 0 { 1.0 } else { 40.0 };
        pass.repeat = position as u32;
    }
    copies
}

#[test]
fn a_copy_starts_at_its_first_flip_and_ends_at_a_sure_nan_with_the_same_counts() {
    for (case, profile) in [11, 14, 19].map(roomy_case).into_iter().zip(Profile::ALL) {
        let copies = stored_passes(&case);
        let none = Shortcuts { skip_unchanged: false, stop_early: false, ..profile.shortcuts };
        let (mut short, mut long) = (case.gpu(packing(profile, 0)), case.gpu(Profile { shortcuts: none, ..profile }));
        let got = short.run(Request::copies(&copies), &()).unwrap().by_copy();
        assert_eq!(got, long.run(Request::copies(&copies), &()).unwrap().by_copy(), "{}", profile.name);
        let expected = case.reference().run(Request::copies(&copies), &()).unwrap().by_copy();
        let [ours, theirs] = [&got, &expected].map(|all| all.iter().map(|copy| copy.tally).collect::<Vec<_>>());
        assert_agree(&ours, &theirs, profile.name);
        for shortcut in ["stored value unchanged", "clean up to the first flip", "decided by NaN"] {
            assert!(trials_of(&short, shortcut) > 0, "{shortcut}");
        }
    }
}

#[test]
fn some_inputs_alone_give_their_own_counts() {
    let case = roomy_case(14);
    let (mut engine, (place, elements, bits)) = (case.gpu(packing(Profile::SOFTWARE, 0)), places(&case.network)[0]);
    let all = engine.run(Request::faults(place, &faults(1, elements, bits)), &()).unwrap().by_input;
    for inputs in [1..6, 6..7, 0..7] {
        let some = engine.run(Request::faults(place, &faults(1, elements, bits)).on(inputs.clone()), &()).unwrap();
        assert_eq!(some.by_input, all[inputs]);
    }
}

#[test]
fn golden_tensors_that_are_made_again_change_no_count() {
    let case = roomy_case(14);
    let words = 8 * case.network.values.iter().map(|value| value.elements()).sum::<usize>();
    let expected = run_everywhere(&mut case.gpu(Profile::SOFTWARE), &case, 1);
    for golden in [words / 2, words / 8] {
        let profile = Profile { limits: Limits { golden, ..Profile::SOFTWARE.limits }, ..Profile::SOFTWARE };
        assert_eq!(run_everywhere(&mut case.gpu(profile), &case, 1), expected);
    }
}

#[test]
fn screened_counts_do_not_depend_on_limits_or_batch_size_and_keep_the_unsafe_trials() {
    let (case, screen) = (roomy_case(14), Screen { seed: 3, audit: 0.05, faults: 1000, by_gradient: false });
    let (mut roomy, mut cramped) = (case.gpu(Profile::SOFTWARE), case.gpu(case.cramped(Profile::SOFTWARE)));
    let mut total = Tally::default();
    for (number, (place, elements, bits)) in places(&case.network).into_iter().enumerate() {
        let faults = faults(2, elements, bits);
        let together = roomy.run(Request::faults(place, &faults).screened(Some(screen)), &()).unwrap().by_fault();
        let exact = case.reference().run(Request::faults(place, &faults), &()).unwrap().by_fault();
        assert!(together.iter().zip(&exact).all(|(ours, exact)| ours.r#unsafe == exact.r#unsafe), "{place:?}");
        if number % 6 == 0 {
            let apart = faults.chunks(37).flat_map(|some| {
                cramped.run(Request::faults(place, some).screened(Some(screen)), &()).unwrap().by_fault()
            });
            assert_eq!(together, apart.collect::<Vec<_>>(), "{place:?}");
        }
        total += together.into_iter().sum();
    }
    assert!(total.screened > total.trials() / 5 && total.missed == 0, "{total:?}");
    let share = total.audited as f64 / (total.audited + total.screened) as f64;
    assert!((0.035..0.065).contains(&share) && total.run_in_full >= total.audited + total.r#unsafe, "{total:?}");
}
