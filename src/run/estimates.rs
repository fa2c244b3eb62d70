//! Estimates a population's rates from the counts of a sample.

use std::cell::OnceCell;

use super::draw_order::Checkpoint;
use super::record::{CellSums, Chance, Failure, FaultSums, SURE, Totals};
use super::rounds::Rounds;
use crate::fault::target::Bits;
use crate::outcome::Tally;
use crate::results::run::ScreenAudit;
use crate::results::{Outcomes, Rates};
use crate::stats::confidence_sequence::Evidence;
use crate::stats::{self, Rate, Stratum};
use crate::subject::{Reach, SampleDesign};

/// Beyond this many tensors, rows for bits without a fault would make up most of a summary.
const TENSORS_WITH_EVERY_BIT: usize = 128;

/// A quantity whose mean over the faults is estimated. Each fault has a value from 0 to 1 for it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    Masked,
    Safe,
    /// The share of a fault's trials that fail. It leaves out the screen's misses, which only the audit finds and which
    /// therefore get a larger weight.
    Trials(Failure),
    Top1Changed,
    NonFinite,
    UnsafeFaults,
    Detected,
    MissedObjects,
    GhostObjects,
    NotReached,
    Chance(Chance, Failure),
}

impl Figure {
    fn all() -> impl Iterator<Item = Self> {
        let chances = Chance::ALL.into_iter().flat_map(|chance| Failure::BOTH.map(|it| Self::Chance(chance, it)));
        let plain = [Self::Masked, Self::Safe, Self::Top1Changed, Self::NonFinite, Self::UnsafeFaults, Self::Detected];
        plain
            .into_iter()
            .chain([Self::MissedObjects, Self::GhostObjects, Self::NotReached])
            .chain(Failure::BOTH.map(Self::Trials))
            .chain(chances)
    }

    /// The figure's sum over some faults, all of which ran on the same number of inputs.
    pub fn sum(self, CellSums { counts: FaultSums { faults, unsafe_faults, tally }, chances }: &CellSums) -> f64 {
        let trials = match self {
            Self::Masked => tally.masked.saturating_sub(tally.not_reached),
            Self::NotReached => tally.not_reached,
            Self::Safe => tally.safe,
            Self::Trials(Failure::Unsafe) => tally.r#unsafe - tally.missed,
            Self::Trials(Failure::Undetected) => tally.unsafe_undetected.saturating_sub(tally.missed),
            Self::Top1Changed => tally.top1_changed,
            Self::NonFinite => tally.non_finite,
            Self::UnsafeFaults => return *unsafe_faults as f64,
            Self::Detected => tally.detected,
            Self::MissedObjects => tally.missed_objects,
            Self::GhostObjects => tally.ghost_objects,
            Self::Chance(chance, failure) => return chances[chance as usize][failure as usize] as f64 / SURE,
        };
        trials as f64 / (tally.trials() / faults.max(&1)).max(1) as f64
    }
}

/// A part of the population that was sampled uniformly.
struct Sample {
    population: u64,
    /// The weight of one of the sample's faults in a total.
    weight: f64,
    sums: CellSums,
}

impl Sample {
    fn tally(&self) -> &Tally {
        &self.sums.counts.tally
    }

    fn mass(&self) -> f64 {
        self.weight * self.population as f64
    }

    /// Two samples as one. They must have been drawn at the same rate for each unit of their mass.
    fn pooled_with(self, other: Self) -> Self {
        let (population, sums) = (self.population + other.population, CellSums::total([self.sums, other.sums]));
        Self { population, weight: (self.mass() + other.mass()) / population as f64, sums }
    }
}

/// The population and the counts of one bit position of one tensor.
#[derive(Clone)]
struct BitSample {
    group: usize,
    bit: u8,
    population: u64,
    sums: CellSums,
}

/// Estimates the outcomes of any set of *cells*. A cell is one bit position of one tensor, and cells are numbered in
/// order.
pub struct Estimator<'a> {
    design: &'a SampleDesign,
    cells: Vec<BitSample>,
    /// The weight of one fault of each group in a total.
    weights: Vec<f64>,
    /// The confidence of the intervals. It is `None` for a fault list, and for counts that are no sample.
    confidence: Option<f64>,
    /// The rounds, if the counts are those of complete rounds.
    rounds: Option<&'a Rounds>,
    /// The confidence sequence of each figure over the rounds, computed when it is first needed.
    evidence: Vec<(Figure, OnceCell<Evidence<'a>>)>,
    by_exposure: OnceCell<Box<Self>>,
    /// With `--screen`, the probability that a screened trial is audited.
    pub audit: Option<f64>,
    /// The confidence of each bound that is no confidence sequence. Even a fault list has one, for the audit's bound.
    pub stated_confidence: f64,
    /// The checkpoint that the counts end at, if they are a prefix of a sample of fixed size.
    pub checkpoint: Option<&'a Checkpoint>,
    pub has_top_class: bool,
    pub counts_objects: bool,
}

impl<'a> Estimator<'a> {
    pub fn new(design: &'a SampleDesign, totals: &Totals, rounds: Option<&'a Rounds>, is_sample: bool) -> Self {
        let cells = design.tensors.iter().zip(&totals.by_bit).enumerate().flat_map(|(group, (tensor, sums))| {
            let cell =
                move |bit| BitSample { group, bit, population: tensor.bit_population, sums: sums[usize::from(bit)] };
            Bits(tensor.bits).iter().map(cell)
        });
        let confidence = design.confidence.filter(|_| is_sample);
        Self {
            design,
            cells: cells.collect(),
            weights: design.weights(),
            confidence,
            rounds: rounds.filter(|_| is_sample),
            evidence: Figure::all().map(|figure| (figure, OnceCell::new())).collect(),
            by_exposure: OnceCell::new(),
            audit: None,
            stated_confidence: 0.95,
            checkpoint: None,
            has_top_class: true,
            counts_objects: false,
        }
    }

    /// This estimator for other sums of the same finished campaign.
    pub fn of_other_sums<'b>(&'b self, totals: &Totals, rounds: Option<&'b Rounds>) -> Estimator<'b> {
        let Self { audit, stated_confidence, .. } = *self;
        Estimator { audit, stated_confidence, ..Estimator::new(self.design, totals, rounds, true) }
    }

    /// This estimator with each buffer's faults weighted by its live share, as upsets meet them.
    pub fn by_exposure(&self) -> &Self {
        self.by_exposure.get_or_init(|| {
            let weights = self.weights.iter().zip(&self.design.tensors);
            let weights = weights.map(|(weight, tensor)| weight * tensor.live_share.unwrap_or(1.0)).collect();
            let evidence = Figure::all().map(|figure| (figure, OnceCell::new())).collect();
            Box::new(Self { cells: self.cells.clone(), weights, evidence, by_exposure: OnceCell::new(), ..*self })
        })
    }

    /// Whether an interval over several tensors holds for any weights. It does not in rounds or at a checkpoint, where
    /// it rests on how the draws were shared out.
    pub fn takes_any_weights(&self) -> bool {
        self.rounds.is_none() && self.checkpoint.is_none()
    }

    /// The live share of the buffer that `cell` lies in, if it lies in one.
    pub fn live_share(&self, cell: usize) -> Option<f64> {
        self.design.tensors[self.cells[cell].group].live_share
    }

    pub fn all(&self) -> Vec<usize> {
        (0..self.cells.len()).collect()
    }

    /// The outcomes of each tensor, of each bit of each tensor, and of each bit over all tensors. With many tensors, the
    /// second list has only the bits with a fault, and none unless `with_bits_of_tensors`.
    pub fn breakdowns(&self, with_bits_of_tensors: bool) -> [Vec<Outcomes>; 3] {
        let all = self.all();
        let lists_every_bit = self.tensors(&all).count() <= TENSORS_WITH_EVERY_BIT;
        let of_tensor = |cells: &[usize], bit: Option<u8>| {
            let tensor = &self.design.tensors[self.cells[cells[0]].group];
            let width = Some(tensor.width).filter(|&width| width > 0 && bit.is_none());
            Outcomes {
                tensor: Some(tensor.name.clone()),
                layer: Some(self.design.layer(&tensor.name)),
                bit,
                width,
                is_check: tensor.is_check() && bit.is_none(),
                ..self.outcomes(cells)
            }
        };
        let is_bit = |cell: &usize| !self.design.tensors[self.cells[*cell].group].whole_words;
        let of_position = |bit: u8| {
            let cells = Vec::from_iter(all.iter().copied().filter(is_bit).filter(|&cell| self.cells[cell].bit == bit));
            (!cells.is_empty()).then(|| Outcomes { bit: Some(bit), ..self.outcomes(&cells) })
        };
        let of_bits = |(_, cells): (&str, &[usize])| {
            let mut cells = Vec::from_iter(cells.iter().copied().filter(is_bit));
            cells.sort_by_key(|&cell| self.cells[cell].bit);
            let bits = cells.chunk_by(|&a, &b| self.cells[a].bit == self.cells[b].bit);
            let bits = bits.filter(|cells| lists_every_bit || with_bits_of_tensors && self.faults(cells) > 0);
            Vec::from_iter(bits.map(|cells| of_tensor(cells, Some(self.cells[cells[0]].bit))))
        };
        [
            self.tensors(&all).map(|(_, cells)| of_tensor(cells, None)).collect(),
            self.tensors(&all).flat_map(of_bits).collect(),
            (0..32).filter_map(of_position).collect(),
        ]
    }

    /// Each tensor's name and its part of `cells`. With a mix of burst sizes, a tensor spans a group for each size.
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

    /// Each group and its part of `cells`.
    pub fn groups<'b>(&'b self, cells: &'b [usize]) -> impl Iterator<Item = (usize, &'b [usize])> {
        let group = |cell: usize| self.cells[cell].group;
        cells.chunk_by(move |&a, &b| group(a) == group(b)).map(move |cells| (group(cells[0]), cells))
    }

    pub fn faults(&self, cells: &[usize]) -> u64 {
        cells.iter().map(|&cell| self.cells[cell].sums.counts.faults).sum()
    }

    /// The mean weight of one failing trial in the `cells` of one group, or in only those of position `bit`.
    pub fn mean_weight(&self, failure: Failure, cells: &[usize], bit: Option<u8>) -> f64 {
        let own = cells.iter().copied().filter(|&cell| bit.is_none_or(|bit| self.cells[cell].bit == bit));
        let (mut weighted, mut trials) = (0.0, 0.0);
        for sample in self.strata(&own.collect::<Vec<_>>()) {
            let failing = Failure::count_both(sample.tally(), self.design.has_alarms)[failure as usize] as f64;
            // A pooled group's fault stands for as much as any other's, however few draws the group itself has had.
            let per_fault = match self.checkpoint.filter(|checkpoint| checkpoint.is_pooled[self.cells[cells[0]].group])
            {
                Some(checkpoint) => 1.0 / checkpoint.density,
                None => sample.mass() / sample.sums.counts.faults.max(1) as f64,
            };
            weighted += failing * per_fault * sample.sums.counts.faults as f64 / sample.tally().trials().max(1) as f64;
            trials += failing;
        }
        if trials > 0.0 { weighted / trials } else { 0.0 }
    }

    /// The share of the trials in `cells` that is not Masked, and the largest part of that share that one bit of each
    /// tensor holds. Screened trials, and tensors without a draw, count as not Masked.
    pub fn not_masked(&self, cells: &[usize]) -> [f64; 2] {
        let share = |tally: &Tally| 1.0 - tally.masked as f64 / tally.trials().max(1) as f64;
        let all: f64 = self.strata(cells).iter().map(|sample| sample.mass() * share(sample.tally())).sum();
        let of_cell = |&cell: &usize| self.mass(&[cell]) * share(&self.cells[cell].sums.counts.tally);
        let one_bit: f64 = self.groups(cells).map(|(_, cells)| cells.iter().map(of_cell).fold(0.0, f64::max)).sum();
        [all, one_bit].map(|mass| (mass / self.mass(cells) / self.reach(cells).trials).min(1.0))
    }

    pub fn rate_of(&self, figure: Figure, cells: &[usize]) -> Rate {
        self.rate(figure, cells, &self.strata(cells))
    }

    /// The share of the trials in `cells` that are such a `failure`, allowing for what the screen may have missed.
    pub fn failure_rate(&self, failure: Failure, cells: &[usize]) -> Rate {
        let failure = if self.design.has_alarms { failure } else { Failure::Unsafe };
        let strata = self.strata(cells);
        let rate = self.rate(Figure::Trials(failure), cells, &strata);
        let (Some(estimate), Some(audit)) = (rate.estimate, self.audit) else { return rate };
        let [found, at_most] = self.misses(failure, &strata);
        Rate::new((estimate + found / audit).min(1.0), rate.raised(at_most).interval())
    }

    /// An upper bound on the failing trials that the screen skipped in `cells`, as a weighted share of all their
    /// trials.
    pub fn missed_at_most(&self, failure: Failure, cells: &[usize]) -> f64 {
        self.misses(failure, &self.strata(cells))[1]
    }

    /// The parts of `cells` that were each sampled uniformly.
    fn strata(&self, cells: &[usize]) -> Vec<Sample> {
        let together = |&a: &usize, &b: &usize| !self.design.per_bit && self.cells[a].group == self.cells[b].group;
        let stratum = |cells: &[usize]| {
            let weight = self.weights[self.cells[cells[0]].group];
            let cells = || cells.iter().map(|&cell| &self.cells[cell]);
            let sums = CellSums::total(cells().map(|cell| cell.sums));
            // A fault list is its own population.
            let population =
                if self.design.is_list() { sums.counts.faults } else { cells().map(|it| it.population).sum() };
            Sample { population, weight, sums }
        };
        let is_pooled = |cells: &&[usize]| self.checkpoint.is_some_and(|it| it.is_pooled[self.cells[cells[0]].group]);
        let pooled = cells.chunk_by(together).filter(is_pooled).map(stratum).reduce(Sample::pooled_with);
        cells.chunk_by(together).filter(|cells| !is_pooled(cells)).map(stratum).chain(pooled).collect()
    }

    /// How much of the population of `cells` a language model's texts reach.
    fn reach(&self, cells: &[usize]) -> Reach {
        let mut sums = [0.0; 3];
        for (name, cells) in self.tensors(cells).filter(|_| !self.design.reach.is_empty()) {
            let weight = if self.design.is_list() { self.faults(cells) as f64 } else { self.mass(cells) };
            let shares = self.design.reach.get(name).map_or([1.0; 3], |reach| [reach.trials, reach.faults, 1.0]);
            sums.iter_mut().zip(shares).for_each(|(sum, share)| *sum += weight * share);
        }
        let [trials, faults] = [sums[0], sums[1]].map(|sum| if sum > 0.0 { sum / sums[2] } else { 1.0 });
        Reach { trials, faults }
    }

    /// The rate of `figure` among the trials that are reached. The estimate is the ratio of two sampled shares, and the
    /// interval rests on the population's own reach, which is known exactly.
    fn rate(&self, figure: Figure, cells: &[usize], strata: &[Sample]) -> Rate {
        let among_all = self.rate_among_all(figure, cells, strata);
        let Some(estimate) = among_all.estimate.filter(|_| !self.design.reach.is_empty()) else { return among_all };
        let (reach, is_reached) = (self.reach(cells), |it: &Sample| it.tally().not_reached < it.tally().trials());
        let [sampled, known] = match figure {
            Figure::Chance(..) => [1.0; 2],
            _ if !strata.iter().any(is_reached) => return Rate::default(),
            Figure::UnsafeFaults => [reach.faults; 2],
            _ => [1.0 - self.rate_among_all(Figure::NotReached, cells, strata).estimate.unwrap_or(0.0), reach.trials],
        };
        let ends = among_all.interval().map(|ends| ends.map(|end| (end / known).min(1.0)));
        Rate::new((estimate / sampled.max(f64::MIN_POSITIVE)).min(1.0), ends)
    }

    fn rate_among_all(&self, figure: Figure, cells: &[usize], strata: &[Sample]) -> Rate {
        if strata.iter().all(|sample| sample.tally().trials() == 0) {
            return Rate::default();
        }
        if let Some((rounds, confidence)) = self.rounds.zip(self.confidence)
            && let Some((_, evidence)) = self.evidence.iter().find(|(known, _)| *known == figure)
        {
            return evidence.get_or_init(|| rounds.evidence(|sums| figure.sum(sums))).rate(cells, confidence);
        }
        let stratum = |Sample { population, weight, sums }: &Sample| Stratum {
            weight: *weight,
            ..Stratum::new(*population, sums.counts.faults, figure.sum(sums))
        };
        let rate = if self.design.inputs_per_fault.is_some() { stats::noisy_rate } else { stats::rate };
        rate(&strata.iter().map(stratum).collect::<Vec<_>>(), self.confidence.map(|_| self.stated_confidence))
    }

    pub fn outcomes(&self, cells: &[usize]) -> Outcomes {
        let strata = self.strata(cells);
        let rate = |figure, applies: bool| if applies { self.rate(figure, cells, &strata) } else { Rate::default() };
        let FaultSums { faults, unsafe_faults, tally } = FaultSums::total(strata.iter().map(|it| it.sums.counts));
        let (has_alarms, [_, missed]) = (self.design.has_alarms, self.misses(Failure::Unsafe, &strata));
        let undetected = has_alarms.then(|| self.failure_rate(Failure::Undetected, cells));
        let rates = Rates {
            masked: rate(Figure::Masked, self.audit.is_none()),
            safe: rate(Figure::Safe, self.audit.is_none()),
            r#unsafe: self.failure_rate(Failure::Unsafe, cells),
            top1_changed: rate(Figure::Top1Changed, self.has_top_class).raised(missed),
            non_finite: rate(Figure::NonFinite, true).raised(missed),
            // Each Unsafe trial that the screen missed may be the only Unsafe trial of its fault.
            unsafe_faults: rate(Figure::UnsafeFaults, true).raised(missed * (tally.trials() / faults.max(1)) as f64),
            detected: has_alarms.then(|| rate(Figure::Detected, true)),
            unsafe_undetected: undetected,
            missed_objects: self.counts_objects.then(|| rate(Figure::MissedObjects, true).raised(missed)),
            ghost_objects: self.counts_objects.then(|| rate(Figure::GhostObjects, true).raised(missed)),
        };
        let population = cells.iter().map(|&cell| self.cells[cell].population).sum();
        let reached = self.mass(cells) * self.reach(cells).trials;
        Outcomes {
            tensor: None,
            layer: None,
            bit: None,
            width: None,
            is_check: false,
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
            missed_objects: self.counts_objects.then_some(tally.missed_objects),
            ghost_objects: self.counts_objects.then_some(tally.ghost_objects),
            not_reached: (!self.design.reach.is_empty()).then_some(tally.not_reached),
            unsafe_bits: self.confidence.and(rates.r#unsafe.estimate).map(|rate| rate * reached),
            unsafe_undetected_bits: undetected
                .map(|rate| self.confidence.map_or(Rate::default(), |_| rate.times(reached))),
            rates,
            unsafe_per_data_bit: None,
            other_inputs: None,
        }
    }

    /// The failing trials that the audit found, and an upper bound on those that the screen skipped, as weighted
    /// shares.
    fn misses(&self, failure: Failure, strata: &[Sample]) -> [f64; 2] {
        let Some(audit) = self.audit else { return [0.0; 2] };
        let sampled = || strata.iter().filter(|sample| sample.tally().trials() > 0);
        let reached = |tally: &Tally| 1.0 - tally.not_reached as f64 / tally.trials() as f64;
        let covered: f64 = sampled().map(|sample| sample.mass() * reached(sample.tally())).sum();
        let (mut events, mut found, mut unaudited) = (Vec::new(), 0.0, 0.0);
        for (sample, tally) in sampled().map(|sample| (sample, sample.tally())) {
            // Assume that the screen's misses raised no alarm, up to the number of Unsafe trials without one.
            let (missed, can_hide) = match failure {
                Failure::Undetected if self.design.has_alarms => {
                    (tally.missed.min(tally.unsafe_undetected), tally.detected < tally.trials())
                }
                _ => (tally.missed, true),
            };
            if can_hide && tally.screened + tally.audited > 0 {
                let weight = sample.mass() / covered / tally.trials() as f64;
                events.push((weight, missed));
                found += weight * missed as f64;
                unaudited += weight * tally.screened as f64;
            }
        }
        [found, stats::audit_bound(&events, audit, self.stated_confidence).min(found + unaudited)]
    }

    /// What the audit of the screen says.
    pub fn screen(&self) -> Option<ScreenAudit> {
        let (audit, missed_at_most) = (self.audit?, self.missed_at_most(Failure::Unsafe, &self.all()));
        let tally = FaultSums::total(self.cells.iter().map(|cell| cell.sums.counts)).tally;
        let run_in_full = tally.run_in_full as f64 / tally.trials().max(1) as f64;
        Some(ScreenAudit { audit, audited: tally.audited, missed: tally.missed, missed_at_most, run_in_full })
    }
}
