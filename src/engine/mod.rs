//! Engines run faulty copies of one model on one set of inputs, and count the outcomes.

pub mod alarms;
pub mod check;
pub mod choice;
pub mod gpu;
pub mod native;
mod planned;
pub mod protected;
pub mod reference;
pub mod samples;

use std::ops::{AddAssign, Range};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::fault::{Corruption, Fault, Place};
use crate::model::network::ValueId;
use crate::outcome::Comparison;
use crate::outcome::{Prediction, Tally};
use crate::protect::Words;

/// A model, its inputs and its rule, ready on some device. Making one runs the golden pass.
///
/// Results depend on the model, the corruption and the input alone, never on how calls divide the work.
pub trait Engine {
    /// The golden answer to each input.
    fn golden(&self) -> &[Prediction];

    /// Runs each of `faults`, all of them in `place`, on every input.
    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies>;

    /// The same, but a trial whose first change is far too small to be Unsafe counts as screened and is not run further.
    fn screen_faults(
        &mut self,
        _place: Place,
        _faults: &[Fault],
        _screen: &Screen,
        _watch: &dyn Watch,
    ) -> Result<FaultTallies> {
        Err(Error::Usage("--screen is for networks on a fast engine; leave it out".into()))
    }

    /// Either of those on some `inputs` alone, which are then all that `by_input` holds. This form saves no work.
    fn run_faults_on(
        &mut self,
        place: Place,
        faults: &[Fault],
        inputs: Range<usize>,
        screen: Option<&Screen>,
        watch: &dyn Watch,
    ) -> Result<FaultTallies> {
        let mut tallies = FaultTallies { by_fault: Vec::new(), by_input: vec![Tally::default(); inputs.len()] };
        for fault in faults.chunks(1) {
            let all = self.run_block(place, fault, screen, &Uncounted(watch))?;
            let own = &all.by_input[inputs.clone()];
            tallies.by_fault.push(own.iter().copied().sum());
            tallies.by_input.iter_mut().zip(own).for_each(|(total, &tally)| *total += tally);
            watch.advance(own.len() as u64)?;
        }
        Ok(tallies)
    }

    /// Either of those on every input, for a caller that need not have the tallies in the order of the faults. With cheap
    /// faults, putting them in order is a large part of the host's work.
    fn run_block(
        &mut self,
        place: Place,
        faults: &[Fault],
        screen: Option<&Screen>,
        watch: &dyn Watch,
    ) -> Result<IndexedTallies> {
        let tallies = match screen {
            Some(screen) => self.screen_faults(place, faults, screen, watch),
            None => self.run_faults(place, faults, watch),
        };
        tallies.map(Into::into)
    }

    /// Runs faults that each strike several words at once, on every input.
    fn run_strikes(&mut self, _strikes: &[Corruption], _watch: &dyn Watch) -> Result<FaultTallies> {
        Err(Error::Invalid("this engine runs faults in one word at a time; use --device cpu".into()))
    }

    /// A function that another thread may call with the faults in `place` that will be run next, to spare that run the
    /// sorting. No count depends on whether it is called, or with what.
    fn sorter(&mut self, _place: Place) -> Option<SortAhead> {
        None
    }

    /// Runs each of `copies` on every input.
    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>>;

    /// Runs each of `copies` on every input, and compares each of `values` with golden. Whole tensors leave the device
    /// only when there is a `sink`, which then sees each value once for every copy and input.
    fn observe(
        &mut self,
        _copies: &[Corruption],
        _values: &[ValueId],
        _sink: Option<&mut dyn FnMut(Sighting<'_>)>,
        _watch: &dyn Watch,
    ) -> Result<Observations> {
        Err(Error::Invalid("a tree ensemble has no layers to observe; `run` and `sweep` take it".into()))
    }

    /// Where the time and the trials have gone so far.
    fn usage(&self) -> Usage {
        Usage::default()
    }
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
    /// Hears that `trials` more trials are done. Engines call it at least every few tenths of a second, perhaps with
    /// zero, and give up with its error.
    fn advance(&self, trials: u64) -> Result<()>;
}

/// Lets the work run unwatched.
impl Watch for () {
    fn advance(&self, _trials: u64) -> Result<(), Error> {
        Ok(())
    }
}

/// For work that is none of the campaign's trials, but can be interrupted.
pub struct Uncounted<'a>(pub &'a dyn Watch);

impl Watch for Uncounted<'_> {
    fn advance(&self, _trials: u64) -> Result<()> {
        self.0.advance(0)
    }
}

/// How the faults of one place are screened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Screen {
    pub seed: u64,
    /// The probability with which a trial that the screen would pass is run in full.
    pub audit: f64,
    /// How many faults the whole campaign has in the place, which decides how large a pilot pays.
    pub faults: u64,
}

/// The same trials, counted two ways.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FaultTallies {
    pub by_fault: Vec<Tally>,
    pub by_input: Vec<Tally>,
}

impl FaultTallies {
    /// Adds as Masked the trials that a forest's engine did not run, since they read no changed word.
    fn with_unread_trials(mut self, usage: &mut Usage) -> Self {
        let (faults, inputs) = (self.by_fault.len() as u64, self.by_input.len() as u64);
        let walked: u64 = self.by_fault.iter().map(Tally::trials).sum();
        usage.settled("no changed word on the path", faults * inputs - walked);
        usage.settled("walked", walked);
        for (tallies, trials) in [(&mut self.by_fault, inputs), (&mut self.by_input, faults)] {
            tallies.iter_mut().for_each(|tally| *tally += Tally::all_masked(trials - tally.trials()));
        }
        self
    }
}

/// [`FaultTallies`] in an engine's own order, where the faults that change nothing share one tally.
pub struct IndexedTallies {
    /// For each fault, its position in `tallies`.
    entries: Vec<u32>,
    tallies: Vec<Tally>,
    pub by_input: Vec<Tally>,
}

impl IndexedTallies {
    pub fn of_fault(&self, fault: usize) -> &Tally {
        &self.tallies[self.entries[fault] as usize]
    }

    pub fn by_fault(&self) -> impl ExactSizeIterator<Item = &Tally> {
        (0..self.entries.len()).map(|fault| self.of_fault(fault))
    }
}

impl From<FaultTallies> for IndexedTallies {
    fn from(FaultTallies { by_fault, by_input }: FaultTallies) -> Self {
        Self { entries: (0..by_fault.len() as u32).collect(), tallies: by_fault, by_input }
    }
}

impl From<IndexedTallies> for FaultTallies {
    fn from(indexed: IndexedTallies) -> Self {
        Self { by_fault: indexed.by_fault().copied().collect(), by_input: indexed.by_input }
    }
}

/// What one faulty copy came to over all inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CopyTally {
    pub tally: Tally,
    /// How many inputs got their label as the top class. Zero without labels.
    pub correct: u64,
    /// Those of them that had an output which is not finite, and so were right by accident.
    pub correct_not_finite: u64,
    /// How many bits were flipped: once for flips that all inputs share, else summed over the reads.
    pub flips: u64,
    pub strays: Strays,
    pub words: Words,
}

impl CopyTally {
    /// One trial, and whether its top class is the input's label.
    pub fn of_trial(tally: Tally, correct: bool) -> Self {
        Self {
            tally,
            correct: correct.into(),
            correct_not_finite: u64::from(correct) * tally.non_finite,
            ..Self::default()
        }
    }
}

impl AddAssign for CopyTally {
    fn add_assign(&mut self, other: Self) {
        self.tally += other.tally;
        self.correct += other.correct;
        self.correct_not_finite += other.correct_not_finite;
        self.flips += other.flips;
        self.strays += other.strays;
        self.words += other.words;
    }
}

/// A forest's walks that reached no leaf. A network has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Strays {
    /// Those that followed a child index to no node.
    pub out_of_range: u64,
    /// Those that were given up at the limit of steps.
    pub endless: u64,
}

impl AddAssign for Strays {
    fn add_assign(&mut self, other: Self) {
        self.out_of_range += other.out_of_range;
        self.endless += other.endless;
    }
}

/// What [`Engine::observe`] found.
#[derive(Clone, Debug, PartialEq)]
pub struct Observations {
    /// One for each value, over all copies and inputs.
    pub comparisons: Vec<Comparison>,
    pub copies: Vec<CopyTally>,
}

/// One value in one trial.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    pub value: ValueId,
    pub copy: usize,
    pub input: usize,
    pub golden: &'a [f32],
    pub faulty: &'a [f32],
}

/// What `--profile` shows of an engine.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// The time spent in each stage.
    pub stages: Vec<(&'static str, Duration)>,
    /// The trials settled by each shortcut, and by none.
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
