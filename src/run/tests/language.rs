//! A language model's shortcuts, against the same engine without them.

use std::sync::Mutex;

use crate::engine::Request;
use crate::engine::native::Draft;
use crate::fault::{Corruption, Fault, FaultKind, Place};
use crate::model::Model;
use crate::settings::{RunSettings, Settings};
use crate::subject::{InMemory, Subject};

fn subject(family: &str) -> Subject {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/language");
    let settings = Settings::new(folder.join(family), folder.join("prompts.txt"));
    let settings: RunSettings = settings.set("new-tokens", "6").set("device", "native").for_job().unwrap();
    Subject::load(&settings.subject, InMemory::default(), &|_| Ok(Vec::new()), &Mutex::new(Vec::new())).unwrap()
}

/// A flip in every tensor and every third bit, at scattered elements.
fn flips(subject: &Subject) -> Vec<(Place, Fault)> {
    let bits = subject.sites().into_iter().flat_map(|site| (0..site.width).map(move |bit| (site.clone(), bit)));
    let fault = |(number, (site, bit)): (u64, (crate::fault::site::Site, u8))| {
        (site.place, Fault { index: (number * 7919 % site.elements()) as u32, bit, kind: FaultKind::Flip })
    };
    (0..).zip(bits).step_by(3).map(fault).collect()
}

#[test]
fn the_bound_on_the_head_the_clean_positions_and_the_writer_all_give_the_verdicts_of_the_whole_pass() {
    for subject in ["gpt2", "qwen3"].map(subject) {
        let (Model::Network(network), Some(language)) = (&subject.model, &subject.language) else { panic!() };
        let (mut engine, flips) = (subject.engine(&Mutex::new(Vec::new())).unwrap(), flips(&subject));
        let copies = Vec::from_iter(flips.iter().map(|&(place, fault)| Corruption::Fault(place, fault)));
        let whole = engine.run(Request::copies(&copies).observing(&network.outputs, None), &()).unwrap().by_fault();
        assert_eq!(engine.run(Request::copies(&copies), &()).unwrap().by_fault(), whole);

        // A fault in the cache meets no one-channel update, which would round differently.
        let in_cache = |place: Place| matches!(place, Place::Value(value) if network.value(value).in_cache);
        for (&(place, fault), whole) in flips.iter().zip(&whole).filter(|((place, _), _)| in_cache(*place)) {
            assert_eq!(engine.run(Request::faults(place, &[fault]), &()).unwrap().of_fault(0), whole);
        }

        let writer = language.writer(&subject.model).unwrap();
        for (corruption, whole) in copies.iter().zip(&whole).filter(|(_, whole)| whole.r#unsafe > 0).step_by(3) {
            let drafts = Vec::from_iter(language.prompts.iter().map(|(_, prompt)| Draft { prompt, corruption }));
            let written = writer.write(&drafts, &()).unwrap();
            let changed = written.iter().zip(&language.golden).filter(|(faulty, golden)| faulty != golden).count();
            assert_eq!(changed as u64, whole.top1_changed, "{corruption:?}");
        }
    }
}

#[test]
fn a_fault_in_a_tied_table_counts_alike_through_the_head_alone_and_through_the_whole_network() {
    let subject = subject("qwen3");
    let Model::Network(network) = &subject.model else { panic!() };
    let place = Place::Stored(network.tied_embedding().unwrap());
    let flip = |row: u32| Fault { index: 64 * row + row % 64, bit: 12 + (row % 4) as u8, kind: FaultKind::Flip };
    let faults = Vec::from_iter((0..96).map(flip));
    let engines = [subject.engine(&Mutex::new(Vec::new())), subject.reference_engine(&Mutex::new(Vec::new()))];
    let [ours, reference] =
        engines.map(|engine| engine.unwrap().run(Request::faults(place, &faults).on(1..5), &()).unwrap());
    assert!(ours.tallies().any(|tally| tally.top1_changed > 0));
    assert_eq!(crate::engine::agreement::disagreement(&ours.by_fault(), &reference.by_fault()), None);
    assert_eq!(crate::engine::agreement::disagreement(&ours.by_input, &reference.by_input), None);
}
