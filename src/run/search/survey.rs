//! The search's own faults, which show how much each bit of each tensor fails.
//!
//! A plan that is fitted to a sample looks better on that sample than it is. So the survey takes two. The first gives a
//! *guess* for each bit, by which plans are made. The second gives an unbiased *estimate*, by which they are weighed.

use std::collections::HashMap;

use super::risk::{Risk, TRIALS};
use super::sampler::{Cell, Sampler};
use crate::error::Result;
use crate::fault::Place;
use crate::fault::permutation::Dice;
use crate::fault::site::Site;
use crate::lifecycle::Work;
use crate::monitor::Monitor;
use crate::protect::inline_parity;
use crate::run::record::Chance;
use crate::run::work::FaultWork;
use crate::subject::SampleDesign;

/// The survey's cost, as a share of the campaign's. Under `--ser` a plan may need an unprotected campaign too.
const BUDGET: f64 = 1.0;
const BUDGET_UNDER_SER: f64 = 0.65;
/// The share of the budget that goes to the first sample.
const FIRST_SHARE: f64 = 0.4;
/// Every fault is run if that costs at most this many budgets.
const EXHAUSTIVE_WITHIN: f64 = 1.5;
/// In a guess, the same bit of other tensors counts as much as this many draws of the tensor's own.
const BORROWED_DRAWS: f64 = 2.0;

pub struct Survey {
    /// The sample that a plan's own campaign will draw from the data tensors.
    pub design: SampleDesign,
    /// The tensor of each group of `design`, and whether it can have `inline-parity`.
    pub sites: Vec<(Site, bool)>,
    pub cells: Vec<Cell>,
    /// For each cell, the risk of each kind of failure over its whole population.
    pub guesses: Vec<[Risk; 2]>,
    pub estimates: Vec<[Risk; 2]>,
    pub inputs: usize,
    /// Whether the model's scores vary continuously, so that exact ties do not occur.
    pub is_continuous: bool,
    /// How many faults were run, and whether those were all that there are.
    pub faults: u64,
    pub is_exhaustive: bool,
}

impl Survey {
    /// Surveys the population of `work` at about the cost of its campaign. The draws depend on `seed`, and not on the
    /// campaign's own.
    pub fn run(work: &FaultWork<'_>, seed: u64, monitor: &dyn Monitor) -> Result<Self> {
        let (design, gates) = (&work.plan.design, &work.settings.gate);
        let (cells, weights) = (Cell::all(design), design.weights());
        // The planned cost of a cheap fault is far too low, so every fault gets a share of the mean cost on top.
        let planned: f64 = (0..weights.len()).map(|at| work.planned_cost(at) * design.tensors[at].faults as f64).sum();
        let overhead = planned / design.faults() as f64 / 2.0;
        let costs = Vec::from_iter(cells.iter().map(|cell| work.planned_cost(cell.group) + overhead));
        let budget = 1.5 * planned * if gates.ser.is_some() { BUDGET_UNDER_SER } else { BUDGET };
        let populations = Vec::from_iter(cells.iter().map(|cell| cell.population as f64));
        let is_exhaustive = design.tensors.iter().all(|tensor| tensor.faults == tensor.population())
            || total(&costs, &populations) <= EXHAUSTIVE_WITHIN * budget;
        let masses = |sizes: &[f64]| Vec::from_iter(cells.iter().zip(sizes).map(|(it, size)| weights[it.group] * size));
        let mut sampler = Sampler::new(work, seed, monitor)?;

        // Small tensors get more than their share of the first sample, since they are the cheapest to protect.
        let shares = [masses(&populations), masses(&populations).into_iter().map(f64::sqrt).collect()];
        let expected = if is_exhaustive {
            populations.clone()
        } else {
            allot(&shares, &costs, &populations, FIRST_SHARE * budget)
        };
        let first = sampler.run(&cells, &rounded(&expected, &Dice::new(seed, "first sample")))?;
        let guesses = guesses(work, &cells, &first);

        let rest = Vec::from_iter(populations.iter().zip(&first).map(|(all, seen)| all - seen[0].faults));
        let judged = [gates.max_unsafe.map(|_| TRIALS), gates.max_fit.map(|_| Chance::Failing as usize)];
        let by_spread = |at: usize| {
            let spreads = guesses.iter().map(|guess| guess[0].variance(at, guess[0].faults).sqrt());
            masses(&Vec::from_iter(spreads.zip(&rest).map(|(spread, size)| spread * size)))
        };
        let shares = Vec::from_iter([masses(&rest)].into_iter().chain(judged.into_iter().flatten().map(by_spread)));
        let expected = allot(&shares, &costs, &rest, (1.0 - FIRST_SHARE) * budget);
        let second = sampler.run(&cells, &rounded(&expected, &Dice::new(seed, "second sample")))?;
        let of_cell =
            |at: usize| [0, 1].map(|kind| estimate(&first[at][kind], &second[at][kind], rest[at], expected[at]));

        let site = |site: &Site| {
            let tensor = if let Place::Stored(id) = site.place { work.subject.model.tensors().get(id.0) } else { None };
            (site.clone(), tensor.is_some_and(|tensor| inline_parity::obstacle(tensor).is_none()))
        };
        Ok(Self {
            design: design.clone(),
            sites: work.plan.groups.iter().map(|group| site(&group.site)).collect(),
            estimates: (0..cells.len()).map(of_cell).collect(),
            inputs: work.subject.dataset.len(),
            is_continuous: work.context().has_continuous_scores,
            faults: first.iter().chain(&second).map(|seen| seen[0].faults as u64).sum(),
            is_exhaustive,
            guesses,
            cells,
        })
    }
}

fn total(costs: &[f64], draws: &[f64]) -> f64 {
    costs.iter().zip(draws).map(|(cost, draws)| cost * draws).sum()
}

/// The expected draws of each cell, which cost `budget` together and are each at most the cell's `most`. Each list of
/// `shares` has an equal say in them, and a dearer cell gets fewer, as in Neyman's allocation.
fn allot(shares: &[Vec<f64>], costs: &[f64], most: &[f64], budget: f64) -> Vec<f64> {
    let sums = Vec::from_iter(shares.iter().map(|list| list.iter().sum::<f64>().max(f64::MIN_POSITIVE)));
    let share = |at: usize| shares.iter().zip(&sums).map(|(list, sum)| list[at] / sum).sum::<f64>() / costs[at].sqrt();
    let shares = Vec::from_iter((0..costs.len()).map(share));
    let at_rate = |rate: f64| Vec::from_iter(shares.iter().zip(most).map(|(share, most)| most.min(rate * share)));
    let (mut too_low, mut enough) = (1e-30, 1e60);
    for _ in 0..24 {
        let rate = f64::sqrt(too_low * enough);
        *(if total(costs, &at_rate(rate)) < budget { &mut too_low } else { &mut enough }) = rate;
    }
    at_rate(enough)
}

/// Rounds each number up or down at random, so that its mean stays.
fn rounded(expected: &[f64], dice: &Dice) -> Vec<u64> {
    const SIDES: u64 = 1 << 20;
    (0..).zip(expected).map(|(at, draws)| (draws + dice.roll(at, SIDES) as f64 / SIDES as f64) as u64).collect()
}

/// The guess for each cell from its `seen` faults. A cell may have few draws or none, so its other faults are also
/// judged by the same bit in tensors of its kind, scaled by how its own tensor compares with those.
fn guesses(work: &FaultWork<'_>, cells: &[Cell], seen: &[[Risk; 2]]) -> Vec<[Risk; 2]> {
    let kind = |cell: &Cell| {
        let (site, burst) = (&work.plan.groups[cell.group].site, work.plan.design.tensors[cell.group].burst);
        (site.target, site.width, burst.map(|burst| burst.size), cell.bit)
    };
    let mut pools: HashMap<_, [Risk; 2]> = HashMap::new();
    for (cell, seen) in cells.iter().zip(seen) {
        pools.entry(kind(cell)).or_default().iter_mut().zip(seen).for_each(|(pool, own)| pool.add(own, 1.0));
    }
    // For each tensor, the faults that failed and those that the pools expect to. Both start from one.
    let mut failing = vec![[1.0; 2]; work.plan.groups.len()];
    for (cell, [own, _]) in cells.iter().zip(seen) {
        let (pool, sums) = (&pools[&kind(cell)][0], &mut failing[cell.group]);
        *sums = [sums[0] + own.sums[TRIALS], sums[1] + own.faults * pool.sums[TRIALS] / pool.faults.max(1.0)];
    }
    // A fault that was not run keeps a small risk, so that the dearest plans protect even what was never seen to fail.
    let unseen = 0.5 / (1.0 + seen.iter().map(|own| own[0].faults).sum::<f64>());
    let guess = |(cell, seen): (&Cell, &[Risk; 2])| {
        let (pool, [own, usual]) = (&pools[&kind(cell)], failing[cell.group]);
        let rest = cell.population as f64 - seen[0].faults;
        let per_draw = rest / (seen[0].faults + BORROWED_DRAWS);
        let per_pooled = (own / usual / pool[0].faults.max(1.0)).min(1.0 / pool[0].sums[Chance::Failing as usize]);
        [0, 1].map(|failure| {
            let mut guess = Risk::default();
            guess.add(&seen[failure], 1.0 + per_draw);
            guess.add(&pool[failure], BORROWED_DRAWS * per_draw * per_pooled);
            guess.add(&Risk::certain(unseen), rest);
            Risk { faults: cell.population as f64, most_in_one_bit: guess.not_masked, ..guess }
        })
    };
    cells.iter().zip(seen).map(guess).collect()
}

/// The unbiased estimate for a cell: what its `first` sample has counted, and its `second` scaled to the `rest` of its
/// faults. A cell that `expected` less than one draw stands for the cells that got none too (Horvitz and Thompson).
fn estimate(first: &Risk, second: &Risk, rest: f64, expected: f64) -> Risk {
    let (mut risk, drawn) = (first.clone(), second.faults);
    if rest > 0.0 {
        let per_draw = rest / if expected < 1.0 { expected } else { drawn };
        risk.add(second, per_draw);
        // The draws' squared distances from their mean, or from zero where one draw alone shows no mean.
        let spread = |at| {
            if drawn > 1.0 { second.variance(at, drawn) * drawn * drawn / (drawn - 1.0) } else { second.squares[at] }
        };
        risk.doubts = std::array::from_fn(|at| per_draw * (per_draw - 1.0) * spread(at));
        risk.heaviest = per_draw - 1.0;
    }
    Risk { faults: first.faults + rest, most_in_one_bit: risk.not_masked, ..risk }
}
