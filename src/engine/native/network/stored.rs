//! The stored operands of each node, decoded and laid out for the kernels, and a copy's changes to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::OnceLock;

use rayon::prelude::*;

use super::matrix::{CHANNELS, tiled, tiled_length};
use super::tensor::flushed;
use crate::engine::executor::Flips;
use crate::model::network::{Network, Node, Operand};
use crate::model::op::{Linear, Op};
use crate::model::order::Positions;
use crate::model::tensor::View;
use crate::plan::channels::is_depthwise;

/// An entry for each node and operand. The entries of computed operands are empty.
pub struct StoredOperands(Vec<Vec<StoredOperand>>);

#[derive(Default)]
struct StoredOperand {
    /// `None` where there was no room to keep the values, which are then decoded for each use.
    decoded: Option<Vec<f32>>,
    /// Holds `None` for a view that holds an element twice.
    positions: OnceLock<Option<Positions>>,
}

impl StoredOperands {
    /// Keeps as many operands decoded as fit in `room` bytes.
    pub fn new(network: &Network, room: usize) -> Self {
        let entries = |(node, is_kept): (&Node, bool)| {
            let entry = |(position, operand): (usize, &Operand)| match operand {
                Operand::Stored(view) if is_kept => {
                    let decoded = Some(decode(network, view, tiled_layer(node, position)));
                    StoredOperand { decoded, ..StoredOperand::default() }
                }
                _ => StoredOperand::default(),
            };
            node.operands.iter().enumerate().map(entry).collect()
        };
        Self(network.nodes.par_iter().zip(network.worth_keeping_decoded(room)).map(entries).collect())
    }

    /// An operand as `input` meets it in the copy that has `flips`, or intact.
    pub fn get(
        &self,
        network: &Network,
        (node, operand): (usize, usize),
        flips: Option<(&Flips<'_>, usize)>,
    ) -> Cow<'_, [f32]> {
        let (stored, node) = (&self.0[node][operand], &network.nodes[node]);
        let Operand::Stored(view) = &node.operands[operand] else { return Cow::Borrowed(&[]) };
        let layer = tiled_layer(node, operand);
        let mut values = match &stored.decoded {
            Some(values) => Cow::Borrowed(&values[..]),
            None => Cow::Owned(decode(network, view, layer)),
        };
        let Some((flips, input)) = flips else { return values };
        stored.each_position(network, view, &flips.changes(view.tensor, input), |position, value| match layer {
            Some(linear) => values.to_mut()[tiled(linear, position)] = flushed(value),
            None => values.to_mut()[position] = value,
        });
        values
    }
}

impl StoredOperand {
    /// Hands `change` each position in `view` that one of the `changes` to its tensor lies in.
    fn each_position(
        &self,
        network: &Network,
        view: &View,
        changes: &[(u32, f32)],
        mut change: impl FnMut(usize, f32),
    ) {
        if changes.is_empty() {
            return;
        }
        match self.positions.get_or_init(|| view.positions(network.tensor(view.tensor))) {
            Some(positions) => {
                let held = changes.iter().filter_map(|&(index, value)| Some((positions.of(index)?, value)));
                held.for_each(|(position, value)| change(position as usize, value));
            }
            None => {
                let (changes, mut position): (HashMap<u32, f32>, _) = (changes.iter().copied().collect(), 0);
                view.for_each_index(|index| {
                    if let Some(&value) = changes.get(&(index as u32)) {
                        change(position, value);
                    }
                    position += 1;
                });
            }
        }
    }
}

/// The values of `view`, in tiles if it is the kernel of a `layer`.
fn decode(network: &Network, view: &View, layer: Option<&Linear>) -> Vec<f32> {
    let tensor = network.tensor(view.tensor);
    let Some(linear) = layer else { return view.values(tensor) };
    let (mut values, depth) = (vec![0.0; tiled_length(linear)], linear.depth());
    let (mut position, mut row_end, mut to) = (0, 0, 0);
    view.for_each_index(|index| {
        if position == row_end {
            (row_end, to) = (position + depth, tiled(linear, position));
        }
        values[to] = flushed(tensor.value(index));
        (position, to) = (position + 1, to + CHANNELS);
    });
    values
}

/// The layer whose kernel this operand is, if the matrix kernel runs it.
fn tiled_layer(node: &Node, operand: usize) -> Option<&Linear> {
    match &node.op {
        Op::Linear(linear) if operand == 1 && !is_depthwise(linear) => Some(linear),
        _ => None,
    }
}
