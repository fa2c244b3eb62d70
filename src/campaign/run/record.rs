//! What the journal keeps of a block of faults, and the sum of many such records.
//!
//! The fields of [`Record`] and of all that it holds, in their order, are the journal's format.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::fault::{Fault, FaultKind, Place};
use crate::model::Model;
use crate::outcome::Tally;

/// How many of the worst faults a summary names.
pub const WORST: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// One for each of the 32 bits.
    pub by_bit: [Sums; 32],
    pub by_input: Vec<Tally>,
    /// With where each lies, if the model has a better word for that than an index.
    pub worst: Vec<(Row, Option<String>)>,
    /// Those that `faults.csv` will hold.
    pub rows: Vec<Row>,
}

/// Some faults, and their trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sums {
    pub faults: u64,
    pub unsafe_faults: u64,
    pub tally: Tally,
}

impl Sums {
    pub fn of_fault(tally: Tally) -> Self {
        Self { faults: 1, unsafe_faults: u64::from(tally.r#unsafe > 0), tally }
    }

    pub fn add(&mut self, other: Self) {
        self.faults += other.faults;
        self.unsafe_faults += other.unsafe_faults;
        self.tally += other.tally;
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.add(part));
        total
    }
}

/// One fault over all inputs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub fault: Fault,
    pub tally: Tally,
    /// The golden and the faulty value. An activation has other ones for each input.
    pub values: Option<[f32; 2]>,
    /// The fault's position in its list; zero without one.
    pub list_position: u64,
}

impl Row {
    pub fn new(model: &Model, place: Place, fault: Fault, tally: Tally) -> Self {
        let values = match place {
            Place::Stored(id) => {
                let (tensor, index) = (&model.tensors()[id.0], fault.index as usize);
                let word = tensor.words[index];
                Some([word, fault.mask().apply(word)].map(|word| tensor.codec.decode(index, word)))
            }
            Place::Value(_) => None,
        };
        Self { fault, tally, values, list_position: 0 }
    }
}

/// Sorts the worst faults first, and equally bad ones by address.
pub fn severity(group: usize, fault: Fault, tally: &Tally) -> (Reverse<[u64; 2]>, usize, Fault) {
    (Reverse([tally.r#unsafe, tally.top1_changed]), group, fault)
}

pub fn kind_name(kind: FaultKind) -> &'static str {
    match kind {
        FaultKind::StuckAt0 => "sa0",
        FaultKind::StuckAt1 => "sa1",
        FaultKind::Flip => "flip",
    }
}

/// The sum of records, which does not depend on their order or on how the faults were cut into blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// For each group, for each bit.
    pub by_bit: Vec<[Sums; 32]>,
    pub by_input: Vec<Tally>,
    /// Each with its group.
    pub worst: Vec<(usize, Row, Option<String>)>,
}

impl Totals {
    pub fn new(groups: usize, inputs: usize) -> Self {
        Self { by_bit: vec![Default::default(); groups], by_input: vec![Tally::default(); inputs], worst: Vec::new() }
    }

    pub fn add(&mut self, group: usize, record: Record) {
        self.by_bit[group].iter_mut().zip(record.by_bit).for_each(|(total, sums)| total.add(sums));
        self.by_input.iter_mut().zip(record.by_input).for_each(|(total, tally)| *total += tally);
        self.worst.extend(record.worst.into_iter().map(|(row, node)| (group, row, node)));
        self.worst.sort_by_key(|(group, row, _)| severity(*group, row.fault, &row.tally));
        self.worst.truncate(WORST);
    }
}
