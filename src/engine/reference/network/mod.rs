//! The reference engine for networks.

mod array;
mod forward;

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use self::forward::{Prepared, Trace};
use crate::dataset::Dataset;
use crate::engine::{
    CopyTally, Counts, Engine, OutputSink, Request, Sighting, Sink, SortAhead, TrialOutputs, Usage, Watch,
    golden_not_finite,
};
use crate::error::{Error, Result};
use crate::fault::ber::Redraw;
use crate::fault::{Corruption, Place};
use crate::memory::FreeMemory;
use crate::model::network::{Network, ValueId};
use crate::outcome::Comparison;
use crate::outcome::{Prediction, Rule, Tally, judge};

/// The most activations in one batch, 16 MiB of them. A batch lets a dense layer read its kernel once for many inputs.
const BATCH_ELEMENTS: usize = 1 << 22;
/// The most multiply-adds in one batch: a tenth of a second or so, after which progress is reported.
const BATCH_WORK: u64 = 1 << 31;

/// The bytes in which stored operands may be kept decoded. It refuses a network whose batches do not fit in memory.
fn room_for_decoded(network: &Network, inputs: usize, batch: usize) -> Result<usize> {
    let operands = || network.nodes.iter().flat_map(|node| node.views()).map(|view| view.elements());
    // An operation makes temporary copies of its input, and a faulty operand is decoded and then arranged.
    let per_thread = 4 * batch.min(inputs) * network.most_live_elements() + 2 * operands().max().unwrap_or(0);
    let needed = (rayon::current_num_threads() * per_thread + inputs * network.output_elements()) * size_of::<f32>();
    let free = FreeMemory::for_wish(needed + operands().sum::<usize>() * size_of::<f32>());
    Ok(free.take(needed, "the reference engine", "lower --threads, or choose fewer inputs with --sample")?.bytes / 2)
}

/// Runs every trial through the whole network.
pub struct NetworkEngine {
    network: Arc<Network>,
    dataset: Arc<Dataset>,
    rule: Rule,
    start: Prepared,
    predictions: Vec<Prediction>,
    /// Whether each input raises a range alarm with no fault.
    false_alarms: Vec<bool>,
    batch: usize,
}

/// One trial's outcome, and whether its top class is the input's label.
type Verdict = (Tally, bool);

impl NetworkEngine {
    /// Runs the golden pass, and refuses one whose outputs are not finite.
    pub fn new(network: Arc<Network>, dataset: Arc<Dataset>, rule: Rule, watch: &dyn Watch) -> Result<Self> {
        network.check_task(rule.task)?;
        let width = network.value(network.input).elements();
        if dataset.width != width {
            return Err(Error::Invalid(format!("the model takes {width} values, and an input has {}", dataset.width)));
        }
        let elements: usize = network.values.iter().map(|value| value.elements()).sum();
        let work: u64 = network.nodes.iter().map(|node| network.work(node)).sum();
        let batch = (BATCH_ELEMENTS / elements).min((BATCH_WORK / work.max(1)) as usize).max(1);
        let mut engine = Self {
            start: Prepared::new(&network, room_for_decoded(&network, dataset.len(), batch)?),
            network,
            dataset,
            rule,
            predictions: Vec::new(),
            false_alarms: Vec::new(),
            batch,
        };
        let golden =
            engine.each_input(&Corruption::None, &(0..engine.dataset.len()), watch, 0, |input, outputs, alarm| {
                Ok((engine.predict(input, outputs)?, alarm == Some(true)))
            });
        (engine.predictions, engine.false_alarms) = golden?.into_iter().collect::<Result<_>>()?;
        Ok(engine)
    }

    /// Divides `inputs` into batches that meet the same stored tensors.
    fn batches(&self, corruption: &Corruption, inputs: &Range<usize>) -> Vec<Range<usize>> {
        let differs = corruption.places().iter().any(|place| matches!(place, (Place::Stored(_), Redraw::Read)));
        let size = if differs { 1 } else { self.batch };
        inputs.clone().step_by(size).map(|first| first..inputs.end.min(first + size)).collect()
    }

    fn forward(&self, inputs: &Range<usize>, corruption: &Corruption, keep: &[ValueId]) -> Trace {
        self.start.forward(&self.network, &self.dataset, inputs.clone(), corruption, keep)
    }

    /// Runs one copy, and maps each input, its outputs and its alarm with `read`. Each input counts as `trials` trials
    /// of progress.
    fn each_input<T: Send>(
        &self,
        corruption: &Corruption,
        inputs: &Range<usize>,
        watch: &dyn Watch,
        trials: u64,
        read: impl Fn(usize, &[&[f32]], Option<bool>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let batches = self.batches(corruption, inputs).into_par_iter().map(|inputs| {
            let trace = self.forward(&inputs, corruption, &[]);
            watch.advance(trials * inputs.len() as u64)?;
            let results = inputs.enumerate().map(|(position, input)| {
                let outputs = self.network.outputs.iter().map(|&output| trace.of(output, position));
                read(input, &Vec::from_iter(outputs), trace.alarms.get(position).copied())
            });
            Ok(results.collect::<Vec<T>>())
        });
        Ok(batches.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    }

    fn predict(&self, input: usize, outputs: &[&[f32]]) -> Result<Prediction> {
        if !outputs.iter().all(|output| judge::all_finite(output)) {
            return Err(golden_not_finite(self.dataset.positions[input]));
        }
        Ok(judge::prediction(&self.network, &self.rule, outputs.concat()))
    }

    /// The verdicts of copy number `copy`, which has `corruption`.
    fn verdicts(
        &self,
        (copy, corruption): (usize, &Corruption),
        inputs: &Range<usize>,
        sink: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Vec<Verdict>> {
        self.each_input(corruption, inputs, watch, 1, |input, outputs, alarm| {
            let (tally, correct) = self.verdict(input, outputs, alarm);
            sink.inspect(|sink| sink(TrialOutputs { copy, input, outputs: &outputs.concat(), tally }));
            (tally, correct)
        })
    }

    fn verdict(&self, input: usize, outputs: &[&[f32]], alarm: Option<bool>) -> Verdict {
        let label = self.dataset.labels.as_ref().map(|labels| labels[input]);
        let (tally, correct) = judge::network(
            &self.network,
            &self.rule,
            &self.predictions[input],
            &outputs.concat(),
            self.dataset.input(input),
            label,
        );
        (alarm.map_or(tally, |alarm| tally.with_alarm(alarm && !self.false_alarms[input])), correct)
    }

    /// A copy's flips on `inputs`, with no trial counted yet.
    fn flips(&self, corruption: &Corruption, inputs: &Range<usize>) -> CopyTally {
        let in_place = |(place, redraw)| {
            let reads = if redraw == Redraw::Read { inputs.clone() } else { 0..1 };
            let masks = reads.flat_map(|input| corruption.masks(place, input));
            masks.map(|(_, mask)| u64::from(mask.faulty_bits())).sum::<u64>()
        };
        CopyTally { flips: corruption.places().into_iter().map(in_place).sum(), ..CopyTally::default() }
    }

    fn count(
        &self,
        copies: &[Corruption],
        inputs: &Range<usize>,
        sink: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (mut by_copy, mut by_input) = (Vec::new(), vec![Tally::default(); inputs.len()]);
        // Run the copies a few at a time, since the verdicts of all their trials are held in memory.
        for round in copies.chunks(rayon::current_num_threads() * 32) {
            let first = by_copy.len();
            let run =
                |(at, copy)| Ok((self.flips(copy, inputs), self.verdicts((first + at, copy), inputs, sink, watch)?));
            for (mut total, verdicts) in round.par_iter().enumerate().map(run).collect::<Result<Vec<_>>>()? {
                for (of_input, (tally, correct)) in by_input.iter_mut().zip(verdicts) {
                    total += CopyTally::of_trial(tally, correct);
                    *of_input += tally;
                }
                by_copy.push(total);
            }
        }
        Ok(Counts::of_copies(by_copy, by_input))
    }

    fn observe(
        &self,
        copies: &[Corruption],
        chosen: &Range<usize>,
        values: &[ValueId],
        mut sink: Option<Sink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let mut totals = vec![Comparison::default(); values.len()];
        let mut tallies = Vec::from_iter(copies.iter().map(|copy| self.flips(copy, chosen)));
        let mut by_input = vec![Tally::default(); chosen.len()];
        let jobs = copies
            .iter()
            .enumerate()
            .flat_map(|(copy, it)| self.batches(it, chosen).into_iter().map(move |of| (copy, of)));
        let mut jobs = jobs.peekable();
        while jobs.peek().is_some() {
            let round: Vec<_> = jobs.by_ref().take(rayon::current_num_threads()).collect();
            let traces = round.par_iter().map(|(copy, inputs)| {
                let [golden, faulty] = [&Corruption::None, &copies[*copy]].map(|of| self.forward(inputs, of, values));
                let pairs = (0..inputs.len()).flat_map(|position| values.iter().map(move |&value| (value, position)));
                let compared = pairs.map(|(value, at)| Comparison::of(golden.of(value, at), faulty.of(value, at)));
                (compared.collect::<Vec<_>>(), golden, faulty)
            });
            // Merging input by input, in order, keeps the sums the same for any number of threads.
            for ((compared, golden, faulty), (copy, inputs)) in traces.collect::<Vec<_>>().iter().zip(&round) {
                for (pair, comparison) in compared.iter().enumerate() {
                    let (position, which) = (pair / values.len(), pair % values.len());
                    totals[which].merge(comparison);
                    if let Some(sink) = &mut sink {
                        let (value, input) = (values[which], inputs.start + position);
                        let [golden, faulty] =
                            &[&golden, &faulty].map(|it| self.network.value(value).upright(it.of(value, position)));
                        sink(Sighting { value, copy: *copy, input, golden, faulty });
                    }
                }
                for (position, input) in inputs.clone().enumerate() {
                    let outputs = self.network.outputs.iter().map(|&output| faulty.of(output, position));
                    let (tally, correct) =
                        self.verdict(input, &Vec::from_iter(outputs), faulty.alarms.get(position).copied());
                    tallies[*copy] += CopyTally::of_trial(tally, correct);
                    by_input[input - chosen.start] += tally;
                }
                watch.advance(inputs.len() as u64)?;
            }
        }
        Ok(Counts::of_copies(tallies, by_input).with_comparisons(totals))
    }
}

impl Engine for NetworkEngine {
    fn golden(&self) -> &[Prediction] {
        &self.predictions
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        request.refuse_screen()?;
        let (copies, inputs) = (request.as_copies(), request.inputs_of(self.dataset.len()));
        let are_single = request.single_faults().is_some();
        let mut counts = match request.observed {
            [] => self.count(&copies, &inputs, request.outputs, watch)?,
            values => self.observe(&copies, &inputs, values, request.sink, watch)?,
        };
        counts.by_input.retain(|_| request.by_input);
        Ok(if are_single { counts.without_details() } else { counts })
    }

    fn sorter(&mut self, _place: Place) -> Option<SortAhead> {
        None
    }

    fn usage(&self) -> Usage {
        Usage::default()
    }
}

#[cfg(test)]
mod tests;
