//! Engines run faulty copies of one model on one set of inputs, and count the outcomes.

pub mod agreement;
pub mod alarms;
pub mod check;
pub mod choice;
mod counts;
mod executor;
pub mod gpu;
pub mod machine;
pub mod mixed;
pub mod native;
pub mod own_rule;
pub mod protected;
pub mod reach;
mod ready;
pub mod reference;
mod request;
pub mod samples;
#[cfg(test)]
mod tests;

use std::ops::AddAssign;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::fault::{Fault, Place};
use crate::model::forest::Forest;
use crate::outcome::{Prediction, Tally};
pub use counts::{CopyTally, Counts, LostWalks};
pub use request::{Faults, OutputSink, Request, Screen, Sighting, Sink, TrialOutputs};

/// A model, its inputs and its rule, ready on some device. Making one runs the golden pass.
///
/// Results depend on the model, the corruption and the input alone, never on how requests divide the work.
pub trait Engine {
    /// The golden answer to each input.
    fn golden(&self) -> &[Prediction];

    /// The joined golden outputs on each input. A detector's answers have none.
    fn golden_outputs(&self) -> Vec<Vec<f32>> {
        let outputs =
            |answer: &Prediction| if let Prediction::Outputs(outputs) = answer { outputs.clone() } else { Vec::new() };
        self.golden().iter().map(outputs).collect()
    }

    /// Runs the trials of `request`. An engine refuses what it cannot do itself, and never hands it to a slower one.
    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts>;

    /// A function that another thread may call with the faults in `place` that will be run next, to spare that run the
    /// sorting. No count depends on whether it is called, or with what. `None` if the engine sorts nothing.
    fn sorter(&mut self, place: Place) -> Option<SortAhead>;

    /// Where the time and the trials have gone so far.
    fn usage(&self) -> Usage;
}

pub type SortAhead = Box<dyn Fn(&[Fault]) + Send + Sync>;

/// Refuses a golden run whose outputs are not finite for the input at `position` in the data.
pub fn golden_not_finite(position: usize) -> Error {
    Error::Invalid(format!(
        "the fault-free outputs for input {position} are not finite, so faults cannot be compared with them; check the \
         data, its preprocessing and the number formats"
    ))
}

/// Follows an engine's work, and can stop it.
pub trait Watch: Sync {
    /// Is told that `trials` more trials are done. Engines call it at least every few tenths of a second, perhaps with
    /// zero, and stop if it returns an error.
    fn advance(&self, trials: u64) -> Result<()>;

    /// Is called in place of [`Self::advance`] during work that is done only once, and so says nothing of the speed.
    fn set_up(&self) -> Result<()> {
        self.advance(0)
    }
}

/// Lets the work run unwatched.
impl Watch for () {
    fn advance(&self, _trials: u64) -> Result<(), Error> {
        Ok(())
    }
}

/// A watch for work that is not one of the campaign's trials, but can be interrupted.
pub struct Uncounted<'a>(pub &'a dyn Watch);

impl Watch for Uncounted<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.advance(0)
    }
}

/// A watch for work that a campaign does only once, such as the screen's backward pass.
pub struct SettingUp<'a>(pub &'a dyn Watch);

impl Watch for SettingUp<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.set_up()
    }
}

/// Shows a forest's trial to `sink`, if there is one.
fn show_forest_trial(
    sink: Option<OutputSink<'_>>,
    forest: &Forest,
    [copy, input]: [usize; 2],
    scores: &[f32],
    tally: Tally,
) {
    sink.inspect(|sink| sink(TrialOutputs { copy, input, outputs: &forest.answer(scores), tally }));
}

/// The trials of single faults that a forest's engine has walked.
struct Walked {
    by_fault: Vec<Tally>,
    by_input: Vec<Tally>,
}

impl Walked {
    fn new(faults: usize, inputs: usize) -> Self {
        Self { by_fault: vec![Tally::default(); faults], by_input: vec![Tally::default(); inputs] }
    }

    /// The counts of all trials. A trial that was not walked read no changed word, and so is Masked.
    fn with_unread_trials(mut self, usage: &mut Usage) -> Counts {
        let (faults, inputs) = (self.by_fault.len() as u64, self.by_input.len() as u64);
        let walked: u64 = self.by_fault.iter().map(Tally::trials).sum();
        usage.settled("no changed word on the path", faults * inputs - walked);
        usage.settled("walked", walked);
        for (tallies, trials) in [(&mut self.by_fault, inputs), (&mut self.by_input, faults)] {
            tallies.iter_mut().for_each(|tally| *tally += Tally::all_masked(trials - tally.trials()));
        }
        Counts::new(self.by_fault, self.by_input)
    }
}

/// What `--profile` shows of an engine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// The time spent in each stage.
    pub stages: Vec<(&'static str, Duration)>,
    /// The numbers of trials decided by each shortcut, and by none.
    pub shortcuts: Vec<(&'static str, u64)>,
}

impl Usage {
    fn spent(&mut self, stage: &'static str, since: Instant) {
        add_to(&mut self.stages, stage, since.elapsed());
    }

    fn settled(&mut self, shortcut: &'static str, trials: u64) {
        add_to(&mut self.shortcuts, shortcut, trials);
    }
}

fn add_to<T: AddAssign>(totals: &mut Vec<(&'static str, T)>, name: &'static str, amount: T) {
    match totals.iter_mut().find(|(known, _)| *known == name) {
        Some((_, total)) => *total += amount,
        None => totals.push((name, amount)),
    }
}
