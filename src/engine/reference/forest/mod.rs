//! Walks every tree for every trial.

mod copy;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use crate::dataset::Dataset;
use crate::engine::{
    CopyTally, Counts, Engine, OutputSink, Request, SortAhead, Usage, Watch, golden_not_finite, show_forest_trial,
};
use crate::error::Result;
use crate::fault::{Corruption, Place};
use crate::model::forest::Forest;
use crate::outcome::{Prediction, Rule, Tally, Task, judge};
pub use copy::FaultyCopy;

/// The number of walks between two progress reports: some tens of milliseconds.
const WALKS_AT_ONCE: usize = 100_000;

pub struct ForestEngine {
    forest: Arc<Forest>,
    data: Arc<Dataset>,
    rule: Rule,
    golden_scores: Vec<Vec<f32>>,
    golden: Vec<Prediction>,
}

impl ForestEngine {
    pub fn new(forest: Arc<Forest>, data: Arc<Dataset>, rule: Rule, watch: &dyn Watch) -> Result<Self> {
        let copy = FaultyCopy::new(&forest, &Corruption::None);
        let scores = |input: usize| {
            watch.advance(0)?;
            let scores = copy.inference(input, data.input(input)).scores();
            let answer = forest.finite_answer(&scores).ok_or_else(|| golden_not_finite(data.positions[input]))?;
            Ok((scores, Prediction::Outputs(answer)))
        };
        let golden: Vec<Result<_>> = (0..data.len()).into_par_iter().map(scores).collect();
        let (golden_scores, golden) = golden.into_iter().collect::<Result<_>>()?;
        Ok(Self { forest, data, rule, golden_scores, golden })
    }

    /// The trial of each of `inputs` in one copy, and the flips that they share.
    fn trials(
        &self,
        (number, corruption): (usize, &Corruption),
        inputs: Range<usize>,
        sink: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<(Vec<CopyTally>, u64)> {
        let copy = FaultyCopy::new(&self.forest, corruption);
        let trial = |input: usize| {
            let mut inference = copy.inference(input, self.data.input(input));
            let scores = inference.scores();
            let tally = judge::forest(&self.forest, &self.golden_scores[input], &scores, &self.rule);
            show_forest_trial(sink, &self.forest, [number, input], &scores, tally);
            let labels = self.data.labels.as_ref().filter(|_| self.rule.task == Task::Classification);
            let correct = labels.is_some_and(|labels| labels[input] as usize == judge::argmax(&scores));
            CopyTally {
                flips: inference.flips,
                lost_walks: inference.lost_walks,
                ..CopyTally::of_trial(tally, correct)
            }
        };
        let (mut trials, at_once) = (Vec::with_capacity(inputs.len()), WALKS_AT_ONCE.div_ceil(self.forest.trees.len()));
        for first in inputs.clone().step_by(at_once) {
            let some = first..inputs.end.min(first + at_once);
            trials.par_extend(some.clone().into_par_iter().with_min_len(64).map(trial));
            watch.advance(some.len() as u64)?;
        }
        Ok((trials, copy.stored_flips))
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.golden
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        request.check_for_forest()?;
        let inputs = request.inputs_of(self.data.len());
        let mut by_input = vec![Tally::default(); if request.by_input { inputs.len() } else { 0 }];
        let mut by_copy = Vec::new();
        for copy in request.as_copies().iter().enumerate() {
            let (trials, flips) = self.trials(copy, inputs.clone(), request.outputs, watch)?;
            let mut total = CopyTally { flips, ..CopyTally::default() };
            trials.iter().for_each(|&trial| total += trial);
            by_copy.push(total);
            by_input.iter_mut().zip(trials).for_each(|(total, trial)| *total += trial.tally);
        }
        let counts = Counts::of_copies(by_copy, by_input);
        Ok(if request.single_faults().is_some() { counts.without_details() } else { counts })
    }

    fn sorter(&mut self, _place: Place) -> Option<SortAhead> {
        None
    }

    fn usage(&self) -> Usage {
        Usage::default()
    }
}
