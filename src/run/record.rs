//! What the journal keeps of a block of faults, and the sum of many such records.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::results::stored;

/// How many of the worst faults a summary names.
pub const WORST: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FaultRecord {
    /// One for each of the 32 bits.
    pub by_bit: [FaultSums; 32],
    #[serde(with = "stored")]
    pub by_input: Vec<Tally>,
    /// The worst faults, each with where it lies if the model has a better word for that than an index.
    pub worst: Vec<(FaultRow, Option<String>)>,
    /// The faults that `faults.csv` will hold.
    pub rows: Vec<FaultRow>,
    /// All Unsafe faults, from which failure rates follow for any scrubbing.
    pub harms: Vec<Harm>,
}

/// So many `faults` in one bit, each with so many Unsafe trials, and so many of them `undetected`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Harm {
    pub bit: u8,
    pub r#unsafe: u64,
    pub undetected: u64,
    pub faults: u64,
}

/// A probability of 1 in [`FaultSums::failing`], whose whole numbers add up alike in any order.
pub const SURE: f64 = (1_u64 << 60) as f64;

impl Harm {
    /// Those of some Unsafe `faults`.
    pub fn of_all(faults: impl Iterator<Item = (Fault, Tally)>, has_alarms: bool) -> Vec<Self> {
        let harm = |(fault, tally): (Fault, Tally)| {
            let undetected = if has_alarms { tally.unsafe_undetected } else { tally.r#unsafe };
            Self { bit: fault.bit, r#unsafe: tally.r#unsafe, undetected, faults: 1 }
        };
        let mut each: Vec<Self> = faults.map(harm).collect();
        each.sort_unstable();
        each.chunk_by(Self::eq).map(|alike| Self { faults: alike.len() as u64, ..alike[0] }).collect()
    }
}

/// Some faults, and their trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultSums {
    pub faults: u64,
    pub unsafe_faults: u64,
    #[serde(with = "stored")]
    pub tally: Tally,
    /// With `--ser`, the sums of their chances to fail, and to do so with no alarm.
    #[serde(skip)]
    pub failing: [u128; 2],
}

impl FaultSums {
    pub fn of_fault(tally: Tally) -> Self {
        Self { faults: 1, unsafe_faults: u64::from(tally.r#unsafe > 0), tally, failing: [0; 2] }
    }

    pub fn add(&mut self, other: Self) {
        self.faults += other.faults;
        self.unsafe_faults += other.unsafe_faults;
        self.tally += other.tally;
        self.failing = [0, 1].map(|at| self.failing[at] + other.failing[at]);
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.add(part));
        total
    }
}

/// Sorts the worst faults first, and equally bad ones by address.
pub fn severity(group: usize, fault: Fault, tally: &Tally) -> (Reverse<[u64; 2]>, usize, Fault) {
    (Reverse([tally.r#unsafe, tally.top1_changed]), group, fault)
}

/// The sum of records, which does not depend on their order or on how the faults were cut into blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// For each group, for each bit.
    pub by_bit: Vec<[FaultSums; 32]>,
    pub by_input: Vec<Tally>,
    /// The worst faults, each with its group.
    pub worst: Vec<(usize, FaultRow, Option<String>)>,
}

impl Totals {
    pub fn new(groups: usize, inputs: usize) -> Self {
        Self { by_bit: vec![Default::default(); groups], by_input: vec![Tally::default(); inputs], worst: Vec::new() }
    }

    pub fn add(&mut self, group: usize, record: FaultRecord) {
        self.by_bit[group].iter_mut().zip(record.by_bit).for_each(|(total, sums)| total.add(sums));
        self.by_input.iter_mut().zip(record.by_input).for_each(|(total, tally)| *total += tally);
        self.worst.extend(record.worst.into_iter().map(|(row, node)| (group, row, node)));
        self.worst.sort_by_key(|(group, row, _)| severity(*group, row.fault, &row.tally));
        self.worst.truncate(WORST);
    }
}
