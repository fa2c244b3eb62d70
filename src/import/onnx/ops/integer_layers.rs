//! Layers on integers: those of the QOperator form, and those of dynamic quantisation.

use super::super::call::Call;
use super::super::item::Item;
use super::super::proto::DataType;
use super::kernels::{Layer, kernel};
use super::layers::{CONV, product_of_values};
use super::operator::Operator;
use super::scaling::Spread;
use crate::error::Built;
use crate::model::op::Binary;
use crate::model::tensor::{Formula, Role, View};
use crate::number::Codec;

const MATRIX: Layer = Layer::Dense { outputs_first: false };

pub const OPERATORS: &[Operator] = &[
    Operator::new("QLinearConv", CONV, |call| {
        let (kernel, x) = (kernel(&call.input(3)?)?, call.input(0)?);
        requantised(call, &Layer::conv(call, &kernel)?, &x, Wiring { bias: Some(8), output: 6, alpha: 1.0 })
    }),
    Operator::new("QLinearMatMul", "", |call| match call.input(3)? {
        Item::Stored(kernel) if kernel.shape.len() == 2 => {
            requantised(call, &MATRIX, &call.input(0)?, Wiring { bias: None, output: 6, alpha: 1.0 })
        }
        _ => requantised_product(call),
    }),
    Operator::new("com.microsoft.QGemm", "alpha transA transB", |call| {
        let (layer, x) = (Layer::Dense { outputs_first: call.attributes.flag("transB", false)? }, call.input(0)?);
        let kind = call.kind(&x);
        let x = if call.attributes.flag("transA", false)? { call.transposed(&x)? } else { x };
        let x = call.computed(&x)?;
        call.notes.kinds.insert(x, kind);
        requantised(call, &layer, &x.into(), Wiring { bias: Some(6), output: 7, alpha: call.float("alpha", 1.0)? })
    }),
    Operator::new("ConvInteger", CONV, |call| integer_sums(call, &Layer::conv(call, &kernel(&call.input(1)?)?)?)),
    Operator::new("MatMulInteger", "", |call| match call.input(1)? {
        Item::Stored(kernel) if kernel.shape.len() == 2 => integer_sums(call, &MATRIX),
        _ => {
            call.gives = Some(DataType::Int32);
            let (a, b) = (less_zero_point(call, 0, 2, true)?, less_zero_point(call, 1, 3, false)?);
            Ok(product_of_values(call, &a, &b)?.into())
        }
    }),
];

/// The positions of a layer's bias and output scale among its node's inputs, and a factor on its sums.
struct Wiring {
    bias: Option<usize>,
    output: usize,
    alpha: f32,
}

/// The kernel at `position`, less its zero points at `zero_at`.
fn centred_kernel(call: &mut Call<'_, '_>, layer: &Layer, position: usize, zero_at: usize) -> Built<View> {
    let item = call.input(position)?;
    let (kind, view) = (call.kind(&item), kernel(&item)?);
    let format = kind.format().filter(|_| kind.is_whole());
    let format = format.ok_or_else(|| format!("its kernel is of type {kind:?}, and must be of integers"))?;
    let zero_point = call.zero_point(zero_at, kind)?;
    let (codec, [_, zero_points]) =
        call.codec_for(&view, format, [None, zero_point.as_ref()], Spread::along(layer.output_axis()))?;
    Ok(call.builder.reading(&view, codec, None, zero_points))
}

/// Sums levels, adds the bias as an int32, and multiplies once, in the order in which onnxruntime does.
fn requantised(call: &mut Call<'_, '_>, layer: &Layer, x: &Item, wiring: Wiring) -> Built<Item> {
    let (kernel, scales) = (centred_kernel(call, layer, 3, 5)?, call.scale(4)?);
    Spread::along(layer.output_axis()).layout(&call.shape(&scales), &kernel.shape, "scale")?;
    let ((step, zero_point), x) = (call.one_scale(1, call.kind(x))?, call.computed(x)?);
    if matches!(layer, Layer::Dense { .. }) {
        call.within_one_input(&[call.builder.shape(x).len().saturating_sub(1)])?;
    }
    let x = call.centred(x, zero_point)?;
    let bias = wiring.bias.map(|position| call.optional(position)).transpose()?.flatten();
    let bias = match &bias {
        None => None,
        Some(item @ Item::Stored(bias)) if call.kind(item) == DataType::Int32 => Some(bias),
        Some(_) => return Err("its bias must be stored in the file as int32".into()),
    };
    let sums = layer.integer_sums(call, x, &kernel, bias)?;
    note_scales(call, &kernel, layer.output_axis(), &scales, 1.0)?;
    if let Some(bias) = bias {
        note_scales(call, &bias.with_shape(&[bias.elements()]), 0, &scales, wiring.alpha * step)?;
    }
    // QGemm gives floats where its output has no scale.
    let output = call.optional(wiring.output)?.map(|_| output_scale(call, wiring.output)).transpose()?;
    let (scales, over) = (call.view(&scales)?, output.map_or(1.0, |(step, ..)| step));
    let shape = layer.per_output(call, sums, scales.elements());
    let factors = call.builder.derived(&shape, Formula::Rescaled { scales, times: wiring.alpha * step, over });
    let rescaled = call.builder.binary(Binary::Mul, sums, factors)?;
    call.builder.extend_layer(sums, rescaled);
    call.gives = Some(DataType::Float);
    output.map_or(Ok(rescaled.into()), |(step, zero_point, kind)| call.quantise(rescaled, 1.0, step, zero_point, kind))
}

/// Records that the integers of `view` stand for multiples of `factor` times the `scales`, which lie along `axis`.
fn note_scales(call: &mut Call<'_, '_>, view: &View, axis: usize, scales: &Item, factor: f32) -> Built<()> {
    let tensor = call.builder.network().tensor(view.tensor);
    let (name, centred) = (tensor.name.clone(), tensor.codec.clone());
    let (scaled, _) = call.codec_for(view, centred.format, [Some(scales), None], Spread::along(axis))?;
    let steps = Vec::from_iter(scaled.steps.iter().map(|step| step * factor));
    let run = if steps.len() > 1 { scaled.run } else { centred.run };
    call.builder.means(&name, Codec { steps, run, ..centred }.into());
    Ok(())
}

/// The scale of a node's output at `position`, the zero point after it, and the zero point's type.
pub fn output_scale(call: &Call<'_, '_>, position: usize) -> Built<(f32, i32, DataType)> {
    let kind = call.optional(position + 1)?.map_or(DataType::Uint8, |zero| call.kind(&zero));
    if !kind.is_whole() {
        return Err(format!("its output's zero point is of type {kind:?}, and must be an integer"));
    }
    call.one_scale(position, kind).map(|(step, zero_point)| (step, zero_point, kind))
}

/// `QLinearMatMul` where neither factor is one stored matrix.
fn requantised_product(call: &mut Call<'_, '_>) -> Built<Item> {
    let (a, b) = (less_zero_point(call, 0, 2, true)?, less_zero_point(call, 3, 5, false)?);
    let step_of = |position: usize| Built::Ok(call.one_scale(position + 1, call.kind(&call.input(position)?))?.0);
    let (steps, (step, zero_point, kind)) = (step_of(0)? * step_of(3)?, output_scale(call, 6)?);
    let sums = product_of_values(call, &a, &b)?;
    let rescaled = call.builder.with_scalar(Binary::Mul, sums, steps / step)?;
    call.quantise(rescaled, 1.0, step, zero_point, kind)
}

/// The input at `position` less its zero point at `zero_at`. A list of zero points has one for each row if `by_row`,
/// and else for each column.
fn less_zero_point(call: &mut Call<'_, '_>, position: usize, zero_at: usize, by_row: bool) -> Built<Item> {
    let x = call.input(position)?;
    if let Item::Stored(kernel) = &x {
        call.builder.claim(kernel, Role::Weight);
    }
    let Some(zero) = call.zero_point(zero_at, call.kind(&x))? else { return Ok(x) };
    let zero = match (call.shape(&zero).as_slice(), &x) {
        ([] | [1], &Item::Value(x)) if !zero.is_value() => {
            return Ok(call.centred(x, call.scalar(zero_at)?.unwrap_or(0.0) as i32)?.into());
        }
        (&[rows], _) if by_row => call.reshape(&zero, vec![rows, 1])?,
        _ => zero,
    };
    call.combine(Binary::Sub, &x, &zero)
}

fn integer_sums(call: &mut Call<'_, '_>, layer: &Layer) -> Built<Item> {
    let kernel = centred_kernel(call, layer, 1, 3)?;
    let x = less_zero_point(call, 0, 2, true)?;
    let x = call.computed(&x)?;
    if matches!(layer, Layer::Dense { .. }) {
        call.within_one_input(&[call.builder.shape(x).len().saturating_sub(1)])?;
    }
    call.gives = Some(DataType::Int32);
    let sums = layer.sums(call, x, &kernel, None)?;
    layer.await_bias(call, sums, sums, None);
    Ok(sums.into())
}
