//! The stored operands of each node, decoded and laid out for the kernels, and a copy's changes to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::matrix::{tiled, tiled_length};
use super::tensor::flushed;
use crate::engine::planned::Flips;
use crate::model::network::{Network, Node, Operand};
use crate::model::op::{Linear, Op};
use crate::model::tensor::View;
use crate::plan::channels::is_depthwise;
use crate::plan::invert;

/// For each node and operand. Those of computed operands are empty.
pub struct StoredOperands(Vec<Vec<Array>>);

#[derive(Default)]
struct Array {
    values: Vec<f32>,
    /// For a reordered view that holds no element twice, each stored element's position in it.
    positions: OnceLock<Option<Vec<u32>>>,
}

impl StoredOperands {
    pub fn new(network: &Network) -> Self {
        let array = |node: &Node, operand: usize| {
            let Operand::Stored(view) = &node.operands[operand] else { return Array::default() };
            let mut values = view.arrange(network.tensor(view.tensor).values());
            if let Some(linear) = tiled_layer(node, operand) {
                let rows = std::mem::replace(&mut values, vec![0.0; tiled_length(linear)]);
                for (output, row) in rows.chunks(linear.depth()).enumerate() {
                    let (first, step) = (tiled(linear, output * row.len()), tiled(linear, 1).max(1));
                    values[first..].iter_mut().step_by(step).zip(row).for_each(|(to, &weight)| *to = flushed(weight));
                }
            }
            Array { values, positions: OnceLock::new() }
        };
        Self(
            network
                .nodes
                .par_iter()
                .map(|node| (0..node.operands.len()).map(|operand| array(node, operand)).collect())
                .collect(),
        )
    }

    /// An operand as `input` meets it in the copy that has `flips`, or intact.
    pub fn get(
        &self,
        network: &Network,
        (node, operand): (usize, usize),
        flips: Option<(&Flips<'_>, usize)>,
    ) -> Cow<'_, [f32]> {
        let (array, node) = (&self.0[node][operand], &network.nodes[node]);
        let mut values = Cow::Borrowed(&array.values[..]);
        let (Some((flips, input)), Operand::Stored(view)) = (flips, &node.operands[operand]) else { return values };
        let layer = tiled_layer(node, operand);
        array.each_position(network, view, &flips.changes(view.tensor, input), |position, value| match layer {
            Some(linear) => values.to_mut()[tiled(linear, position)] = flushed(value),
            None => values.to_mut()[position] = value,
        });
        values
    }
}

impl Array {
    /// Hands `change` each position in `view` that one of the `changes` to its tensor lies in.
    fn each_position(
        &self,
        network: &Network,
        view: &View,
        changes: &[(u32, f32)],
        mut change: impl FnMut(usize, f32),
    ) {
        let Some(order) = view.order.as_ref().filter(|_| !changes.is_empty()) else {
            return changes.iter().for_each(|&(index, value)| change(index as usize, value));
        };
        match self.positions.get_or_init(|| invert(order, network.tensor(view.tensor).words.len())) {
            Some(positions) => {
                let held = changes.iter().map(|&(index, value)| (positions[index as usize], value));
                held.filter(|&(position, _)| position != Op::FILL)
                    .for_each(|(position, value)| change(position as usize, value));
            }
            None => {
                let changes: HashMap<u32, f32> = changes.iter().copied().collect();
                let changed =
                    order.iter().enumerate().filter_map(|(position, index)| Some((position, *changes.get(index)?)));
                changed.for_each(|(position, value)| change(position, value));
            }
        }
    }
}

/// The layer whose kernel this operand is, if the matrix kernel runs it.
fn tiled_layer(node: &Node, operand: usize) -> Option<&Linear> {
    match &node.op {
        Op::Linear(linear) if operand == 1 && !is_depthwise(linear) => Some(linear),
        _ => None,
    }
}
