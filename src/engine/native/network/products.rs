//! Products of two activations, and embeddings, on one lane group of trials.

use std::array::from_fn;

use fearless_simd::prelude::*;
use fearless_simd::{Level, Simd, dispatch, f32x8};

use super::tensor::Octet;
use crate::model::op::{Lookup, Product};

/// The number of rows and of columns that are summed together. With their operands they fill the 16 registers of AVX2.
const ROWS: usize = 4;
const COLUMNS: usize = 3;

pub fn product(product: &Product, a: &[Octet], b: &[Octet], output: &mut [Octet]) {
    let &Product { rows, depth, columns, .. } = product;
    let factors = a.chunks(rows * depth).zip(b.chunks(depth * columns));
    for ((a, b), output) in factors.zip(output.chunks_mut(rows * columns)) {
        dispatch!(Level::new(), simd => multiply(simd, product, a, b, output));
    }
}

#[inline(always)]
fn multiply<S: Simd>(simd: S, product: &Product, a: &[Octet], b: &[Octet], output: &mut [Octet]) {
    let &Product { rows, depth, columns, .. } = product;
    for first_column in (0..columns).step_by(COLUMNS) {
        // The last tile repeats its last row or column.
        let across: [usize; COLUMNS] = from_fn(|at| (first_column + at).min(columns - 1));
        for first_row in (0..rows).step_by(ROWS) {
            let down: [usize; ROWS] = from_fn(|at| (first_row + at).min(rows - 1));
            let mut sums = [[f32x8::splat(simd, 0.0); COLUMNS]; ROWS];
            for (term, b) in b.chunks(columns).enumerate() {
                for (sums, row) in sums.iter_mut().zip(down) {
                    let a = f32x8::load_array(simd, a[row * depth + term].0);
                    for (sum, column) in sums.iter_mut().zip(across) {
                        *sum = a.mul_add(f32x8::load_array(simd, b[column].0), *sum);
                    }
                }
            }
            for (row, sums) in down.into_iter().zip(sums) {
                for (column, sum) in across.into_iter().zip(sums) {
                    output[row * columns + column] = Octet(sum.into());
                }
            }
        }
    }
}

pub fn lookup(lookup: &Lookup, ids: &[Octet], table: &[f32], output: &mut [Octet]) {
    for (output, ids) in output.chunks_mut(lookup.width).zip(ids) {
        let rows = ids.0.map(|id| lookup.row(id));
        for (at, element) in output.iter_mut().enumerate() {
            *element = Octet(rows.map(|row| row.map_or(f32::NAN, |row| table[row * lookup.width + at])));
        }
    }
}
