//! How far each output element may move while all others stay as they are. A fault in a network's last layer is judged
//! by these bounds, since no probe sees that an unlikely class or box has become the answer.

use super::boxes;
use super::conditions::{conditions, margin};
use super::probe::Probe;
use crate::model::Judge;
use crate::model::network::Network;
use crate::outcome::Rule;
use crate::outcome::judge::argmax;

/// Whether the rule of `judge` can be broken by one output element alone, and so has such bounds.
pub fn has_bounds(judge: Judge) -> bool {
    !matches!(judge, Judge::Pixels | Judge::Direction)
}

/// The least and the greatest movement of each of the `golden` outputs on `input`.
pub fn bounds(network: &Network, rule: &Rule, golden: &[f32], input: &[f32]) -> Vec<[f32; 2]> {
    let mut bounds = vec![[f32::NEG_INFINITY, f32::INFINITY]; golden.len()];
    match (rule.task.judge(), network.readout.rows) {
        (Judge::Scores, _) => bounds = of_scores(golden, rule.safe_within).collect(),
        (Judge::Rows, Some(rows)) => {
            let ([row_stride, class_stride], mut buffer) = (rows.strides(), Vec::new());
            for row in rows.counted(input) {
                let own = of_scores(rows.scores(golden, row, &mut buffer), rule.safe_within);
                bounds[row * row_stride..].iter_mut().step_by(class_stride).zip(own).for_each(|(to, own)| *to = own);
            }
        }
        (judge, _) => {
            let all = match judge {
                Judge::Boxes => boxes::of_single_outputs(network, rule, golden),
                _ => conditions(network, rule, golden, input),
            };
            for Probe { weights, bounds: of_sum, .. } in all {
                for (output, weight) in weights.into_iter().filter(|(_, weight)| *weight != 0.0) {
                    let ([a, b], [low, high]) = (of_sum.map(|bound| bound / weight), bounds[output as usize]);
                    bounds[output as usize] = [low.max(a.min(b)), high.min(a.max(b))];
                }
            }
        }
    }
    bounds
}

/// The bounds of each of a classifier's scores. When a rival with the share q among all rivals moves by d, the margin
/// moves by `-ln(1 + q (exp(d) - 1))`.
fn of_scores(scores: &[f32], within: f32) -> impl Iterator<Item = [f32; 2]> {
    let (top, [low, high]) = (argmax(scores), margin(scores, within, |class| class).bounds);
    let odds = move |score: f32| f64::from(score - scores[top]).exp();
    let total = scores.iter().enumerate().filter(|(class, _)| *class != top).map(|(_, &it)| odds(it)).sum::<f64>();
    scores.iter().enumerate().map(move |(class, &score)| {
        let to_move = |by: f32| (f64::from(-by).exp_m1() * total / odds(score)).max(-1.0).ln_1p() as f32;
        if class == top { [low, high] } else { [to_move(high), to_move(low).min(scores[top] - score)] }
    })
}
