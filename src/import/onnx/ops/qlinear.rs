//! onnxruntime's quantised operators that have no kernel. Each dequantises its inputs, and quantises its result.

use super::super::call::Call;
use super::super::item::{Binding, Item};
use super::activations::leaky_relu;
use super::arithmetic::{of_all, unary};
use super::integer_layers::output_scale;
use super::operator::Operator;
use super::pools::{global_pool, pool};
use super::quantise::dequantise;
use super::reductions::softmax;
use super::scaling::Spread;
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::op::{Binary, Fold, Unary};

const POOL: &str = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides";

pub const OPERATORS: &[Operator] = &[
    Operator::new("com.microsoft.QLinearAdd", "", |call| on_reals(call, &[0, 3], 6, |call| of_all(call, Binary::Add))),
    Operator::new("com.microsoft.QLinearMul", "", |call| on_reals(call, &[0, 3], 6, |call| of_all(call, Binary::Mul))),
    Operator::new("com.microsoft.QLinearSigmoid", "", |call| {
        on_reals(call, &[0], 3, |call| unary(call, Unary::Sigmoid))
    }),
    Operator::new("com.microsoft.QLinearLeakyRelu", "alpha", |call| on_reals(call, &[0], 3, leaky_relu)),
    Operator::new("com.microsoft.QLinearSoftmax", "axis opset", |call| {
        call.opset = call.attributes.int("opset")?.unwrap_or(call.opset);
        on_reals(call, &[0], 3, |call| softmax(call, Builder::softmax))
    }),
    Operator::new("com.microsoft.QLinearAveragePool", POOL, |call| {
        on_reals(call, &[0], 3, |call| channels_first(call, |call| pool(call, Fold::MEAN)))
    }),
    Operator::new("com.microsoft.QLinearGlobalAveragePool", "channels_last", |call| {
        on_reals(call, &[0], 3, |call| channels_first(call, |call| global_pool(call, Fold::MEAN)))
    }),
    Operator::new("com.microsoft.QLinearConcat", "axis", |call| {
        let parts = Vec::from_iter((2..call.inputs.len()).step_by(3));
        on_reals(call, &parts, 0, |call| call.concat(&call.all_inputs()?, call.axis(&call.input(0)?, 0)?))
    }),
    Operator::new("com.microsoft.QLinearWhere", "", |call| {
        let test = call.input(0)?;
        on_reals(call, &[1, 4], 7, |call| {
            call.compute([&test, &call.input(0)?, &call.input(1)?], |[test, yes, no]| test.choose(yes, no))
        })
    }),
];

/// Runs `lower` with the real values of the integers at `positions` as the node's inputs. The result's scale is at
/// `output`.
fn on_reals(
    call: &mut Call<'_, '_>,
    positions: &[usize],
    output: usize,
    lower: impl FnOnce(&mut Call<'_, '_>) -> Built<Item>,
) -> Built<Item> {
    let (step, zero_point, stated) = output_scale(call, output)?;
    let first = call.input(*positions.first().ok_or("it has no inputs")?)?;
    let kind = if call.optional(output + 1)?.is_some() { stated } else { call.kind(&first) };
    let reals = positions.iter().map(|&position| dequantise(call, position, Spread::along(1)).map(Binding::Given));
    call.inputs = reals.collect::<Built<_>>()?;
    let result = lower(call)?;
    let result = call.computed(&result)?;
    call.quantise(result, step, step, zero_point, kind)
}

/// Runs a pool whose input may have its channels last.
fn channels_first(call: &mut Call<'_, '_>, lower: impl FnOnce(&mut Call<'_, '_>) -> Built<Item>) -> Built<Item> {
    let x = call.input(0)?;
    let (true, rank @ 3..) = (call.attributes.flag("channels_last", false)?, call.shape(&x).len()) else {
        return lower(call);
    };
    let mut order = Vec::from_iter(0..rank);
    order[1..].rotate_right(1);
    call.inputs[0] = Binding::Given(call.transpose(&x, &order)?);
    let result = lower(call)?;
    order.sort_unstable();
    order[1..].rotate_left(1);
    call.transpose(&result, &order)
}
