//! Decides at each of a plan's filters which trials are settled and which continue, and keeps the counts. Engines
//! report to the recorder and decide nothing.

use std::collections::HashSet;
use std::ops::Range;

use super::answers::Answers;
use super::by_copy::ByCopy;
use super::screen::ActiveScreen;
use crate::engine::{OutputSink, TrialOutputs};
use crate::outcome::Tally;
use crate::plan::{Filter, Metric};

/// One faulty copy on one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Trial {
    pub copy: u32,
    pub input: u32,
}

/// A filter's verdict on a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterVerdict {
    Survives,
    /// The screen would stop the trial, but it goes on as a check.
    Audited,
    Masked,
    Screened,
    /// Every output of the trial is sure to be NaN.
    Doomed,
}

impl FilterVerdict {
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Survives | Self::Audited)
    }
}

/// A function that receives the outputs of a trial.
pub type Outputs<'a> = &'a mut (dyn FnMut(Trial, &[f32]) + Sync);

/// What the caller wants from the trials: counts, or outputs.
pub enum Asked<'a> {
    Counts,
    /// Counts under `--screen`, with the screen's thresholds, or `None` where the screen cannot serve the faults'
    /// place.
    Screened(Option<ActiveScreen<'a>>),
    /// Asks for no counts, but for each trial's metric at the filter, by copy and then input, and for the outputs of
    /// the `chosen` trials.
    Outputs {
        readings: &'a mut [f32],
        chosen: &'a HashSet<Trial>,
        outputs: Outputs<'a>,
    },
}

/// The numbers of trials, by the shortcut that decided them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settled {
    pub equal: u64,
    pub screened: u64,
    pub doomed: u64,
    pub finished: u64,
}

pub struct Recorder<'a> {
    pub answers: &'a Answers,
    /// The inputs that are asked for. When outputs are asked for, they start at the first input, and an engine may run
    /// more.
    pub inputs: Range<usize>,
    asked: Asked<'a>,
    /// Sees the outputs of each counted trial that does not stop at a filter as Masked or screened.
    pub sink: Option<OutputSink<'a>>,
    pub by_copy: ByCopy,
    /// For each copy, the number of inputs whose top class is their label, and how many of those had outputs that were
    /// not finite.
    pub correct: Vec<[u64; 2]>,
    pub by_input: Vec<Tally>,
    pub settled: Settled,
    audited: HashSet<Trial>,
    /// The running trials in which a range check has met a value out of bounds.
    alarmed: HashSet<Trial>,
}

impl<'a> Recorder<'a> {
    pub fn new(answers: &'a Answers, copies: usize, inputs: Range<usize>, asked: Asked<'a>) -> Self {
        let (by_copy, correct) = (ByCopy::new(copies, inputs.len() as u64), vec![[0; 2]; copies]);
        let (by_input, settled, audited) = (vec![Tally::default(); inputs.len()], Settled::default(), HashSet::new());
        Self {
            answers,
            inputs,
            asked,
            sink: None,
            by_copy,
            correct,
            by_input,
            settled,
            audited,
            alarmed: HashSet::new(),
        }
    }

    /// Records that a range check has met a value out of bounds in a trial, before the trial is filtered or judged.
    ///
    /// Trials of a network with such guards must be recorded one by one, and not by [`Self::counted_copy`].
    pub fn alarm(&mut self, trial: Trial) {
        self.alarmed.insert(trial);
    }

    /// The range of inputs that the backend divides into chunks. The screen's pilot uses the same range as the
    /// campaign, so that both share cached golden tensors.
    pub fn span(&self) -> Range<usize> {
        if self.wants_outputs() { 0..self.answers.predictions.len() } else { self.inputs.clone() }
    }

    /// Whether finished trials go to [`Self::finished`] with their outputs, and not to [`Self::judged`].
    pub fn wants_outputs(&self) -> bool {
        matches!(self.asked, Asked::Outputs { .. })
    }

    /// The screen that stops trials at the filter, if there is one.
    pub fn screen(&self) -> Option<&ActiveScreen<'a>> {
        if let Asked::Screened(screen) = &self.asked { screen.as_ref() } else { None }
    }

    /// Decides a trial at a filter. For the size of a change, `filter.wgsl` has a twin of this function.
    pub fn verdict(&self, filter: &Filter, trial: Trial, reading: f32) -> FilterVerdict {
        match (&self.asked, filter.metric) {
            (Asked::Outputs { chosen, .. }, _) if chosen.contains(&trial) => FilterVerdict::Survives,
            (Asked::Outputs { .. }, _) => FilterVerdict::Screened,
            (_, Metric::Nan { enough, .. }) if reading >= enough as f32 => FilterVerdict::Doomed,
            (_, Metric::Change) if reading == 0.0 => FilterVerdict::Masked,
            (Asked::Screened(Some(screen)), Metric::Change) if screen.passes(trial.copy, trial.input, reading) => {
                if screen.audits(trial.copy, trial.input) {
                    FilterVerdict::Audited
                } else {
                    FilterVerdict::Screened
                }
            }
            _ => FilterVerdict::Survives,
        }
    }

    /// Records the verdict that [`Self::verdict`] gave a trial at a filter.
    pub fn filtered(&mut self, trial: Trial, reading: f32, verdict: FilterVerdict) {
        if let Asked::Outputs { readings, .. } = &mut self.asked {
            if (trial.input as usize) < self.inputs.end {
                readings[trial.copy as usize * self.inputs.end + trial.input as usize] = reading;
            }
            return;
        }
        match verdict {
            FilterVerdict::Survives => {}
            FilterVerdict::Audited => drop(self.audited.insert(trial)),
            FilterVerdict::Masked => {
                self.settled.equal += 1;
                self.add(trial, Tally::all_masked(1), false);
            }
            FilterVerdict::Screened => {
                self.settled.screened += 1;
                self.add(trial, Tally { screened: 1, ..Tally::default() }, false);
            }
            FilterVerdict::Doomed => {
                self.settled.doomed += 1;
                let (tally, correct) = self.answers.of_nan(trial.input as usize);
                let (tally, graph) = (self.add(trial, tally, correct), &self.answers.graph);
                if self.sink.is_some() {
                    self.show(trial, &vec![f32::NAN; graph.elements(graph.output)], tally);
                }
            }
        }
    }

    /// Records the outcome of a trial that ran to the end. Its `outputs` are needed only if there is a sink.
    pub fn judged(&mut self, trial: Trial, (mut tally, correct): (Tally, bool), outputs: &[f32]) {
        self.settled.finished += 1;
        tally.run_in_full = self.is_screened().into();
        if !self.audited.is_empty() && self.audited.remove(&trial) {
            (tally.audited, tally.missed) = (1, tally.r#unsafe);
        }
        let tally = self.add(trial, tally, correct);
        self.show(trial, outputs, tally);
    }

    fn show(&self, Trial { copy, input }: Trial, outputs: &[f32], tally: Tally) {
        self.sink.inspect(|sink| sink(TrialOutputs { copy: copy as usize, input: input as usize, outputs, tally }));
    }

    pub fn finished(&mut self, trial: Trial, joined: &[f32]) {
        if let Asked::Outputs { outputs, .. } = &mut self.asked {
            outputs(trial, joined);
        }
    }

    /// Records trials of one copy that met no filter, of which some `stopped` early. [`Self::counted_input`] must be
    /// called for the same trials.
    #[inline]
    pub fn counted_copy(&mut self, copy: usize, tally: Tally, correct: [u64; 2], stopped: u64) {
        self.settled.equal += stopped;
        self.settled.finished += tally.trials() - stopped;
        let tally = self.with_run_in_full(tally, stopped);
        self.by_copy.add(copy, tally);
        if correct[0] > 0 {
            self.correct[copy] = [0, 1].map(|at| self.correct[copy][at] + correct[at]);
        }
    }

    /// Records the Masked and screened trials of one copy that a device has `settled` at a filter.
    /// [`Self::counted_input`] must be called for the same trials, as having stopped.
    pub fn filtered_copy(&mut self, copy: usize, settled: Tally) {
        self.settled.equal += settled.masked;
        self.settled.screened += settled.screened;
        self.by_copy.add(copy, settled);
    }

    pub fn counted_input(&mut self, input: usize, tally: Tally, stopped: u64) {
        let tally = self.with_run_in_full(tally, stopped);
        self.by_input[input - self.inputs.start] += tally;
    }

    fn with_run_in_full(&self, tally: Tally, stopped: u64) -> Tally {
        Tally { run_in_full: if self.is_screened() { tally.trials() - stopped } else { 0 }, ..tally }
    }

    fn is_screened(&self) -> bool {
        matches!(self.asked, Asked::Screened(_))
    }

    fn add(&mut self, trial: Trial, mut tally: Tally, correct: bool) -> Tally {
        if let Some(false_alarms) = &self.answers.false_alarms {
            let was_raised = !self.alarmed.is_empty() && self.alarmed.remove(&trial);
            let is_false = false_alarms.get(trial.input as usize) == Some(&true);
            tally = tally.with_alarm(was_raised && !is_false && tally.screened == 0);
        }
        self.by_copy.add(trial.copy as usize, tally);
        let [all, not_finite] = &mut self.correct[trial.copy as usize];
        (*all, *not_finite) = (*all + u64::from(correct), *not_finite + u64::from(correct) * tally.non_finite);
        self.by_input[trial.input as usize - self.inputs.start] += tally;
        tally
    }
}
