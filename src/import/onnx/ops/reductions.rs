//! Operators that work along whole axes: reductions, the argmax, running sums and softmax.

use super::super::call::{Call, axes, position};
use super::super::item::{Item, Numbers};
use super::super::proto::DataType;
use super::super::terms::Term;
use super::operator::Operator;
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::network::ValueId;
use crate::model::op::{Binary, Fold, Unary};

const REDUCTION: &str = "axes keepdims noop_with_empty_axes";
const ARGMAX: &str = "axis keepdims select_last_index";

pub const OPERATORS: &[Operator] = &[
    Operator::new("ReduceMean", REDUCTION, mean),
    Operator::new("ReduceSum", REDUCTION, |call| by_formula(call, |x, axes| x.fold(Fold::Sum, axes))).wrapping(),
    Operator::new("ReduceMax", REDUCTION, |call| by_formula(call, |x, axes| x.fold(Fold::Max, axes))),
    Operator::new("ReduceMin", REDUCTION, |call| by_formula(call, |x, axes| -(-x).fold(Fold::Max, axes))),
    Operator::new("ReduceL1", REDUCTION, |call| by_formula(call, |x, axes| x.abs().fold(Fold::Sum, axes))).wrapping(),
    Operator::new("ReduceL2", REDUCTION, length),
    Operator::new("ReduceSumSquare", REDUCTION, |call| by_formula(call, |x, axes| (x * x).fold(Fold::Sum, axes)))
        .wrapping(),
    Operator::new("ReduceLogSum", REDUCTION, |call| by_formula(call, |x, axes| x.fold(Fold::Sum, axes).ln())),
    Operator::new("ReduceLogSumExp", REDUCTION, |call| {
        by_formula(call, |x, axes| {
            let largest = x.fold(Fold::Max, axes).clip(f32::MIN, f32::MAX);
            (x - largest).exp().fold(Fold::Sum, axes).ln() + largest
        })
    }),
    Operator::new("ReduceProd", REDUCTION, |call| reduction(call, product)).wrapping(),
    Operator::new("ArgMax", ARGMAX, |call| arg_extreme(call, 1.0)),
    Operator::new("ArgMin", ARGMAX, |call| arg_extreme(call, -1.0)),
    Operator::new("CumSum", "exclusive reverse", running_sum).wrapping(),
    Operator::new("Softmax", "axis", |call| softmax(call, Builder::softmax)),
    Operator::new("LogSoftmax", "axis", |call| softmax(call, Builder::log_softmax)),
];

pub fn by_formula(call: &mut Call<'_, '_>, formula: for<'t> fn(Term<'t>, &[usize]) -> Term<'t>) -> Built<Item> {
    reduction(call, |call, x, axes| call.compute([x], |[x]| formula(x, axes)))
}

fn mean(call: &mut Call<'_, '_>) -> Built<Item> {
    if !is_of_computed_integers(call)? {
        return by_formula(call, |x, axes| x.fold(Fold::MEAN, axes));
    }
    call.notes.changed_in_0_2();
    reduction(call, |call, x, axes| {
        let count: usize = axes.iter().map(|&axis| call.shape(x)[axis]).product();
        call.compute([x], |[x]| x.fold(Fold::Sum, axes).with(Binary::Quotient, count as f32))
    })
}

fn length(call: &mut Call<'_, '_>) -> Built<Item> {
    if !is_of_computed_integers(call)? {
        return by_formula(call, |x, axes| (x * x).fold(Fold::Sum, axes).sqrt());
    }
    call.notes.changed_in_0_2();
    // A device's square root of a perfect square may be just below the whole number, so the result is corrected.
    by_formula(call, |x, axes| {
        let square = (x * x).fold(Fold::Sum, axes);
        let nearest = square.sqrt().map(Unary::Round);
        nearest - square.less(nearest * nearest)
    })
}

fn is_of_computed_integers(call: &Call<'_, '_>) -> Built<bool> {
    call.input(0).map(|x| x.is_value() && call.kind(&x).is_whole())
}

/// Lowers a reduction over the node's axes. `fold` must leave those axes with length 1.
fn reduction(call: &mut Call<'_, '_>, fold: impl Fn(&mut Call<'_, '_>, &Item, &[usize]) -> Built<Item>) -> Built<Item> {
    let x = call.input(0)?;
    let rank = call.shape(&x).len();
    let none_by_default = call.attributes.flag("noop_with_empty_axes", false)?;
    let axes = match call.ints_of("axes", 1)? {
        Some(given) => axes(&given, rank)?,
        None if none_by_default => Vec::new(),
        None => (0..rank).collect(),
    };
    let mut folded = fold(call, &x, &axes)?;
    if folded.is_value() && call.kind(&x).is_whole() {
        folded = call.compute([&folded], |[x]| x.trunc())?;
    }
    without(call, folded, &axes)
}

/// Drops `axes` of length 1, unless the node keeps them.
fn without(call: &mut Call<'_, '_>, item: Item, axes: &[usize]) -> Built<Item> {
    if call.attributes.flag("keepdims", true)? {
        return Ok(item);
    }
    let kept = call.shape(&item).into_iter().enumerate().filter(|(axis, _)| !axes.contains(axis));
    call.reshape(&item, kept.map(|(_, length)| length).collect())
}

/// The product over `axes`. It multiplies one half of each axis by the other until one element is left.
fn product(call: &mut Call<'_, '_>, x: &Item, axes: &[usize]) -> Built<Item> {
    let mut x = call.reshape(x, call.shape(x))?;
    for &axis in axes {
        while let length @ (0 | 2..) = call.shape(&x)[axis] {
            let half = length.div_ceil(2).max(1);
            let low = call.along(&x, (axis, half), 1.0, Some)?;
            let high = call.along(&x, (axis, half), 1.0, |at| Some(half + at))?;
            x = call.combine(Binary::Mul, &low, &high)?;
        }
    }
    Ok(x)
}

/// Lowers `ArgMax` or `ArgMin`. As in NumPy, NaN counts as the extreme.
fn arg_extreme(call: &mut Call<'_, '_>, sign: f32) -> Built<Item> {
    let (last, x) = (call.attributes.flag("select_last_index", false)?, call.input(0)?);
    let (axis, shape) = (call.axis(&x, 0)?, call.shape(&x));
    let (positions, length) = (Numbers::positions(&shape, axis).into(), shape[axis] as f32);
    call.gives = Some(DataType::Int64);
    let found = call.compute([&x, &positions], |[x, at]| {
        let x = x * sign;
        let hit = x.equal(x.fold(Fold::Max, &[axis])) + x.is_nan();
        if last { (hit * at).fold(Fold::Max, &[axis]) } else { length - (hit * (length - at)).fold(Fold::Max, &[axis]) }
    })?;
    without(call, found, &[axis])
}

/// Lowers `CumSum`. It adds each element to those 1, 2, 4 and so on after it, which takes a few steps however long the
/// axis is.
fn running_sum(call: &mut Call<'_, '_>) -> Built<Item> {
    let (exclusive, reverse) = (call.attributes.flag("exclusive", false)?, call.attributes.flag("reverse", false)?);
    let x = call.input(0)?;
    let axis = position(call.scalar(1)?.ok_or("its axis is missing")? as i64, call.shape(&x).len(), "axis")?;
    let length = call.shape(&x)[axis];
    let shifted = |call: &mut Call<'_, '_>, x: &Item, by: usize| {
        call.along(x, (axis, length), 0.0, |at| if reverse { Some(at + by) } else { at.checked_sub(by) })
    };
    let mut sums = shifted(call, &x, exclusive.into())?;
    for by in (0..).map(|doublings| 1 << doublings).take_while(|&by| by < length) {
        let earlier = shifted(call, &sums, by)?;
        sums = call.combine(Binary::Add, &sums, &earlier)?;
    }
    Ok(sums)
}

type BuildSoftmax = fn(&mut Builder, ValueId, &[usize]) -> Built<ValueId>;

fn softmax(call: &mut Call<'_, '_>, build: BuildSoftmax) -> Built<Item> {
    softmax_from(call, if call.opset < 13 { 1 } else { -1 }, build)
}

pub fn softmax_from(call: &mut Call<'_, '_>, default_axis: i64, build: BuildSoftmax) -> Built<Item> {
    let x = call.value(0)?;
    let axis = call.axis(&x.into(), default_axis)?;
    // Before opset 13, a softmax covers every axis from the given one on.
    let axes = Vec::from_iter(axis..if call.opset < 13 { call.builder.shape(x).len() } else { axis + 1 });
    call.within_one_input(&axes)?;
    Ok(build(call.builder, x, &axes)?.into())
}
