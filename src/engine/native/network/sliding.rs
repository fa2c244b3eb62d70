//! Windows that stay within one plane: pools, depthwise convolutions, and the one tap of a faulty weight.

use std::ops::Range;

use fearless_simd::dispatch;

use super::tensor::Octet;
use super::threads::Threads;
use crate::engine::native::level::level;
use crate::model::op::{Fold, Window};

/// The output positions along `axis` at which `tap` falls on the input.
fn reach(window: &Window, axis: usize, tap: usize) -> Range<usize> {
    let first_at = |edge: usize| {
        edge.saturating_sub(tap * window.dilation[axis]).div_ceil(window.stride[axis]).min(window.output[axis])
    };
    first_at(window.pad[axis])..first_at(window.pad[axis] + window.input[axis])
}

/// Folds into each element of an output plane the input that one `tap` meets there. `padding` stands for what lies
/// beyond the edges, where that matters.
#[inline(always)]
fn fold_tap(
    window: &Window,
    tap: usize,
    from: &[Octet],
    to: &mut [Octet],
    padding: Option<f32>,
    fold: impl Fn(f32, f32) -> f32,
) {
    if *window == Window::pointwise(window.output) {
        for (to, &from) in to.iter_mut().zip(from) {
            *to = to.zip(from, &fold);
        }
        return;
    }
    let tap = [tap / window.size[1], tap % window.size[1]];
    let (down, across) = (reach(window, 0, tap[0]), reach(window, 1, tap[1]));
    let source =
        |axis: usize, at: usize| at * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad[axis];
    for (row, to) in to.chunks_mut(window.output[1]).enumerate() {
        let inside = if down.contains(&row) { across.clone() } else { 0..0 };
        if !inside.is_empty() {
            let from = &from[source(0, row) * window.input[1] + source(1, inside.start)..];
            for (at, to) in to[inside.clone()].iter_mut().enumerate() {
                *to = to.zip(from[at * window.stride[1]], &fold);
            }
        }
        if let Some(padding) = padding {
            for column in (0..inside.start).chain(inside.end..to.len()) {
                to[column] = to[column].zip(Octet::splat(padding), &fold);
            }
        }
    }
}

/// Adds `weight` times one tap's input to a plane. Padding is zero, and a weight that is not finite turns it into NaN.
pub fn add_tap(window: &Window, tap: usize, weight: f32, from: &[Octet], to: &mut [Octet]) {
    let padding = (!weight.is_finite()).then_some(0.0);
    dispatch!(level(), _ => fold_tap(window, tap, from, to, padding, |sum, x| sum + weight * x));
}

/// One plane of a depthwise convolution.
pub fn depthwise(window: &Window, weights: &[f32], bias: f32, from: &[Octet], to: &mut [Octet]) {
    to.fill(Octet::default());
    weights.iter().enumerate().for_each(|(tap, &weight)| add_tap(window, tap, weight, from, to));
    to.iter_mut().for_each(|sum| *sum = sum.zip(Octet::splat(bias), |sum, bias| sum + bias));
}

/// Pools whole planes.
pub fn pool(fold: Fold, window: &Window, from: &[Octet], to: &mut [Octet], threads: Threads) {
    let is_reduction = window.output == [1, window.input[1]] && window.size == [window.input[0], 1];
    let by_columns = is_reduction && window.pad == [0; 2] && [window.stride[1], window.dilation[0]] == [1; 2];
    let by_columns = by_columns && window.input[1] > 1;
    let unit = if by_columns && to.len() == window.output_area() { 1 } else { window.output_area() };
    threads.each_piece(to, unit, |first, to| {
        let from = &from[first / window.output_area() * window.input_area() + first % window.output_area()..];
        dispatch!(level(), _ => match fold {
            Fold::Max => {
                let larger = |most: f32, x: f32| if x > most || x.is_nan() { x } else { most };
                fold_windows(window, by_columns, from, to, f32::NEG_INFINITY, larger)
            }
            Fold::Sum | Fold::Mean { .. } => fold_windows(window, by_columns, from, to, 0.0, |sum, x| sum + x),
        })
    });
    if let Fold::Mean { counted } = fold {
        let [rows, columns] = [0, 1].map(|axis| {
            let taps = |at| taps_within(window, axis, at, [counted[axis], counted[axis + 2]]).len();
            Vec::from_iter((0..window.output[axis]).map(taps))
        });
        let divisors = rows.iter().flat_map(|rows| columns.iter().map(move |columns| (rows * columns) as f32));
        to.iter_mut()
            .zip(divisors.cycle())
            .for_each(|(sum, count)| *sum = sum.zip(Octet::splat(count), |sum, count| sum / count));
    }
}

/// Folds each window into an element of `to`. Windows that are whole columns are folded side by side, row after row,
/// and `to` may then be only some columns of one plane.
#[inline(always)]
fn fold_windows(
    window: &Window,
    by_columns: bool,
    from: &[Octet],
    to: &mut [Octet],
    start: f32,
    fold: impl Fn(f32, f32) -> f32,
) {
    if by_columns {
        for (from, to) in from.chunks(window.input_area()).zip(to.chunks_mut(window.output_area())) {
            to.fill(Octet::splat(start));
            for row in from.chunks(window.input[1]) {
                for (to, &from) in to.iter_mut().zip(row) {
                    *to = to.zip(from, &fold);
                }
            }
        }
        return;
    }
    // For each output row, and then column: the first position that it reads, and how many.
    let [rows, columns] = [0, 1].map(|axis| {
        let span = |at: usize| {
            let taps = taps_within(window, axis, at, [0; 2]);
            (
                (at * window.stride[axis] + taps.start * window.dilation[axis]).saturating_sub(window.pad[axis]),
                taps.len(),
            )
        };
        Vec::from_iter((0..window.output[axis]).map(span))
    });
    for (from, to) in from.chunks(window.input_area()).zip(to.chunks_mut(window.output_area())) {
        for (to, &(top, height)) in to.chunks_mut(columns.len()).zip(&rows) {
            for (to, &(left, width)) in to.iter_mut().zip(&columns) {
                let mut folded = Octet::splat(start);
                for row in 0..height {
                    let first = (top + row * window.dilation[0]) * window.input[1] + left;
                    for column in 0..width {
                        folded = folded.zip(from[first + column * window.dilation[1]], &fold);
                    }
                }
                *to = folded;
            }
        }
    }
}

/// The taps along `axis` of the window `at` a position that fall on the input, or within a `margin` around it.
fn taps_within(window: &Window, axis: usize, at: usize, margin: [usize; 2]) -> Range<usize> {
    let corner = (at * window.stride[axis]) as isize - window.pad[axis] as isize;
    let before = |edge: isize| ((edge - corner).max(0) as usize).div_ceil(window.dilation[axis]).min(window.size[axis]);
    before(-(margin[0] as isize))..before((window.input[axis] + margin[1]) as isize)
}
