//! Decides each trial's fate at a sift, and keeps the counts. Engines report to it and decide nothing.

use std::collections::HashSet;
use std::ops::Range;

use super::answers::Answers;
use super::screen::Mesh;
use crate::outcome::Tally;
use crate::plan::{Gauge, Sift};

/// One copy on one input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Trial {
    pub copy: u32,
    pub input: u32,
}

/// What a sift makes of a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Survives,
    /// The screen would pass it, but it goes on as a check.
    Audited,
    Masked,
    Screened,
    /// NaN is sure to be every output.
    Doomed,
}

impl Fate {
    pub fn goes_on(self) -> bool {
        matches!(self, Self::Survives | Self::Audited)
    }
}

/// Hears of the outputs of a trial.
pub type Outputs<'a> = &'a mut (dyn FnMut(Trial, &[f32]) + Sync);

/// What is asked of the trials.
pub enum Asked<'a> {
    Counts,
    /// Counts under `--screen`. A place has no mesh where the screen cannot serve it.
    Screened(Option<Mesh<'a>>),
    /// No counts, but each trial's reading at the sift, by copy and then input, and the outputs of those `chosen`.
    Outputs {
        readings: &'a mut [f32],
        chosen: &'a HashSet<Trial>,
        outputs: Outputs<'a>,
    },
}

/// Trials, by what settled them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Settled {
    pub equal: u64,
    pub screened: u64,
    pub doomed: u64,
    pub finished: u64,
}

pub struct Ledger<'a> {
    pub answers: &'a Answers,
    /// Those that are asked for. For outputs they start at the first, and an engine may run more.
    pub inputs: Range<usize>,
    asked: Asked<'a>,
    pub by_copy: Vec<Tally>,
    /// For each copy, the inputs that got their label as the top class, and those of them that were not finite.
    pub correct: Vec<[u64; 2]>,
    pub by_input: Vec<Tally>,
    pub settled: Settled,
    audited: HashSet<Trial>,
    /// The trials under way in which a range check has met an offence.
    alarmed: HashSet<Trial>,
}

impl<'a> Ledger<'a> {
    pub fn new(answers: &'a Answers, copies: usize, inputs: Range<usize>, asked: Asked<'a>) -> Self {
        // There is room for the tally of the faults that need no copy, so that adding it moves nothing.
        let (mut by_copy, correct) = (Vec::with_capacity(copies + 1), vec![[0; 2]; copies]);
        by_copy.resize(copies, Tally::default());
        let (by_input, settled, audited) = (vec![Tally::default(); inputs.len()], Settled::default(), HashSet::new());
        Self { answers, inputs, asked, by_copy, correct, by_input, settled, audited, alarmed: HashSet::new() }
    }

    /// Hears that a guard with alarms has met an offence in a trial, before the trial is sifted or judged.
    ///
    /// Trials of a network with such guards must be entered one by one, and not by [`Self::counted_copy`].
    pub fn alarm(&mut self, trial: Trial) {
        self.alarmed.insert(trial);
    }

    /// The inputs to cut into chunks. A pilot shares the chunks of the campaign, and so its golden tensors.
    pub fn span(&self) -> Range<usize> {
        if self.wants_outputs() { 0..self.answers.predictions.len() } else { self.inputs.clone() }
    }

    /// Whether finished trials go to [`Self::finished`] with their outputs, and not to [`Self::judged`].
    pub fn wants_outputs(&self) -> bool {
        matches!(self.asked, Asked::Outputs { .. })
    }

    pub fn fate(&self, sift: &Sift, trial: Trial, reading: f32) -> Fate {
        match (&self.asked, sift.gauge) {
            (Asked::Outputs { chosen, .. }, _) if chosen.contains(&trial) => Fate::Survives,
            (Asked::Outputs { .. }, _) => Fate::Screened,
            (_, Gauge::Nan { enough, .. }) if reading >= enough as f32 => Fate::Doomed,
            (_, Gauge::Change) if reading == 0.0 => Fate::Masked,
            (Asked::Screened(Some(mesh)), Gauge::Change) if mesh.passes(trial.input, reading) => {
                if mesh.audits(trial.copy, trial.input) { Fate::Audited } else { Fate::Screened }
            }
            _ => Fate::Survives,
        }
    }

    /// Enters a trial's [`Self::fate`].
    pub fn sifted(&mut self, trial: Trial, reading: f32, fate: Fate) {
        if let Asked::Outputs { readings, .. } = &mut self.asked {
            if (trial.input as usize) < self.inputs.end {
                readings[trial.copy as usize * self.inputs.end + trial.input as usize] = reading;
            }
            return;
        }
        match fate {
            Fate::Survives => {}
            Fate::Audited => drop(self.audited.insert(trial)),
            Fate::Masked => {
                self.settled.equal += 1;
                self.add(trial, Tally::all_masked(1), false);
            }
            Fate::Screened => {
                self.settled.screened += 1;
                self.add(trial, Tally { screened: 1, ..Tally::default() }, false);
            }
            Fate::Doomed => {
                self.settled.doomed += 1;
                let (tally, correct) = self.answers.of_nan(trial.input as usize);
                self.add(trial, tally, correct);
            }
        }
    }

    /// Enters the outcome of a trial that ran to the end.
    pub fn judged(&mut self, trial: Trial, (mut tally, correct): (Tally, bool)) {
        self.settled.finished += 1;
        tally.run_in_full = self.is_screened().into();
        if !self.audited.is_empty() && self.audited.remove(&trial) {
            (tally.audited, tally.missed) = (1, tally.r#unsafe);
        }
        self.add(trial, tally, correct);
    }

    pub fn finished(&mut self, trial: Trial, joined: &[f32]) {
        if let Asked::Outputs { outputs, .. } = &mut self.asked {
            outputs(trial, joined);
        }
    }

    /// Enters trials of one copy that met no sift, of which some `stopped` early. [`Self::counted_input`] must hear of
    /// the same trials.
    pub fn counted_copy(&mut self, copy: usize, tally: Tally, correct: [u64; 2], stopped: u64) {
        self.settled.equal += stopped;
        self.settled.finished += tally.trials() - stopped;
        let tally = self.with_run_in_full(tally, stopped);
        self.by_copy[copy] += tally;
        self.correct[copy] = [0, 1].map(|at| self.correct[copy][at] + correct[at]);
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

    fn add(&mut self, trial: Trial, mut tally: Tally, correct: bool) {
        if let Some(false_alarms) = &self.answers.false_alarms {
            let was_raised = !self.alarmed.is_empty() && self.alarmed.remove(&trial);
            let is_false = false_alarms.get(trial.input as usize) == Some(&true);
            tally = tally.with_alarm(was_raised && !is_false && tally.screened == 0);
        }
        self.by_copy[trial.copy as usize] += tally;
        let [all, not_finite] = &mut self.correct[trial.copy as usize];
        (*all, *not_finite) = (*all + u64::from(correct), *not_finite + u64::from(correct) * tally.non_finite);
        self.by_input[trial.input as usize - self.inputs.start] += tally;
    }
}
