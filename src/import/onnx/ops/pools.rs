//! Pools, reductions and softmax.

use super::super::call::{Call, axes, position};
use super::super::item::Item;
use super::operator::Operator;
use super::window::{Placement, pair};
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::network::ValueId;
use crate::model::op::Fold;

const REDUCTION: &str = "axes keepdims noop_with_empty_axes";

pub const OPERATORS: &[Operator] = &[
    Operator::new("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", |call| {
        pool(call, Fold::Max)
    }),
    Operator::new("AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", |call| {
        pool(call, Fold::MEAN)
    }),
    Operator::new("GlobalMaxPool", "", |call| Ok(call.builder.global_pool(call.value(0)?, Fold::Max)?.into())),
    Operator::new("GlobalAveragePool", "", |call| Ok(call.builder.global_pool(call.value(0)?, Fold::MEAN)?.into())),
    Operator::new("ReduceMax", REDUCTION, |call| reduce(call, Fold::Max)),
    Operator::new("ReduceMean", REDUCTION, |call| reduce(call, Fold::MEAN)),
    Operator::new("ReduceSum", REDUCTION, |call| reduce(call, Fold::Sum)),
    Operator::new("Softmax", "axis", |call| softmax(call, Builder::softmax)),
    Operator::new("LogSoftmax", "axis", |call| softmax(call, Builder::log_softmax)),
];

fn pool(call: &mut Call<'_, '_>, fold: Fold) -> Built<Item> {
    let placement = Placement::read(call.attributes)?;
    let size = pair(call.attributes, "kernel_shape")?.ok_or("kernel_shape is missing")?;
    let x = call.value(0)?;
    let slide = placement.slide(call.builder.shape(x), size)?;
    let fold = if call.attributes.flag("count_include_pad", false)? { Fold::Mean { counted: slide.pad } } else { fold };
    Ok(call.builder.pool(x, fold, size, slide)?.into())
}

fn reduce(call: &mut Call<'_, '_>, fold: Fold) -> Built<Item> {
    let x = call.value(0)?;
    let rank = call.builder.shape(x).len();
    let axes = match call.ints_of("axes", 1)? {
        Some(given) => axes(&given, rank)?,
        None if call.attributes.flag("noop_with_empty_axes", false)? => Vec::new(),
        None => (0..rank).collect(),
    };
    call.within_one_input(&axes)?;
    Ok(call.builder.reduce(x, fold, &axes, call.attributes.flag("keepdims", true)?)?.into())
}

fn softmax(call: &mut Call<'_, '_>, build: fn(&mut Builder, ValueId, &[usize]) -> Built<ValueId>) -> Built<Item> {
    let (given, x) = (call.attributes.int("axis")?, call.value(0)?);
    let rank = call.builder.shape(x).len();
    // Before opset 13 it covers every axis from the given one on.
    let axes: Vec<usize> = match call.opset {
        ..13 => (position(given.unwrap_or(1), rank, "axis")?..rank).collect(),
        _ => vec![position(given.unwrap_or(-1), rank, "axis")?],
    };
    call.within_one_input(&axes)?;
    Ok(build(call.builder, x, &axes)?.into())
}
