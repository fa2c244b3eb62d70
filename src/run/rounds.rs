//! The rounds of `--precision` and `--time`: which draws each round holds, and their results.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::record::CellSums;
use crate::error::{Error, Result};
use crate::fault::target::Bits;
use crate::lifecycle::Block;
use crate::settings::Per;
use crate::stats::confidence_sequence::{Allotment, Cell, Evidence};
use crate::subject::SampleDesign;

/// The topic of the journal's note on why the rounds ended.
pub const STOP: &str = "stop";

/// All rounds of a campaign. A tensor's draws are numbered round by round, and within a round bit by bit.
#[derive(Clone, Debug, Default)]
pub struct Rounds {
    /// A cell for each bit position of each tensor, in order.
    pub cells: Vec<Cell>,
    /// The range of `cells` that belongs to each tensor.
    pub spans: Vec<Range<usize>>,
    pub all: Vec<Round>,
    /// Whether each fault is run on every input. Otherwise faults are drawn with replacement.
    pub is_exact: bool,
}

/// One round's plan and results. Journals keep the plan, so that their results do not depend on a later release
/// planning in the same way.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Round {
    /// The draws that the round has in each cell.
    pub allotments: Vec<Allotment>,
    #[serde(skip)]
    sums: Vec<CellSums>,
    /// Each tensor's number of draws up to and including this round.
    #[serde(skip)]
    pub ends: Vec<u64>,
}

impl Rounds {
    /// No rounds yet. `per` says which rates must reach the precision: the model's, each tensor's or each bit's.
    pub fn new(design: &SampleDesign, per: Option<Per>) -> Self {
        let mut rounds = Self { is_exact: design.inputs_per_fault.is_none(), ..Self::default() };
        for (group, tensor) in design.tensors.iter().enumerate() {
            let first = rounds.cells.len();
            for bit in Bits(tensor.bits).iter() {
                let aim = match per {
                    Some(Per::Tensor) => group,
                    Some(Per::Bit) => rounds.cells.len(),
                    _ => 0,
                };
                rounds.cells.push(Cell { population: tensor.bit_population, bit, aim });
            }
            rounds.spans.push(first..rounds.cells.len());
        }
        rounds
    }

    pub fn push(&mut self, allotments: Vec<Allotment>) -> Result<&Round> {
        if allotments.len() != self.cells.len() {
            return Err(damaged());
        }
        let end = |(group, span): (usize, &Range<usize>)| {
            let before = self.all.last().map_or(0, |last| last.ends[group]);
            before + allotments[span.clone()].iter().map(|allotment| allotment.drawn).sum::<u64>()
        };
        let (ends, sums) =
            (self.spans.iter().enumerate().map(end).collect(), vec![CellSums::default(); allotments.len()]);
        Ok(self.all.push_mut(Round { allotments, sums, ends }))
    }

    /// The position of the round that holds a tensor's `unit`.
    fn round_of(&self, group: usize, unit: u64) -> usize {
        self.all.partition_point(|round| round.ends[group] <= unit)
    }

    /// Adds a block's sums to its round. A block must lie within one round.
    pub fn add(&mut self, block: &Block, by_bit: &[CellSums; 32]) -> Result<()> {
        let position = self.round_of(block.group, block.units.start);
        let round = self.all.get_mut(position).filter(|round| block.units.end <= round.ends[block.group]);
        let round = round.ok_or_else(damaged)?;
        self.spans[block.group]
            .clone()
            .for_each(|cell| round.sums[cell].add(by_bit[usize::from(self.cells[cell].bit)]));
        Ok(())
    }

    /// The sums of every cell in every round.
    pub fn sums_mut(&mut self) -> impl Iterator<Item = &mut CellSums> {
        self.all.iter_mut().flat_map(|round| &mut round.sums)
    }

    /// For each of a tensor's `units`: the position of its bit among the tensor's bits, and its number among that bit's
    /// draws.
    pub fn draws(&self, group: usize, units: Range<u64>) -> Vec<(u64, u64)> {
        let mut done = vec![0; self.spans[group].len()];
        let (mut draws, mut unit) = (Vec::new(), 0);
        for round in &self.all {
            for (position, allotment) in round.allotments[self.spans[group].clone()].iter().enumerate() {
                let own = units.start.max(unit)..units.end.min(unit + allotment.drawn);
                draws.extend(own.map(|wanted| (position as u64, done[position] + wanted - unit)));
                done[position] += allotment.drawn;
                unit += allotment.drawn;
            }
        }
        draws
    }

    /// The confidence sequence of a figure over these rounds. `sum` gives the figure's sum over a cell's faults.
    pub fn evidence(&self, sum: impl Fn(&CellSums) -> f64) -> Evidence<'_> {
        let rounds = self.all.iter().map(|round| (&round.allotments[..], round.sums.iter().map(&sum).collect()));
        Evidence::new(&self.cells, rounds.collect(), self.is_exact)
    }
}

fn damaged() -> Error {
    Error::Invalid("the journal has lost the plan of one of its rounds; --overwrite starts afresh".into())
}
