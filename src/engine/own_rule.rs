//! An engine whose trials a user's own function judges. The engine inside runs them with all its shortcuts, and hands
//! over the outputs that differ from golden.

use std::sync::{Arc, Mutex, PoisonError};

use super::{CopyTally, Counts, Engine, Faults, Request, Sighting, SortAhead, TrialOutputs, Uncounted, Usage, Watch};
use crate::error::Result;
use crate::fault::Place;
use crate::model::Model;
use crate::outcome::{Prediction, Tally};

/// The rule gets the trials in batches of about this many faulty outputs.
const BATCH_FLOATS: usize = 1 << 18;

/// Says which of some trials are Unsafe. It gets their golden and their faulty outputs, each trial's after the other's,
/// and the number of trials. Its calls do not overlap.
pub type OwnRule = Arc<dyn Fn(&[f32], &[f32], usize) -> Result<Vec<bool>> + Send + Sync>;

pub struct Ruled {
    engine: Box<dyn Engine>,
    rule: OwnRule,
    model: Model,
    /// Each input's golden outputs, as the rule gets them.
    golden: Vec<Vec<f32>>,
}

/// The trials of one request that wait for the rule, and the outcomes of those that it has judged.
struct Verdicts {
    /// The copy and the input of each waiting trial, and whether it has raised a range alarm.
    waiting: Vec<([usize; 2], bool)>,
    /// The golden and the faulty outputs of the waiting trials.
    outputs: [Vec<f32>; 2],
    /// The trials that are not Masked, of each copy and of each input of the data.
    found: [Vec<Tally>; 2],
    /// The rule's first error, after which it is not called again.
    state: Result<()>,
}

impl Verdicts {
    fn count(&mut self, trial: [usize; 2], is_unsafe: bool, alarm: bool) {
        let tally = Tally { safe: (!is_unsafe).into(), r#unsafe: is_unsafe.into(), ..Tally::default() };
        self.found.iter_mut().zip(trial).for_each(|(found, at)| found[at] += tally.with_alarm(alarm));
    }

    fn judge_waiting(&mut self, rule: &OwnRule) {
        let waiting = std::mem::take(&mut self.waiting);
        if self.state.is_ok() && !waiting.is_empty() {
            self.state = rule(&self.outputs[0], &self.outputs[1], waiting.len()).map(|verdicts| {
                assert_eq!(verdicts.len(), waiting.len(), "a rule gives a verdict for each trial");
                waiting.into_iter().zip(verdicts).for_each(|((trial, alarm), it)| self.count(trial, it, alarm));
            });
        }
        self.outputs.iter_mut().for_each(Vec::clear);
    }
}

impl Ruled {
    pub fn new(mut engine: Box<dyn Engine>, rule: OwnRule, model: Model, watch: &dyn Watch) -> Result<Self> {
        let mut golden = Vec::from_iter(engine.golden().iter().map(|prediction| match prediction {
            Prediction::Outputs(outputs) => outputs.clone(),
            Prediction::Detections(_) => Vec::new(),
        }));
        // An engine keeps only a detector's detections, so observe the outputs that they come from.
        if let (Model::Network(network), Some(Prediction::Detections(_))) = (&model, engine.golden().first()) {
            for output in network.outputs.chunks(1) {
                let held = network.value(output[0]);
                let mut keep = |seen: Sighting<'_>| {
                    let own = &mut golden[seen.input];
                    let first = own.len();
                    own.resize(first + seen.golden.len(), 0.0);
                    (0..).zip(seen.golden).for_each(|(index, &it)| own[first + held.position(index) as usize] = it);
                };
                engine.run(Request::golden().observing(output, Some(&mut keep)), &Uncounted(watch))?;
            }
        }
        let golden = golden.iter().map(|outputs| model.shown_outputs(outputs)).collect();
        Ok(Self { engine, rule, model, golden })
    }

    /// Runs `request`, which observes nothing, and replaces the outcomes of the task's rule.
    fn judge(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        let Self { engine, rule, model, golden } = self;
        let has_boxes = matches!(engine.golden().first(), Some(Prediction::Detections(_)));
        let found = [request.faults.len(), golden.len()].map(|count| vec![Tally::default(); count]);
        let verdicts = Mutex::new(Verdicts { waiting: Vec::new(), outputs: Default::default(), found, state: Ok(()) });
        let sink = |TrialOutputs { copy, input, outputs, tally }: TrialOutputs<'_>| {
            // A detector's own rule calls a trial Masked if only its detections equal golden.
            if tally.masked > 0 && !has_boxes {
                return;
            }
            let (faulty, trial, alarm) = (model.shown_outputs(outputs), [copy, input], tally.detected > 0);
            let mut verdicts = verdicts.lock().unwrap_or_else(PoisonError::into_inner);
            if faulty != golden[input] {
                verdicts.waiting.push((trial, alarm));
                verdicts.outputs.iter_mut().zip([&golden[input], &faulty]).for_each(|(all, own)| all.extend(own));
            } else if tally.masked == 0 {
                verdicts.count(trial, false, alarm);
            }
            if verdicts.outputs[1].len() >= BATCH_FLOATS {
                verdicts.judge_waiting(rule);
            }
        };
        let counts = engine.run(request.with_faults(request.faults).showing(&sink), watch);
        let mut verdicts = verdicts.into_inner().unwrap_or_else(PoisonError::into_inner);
        let counts = counts?;
        verdicts.judge_waiting(rule);
        verdicts.state?;

        let checks_ranges = matches!(model, Model::Network(network) if network.checks_ranges());
        let rejudged = |tally: Tally, &Tally { safe, r#unsafe, unsafe_undetected, .. }: &Tally| {
            let unsafe_undetected = if checks_ranges { unsafe_undetected } else { 0 };
            Tally { masked: tally.trials() - safe - r#unsafe, safe, r#unsafe, unsafe_undetected, ..tally }
        };
        let ([of_copies, of_inputs], inputs) = (&verdicts.found, request.inputs_of(golden.len()));
        let copies = counts.by_copy().into_iter().zip(of_copies);
        let copies = copies.map(|(copy, found)| CopyTally { tally: rejudged(copy.tally, found), ..copy });
        let by_input = counts.by_input.iter().zip(&of_inputs[inputs]).map(|(&tally, found)| rejudged(tally, found));
        let counts = Counts::of_copies(copies.collect(), by_input.collect());
        Ok(if request.single_faults().is_some() { counts.without_details() } else { counts })
    }
}

impl Engine for Ruled {
    fn golden(&self) -> &[Prediction] {
        self.engine.golden()
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        request.refuse_screen()?;
        if request.observed.is_empty() {
            return self.judge(request, watch);
        }
        // Observing hands over no outputs, so the trials run once for the rule and once for the observers.
        let copies = request.as_copies();
        let plain = Request { observed: &[], ..request.with_faults(Faults::Copies(&copies)) };
        let counts = self.judge(plain, &Uncounted(watch))?;
        Ok(counts.with_comparisons(self.engine.run(request, watch)?.comparisons))
    }

    fn sorter(&mut self, place: Place) -> Option<SortAhead> {
        self.engine.sorter(place)
    }

    fn usage(&self) -> Usage {
        self.engine.usage()
    }
}
