//! `Split`, and the sequences that PyTorch's unoptimised export writes for it.

use super::super::call::{Call, lengths, position};
use super::super::item::Item;
use super::operator::{Lowering, Operator};
use crate::error::Built;
use crate::limits::SPLIT_PARTS;
use crate::model::layout::Layout;

pub const OPERATORS: &[Operator] = &[
    Operator::several("Split", "axis split num_outputs", split),
    Operator {
        name: "SplitToSequence",
        attributes: "axis keepdims",
        lowering: Lowering::Sequence(to_sequence),
        can_overflow: false,
    },
    Operator::new("SequenceAt", "", |call| {
        let (items, at) = (call.sequence(0)?, call.scalar(1)?.ok_or("its position is missing")?);
        Ok(items[position(at as i64, items.len(), "position")?].clone())
    }),
];

/// The tensor to split, its shape and the axis.
fn whole(call: &Call<'_, '_>) -> Built<(Item, Vec<usize>, usize)> {
    let x = call.input(0)?;
    let (shape, axis) = (call.shape(&x), call.axis(&x, 0)?);
    Ok((x, shape, axis))
}

fn split(call: &mut Call<'_, '_>) -> Built<Vec<Item>> {
    let ((_, shape, axis), count) = (whole(call)?, call.outputs.len());
    call.attributes.confirm("num_outputs", count)?;
    let sizes = match call.ints_of("split", 1)? {
        Some(given) => lengths(&given, "split")?,
        None => runs(shape[axis], shape[axis].div_ceil(count.max(1))),
    };
    if sizes.len() != count {
        return Err(format!("it has {count} outputs for {} parts", sizes.len()));
    }
    parts(call, &sizes, true)
}

fn to_sequence(call: &mut Call<'_, '_>) -> Built<Vec<Item>> {
    let (_, shape, axis) = whole(call)?;
    let Some(given) = call.optional(1)? else {
        return parts(call, &runs(shape[axis], 1), call.attributes.flag("keepdims", true)?);
    };
    // ONNX drops the axis only where no lengths are given.
    call.attributes.have_no_effect(&["keepdims"]);
    let sizes = lengths(&call.ints(1)?.unwrap_or_default(), "split")?;
    let sizes = if call.shape(&given).is_empty() { runs(shape[axis], sizes[0]) } else { sizes };
    parts(call, &sizes, true)
}

/// Divides `length` into parts of `size`, with the remainder last. It stops once there are too many parts.
fn runs(length: usize, size: usize) -> Vec<usize> {
    (0..length).step_by(size.max(1)).map(|start| size.min(length - start)).take(SPLIT_PARTS + 1).collect()
}

fn parts(call: &mut Call<'_, '_>, sizes: &[usize], keep_axis: bool) -> Built<Vec<Item>> {
    let (x, shape, axis) = whole(call)?;
    if sizes.len() > SPLIT_PARTS {
        return Err(format!("it makes more parts than the limit of {SPLIT_PARTS}"));
    }
    if sizes.iter().try_fold(shape[axis], |left, &size| left.checked_sub(size)) != Some(0) {
        return Err(format!("a length of {} cannot be split into {sizes:?}", shape[axis]));
    }
    let mut end = 0;
    let parts = sizes.iter().map(|size| {
        end += size;
        let mut layout = Layout::slice(&shape, axis, &Vec::from_iter(end - size..end))?;
        if !keep_axis {
            layout.shape.remove(axis);
        }
        call.rearrange(&x, layout, 0.0)
    });
    parts.collect()
}
