//! The stored operands of each node, decoded and laid out for the kernels, and a copy's changes to them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::{Deref, DerefMut};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::matrix::{tile_width, tiled, tiled_length};
use super::narrow_bytes::NarrowBytes;
use super::tensor::{Row, STRIP, flushed, zeroed};
use super::wide::{ByteWeights, Weights, is_wide};
use crate::engine::executor::Flips;
use crate::model::network::{Network, Node, Operand};
use crate::model::op::{Linear, Op};
use crate::model::order::Positions;
use crate::model::tensor::View;
use crate::plan::Graph;
use crate::plan::channels::is_depthwise;

/// An entry for each node and operand. The entries of computed operands are empty.
#[derive(Default)]
pub struct StoredOperands(Vec<Vec<StoredOperand>>);

#[derive(Default)]
struct StoredOperand {
    /// `None` where there was no room to keep the values, which are then decoded for each use.
    decoded: Option<Floats>,
    bytes: Option<Bytes>,
    /// Holds `None` for a view that holds an element twice.
    positions: OnceLock<Option<Positions>>,
}

/// The weights of a layer on integers, in the form that the processor's dot products take.
enum Bytes {
    Narrow(NarrowBytes),
    Wide(ByteWeights),
}

impl Bytes {
    /// The byte form of a layer's decoded weights, for inputs that are whole numbers within `range`.
    fn new(linear: &Linear, floats: &Floats, range: [i64; 2]) -> Option<Self> {
        let wide = || is_wide(linear).then(|| ByteWeights::new(&floats.rows, linear.depth(), range))?.map(Self::Wide);
        NarrowBytes::new(linear, |position| floats[tiled(linear, position)], range).map(Self::Narrow).or_else(wide)
    }
}

/// Numbers that start at a cache line.
#[derive(Clone, Default)]
struct Floats {
    rows: Vec<Row>,
    length: usize,
    /// Whether all numbers are finite. It is worked out only for the weights of a layer.
    are_finite: bool,
}

/// The values of a stored operand, as one copy of the model has them.
#[derive(Default)]
pub struct Values<'a> {
    floats: Cow<'a, Floats>,
    bytes: Option<&'a Bytes>,
}

impl Floats {
    fn zeros(length: usize) -> Self {
        Self { rows: zeroed(length.div_ceil(STRIP)), length, are_finite: false }
    }
}

impl Deref for Floats {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(&self.rows)[..self.length]
    }
}

impl DerefMut for Floats {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(&mut self.rows)[..self.length]
    }
}

impl Deref for Values<'_> {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.floats
    }
}

impl Values<'_> {
    /// The values as the weights of a wide layer, in their fastest form.
    pub fn of_wide_layer(&self) -> Weights<'_> {
        let floats = Weights::Floats { rows: &self.floats.rows, are_finite: self.floats.are_finite };
        if let Some(Bytes::Wide(bytes)) = self.bytes { Weights::Bytes(bytes) } else { floats }
    }

    /// The values as the bytes of a layer with few output channels, if they have that form.
    pub fn narrow_bytes(&self) -> Option<&NarrowBytes> {
        if let Some(Bytes::Narrow(bytes)) = self.bytes { Some(bytes) } else { None }
    }
}

impl StoredOperands {
    /// Keeps as many operands decoded as fit in `room` bytes.
    pub fn new(graph: &Graph, room: usize) -> Self {
        Self::keeping(graph, graph.network.worth_keeping_decoded(room, |node| !matches!(node.op, Op::Lookup(_))))
    }

    /// Keeps the operands of those nodes decoded whose entry in `are_kept` says so.
    pub fn keeping(graph: &Graph, are_kept: Vec<bool>) -> Self {
        let network = &*graph.network;
        let entries = |(node, is_kept): (&Node, bool)| {
            let entry = |(position, operand): (usize, &Operand)| match operand {
                Operand::Stored(view) if is_kept => {
                    let layer = tiled_layer(node, position);
                    let floats = decode(network, view, layer);
                    let bytes = layer.and_then(|linear| {
                        let input = graph.root(node.first_input());
                        Bytes::new(linear, &floats, network.codec(input).whole_numbers()?)
                    });
                    StoredOperand { decoded: Some(floats), bytes, ..StoredOperand::default() }
                }
                _ => StoredOperand::default(),
            };
            node.operands.iter().enumerate().map(entry).collect()
        };
        Self(network.nodes.par_iter().with_max_len(1).zip(are_kept).map(entries).collect())
    }

    /// An operand as `input` meets it in the copy that has `flips`, or intact.
    pub fn get(
        &self,
        network: &Network,
        (node, operand): (usize, usize),
        flips: Option<(&Flips<'_>, usize)>,
    ) -> Values<'_> {
        let (stored, node) = (&self.0[node][operand], &network.nodes[node]);
        let Operand::Stored(view) = &node.operands[operand] else { return Values::default() };
        let layer = tiled_layer(node, operand);
        let floats = stored.decoded.as_ref().map_or_else(|| Cow::Owned(decode(network, view, layer)), Cow::Borrowed);
        let mut values = Values { floats, bytes: stored.bytes.as_ref() };
        let Some((flips, input)) = flips else { return values };
        stored.each_position(network, view, &flips.changes(view.tensor, input), |position, value| {
            let floats = values.floats.to_mut();
            (values.bytes, floats.are_finite) = (None, floats.are_finite && value.is_finite());
            match layer {
                Some(linear) => floats[tiled(linear, position)] = flushed(value),
                None => floats[position] = value,
            }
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
fn decode(network: &Network, view: &View, layer: Option<&Linear>) -> Floats {
    let (tensor, mut floats) =
        (network.tensor(view.tensor), Floats::zeros(layer.map_or(view.elements(), tiled_length)));
    let Some(linear) = layer else {
        floats.copy_from_slice(&view.values(tensor));
        return floats;
    };
    let (depth, width, outputs) = (linear.depth(), tile_width(linear), linear.outputs / linear.groups);
    let strides = view.order.as_ref().map_or(Some([0, depth, 1]), |order| order.matrix_strides(depth));
    let index = |output: usize, product: usize| match strides {
        Some([first, down, across]) => first + output * down + product * across,
        None => view.index(output * depth + product),
    };
    let channels = (0..linear.outputs).step_by(outputs).flat_map(|group| {
        (group..group + outputs).step_by(width).map(move |first| first..(group + outputs).min(first + width))
    });
    for (tile, channels) in floats.chunks_mut(width * depth).zip(channels) {
        for (product, row) in tile.chunks_mut(width).enumerate() {
            for (weight, output) in row.iter_mut().zip(channels.clone()) {
                *weight = flushed(tensor.value(index(output, product)));
            }
        }
    }
    Floats { are_finite: floats.iter().fold(true, |all, weight| all & weight.is_finite()), ..floats }
}

/// The layer whose kernel this operand is, if the matrix kernel runs it.
fn tiled_layer(node: &Node, operand: usize) -> Option<&Linear> {
    match &node.op {
        Op::Linear(linear) if operand == 1 && !is_depthwise(linear) => Some(linear),
        _ => None,
    }
}
