//! From the counts of a sample to rates for its population.

use super::record::{FaultSums, SURE, Totals};
use super::rounds::Rounds;
use crate::fault::target::Bits;
use crate::results::run::ScreenAudit;
use crate::results::{Outcomes, Rates};
use crate::stats::bets::Evidence;
use crate::stats::{self, Rate, Stratum};
use crate::subject::SampleDesign;

/// What a rate is taken of. Each fault has a value from 0 to 1 for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Masked,
    Safe,
    /// Without the misses of the screen, which only its audit has found and which therefore weigh more.
    Unsafe,
    Top1Changed,
    NonFinite,
    UnsafeFaults,
    Detected,
    /// Likewise without the misses of the screen.
    UnsafeUndetected,
    /// The chance to make an inference Unsafe before a scrub, and to do so with no alarm.
    Failing,
    FailingUndetected,
}

impl Figure {
    const ALL: [Self; 10] = [
        Self::Masked,
        Self::Safe,
        Self::Unsafe,
        Self::Top1Changed,
        Self::NonFinite,
        Self::UnsafeFaults,
        Self::Detected,
        Self::UnsafeUndetected,
        Self::Failing,
        Self::FailingUndetected,
    ];

    /// Its sum over some faults, all of which met as many inputs.
    pub fn sum(self, FaultSums { faults, unsafe_faults, tally, failing }: &FaultSums) -> f64 {
        let trials = match self {
            Self::Masked => tally.masked,
            Self::Safe => tally.safe,
            Self::Unsafe => tally.r#unsafe - tally.missed,
            Self::Top1Changed => tally.top1_changed,
            Self::NonFinite => tally.non_finite,
            Self::UnsafeFaults => return *unsafe_faults as f64,
            Self::Detected => tally.detected,
            Self::UnsafeUndetected => tally.unsafe_undetected.saturating_sub(tally.missed),
            Self::Failing => return failing[0] as f64 / SURE,
            Self::FailingUndetected => return failing[1] as f64 / SURE,
        };
        trials as f64 / (tally.trials() / faults.max(&1)).max(1) as f64
    }
}

/// One bit of one tensor.
struct BitSample {
    group: usize,
    bit: u8,
    population: u64,
    sums: FaultSums,
}

/// Gives the outcomes of any set of bits of tensors. These are its cells, which are numbered in order.
pub struct Estimator<'a> {
    design: &'a SampleDesign,
    cells: Vec<BitSample>,
    /// What one fault of each group counts for.
    weights: Vec<f64>,
    /// `None` for a fault list, and until the sample is complete.
    confidence: Option<f64>,
    /// For each figure, if the sample is complete and was drawn in rounds.
    evidence: Option<[Evidence<'a>; 10]>,
    /// The probability of an audit, under the screen.
    pub audit: Option<f64>,
    /// The confidence of the audit's bound, which even a fault list has.
    pub audit_confidence: f64,
    pub has_top_class: bool,
}

impl<'a> Estimator<'a> {
    pub fn new(design: &'a SampleDesign, totals: &Totals, rounds: Option<&'a Rounds>, is_complete: bool) -> Self {
        let cells = design.tensors.iter().zip(&totals.by_bit).enumerate().flat_map(|(group, (tensor, sums))| {
            let cell =
                move |bit| BitSample { group, bit, population: tensor.bit_population, sums: sums[usize::from(bit)] };
            Bits(tensor.bits).iter().map(cell)
        });
        let evidence = rounds
            .filter(|_| is_complete)
            .map(|rounds| Figure::ALL.map(|figure| rounds.evidence(|sums| figure.sum(sums))));
        let confidence = design.confidence.filter(|_| is_complete);
        Self {
            design,
            cells: cells.collect(),
            weights: design.weights(),
            confidence,
            evidence,
            audit: None,
            audit_confidence: 0.95,
            has_top_class: true,
        }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.cells.len()).collect()
    }

    /// The outcomes of each tensor, of each bit of each tensor, and of each bit over all tensors.
    pub fn breakdowns(&self) -> [Vec<Outcomes>; 3] {
        let all = self.all();
        let of_tensor = |cells: &[usize], bit: Option<u8>| {
            let tensor = &self.design.tensors[self.cells[cells[0]].group];
            let width = Some(tensor.width).filter(|&width| width > 0 && bit.is_none());
            Outcomes { tensor: Some(tensor.name.clone()), bit, width, ..self.outcomes(cells) }
        };
        let of_position = |bit: u8| {
            let cells: Vec<usize> = all.iter().copied().filter(|&cell| self.cells[cell].bit == bit).collect();
            (!cells.is_empty()).then(|| Outcomes { bit: Some(bit), ..self.outcomes(&cells) })
        };
        let of_bits = |(_, cells): (&str, &[usize])| {
            let mut cells = cells.to_vec();
            cells.sort_by_key(|&cell| self.cells[cell].bit);
            let bits = cells.chunk_by(|&a, &b| self.cells[a].bit == self.cells[b].bit);
            Vec::from_iter(bits.map(|cells| of_tensor(cells, Some(self.cells[cells[0]].bit))))
        };
        [
            self.tensors(&all).map(|(_, cells)| of_tensor(cells, None)).collect(),
            self.tensors(&all).flat_map(of_bits).collect(),
            (0..32).filter_map(of_position).collect(),
        ]
    }

    /// Each tensor's name and its part of `cells`. In a mix of bursts, that spans a group for each size.
    pub fn tensors<'b>(&'b self, cells: &'b [usize]) -> impl Iterator<Item = (&'b str, &'b [usize])> {
        let name = |cell: usize| self.design.tensors[self.cells[cell].group].name.as_str();
        cells.chunk_by(move |&a, &b| name(a) == name(b)).map(move |cells| (name(cells[0]), cells))
    }

    pub fn by_burst(&self) -> Vec<Outcomes> {
        let of_size = |size: u8| {
            let mut cells = self.all();
            cells.retain(|&cell| self.design.tensors[self.cells[cell].group].burst.is_some_and(|it| it.size == size));
            (!cells.is_empty()).then(|| Outcomes { burst: Some(size), ..self.outcomes(&cells) })
        };
        (1..=32).filter_map(of_size).collect()
    }

    /// The population of `cells`, with each fault counted by its weight.
    pub fn mass(&self, cells: &[usize]) -> f64 {
        cells.iter().map(|&cell| self.cells[cell].population as f64 * self.weights[self.cells[cell].group]).sum()
    }

    pub fn rate_of(&self, figure: Figure, cells: &[usize]) -> Rate {
        self.rate(figure, cells, &self.strata(cells))
    }

    /// The parts of `cells` that were each sampled uniformly, with their populations and weights.
    fn strata(&self, cells: &[usize]) -> Vec<(u64, f64, FaultSums)> {
        let together = |&a: &usize, &b: &usize| !self.design.per_bit && self.cells[a].group == self.cells[b].group;
        let stratum = |cells: &[usize]| {
            let weight = self.weights[self.cells[cells[0]].group];
            let cells = || cells.iter().map(|&cell| &self.cells[cell]);
            let sums = FaultSums::total(cells().map(|cell| cell.sums));
            // A fault list is its own population.
            (if self.design.is_list() { sums.faults } else { cells().map(|cell| cell.population).sum() }, weight, sums)
        };
        cells.chunk_by(together).map(stratum).collect()
    }

    fn rate(&self, figure: Figure, cells: &[usize], strata: &[(u64, f64, FaultSums)]) -> Rate {
        if strata.iter().all(|(.., sums)| sums.tally.trials() == 0) {
            return Rate::default();
        }
        if let Some((evidence, confidence)) = self.evidence.as_ref().zip(self.confidence) {
            return evidence[figure as usize].rate(cells, confidence);
        }
        let stratum = |&(population, weight, sums): &(u64, f64, FaultSums)| Stratum {
            weight,
            ..Stratum::new(population, sums.faults, figure.sum(&sums))
        };
        let rate = if self.design.inputs_per_fault.is_some() { stats::noisy_rate } else { stats::rate };
        rate(&strata.iter().map(stratum).collect::<Vec<_>>(), self.confidence)
    }

    pub fn outcomes(&self, cells: &[usize]) -> Outcomes {
        let strata = self.strata(cells);
        let rate = |figure, applies: bool| if applies { self.rate(figure, cells, &strata) } else { Rate::default() };
        let FaultSums { faults, unsafe_faults, tally, .. } = FaultSums::total(strata.iter().map(|(.., sums)| *sums));
        let not_safe = self.with_misses(rate(Figure::Unsafe, true), &strata);
        let has_alarms = self.design.has_alarms;
        // A miss is taken to have had no alarm, as far as there are such trials.
        let mut quiet = strata.clone();
        quiet
            .iter_mut()
            .for_each(|(.., FaultSums { tally, .. })| tally.missed = tally.missed.min(tally.unsafe_undetected));
        let undetected = has_alarms.then(|| self.with_misses(rate(Figure::UnsafeUndetected, true), &quiet));
        let rates = Rates {
            masked: rate(Figure::Masked, self.audit.is_none()),
            safe: rate(Figure::Safe, self.audit.is_none()),
            r#unsafe: not_safe,
            top1_changed: rate(Figure::Top1Changed, self.has_top_class),
            non_finite: rate(Figure::NonFinite, true),
            unsafe_faults: rate(Figure::UnsafeFaults, true),
            detected: has_alarms.then(|| rate(Figure::Detected, true)),
            unsafe_undetected: undetected,
        };
        let population = cells.iter().map(|&cell| self.cells[cell].population).sum();
        Outcomes {
            tensor: None,
            bit: None,
            width: None,
            burst: None,
            population,
            faults,
            unsafe_faults,
            trials: tally.trials(),
            masked: tally.masked,
            safe: tally.safe,
            r#unsafe: tally.r#unsafe,
            screened: tally.screened,
            top1_changed: tally.top1_changed,
            non_finite: tally.non_finite,
            detected: has_alarms.then_some(tally.detected),
            unsafe_undetected: has_alarms.then_some(tally.unsafe_undetected),
            unsafe_bits: self.confidence.and(rates.r#unsafe.estimate).map(|rate| rate * self.mass(cells)),
            unsafe_undetected_bits: undetected
                .map(|rate| self.confidence.map_or(Rate::default(), |_| rate.times(self.mass(cells)))),
            rates,
        }
    }

    /// Adds to `rate` what the misses that the audit found in `strata` stand for.
    fn with_misses(&self, rate: Rate, strata: &[(u64, f64, FaultSums)]) -> Rate {
        let has_misses = strata.iter().any(|(.., sums)| sums.tally.missed > 0);
        let (Some(estimate), Some(audit), true) = (rate.estimate, self.audit, has_misses) else { return rate };
        let (found, at_most) = self.misses(strata, audit);
        let interval = rate.interval().map(|[low, high]| [low, (high + at_most).min(1.0)]);
        Rate::new((estimate + found / audit).min(1.0), interval)
    }

    /// The misses that the audit found, and the most that there may be, as weighted shares of all trials.
    fn misses(&self, strata: &[(u64, f64, FaultSums)], audit: f64) -> (f64, f64) {
        let sampled = || strata.iter().filter(|(.., sums)| sums.tally.trials() > 0);
        let covered: f64 = sampled().map(|(population, weight, _)| *population as f64 * weight).sum();
        let (mut events, mut found, mut unaudited) = (Vec::new(), 0.0, 0.0);
        for (population, weight, FaultSums { tally, .. }) in
            sampled().filter(|(.., sums)| sums.tally.screened + sums.tally.audited > 0)
        {
            let weight = weight * *population as f64 / covered / tally.trials() as f64;
            events.push((weight, tally.missed));
            found += weight * tally.missed as f64;
            unaudited += weight * tally.screened as f64;
        }
        (found, stats::audit_bound(&events, audit, self.audit_confidence).min(found + unaudited))
    }

    /// What the audit of the screen says, and the figure that a gate on the Unsafe rate then goes by.
    pub fn screen(&self) -> Option<(ScreenAudit, Option<f64>)> {
        let (audit, all) = (self.audit?, self.all());
        let strata = self.strata(&all);
        let tally = FaultSums::total(strata.iter().map(|(.., sums)| *sums)).tally;
        let (missed_at_most, rate) = (self.misses(&strata, audit).1, self.rate(Figure::Unsafe, &all, &strata));
        let run_in_full = tally.run_in_full as f64 / tally.trials().max(1) as f64;
        let found = ScreenAudit { audit, audited: tally.audited, missed: tally.missed, missed_at_most, run_in_full };
        Some((found, rate.high.or(rate.estimate).map(|rate| (rate + missed_at_most).min(1.0))))
    }
}
