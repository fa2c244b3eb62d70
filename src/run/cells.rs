//! Counts the faults in a systolic array by cell, register and bit.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::engine::Counts;
use crate::fault::{Fault, Place};
use crate::model::Model;
use crate::results::array::{ArraySummary, BitMap, CellBit, CellFault, CellMap, CellRow, RegisterMaps};
use crate::subject::SampleDesign;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct CellCounts {
    faults: u64,
    trials: u64,
    r#unsafe: u64,
}

impl CellCounts {
    fn add(&mut self, other: Self) {
        self.faults += other.faults;
        self.trials += other.trials;
        self.r#unsafe += other.r#unsafe;
    }
}

/// The `counts` of a block of `faults` for each cell and bit that has any. It is empty unless `place` is in the array.
pub fn of_block(model: &Model, place: Place, faults: &[Fault], counts: &Counts) -> Vec<(CellBit, CellCounts)> {
    let (Model::Network(network), Place::Array(place)) = (model, place) else { return Vec::new() };
    let mut cells = BTreeMap::<CellBit, CellCounts>::new();
    for (fault, tally) in faults.iter().zip(counts.tallies()) {
        let [row, column] = place.cell(network.systolic_array(), fault.index);
        let fault_model = CellFault::new(place, fault.kind);
        let at = CellBit { fault_model, register: place.register, row, column, bit: fault.bit };
        cells.entry(at).or_default().add(CellCounts { faults: 1, trials: tally.trials(), r#unsafe: tally.r#unsafe });
    }
    cells.into_iter().collect()
}

/// The counts of each cell and bit, kept apart for each group of faults, since groups are sampled at different rates.
#[derive(Default)]
pub struct CellTotals(BTreeMap<(CellBit, usize), CellCounts>);

/// The counts of one cell and bit, and its Unsafe and all its trials with each fault weighted.
#[derive(Default)]
struct Weighted {
    counts: CellCounts,
    trials: [f64; 2],
}

impl CellTotals {
    pub fn add(&mut self, group: usize, cells: &[(CellBit, CellCounts)]) {
        cells.iter().for_each(|&(at, counts)| self.0.entry((at, group)).or_default().add(counts));
    }

    /// Adds the maps and the rows of `cells.csv` to `array`. `drawn` has the faults that were run in each bit of each
    /// group.
    pub fn measure(&self, mut array: ArraySummary, design: &SampleDesign, drawn: &[[u64; 32]]) -> ArraySummary {
        let weights = design.weights();
        // A fault's weight is the number of faults that it stands for.
        let weight = |group: usize, bit: u8| match &design.tensors[group] {
            _ if design.is_list() => 1.0,
            tensor if design.per_bit => {
                weights[group] * tensor.bit_population as f64 / drawn[group][usize::from(bit)] as f64
            }
            tensor => weights[group] * tensor.population() as f64 / drawn[group].iter().sum::<u64>() as f64,
        };
        let mut cells = BTreeMap::<CellBit, Weighted>::new();
        for (&(at, group), &counts) in &self.0 {
            let (cell, weight) = (cells.entry(at).or_default(), weight(group, at.bit));
            cell.counts.add(counts);
            cell.trials =
                [cell.trials[0] + weight * counts.r#unsafe as f64, cell.trials[1] + weight * counts.trials as f64];
        }
        let cells = Vec::from_iter(cells);
        for own in cells.chunk_by(|(a, _), (b, _)| (a.fault_model, a.register) == (b.fault_model, b.register)) {
            let of_bit = |bit: u8| own.iter().filter(move |(at, _)| at.bit == bit);
            let CellBit { fault_model, register, .. } = own[0].0;
            let bits = (0..32).filter(|&bit| fault_model.has_bits() && of_bit(bit).next().is_some());
            let by_bit = bits.map(|bit| BitMap { bit, r#unsafe: map(&array, of_bit(bit)) }).collect();
            array.maps.push(RegisterMaps { fault_model, register, all_bits: map(&array, own.iter()), by_bit });
        }
        let row = |(at, Weighted { counts: CellCounts { faults, trials, r#unsafe }, trials: [failed, all] })| {
            let CellBit { fault_model, register, row, column, bit } = at;
            let (bit, unsafe_rate) = (fault_model.has_bits().then_some(bit), failed / all);
            CellRow { fault_model, register, row, column, bit, faults, trials, r#unsafe, unsafe_rate }
        };
        ArraySummary { cells: cells.into_iter().map(row).collect(), ..array }
    }
}

fn map<'a>(array: &ArraySummary, cells: impl Iterator<Item = &'a (CellBit, Weighted)>) -> CellMap {
    let [tall, wide] = array.cells_per_square;
    let mut squares = vec![vec![[0.0; 2]; array.columns.div_ceil(wide)]; array.rows.div_ceil(tall)];
    for (at, cell) in cells {
        let square = &mut squares[at.row / tall][at.column / wide];
        *square = [square[0] + cell.trials[0], square[1] + cell.trials[1]];
    }
    let rate = |[failed, all]: [f64; 2]| (all > 0.0).then(|| failed / all);
    squares.into_iter().map(|row| row.into_iter().map(rate).collect()).collect()
}
