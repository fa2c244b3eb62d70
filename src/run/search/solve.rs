//! Finds the cheapest plan that is expected to pass, given each tensor's choices.
//!
//! A knapsack needs a loss that is a sum over the tensors, and a gate's figure is not one. So several sums stand in for
//! the figure. Each gives a frontier of plans, and the forecast of the true figure picks among those plans.

use super::choices::{Choice, Remains, Tensor};
use super::forecast::{Forecast, Forecaster, MARGIN};
use super::knapsack::Frontier;
use crate::fault::Place;
use crate::protect::Scheme;
use crate::results::search::{Cause, Obstacle, TriedPlan};
use crate::run::other_inputs::Scope;
use crate::stats::Rate;

/// How many evenly spaced plans of a frontier are forecast. A bisection then runs below the first that passes.
const STEPS: usize = 24;
/// With two gates, the weights of the first in the sums that stand in for both.
const BLENDS: [f64; 7] = [0.0, 0.02, 0.2, 0.5, 0.8, 0.98, 1.0];
/// The most plans that are forecast in the attempt to save bits by changing one or two tensors.
const MOST_CHANGES: usize = 1500;
/// Plans that fail are equally close if their figures agree within this factor, and the cheaper is then taken.
const EQUALLY_CLOSE: f64 = 1.02;
/// An obstacle is named if it has at least this share of a gate's figure.
const WORTH_NAMING: f64 = 0.05;
const MOST_OBSTACLES: usize = 5;

pub struct Problem<'a> {
    pub forecaster: Forecaster<'a>,
    pub tensors: &'a [Tensor<'a>],
    /// The choices of each of `tensors`.
    pub choices: Vec<Vec<Choice>>,
    /// Whether the survey has run every fault, so that no search can fit a plan to its chance results.
    pub is_exact: bool,
}

/// What a plan costs, and how it is expected to fare.
#[derive(Clone, Copy)]
pub struct Merit {
    pub extra_bits: u64,
    /// The largest of the gates' figures, as a multiple of its limit.
    strain: f64,
}

impl Merit {
    pub fn passes(self) -> bool {
        self.strain <= 1.0
    }

    /// Whether this plan is to be taken rather than `other`: the cheaper of two that pass, or else the closer.
    pub fn beats(self, other: Self) -> bool {
        let is_level = self.strain.max(other.strain) <= EQUALLY_CLOSE * self.strain.min(other.strain);
        match (self.passes(), other.passes()) {
            (true, true) => self.extra_bits < other.extra_bits,
            (false, false) if is_level => self.extra_bits < other.extra_bits,
            _ => self.strain < other.strain,
        }
    }
}

#[derive(Clone)]
struct Candidate {
    /// The position of each tensor's choice.
    plan: Vec<usize>,
    merit: Merit,
}

pub struct Solution {
    pub merit: Merit,
    /// The scheme of each tensor.
    pub schemes: Vec<Scheme>,
    pub tried: Vec<TriedPlan>,
    pub obstacles: Vec<Obstacle>,
}

impl Problem<'_> {
    pub fn solve(&self) -> Solution {
        let found = self.losses().into_iter().map(|losses| Frontier::new(&losses)).map(|it| (self.best_of(&it), it));
        let best = found.reduce(|best, next| if next.0.merit.beats(best.0.merit) { next } else { best });
        let (mut best, frontier) = best.expect("there is a gate");
        let mut others = Vec::from_iter(frontier.landmarks(STEPS).into_iter().map(|at| self.weigh(frontier.plan(at))));
        if self.is_exact && best.merit.passes() {
            best = self.trimmed(best);
        }
        others.retain(|other| other.plan != best.plan);
        let described = |(candidate, chosen): (&Candidate, bool)| {
            let [plain, wary] =
                [0.0, MARGIN].map(|margin| self.forecast(&candidate.plan, self.forecaster.scope(), margin));
            let [r#unsafe, residual_fit] =
                [0, 1].map(|at| Some(Rate { high: wary.gated[at]?.high, ..plain.gated[at]? }));
            TriedPlan { extra_bits: candidate.merit.extra_bits, r#unsafe, residual_fit, chosen }
        };
        let mut tried = Vec::from_iter(others.iter().map(|other| (other, false)).chain([(&best, true)]).map(described));
        tried.sort_by_key(|plan| plan.extra_bits);
        let obstacles = if best.merit.passes() { Vec::new() } else { self.obstacles(&best.plan) };
        let schemes = self.chosen(&best.plan).map(|choice| choice.scheme.clone()).collect();
        Solution { merit: best.merit, schemes, tried, obstacles }
    }

    fn chosen<'s>(&'s self, plan: &'s [usize]) -> impl Iterator<Item = &'s Choice> {
        self.choices.iter().zip(plan).map(|(choices, &at)| &choices[at])
    }

    fn forecast(&self, plan: &[usize], scope: Scope, margin: f64) -> Forecast {
        self.forecaster.of(&Vec::from_iter(self.chosen(plan).map(|choice| &choice.estimate)), scope, margin)
    }

    /// One `end` of each gate's figure in `forecast`, as a multiple of the gate's limit. It is zero with no such gate.
    fn strains(&self, forecast: Forecast, end: fn(Rate) -> Option<f64>) -> [f64; 2] {
        let limits = self.forecaster.limits();
        [0, 1].map(|at| {
            forecast.gated[at].zip(limits[at]).map_or(0.0, |(rate, limit)| end(rate).unwrap_or(f64::MAX) / limit)
        })
    }

    fn weigh(&self, plan: Vec<usize>) -> Candidate {
        let [a, b] = self.strains(self.forecast(&plan, self.forecaster.scope(), MARGIN), |rate| rate.high);
        let merit = Merit { extra_bits: self.chosen(&plan).map(|choice| choice.extra_bits).sum(), strain: a.max(b) };
        Candidate { plan, merit }
    }

    /// The sums that stand in for the gates, each as a cost and a loss for every choice of every tensor. The loss is the
    /// tensor's own guessed figure, or the upper end of it.
    fn losses(&self) -> Vec<Vec<Vec<(u64, f64)>>> {
        let alone = |choice: &Choice| self.forecaster.of(&[&choice.guess], self.forecaster.scope(), 0.0);
        let forecasts = Vec::from_iter(self.choices.iter().map(|own| Vec::from_iter(own.iter().map(alone))));
        let blends = if self.forecaster.limits().contains(&None) { &[0.5][..] } else { &BLENDS };
        let mut all = Vec::new();
        for end in [|rate: Rate| rate.estimate, |rate: Rate| rate.high] {
            all.extend(blends.iter().map(|blend| {
                let loss = |(choice, &forecast): (&Choice, &Forecast)| {
                    let [a, b] = self.strains(forecast, end);
                    (choice.extra_bits, blend * a + (1.0 - blend) * b)
                };
                let tensors = self.choices.iter().zip(&forecasts);
                Vec::from_iter(tensors.map(|(choices, own)| Vec::from_iter(choices.iter().zip(own).map(loss))))
            }));
        }
        all.dedup();
        all
    }

    /// The cheapest plan of `frontier` that passes, or else the closest.
    fn best_of(&self, frontier: &Frontier) -> Candidate {
        let mut positions = Vec::from_iter((0..=STEPS).map(|step| step * (frontier.len() - 1) / STEPS));
        positions.dedup();
        let steps = Vec::from_iter(positions.iter().map(|&position| self.weigh(frontier.plan(position))));
        let Some(first) = steps.iter().position(|step| step.merit.passes()) else {
            let least = steps.iter().map(|step| step.merit.strain).fold(f64::INFINITY, f64::min);
            let closest = steps.iter().find(|step| step.merit.strain <= EQUALLY_CLOSE * least).unwrap_or(&steps[0]);
            return closest.clone();
        };
        let (mut best, mut failing, mut passing) =
            (steps[first].clone(), positions[first.saturating_sub(1)], positions[first]);
        while passing - failing > 1 {
            let position = failing.midpoint(passing);
            match self.weigh(frontier.plan(position)) {
                cheaper if cheaper.merit.passes() => (best, passing) = (cheaper, position),
                _ => failing = position,
            }
        }
        best
    }

    /// `best` after changes to one or two tensors, each of which saves bits and still passes.
    fn trimmed(&self, mut best: Candidate) -> Candidate {
        let mut tries_left = MOST_CHANGES;
        loop {
            let change = |tensor: usize| {
                let (own, now) = (&self.choices[tensor], self.choices[tensor][best.plan[tensor]].extra_bits as i64);
                own.iter().enumerate().map(move |(choice, it)| (now - it.extra_bits as i64, tensor, choice))
            };
            let changes = Vec::from_iter((0..self.choices.len()).flat_map(change));
            // A change that saves bits is tried alone, and with each dearer choice of another tensor that leaves a saving.
            let partners = |a: (i64, usize, usize)| {
                let dearer = changes.iter().filter(move |b| b.1 != a.1 && b.0 < 0 && a.0 + b.0 > 0);
                dearer.map(move |&b| (a.0 + b.0, [a, b])).chain([(a.0, [a, a])])
            };
            let mut pairs =
                Vec::from_iter(changes.iter().copied().filter(|a| a.0 > 0).flat_map(partners).take(100 * MOST_CHANGES));
            pairs.sort_unstable();
            let changed = |(_, pair): (i64, [(i64, usize, usize); 2])| {
                let mut plan = best.plan.clone();
                pair.into_iter().for_each(|(_, tensor, choice)| plan[tensor] = choice);
                tries_left = tries_left.checked_sub(1)?;
                Some(self.weigh(plan))
            };
            match pairs.into_iter().map_while(changed).find(|cheaper| cheaper.merit.passes()) {
                Some(cheaper) => best = cheaper,
                None => return best,
            }
        }
    }

    /// The largest parts of the figure that is furthest over its limit under `plan`.
    fn obstacles(&self, plan: &[usize]) -> Vec<Obstacle> {
        let [plain, whole] = [0.0, MARGIN].map(|margin| self.forecast(plan, self.forecaster.scope(), margin));
        let [a, b] = self.strains(whole, |rate| rate.high);
        let figure = |forecast: Forecast| forecast.gated[usize::from(b > a)].unwrap_or_default();
        let (high, here) = (figure(whole).high.unwrap_or(0.0), self.forecast(plan, Scope::TheseInputs, MARGIN));
        let of_tensor = |(tensor, choice): (&Tensor<'_>, &Choice)| {
            let single = Remains { groups: choice.estimate.groups.clone(), ..Remains::default() };
            let cause =
                if matches!(tensor.site.place, Place::Stored(_)) { Cause::Schemes } else { Cause::ComputedValues };
            let own = figure(self.forecaster.of(&[&single], Scope::TheseInputs, 0.0)).estimate.unwrap_or(0.0);
            Obstacle { cause, tensor: Some(tensor.site.name.clone()), share: own / high }
        };
        let mut obstacles = Vec::from_iter(self.tensors.iter().zip(self.chosen(plan)).map(of_tensor));
        let of_tensors: f64 = obstacles.iter().map(|it| it.share).sum();
        let [piled_up, piled_here] = [whole, here].map(|it| if b > a { it.piled_up / high } else { 0.0 });
        let single_here = figure(here).high.unwrap_or(0.0) / high - piled_here;
        // Where even the estimate is over a limit, more faults or inputs would not make the plan pass.
        let is_over = self.strains(plain, |rate| rate.estimate).iter().any(|&strain| strain > 1.0);
        // Many tensors may each add little, so the largest of them is named if they add much together.
        let worst = obstacles.iter().map(|it| it.share).fold(0.0, f64::max);
        obstacles.retain(|it| {
            it.share >= WORTH_NAMING || it.share == worst && (of_tensors >= WORTH_NAMING || is_over && worst > 0.0)
        });
        let others = [
            (Cause::PileUps, piled_up),
            (Cause::FewFaults, single_here - of_tensors),
            (Cause::OtherInputs, 1.0 - piled_up - single_here),
        ];
        let others = others
            .into_iter()
            .filter(|(cause, share)| *share >= WORTH_NAMING && (*cause == Cause::PileUps || !is_over));
        obstacles.extend(others.map(|(cause, share)| Obstacle { cause, tensor: None, share }));
        obstacles.sort_by(|a, b| b.share.total_cmp(&a.share));
        obstacles.truncate(MOST_OBSTACLES);
        obstacles
    }
}
