//! Convolutions and dense layers that are not [wide](super::wide), and the updates of all layers. A vector holds
//! neighbouring trials. Every sum runs through its products in order, so it does not depend on how the work is cut.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::{Simd, dispatch, f32x8, f32x16};

use super::tensor::{Octet, STRIP, Tensor};
use super::threads::Threads;
use super::vector::{Vector, has_full_vectors};
use super::wide::is_wide;
use crate::engine::native::level::level;
use crate::model::op::{Linear, Window};

/// The number of output channels that are summed together. With three vectors of inputs, they fill the 16 registers of
/// AVX2.
const CHANNELS: usize = 4;

/// How many output channels of a layer have their weights side by side.
pub fn tile_width(linear: &Linear) -> usize {
    if is_wide(linear) { STRIP } else { CHANNELS }
}

/// Where the weight at a `position` of a layer's kernel lies: in tiles of output channels, row after row.
pub fn tiled(linear: &Linear, position: usize) -> usize {
    let (depth, outputs, width) = (linear.depth(), linear.outputs / linear.groups, tile_width(linear));
    let (group, output) = (position / depth / outputs, position / depth % outputs);
    ((group * outputs.div_ceil(width) + output / width) * depth + position % depth) * width + output % width
}

pub fn tiled_length(linear: &Linear) -> usize {
    linear.groups * (linear.outputs / linear.groups).next_multiple_of(tile_width(linear)) * linear.depth()
}

/// A few columns that fill their tiles on this processor.
pub fn whole_tiles() -> usize {
    dispatch!(level(), simd => if has_full_vectors(simd) { 8 } else { 6 })
}

pub struct Layer<'a> {
    pub linear: &'a Linear,
    /// The layer's weights, laid out by [`tiled`] in tiles of `width` channels.
    pub weights: &'a [f32],
    pub width: usize,
    pub bias: Option<&'a [f32]>,
    /// For an update, the rows that are added to what the output holds. The input then has only their planes.
    pub update: Option<Range<usize>>,
}

impl<'a> Layer<'a> {
    /// The whole layer, with no bias.
    pub fn new(linear: &'a Linear, weights: &'a [f32]) -> Self {
        Self { linear, weights, width: tile_width(linear), bias: None, update: None }
    }

    /// Runs the layer. `output` has a lane group for each of `inputs`.
    pub fn run(&self, inputs: &[&[Octet]], output: &mut [Octet], threads: Threads) {
        let window = &self.linear.window;
        let read = [0, 1].map(|axis| {
            (window.output[axis] - 1) * window.stride[axis] + (window.size[axis] - 1) * window.dilation[axis] + 1
        });
        let is_padded = (0..2).any(|axis| window.pad[axis] > 0 || read[axis] > window.input[axis]);
        let padded = is_padded.then(|| pad(window, read, inputs));
        let (plane, inputs) = match &padded {
            Some(padded) => {
                (read, &Vec::from_iter((0..inputs.len()).map(|lane_group| padded.lane_group(lane_group)))[..])
            }
            None => (window.input, inputs),
        };
        let (Linear { outputs, groups, .. }, area, depth) = (*self.linear, window.output_area(), self.linear.depth());
        let threads = threads.for_work(outputs * area * self.update.as_ref().map_or(depth, |rows| rows.len() + 8));
        if threads == Threads::ONE {
            return self.run_on(plane, inputs, output);
        }
        // Each thread runs a layer of some whole groups, or of some whole tiles of the only group.
        let unit = if groups > 1 { outputs / groups } else { self.width };
        for (input, output) in inputs.iter().zip(output.chunks_mut(outputs * area)) {
            threads.each_piece(output, unit * area, |first, output| {
                let (units_before, own) = (first / area / unit, output.len() / area);
                let own_groups = if groups > 1 { own / unit } else { 1 };
                let linear = Linear {
                    inputs: self.linear.inputs / groups * own_groups,
                    outputs: own,
                    groups: own_groups,
                    window: *window,
                };
                let layer = Layer {
                    linear: &linear,
                    weights: &self.weights[units_before * unit.next_multiple_of(self.width) * depth..],
                    bias: self.bias.map(|bias| &bias[first / area..]),
                    update: self.update.clone(),
                    ..*self
                };
                layer.run_on(plane, &[&input[units_before % groups * (input.len() / groups)..]], output);
            });
        }
    }

    /// Runs the layer on `inputs` that need no padding, and whose planes have the size `plane`.
    fn run_on(&self, plane: [usize; 2], inputs: &[&[Octet]], output: &mut [Octet]) {
        let has_pairs = self.linear.window.stride[1] == 1 && self.linear.window.output[1].is_multiple_of(2);
        dispatch!(level(), simd => match (has_full_vectors(simd), has_pairs) {
            (true, true) => self.tiles::<_, f32x16<_>, 4, 8, true>(simd, plane, inputs, output),
            (true, false) => self.tiles::<_, f32x16<_>, 4, 8, false>(simd, plane, inputs, output),
            (false, _) => self.tiles::<_, f32x8<_>, 3, 3, false>(simd, plane, inputs, output),
        });
    }

    /// A *column* is one pixel of one lane group, and a tile is [`CHANNELS`] outputs of `N` columns, in `VECTORS`.
    /// With `PAIRS`, the two columns of a vector are neighbours in the input and in the output, and take one load.
    #[inline(always)]
    pub(super) fn tiles<S: Simd, V: Vector<S>, const VECTORS: usize, const N: usize, const PAIRS: bool>(
        &self,
        simd: S,
        plane: [usize; 2],
        inputs: &[&[Octet]],
        output: &mut [Octet],
    ) {
        let (Linear { window, groups, .. }, depth) = (self.linear, self.linear.depth());
        let (area, outputs) = (window.output_area(), self.linear.outputs / groups);
        let rows = self.update.clone().unwrap_or(0..depth);
        let offsets = offsets(window, plane, rows.len() / window.taps());
        let (group_input, reach) =
            (rows.len() / window.taps() * plane[0] * plane[1], offsets[offsets.len() - 1] as usize + 1);
        let (weights, stride) = (self.weights.as_chunks::<CHANNELS>().0, self.width / CHANNELS);

        let (columns, stored_tiles) = (inputs.len() * area, outputs.div_ceil(self.width));
        for (first_column, group) in
            (0..columns).step_by(N).flat_map(|first| (0..*groups).map(move |group| (first, group)))
        {
            // The last tile repeats its last column or pair. Both columns of a pair have the place of its first.
            let column = |at: usize| (first_column + at).min(columns - 1) & !usize::from(PAIRS);
            let places: [_; N] = from_fn(column).map(|column| (column / area, column % area));
            let sources = places.map(|(lane_group, pixel)| {
                let corner = pixel / window.output[1] * window.stride[0] * plane[1]
                    + pixel % window.output[1] * window.stride[1];
                &inputs[lane_group][group * group_input + corner..][..reach + usize::from(PAIRS)]
            });
            let targets =
                places.map(|(lane_group, pixel)| (lane_group * self.linear.outputs + group * outputs) * area + pixel);
            for tile in 0..outputs.div_ceil(CHANNELS) {
                let mut sums = [[V::splat(simd, 0.0); VECTORS]; CHANNELS];
                // The last tile may have channels that do not exist. They are summed but not stored.
                let channels = CHANNELS.min(outputs - tile * CHANNELS);
                if self.update.is_some() {
                    for (channel, sums) in sums.iter_mut().enumerate() {
                        let first = (tile * CHANNELS + channel.min(channels - 1)) * area;
                        for (vector, sum) in sums.iter_mut().enumerate() {
                            let [left, right] = [0, V::OCTETS - 1].map(|at| first + targets[vector * V::OCTETS + at]);
                            *sum = match PAIRS {
                                true => V::of_neighbours(simd, output, left),
                                false => V::join(simd, &output[left], &output[right]),
                            };
                        }
                    }
                }
                // The stride is a power of two, and dividing by it with a shift matters to an update of one row.
                let stored_tile = group * stored_tiles + (tile >> stride.trailing_zeros());
                let weights = &weights[(stored_tile * depth + rows.start) * stride + (tile & (stride - 1))..];
                let sums = accumulate::<S, V, VECTORS, N, PAIRS>(simd, sums, (weights, stride), &offsets, sources);
                for (channel, sums) in sums.into_iter().enumerate() {
                    if channel < channels {
                        let channel = tile * CHANNELS + channel;
                        let bias = V::splat(simd, self.bias.map_or(-0.0, |bias| bias[group * outputs + channel]));
                        for at in 0..N {
                            let (sum, target) = (sums[at / V::OCTETS] + bias, channel * area + targets[at]);
                            if !PAIRS {
                                output[target] = sum.octet(at % V::OCTETS);
                            } else if at % 2 == 0 {
                                sum.to_neighbours(output, target);
                            }
                        }
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn accumulate<S: Simd, V: Vector<S>, const VECTORS: usize, const N: usize, const PAIRS: bool>(
    simd: S,
    mut sums: [[V; VECTORS]; CHANNELS],
    (weights, stride): (&[[f32; CHANNELS]], usize),
    offsets: &[u32],
    mut sources: [&[Octet]; N],
) -> [[V; VECTORS]; CHANNELS] {
    // All sources get the same length, so that one bounds check of an offset serves them all.
    let reach = sources[0].len();
    for source in &mut sources {
        *source = &source[..reach];
    }
    for (row, &offset) in offsets.iter().enumerate() {
        let weights = &weights[row * stride];
        let (offset, mut inputs) = (offset as usize, [V::splat(simd, 0.0); VECTORS]);
        for (vector, input) in inputs.iter_mut().enumerate() {
            let (left, right) = (sources[vector * V::OCTETS], sources[(vector + 1) * V::OCTETS - 1]);
            *input = match PAIRS {
                true => V::of_neighbours(simd, left, offset),
                false => V::join(simd, &left[offset], &right[offset]),
            };
        }
        for channel in 0..CHANNELS {
            let weight = V::splat(simd, weights[channel]);
            for vector in 0..VECTORS {
                sums[channel][vector] = inputs[vector].mul_add(weight, sums[channel][vector]);
            }
        }
    }
    sums
}

/// How far each product's input lies from its window's corner, in planes of this size.
fn offsets(window: &Window, plane: [usize; 2], planes: usize) -> Vec<u32> {
    let mut offsets = Vec::with_capacity(planes * window.taps());
    for first_row in (0..planes).map(|number| number * plane[0]) {
        for row in (0..window.size[0]).map(|tap| first_row + tap * window.dilation[0]) {
            offsets.extend((0..window.size[1]).map(|tap| (row * plane[1] + tap * window.dilation[1]) as u32));
        }
    }
    offsets
}

/// The planes of `inputs`, padded with zeros and cut to the `size` that the windows read.
fn pad(window: &Window, size: [usize; 2], inputs: &[&[Octet]]) -> Tensor {
    let mut padded = Tensor::new(inputs.len(), inputs[0].len() / window.input_area() * size[0] * size[1]);
    let left = window.pad[1].min(size[1]);
    let width = window.input[1].min(size[1] - left);
    let planes = inputs.iter().flat_map(|input| input.chunks(window.input_area()));
    for (to, from) in padded.chunks_mut(size[0] * size[1]).zip(planes) {
        for (row, to) in to.chunks_mut(size[1]).enumerate() {
            match row.checked_sub(window.pad[0]).filter(|&row| row < window.input[0]) {
                Some(row) => {
                    to[..left].fill(Octet::default());
                    to[left..][..width].copy_from_slice(&from[row * window.input[1]..][..width]);
                    to[left + width..].fill(Octet::default());
                }
                None => to.fill(Octet::default()),
            }
        }
    }
    padded
}
