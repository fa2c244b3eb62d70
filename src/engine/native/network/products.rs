//! Products of two activations, and picks, on one lane group of trials.

use std::array::from_fn;

use fearless_simd::{Simd, dispatch, f32x8, f32x16};

use super::tensor::{Octet, Tensor};
use super::threads::Threads;
use super::vector::{Vector, has_full_vectors};
use crate::engine::native::level::level;
use crate::model::op::{Pick, Product};

/// The number of rows that are summed together. With three columns and their operands, they fill the 16 registers of
/// AVX2.
const ROWS: usize = 4;
/// The number of rows that meet every tile in turn, and meanwhile stay in the cache.
const BLOCK_ROWS: usize = 16;

pub fn product(product: &Product, a: &[Octet], b: &[Octet], output: &mut [Octet], threads: Threads) {
    let &Product { batches, rows, depth, columns } = product;
    let piece_rows = threads.piece(batches * rows).next_multiple_of(ROWS);
    let matrices = a.chunks(rows * depth).zip(b.chunks(depth * columns)).zip(output.chunks_mut(rows * columns));
    let pieces = matrices.flat_map(|((a, b), output)| {
        a.chunks(piece_rows * depth).zip(output.chunks_mut(piece_rows * columns)).map(move |(a, output)| (a, b, output))
    });
    threads.each(pieces, |(a, b, output)| {
        dispatch!(level(), simd => match has_full_vectors(simd) {
            true => multiply::<_, f32x16<_>, 4, 8>(simd, columns, a, b, output),
            false => multiply::<_, f32x8<_>, 3, 3>(simd, columns, a, b, output),
        })
    });
}

/// Multiplies some rows `a` by a matrix `b` that has this many `columns`. A tile is `N` columns, in `VECTORS`.
#[inline(always)]
fn multiply<S: Simd, V: Vector<S>, const VECTORS: usize, const N: usize>(
    simd: S,
    columns: usize,
    a: &[Octet],
    b: &[Octet],
    output: &mut [Octet],
) {
    let (rows, depth) = (output.len() / columns, b.len() / columns);
    let mut tiles = Tensor::new(columns.div_ceil(N), depth * N);
    // The last tile repeats its last row or column.
    let across = |first: usize| from_fn::<usize, N, _>(|at| (first + at).min(columns - 1));
    for (first, tile) in (0..).step_by(N).zip(tiles.lane_groups_mut()) {
        let (across, tile) = (across(first), tile.as_chunks_mut::<N>().0);
        tile.iter_mut().zip(b.chunks(columns)).for_each(|(to, b)| *to = from_fn(|at| b[across[at]]));
    }
    let blocks = (0..rows).step_by(BLOCK_ROWS).flat_map(|top| (0..columns.div_ceil(N)).map(move |tile| (top, tile)));
    for (top, tile) in blocks {
        let (across, tile) = (across(tile * N), tiles.lane_group(tile).as_chunks::<N>().0);
        for first_row in (top..rows.min(top + BLOCK_ROWS)).step_by(ROWS) {
            let down: [usize; ROWS] = from_fn(|at| (first_row + at).min(rows - 1));
            let factors: [&[Octet]; ROWS] = from_fn(|at| &a[down[at] * depth..][..tile.len()]);
            let mut sums = [[V::splat(simd, 0.0); VECTORS]; ROWS];
            for (term, b) in tile.iter().enumerate() {
                for row in 0..ROWS {
                    let a = V::join(simd, &factors[row][term], &factors[row][term]);
                    for vector in 0..VECTORS {
                        let b = V::join(simd, &b[vector * V::OCTETS], &b[(vector + 1) * V::OCTETS - 1]);
                        sums[row][vector] = a.mul_add(b, sums[row][vector]);
                    }
                }
            }
            for row in 0..ROWS {
                for at in 0..N {
                    output[down[row] * columns + across[at]] = sums[row][at / V::OCTETS].octet(at % V::OCTETS);
                }
            }
        }
    }
}

pub fn pick(pick: &Pick, from: &[Octet], positions: &[Octet], to: &mut [Octet]) {
    for (index, to) in to.iter_mut().enumerate() {
        let source = |lane: usize| pick.source(index, |at| positions[at].0[lane]);
        to.0 = std::array::from_fn(|lane| source(lane).map_or(f32::NAN, |source| from[source].0[lane]));
    }
}
