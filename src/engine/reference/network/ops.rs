//! Each operation, on a batch of inputs that lie one after another.

use std::ops::Range;

use super::linear;
use crate::model::network::{Network, Node, Operand};
use crate::model::op::{Binary, Fold, Norm, Op, Pool, Unary, Window};
use crate::model::{layout, shape};

/// Runs `node` on `batch` inputs. `data` has each operand: a computed one for every input, a stored one once.
pub fn run(network: &Network, node: &Node, data: &[&[f32]], batch: usize) -> Vec<f32> {
    let output = network.value(node.output);
    let x = data[0];
    let of_input = |operand: usize, input: usize| match &node.operands[operand] {
        Operand::Value(_) => &data[operand][input * (data[operand].len() / batch)..][..data[operand].len() / batch],
        Operand::Stored(_) => data[operand],
    };
    let each_input = |append: &dyn Fn(usize, &mut Vec<f32>)| {
        let mut y = Vec::with_capacity(batch * output.elements());
        (0..batch).for_each(|input| append(input, &mut y));
        y
    };
    match &node.op {
        Op::Linear(layer) => linear::run(layer, x, data[1], data.get(2).copied()),
        Op::Product(product) => linear::product(product, x, data[1]),
        Op::Lookup(lookup) => {
            let nothing = vec![f32::NAN; lookup.width];
            let row = |id: &f32| lookup.row(*id).map_or(&nothing[..], |row| &data[1][row * lookup.width..]);
            x.iter().flat_map(|id| &row(id)[..lookup.width]).copied().collect()
        }
        Op::Norm(norm) => normalise(*norm, data, shape::around(&output.shape, 1)[2]),
        Op::Unary(function) => unary(*function, x),
        Op::Binary(function) => {
            let strides =
                [0, 1].map(|operand| broadcast_strides(network.shape(&node.operands[operand]), &output.shape));
            let axes = merged_axes(&output.shape, &strides);
            each_input(&|input, y| binary(*function, &axes, of_input(0, input), of_input(1, input), y))
        }
        Op::Pool(pool) => fold_windows(pool, x),
        Op::Reshape => x.to_vec(),
        Op::Concat { axis } => each_input(&|input, y| {
            let slabs = shape::around(&output.shape, *axis)[0];
            for slab in 0..slabs {
                for part in (0..data.len()).map(|operand| of_input(operand, input)) {
                    y.extend_from_slice(&part[slab * (part.len() / slabs)..][..part.len() / slabs]);
                }
            }
        }),
        Op::Gather { sources, fill } => {
            each_input(&|input, y| y.extend(layout::gather(of_input(0, input), sources, *fill)))
        }
        Op::Store(codec) => each_input(&|input, y| {
            let values = of_input(0, input).iter().enumerate();
            y.extend(values.map(|(index, &value)| codec.decode(index, codec.encode(index, value))));
        }),
    }
}

fn normalise(norm: Norm, data: &[&[f32]], plane: usize) -> Vec<f32> {
    let mut y = Vec::with_capacity(data[0].len());
    for (x, channel) in data[0].chunks(plane).zip((0..data[1].len()).cycle()) {
        let [scale, shift, mean, variance] = [1, 2, 3, 4].map(|operand| data[operand][channel]);
        let deviation = (variance + norm.inside).sqrt() + norm.outside;
        y.extend(x.iter().map(|x| (x - mean) / deviation * scale + shift));
    }
    y
}

fn unary(function: Unary, x: &[f32]) -> Vec<f32> {
    let x = x.iter().copied();
    // Naming the commonest functions lets the compiler make a loop for each, with no choice left inside it.
    match function {
        Unary::Clip { low, high } => x.map(|x| Unary::Clip { low, high }.apply(x)).collect(),
        Unary::LeakyRelu { slope } => x.map(|x| Unary::LeakyRelu { slope }.apply(x)).collect(),
        _ => x.map(|x| function.apply(x)).collect(),
    }
}

/// The strides of an operand of shape `from` along the axes of `to`: zero where it is repeated.
fn broadcast_strides(from: &[usize], to: &[usize]) -> Vec<usize> {
    let from = shape::with_rank(from, to.len());
    shape::strides(&from).into_iter().zip(from).map(|(stride, length)| if length == 1 { 0 } else { stride }).collect()
}

/// Each axis's length and the two operands' strides along it, with contiguous neighbouring axes merged.
fn merged_axes(shape: &[usize], strides: &[Vec<usize>; 2]) -> Vec<(usize, [usize; 2])> {
    let mut axes = vec![(1, [0, 0])];
    for (axis, &length) in shape.iter().enumerate().filter(|(_, length)| **length > 1) {
        let steps = [strides[0][axis], strides[1][axis]];
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * length) => *outer = (outer.0 * length, steps),
            _ => axes.push((length, steps)),
        }
    }
    axes
}

fn binary(function: Binary, axes: &[(usize, [usize; 2])], a: &[f32], b: &[f32], y: &mut Vec<f32>) {
    let (length, [a_step, b_step]) = axes[0];
    if axes.len() > 1 {
        return (0..length).for_each(|at| binary(function, &axes[1..], &a[at * a_step..], &b[at * b_step..], y));
    }
    let pairs = (0..length).map(|at| (a[at * a_step], b[at * b_step]));
    match function {
        Binary::Add => y.extend(pairs.map(|(a, b)| a + b)),
        Binary::Mul => y.extend(pairs.map(|(a, b)| a * b)),
        _ => y.extend(pairs.map(|(a, b)| function.apply(a, b))),
    }
}

/// The taps along `axis` of the window at `position` that fall on the input, or within `margin` before and after it.
fn taps_within(window: &Window, axis: usize, position: usize, margin: [usize; 2]) -> Range<usize> {
    let first_at = |edge: usize| {
        edge.saturating_sub(position * window.stride[axis]).div_ceil(window.dilation[axis]).min(window.size[axis])
    };
    first_at(window.pad[axis].saturating_sub(margin[0]))..first_at(window.pad[axis] + window.input[axis] + margin[1])
}

fn fold_windows(pool: &Pool, x: &[f32]) -> Vec<f32> {
    let window = &pool.window;
    let counted = if let Fold::Mean { counted } = pool.fold { counted } else { [0; 4] };
    // For each output row, and then each output column: the first input position that the pooling window covers, how
    // many input positions it covers, and how many positions an average divides by, which may include padding.
    let [rows, columns] = [0, 1].map(|axis| {
        let span = |position: usize| {
            let taps = taps_within(window, axis, position, [0, 0]);
            let first = position * window.stride[axis] + taps.start * window.dilation[axis];
            let count = taps_within(window, axis, position, [counted[axis], counted[axis + 2]]).len();
            (first.saturating_sub(window.pad[axis]), taps.len(), count)
        };
        (0..window.output[axis]).map(span).collect::<Vec<_>>()
    });
    let is_max = pool.fold == Fold::Max;
    let mut y = Vec::with_capacity(x.len() / window.input_area() * window.output_area());
    for plane in x.chunks(window.input_area()) {
        for &(top, height, counted_rows) in &rows {
            y.extend(columns.iter().map(|&(left, width, counted_columns)| {
                let mut folded = if is_max { f32::NEG_INFINITY } else { 0.0 };
                for row in 0..height {
                    let start = (top + row * window.dilation[0]) * window.input[1] + left;
                    for column in 0..width {
                        let tap = plane[start + column * window.dilation[1]];
                        folded = if is_max { Binary::Max.apply(folded, tap) } else { folded + tap };
                    }
                }
                match pool.fold {
                    Fold::Mean { .. } => folded / (counted_rows * counted_columns) as f32,
                    Fold::Max | Fold::Sum => folded,
                }
            }));
        }
    }
    y
}
