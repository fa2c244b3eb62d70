//! Several batches on their way at a time, and survivors that the device lists itself.

use std::sync::Arc;
use std::time::Duration;

use super::super::{NetworkEngine, stand_in_engine};
use super::Case;
use super::random::{faults, layers, places, roomy_case};
use crate::engine::gpu::profile::Limits;
use crate::engine::gpu::{Profile, fresh_test_device};
use crate::engine::{Engine, Request, Screen};
use crate::fault::Fault;
use crate::outcome::Tally;
use crate::plan::Shortcuts;

const SCREEN: Screen = Screen { seed: 3, audit: 0.2, faults: 1000, by_gradient: false };
const PACKING: Profile = Profile { shortcuts: Shortcuts::all(0), ..Profile::HARDWARE };

#[test]
fn neither_the_filter_on_the_device_nor_the_batches_in_flight_change_a_count() {
    let case = roomy_case(14);
    let mut plain = case.gpu(Profile { compacts: false, in_flight: 1, ..PACKING });
    // The small batches fill every bank, and the short loops add up a trial's metric in several dispatches.
    let small = Limits { scratch: 100_000, chunk_work: 0, ..PACKING.limits };
    let mut engines =
        [small, Limits { loops: 3, ..PACKING.limits }].map(|limits| case.gpu(Profile { limits, ..PACKING }));
    let mut total = Tally::default();
    for (place, elements, bits) in places(&case.network).into_iter().step_by(3) {
        let faults = faults(2, elements, bits);
        for screen in [None, Some(SCREEN)] {
            let run =
                |engine: &mut NetworkEngine| engine.run(Request::faults(place, &faults).screened(screen), &()).unwrap();
            let expected = run(&mut plain);
            assert!(engines.iter_mut().all(|engine| run(engine) == expected), "{place:?}, {screen:?}");
            total += expected.tallies().copied().sum();
        }
    }
    assert!([total.masked, total.screened, total.audited, total.r#unsafe].iter().all(|&count| count > 50), "{total:?}");
    assert!(engines.iter().all(|engine| engine.usage().shortcuts == plain.usage().shortcuts));
}

#[test]
fn survivors_that_wait_are_not_lost_when_the_device_runs_out_of_memory() {
    let case = roomy_case(14);
    let (place, elements, bits) = places(&case.network)[0];
    let faults = faults(0, elements, bits);
    let expected = case.gpu(PACKING).run(Request::faults(place, &faults), &()).unwrap();
    // The first limit leaves room for the first stage's one channel, but not for the second stage's three.
    for room in [250_000, 20_000] {
        let (device, Case { network, dataset, rule }) = (Arc::new(fresh_test_device().with_room(room)), case.clone());
        let mut engine = NetworkEngine::new(device, PACKING, network, dataset, rule, &()).unwrap();
        assert_eq!(engine.run(Request::faults(place, &faults), &()).unwrap(), expected);
        assert!(engine.backend.runner.workspace.profile.limits.scratch < PACKING.limits.scratch);
    }
}

#[test]
fn the_device_has_another_batch_whenever_the_host_filters_one() {
    let case = layers(&[1, 3, 32, 32], &[(16, 1); 7], 32);
    let (place, elements, bits) = places(&case.network)[0];
    let faults: Vec<Fault> = (0..200).flat_map(|seed| faults(seed, elements, bits)).collect();
    let subject = (case.dataset.clone(), case.rule, case.reference().golden().to_vec());
    let (mut engine, activity) = stand_in_engine(&case.network, subject, Duration::ZERO).unwrap();
    for screen in [None, Some(Screen { audit: 0.01, ..SCREEN })] {
        // The first run has the pilot, each of whose batches depends on the one before.
        engine.run(Request::faults(place, &faults[..1]).screened(screen), &()).unwrap();
        let [batches, late] = [activity.batches(), activity.late_batches()];
        let counts = engine.run(Request::faults(place, &faults).screened(screen), &()).unwrap();
        assert_eq!(counts.tallies().any(|tally| tally.screened > 0), screen.is_some());
        assert!(counts.tallies().all(|tally| tally.trials() == 32) && activity.batches() - batches >= 10);
        assert_eq!(activity.late_batches() - late, 1, "only the first batch finds the device idle");
    }
}
