//! From the counts of a sample to rates for its population.

use super::record::{FaultSums, Totals};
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
}

impl Figure {
    const ALL: [Self; 6] =
        [Self::Masked, Self::Safe, Self::Unsafe, Self::Top1Changed, Self::NonFinite, Self::UnsafeFaults];

    /// Its sum over some faults, all of which met as many inputs.
    pub fn sum(self, FaultSums { faults, unsafe_faults, tally, .. }: &FaultSums) -> f64 {
        let trials = match self {
            Self::Masked => tally.masked,
            Self::Safe => tally.safe,
            Self::Unsafe => tally.r#unsafe - tally.missed,
            Self::Top1Changed => tally.top1_changed,
            Self::NonFinite => tally.non_finite,
            Self::UnsafeFaults => return *unsafe_faults as f64,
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
    /// `None` for a fault list, and until the sample is complete.
    confidence: Option<f64>,
    /// For each figure, if the sample is complete and was drawn in rounds.
    evidence: Option<[Evidence<'a>; 6]>,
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
        [
            all.chunk_by(|&a, &b| self.cells[a].group == self.cells[b].group)
                .map(|cells| of_tensor(cells, None))
                .collect(),
            all.iter().map(|&cell| of_tensor(&[cell], Some(self.cells[cell].bit))).collect(),
            (0..32).filter_map(of_position).collect(),
        ]
    }

    /// The parts of `cells` that were each sampled uniformly, with their populations.
    fn strata(&self, cells: &[usize]) -> Vec<(u64, FaultSums)> {
        let together = |&a: &usize, &b: &usize| !self.design.per_bit && self.cells[a].group == self.cells[b].group;
        let stratum = |cells: &[usize]| {
            let cells = || cells.iter().map(|&cell| &self.cells[cell]);
            let sums = FaultSums::total(cells().map(|cell| cell.sums));
            // A fault list is its own population.
            (if self.design.is_list() { sums.faults } else { cells().map(|cell| cell.population).sum() }, sums)
        };
        cells.chunk_by(together).map(stratum).collect()
    }

    fn rate(&self, figure: Figure, cells: &[usize], strata: &[(u64, FaultSums)]) -> Rate {
        if strata.iter().all(|(_, sums)| sums.tally.trials() == 0) {
            return Rate::default();
        }
        if let Some((evidence, confidence)) = self.evidence.as_ref().zip(self.confidence) {
            return evidence[figure as usize].rate(cells, confidence);
        }
        let stratum = |(population, sums): &(u64, FaultSums)| Stratum::new(*population, sums.faults, figure.sum(sums));
        let rate = if self.design.inputs_per_fault.is_some() { stats::noisy_rate } else { stats::rate };
        rate(&strata.iter().map(stratum).collect::<Vec<_>>(), self.confidence)
    }

    pub fn outcomes(&self, cells: &[usize]) -> Outcomes {
        let strata = self.strata(cells);
        let rate = |figure, applies: bool| if applies { self.rate(figure, cells, &strata) } else { Rate::default() };
        let FaultSums { faults, unsafe_faults, tally, .. } = FaultSums::total(strata.iter().map(|(_, sums)| *sums));
        let mut not_safe = rate(Figure::Unsafe, true);
        if let (Some(estimate), Some(audit), 1..) = (not_safe.estimate, self.audit, tally.missed) {
            let (found, at_most) = self.misses(&strata, audit);
            let interval = not_safe.interval().map(|[low, high]| [low, (high + at_most).min(1.0)]);
            not_safe = Rate::new((estimate + found / audit).min(1.0), interval);
        }
        let rates = Rates {
            masked: rate(Figure::Masked, self.audit.is_none()),
            safe: rate(Figure::Safe, self.audit.is_none()),
            r#unsafe: not_safe,
            top1_changed: rate(Figure::Top1Changed, self.has_top_class),
            non_finite: rate(Figure::NonFinite, true),
            unsafe_faults: rate(Figure::UnsafeFaults, true),
        };
        let population = cells.iter().map(|&cell| self.cells[cell].population).sum();
        Outcomes {
            tensor: None,
            bit: None,
            width: None,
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
            unsafe_bits: self.confidence.and(rates.r#unsafe.estimate).map(|rate| rate * population as f64),
            rates,
        }
    }

    /// The misses that the audit found, and the most that there may be, as weighted shares of all trials.
    fn misses(&self, strata: &[(u64, FaultSums)], audit: f64) -> (f64, f64) {
        let sampled = || strata.iter().filter(|(_, sums)| sums.tally.trials() > 0);
        let covered: f64 = sampled().map(|(population, _)| *population as f64).sum();
        let (mut events, mut found, mut unaudited) = (Vec::new(), 0.0, 0.0);
        for (population, FaultSums { tally, .. }) in
            sampled().filter(|(_, sums)| sums.tally.screened + sums.tally.audited > 0)
        {
            let weight = *population as f64 / covered / tally.trials() as f64;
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
        let tally = FaultSums::total(strata.iter().map(|(_, sums)| *sums)).tally;
        let (missed_at_most, rate) = (self.misses(&strata, audit).1, self.rate(Figure::Unsafe, &all, &strata));
        let run_in_full = tally.run_in_full as f64 / tally.trials().max(1) as f64;
        let found = ScreenAudit { audit, audited: tally.audited, missed: tally.missed, missed_at_most, run_in_full };
        Some((found, rate.high.or(rate.estimate).map(|rate| (rate + missed_at_most).min(1.0))))
    }
}
