//! Foretells the figures that a plan's campaign will give to its gates, by the campaign's own intervals.

use super::choices::Remains;
use super::risk::{Risk, TRIALS};
use super::survey::Survey;
use crate::fault::target::Bits;
use crate::run::fit::chances::Upsets;
use crate::run::fit::{self, SER_BITS, pile_ups};
use crate::run::other_inputs::{Scope, TrialRate};
use crate::run::record::Failure;
use crate::settings::RunSettings;
use crate::stats::{self, InputRates, Rate, Stratum, WorstCase};

/// The search's margin, in standard deviations of the difference between its estimate and the campaign's. A normal
/// difference would exceed it for 1.4% of seeds. Rare failures are skewed, and exceed it more often.
pub const MARGIN: f64 = 2.2;
/// The margin also allows for a failure that the survey has missed. That adds a standard deviation of this share of the
/// faults that the survey's heaviest draw stands for.
const MISSED_FAILURE: f64 = 0.35;
/// With fewer draws than this for each bit, a campaign is likely to leave some bit of a tensor without any.
const SPARSE: u64 = 8;
/// Pile-ups are drawn with replacement, so they count as a population of this size, which is as good as infinite.
const ENDLESS: u64 = 1 << 40;

pub struct Forecaster<'a> {
    survey: &'a Survey,
    pub settings: &'a RunSettings,
    weights: Vec<f64>,
    /// The weighted population of all tensors, as far as a language model's texts reach it.
    reached: f64,
    /// The raw FIT of one unit of the weighted population.
    fit_per_fault: f64,
}

/// A part of the population that the campaign will sample uniformly.
struct Part<'a> {
    population: u64,
    drawn: u64,
    weight: f64,
    risk: &'a Risk,
    /// The faults that are not Masked, and the most of them in one bit position.
    not_masked: [f64; 2],
}

/// The figures of one plan.
#[derive(Clone, Copy, Default)]
pub struct Forecast {
    /// The figure that `--max-unsafe` judges and the one that `--max-fit` judges, if those gates are given.
    pub gated: [Option<Rate>; 2],
    /// The part of the upper end of the residual rate that comes from pile-ups.
    pub piled_up: f64,
}

impl<'a> Forecaster<'a> {
    pub fn new(survey: &'a Survey, settings: &'a RunSettings) -> Self {
        let (design, ser) = (&survey.design, settings.gate.ser.unwrap_or(0.0));
        let (mass, bits) = (design.mass(|_| true), design.exposed_bits().values().sum::<u64>());
        let (weights, reach) = (design.weights(), |name| design.reach.get(name).map_or(1.0, |reach| reach.trials));
        let reached =
            design.tensors.iter().zip(&weights).map(|(it, weight)| it.population() as f64 * weight * reach(&it.name));
        Self { survey, settings, reached: reached.sum(), weights, fit_per_fault: ser * bits as f64 / SER_BITS / mass }
    }

    /// The limit of each gate, in the order of [`Forecast::gated`]. None is zero, so that figures can be divided by it.
    pub fn limits(&self) -> [Option<f64>; 2] {
        let gates = &self.settings.gate;
        [gates.max_unsafe.map(|limit| limit.0), gates.max_fit].map(|limit| limit.map(|limit| limit.max(1e-100)))
    }

    pub fn scope(&self) -> Scope {
        Scope::of(self.settings.gate.these_inputs)
    }

    /// What the `tensors` add to the gates' figures, if the campaign finds `margin` standard deviations more failures
    /// than are expected.
    pub fn of(&self, tensors: &[&Remains], scope: Scope, margin: f64) -> Forecast {
        let (gates, mut forecast) = (&self.settings.gate, Forecast::default());
        let mass = |parts: &[Part<'_>]| parts.iter().map(Part::mass).sum::<f64>();
        if gates.max_unsafe.is_some() {
            let parts = self.parts(tensors, Failure::Unsafe, |_| Some(1.0));
            forecast.gated[0] =
                Some(self.upsets(&parts, margin, true).trials.over(scope).times(mass(&parts) / self.reached));
        }
        if let (Some(ser), Some(_), mission) = (gates.ser, gates.max_fit, gates.mission()) {
            let failing = |parts: &[Part<'_>], inferences, is_single| match parts {
                [] => Rate::new(0.0, Some([0.0; 2])),
                _ => self.upsets(parts, margin, is_single).failing(inferences, scope).times(mass(parts)),
            };
            let stored = self.parts(tensors, Failure::Undetected, |live_share| live_share.is_none().then_some(1.0));
            let buffers = self.parts(tensors, Failure::Undetected, |live_share| live_share);
            let single = failing(&stored, mission.inferences, true).plus(failing(&buffers, Some(1.0), true));
            let (pairs, risk, drawn) = self.pile_ups(tensors);
            let (weight, not_masked) = (pairs / ENDLESS as f64, [risk.not_masked, ENDLESS as f64]);
            let piled = (pairs > 0.0).then_some(Part { population: ENDLESS, drawn, weight, risk: &risk, not_masked });
            let per_pair = fit::fit_per_pair(ser, mission, f64::INFINITY, 1.0);
            let piled = failing(piled.as_slice(), mission.inferences, false).times(per_pair);
            forecast.piled_up = piled.high.unwrap_or(0.0);
            forecast.gated[1] = Some(single.times(self.fit_per_fault).plus(piled));
        }
        forecast
    }

    /// The groups of `tensors` for which `exposure`, given a buffer's live share, has a factor for their weight.
    fn parts<'r>(
        &self,
        tensors: &[&'r Remains],
        failure: Failure,
        exposure: fn(Option<f64>) -> Option<f64>,
    ) -> Vec<Part<'r>> {
        let part = |(group, risks): &'r (usize, [Risk; 2])| {
            let design = &self.survey.design.tensors[*group];
            let (population, drawn) = (design.population(), design.faults);
            // A campaign takes a bit without a draw to be not Masked.
            let is_sparse = drawn < population.min(SPARSE * u64::from(Bits(design.bits).count()));
            let in_one_bit = if is_sparse { design.bit_population as f64 } else { risks[0].most_in_one_bit };
            let (weight, risk) = (self.weights[*group] * exposure(design.live_share)?, &risks[failure as usize]);
            Some(Part { population, drawn, weight, risk, not_masked: [risks[0].not_masked, in_one_bit] })
        };
        tensors.iter().flat_map(|tensor| &tensor.groups).filter_map(part).collect()
    }

    /// The pairs of upsets that pile up in `tensors`, their risk in an [`ENDLESS`] population, and how many of them the
    /// campaign will draw.
    fn pile_ups(&self, tensors: &[&Remains]) -> (f64, Risk, u64) {
        let (pairs, mut risk) = (tensors.iter().map(|tensor| tensor.pairs).sum::<f64>(), Risk::default());
        tensors.iter().filter(|it| it.pairs > 0.0).for_each(|it| risk.add(&it.piled, ENDLESS as f64 / pairs));
        let spared = |(group, [left, _]): &(usize, [Risk; 2])| {
            let design = &self.survey.design.tensors[*group];
            design.faults as f64 * (1.0 - left.faults / design.population() as f64)
        };
        let spared = tensors.iter().flat_map(|tensor| &tensor.groups).map(spared).sum();
        let [all, fewest] = pile_ups::draws(spared, self.settings.screen || tensors.iter().any(|it| it.spans_words));
        (pairs, risk, all.max(fewest))
    }

    /// What the campaign will show of `parts`. Only single upsets are screened.
    fn upsets(&self, parts: &[Part<'_>], margin: f64, is_single: bool) -> Upsets {
        let (confidence, inputs) = (self.settings.faults.confidence.0, self.survey.inputs);
        let mass: f64 = parts.iter().map(Part::mass).sum();
        let share = |of: &dyn Fn(&Part<'_>) -> f64| parts.iter().map(|it| it.weight * of(it)).sum::<f64>() / mass;
        let (at_most, sampled) = (share(&|it| it.risk.faults).min(1.0), rate(parts, TRIALS, margin, confidence));
        let open = parts.iter().filter(|it| it.risk.faults > 0.0 && it.drawn > 0);
        let heaviest = open.map(|it| it.mass() / mass / (it.drawn as f64 * inputs as f64)).reduce(f64::max);
        let missed_at_most = heaviest
            .filter(|_| self.settings.screen && is_single)
            .map_or(0.0, |weight| stats::audit_bound(&[(weight, 0)], self.settings.audit.0, confidence).min(at_most));
        let mut failing = Risk::default();
        parts.iter().for_each(|it| failing.add(it.risk, it.weight));
        let scale = sampled.estimate.unwrap_or(0.0) / failing.sums[TRIALS].max(f64::MIN_POSITIVE);
        failing.by_input.resize(inputs, 0.0);
        let worst_case = WorstCase {
            not_masked: share(&|it| it.not_masked[0]),
            per_halving: (self.survey.is_continuous && is_single).then(|| share(&|it| it.not_masked[1])),
            resolution: 1.0 / parts.iter().map(|it| it.drawn).sum::<u64>().max(1) as f64,
            at_most,
        };
        let inputs =
            InputRates::new(failing.by_input.iter().map(|count| (count * scale).min(1.0)).collect(), worst_case);
        let is_needed = self.settings.gate.max_fit.is_some();
        let chances = [0, 1, 2].map(|at| if is_needed { rate(parts, at, margin, confidence) } else { Rate::default() });
        let trials = TrialRate { sampled: sampled.raised(missed_at_most), inputs, confidence };
        Upsets { chances, trials, missed_at_most, at_most }
    }
}

impl Part<'_> {
    fn mass(&self) -> f64 {
        self.weight * self.population as f64
    }

    /// The variance of the difference between the survey's and the campaign's sum of the figure at position `at`.
    fn variance(&self, at: usize) -> f64 {
        let (population, drawn) = (self.population as f64, self.drawn as f64);
        let of_campaign = population * (population - drawn) / drawn * self.risk.variance(at, population);
        self.weight.powi(2) * if self.drawn > 0 { self.risk.doubts[at] + of_campaign } else { 0.0 }
    }
}

/// The campaign's interval for the figure at position `at`, if it finds `margin` standard deviations more than expected.
fn rate(parts: &[Part<'_>], at: usize, margin: f64, confidence: f64) -> Rate {
    let missed = parts.iter().map(|part| MISSED_FAILURE * part.weight * part.risk.heaviest).fold(0.0, f64::max);
    let variance: f64 = parts.iter().map(|part| part.variance(at)).sum();
    // A survey that has met too few failures understates the variance too. So the variance, which grows with the
    // failures, is taken halfway up the margin: more^2 = margin^2 x (variance x (1 + more / 2 expected) + missed^2).
    let expected: f64 = parts.iter().map(|part| part.weight * part.risk.sums[at]).sum();
    let growth = margin * margin * variance / 4.0 / expected.max(f64::MIN_POSITIVE);
    let more = growth + growth.hypot(margin * (variance + missed * missed).sqrt());
    // The margin goes where failures are expected, or else wherever they are possible.
    let claim = |part: &Part<'_>| part.risk.sums[at] + 1e-12 * part.risk.faults;
    let claims = parts.iter().map(|part| part.weight * claim(part)).sum::<f64>().max(f64::MIN_POSITIVE);
    let sums = Vec::from_iter(parts.iter().map(|part| part.risk.sums[at] + more * (claim(part) / claims)));
    let stratum = |(part, sum): (&Part<'_>, &f64)| {
        let Part { population, drawn, weight, .. } = *part;
        Stratum { population, drawn, mean: (sum / population as f64).min(1.0), weight }
    };
    let found = stats::rate(&Vec::from_iter(parts.iter().zip(&sums).map(stratum)), Some(confidence));
    let mass: f64 = parts.iter().map(Part::mass).sum();
    let share = |of: fn(f64, f64) -> f64| {
        parts.iter().zip(&sums).map(|(part, &sum)| part.weight * of(sum, part.population as f64)).sum::<f64>() / mass
    };
    // A draw in a small tensor stands for other tensors too, so its estimate can exceed what the tensor holds.
    let beyond = share(|sum, population| (sum - population).max(0.0));
    Rate::new(share(|sum, _| sum).min(1.0), found.raised(beyond).interval().or(Some([0.0, 1.0])))
}
