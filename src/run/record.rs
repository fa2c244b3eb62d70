//! What the journal keeps of a block of faults, and the sum of many such records.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cells::CellCounts;
use crate::fault::{Fault, FaultId};
use crate::outcome::Tally;
use crate::results::array::CellBit;
use crate::results::fault_table::FaultRow;
use crate::results::stored;

/// How many of the worst faults a summary names.
pub const WORST: usize = 20;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FaultRecord {
    /// The sums of the faults in each of the 32 bit positions.
    pub by_bit: [FaultSums; 32],
    #[serde(with = "stored")]
    pub by_input: Vec<Tally>,
    /// The worst faults. In a forest, each comes with the name of its tree and node.
    pub worst: Vec<(FaultRow, Option<String>)>,
    /// The faults that `faults.csv` will hold.
    pub rows: Vec<FaultRow>,
    /// All Unsafe faults in condensed form, from which failure rates follow for any scrub period.
    pub harms: Vec<Harm>,
    /// For each bit position that has failures, its failures on each input. Only rounds need this, since they weight
    /// each bit separately.
    pub unsafe_by_bit: Vec<(u8, FailuresByInput)>,
    /// For faults in a systolic array, the counts of each cell and bit that has any.
    pub by_cell: Vec<(CellBit, CellCounts)>,
}

/// The trials that a rate counts as failing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    Unsafe,
    /// Unsafe with no alarm.
    Undetected,
}

impl Failure {
    pub const BOTH: [Self; 2] = [Self::Unsafe, Self::Undetected];

    /// The number of trials in `tally` for each kind of failure. Without `has_alarms`, every Unsafe trial is
    /// undetected.
    pub fn count_both(tally: &Tally, has_alarms: bool) -> [u64; 2] {
        [tally.r#unsafe, if has_alarms { tally.unsafe_undetected } else { tally.r#unsafe }]
    }
}

/// Each input's trials of each [`Failure`].
pub type FailuresByInput = Vec<[u64; 2]>;

/// The probabilities that are tracked for an upset that stays for N inferences before a scrub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Chance {
    /// The upset fails, if each inference draws one of the chosen inputs at random.
    Failing,
    /// The upset fails on any (`FailingOnAny`) or on exactly one (`FailingOnOne`) of N different chosen inputs, or of
    /// all inputs if there are fewer than N.
    FailingOnAny,
    FailingOnOne,
}

impl Chance {
    pub const ALL: [Self; 3] = [Self::Failing, Self::FailingOnAny, Self::FailingOnOne];
}

/// A number of `faults` in one bit position that each have the same numbers of Unsafe and `undetected` trials.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Harm {
    pub bit: u8,
    pub r#unsafe: u64,
    pub undetected: u64,
    pub faults: u64,
}

/// The fixed-point value of a probability of 1 in [`CellSums::chances`]. Whole numbers give the same sum in any order.
pub const SURE: f64 = (1_u64 << 60) as f64;

impl Harm {
    /// Condenses Unsafe `faults` into one `Harm` for each set with equal bit and counts.
    pub fn of_all(faults: impl Iterator<Item = (Fault, Tally)>, has_alarms: bool) -> Vec<Self> {
        let harm = |(fault, tally): (Fault, Tally)| {
            let [r#unsafe, undetected] = Failure::count_both(&tally, has_alarms);
            Self { bit: fault.bit, r#unsafe, undetected, faults: 1 }
        };
        let mut each: Vec<Self> = faults.map(harm).collect();
        each.sort_unstable();
        each.chunk_by(Self::eq).map(|alike| Self { faults: alike.len() as u64, ..alike[0] }).collect()
    }
}

/// The number of some faults, how many of them are Unsafe, and the tally of their trials.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FaultSums {
    pub faults: u64,
    pub unsafe_faults: u64,
    #[serde(with = "stored")]
    pub tally: Tally,
}

impl FaultSums {
    pub fn of_fault(tally: Tally) -> Self {
        Self { faults: 1, unsafe_faults: u64::from(tally.r#unsafe > 0), tally }
    }

    #[inline]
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

/// The counts of some faults, and what follows from them for the failure rates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CellSums {
    pub counts: FaultSums,
    /// The sum over the faults of each [`Chance`] of each [`Failure`].
    pub chances: [[u128; 2]; 3],
}

impl CellSums {
    pub fn add(&mut self, other: Self) {
        self.counts.add(other.counts);
        self.chances.as_flattened_mut().iter_mut().zip(other.chances.as_flattened()).for_each(|(sum, own)| *sum += own);
    }

    pub fn total(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut total = Self::default();
        parts.into_iter().for_each(|part| total.add(part));
        total
    }
}

/// A sort key that puts the worst faults first, and equally bad faults in the order of their addresses.
pub fn severity(group: usize, fault: FaultId, tally: &Tally) -> (Reverse<[u64; 2]>, usize, [u32; 6]) {
    (Reverse([tally.r#unsafe, tally.top1_changed]), group, fault.numbers())
}

/// The worst faults of some records, each with its group.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorstFaults(pub Vec<(usize, FaultRow, Option<String>)>);

impl WorstFaults {
    pub fn add(&mut self, group: usize, record: FaultRecord) {
        self.0.extend(record.worst.into_iter().map(|(row, node)| (group, row, node)));
        self.0.sort_by_key(|(group, row, _)| severity(*group, row.fault, &row.tally));
        self.0.truncate(WORST);
    }
}

/// The sum of records, which does not depend on their order or on how the faults were cut into blocks.
#[derive(Clone, Debug, PartialEq)]
pub struct Totals {
    /// The sums of each bit position of each group.
    pub by_bit: Vec<[CellSums; 32]>,
    pub by_input: Vec<Tally>,
    /// For each group, its failures on each input. The key is the bit position if records tell bits apart, and
    /// otherwise `None`.
    pub unsafe_by_input: Vec<BTreeMap<Option<u8>, FailuresByInput>>,
    pub worst: WorstFaults,
}

impl Totals {
    pub fn new(groups: usize, inputs: usize) -> Self {
        Self {
            by_bit: vec![Default::default(); groups],
            by_input: vec![Tally::default(); inputs],
            unsafe_by_input: vec![BTreeMap::new(); groups],
            worst: WorstFaults::default(),
        }
    }

    /// Adds a `record`, whose sums for each bit are `by_bit`.
    pub fn add(&mut self, group: usize, by_bit: &[CellSums; 32], mut record: FaultRecord, has_alarms: bool) {
        self.by_bit[group].iter_mut().zip(by_bit).for_each(|(total, &sums)| total.add(sums));
        self.by_input.iter_mut().zip(&record.by_input).for_each(|(total, &tally)| *total += tally);
        let mut parts: Vec<_> = record.unsafe_by_bit.drain(..).map(|(bit, counts)| (Some(bit), counts)).collect();
        if parts.is_empty() && by_bit.iter().any(|sums| sums.counts.unsafe_faults > 0) {
            parts.push((None, record.by_input.iter().map(|tally| Failure::count_both(tally, has_alarms)).collect()));
        }
        for (bit, counts) in parts {
            let totals = self.unsafe_by_input[group].entry(bit).or_insert_with(|| vec![[0; 2]; self.by_input.len()]);
            totals.as_flattened_mut().iter_mut().zip(counts.as_flattened()).for_each(|(sum, own)| *sum += own);
        }
        self.worst.add(group, record);
    }
}
