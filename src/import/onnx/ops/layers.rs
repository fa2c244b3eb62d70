//! The operators that have parameters.

use super::super::call::Call;
use super::super::item::Item;
use super::arithmetic::combine;
use super::operator::Operator;
use super::window::{Placement, pair, spatial};
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::layout::Layout;
use crate::model::network::ValueId;
use crate::model::op::{Binary, Norm};
use crate::model::tensor::{Role, View};

pub const OPERATORS: &[Operator] = &[
    Operator::new("Conv", "auto_pad dilations group kernel_shape pads strides", conv),
    Operator::new("Gemm", "alpha beta transA transB", gemm),
    Operator::new("MatMul", "", matmul),
    Operator::new("BatchNormalization", "epsilon momentum spatial training_mode", batch_norm),
];

fn kernel(item: &Item) -> Built<View> {
    match item {
        Item::Stored(view) => Ok(view.clone()),
        Item::Value(_) => Err("its kernel depends on the model's input, which is not supported".into()),
        Item::Folded(_) => {
            Err("its kernel is computed, or is not stored as f32, f16 or bf16, so faults could not hit \
                                the file's bits; export it as f32 with constant folding"
                .into())
        }
    }
}

/// The bias, unless it is the zeros that some exporters compute for a layer that has none.
fn bias(call: &Call<'_, '_>) -> Built<Option<Item>> {
    let zeros = |item: &Item| matches!(item, Item::Folded(array) if array.values.iter().all(|&value| value == 0.0));
    Ok(call.optional(2)?.filter(|item| !zeros(item)))
}

fn conv(call: &mut Call<'_, '_>) -> Built<Item> {
    let placement = Placement::read(call.attributes)?;
    let groups = call.attributes.int("group")?.unwrap_or(1).max(0) as usize;
    let (x, kernel) = (call.value(0)?, kernel(&call.input(1)?)?);
    let size = spatial(kernel.shape.get(2..).unwrap_or_default())?;
    if pair(call.attributes, "kernel_shape")?.is_some_and(|stated| stated != size) {
        return Err(format!("kernel_shape does not match its kernel of shape {:?}", kernel.shape));
    }
    let bias = bias(call)?.map(|bias| call.view(&bias)).transpose()?;
    let slide = placement.slide(call.builder.shape(x), size)?;
    Ok(call.builder.conv(x, &kernel, bias.as_ref(), groups, slide)?.into())
}

fn gemm(call: &mut Call<'_, '_>) -> Built<Item> {
    let attributes = call.attributes;
    let (alpha, beta) = (attributes.float("alpha")?.unwrap_or(1.0), attributes.float("beta")?.unwrap_or(1.0));
    let (turn_a, turn_b) = (attributes.flag("transA", false)?, attributes.flag("transB", false)?);
    let [a, b] = [call.input(0)?, call.input(1)?];
    if let Some(shape) = [&a, &b].map(|factor| call.shape(factor)).into_iter().find(|shape| shape.len() != 2) {
        return Err(format!("an operand of shape {shape:?} is no matrix"));
    }
    let a = if turn_a { transposed(call, &a)? } else { a };
    let addend = bias(call)?.filter(|_| beta != 0.0);
    let outputs = call.shape(&b)[usize::from(!turn_b)];
    let is_bias = |item| beta == 1.0 && matches!(call.shape(item)[..], [length] | [1, length] if length == outputs);
    if let (&Item::Value(x), 1.0, true) = (&a, alpha, addend.as_ref().is_none_or(is_bias))
        && !matches!(addend, Some(Item::Value(_)))
    {
        let bias = addend.map(|bias| call.view(&bias)).transpose()?;
        let layer = if turn_b { Builder::dense } else { Builder::matmul };
        return Ok(layer(call.builder, x, &kernel(&b)?, bias.as_ref())?.into());
    }
    let b = if turn_b { transposed(call, &b)? } else { b };
    let product = product(call, &a, &b)?;
    // The stored addend cannot be scaled, or its bits would not be the file's: beta * (alpha / beta * AB + C).
    let outer = if addend.is_some() { beta } else { 1.0 };
    let mut result = scaled(call, product, alpha / outer)?;
    if let Some(addend) = &addend {
        if let Item::Stored(view) = addend {
            call.builder.claim(view, Role::Bias);
        }
        result = computed(combine(call, Binary::Add, &result.into(), addend)?)?;
    }
    let result = scaled(call, result, outer)?;
    Ok(call.builder.extend_layer(product, result).into())
}

fn scaled(call: &mut Call<'_, '_>, x: ValueId, by: f32) -> Built<ValueId> {
    if by == 1.0 { Ok(x) } else { call.builder.with_scalar(Binary::Mul, x, by) }
}

fn computed(item: Item) -> Built<ValueId> {
    if let Item::Value(value) = item { Ok(value) } else { Err("neither factor depends on the model's input".into()) }
}

/// `item` with its last two axes swapped.
fn transposed(call: &mut Call<'_, '_>, item: &Item) -> Built<Item> {
    let shape = call.shape(item);
    let mut order = Vec::from_iter(0..shape.len());
    order[shape.len().saturating_sub(2)..].reverse();
    call.rearrange(item, Layout::transpose(&shape, &order)?, 0.0)
}

fn matmul(call: &mut Call<'_, '_>) -> Built<Item> {
    Ok(product(call, &call.input(0)?, &call.input(1)?)?.into())
}

/// The matrix product of a value and a stored kernel, in either order.
fn product(call: &mut Call<'_, '_>, a: &Item, b: &Item) -> Built<ValueId> {
    let x = match (a, b) {
        (Item::Value(_), Item::Value(_)) => return Err("a product of two computed tensors is not supported".into()),
        (_, Item::Value(_)) => {
            let [a, b] = [transposed(call, a)?, transposed(call, b)?];
            let vector = [&a, &b].iter().any(|factor| call.shape(factor).len() == 1);
            let turned = product(call, &b, &a)?;
            let result = if vector { turned } else { computed(transposed(call, &turned.into())?)? };
            return Ok(call.builder.extend_layer(turned, result));
        }
        _ => computed(a.clone())?,
    };
    let (kernel, rank) = (kernel(b)?, call.builder.shape(x).len());
    call.within_one_input(&[rank.saturating_sub(1)])?;
    let (matrix, leading) = match kernel.shape[..] {
        [inputs] => (vec![inputs, 1], &[][..]),
        [ref leading @ .., inputs, outputs] => (vec![inputs, outputs], leading),
        [] => return Err("its kernel is a single number".into()),
    };
    if leading.iter().any(|&length| length != 1) || leading.len() + 2 > rank.max(2) {
        return Err(format!("a stack of kernels, of shape {:?}, is not supported", kernel.shape));
    }
    let y = call.builder.matmul(x, &View { shape: matrix, ..kernel.clone() }, None)?;
    if kernel.shape.len() > 1 {
        return Ok(y);
    }
    let rows = call.builder.shape(y)[..rank - 1].to_vec();
    let result = call.builder.reshape(y, &rows)?;
    Ok(call.builder.extend_layer(y, result))
}

fn batch_norm(call: &mut Call<'_, '_>) -> Built<Item> {
    if call.attributes.flag("training_mode", false)? || call.outputs.iter().skip(1).any(|name| !name.is_empty()) {
        return Err("it is in training mode; call model.eval() before exporting".into());
    }
    if !call.attributes.flag("spatial", true)? {
        return Err("spatial=0 is not supported".into());
    }
    let norm = Norm { inside: call.attributes.float("epsilon")?.unwrap_or(1e-5), outside: 0.0 };
    let x = call.value(0)?;
    let mut parameter = |position| call.view(&call.input(position)?);
    let parameters = [parameter(1)?, parameter(2)?, parameter(3)?, parameter(4)?];
    Ok(call.builder.batch_norm(x, parameters.each_ref(), norm)?.into())
}
