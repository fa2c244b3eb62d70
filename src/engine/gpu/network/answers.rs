//! The golden answers: fetched once, and laid out again as the judging kernels expect them.

use std::ops::Range;

use super::golden::trial_of;
use super::lower::{DETECTION_WORDS, Finish, Program};
use super::runner::{Job, Runner};
use crate::dataset::Dataset;
use crate::engine::{Watch, golden_not_finite};
use crate::error::{Error, Result};
use crate::number::largest_magnitude;
use crate::outcome::judge::{all_finite, argmax};
use crate::outcome::{Detection, Prediction, Rule, Task};
use crate::plan::{Origin, Plan};

/// The most golden detections in one input. Each costs every trial a round of two dispatches.
const MOST_DETECTIONS: usize = 4095;

pub struct Answers {
    pub rule: Rule,
    pub predictions: Vec<Prediction>,
    /// One more than the most detections in any input.
    pub rounds: usize,
    labels: Option<Vec<u32>>,
}

/// Fetches a program's one result, and hands each input's part of it to a function.
struct Fetch<F>(F);

impl<F: FnMut(usize, &[u32], usize) -> Result<()>> Job for Fetch<F> {
    fn copies(&self) -> usize {
        1
    }

    fn take(&mut self, _: Range<usize>, inputs: &Range<usize>, results: Vec<Vec<u32>>) -> Result<()> {
        inputs.clone().try_for_each(|input| (self.0)(input, &results[0], input - inputs.start))
    }
}

impl Answers {
    /// Runs the golden pass, and refuses one whose outputs are not finite.
    pub fn fetch(runner: &mut Runner, dataset: &Dataset, rule: Rule, watch: &dyn Watch) -> Result<Self> {
        let (graph, watch) = (runner.workspace.graph.clone(), &Uncounted(watch));
        let mut predictions = vec![Prediction::Detections(Vec::new()); dataset.len()];
        let mut job = Fetch(|input: usize, quads: &[u32], trial| {
            let outputs = trial_of(quads, graph.elements(graph.output), trial);
            if !all_finite(&outputs) {
                return Err(golden_not_finite(dataset.positions[input]));
            }
            if rule.task != Task::Detection {
                predictions[input] = Prediction::Outputs(outputs);
            }
            Ok(())
        });
        runner.run(&of_golden(runner, Finish::Fetch), &mut job, watch)?;
        let rounds = if rule.task == Task::Detection { detect(runner, &mut predictions, watch)? + 1 } else { 0 };
        Ok(Self { rule, predictions, rounds, labels: dataset.labels.clone() })
    }

    /// The contents of `expected` for the quads of `inputs`. The last input also fills the last quad.
    pub fn expected(&self, inputs: &Range<usize>) -> Vec<u32> {
        let mut words = Vec::new();
        for first in inputs.clone().step_by(4) {
            let four = [0, 1, 2, 3].map(|lane| (first + lane).min(inputs.end - 1));
            let entries = four.map(|input| self.entry(input));
            match self.rule.task {
                Task::Detection => words.extend(entries.concat()),
                _ => words.extend((0..entries[0].len()).flat_map(|field| entries.each_ref().map(|entry| entry[field]))),
            }
        }
        words
    }

    fn entry(&self, input: usize) -> Vec<u32> {
        match &self.predictions[input] {
            Prediction::Outputs(scores) if self.rule.task == Task::Classification => {
                let top = argmax(scores);
                let sum: f32 = scores.iter().map(|score| (score - scores[top]).exp()).sum();
                vec![top as u32, self.labels.as_ref().map_or(u32::MAX, |labels| labels[input]), sum.to_bits()]
            }
            Prediction::Outputs(values) => {
                vec![(self.rule.safe_within * largest_magnitude(values)).to_bits()]
            }
            Prediction::Detections(detections) => {
                let mut words: Vec<u32> = detections.iter().flat_map(detection_words).collect();
                words.resize(self.rounds * DETECTION_WORDS, 0);
                words
            }
        }
    }
}

/// A program that does `finish` to the golden outputs.
fn of_golden(runner: &Runner, finish: Finish) -> Program {
    let (graph, profile) = (&runner.workspace.graph, &runner.workspace.profile);
    Program::new(graph, profile, &Plan::new(graph, Origin::Masks(&[]), &[graph.output]), finish)
}

/// Finds the golden detections with the kernels that find the faulty ones, and returns the most in any input.
fn detect(runner: &mut Runner, predictions: &mut [Prediction], watch: &dyn Watch) -> Result<usize> {
    let mut rounds = 16;
    loop {
        let program = of_golden(runner, Finish::Detect { rounds });
        let mut most = 0;
        let mut job = Fetch(|input: usize, words: &[u32], trial: usize| {
            let listed = words.as_chunks().0[trial * rounds..][..rounds].iter().map(detection_of);
            let found: Vec<Detection> = listed.take_while(|detection| detection.confidence > 0.0).collect();
            most = most.max(found.len());
            predictions[input] = Prediction::Detections(found);
            Ok(())
        });
        runner.run(&program, &mut job, watch)?;
        if most < rounds {
            return Ok(most);
        }
        if most > MOST_DETECTIONS {
            return Err(Error::Invalid(format!(
                "the fault-free model finds more than {MOST_DETECTIONS} objects in one input; check --head and the \
                 preprocessing, or use --device cpu"
            )));
        }
        rounds *= 4;
    }
}

fn detection_words(detection: &Detection) -> [u32; DETECTION_WORDS] {
    let Detection { centre: [x, y], size: [width, height], confidence, class } = *detection;
    [x.to_bits(), y.to_bits(), width.to_bits(), height.to_bits(), confidence.to_bits(), class]
}

fn detection_of(words: &[u32; DETECTION_WORDS]) -> Detection {
    let [x, y, width, height, confidence, _] = words.map(f32::from_bits);
    Detection { centre: [x, y], size: [width, height], confidence, class: words[5] }
}

/// Golden inferences are no trials, but they can be interrupted.
struct Uncounted<'a>(&'a dyn Watch);

impl Watch for Uncounted<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.advance(0)
    }
}
