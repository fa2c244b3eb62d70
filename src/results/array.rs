//! What a summary says of a systolic array, and the rows of `cells.csv`.

use serde::{Deserialize, Serialize};

use crate::fault::{ArrayPlace, FaultKind};
use crate::model::systolic::{Dataflow, OffArray, Register, SumOrder, SystolicArray};

pub const TABLE: &str = "cells.csv";
pub const HEADER: &str = "fault_model,register,row,column,bit,faults,trials,unsafe,unsafe_rate";

/// The summary's `array` key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArraySummary {
    pub rows: usize,
    pub columns: usize,
    pub dataflow: Dataflow,
    pub sum_order: SumOrder,
    /// The types of the words in the registers `input`, `weight` and `sum`.
    pub words: [String; 3],
    /// The number of layers on the array.
    pub layers: usize,
    /// The multiply-adds of one inference that run on the array, and their share of all.
    pub multiply_adds: u64,
    pub share: f64,
    pub off_array: Vec<OffArrayShare>,
    /// The rows and columns of cells that one square of a map stands for. Only a large array has several in a square.
    pub cells_per_square: [usize; 2],
    pub maps: Vec<RegisterMaps>,
    /// The rows of `cells.csv`, which are too many for a summary.
    #[serde(skip)]
    pub cells: Vec<CellRow>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OffArrayShare {
    #[serde(flatten)]
    pub work: OffArray,
    /// The share of all multiply-adds.
    pub share: f64,
}

/// The Unsafe rate of each square of the array, row by row. It is `None` where no fault was run.
pub type CellMap = Vec<Vec<Option<f64>>>;

/// The fault models that the results of an array tell apart. Journals hold each variant's position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CellFault {
    StuckAt,
    Flip,
    PermanentWord,
    TransientWord,
}

impl CellFault {
    pub fn new(place: ArrayPlace, kind: FaultKind) -> Self {
        match (kind.is_whole_word(), place.is_transient()) {
            (false, false) => Self::StuckAt,
            (false, true) => Self::Flip,
            (true, false) => Self::PermanentWord,
            (true, true) => Self::TransientWord,
        }
    }

    pub fn is_transient(self) -> bool {
        matches!(self, Self::Flip | Self::TransientWord)
    }

    pub fn has_bits(self) -> bool {
        matches!(self, Self::StuckAt | Self::Flip)
    }
}

/// The maps of one register under one fault model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RegisterMaps {
    pub fault_model: CellFault,
    pub register: Register,
    pub all_bits: CellMap,
    /// A map for each bit in which a fault was run, from the lowest up.
    pub by_bit: Vec<BitMap>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BitMap {
    pub bit: u8,
    pub r#unsafe: CellMap,
}

/// One bit of one register of one cell, under one fault model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CellBit {
    pub fault_model: CellFault,
    pub register: Register,
    pub row: usize,
    pub column: usize,
    pub bit: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CellRow {
    pub fault_model: CellFault,
    pub register: Register,
    pub row: usize,
    pub column: usize,
    pub bit: Option<u8>,
    pub faults: u64,
    pub trials: u64,
    pub r#unsafe: u64,
    /// The share of Unsafe trials, with each fault weighted by the number that it stands for.
    pub unsafe_rate: f64,
}

impl ArraySummary {
    /// The most squares along each side of a map.
    const SQUARES: usize = 32;

    /// The facts of `array`, before any fault is counted.
    pub fn unmeasured(array: &SystolicArray) -> Self {
        let multiply_adds =
            array.layers.iter().map(|layer| layer.shape().map(|length| length as u64).iter().product::<u64>()).sum();
        let all = multiply_adds + array.off_array.iter().map(|work| work.multiply_adds).sum::<u64>();
        let (size, share) = (array.design.size, |part: u64| part as f64 / all as f64);
        let with_share = |work: &OffArray| OffArrayShare { work: work.clone(), share: share(work.multiply_adds) };
        Self {
            rows: size.rows,
            columns: size.columns,
            dataflow: array.design.dataflow,
            sum_order: array.design.sum_order,
            words: Register::ALL.map(|register| array.format(register).to_string()),
            layers: array.layers.len(),
            multiply_adds,
            share: share(multiply_adds),
            off_array: array.off_array.iter().map(with_share).collect(),
            cells_per_square: [size.rows, size.columns].map(|side| side.div_ceil(Self::SQUARES)),
            maps: Vec::new(),
            cells: Vec::new(),
        }
    }
}
