//! Adds one block of f32 products to the sums of a wide layer's task.

use fearless_simd::prelude::*;
use fearless_simd::{Simd, dispatch, f32x8, f32x16, u32x8};

use super::super::tensor::{LANES, Row, STRIP};
use super::super::vector::has_full_vectors;
use super::block::{BLOCK, Column, Sums, TOGETHER};
use super::prefetch::{FIRST_LEVEL, Prefetcher, prefetch};
use super::windows::Windows;
use crate::engine::native::level::level;

/// Copies the inputs of the current block into `columns`, and marks those that are not zero. Unless the weights
/// `are_finite`, it marks them all.
pub fn gather(windows: &Windows<'_>, columns: &mut [Column], are_finite: bool) {
    let all = u64::MAX >> (BLOCK - windows.products().len());
    dispatch!(level(), simd => for (column, inputs) in columns.iter_mut().zip(windows.columns()) {
        let mut halves = [[0_u32; LANES]; 2];
        let parts = column.values.chunks_mut(BLOCK / 2).zip(windows.products().chunks(BLOCK / 2));
        for (half, (values, products)) in halves.iter_mut().zip(parts) {
            let (mut bits, mut bit) = (u32x8::splat(simd, 0), u32x8::splat(simd, 1));
            for (value, &product) in values.iter_mut().zip(products) {
                let input = f32x8::load_array_ref(simd, &inputs.of(product).0);
                input.store_array(&mut value.0);
                (bits, bit) = (input.simd_eq(0.0).select(bits, bits | bit), bit + bit);
            }
            *half = bits.into();
        }
        for lane in 0..LANES {
            let marked = u64::from(halves[0][lane]) | u64::from(halves[1][lane]) << 32;
            column.nonzero[lane] = if are_finite { marked } else { all };
        }
    });
}

/// `weights` gives the block's rows of each strip of `sums`, and `trials` has the number of lanes in use in each column.
pub fn multiply<'a>(
    weights: impl Fn(usize) -> &'a [Row],
    (columns, trials): (&[Column], &[usize]),
    sums: &mut [Sums],
    prefetcher: Prefetcher<'_>,
) {
    for (pair, sums) in sums.chunks_mut(2 * columns.len()).enumerate() {
        let (first, second) = sums.split_at_mut(columns.len());
        let (strip, block) = (|at: usize| weights(2 * pair + at), Block { columns, trials, pair, prefetcher });
        dispatch!(level(), simd => match (has_full_vectors(simd), second.is_empty()) {
            (true, false) => block.add::<_, f32x16<_>, 4, 4, 2>(simd, [strip(0), strip(1)], [first, second]),
            (true, true) => block.add::<_, f32x16<_>, 4, 4, 1>(simd, [strip(0)], [first]),
            (false, _) => for (at, sums) in [first, second].into_iter().enumerate().filter(|(_, it)| !it.is_empty()) {
                block.add::<_, f32x8<_>, 8, 2, 1>(simd, [strip(at)], [sums]);
            },
        });
    }
}

#[derive(Clone, Copy)]
struct Block<'a> {
    columns: &'a [Column],
    trials: &'a [usize],
    /// Which pair of the task's strips the block is added to.
    pair: usize,
    prefetcher: Prefetcher<'a>,
}

impl Block<'_> {
    /// Adds the block to `STRIPS` strips, each of which is `VECTORS` vectors. Without skipping, `TILE` of those vectors
    /// are summed at once.
    #[inline(always)]
    fn add<S: Simd, V: SimdFloat<S, Element = f32>, const VECTORS: usize, const TILE: usize, const STRIPS: usize>(
        self,
        simd: S,
        weights: [&[Row]; STRIPS],
        mut sums: [&mut [Sums]; STRIPS],
    ) {
        const { assert!(VECTORS * V::LEN == STRIP) };
        for (at, (column, &trials)) in self.columns.iter().zip(self.trials).enumerate() {
            self.prefetcher.before(self.pair, at);
            let nonzero: usize = column.nonzero[..trials].iter().map(|bits| bits.count_ones() as usize).sum();
            // A product costs more when it loads its own weights, and each lane ends in a mispredicted branch.
            if 3 * nonzero + 10 * trials < 2 * trials.next_multiple_of(TOGETHER) * weights[0].len() {
                for lane in 0..trials.min(LANES) {
                    skipping::<S, V, VECTORS, STRIPS>(simd, weights, column, lane, &mut sums, at);
                }
                continue;
            }
            for (weights, sums) in weights.iter().zip(&mut sums) {
                for (half, sums) in sums[at].as_chunks_mut().0.iter_mut().enumerate().take(trials.div_ceil(TOGETHER)) {
                    for first in (0..VECTORS).step_by(TILE) {
                        dense::<S, V, TILE>(simd, weights, column, (half * TOGETHER, first), sums);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn load<S: Simd, V: SimdFloat<S, Element = f32>>(simd: S, row: &Row, vector: usize) -> V {
    V::from_slice(simd, &row.0[vector * V::LEN..][..V::LEN])
}

/// Adds the products of one lane's nonzero inputs to the sums of the column `at`.
#[inline(always)]
fn skipping<S: Simd, V: SimdFloat<S, Element = f32>, const VECTORS: usize, const STRIPS: usize>(
    simd: S,
    weights: [&[Row]; STRIPS],
    column: &Column,
    lane: usize,
    sums: &mut [&mut [Sums]; STRIPS],
    at: usize,
) {
    let (mut bits, mut totals) = (column.nonzero[lane], [[V::splat(simd, 0.0); VECTORS]; STRIPS]);
    if bits == 0 {
        return;
    }
    for strip in 0..STRIPS {
        for vector in 0..VECTORS {
            totals[strip][vector] = load(simd, &sums[strip][at][lane], vector);
        }
    }
    // All strips get the same length, so that one bounds check of a row serves them all.
    let rows = weights[0].len();
    while bits != 0 {
        let row = bits.trailing_zeros() as usize;
        let input = V::splat(simd, column.values[row].0[lane]);
        for strip in 0..STRIPS {
            for vector in 0..VECTORS {
                let weight: V = load(simd, &weights[strip][..rows][row], vector);
                totals[strip][vector] = input.mul_add(weight, totals[strip][vector]);
            }
        }
        bits &= bits - 1;
    }
    for strip in 0..STRIPS {
        for vector in 0..VECTORS {
            totals[strip][vector].store_slice(&mut sums[strip][at][lane].0[vector * V::LEN..][..V::LEN]);
        }
    }
}

/// Adds all products of the lanes from `first_lane` on to `TILE` vectors of their sums.
#[inline(always)]
fn dense<S: Simd, V: SimdFloat<S, Element = f32>, const TILE: usize>(
    simd: S,
    weights: &[Row],
    column: &Column,
    (first_lane, first_vector): (usize, usize),
    sums: &mut [Row; TOGETHER],
) {
    let mut totals = [[V::splat(simd, 0.0); TILE]; TOGETHER];
    for lane in 0..TOGETHER {
        for vector in 0..TILE {
            totals[lane][vector] = load(simd, &sums[lane], first_vector + vector);
        }
    }
    let mut of_next_column = sums.as_ptr().wrapping_add(LANES).cast::<[f32; TOGETHER]>();
    for (row, values) in weights.iter().zip(&column.values) {
        if TILE * V::LEN == STRIP {
            prefetch::<FIRST_LEVEL, _>(of_next_column);
            of_next_column = of_next_column.wrapping_add(1);
        }
        for lane in 0..TOGETHER {
            let input = V::splat(simd, values.0[first_lane + lane]);
            for vector in 0..TILE {
                totals[lane][vector] =
                    input.mul_add(load::<S, V>(simd, row, first_vector + vector), totals[lane][vector]);
            }
        }
    }
    for lane in 0..TOGETHER {
        for vector in 0..TILE {
            totals[lane][vector].store_slice(&mut sums[lane].0[(first_vector + vector) * V::LEN..][..V::LEN]);
        }
    }
}
