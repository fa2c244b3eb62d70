//! Clipping and range checks under every shortcut, against the reference engine.

use super::agreement::{passes, run_everywhere};
use super::assert_agree;
use super::random::{case, faults, places, roomy_case};
use crate::engine::gpu::Profile;
use crate::engine::samples::guarded::guarded;
use crate::engine::{Engine, Request, Screen, alarms};
use crate::fault::Place;
use crate::fault::ber::Redraw;
use crate::outcome::Tally;
use crate::plan::Shortcuts;

fn packing(profile: Profile, packing_cost: u64) -> Profile {
    Profile { shortcuts: Shortcuts::all(packing_cost), ..profile }
}

#[test]
fn alarms_agree_with_the_reference_packed_or_not_and_with_false_alarms() {
    let kinds = [(14, true, 0, 0.1), (14, false, 0, -0.02), (2, false, 1, -0.02), (15, true, 2, -0.02)];
    for ((seed, clips, tight, margin), profile) in kinds.into_iter().zip(Profile::ALL.into_iter().cycle()) {
        let case = guarded(case(seed), clips, tight, margin).unwrap();
        let mut reference = case.reference();
        let false_alarms = alarms::false_alarms(&mut reference, &case.network, &()).unwrap();
        assert_eq!(false_alarms.contains(&true), margin < 0.0);
        let expected = run_everywhere(&mut reference, &case, 1);
        let total: Tally = expected.by_fault().iter().copied().sum();
        assert_eq!(total.detected > 0, false_alarms.contains(&false), "{total:?}");
        assert!(total.unsafe_undetected > 0, "{total:?}");
        assert!(expected.by_input.iter().zip(&false_alarms).all(|(tally, &is_false)| !is_false || tally.detected == 0));
        let (mut packed, mut unpacked) = (case.gpu(packing(profile, 0)), case.gpu(packing(profile, u64::MAX)));
        let got = run_everywhere(&mut packed, &case, 1);
        assert_eq!(got, run_everywhere(&mut unpacked, &case, 1), "seed {seed}");
        assert_agree(&got.by_fault(), &expected.by_fault(), &format!("seed {seed}"));

        let copies = passes(&case, Redraw::Repeat, Redraw::Read);
        let [ours, theirs] = [&mut packed as &mut dyn Engine, &mut reference]
            .map(|it| it.run(Request::copies(&copies).by_input(), &()).unwrap());
        assert_agree(&ours.by_fault(), &theirs.by_fault(), &format!("copies of seed {seed}"));
        assert_agree(&ours.by_input, &theirs.by_input, &format!("copies of seed {seed}"));
    }
}

#[test]
fn guards_keep_the_windows_and_a_screened_trial_raises_no_alarm() {
    let case = guarded(roomy_case(14), true, 0, 0.1).unwrap();
    let mut engine = case.gpu(packing(Profile::SOFTWARE, 0));
    let mut values = places(&case.network).into_iter().filter(|(place, ..)| matches!(place, Place::Value(_)));
    let (place, elements, bits) = values.nth(1).unwrap();
    let faults = faults(1, elements, bits);
    let exact = engine.run(Request::faults(place, &faults), &()).unwrap().by_fault();
    assert_agree(&exact, &case.reference().run(Request::faults(place, &faults), &()).unwrap().by_fault(), "windows");
    assert!(engine.usage().shortcuts.iter().any(|(name, trials)| name.contains("windows") && *trials > 0));

    let screen = Screen { seed: 0, audit: 0.01, faults: 1000, by_gradient: false };
    let screened = engine.run(Request::faults(place, &faults).screened(Some(screen)), &()).unwrap().by_fault();
    assert!(screened.iter().any(|tally| tally.screened > 0) && screened.iter().any(|tally| tally.detected > 0));
    for (ours, exact) in screened.iter().zip(&exact) {
        assert!(ours.detected + ours.screened <= ours.trials() && ours.detected + ours.screened >= exact.detected);
        assert_eq!(ours.unsafe_undetected, exact.unsafe_undetected);
    }
}
