//! Where a NaN is sure to spread, whatever the weights are. Once every output is sure to be NaN, a trial's outcome is
//! known.

use std::collections::HashMap;

use super::graph::Graph;
use super::step::{Action, Plan, Source, Step, TempId};
use crate::model::op::{Binary, Op, Unary, Window};
use crate::model::tensor::{TensorId, View};

/// How much of a tensor is sure to be NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Spread {
    None,
    Some,
    All,
}

impl Plan {
    /// Whether a NaN anywhere in `tensor` settles every trial of this plan of masks before it runs: the tensor is a
    /// layer's kernel or bias, and the NaN is sure to become every output.
    pub fn is_flooded_by(&self, graph: &Graph, tensor: TensorId) -> bool {
        let (network, stored) = (&*graph.network, graph.network.tensor(tensor));
        let reads_all = |view: &View| {
            view.tensor == tensor && view.elements() == stored.words.len() && view.positions(stored).is_some()
        };
        let floods = |(position, step): (usize, &Step)| {
            let Action::Run { node, .. } = step.action else { return false };
            matches!(&network.nodes[node].op, Op::Linear(linear) if uses_every_tap(&linear.window))
                && network.nodes[node].views().any(reads_all)
                && floods_outputs(graph, self, position + 1, step.output, Spread::Some)
        };
        self.steps.iter().enumerate().any(floods) && !self.steps.iter().any(|step| must_run(graph, step))
    }
}

/// Whether no trial may be settled by NaN before `step` has run. A mask on an activation or a register can turn NaN into
/// a number, and a range check must see every trial.
pub(super) fn must_run(graph: &Graph, step: &Step) -> bool {
    matches!(step.action, Action::Mask | Action::ArrayFault { .. })
        || step.op(&graph.network).and_then(Op::range_check).is_some()
}

/// Whether all outputs are NaN in every trial that has this `spread` of NaN in `temp` before the step at `position`.
pub(super) fn floods_outputs(graph: &Graph, plan: &Plan, position: usize, temp: TempId, spread: Spread) -> bool {
    let mut spreads = HashMap::from([(Source::Temp(temp), spread)]);
    for step in &plan.steps[position..] {
        let operands: Vec<Spread> =
            step.reads.iter().map(|read| *spreads.get(&read.source).unwrap_or(&Spread::None)).collect();
        if operands.iter().any(|&spread| spread > Spread::None) {
            spreads.insert(Source::Temp(step.output), through(graph, step, &operands));
        }
    }
    spreads.get(&plan.results[0]) == Some(&Spread::All)
}

/// How much of a step's output is sure to be NaN, given its operands. An operation that is not listed may turn NaN into
/// a number.
fn through(graph: &Graph, step: &Step, operands: &[Spread]) -> Spread {
    let (first, most) = (operands[0], operands.iter().copied().fold(Spread::None, Spread::max));
    let (Action::Run { .. }, Some(op)) = (step.action, step.op(&graph.network)) else { return Spread::None };
    match op {
        Op::Linear(linear) if linear.groups == 1 && is_whole(&linear.window) => Spread::All,
        Op::Linear(linear) => moved(first, covers(&linear.window), fills(&linear.window)),
        Op::Pool(pool) => moved(first, covers(&pool.window), fills(&pool.window)),
        Op::Gather { sources, .. } => {
            let mut taken = vec![false; step.reads[0].elements()];
            sources.iter().filter(|&&source| source != Op::FILL).for_each(|&source| taken[source as usize] = true);
            moved(first, !taken.contains(&false), !sources.contains(&Op::FILL))
        }
        Op::Concat { .. } if operands.iter().all(|&spread| spread == Spread::All) => Spread::All,
        Op::Concat { .. } => Spread::Some,
        Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Max) | Op::Product(_) => most,
        Op::Norm(_) | Op::Binary(Binary::PRelu) => first,
        Op::Unary(function) if passes_nan(*function) => first,
        Op::Store(codec) if codec.decode(0, codec.encode(0, f32::NAN)).is_nan() => first,
        _ => Spread::None,
    }
}

fn passes_nan(function: Unary) -> bool {
    use Unary::{Clip, Exp, HardSigmoid, HardSwish, LeakyRelu, Log, Sigmoid, Sqrt, Tanh};
    matches!(
        function,
        Clip { .. } | LeakyRelu { .. } | Sigmoid | Tanh | HardSigmoid { .. } | HardSwish | Exp | Log | Sqrt
    ) || matches!(function, Unary::Erf | Unary::Sin | Unary::Cos | Unary::Atan | Unary::Floor | Unary::Round)
}

/// The spread of NaN after an operation. It `covers` if it reads every input element, and `fills` if every output
/// element reads some input.
fn moved(spread: Spread, covers: bool, fills: bool) -> Spread {
    match spread {
        Spread::All if fills => Spread::All,
        Spread::All | Spread::Some if covers => Spread::Some,
        _ => Spread::None,
    }
}

/// The input positions along `axis` that output position `at` reads.
fn taps(window: &Window, axis: usize, at: usize) -> impl Iterator<Item = usize> {
    let position =
        move |tap: usize| (at * window.stride[axis] + tap * window.dilation[axis]).checked_sub(window.pad[axis]);
    (0..window.size[axis]).filter_map(position).filter(move |&position| position < window.input[axis])
}

fn covers(window: &Window) -> bool {
    (0..2).all(|axis| {
        let mut read = vec![false; window.input[axis]];
        (0..window.output[axis]).flat_map(|at| taps(window, axis, at)).for_each(|position| read[position] = true);
        !read.contains(&false)
    })
}

fn fills(window: &Window) -> bool {
    (0..2).all(|axis| (0..window.output[axis]).all(|at| taps(window, axis, at).next().is_some()))
}

/// Whether some output reads an input, and no padding, at every tap.
fn uses_every_tap(window: &Window) -> bool {
    (0..2).all(|axis| (0..window.output[axis]).any(|at| taps(window, axis, at).count() == window.size[axis]))
}

/// Whether every output reads the whole plane.
fn is_whole(window: &Window) -> bool {
    (0..2).all(|axis| (0..window.output[axis]).all(|at| taps(window, axis, at).count() == window.input[axis]))
}
