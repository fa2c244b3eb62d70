//! What an engine is asked to run, and what it is asked to report.

use std::borrow::Cow;
use std::ops::Range;

use crate::error::{Error, Result};
use crate::fault::{Corruption, Fault, Place};
use crate::model::network::ValueId;
use crate::outcome::Tally;

/// One call of an engine: each of some faulty models on each of some inputs.
pub struct Request<'a> {
    pub faults: Faults<'a>,
    /// The inputs to run, or `None` for all. No work is spent on other inputs.
    pub inputs: Option<Range<usize>>,
    /// With a screen, a single fault's trial stops if its first change is far too small to be Unsafe.
    pub screen: Option<Screen>,
    /// Whether the trials are also counted input by input. Single faults always are.
    pub by_input: bool,
    /// Whether the faults are what the memory's decoders have left, so that they must not be decoded again.
    pub is_decoded: bool,
    /// The values to compare with golden.
    pub observed: &'a [ValueId],
    /// Sees each observed value once for every copy and input. Without a sink, no whole tensor leaves the device.
    pub sink: Option<Sink<'a>>,
    /// Sees the outputs of at least every trial in which they differ from golden, in any order and from any thread. It
    /// needs a request that observes nothing, has no screen, and is decoded if the memory has codes.
    pub outputs: Option<OutputSink<'a>>,
}

/// The faulty models of a request. Each is a list of masks on words.
#[derive(Clone, Copy)]
pub enum Faults<'a> {
    /// Single faults, each in one word of the same tensor. The fast engines recompute only what that word changes.
    Single { place: Place, faults: &'a [Fault] },
    /// Faulty copies of the model, each with any masks in any tensors. The result also has each copy's accuracy and
    /// flips.
    Copies(&'a [Corruption]),
}

impl Faults<'_> {
    pub(super) fn len(self) -> usize {
        match self {
            Self::Single { faults, .. } => faults.len(),
            Self::Copies(copies) => copies.len(),
        }
    }
}

/// How the faults of one place are screened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Screen {
    pub seed: u64,
    /// The probability with which a trial that the screen would stop is run in full.
    pub audit: f64,
    /// How many faults the whole campaign has in the place, which decides how large a pilot is worth running.
    pub faults: u64,
    /// Whether the limits come from a backward pass wherever that can give them, and not from pilots.
    pub by_gradient: bool,
}

pub type Sink<'a> = &'a mut dyn FnMut(Sighting<'_>);

/// One observed tensor in one trial, as a sink sees it.
#[derive(Clone, Copy, Debug)]
pub struct Sighting<'a> {
    pub value: ValueId,
    pub copy: usize,
    pub input: usize,
    pub golden: &'a [f32],
    pub faulty: &'a [f32],
}

pub type OutputSink<'a> = &'a (dyn Fn(TrialOutputs<'_>) + Sync);

/// One trial's outputs, and its outcome by the task's rule.
#[derive(Clone, Copy, Debug)]
pub struct TrialOutputs<'a> {
    /// The position of the fault or copy in the request.
    pub copy: usize,
    pub input: usize,
    /// A network's outputs concatenated, or a forest's answer.
    pub outputs: &'a [f32],
    pub tally: Tally,
}

impl<'a> Request<'a> {
    pub fn faults(place: Place, faults: &'a [Fault]) -> Self {
        Self { faults: Faults::Single { place, faults }, ..Self::copies(&[]).by_input() }
    }

    pub fn copies(copies: &'a [Corruption]) -> Self {
        let faults = Faults::Copies(copies);
        let (inputs, screen, sink, outputs) = Default::default();
        Self { faults, inputs, screen, by_input: false, is_decoded: false, observed: &[], sink, outputs }
    }

    /// A request for one copy with no fault.
    pub fn golden() -> Self {
        Self::copies(&[Corruption::None])
    }

    pub fn on(self, inputs: Range<usize>) -> Self {
        Self { inputs: Some(inputs), ..self }
    }

    pub fn screened(self, screen: Option<Screen>) -> Self {
        Self { screen, ..self }
    }

    pub fn by_input(self) -> Self {
        Self { by_input: true, ..self }
    }

    pub fn decoded(self) -> Self {
        Self { is_decoded: true, ..self }
    }

    pub fn observing(self, observed: &'a [ValueId], sink: Option<Sink<'a>>) -> Self {
        Self { observed, sink, ..self }
    }

    pub fn showing(self, outputs: OutputSink<'a>) -> Self {
        Self { outputs: Some(outputs), ..self }
    }

    /// A request for other `faults` with this one's inputs and options, and with no sinks.
    pub fn with_faults<'b>(&self, faults: Faults<'b>) -> Request<'b>
    where
        'a: 'b,
    {
        let Self { screen, by_input, is_decoded, observed, .. } = *self;
        Request {
            faults,
            inputs: self.inputs.clone(),
            screen,
            by_input,
            is_decoded,
            observed,
            sink: None,
            outputs: None,
        }
    }

    /// The inputs to run on an engine that has `all` of them.
    pub fn inputs_of(&self, all: usize) -> Range<usize> {
        self.inputs.clone().unwrap_or(0..all)
    }

    /// The single faults and their place, if shortcuts may run them. Observers need whole tensors, and so take none.
    pub fn single_faults(&self) -> Option<(Place, &'a [Fault])> {
        match self.faults {
            Faults::Single { place, faults } if self.observed.is_empty() => Some((place, faults)),
            _ => None,
        }
    }

    /// Each faulty model as a copy.
    pub fn as_copies(&self) -> Cow<'a, [Corruption]> {
        match self.faults {
            Faults::Single { place, faults } => faults.iter().map(|&fault| Corruption::Fault(place, fault)).collect(),
            Faults::Copies(copies) => copies.into(),
        }
    }

    pub(super) fn refuse_screen(&self) -> Result<()> {
        let refusal = "--screen is for networks on a fast engine; leave it out";
        if self.screen.is_some() { Err(Error::Usage(refusal.into())) } else { Ok(()) }
    }

    /// Refuses what no forest can give: a screen, or observed values.
    pub(super) fn check_for_forest(&self) -> Result<()> {
        let refusal = "a tree ensemble has no layers to observe; `run` and `sweep` take it";
        if self.observed.is_empty() { self.refuse_screen() } else { Err(Error::Invalid(refusal.into())) }
    }
}
