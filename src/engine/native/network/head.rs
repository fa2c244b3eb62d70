//! Judges a language model's trials without running its head, which in a small model is half of the work.
//!
//! A change d of the head's input moves a token's score by at most |d| times the length of that token's row of the
//! kernel. So only the few tokens that are near the top can overtake it, and only their scores are computed. Where that
//! bound leaves a doubt, the head runs on that step alone. The verdict is always that of the whole head.

use std::array::from_fn;
use std::sync::OnceLock;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8};
use rayon::prelude::*;

use super::batch::Batch;
use super::layer::run_on_columns;
use super::stored::Values;
use super::tensor::{LANES, Octet, flushed, lane_of};
use crate::engine::executor::Answers;
use crate::engine::native::level::level;
use crate::model::network::Network;
use crate::model::op::{Linear, Op};
use crate::model::tensor::View;
use crate::outcome::judge::argmax;
use crate::outcome::rows::TextVerdict;
use crate::outcome::{Prediction, Tally};
use crate::plan::{Action, Plan, Source, StoredState};

/// The most tokens of one step whose scores are computed one by one.
const RIVALS: usize = 32;
/// No partial sum of a score can overflow while the bound on it is below this.
const SURELY_FINITE: f64 = 1e37;

pub struct Head {
    node: usize,
    linear: Linear,
    kernel: View,
    /// The length of each token's row of the kernel, and the largest of those.
    lengths: Vec<f64>,
    longest: f64,
    /// For each input and step, the tokens with the highest golden scores, the top one first.
    rankings: Vec<OnceLock<Vec<Ranking>>>,
}

type Ranking = Vec<(usize, f32)>;

/// What the bound leaves open of one step.
#[derive(Clone, Copy, PartialEq)]
enum Doubt {
    /// The step's input equals golden, or all that the verdict needs is known.
    None,
    /// The top token stays and all scores are finite. They may all equal golden.
    Difference,
    TopToken,
    Overflow,
}

impl Head {
    /// `plan` without its last step, if that runs the intact head or expands the one token that a fault in the head
    /// has changed. The result of the shorter plan is what that step would read.
    pub fn cut_from(network: &Network, plan: &Plan) -> Option<Plan> {
        let (head, (last, others)) = (network.head()?, plan.steps.split_last()?);
        let result = match last.action {
            Action::Run { node, stored: StoredState::Intact } if node == head => last.reads[0].source,
            Action::Expand { .. } if others.last()?.action == (Action::Inject { node: head }) => last.reads[1].source,
            _ => return None,
        };
        Some(Plan { steps: others.to_vec(), results: vec![result], ..plan.clone() })
    }

    pub fn new(network: &Network, inputs: usize) -> Self {
        let node = network.head().expect("the network is a language model");
        let (&Op::Linear(linear), Some(kernel)) = (&network.nodes[node].op, network.nodes[node].views().next()) else {
            unreachable!("a head is a layer")
        };
        let tensor = network.tensor(kernel.tensor);
        let row =
            |token: usize| (0..linear.inputs).map(move |at| tensor.value(kernel.index(token * linear.inputs + at)));
        let lengths: Vec<f64> = (0..linear.outputs).into_par_iter().map(|token| length(row(token))).collect();
        let longest = lengths.iter().copied().fold(0.0, f64::max);
        Self { node, linear, kernel: kernel.clone(), lengths, longest, rankings: vec![OnceLock::new(); inputs] }
    }

    /// The tally of each trial of a lane group that has run a plan from [`Self::cut_from`].
    pub fn judge(&self, batch: &Batch<'_>, lane_group: usize, answers: &Answers) -> Vec<Tally> {
        let (plan, own) = (batch.setting.plan, &batch.lane_groups[lane_group]);
        let (result, value) = (batch.computed(plan.results[0], lane_group), plan.value_of(plan.results[0]));
        let is_one_token = matches!(plan.results[0], Source::Temp(temp) if plan.temp(temp).one_channel);
        let (mut verdicts, mut open) = (vec![TextVerdict::default(); own.count], Vec::new());
        for (lane, verdict) in verdicts.iter_mut().enumerate() {
            let scores = golden_scores(answers, own.trials[lane].input);
            let rankings = self.rankings[own.trials[lane].input as usize].get_or_init(|| self.rank(scores));
            if is_one_token {
                let token = batch.channel(lane_group, lane);
                let steps = lane_of(result, lane).zip(&scores[token * rankings.len()..]).zip(rankings);
                steps.for_each(|((score, &was), ranking)| with_one_score(verdict, ranking, token, [was, score]));
                continue;
            }
            let (golden, golden_lane) = batch.golden(value, lane_group, lane);
            let mut doubts = Vec::new();
            for (step, ranking) in rankings.iter().enumerate() {
                let at_step =
                    |from: &[Octet], lane| Vec::from_iter(lane_of(&from[step..], lane).step_by(rankings.len()));
                let (was, is) = (at_step(golden, golden_lane), at_step(result, lane));
                doubts.push((self.bound(&answers.graph.network, [&was, &is], ranking, verdict), step, is));
            }
            doubts.retain(|(doubt, ..)| match doubt {
                Doubt::None => false,
                Doubt::Difference => !verdict.differs,
                Doubt::TopToken => !verdict.top_changed,
                Doubt::Overflow => !(verdict.top_changed && verdict.not_finite),
            });
            open.extend(doubts.into_iter().map(|(_, step, input)| (lane, step, input)));
        }
        let inputs = Vec::from_iter(open.iter().map(|(.., input)| &input[..]));
        for (&(lane, step, _), faulty) in open.iter().zip(self.all_scores(batch, &inputs)) {
            let (golden, steps) = (golden_scores(answers, own.trials[lane].input), result.len() / self.linear.inputs);
            verdicts[lane].add_step(&Vec::from_iter(golden[step..].iter().copied().step_by(steps)), &faulty);
        }
        verdicts.iter().map(TextVerdict::tally).collect()
    }

    /// The ranking of each step of an input with these golden `scores`.
    fn rank(&self, scores: &[f32]) -> Vec<Ranking> {
        let steps = scores.len() / self.linear.outputs;
        let mut rankings = vec![Ranking::new(); steps];
        for (token, scores) in scores.chunks(steps).enumerate() {
            for (ranking, &score) in rankings.iter_mut().zip(scores) {
                if ranking.get(RIVALS).is_none_or(|&(_, lowest)| score > lowest) {
                    ranking.insert(ranking.partition_point(|&(_, higher)| higher >= score), (token, score));
                    ranking.truncate(RIVALS + 1);
                }
            }
        }
        rankings
    }

    /// Adds to `verdict` what follows from the head's `golden` and `faulty` input at one step, and from the scores of
    /// the tokens in its `ranking`.
    fn bound(
        &self,
        network: &Network,
        [golden, faulty]: [&[f32]; 2],
        ranking: &Ranking,
        verdict: &mut TextVerdict,
    ) -> Doubt {
        let (top, top_score) = ranking[0];
        if golden == faulty {
            return Doubt::None;
        }
        if faulty.iter().any(|x| x.is_nan()) {
            // Every score is NaN, and the first of them counts as the top one.
            *verdict = TextVerdict { differs: true, not_finite: true, top_changed: verdict.top_changed || top != 0 };
            return Doubt::None;
        }
        let size = length(golden.iter().copied()) + length(faulty.iter().copied());
        if !size.is_finite() || size * self.longest >= SURELY_FINITE {
            return Doubt::Overflow;
        }
        if verdict.top_changed {
            return Doubt::None;
        }
        // Rounding moves a sum of n products by less than n epsilons times the lengths of its two vectors.
        let rounding = size * (self.linear.inputs + 1) as f64 * f64::from(f32::EPSILON);
        let change = length(golden.iter().zip(faulty).map(|(was, is)| is - was)) + rounding;
        let can_win =
            |score: f32, row: f64| f64::from(top_score) - f64::from(score) <= change * (self.lengths[top] + row);
        let rivals = ranking
            .iter()
            .take(RIVALS)
            .filter(|&&(token, score)| !verdict.differs || can_win(score, self.lengths[token]));
        let (rivals, mut score_of_top) = (Vec::from_iter(rivals.copied()), None);
        for rivals in rivals.chunks(LANES).take_while(|_| rivals.len() > 1 || ranking.len() == 1) {
            let scores = self.scores(network, from_fn(|lane| rivals[lane.min(rivals.len() - 1)].0), faulty);
            let to_beat = *score_of_top.get_or_insert(scores[0]);
            for (&(token, was), score) in rivals.iter().zip(scores) {
                verdict.differs |= score != was;
                verdict.top_changed |= beats((token, score), (top, to_beat));
            }
            if verdict.top_changed {
                return Doubt::None;
            }
        }
        let others_can_win = ranking.get(RIVALS).is_some_and(|&(_, score)| can_win(score, self.longest));
        if others_can_win { Doubt::TopToken } else { Doubt::Difference }
    }

    /// The scores of `tokens`, summed in the order of the layers' kernels.
    fn scores(&self, network: &Network, tokens: [usize; LANES], input: &[f32]) -> [f32; LANES] {
        let tensor = network.tensor(self.kernel.tensor);
        let column = |at: usize| tokens.map(|token| flushed(tensor.value(self.kernel.index(token * input.len() + at))));
        let weights = Vec::from_iter((0..input.len()).map(column));
        dispatch!(level(), simd => {
            let mut sums = f32x8::splat(simd, 0.0);
            for (&x, &weights) in input.iter().zip(&weights) {
                sums = f32x8::splat(simd, x).mul_add(f32x8::load_array(simd, weights), sums);
            }
            sums.into()
        })
    }

    /// The scores of all tokens for each of `inputs`.
    fn all_scores(&self, batch: &Batch<'_>, inputs: &[&[f32]]) -> impl Iterator<Item = Vec<f32>> + use<> {
        let (count, tokens) = (inputs.len(), self.linear.outputs);
        let side_by_side = inputs.chunks(LANES).flat_map(|some| {
            (0..self.linear.inputs).map(move |at| Octet(from_fn(|lane| some.get(lane).map_or(0.0, |input| input[at]))))
        });
        let run = || {
            let kernel = batch.setting.stored.get(&batch.setting.graph.network, (self.node, 1), None);
            run_on_columns(
                &self.linear,
                [&kernel, &Values::default()],
                &Vec::from_iter(side_by_side),
                count,
                batch.threads,
            )
        };
        let scores = if count > 0 { run() } else { Vec::new() };
        (0..count).map(move |at| lane_of(&scores[at / LANES * tokens..][..tokens], at % LANES).collect())
    }
}

fn golden_scores(answers: &Answers, input: u32) -> &[f32] {
    let Prediction::Outputs(scores) = &answers.predictions[input as usize] else {
        unreachable!("a language model gives scores")
    };
    scores
}

fn length(vector: impl Iterator<Item = f32>) -> f64 {
    vector.map(|x| f64::from(x) * f64::from(x)).sum::<f64>().sqrt()
}

/// Whether the first token is chosen over the second, given the score of each.
fn beats(first: (usize, f32), second: (usize, f32)) -> bool {
    first.0 != second.0
        && if first.0 < second.0 { argmax(&[first.1, second.1]) == 0 } else { argmax(&[second.1, first.1]) == 1 }
}

/// Adds to `verdict` a step at which only the score of `token` has changed, from `was` to `is`.
fn with_one_score(verdict: &mut TextVerdict, ranking: &Ranking, token: usize, [was, is]: [f32; 2]) {
    verdict.differs |= is != was;
    verdict.not_finite |= !is.is_finite();
    verdict.top_changed |= match ranking[..] {
        [(top, _), second, ..] if top == token => beats(second, (token, is)),
        [top, ..] => beats((token, is), top),
        [] => false,
    };
}
