//! One task of a wide layer: gathers its inputs block by block, sums them, and transposes the sums into the output.

use std::array::from_fn;
use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::prelude::*;
use fearless_simd::{Simd, dispatch, f32x8};

use super::super::tensor::{LANES, Octet, Row, STRIP, Tensor};
use super::block::{BLOCK, Column, Sums};
use super::bytes::{self, ByteWeights};
use super::floats;
use super::prefetch::Prefetcher;
use super::windows::{Input, Windows};
use crate::engine::native::level::level;
use crate::model::op::Linear;

#[derive(Clone, Copy)]
pub enum Weights<'a> {
    /// For each strip of each group, a row for each product of a sum. Zero inputs may be skipped only if all weights
    /// are finite, since zero times infinity is NaN.
    Floats {
        rows: &'a [Row],
        are_finite: bool,
    },
    Bytes(&'a ByteWeights),
}

pub struct Task<'a> {
    pub linear: &'a Linear,
    pub weights: Weights<'a>,
    pub bias: Option<&'a [f32]>,
    pub inputs: &'a [Input<'a>],
    pub columns: Range<usize>,
    pub group: usize,
    /// The task's strips, counted within its group.
    pub strips: Range<usize>,
}

impl Task<'_> {
    /// `target` gives the task's channels of a lane group's output.
    pub fn run<'t, 'o: 't>(&self, target: impl Fn(usize) -> &'t Mutex<&'o mut [Octet]>) {
        let (count, area) = (self.columns.len(), self.linear.window.output_area());
        let mut memory = Tensor::holding::<Sums>(self.strips.len() * count);
        let sums: &mut [Sums] = memory.cast(self.strips.len() * count);
        self.sum(sums);
        let mut first = self.columns.start;
        while first < self.columns.end {
            let pixels = first % area..area.min(first % area + self.columns.end - first);
            let mut target = target(first / area).lock().expect("no task panics");
            let strips = target.chunks_mut(STRIP * area).zip(sums.chunks(count)).zip(self.strips.clone());
            for ((planes, sums), strip) in strips {
                let sums = &sums[first - self.columns.start..][..pixels.len()];
                dispatch!(level(), simd => transpose(simd, sums, &self.bias(strip), planes, (area, pixels.start)));
            }
            first += pixels.len();
        }
    }

    /// Computes the task's `sums`, strip by strip and then column by column.
    fn sum(&self, sums: &mut [Sums]) {
        let (linear, count) = (self.linear, self.columns.len());
        let (depth, area) = (linear.depth(), linear.window.output_area());
        let first_strip = self.group * (linear.outputs / linear.groups).div_ceil(STRIP) + self.strips.start;
        let trials = Vec::from_iter(self.columns.clone().map(|column| self.inputs[column / area].trials));
        let (mut windows, mut memory) =
            (Windows::new(linear, self.inputs, self.columns.clone(), self.group), Tensor::holding::<Column>(count));
        let columns: &mut [Column] = memory.cast(count);
        match self.weights {
            Weights::Floats { rows, are_finite } => {
                bytemuck::fill_zeroes(sums);
                let rows = &rows[first_strip * depth..][..self.strips.len() * depth];
                for block in blocks(depth, BLOCK) {
                    windows.move_to(block.clone());
                    floats::gather(&windows, columns, are_finite);
                    let weights = |strip: usize| &rows[strip * depth..][block.clone()];
                    let prefetcher = Prefetcher { windows: &windows, rows, depth, columns: count, block: &block };
                    floats::multiply(weights, (columns, &trials), sums, prefetcher);
                }
            }
            Weights::Bytes(weights) => {
                weights.start(first_strip, count, sums);
                for block in blocks(depth, bytes::PRODUCTS) {
                    windows.move_to(block.clone());
                    weights.gather(&windows, columns);
                    weights.multiply(first_strip, block, columns, &trials, sums);
                }
                bytes::to_floats(sums);
            }
        }
    }

    /// The bias of a strip. Adding minus zero changes no sum.
    fn bias(&self, strip: usize) -> Row {
        let outputs = self.linear.outputs / self.linear.groups;
        let own = self.bias.map_or(&[][..], |bias| &bias[self.group * outputs..][..outputs][strip * STRIP..]);
        Row(from_fn(|channel| own.get(channel).copied().unwrap_or(-0.0)))
    }
}

/// Cuts the products of a sum into blocks of `size`.
fn blocks(depth: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..depth).step_by(size).map(move |first| first..depth.min(first + size))
}

/// Adds `bias` to one strip of `sums`, and writes them to the pixels from `first` on of `planes`, each of `area`.
#[inline(always)]
fn transpose<S: Simd>(simd: S, sums: &[Sums], bias: &Row, planes: &mut [Octet], (area, first): (usize, usize)) {
    for (eighth, planes) in planes.chunks_mut(LANES * area).enumerate().take(STRIP / LANES) {
        let eight_of = |row: &Row| f32x8::load_array(simd, row.0.as_chunks().0[eighth]);
        for (pixel, sums) in (first..).zip(sums) {
            let mut square = [eight_of(bias); LANES];
            for lane in 0..LANES {
                square[lane] += eight_of(&sums[lane]);
            }
            // Interleaving the two halves three times transposes a square of eight.
            for _ in 0..3 {
                let before = square;
                for at in 0..LANES / 2 {
                    (square[2 * at], square[2 * at + 1]) = before[at].interleave(before[at + LANES / 2]);
                }
            }
            for (channel, lanes) in square.into_iter().enumerate() {
                if let Some(to) = planes.get_mut(channel * area + pixel) {
                    *to = Octet(lanes.into());
                }
            }
        }
    }
}
