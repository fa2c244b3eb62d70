//! Confidence sequences: intervals for a sample that is drawn in rounds, each planned from what the earlier ones
//! showed.
//!
//! The method is testing by betting. Each round bets against the true sum being as large (or as small) as some value: a
//! draw that shows x where m was guessed multiplies the *capital* by 1 + u (m - x). Against the true value the capital
//! is a supermartingale, so by Ville's inequality it ever reaches 1 / tail with probability at most tail, whenever the
//! campaign stops. The u of each cell is proportional to the units that one of its draws stands for, which makes the
//! bound linear in the sum.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::interval::Rate;

/// The largest share of the confidence sequence's capital that one draw may lose.
pub const MOST_AT_RISK: f64 = 0.8;
/// In the guess at a cell's mean, the same bit of all tensors has the weight of this many draws of the cell's own.
const BORROWED_DRAWS: f64 = 4.0;

/// A stratum: one bit of one tensor.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub population: u64,
    pub bit: u8,
    /// The index of the rate that this cell belongs to, among the rates that must each reach the precision.
    pub aim: usize,
}

/// One round's draws in one cell. Every field is decided before the round is run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allotment {
    /// The mean number of draws, which is rounded at random to `drawn`.
    pub expected: f64,
    pub drawn: u64,
    /// Whether the draws are all that is left of the cell.
    pub is_rest: bool,
    /// How much log capital the round sets out to gain, which decides the size of its bet in the confidence sequence.
    pub stake: f64,
}

/// The results of all rounds for one figure from 0 to 1, from which its confidence sequence follows.
pub struct Evidence<'a> {
    cells: &'a [Cell],
    /// Each cell's state before each round, and finally its state now.
    states: Vec<Vec<CellState>>,
    rounds: Vec<(&'a [Allotment], Vec<f64>)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CellState {
    /// The number of the cell's units whose value is not known, and the figure's sum over the known units.
    pub open: f64,
    pub known: f64,
    /// The guess at the figure's mean over the unknown units.
    pub guess: f64,
}

/// One side of the confidence sequence, lower or upper, summed over all rounds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Side {
    /// The log capital that is gained against a candidate sum for each unit by which it lies further from the estimate.
    pub slope: f64,
    /// The rounds' estimates of the sum, each times its slope.
    weighted: f64,
    /// The log capital that the variance of the draws has cost.
    drag: f64,
}

impl<'a> Evidence<'a> {
    /// Each of `rounds` comes with the figure's sum over its draws in each cell. Unless `is_exact`, units were drawn
    /// with replacement and read with noise, so no unit is ever known.
    pub fn new(cells: &'a [Cell], rounds: Vec<(&'a [Allotment], Vec<f64>)>, is_exact: bool) -> Self {
        let mut totals = vec![[0.0; 2]; cells.len()];
        let mut states = vec![states_of(cells, &totals, is_exact)];
        for (allotments, sums) in &rounds {
            for ((total, allotment), sum) in totals.iter_mut().zip(*allotments).zip(sums) {
                *total = [total[0] + allotment.drawn as f64, total[1] + sum];
            }
            states.push(states_of(cells, &totals, is_exact));
        }
        Self { cells, states, rounds }
    }

    pub fn now(&self) -> &[CellState] {
        &self.states[self.rounds.len()]
    }

    /// The lower and the upper side of the confidence sequence for the sum over the `chosen` cells.
    pub fn sides(&self, chosen: &[usize]) -> [Side; 2] {
        [-1.0, 1.0].map(|sign| {
            let mut side = Side::default();
            for (states, (allotments, sums)) in self.states.iter().zip(&self.rounds) {
                side.add_round(sign, chosen.iter().map(|&cell| (states[cell], allotments[cell], sums[cell])));
            }
            side
        })
    }

    /// The rate over the `chosen` cells.
    pub fn rate(&self, chosen: &[usize], confidence: f64) -> Rate {
        // Rounds skip a rate that has reached its precision, so each rate has its own confidence sequence, and they
        // share the risk of error.
        let aims: Vec<&[usize]> = chosen.chunk_by(|&a, &b| self.cells[a].aim == self.cells[b].aim).collect();
        let goal = goal(confidence) + (aims.len() as f64).ln();
        let sums = aims.iter().fold([0.0; 3], |total, aim| {
            let own = self.sum(aim, goal);
            [0, 1, 2].map(|at| total[at] + own[at])
        });
        let population: f64 = chosen.iter().map(|&cell| self.cells[cell].population as f64).sum();
        let [low, estimate, high] = sums.map(|sum| (sum / population).clamp(0.0, 1.0));
        Rate::new(estimate, Some([low, high]))
    }

    /// The lower bound, the estimate and the upper bound of the sum over `chosen`.
    fn sum(&self, chosen: &[usize], goal: f64) -> [f64; 3] {
        let total = |of: fn(&CellState) -> f64| chosen.iter().map(|&cell| of(&self.now()[cell])).sum::<f64>();
        let (least, most) = (total(|state| state.known), total(|state| state.known + state.open));
        let [below, above] = self.sides(chosen);
        let bound = |side: Side, sign: f64| {
            (side.slope > 0.0).then(|| (side.weighted + sign * (goal + side.drag)) / side.slope)
        };
        let estimate = match self.rounds.iter().any(|(_, sums)| chosen.iter().any(|&cell| sums[cell] > 0.0)) {
            // Nothing failed, so the estimate is zero. The guesses are never quite zero, and must not look like
            // failures that were seen.
            false => 0.0,
            // A single cell has few draws in each round, so its plain mean is steadier than the mean weighted by
            // rounds.
            true if let &[cell] = chosen => {
                let add = |(drawn, sum): (u64, f64), (round, sums): &(&[Allotment], Vec<f64>)| {
                    (drawn + round[cell].drawn, sum + sums[cell])
                };
                let (drawn, sum) = self.rounds.iter().fold((0, 0.0), add);
                self.cells[cell].population as f64 * sum / drawn as f64
            }
            true if above.slope > 0.0 => above.weighted / above.slope,
            true => total(|state| state.known + state.open * state.guess),
        };
        [bound(below, -1.0).unwrap_or(least), estimate, bound(above, 1.0).unwrap_or(most)]
            .map(|sum| sum.clamp(least, most))
    }
}

/// The log capital at which the confidence sequence rules a value out.
pub fn goal(confidence: f64) -> f64 {
    (2.0 / (1.0 - confidence)).ln()
}

impl Side {
    /// Adds one round's bet. `sign` is 1 on the upper side, which bets against a higher sum, and -1 on the lower side.
    fn add_round(&mut self, sign: f64, cells: impl Iterator<Item = (CellState, Allotment, f64)> + Clone) {
        let sampled = cells.clone().filter(|(state, allotment, _)| state.open > 0.0 && !allotment.is_rest);
        let (mut stake, mut variance, mut risk) = (0.0, 0.0, 0.0);
        for (CellState { open, guess, .. }, allotment, _) in sampled.clone() {
            let weight = open / allotment.expected;
            stake = allotment.stake.max(stake);
            variance += open * weight * guess * (1.0 - guess);
            risk = f64::max(risk, weight * if sign > 0.0 { 1.0 - guess } else { guess });
        }
        // The slope must not depend on this round's results, or the capital would be no supermartingale.
        let slope = f64::min(MOST_AT_RISK / risk, (2.0 * stake / variance).sqrt());
        if stake == 0.0 || slope == 0.0 || !slope.is_finite() {
            return;
        }
        let known = cells.map(|(state, allotment, sum)| state.known + if allotment.is_rest { sum } else { 0.0 });
        let mut estimate: f64 = known.sum();
        for (CellState { open, guess, .. }, Allotment { expected, drawn, .. }, sum) in sampled {
            estimate += open * (guess + (sum - drawn as f64 * guess) / expected);
            // A reading between 0 and 1 is treated as a mix of 0 and 1, which can only lower the capital and so is
            // safe.
            let drag = |x: f64| {
                let gain = sign * slope * open / expected * (guess - x);
                gain - gain.ln_1p()
            };
            self.drag += sum * drag(1.0) + (drawn as f64 - sum) * drag(0.0);
        }
        self.slope += slope;
        self.weighted += slope * estimate;
    }

    /// The log capital that is still needed for the bound to come within `reach` of the estimate.
    pub fn shortfall(&self, confidence: f64, sign: f64, estimate: f64, reach: f64) -> f64 {
        goal(confidence) + self.drag + sign * (self.weighted - self.slope * estimate) - self.slope * reach
    }
}

/// Each cell's state, given its number of draws and their sum.
fn states_of(cells: &[Cell], totals: &[[f64; 2]], is_exact: bool) -> Vec<CellState> {
    let mut by_bit: HashMap<u8, [f64; 2]> = HashMap::new();
    for (cell, [drawn, sum]) in cells.iter().zip(totals) {
        let pooled = by_bit.entry(cell.bit).or_default();
        *pooled = [pooled[0] + drawn, pooled[1] + sum];
    }
    // A bit that has not failed yet is guessed to fail a little, and less the more often it was tried.
    let (drawn, sum) = totals.iter().fold((0.0, 0.0), |(drawn, sum), own| (drawn + own[0], sum + own[1]));
    let bit_means = (0..=u8::MAX).filter_map(|bit| by_bit.get(&bit)).map(|[drawn, sum]| sum / drawn.max(1.0));
    let overall = (bit_means.sum::<f64>() / by_bit.len() as f64 + (sum.min(1.0) + 0.5) / (drawn + 2.0)).min(0.9);
    let state = |(cell, &[drawn, sum]): (&Cell, &[f64; 2])| {
        let [bit_drawn, bit_sum] = by_bit[&cell.bit];
        let guess = (sum + BORROWED_DRAWS * (bit_sum + overall) / (bit_drawn + 1.0)) / (drawn + BORROWED_DRAWS);
        let (known_units, known) = if is_exact { (drawn, sum) } else { (0.0, 0.0) };
        CellState { open: cell.population as f64 - known_units, known, guess }
    };
    cells.iter().zip(totals).map(state).collect()
}
