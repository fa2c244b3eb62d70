//! `summary.json` of flips in machine code: the ways in which a run can end, and their probabilities.

use std::collections::HashMap;
use std::ops::{Index, IndexMut};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::preamble::Preamble;

#[derive(Debug, Serialize, Deserialize)]
pub struct CodeSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    pub isa: String,
    pub address_bits: u32,
    /// The size of all the file's code, whichever functions were chosen.
    pub code_bytes: u64,
    pub data_bytes: u64,
    #[serde(flatten)]
    pub total: CodeFigures,
    pub functions: Vec<FunctionFigures>,
}

/// The settings of `bitstorm code`, as the summary's `campaign` key holds them.
#[derive(Debug, Serialize, Deserialize)]
pub struct CodeSettings {
    pub file: String,
    pub function: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct FunctionFigures {
    pub name: String,
    pub address: String,
    #[serde(flatten)]
    pub figures: CodeFigures,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CodeFigures {
    pub code_bits: u64,
    /// How many bits have a chance of a flow error.
    pub critical_bits: u64,
    pub events: Chances,
}

impl CodeFigures {
    /// The expected number of these code bits whose flip ends in a flow error.
    pub fn flow_errors(&self) -> f64 {
        self.events[Event::FlowError] * self.code_bits as f64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Silent,
    Illegal,
    SystemTrap,
    DataFault,
    JumpOutside,
    Loop,
    FlowError,
    BlockError,
}

impl Event {
    /// Every event, in the order of the result files.
    pub const ALL: [Self; 8] = [
        Self::Silent,
        Self::Illegal,
        Self::SystemTrap,
        Self::DataFault,
        Self::JumpOutside,
        Self::Loop,
        Self::FlowError,
        Self::BlockError,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Silent => "silent",
            Self::Illegal => "illegal",
            Self::SystemTrap => "system_trap",
            Self::DataFault => "data_fault",
            Self::JumpOutside => "jump_outside",
            Self::Loop => "loop",
            Self::FlowError => "flow_error",
            Self::BlockError => "block_error",
        }
    }

    /// What the event means to a user, in a few words.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Silent => "nothing changes",
            Self::Illegal => "stops on an illegal instruction",
            Self::SystemTrap => "traps, or makes a new system call",
            Self::DataFault => "stops on a bad memory access",
            Self::JumpOutside => "jumps out of the code",
            Self::Loop => "never gets past the fault",
            Self::FlowError => "runs on from the wrong place",
            Self::BlockError => "runs on in order, with wrong instructions",
        }
    }
}

/// A probability, or a weighted sum of probabilities, for each [`Event`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Chances(pub [f64; 8]);

impl Chances {
    pub fn certain(event: Event) -> Self {
        let mut chances = Self::default();
        chances[event] = 1.0;
        chances
    }

    /// Adds `weight` times `other`.
    pub fn add(&mut self, weight: f64, other: &Self) {
        for (sum, chance) in self.0.iter_mut().zip(other.0) {
            *sum += weight * chance;
        }
    }

    pub fn divided_by(self, divisor: f64) -> Self {
        Self(self.0.map(|chance| chance / divisor))
    }

    /// The chances of the same paths once control has left the legal control-flow graph: every block error becomes a
    /// flow error.
    pub fn marked(mut self) -> Self {
        self[Event::FlowError] += std::mem::take(&mut self[Event::BlockError]);
        self
    }
}

impl Index<Event> for Chances {
    type Output = f64;

    fn index(&self, event: Event) -> &f64 {
        &self.0[event as usize]
    }
}

impl IndexMut<Event> for Chances {
    fn index_mut(&mut self, event: Event) -> &mut f64 {
        &mut self.0[event as usize]
    }
}

impl Serialize for Chances {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(Event::ALL.map(|event| (event.name(), self[event])))
    }
}

impl<'de> Deserialize<'de> for Chances {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let by_name = HashMap::<String, f64>::deserialize(from)?;
        Ok(Self(Event::ALL.map(|event| by_name.get(event.name()).copied().unwrap_or(0.0))))
    }
}
