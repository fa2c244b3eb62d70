//! Whole campaigns on engines that fail, and on one that answers from a table.

mod devices;
mod language;

use std::cell::Cell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Mutex;

use super::campaign;
use crate::engine::{Counts, Engine, Request, SortAhead, Usage, Watch};
use crate::error::{Error, Result};
use crate::fault::{Fault, Place};
use crate::lifecycle::Invocation;
use crate::outcome::{Prediction, Tally};
use crate::results::run::RunSummary;
use crate::results::{fault_table, files};
use crate::settings::{RunSettings, Settings};
use crate::subject::{InMemory, Subject};

/// A function that runs faults through the engine that it is given, and may alter the results or fail.
type Meddler = Rc<dyn Fn(&mut dyn Engine, Place, &[Fault]) -> Result<Counts>>;

struct Meddled(Box<dyn Engine>, Meddler);

impl Engine for Meddled {
    fn golden(&self) -> &[Prediction] {
        self.0.golden()
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        match request.single_faults() {
            Some((place, faults)) => self.1(self.0.as_mut(), place, faults),
            None => self.0.run(request, watch),
        }
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        self.0.sorter(place)
    }

    fn usage(&self) -> Usage {
        self.0.usage()
    }
}

fn digits() -> Settings {
    Settings::new("models/lenet5.onnx", "models/digits-images.idx.gz").set("device", "cpu").set("limit", "2")
}

/// A campaign of 24 faults in each of five tensors.
fn small(out: &Path) -> Settings {
    digits().set("margin", "20%").set("bits", "28-31").set("out", out)
}

fn run_meddled(settings: &Settings, meddler: Meddler) -> Result<RunSummary> {
    let (settings, monitor) = (settings.for_job::<RunSettings>()?, Mutex::new(Vec::new()));
    let mut subject = Subject::load(&settings.subject, InMemory::default(), &|_| Ok(Vec::new()), &monitor)?;
    let (work, header) = campaign::prepare(&settings, &mut subject, &monitor)?;
    let engine = || Ok(Box::new(Meddled(work.subject.engine(&monitor)?, meddler)) as Box<dyn Engine>);
    Invocation::start(&settings.output, &monitor)?.carry_out_on(engine, &work, header, work.subject)
}

/// A meddler that passes `meddle` the number of faults run so far, with the engine's results.
fn counting(run: &Rc<Cell<u64>>, meddle: impl Fn(u64, Counts) -> Result<Counts> + 'static) -> Meddler {
    let run = Rc::clone(run);
    Rc::new(move |engine, place, faults| {
        meddle(run.replace(run.get() + faults.len() as u64), engine.run(Request::faults(place, faults), &())?)
    })
}

/// Makes the engine fail by `failure` once it has run 48 faults, and checks that a working engine then runs only the
/// rest. Returns what the failing invocation gave.
fn fail_and_resume(failure: fn(Counts) -> Result<Counts>) -> Result<RunSummary> {
    let (calm, struck) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let expected = run_meddled(&small(calm.path()), counting(&Rc::default(), |_, tallies| Ok(tallies))).unwrap();

    let kept = Rc::new(Cell::new(0));
    let passed = Rc::clone(&kept);
    let failing = counting(&Rc::default(), move |before, tallies| match before < 48 {
        true => Ok(tallies).inspect(|tallies| passed.set(before + tallies.tallies().len() as u64)),
        false => failure(tallies),
    });
    let (ended, kept) = (run_meddled(&small(struck.path()), failing), kept.get());
    let left: RunSummary = serde_json::from_slice(&std::fs::read(struck.path().join(files::SUMMARY)).unwrap()).unwrap();
    assert_eq!((left.preamble.complete, left.total.faults + left.prefix.unwrap().further_faults), (false, kept));
    assert!(left.total.rates.r#unsafe.high.is_some() && !struck.path().join(fault_table::NAME).exists());

    let run = Rc::default();
    let resumed = run_meddled(&small(struck.path()), counting(&run, |_, tallies| Ok(tallies))).unwrap();
    assert_eq!(run.get(), expected.total.faults - kept);
    assert_eq!(resumed.by_bit, expected.by_bit);
    let [found, expected] = [struck, calm].map(|folder| std::fs::read(folder.path().join(fault_table::NAME)).unwrap());
    assert_eq!(found, expected);
    ended
}

#[test]
fn a_subject_in_memory_gives_the_counts_and_hashes_of_its_files() {
    let [model, data] =
        ["lenet5.onnx", "digits-images.idx.gz"].map(|name| std::fs::read(format!("models/{name}")).unwrap());
    let memory = InMemory {
        model: Some(&model),
        inputs: crate::dataset::InMemory { data: Some(&data), labels: None },
        rule: None,
    };
    let run = |settings: Settings, memory| {
        let settings = settings.set("count", "20").set("bits", "30").for_job().unwrap();
        let summary = campaign::run(&settings, memory, &Mutex::new(Vec::new())).unwrap();
        (summary.by_bit, summary.preamble.campaign.sha256)
    };
    assert_eq!(run(digits().set("model", "absent").set("data", "absent"), memory), run(digits(), InMemory::default()));
}

#[test]
fn a_lost_device_costs_only_the_block_in_flight() {
    assert!(matches!(fail_and_resume(|_| Err(Error::Device("the device was lost".into()))), Err(Error::Device(_))));
}

#[test]
fn an_allocation_that_always_fails_costs_only_the_block_in_flight() {
    assert!(matches!(fail_and_resume(|_| Err(Error::OutOfDeviceMemory)), Err(Error::OutOfDeviceMemory)));
}

#[test]
fn an_interruption_costs_only_the_block_in_flight() {
    assert!(fail_and_resume(|_| Err(Error::Interrupted)).unwrap().preamble.interrupted);
}

#[test]
fn counters_that_do_not_add_up_stop_the_run_and_are_not_kept() {
    let zeros = fail_and_resume(|counts| {
        let mut by_fault = counts.by_fault();
        by_fault[0] = Tally::default();
        Ok(Counts::new(by_fault, counts.by_input))
    });
    let two_stories = fail_and_resume(|mut tallies| {
        tallies.by_input[0] = Tally { r#unsafe: tallies.by_input[0].trials(), non_finite: 1, ..Tally::default() };
        Ok(tallies)
    });
    assert!([zeros, two_stories].into_iter().all(|ended| ended.unwrap_err().to_string().contains("do not add up")));
}

#[test]
fn blocks_shrink_until_they_fit_the_device() {
    let settings = digits().set("count", "100").set("bits", "30");
    let cramped = run_meddled(
        &settings,
        Rc::new(|engine, place, faults| match faults.len() {
            ..=3 => engine.run(Request::faults(place, faults), &()),
            _ => Err(Error::OutOfDeviceMemory),
        }),
    );
    assert_eq!(cramped.unwrap().by_bit, crate::run(&settings).unwrap().by_bit);
}

#[test]
fn verification_catches_an_engine_that_misses_failures() {
    let folder = tempfile::tempdir().unwrap();
    let blind: Meddler = Rc::new(|_, _, faults| {
        let (by_fault, by_input) = (Tally::all_masked(2), Tally::all_masked(faults.len() as u64));
        Ok(Counts::new(vec![by_fault; faults.len()], vec![by_input; 2]))
    });
    let verification = run_meddled(&small(folder.path()).set("verify", "100"), blind).unwrap().verify.unwrap();
    assert!(!verification.passed && verification.faults == 100);
    assert_eq!(verification.differences.r#unsafe, verification.reference_unsafe);
    let again = crate::run(&small(folder.path())).unwrap_err();
    assert!(again.to_string().contains("disagree"), "leaving --verify out does not clear the finding");
}

#[test]
fn intervals_hold_the_exhaustive_rate_in_95_of_100_samples() {
    const SAMPLES: u64 = 100;
    let population =
        digits().set("limit", "1").set("tensors", "conv1.weight,fc3.weight").set("fault", "flip").set("bits", "26-31");
    // Each fault is run once, in the exhaustive campaign, and looked up after that.
    let known = Mutex::new(HashMap::new());
    let remembering: Meddler = Rc::new(move |engine, place, faults| {
        let mut known = known.lock().unwrap();
        if !known.contains_key(&(place, faults[0])) {
            known.extend(
                faults
                    .iter()
                    .map(|&fault| (place, fault))
                    .zip(engine.run(Request::faults(place, faults), &())?.by_fault()),
            );
        }
        let by_fault: Vec<Tally> = faults.iter().map(|&fault| known[&(place, fault)]).collect();
        let by_input = vec![by_fault.iter().copied().sum()];
        Ok(Counts::new(by_fault, by_input))
    });
    let rates = |settings: Settings| {
        let summary = run_meddled(&settings, Rc::clone(&remembering)).unwrap();
        summary.by_tensor.iter().chain([&summary.total]).map(|row| row.rates.r#unsafe).collect::<Vec<_>>()
    };
    let truth = rates(population.clone().set("exhaustive", "true"));
    assert!(truth.iter().all(|rate| rate.low == rate.high && rate.estimate > Some(0.01)), "{truth:?}");

    // With one input every fault is all or nothing, which is the hardest case: more inputs only lower the variance.
    let (mut held, mut intervals) = (0, 0);
    for (flag, value) in [("margin", "5%"), ("count", "300")] {
        for seed in 0..SAMPLES {
            for (rate, truth) in
                rates(population.clone().set(flag, value).set("seed", seed.to_string())).iter().zip(&truth)
            {
                held += u32::from(rate.low <= truth.estimate && truth.estimate <= rate.high);
                intervals += 1;
            }
        }
    }
    // Exact bounds err on the wide side, but not so far that they never miss.
    assert!((0.95..0.995).contains(&(f64::from(held) / f64::from(intervals))), "{held} of {intervals}");
}
