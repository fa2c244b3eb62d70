//! The screen's limits from a backward pass. To first order, a change with the norm n in a channel moves a probe by at
//! most n times the norm of that channel's gradient, which is the channel's *gain*.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::answers::Answers;
use crate::error::Result;
use crate::fault::Place;
use crate::gradient::probes::{self, Probe};
use crate::gradient::{BackwardPass, Evaluate, Wanted};
use crate::model::Judge;
use crate::model::network::{Network, ValueId};
use crate::model::op::{Binary, Op, Unary};
use crate::model::tensor::{Role, TensorId};
use crate::outcome::Prediction;
use crate::outcome::slack::Slack;
use crate::plan::{Injection, Plan, Read, Source, Step};

/// A trial is screened only if its change would stay within the slack at this many times the gain.
const CAUTION: f32 = 1.5;
/// A change can wake units that are off, which the gradient does not see. So each channel's squared gain is raised by
/// these shares of the mean over its tensor's channels: on the same input, and on all inputs.
const SHARES_OF_MEAN: [f32; 2] = [0.5, 0.1];
/// A change is never screened if its norm is above this share of that of its tensor, since it is then far from linear.
const LARGEST_CHANGE: f32 = 0.2;

/// The tightest rows get a probe each, and all others share the last, in which their gradients may partly cancel.
const PROBES_OF_ROWS: usize = 4;

/// For each channel and then each input, the sum of squared changes below which the screen stops a trial.
pub type Limits = HashMap<Place, Vec<f32>>;

/// What the backward pass must give for one place.
struct Request {
    place: Place,
    channels: usize,
    /// The squared gain of each channel, and the squared norm, of each tensor whose change the screen measures.
    gains: Vec<Wanted>,
    norms: Vec<Wanted>,
}

/// The limits of all the stored tensors, or of all the activations, as `like` is one or the other. A place that the
/// gradient cannot serve is left out.
pub fn limits(answers: &Answers, like: Place, evaluate: Evaluate<'_>) -> Result<Limits> {
    let (network, inputs) = (&*answers.graph.network, answers.predictions.len());
    let requests = Vec::from_iter(places(network, like).into_iter().filter_map(|place| Request::new(answers, place)));
    let probes: Option<Vec<Vec<Probe>>> = (0..inputs).map(|input| probes_of(answers, input)).collect();
    let Some(probes) = probes.filter(|_| !requests.is_empty()) else { return Ok(Limits::new()) };
    let wanted = requests.iter().flat_map(|it| it.gains.iter().chain(&it.norms).cloned());
    let wanted = Vec::from_iter(BTreeSet::from_iter(wanted));
    let each = probes[0].len();
    let rows = probes.iter().enumerate().flat_map(|(input, own)| own.iter().map(move |probe| (input, probe)));
    let rows = Vec::from_iter(rows.map(|(input, probe)| (answers.dataset.input(input), &probe.weights[..])));

    // For each wanted tensor and each input, the mean of its sums of squares over the input's probes.
    let mut found: HashMap<&Wanted, Vec<Vec<f32>>> = HashMap::new();
    BackwardPass::new(&answers.graph, &wanted)?.fetch(&wanted, &rows, evaluate, |at, row, squares| {
        let means = &mut found.entry(&wanted[at]).or_insert_with(|| vec![vec![0.0; squares.len()]; inputs])[row / each];
        means.iter_mut().zip(squares).for_each(|(mean, squares)| *mean += squares / each as f32);
    })?;
    let of_request = |request: &Request| {
        let sum = |all: &[Wanted], input: usize, at: usize| all.iter().map(|it| Some(found.get(it)?[input][at])).sum();
        let of_input = |input: usize| {
            let squared_gains =
                (0..request.channels).map(|at| sum(&request.gains, input, at)).collect::<Option<_>>()?;
            let (slack, squared_norm): (f32, Option<f32>) = (probes[input][0].slack(), sum(&request.norms, input, 0));
            Some(Sensitivity { slack, squared_gains, squared_norm: squared_norm? })
        };
        Some((request.place, limits_of(&(0..inputs).map(of_input).collect::<Option<Vec<_>>>()?)))
    };
    Ok(requests.iter().filter_map(of_request).collect())
}

/// What the backward pass has found for one place on one input.
struct Sensitivity {
    slack: f32,
    squared_gains: Vec<f32>,
    squared_norm: f32,
}

/// The limit of each channel on each of `inputs`. An input on which the gradient vanishes gets limits of zero.
fn limits_of(inputs: &[Sensitivity]) -> Vec<f32> {
    let mean = |values: &[f32]| values.iter().sum::<f32>() / values.len() as f32;
    let means = Vec::from_iter(inputs.iter().map(|input| mean(&input.squared_gains)));
    let of_all = SHARES_OF_MEAN[1] * mean(&means);
    let limit = |channel: usize, (input, &own_mean): (&Sensitivity, &f32)| {
        let squared_gain = input.squared_gains[channel] + SHARES_OF_MEAN[0] * own_mean + of_all;
        let limit = ((input.slack / CAUTION).powi(2) / squared_gain).min(LARGEST_CHANGE.powi(2) * input.squared_norm);
        if own_mean.is_normal() { limit } else { 0.0 }
    };
    let channels = 0..inputs[0].squared_gains.len();
    channels.flat_map(|channel| inputs.iter().zip(&means).map(move |input| limit(channel, input))).collect()
}

fn places(network: &Network, like: Place) -> Vec<Place> {
    let tensors = (0..network.tensors.len()).map(TensorId).filter(|&id| network.tensor(id).role != Role::Constant);
    let values = (0..network.values.len()).map(ValueId);
    let values = values.filter(|&id| network.value(id).layer_output || network.value(id).is_input);
    if let Place::Stored(_) = like { tensors.map(Place::Stored).collect() } else { values.map(Place::Value).collect() }
}

/// The probes of `input`, all with the same slack. The mean of their squared gains is about the sum of those of all the
/// rule's conditions, each in units of that slack. It is `None` for a task whose rule a few probes cannot follow.
fn probes_of(answers: &Answers, input: usize) -> Option<Vec<Probe>> {
    let (network, rule, values) = (&*answers.graph.network, &answers.rule, answers.dataset.input(input));
    let Prediction::Outputs(golden) = &answers.predictions[input] else { return None };
    let count = match rule.task.judge() {
        Judge::Scores => 1,
        Judge::Rows => PROBES_OF_ROWS,
        _ => return None,
    };
    let mut conditions = probes::conditions(network, rule, golden, values);
    conditions.sort_by(Probe::by_slack);
    let (least, slack) = (conditions.first()?.slack(), Slack::new(network, rule, golden, values).amount);
    let probe = |position: usize| {
        let members = conditions.iter().skip(position).take(if position + 1 < count { 1 } else { usize::MAX });
        let mut probe = probes::pooled(members, 0);
        let factor = (count as f32).sqrt() * least / probe.slack();
        probe.weights.iter_mut().for_each(|(_, weight)| *weight *= factor);
        Probe { bounds: [-slack, slack], ..probe }
    };
    Some((0..count).map(probe).collect())
}

impl Request {
    /// It is `None` if a fault in `place` can change several channels at once, or meets a step that jumps.
    fn new(answers: &Answers, place: Place) -> Option<Self> {
        let network = &*answers.graph.network;
        let (plan, later) = Plan::of_first_change(&answers.graph, &Injection::find(network, place)?);
        let squares = |wanted, runs| Wanted { squares_in: Some(runs), ..wanted };
        let gains = Vec::from_iter(Wanted::exits(&plan).into_iter().map(|exit| squares(exit, plan.channels)));
        let norms = gains.iter().map(|exit| squares(Wanted::golden(exit.value), 1)).collect();
        let is_smooth = !any_jumps(network, &later);
        is_smooth.then_some(Self { place, channels: plan.channels, gains, norms })
    }
}

/// Whether any of `steps` can jump on a change that is as small as one likes, which no gradient shows.
fn any_jumps(network: &Network, steps: &[Step]) -> bool {
    // The temporaries that a small change leaves as they are: tests for NaN, and what follows from those alone.
    let mut steady = HashSet::new();
    steps.iter().any(|step| {
        let is_changed = |read: &Read| matches!(read.source, Source::Temp(temp) if !steady.contains(&temp));
        let tests_for_nan =
            step.op(network) == Some(&Op::Binary(Binary::Equal)) && step.reads[0].source == step.reads[1].source;
        if tests_for_nan || !step.reads.iter().any(is_changed) {
            steady.insert(step.output);
            return false;
        }
        match step.op(network) {
            Some(Op::Unary(function)) => matches!(function, Unary::Floor | Unary::Round | Unary::Quantise { .. }),
            Some(Op::Binary(function)) => {
                matches!(
                    function,
                    Binary::Equal | Binary::Less | Binary::Quotient | Binary::Remainder | Binary::Fixed(_)
                )
            }
            Some(Op::Store(_) | Op::Requantise(_) | Op::Lookup(_)) => true,
            Some(Op::Pick(_)) => is_changed(&step.reads[1]),
            _ => false,
        }
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::engine::samples::networks::Maker;
    use crate::outcome::Task;
    use crate::plan::Graph;

    /// Whether a fault in the first layer meets a jump, if the second layer's outputs are kept only where they equal
    /// themselves, as PyTorch's attention is exported, or only where they equal `constant`.
    fn jumps_with(constant: Option<f32>) -> bool {
        let mut maker = Maker::new(0, &[1, 4]);
        let first = maker.dense(maker.builder.input(), 5).unwrap();
        let (x, builder) = (maker.dense(first, 3).unwrap(), &mut maker.builder);
        let same = match constant {
            Some(constant) => builder.with_scalar(Binary::Equal, x, constant),
            None => builder.binary(Binary::Equal, x, x),
        };
        let differs = builder.with_scalar(Binary::Equal, same.unwrap(), 0.0).unwrap();
        let is_kept = builder.with_scalar(Binary::Equal, differs, 0.0).unwrap();
        let scores = builder.binary(Binary::Keep, x, is_kept).unwrap();
        let graph = Graph::new(Arc::clone(&maker.finish(&[scores], 1, Task::Classification).network));
        let injection = Injection::find(&graph.network, Place::Stored(TensorId(0))).unwrap();
        any_jumps(&graph.network, &Plan::of_first_change(&graph, &injection).1)
    }

    #[test]
    fn a_test_for_nan_is_no_jump_and_another_comparison_is() {
        assert_eq!([None, Some(0.5)].map(jumps_with), [false, true]);
    }
}
