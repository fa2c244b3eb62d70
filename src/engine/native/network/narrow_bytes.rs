//! Sums the 8-bit integers of a quantised convolution that has few output channels with the processor's dot products.
//!
//! A vector holds two neighbouring pixels of eight trials, and each of its words has four input channels. As in a
//! [wide](super::wide) layer, no partial sum may pass 2^24, so the sums equal those in f32 bit for bit.

use fearless_simd::dispatch;

use super::tensor::{LANES, Octet, Tensor};
use super::threads::Threads;
use super::wide::{ROUNDER, has_dot_products, sums_exactly};
use crate::engine::native::level::level;
use crate::model::op::{Linear, Window};

/// The most output channels of a layer that runs here. More make it worth gathering the inputs, as a wide layer does.
const MOST_OUTPUTS: usize = 64;
/// The input channels in a word, the output channels that are summed together, and the pairs of pixels likewise.
const BYTES: usize = 4;
const CHANNELS: usize = 4;
const PAIRS: usize = 4;

type Words = [u32; LANES];
/// For each output channel of a tile and each pair of pixels, the sums of the two pixels.
type Sums = [[[[i32; LANES]; 2]; PAIRS]; CHANNELS];

/// A layer's weights as signed bytes. Its inputs are raised to unsigned bytes as they are packed.
pub struct NarrowBytes {
    /// For each tile of output channels, each word of input channels and each tap, a word for each channel of the tile.
    words: Vec<[u32; CHANNELS]>,
    /// The lowest value of an input.
    lowest: i32,
    /// For each tile, the integers that the sums start from, which undo the raising of the inputs.
    starts: Vec<[i32; CHANNELS]>,
}

/// The layout of a packed plane, with its padding. A row holds its columns by their remainder after division by the
/// stride, so that the inputs of neighbouring outputs are neighbours.
#[derive(Clone, Copy)]
struct Packing<'a> {
    window: &'a Window,
    rows: usize,
    /// The columns with one remainder.
    columns: usize,
}

impl<'a> Packing<'a> {
    fn new(window: &'a Window) -> Self {
        let reach = [0, 1].map(|axis| (window.size[axis] - 1) * window.dilation[axis]);
        let rows = (window.output[0] - 1) * window.stride[0] + reach[0] + 1;
        Self { window, rows, columns: window.output[1].next_multiple_of(2) + reach[1] / window.stride[1] }
    }

    fn row_length(self) -> usize {
        self.window.stride[1] * self.columns
    }

    fn plane(self) -> usize {
        self.rows * self.row_length()
    }

    /// The position of a row and a column of the padded plane.
    fn position(self, row: usize, column: usize) -> usize {
        row * self.row_length() + column % self.window.stride[1] * self.columns + column / self.window.stride[1]
    }
}

impl NarrowBytes {
    /// The byte form of the weights of `linear`, for inputs that are whole numbers within `range`. `weight` gives the
    /// weight at a position of the kernel. It is `None` if the layer does not suit, or would not give the sums of f32.
    pub fn new(linear: &Linear, weight: impl Fn(usize) -> f32, range: [i64; 2]) -> Option<Self> {
        if !has_dot_products() || linear.groups > 1 || linear.outputs > MOST_OUTPUTS || linear.window.output[1] < 2 {
            return None;
        }
        let (taps, tiles) = (linear.window.taps(), linear.outputs.div_ceil(CHANNELS));
        let rows = linear.inputs.div_ceil(BYTES) * taps;
        let (mut words, mut starts) = (vec![[0; CHANNELS]; tiles * rows], vec![[0; CHANNELS]; tiles]);
        for output in 0..linear.outputs {
            let mut totals = [0_i64; 2];
            for product in 0..linear.depth() {
                let (weight, input) = (weight(output * linear.depth() + product), product / taps);
                let byte = Some(weight as i8).filter(|&byte| f32::from(byte) == weight)?;
                let word =
                    &mut words[output / CHANNELS * rows + input / BYTES * taps + product % taps][output % CHANNELS];
                *word |= u32::from(byte as u8) << (input % BYTES * 8);
                totals[usize::from(byte < 0)] += i64::from(byte);
            }
            let start = sums_exactly(totals, range).then(|| range[0] * (totals[0] + totals[1]))?;
            starts[output / CHANNELS][output % CHANNELS] = start as i32;
        }
        Some(Self { words, lowest: range[0] as i32, starts })
    }

    /// Runs the layer on one lane group.
    pub fn run(&self, linear: &Linear, bias: Option<&[f32]>, input: &[Octet], output: &mut [Octet], threads: Threads) {
        let (window, packing, planes) = (&linear.window, Packing::new(&linear.window), linear.inputs.div_ceil(BYTES));
        let mut packed = Tensor::new(planes, packing.plane());
        let packed: &mut [Words] = bytemuck::cast_slice_mut(&mut packed);
        let threads = threads.for_work(output.len() * linear.depth() / BYTES);
        let pieces = packed.chunks_mut(packing.plane()).zip(input.chunks(BYTES * window.input_area()));
        threads.each(pieces, |(to, from)| self.pack(packing, from, to));

        let offset = |(plane, tap): (usize, usize)| {
            let (row, column) = (tap / window.size[1] * window.dilation[0], tap % window.size[1] * window.dilation[1]);
            (plane * packing.plane() + packing.position(row, column)) as u32
        };
        let offsets =
            Vec::from_iter((0..planes).flat_map(|plane| (0..window.taps()).map(move |tap| (plane, tap))).map(offset));
        let ([rows, columns], area, packed) = (window.output, window.output_area(), &*packed);
        let pairs = Vec::from_iter((0..rows).flat_map(|row| (0..columns).step_by(2).map(move |column| [row, column])));
        let reach = offsets.iter().max().map_or(0, |&last| last as usize + 2);
        threads.each_piece(output, CHANNELS * area, |first, output| {
            let mut sums = Sums::default();
            for pairs in pairs.chunks(PAIRS) {
                // The last tile repeats its last pair.
                let sources: [&[Words]; PAIRS] = std::array::from_fn(|at| {
                    let [row, column] = pairs[at.min(pairs.len() - 1)];
                    &packed[row * window.stride[0] * packing.row_length() + column..][..reach]
                });
                for (tile, planes) in (first / area / CHANNELS..).zip(output.chunks_mut(CHANNELS * area)) {
                    let weights = &self.words[tile * offsets.len()..][..offsets.len()];
                    sum_tile(weights, self.starts[tile], &offsets, sources, &mut sums);
                    dispatch!(level(), _ => for (channel, (plane, sums)) in planes.chunks_mut(area).zip(&sums).enumerate() {
                        let bias = bias.map_or(-0.0, |bias| bias[tile * CHANNELS + channel]);
                        let real = |sums: [i32; LANES]| Octet(sums.map(|sum| sum as f32 + bias));
                        for (&[row, column], &[left, right]) in pairs.iter().zip(sums) {
                            plane[row * columns + column] = real(left);
                            if column + 1 < columns {
                                plane[row * columns + column + 1] = real(right);
                            }
                        }
                    });
                }
            }
        });
    }

    /// Packs up to four `planes` of the input into one plane of words.
    fn pack(&self, packing: Packing<'_>, planes: &[Octet], packed: &mut [Words]) {
        let Window { input: [rows, columns], pad, stride, .. } = *packing.window;
        let (raise, area) = (ROUNDER - self.lowest as f32, rows * columns);
        // A last word with fewer channels repeats one, whose weights are then zero.
        let planes: [&[Octet]; BYTES] =
            std::array::from_fn(|at| &planes[(at * area).min(planes.len() - area)..][..area]);
        let columns_read = columns.min(packing.row_length().saturating_sub(pad[1]));
        dispatch!(level(), _ => {
            packed.fill([u32::from_ne_bytes([-self.lowest as u8; BYTES]); LANES]);
            for row in 0..rows.min(packing.rows.saturating_sub(pad[0])) {
                for first in 0..stride[1].min(columns_read) {
                    let to = packed[packing.position(row + pad[0], first + pad[1])..].iter_mut();
                    for (words, at) in to.zip((row * columns..).take(columns_read).skip(first).step_by(stride[1])) {
                        let bytes = |byte: usize| planes[byte][at].0.map(|x| ((x + raise).to_bits() & 0xff) << (8 * byte));
                        let (a, b, c, d) = (bytes(0), bytes(1), bytes(2), bytes(3));
                        *words = std::array::from_fn(|lane| a[lane] | b[lane] | c[lane] | d[lane]);
                    }
                }
            }
        });
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn sum_tile(_: &[[u32; CHANNELS]], _: [i32; CHANNELS], _: &[u32], _: [&[Words]; PAIRS], _: &mut Sums) {
    unreachable!("only a processor with dot products gets byte weights")
}

#[cfg(target_arch = "x86_64")]
use x86::sum_tile;

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32, _mm512_set1_epi32};

    use fearless_simd::i32x16;
    use fearless_simd::prelude::*;

    use super::{CHANNELS, PAIRS, Sums, Words, level};

    /// Writes the sums of one tile. Each row of `weights` meets the words at its entry of `offsets` in each of `sources`.
    pub fn sum_tile(
        weights: &[[u32; CHANNELS]],
        starts: [i32; CHANNELS],
        offsets: &[u32],
        sources: [&[Words]; PAIRS],
        sums: &mut Sums,
    ) {
        let avx512 = level().as_avx512().expect("only a processor with dot products gets byte weights");
        with_avx512(avx512, weights, starts, offsets, sources, sums);
    }

    fearless_simd::kernel!(
        fn with_avx512(
            avx512: Avx512,
            weights: &[[u32; CHANNELS]],
            starts: [i32; CHANNELS],
            offsets: &[u32],
            sources: [&[Words]; PAIRS],
            sums: &mut Sums,
        ) {
            let mut totals = [[_mm512_set1_epi32(0); PAIRS]; CHANNELS];
            for channel in 0..CHANNELS {
                totals[channel] = [_mm512_set1_epi32(starts[channel]); PAIRS];
            }
            // All sources get the same length, so that one bounds check of an offset serves them all.
            let reach = sources[0].len();
            let sources = [&sources[0][..reach], &sources[1][..reach], &sources[2][..reach], &sources[3][..reach]];
            for (weights, &offset) in weights.iter().zip(offsets) {
                for pair in 0..PAIRS {
                    let words: &[i32] = bytemuck::cast_slice(&sources[pair][offset as usize..offset as usize + 2]);
                    let inputs: __m512i = i32x16::from_slice(avx512, words).into();
                    for channel in 0..CHANNELS {
                        let weight = _mm512_set1_epi32(weights[channel] as i32);
                        totals[channel][pair] = _mm512_dpbusd_epi32(totals[channel][pair], inputs, weight);
                    }
                }
            }
            for channel in 0..CHANNELS {
                for pair in 0..PAIRS {
                    sums[channel][pair] = bytemuck::cast(i32x16::simd_from(avx512, totals[channel][pair]).to_array());
                }
            }
        }
    );
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::samples::networks::Maker;
    use crate::model::op::{Batch, Operation};

    #[test]
    fn dot_products_give_the_reference_sums_in_every_geometry() {
        let same = Window { size: [3, 3], pad: [1, 1], ..Window::pointwise([7, 9]) };
        let windows = [
            same,
            Window { output: [4, 5], stride: [2, 2], ..same },
            Window { output: [4, 5], stride: [2, 2], ..Window::pointwise([7, 9]) },
            Window { output: [11, 3], size: [2, 4], stride: [1, 3], dilation: [2, 2], pad: [3, 3], ..same },
        ];
        let mut maker = Maker::new(0, &[1]);
        for (window, (inputs, outputs, lowest)) in
            windows.into_iter().flat_map(|it| [(it, (3, 6, -77)), (it, (8, 16, 0))])
        {
            let linear = Linear { inputs, outputs, groups: 1, window };
            let mut whole = |count, low: i64| {
                Vec::from_iter(maker.numbers(count, low as f32, low as f32 + 255.0).into_iter().map(f32::round))
            };
            let (kernel, bias, x) =
                (whole(outputs * linear.depth(), -128), whole(outputs, -9), whole(LANES * inputs * 63, lowest));
            let bytes = NarrowBytes::new(&linear, |at| kernel[at], [lowest, lowest + 255]);
            assert_eq!(bytes.is_some(), has_dot_products());
            let expected =
                linear.evaluate(&Batch { inputs: LANES, data: &[&x, &kernel, &bias], shapes: &[], output: &[] });
            let side_by_side = |all: &[f32]| {
                Vec::from_iter(
                    (0..all.len() / LANES)
                        .map(|at| Octet(std::array::from_fn(|lane| all[lane * all.len() / LANES + at]))),
                )
            };
            for (bytes, threads) in bytes.iter().flat_map(|bytes| [(bytes, Threads::ONE), (bytes, Threads(3))]) {
                let mut found = vec![Octet::splat(0.5); expected.len() / LANES];
                bytes.run(&linear, Some(&bias), &side_by_side(&x), &mut found, threads);
                assert!(found.iter().zip(side_by_side(&expected)).all(|(a, b)| a.0 == b.0), "{linear:?}");
            }
        }
    }
}
