//! Checks the predictions with real injections. The faults that are predicted Unsafe on some input are one stratum, and
//! all others a second. Each gets half of the check's faults, drawn uniformly without replacement.

use std::collections::BTreeMap;
use std::time::Instant;

use super::part::{Count, Part};
use crate::engine::{Engine, Request};
use crate::error::Result;
use crate::fault::permutation::{Dice, Permutation};
use crate::fault::{Fault, Place};
use crate::monitor::{Monitor, Progress, StopOnly};
use crate::results::map::Check;
use crate::stats::{self, Stratum};

/// The most faults that run between two reports of progress.
const BLOCK: usize = 64;
const DIE_SIDES: u64 = 1 << 52;

/// A fault that the check may run.
#[derive(Clone, Copy)]
struct Drawn {
    /// Every fault of a stratum has a random key, and the check runs those with the lowest.
    key: f64,
    place: Place,
    fault: Fault,
    predicted: u32,
}

/// The faults of one stratum that have been seen so far.
#[derive(Default)]
struct Pool {
    population: u64,
    lowest: Vec<Drawn>,
}

/// Draws the check's faults while the tensors' predictions pass by.
pub struct Sample {
    size: usize,
    seed: u64,
    /// The faults that are not predicted Unsafe on any input, and those that are.
    strata: [Pool; 2],
}

impl Sample {
    pub fn new(size: u64, seed: u64) -> Self {
        Self { size: size.try_into().unwrap_or(usize::MAX), seed, strata: Default::default() }
    }

    pub fn predicted_unsafe_faults(&self) -> u64 {
        self.strata[1].population
    }

    /// Takes in the `counts` of `part`, of which this many are `above_zero`.
    pub fn add<C: Count>(&mut self, part: &Part<'_>, counts: &[C], above_zero: u64) {
        let populations = [part.faults() - above_zero, above_zero];
        let mut wanted = [0, 1].map(|stratum| self.ranks(&part.site.name, stratum, populations[stratum]));
        let mut ranks = [0; 2];
        part.each_fault(0..part.slots(), |slot, fault| {
            let predicted = counts[slot].into();
            let stratum = usize::from(predicted > 0);
            if let Some((_, key)) = wanted[stratum].pop_if(|(rank, _)| *rank == ranks[stratum]) {
                self.strata[stratum].lowest.push(Drawn { key, place: part.site.place, fault, predicted });
            }
            ranks[stratum] += 1;
        });
        for (pool, population) in self.strata.iter_mut().zip(populations) {
            pool.population += population;
            pool.lowest.sort_by(|a, b| a.key.total_cmp(&b.key));
            pool.lowest.truncate(self.size);
        }
    }

    /// The lowest keys among a tensor's `population` of faults in a stratum, each with its fault's rank among them, the
    /// last rank first. Keys are exponential, so the lowest can be drawn in order without drawing the others.
    fn ranks(&self, tensor: &str, stratum: usize, population: u64) -> Vec<(u64, f64)> {
        let label = format!("check {stratum} of {tensor}");
        let (dice, order) = (Dice::new(self.seed, &label), Permutation::new(population.max(1), self.seed, &label));
        let keys = (0..population).take(self.size).scan(0.0, |key, draw| {
            let uniform = (dice.roll(draw, DIE_SIDES) + 1) as f64 / DIE_SIDES as f64;
            *key -= libm::log(uniform) / (population - draw) as f64;
            Some((order.get(draw), *key))
        });
        let mut ranks = Vec::from_iter(keys);
        ranks.sort_by_key(|&(rank, _)| std::cmp::Reverse(rank));
        ranks
    }

    /// Runs the drawn faults on `engine`, and compares them with their predictions and with the `predicted_rate`.
    /// `share_reached` is the share of the population's trials that count in a rate.
    pub fn run(
        mut self,
        engine: &mut dyn Engine,
        (predicted_rate, confidence): (f64, f64),
        share_reached: f64,
        monitor: &dyn Monitor,
    ) -> Result<Check> {
        let [others, suspects] = &mut self.strata;
        suspects.lowest.truncate((self.size / 2).max(self.size - others.lowest.len()));
        others.lowest.truncate(self.size - suspects.lowest.len());
        let mut by_place: BTreeMap<Place, Vec<Drawn>> = BTreeMap::new();
        self.strata.iter().flat_map(|pool| &pool.lowest).for_each(|it| by_place.entry(it.place).or_default().push(*it));

        // For each stratum, the true Unsafe trials of its drawn faults, and the errors of their predictions.
        let (mut found, mut errors, mut done) = ([0.0; 2], [0.0; 2], 0);
        let (total, started) = (by_place.values().map(|own| own.len() as u64).sum(), Instant::now());
        for block in by_place.values().flat_map(|own| own.chunks(BLOCK)) {
            let faults = Vec::from_iter(block.iter().map(|drawn| drawn.fault));
            let counts = engine.run(Request::faults(block[0].place, &faults), &StopOnly(monitor))?;
            for (drawn, tally) in block.iter().zip(counts.tallies()) {
                found[usize::from(drawn.predicted > 0)] += tally.r#unsafe as f64;
                errors[usize::from(drawn.predicted > 0)] += tally.r#unsafe.abs_diff(drawn.predicted.into()) as f64;
            }
            done += block.len() as u64;
            monitor.progress(Some(Progress::even("faults of the check", done, total, started)));
        }
        monitor.progress(None);

        let (inputs, sizes) =
            (engine.golden().len() as f64, self.strata.map(|it| (it.population, it.lowest.len() as u64)));
        let strata = [0, 1].map(|at| Stratum::new(sizes[at].0, sizes[at].1, found[at] / inputs));
        let weighted = |sums: [f64; 2]| [0, 1].map(|at| sums[at] * sizes[at].0 as f64 / sizes[at].1.max(1) as f64);
        let ([overlooked, foreseen], error) = (weighted(found), weighted(errors).iter().sum::<f64>());
        let share = |part: f64| if part == 0.0 { 0.0 } else { part / (overlooked + foreseen) };
        let check = Check {
            contradicts: false,
            faults: total,
            predicted_unsafe_faults: sizes[1].1,
            r#unsafe: stats::rate(&strata, Some(confidence)).map(|rate| (rate / share_reached).min(1.0)),
            error: Some(share(error)).filter(|error| error.is_finite()),
            overlooked: share(overlooked),
        };
        Ok(Check { contradicts: check.excludes(predicted_rate) || check.has_large_error(), ..check })
    }
}
