//! Convolutions, dense layers and products of activations, as matrix products.

use std::ops::Range;

use crate::model::op::{Linear, Product, Window};

/// The most elements in one band of windows that are unrolled into matrix columns (im2col): 1 MiB, which stays in a
/// core's cache.
const BAND_ELEMENTS: usize = 1 << 18;

/// Applies `linear` to each of the inputs in `x`.
pub fn run(linear: &Linear, x: &[f32], kernel: &[f32], bias: Option<&[f32]>) -> Vec<f32> {
    let window = &linear.window;
    let batch = x.len() / (linear.inputs * window.input_area());
    let mut y = vec![0.0; batch * linear.outputs * window.output_area()];
    if *window == Window::POINT && linear.groups == 1 {
        let inputs = Matrix { data: x, strides: [1, linear.inputs] };
        let kernel = Matrix { data: kernel, strides: [linear.inputs, 1] };
        multiply([linear.outputs, linear.inputs, batch], kernel, inputs, &mut y, [1, linear.outputs]);
    } else {
        convolve(linear, x, kernel, &mut y);
    }
    if let Some(bias) = bias {
        for (plane, bias) in y.chunks_mut(window.output_area()).zip(bias.iter().cycle()) {
            plane.iter_mut().for_each(|value| *value += bias);
        }
    }
    y
}

/// Multiplies each matrix in `a` by the one in the same place in `b`.
pub fn product(product: &Product, a: &[f32], b: &[f32]) -> Vec<f32> {
    let &Product { rows, depth, columns, .. } = product;
    let mut y = vec![0.0; a.len() / depth * columns];
    for ((a, b), y) in a.chunks(rows * depth).zip(b.chunks(depth * columns)).zip(y.chunks_mut(rows * columns)) {
        let (a, b) = (Matrix { data: a, strides: [depth, 1] }, Matrix { data: b, strides: [columns, 1] });
        multiply([rows, depth, columns], a, b, y, [columns, 1]);
    }
    y
}

fn convolve(linear: &Linear, x: &[f32], kernel: &[f32], y: &mut [f32]) {
    let (window, depth) = (&linear.window, linear.depth());
    let (area, outputs) = (window.output_area(), linear.outputs / linear.groups);
    let [rows, columns] = window.output;
    let band_rows = (BAND_ELEMENTS / (depth * columns)).max(1);
    let mut band = Vec::new();
    let groups = x.chunks(linear.inputs / linear.groups * window.input_area()).zip(y.chunks_mut(outputs * area));
    for ((x, y), kernel) in groups.zip(kernel.chunks(outputs * depth).cycle()) {
        for top in (0..rows).step_by(band_rows) {
            let band_of = top..rows.min(top + band_rows);
            let width = band_of.len() * columns;
            band.clear();
            band.resize(depth * width, 0.0);
            unroll(window, x, band_of, &mut band);
            let (kernel, band) =
                (Matrix { data: kernel, strides: [depth, 1] }, Matrix { data: &band, strides: [width, 1] });
            multiply([outputs, depth, width], kernel, band, &mut y[top * columns..], [area, 1]);
        }
    }
}

/// Fills `band`, which is all zero, with one line for each channel and tap: what the tap reads at each position of the
/// output's `rows`.
fn unroll(window: &Window, x: &[f32], rows: Range<usize>, band: &mut [f32]) {
    let (columns, stride) = (window.output[1], window.stride[1]);
    for (line, out) in band.chunks_mut(rows.len() * columns).enumerate() {
        let plane = &x[line / window.taps() * window.input_area()..];
        let tap = [line / window.size[1] % window.size[0], line % window.size[1]];
        let (down, across) = (reach(window, 0, tap[0]), reach(window, 1, tap[1]));
        if across.is_empty() {
            continue;
        }
        let source =
            |axis: usize, at: usize| at * window.stride[axis] + tap[axis] * window.dilation[axis] - window.pad[axis];
        let left = source(1, across.start);
        for row in rows.start.max(down.start)..rows.end.min(down.end) {
            let from = &plane[source(0, row) * window.input[1] + left..];
            let to = &mut out[(row - rows.start) * columns..][across.clone()];
            if stride == 1 {
                to.copy_from_slice(&from[..to.len()]);
            } else {
                to.iter_mut().enumerate().for_each(|(column, to)| *to = from[column * stride]);
            }
        }
    }
}

/// The output positions along `axis` at which `tap` falls on the input.
fn reach(window: &Window, axis: usize, tap: usize) -> Range<usize> {
    let first_at = |edge: usize| edge.saturating_sub(tap * window.dilation[axis]).div_ceil(window.stride[axis]);
    first_at(window.pad[axis])..first_at(window.pad[axis] + window.input[axis]).min(window.output[axis])
}

#[derive(Clone, Copy)]
struct Matrix<'a> {
    data: &'a [f32],
    /// The distance in elements from one row to the next, and from one column to the next.
    strides: [usize; 2],
}

/// Writes the product of `a`, which is `m` by `k`, and `b`, which is `k` by `n`, to `c`.
fn multiply([m, k, n]: [usize; 3], a: Matrix<'_>, b: Matrix<'_>, c: &mut [f32], c_strides: [usize; 2]) {
    let last = |rows: usize, columns: usize, strides: [usize; 2]| (rows - 1) * strides[0] + (columns - 1) * strides[1];
    assert!(last(m, k, a.strides) < a.data.len() && last(k, n, b.strides) < b.data.len());
    assert!(last(m, n, c_strides) < c.len() && (c_strides == [1, m] || (c_strides[1] == 1 && c_strides[0] >= n)));
    let [[a0, a1], [b0, b1], [c0, c1]] = [a.strides, b.strides, c_strides].map(|pair| pair.map(|by| by as isize));
    // SAFETY: the assertions keep each matrix inside its slice and the elements of `c` apart, and `c` is borrowed
    // mutably, so it overlaps neither factor.
    unsafe {
        matrixmultiply::sgemm(
            m,
            k,
            n,
            1.0,
            a.data.as_ptr(),
            a0,
            a1,
            b.data.as_ptr(),
            b0,
            b1,
            0.0,
            c.as_mut_ptr(),
            c0,
            c1,
        );
    }
}
