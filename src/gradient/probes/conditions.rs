//! The conditions of each task's rule, as probes.

use super::boxes;
use super::probe::{Probe, logit};
use crate::model::Judge;
use crate::model::network::Network;
use crate::model::readout::Allowance;
use crate::number::largest_magnitude;
use crate::outcome::Rule;
use crate::outcome::judge::argmax;
use crate::outcome::rows::ANY_CONFIDENCE;

/// A class whose share among the rivals of the top class is below this is left out of the margin's probe.
const NEGLIGIBLE_SHARE: f32 = 1e-6;
/// The tokens after the top one that are watched at each step of a text.
const RIVALS: usize = 2;

/// A probe for each condition of a rule that is broken as soon as any one of them is. Other rules have none.
pub fn conditions(network: &Network, rule: &Rule, golden: &[f32], input: &[f32]) -> Vec<Probe> {
    let within = rule.safe_within;
    match rule.task.judge() {
        Judge::Scores => vec![margin(golden, within, |class| class)],
        Judge::Rows => {
            let (rows, mut buffer) = (network.readout.rows.expect("the task was checked"), Vec::new());
            let [row_stride, class_stride] = rows.strides();
            let of_row = |row: usize| {
                let (scores, position) =
                    (rows.scores(golden, row, &mut buffer), |class| row * row_stride + class * class_stride);
                if within == ANY_CONFIDENCE {
                    leads(scores, RIVALS, position)
                } else {
                    vec![margin(scores, within, position)]
                }
            };
            rows.counted(input).flat_map(of_row).collect()
        }
        Judge::Values => {
            let (largest, allowances) = (largest_magnitude(golden), Allowance::each(&network.readout.allowances));
            let limits = golden.iter().zip(allowances).map(|(&value, it)| it.limit(value, largest, within));
            (0..).zip(limits).map(|(output, limit)| Probe::new(vec![(output, 1.0)], [-limit, limit])).collect()
        }
        Judge::Boxes => boxes::probes(network, rule, golden),
        Judge::Pixels | Judge::Direction => Vec::new(),
    }
}

/// The probe of a classifier's margin: the top score less the log-sum-exp of the others. The top class's confidence is
/// the sigmoid of the margin. `position` gives a class's place in the outputs.
pub(super) fn margin(scores: &[f32], within: f32, position: impl Fn(usize) -> usize) -> Probe {
    let top = argmax(scores);
    let rivals = || scores.iter().enumerate().filter(move |&(class, _)| class != top);
    let second = rivals().map(|(_, &score)| score).fold(f32::MIN, f32::max);
    let total: f32 = rivals().map(|(_, score)| (score - second).exp()).sum();
    let shares = rivals().map(|(class, score)| (class, -(score - second).exp() / total));
    let weights = shares.filter(|(_, weight)| *weight < -NEGLIGIBLE_SHARE).chain([(top, 1.0)]);

    let (gap, within) = (scores[top] - second, f64::from(within));
    let margin = f64::from(gap - total.ln());
    let [low, high] =
        [1.0 - within, 1.0 + within].map(|factor| (logit(factor / (1.0 + (-margin).exp())) - margin) as f32);
    Probe::new(weights.map(|(class, weight)| (position(class) as u32, weight)).collect(), [low.max(-gap), high])
}

/// The lead of the top score over each of the `count` next ones. `position` gives a class's place in the outputs.
pub(super) fn leads(scores: &[f32], count: usize, position: impl Fn(usize) -> usize) -> Vec<Probe> {
    let top = argmax(scores);
    let mut rivals = Vec::from_iter((0..scores.len()).filter(|&class| class != top));
    if count < rivals.len() {
        rivals.select_nth_unstable_by(count, |&a, &b| scores[b].total_cmp(&scores[a]).then(a.cmp(&b)));
    }
    let lead = |rival: usize| {
        let weights = vec![(position(top) as u32, 1.0), (position(rival) as u32, -1.0)];
        Probe::new(weights, [scores[rival] - scores[top], f32::INFINITY])
    };
    rivals.into_iter().take(count).map(lead).collect()
}
