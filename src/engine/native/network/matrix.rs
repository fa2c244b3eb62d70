//! Convolutions and dense layers. Every sum runs through its products in order, so it does
//! not depend on how the work is cut.

use std::array::from_fn;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{Level, Simd, dispatch, f32x8, f32x16};

use super::tensor::{Octet, Tensor};
use crate::model::op::{Linear, Window};

/// The number of output channels that are summed together. With three vectors of inputs, they fill the 16 registers of
/// AVX2.
pub const CHANNELS: usize = 4;
/// With this many output channels, it pays to copy the inputs of a tile together first, a fixed number of rows at a
/// time.
const WORTH_COPYING: usize = 96;
const COPIED_ROWS: usize = 192;

/// Where the weight at a `position` of a layer's kernel lies: in tiles of output channels, row after row.
pub fn tiled(linear: &Linear, position: usize) -> usize {
    let (depth, outputs) = (linear.depth(), linear.outputs / linear.groups);
    let (group, output) = (position / depth / outputs, position / depth % outputs);
    ((group * outputs.div_ceil(CHANNELS) + output / CHANNELS) * depth + position % depth) * CHANNELS + output % CHANNELS
}

pub fn tiled_length(linear: &Linear) -> usize {
    linear.groups * (linear.outputs / linear.groups).next_multiple_of(CHANNELS) * linear.depth()
}

/// A few columns that fill their tiles on this processor.
pub fn whole_tiles() -> usize {
    dispatch!(Level::new(), simd => if has_full_vectors(simd) { 8 } else { 6 })
}

#[inline(always)]
fn has_full_vectors<S: Simd>(_: S) -> bool {
    S::f32s::LEN >= 16
}

pub struct Layer<'a> {
    pub linear: &'a Linear,
    /// The layer's weights, laid out by [`tiled`].
    pub weights: &'a [f32],
    pub bias: Option<&'a [f32]>,
    /// For an update, the rows that are added to what the output holds. The input then has only their planes.
    pub update: Option<Range<usize>>,
}

impl Layer<'_> {
    /// Runs the layer. `output` has a lane group for each of `inputs`.
    pub fn run(&self, inputs: &[&[Octet]], output: &mut [Octet]) {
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
        dispatch!(Level::new(), simd => self.run_with(simd, plane, inputs, output));
    }

    #[inline(always)]
    fn run_with<S: Simd>(&self, simd: S, plane: [usize; 2], inputs: &[&[Octet]], output: &mut [Octet]) {
        if has_full_vectors(simd) {
            self.tiles::<S, f32x16<S>, 4, 8>(simd, plane, inputs, output);
        } else {
            self.tiles::<S, f32x8<S>, 3, 3>(simd, plane, inputs, output);
        }
    }

    /// A *column* is one pixel of one lane group, and a tile is [`CHANNELS`] outputs of `N` columns, in `VECTORS`.
    #[inline(always)]
    pub(super) fn tiles<S: Simd, V: Vector<S>, const VECTORS: usize, const N: usize>(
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
        let copies = outputs >= WORTH_COPYING;
        let (mut copy, copy_offsets) =
            (Tensor::new(usize::from(copies), COPIED_ROWS * N), from_fn::<u32, COPIED_ROWS, _>(|row| (row * N) as u32));
        let weights = self.weights.as_chunks::<CHANNELS>().0;

        let columns = inputs.len() * area;
        for (first_column, group) in
            (0..columns).step_by(N).flat_map(|first| (0..*groups).map(move |group| (first, group)))
        {
            // The last tile repeats its last column.
            let places: [_; N] =
                from_fn(|at| (first_column + at).min(columns - 1)).map(|column| (column / area, column % area));
            let sources = places.map(|(lane_group, pixel)| {
                let corner = pixel / window.output[1] * window.stride[0] * plane[1]
                    + pixel % window.output[1] * window.stride[1];
                &inputs[lane_group][group * group_input + corner..][..reach]
            });
            let targets =
                places.map(|(lane_group, pixel)| (lane_group * self.linear.outputs + group * outputs) * area + pixel);
            let mut first_row = rows.start;
            for offsets in offsets.chunks(if copies { COPIED_ROWS } else { offsets.len() }) {
                if copies {
                    for (row, &offset) in copy.as_chunks_mut::<N>().0.iter_mut().zip(offsets) {
                        for at in 0..N {
                            row[at] = sources[at][offset as usize];
                        }
                    }
                }
                let (sources, offsets) = match copies {
                    true => (from_fn(|at| &copy[at..][..(COPIED_ROWS - 1) * N + 1]), &copy_offsets[..offsets.len()]),
                    false => (sources, offsets),
                };
                let resumes = self.update.is_some() || first_row > 0;
                let bias = self.bias.filter(|_| first_row + offsets.len() == depth);
                for tile in 0..outputs.div_ceil(CHANNELS) {
                    let mut sums = [[V::splat(simd, 0.0); VECTORS]; CHANNELS];
                    // The last tile may have channels that do not exist. They are summed but not stored.
                    let channels = CHANNELS.min(outputs - tile * CHANNELS);
                    if resumes {
                        for (channel, sums) in sums.iter_mut().enumerate() {
                            let first = (tile * CHANNELS + channel.min(channels - 1)) * area;
                            for (vector, sum) in sums.iter_mut().enumerate() {
                                *sum = V::join(
                                    simd,
                                    &output[first + targets[vector * V::OCTETS]],
                                    &output[first + targets[(vector + 1) * V::OCTETS - 1]],
                                );
                            }
                        }
                    }
                    let weights = &weights[(group * outputs.div_ceil(CHANNELS) + tile) * depth + first_row..];
                    let sums = accumulate::<S, V, VECTORS, N>(simd, sums, weights, offsets, sources);
                    for (channel, sums) in sums.into_iter().enumerate() {
                        if channel < channels {
                            let channel = tile * CHANNELS + channel;
                            let bias = V::splat(simd, bias.map_or(-0.0, |bias| bias[group * outputs + channel]));
                            for at in 0..N {
                                output[channel * area + targets[at]] =
                                    (sums[at / V::OCTETS] + bias).octet(at % V::OCTETS);
                            }
                        }
                    }
                }
                first_row += offsets.len();
            }
        }
    }
}

#[inline(always)]
fn accumulate<S: Simd, V: Vector<S>, const VECTORS: usize, const N: usize>(
    simd: S,
    mut sums: [[V; VECTORS]; CHANNELS],
    weights: &[[f32; CHANNELS]],
    offsets: &[u32],
    mut sources: [&[Octet]; N],
) -> [[V; VECTORS]; CHANNELS] {
    // All sources get the same length, so that one bounds check of an offset serves them all.
    let reach = sources[0].len();
    for source in &mut sources {
        *source = &source[..reach];
    }
    for (weights, &offset) in weights.iter().zip(offsets) {
        let (offset, mut inputs) = (offset as usize, [V::splat(simd, 0.0); VECTORS]);
        for (vector, input) in inputs.iter_mut().enumerate() {
            *input =
                V::join(simd, &sources[vector * V::OCTETS][offset], &sources[(vector + 1) * V::OCTETS - 1][offset]);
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

/// A register of one octet, or of two with AVX-512.
pub(super) trait Vector<S: Simd>: SimdFloat<S, Element = f32> {
    const OCTETS: usize;

    /// Loads a register from two octets. In a register of one octet, `first` and `last` are the same.
    fn join(simd: S, first: &Octet, last: &Octet) -> Self;
    fn octet(self, which: usize) -> Octet;
}

impl<S: Simd> Vector<S> for f32x8<S> {
    const OCTETS: usize = 1;

    #[inline(always)]
    fn join(simd: S, first: &Octet, _last: &Octet) -> Self {
        Self::load_array(simd, first.0)
    }

    #[inline(always)]
    fn octet(self, _which: usize) -> Octet {
        Octet(self.into())
    }
}

impl<S: Simd> Vector<S> for f32x16<S> {
    const OCTETS: usize = 2;

    #[inline(always)]
    fn join(simd: S, first: &Octet, last: &Octet) -> Self {
        f32x8::load_array(simd, first.0).combine(f32x8::load_array(simd, last.0))
    }

    #[inline(always)]
    fn octet(self, which: usize) -> Octet {
        let (first, last) = self.split();
        Octet(if which == 0 { first } else { last }.into())
    }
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
