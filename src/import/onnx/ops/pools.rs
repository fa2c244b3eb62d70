//! The pooling operators.

use super::super::call::Call;
use super::super::item::Item;
use super::operator::Operator;
use super::window::{Placement, pair};
use crate::error::Built;
use crate::model::builder::Slide;
use crate::model::network::ValueId;
use crate::model::op::Fold;

pub const OPERATORS: &[Operator] = &[
    Operator::new("MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides", |call| {
        // `storage_order` affects only the output of indices, which no node may read.
        call.attributes.have_no_effect(&["storage_order"]);
        pool(call, Fold::Max)
    }),
    Operator::new("AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", |call| {
        pool(call, Fold::MEAN)
    }),
    Operator::new("GlobalMaxPool", "", |call| global_pool(call, Fold::Max)),
    Operator::new("GlobalAveragePool", "", |call| global_pool(call, Fold::MEAN)),
];

fn pool(call: &mut Call<'_, '_>, fold: Fold) -> Built<Item> {
    let (x, size, slide) = windows(call)?;
    let fold = if call.attributes.flag("count_include_pad", false)? { Fold::Mean { counted: slide.pad } } else { fold };
    Ok(call.builder.pool(x, fold, size, slide)?.into())
}

/// A pool's input, the size of its window, and how the window moves.
pub fn windows(call: &mut Call<'_, '_>) -> Built<(ValueId, [usize; 2], Slide)> {
    let placement = Placement::read(call.attributes)?;
    let size = pair(call.attributes, "kernel_shape")?.ok_or("kernel_shape is missing")?;
    let x = call.value(0)?;
    Ok((x, size, placement.slide(call.builder.shape(x), size)?))
}

fn global_pool(call: &mut Call<'_, '_>, fold: Fold) -> Built<Item> {
    let x = call.value(0)?;
    Ok(call.builder.global_pool(x, fold)?.into())
}
