//! Sums the 8-bit integers of a quantised wide layer with the processor's dot products, four products at a time.
//!
//! A layer runs here only if none of its partial sums can pass 2^24. The sums then equal those in f32 bit for bit, so no
//! count depends on the processor.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::{dispatch, f32x8, u32x8};

use super::super::tensor::{LANES, Row, STRIP};
use super::block::{BLOCK, Column, Sums};
use super::windows::Windows;
use crate::engine::native::level::level;

/// The bytes in a word.
const BYTES: usize = 4;
/// The products of a block, whose rows each hold four.
pub const PRODUCTS: usize = BYTES * BLOCK;
/// An f32 holds every whole number up to this.
const EXACT: i64 = 1 << f32::MANTISSA_DIGITS;
/// Adding 1.5 x 2^23 leaves a whole number in the lowest bits of a float.
pub const ROUNDER: f32 = 12_582_912.0;

/// The weights of a wide layer as signed bytes. Its inputs are raised to unsigned bytes as they are gathered.
pub struct ByteWeights {
    /// For each strip, rows in which a word holds a channel's weights for four products.
    words: Vec<Row>,
    rows: usize,
    /// The lowest value of an input.
    lowest: i32,
    /// For each strip, the integers that the sums start from, which undo the raising of the inputs.
    starts: Vec<Row>,
}

impl ByteWeights {
    /// The byte form of `weights`, whose strips each have `depth` rows, for inputs that are whole numbers from `lowest`
    /// to `highest`. It is `None` if the processor has no dot products, or they would not give the sums of f32.
    pub fn new(weights: &[Row], depth: usize, [lowest, highest]: [i64; 2]) -> Option<Self> {
        if !has_dot_products() {
            return None;
        }
        let (rows, strips) = (depth.div_ceil(BYTES), weights.len() / depth);
        let (mut words, mut starts) = (bytemuck::zeroed_vec(strips * rows), Vec::new());
        for (strip, words) in weights.chunks(depth).zip(words.chunks_mut(rows)) {
            let [positive, negative] = pack_strip(strip, words)?.map(|sums| sums.map(i64::from));
            if !(0..STRIP).all(|at| sums_exactly([positive[at], negative[at]], [lowest, highest])) {
                return None;
            }
            starts.push(Row(std::array::from_fn(|at| f32::from_bits((lowest * (positive[at] + negative[at])) as u32))));
        }
        Some(Self { words, rows, lowest: lowest as i32, starts })
    }

    /// Sets the integers that `sums` start from. They hold this many `columns` of each strip from `first_strip` on.
    pub(super) fn start(&self, first_strip: usize, columns: usize, sums: &mut [Sums]) {
        for (sums, start) in sums.chunks_mut(columns).zip(&self.starts[first_strip..]) {
            dispatch!(level(), _ => sums.as_flattened_mut().fill(*start));
        }
    }

    /// Packs the inputs of the current block into `columns`, four to a word.
    pub(super) fn gather(&self, windows: &Windows<'_>, columns: &mut [Column]) {
        let raise = ROUNDER - self.lowest as f32;
        dispatch!(level(), simd => for (column, inputs) in columns.iter_mut().zip(windows.columns()) {
            for (value, products) in column.values.iter_mut().zip(windows.products().chunks(BYTES)) {
                let mut word = u32x8::splat(simd, 0);
                // A last word with fewer products repeats one, whose weight is then zero.
                for byte in 0..BYTES {
                    let input = f32x8::load_array_ref(simd, &inputs.of(products[byte.min(products.len() - 1)]).0);
                    word |= ((input + raise).to_bits() & 0xff) << (8 * byte as u32);
                }
                f32x8::from_bits(word).store_array(&mut value.0);
            }
        });
    }

    /// Adds a block of `products` to `sums`. `trials` has the number of lanes in use in each column.
    pub(super) fn multiply(
        &self,
        first_strip: usize,
        products: Range<usize>,
        columns: &[Column],
        trials: &[usize],
        sums: &mut [Sums],
    ) {
        for (strip, sums) in (first_strip..).zip(sums.chunks_mut(columns.len())) {
            let weights = &self.words[strip * self.rows..][products.start / BYTES..products.end.div_ceil(BYTES)];
            add_dot_products(weights, columns, trials, sums);
        }
    }
}

/// Whether inputs from `lowest` to `highest` fit a byte, and no partial sum of them can pass 2^24 in a channel whose
/// `positive` and `negative` weights have these totals.
pub fn sums_exactly([positive, negative]: [i64; 2], [lowest, highest]: [i64; 2]) -> bool {
    let fits = highest - lowest <= i64::from(u8::MAX) && (lowest..=highest).contains(&0);
    fits && (highest * positive + lowest * negative).max(-lowest * positive - highest * negative) <= EXACT
}

/// Packs a strip's weights into `words`, and gives the sums of each channel's positive and of its negative weights. It
/// is `None` unless every weight is a signed byte.
fn pack_strip(weights: &[Row], words: &mut [Row]) -> Option<[[i32; STRIP]; 2]> {
    let (mut sums, mut all_fit) = ([[0_i32; STRIP]; 2], true);
    dispatch!(level(), _ => for (product, row) in weights.iter().enumerate() {
        let words: &mut [u32; STRIP] = bytemuck::cast_mut(&mut words[product / BYTES].0);
        for channel in 0..STRIP {
            let byte = (row.0[channel] + ROUNDER).to_bits() as i8;
            all_fit &= f32::from(byte) == row.0[channel];
            words[channel] |= u32::from(byte as u8) << (product % BYTES * 8);
            sums[0][channel] = sums[0][channel].wrapping_add(byte.max(0).into());
            sums[1][channel] = sums[1][channel].wrapping_add(byte.min(0).into());
        }
    });
    // Fewer than 2^24 bytes cannot overflow those sums.
    (all_fit && weights.len() < EXACT as usize).then_some(sums)
}

/// Turns finished integer sums into floats.
pub fn to_floats(sums: &mut [Sums]) {
    dispatch!(level(), _ => for sum in bytemuck::cast_slice_mut::<_, f32>(sums) {
        *sum = sum.to_bits() as i32 as f32;
    });
}

#[cfg(target_arch = "x86_64")]
use x86::add_dot_products;
#[cfg(target_arch = "x86_64")]
pub use x86::has_dot_products;

#[cfg(not(target_arch = "x86_64"))]
pub fn has_dot_products() -> bool {
    false
}

#[cfg(not(target_arch = "x86_64"))]
fn add_dot_products(_: &[Row], _: &[Column], _: &[usize], _: &mut [Sums]) {
    unreachable!("only a processor with dot products gets byte weights")
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{__m512i, _mm512_dpbusd_epi32, _mm512_set1_epi32};

    use fearless_simd::i32x16;
    use fearless_simd::prelude::*;

    use super::super::block::TOGETHER;
    use super::{Column, LANES, Row, Sums, level};

    pub fn has_dot_products() -> bool {
        level().as_avx512().is_some()
    }

    pub fn add_dot_products(weights: &[Row], columns: &[Column], trials: &[usize], sums: &mut [Sums]) {
        let avx512 = level().as_avx512().expect("only a processor with dot products gets byte weights");
        with_avx512(avx512, weights, columns, trials, sums);
    }

    fearless_simd::kernel!(
        fn with_avx512(avx512: Avx512, weights: &[Row], columns: &[Column], trials: &[usize], sums: &mut [Sums]) {
            let load = |row: &Row| -> [__m512i; 4] {
                bytemuck::cast_ref::<_, [[i32; 16]; 4]>(row).map(|words| i32x16::load_array(avx512, words).into())
            };
            for ((column, trials), sums) in columns.iter().zip(trials).zip(sums) {
                let halves = sums.as_chunks_mut::<TOGETHER>().0.iter_mut().zip((0..LANES).step_by(TOGETHER));
                for (sums, first_lane) in halves.take(trials.div_ceil(TOGETHER)) {
                    let mut totals = [load(&sums[0]), load(&sums[1]), load(&sums[2]), load(&sums[3])];
                    for (row, values) in weights.iter().zip(&column.values) {
                        let row = load(row);
                        for lane in 0..TOGETHER {
                            let inputs = _mm512_set1_epi32(values.0[first_lane + lane].to_bits() as i32);
                            for vector in 0..row.len() {
                                totals[lane][vector] = _mm512_dpbusd_epi32(totals[lane][vector], inputs, row[vector]);
                            }
                        }
                    }
                    for (sums, totals) in sums.iter_mut().zip(totals) {
                        *sums = bytemuck::cast(totals.map(|total| i32x16::simd_from(avx512, total).to_array()));
                    }
                }
            }
        }
    );
}
