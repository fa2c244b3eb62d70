//! Tests of how every engine for networks runs a request, alone and behind protection.

mod array;
mod unread_tokens;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::agreement::disagreement;
use super::protected::{Protected, Protection};
use super::samples::networks::{Case, faults, layers, places};
use super::{Counts, Engine, Request, Screen, Sighting, SortAhead, Usage, Watch, gpu, mixed, native, reference};
use crate::error::Result;
use crate::fault::site::Site;
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::outcome::{Prediction, Tally};
use crate::protect::{Memory, Scheme};

/// A network with inputs for several of each engine's vectors.
fn small_case() -> Case {
    layers(&[1, 2, 4, 4], &[(3, 1)], 19)
}

/// The reference engine, and then the two fast ones.
fn engines(Case { network, dataset, rule }: &Case) -> [Box<dyn Engine>; 3] {
    let (pool, profile) = (native::thread_pool(Some(2)).unwrap(), gpu::Profile::SOFTWARE);
    [
        Box::new(reference::NetworkEngine::new(network.clone(), dataset.clone(), *rule, &()).unwrap()),
        Box::new(native::NetworkEngine::new(pool, network.clone(), dataset.clone(), *rule, &()).unwrap()),
        Box::new(
            gpu::NetworkEngine::new(gpu::test_device(), profile, network.clone(), dataset.clone(), *rule, &()).unwrap(),
        ),
    ]
}

/// The first stored tensor of `case` under `scheme`, with its place and its number of elements.
fn protection(case: &Case, scheme: &str) -> (Protection, Place, usize) {
    let stored = places(&case.network).into_iter().find(|(place, ..)| matches!(place, Place::Stored(_)));
    let ((place, elements, bits), scheme) = (stored.unwrap(), scheme.parse::<Scheme>().unwrap());
    let memory = Memory::new(&[(&Site::new("w", place, None, &[elements], bits), &scheme)], &case.network.tensors);
    (Protection { scheme: Some(scheme), memory: Arc::new(memory) }, place, elements)
}

fn flip(index: u32, bit: u8) -> Fault {
    Fault { index, bit, kind: FaultKind::Flip }
}

/// Counts the trials that an engine reports.
impl Watch for AtomicU64 {
    fn advance(&self, trials: u64) -> Result<()> {
        self.fetch_add(trials, Ordering::Relaxed);
        Ok(())
    }
}

#[test]
fn a_range_of_inputs_runs_those_inputs_alone_and_gives_their_counts() {
    let case = small_case();
    let (protection, place, elements) = protection(&case, "parity");
    let (inputs, faults, output) = (3..14, faults(0, elements, 32), [case.network.outputs[0]]);
    // Parity flags the second copy, and misses the two flips in one word of the first.
    let pairs = [[flip(0, 30), flip(0, 3)], [flip(1, 30), flip(2, 31)]];
    let copies = pairs.map(|pair| Corruption::together(&pair.map(|fault| (place, fault))));
    let protected = engines(&case).map(|it| Box::new(Protected::new(it, protection.clone())) as Box<dyn Engine>);
    for mut engine in engines(&case).into_iter().chain(protected) {
        let requests = || {
            let observing = Request::copies(&copies).by_input().observing(&output, None);
            [Request::faults(place, &faults), Request::copies(&copies).by_input(), observing]
        };
        for (on_all, on_some) in requests().into_iter().zip(requests()) {
            let (all, reported) = (engine.run(on_all, &()).unwrap(), AtomicU64::new(0));
            let some = engine.run(on_some.on(inputs.clone()), &reported).unwrap();
            assert_eq!(some.by_input, all.by_input[inputs.clone()]);
            assert_eq!(some.tallies().copied().sum::<Tally>(), some.by_input.iter().copied().sum());
            assert_eq!(reported.into_inner(), (some.tallies().len() * inputs.len()) as u64);
        }
    }
}

#[test]
fn protection_keeps_the_order_of_copies_whose_alarms_differ() {
    let case = small_case();
    let (protection, place, _) = protection(&case, "parity");
    let flagged = Corruption::Fault(place, flip(0, 31));
    let ([reference, ..], inputs) = (engines(&case), case.dataset.len() as u64);
    let mut changed = [false; 2];
    let mut sink = |seen: Sighting<'_>| changed[seen.copy] |= seen.golden != seen.faulty;
    let copies = [flagged, Corruption::None];
    let request = Request::copies(&copies).by_input().observing(&case.network.outputs, Some(&mut sink));
    let counts = Protected::new(reference, protection).run(request, &()).unwrap();
    assert_eq!(Vec::from_iter(counts.tallies().map(|tally| tally.detected)), [inputs, 0]);
    assert!(changed == [true, false] && counts.by_input.iter().all(|tally| tally.detected == 1));
}

#[test]
fn a_mix_of_faults_is_counted_in_its_own_order_and_no_copy_is_screened() {
    let case = small_case();
    let (_, place, _) = protection(&case, "parity");
    let pair = Corruption::together(&[(place, flip(0, 30)), (place, flip(1, 30))]);
    let copies = [pair, Corruption::Fault(place, flip(2, 30)), Corruption::None, Corruption::Fault(place, flip(1, 31))];
    let [mut reference, fast @ ..] = engines(&case);
    let expected = reference.run(Request::copies(&copies), &()).unwrap().by_fault();
    let screen = Some(Screen { seed: 0, audit: 0.0, faults: 1, by_gradient: false });
    assert!(reference.run(Request::copies(&copies).screened(screen), &()).is_err());
    for mut engine in fast {
        let counts = mixed::run(engine.as_mut(), place, Request::copies(&copies).screened(screen), &()).unwrap();
        assert_eq!(disagreement(&counts.by_fault(), &expected), None);
        assert_eq!([0, 2].map(|fault| counts.of_fault(fault).run_in_full), [case.dataset.len() as u64, 0]);
        assert_eq!(counts.tallies().copied().sum::<Tally>(), counts.by_input.iter().copied().sum());
    }
}

/// Notes the faults that the engine inside is given to sort ahead, and the faults that it is given to run.
struct Spy(Box<dyn Engine>, Arc<Mutex<[Vec<Vec<Fault>>; 2]>>);

impl Engine for Spy {
    fn golden(&self) -> &[Prediction] {
        self.0.golden()
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        self.1.lock().unwrap()[1].extend(request.single_faults().map(|(_, faults)| faults.to_vec()));
        self.0.run(request, watch)
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        let (sort, seen) = (self.0.sorter(place)?, self.1.clone());
        Some(Box::new(move |faults| {
            seen.lock().unwrap()[0].push(faults.to_vec());
            sort(faults);
        }))
    }

    fn usage(&self) -> Usage {
        self.0.usage()
    }
}

#[test]
fn protection_sorts_ahead_the_very_faults_that_its_decoders_leave() {
    let case = small_case();
    let (protection, place, elements) = protection(&case, "tmr:30");
    let ([_, native, _], seen, faults) = (engines(&case), Arc::default(), faults(0, elements, 32));
    let mut engine = Protected::new(Box::new(Spy(native, Arc::clone(&seen))), protection);
    engine.sorter(place).unwrap()(&faults);
    let sorted_ahead = engine.run(Request::faults(place, &faults), &()).unwrap();
    let [sorted, run] = seen.lock().unwrap().clone();
    assert!(sorted == run && run[0].iter().all(|fault| fault.bit != 30) && run[0].len() < faults.len());
    assert_eq!(sorted_ahead, engine.run(Request::faults(place, &faults), &()).unwrap());
}
