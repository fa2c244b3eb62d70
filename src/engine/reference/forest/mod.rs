//! Walks every tree for every trial.

mod copy;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rayon::prelude::*;

use crate::dataset::Dataset;
use crate::engine::{CopyTally, Engine, FaultTallies, Watch, golden_not_finite};
use crate::error::Result;
use crate::fault::{Corruption, Fault, Place};
use crate::model::forest::Forest;
use crate::outcome::{Prediction, Rule, Tally, Task, judge};
pub use copy::FaultyCopy;

/// The walks between two reports to the watch: some tens of milliseconds.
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

    /// Each input's trial in one copy, and the flips that they share.
    fn trials(&self, corruption: &Corruption, watch: &dyn Watch) -> Result<(Vec<CopyTally>, u64)> {
        let copy = FaultyCopy::new(&self.forest, corruption);
        let trial = |input: usize| {
            let mut inference = copy.inference(input, self.data.input(input));
            let scores = inference.scores();
            let tally = judge::forest(&self.forest, &self.golden_scores[input], &scores, &self.rule);
            let labels = self.data.labels.as_ref().filter(|_| self.rule.task == Task::Classification);
            let correct = labels.is_some_and(|labels| labels[input] as usize == judge::argmax(&scores));
            CopyTally { flips: inference.flips, strays: inference.strays, ..CopyTally::of_trial(tally, correct) }
        };
        let mut trials = Vec::with_capacity(self.data.len());
        while trials.len() < self.data.len() {
            let count = WALKS_AT_ONCE.div_ceil(self.forest.trees.len()).min(self.data.len() - trials.len());
            trials.par_extend((trials.len()..trials.len() + count).into_par_iter().with_min_len(64).map(trial));
            watch.advance(count as u64)?;
        }
        Ok((trials, copy.stored_flips))
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.golden
    }

    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies> {
        self.run_strikes(&Vec::from_iter(faults.iter().map(|&fault| Corruption::Fault(place, fault))), watch)
    }

    fn run_strikes(&mut self, strikes: &[Corruption], watch: &dyn Watch) -> Result<FaultTallies> {
        let mut tallies = FaultTallies { by_fault: Vec::new(), by_input: vec![Tally::default(); self.data.len()] };
        for strike in strikes {
            let (trials, _) = self.trials(strike, watch)?;
            tallies.by_fault.push(trials.iter().map(|trial| trial.tally).sum());
            tallies.by_input.iter_mut().zip(trials).for_each(|(total, trial)| *total += trial.tally);
        }
        Ok(tallies)
    }

    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let run = |copy| {
            let (trials, flips) = self.trials(copy, watch)?;
            let mut total = CopyTally { flips, ..CopyTally::default() };
            trials.into_iter().for_each(|trial| total += trial);
            Ok(total)
        };
        copies.iter().map(run).collect()
    }
}
