//! onnxruntime's quantised operators that have no weights. Each dequantises its inputs, and quantises its result.

use super::super::call::Call;
use super::super::item::{Binding, Item};
use super::super::proto::DataType;
use super::activations::leaky_relu;
use super::arithmetic::{of_all, unary};
use super::integer_layers::output_scale;
use super::operator::Operator;
use super::pools::windows;
use super::quantise::dequantise;
use super::reductions::softmax_from;
use super::scaling::Spread;
use super::window::spatial;
use crate::error::Built;
use crate::model::builder::Builder;
use crate::model::op::{Binary, Fold, Unary};

const POOL: &str = "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides";

pub const OPERATORS: &[Operator] = &[
    Operator::new("com.microsoft.QLinearAdd", "", |call| arithmetic(call, Binary::Add)),
    Operator::new("com.microsoft.QLinearMul", "", |call| arithmetic(call, Binary::Mul)),
    Operator::new("com.microsoft.QLinearSigmoid", "", |call| {
        on_reals(call, &[0], 3, |call| unary(call, Unary::Sigmoid))
    }),
    Operator::new("com.microsoft.QLinearLeakyRelu", "alpha", |call| on_reals(call, &[0], 3, leaky_relu)),
    Operator::new("com.microsoft.QLinearSoftmax", "axis opset", softmax),
    Operator::new("com.microsoft.QLinearAveragePool", POOL, |call| pooled(call, average_pool)),
    Operator::new("com.microsoft.QLinearGlobalAveragePool", "channels_last", |call| pooled(call, global_average_pool)),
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

/// How a node's result is stored.
#[derive(Clone, Copy)]
struct Output {
    step: f32,
    zero_point: i32,
    kind: DataType,
}

impl Output {
    /// Reads the output's scale and zero point. The scale is the input at `position`. With no zero point, the type is
    /// that of the input at `like`.
    fn read(call: &Call<'_, '_>, position: usize, like: usize) -> Built<Self> {
        let (step, zero_point, stated) = output_scale(call, position)?;
        let kind = if call.optional(position + 1)?.is_some() { stated } else { call.kind(&call.input(like)?) };
        Ok(Self { step, zero_point, kind })
    }

    /// Rounds `x / divisor`, and then adds the zero point.
    fn store(self, call: &mut Call<'_, '_>, x: &Item, divisor: f32) -> Built<Item> {
        let x = call.computed(x)?;
        call.quantise(x, divisor, self.step, self.zero_point, self.kind)
    }

    /// `real` in steps of the output's scale. It is rounded with the zero point added, so an odd zero point sends
    /// halves the other way.
    fn round_with_zero_point(self, call: &mut Call<'_, '_>, real: &Item) -> Built<Item> {
        call.notes.changed_in_0_2();
        let zero = self.zero_point as f32;
        call.compute([real], |[x]| (x / self.step + zero).map(Unary::Round) - zero)
    }
}

/// Makes the real values of the integers at `positions` the node's only inputs.
fn dequantise_inputs(call: &mut Call<'_, '_>, positions: &[usize]) -> Built<()> {
    let reals = positions.iter().map(|&position| dequantise(call, position, Spread::along(1)).map(Binding::Given));
    call.inputs = reals.collect::<Built<_>>()?;
    Ok(())
}

/// Runs `lower` with the real values of the integers at `positions` as the node's inputs. The result's scale is at
/// `output`.
fn on_reals(
    call: &mut Call<'_, '_>,
    positions: &[usize],
    output: usize,
    lower: impl FnOnce(&mut Call<'_, '_>) -> Built<Item>,
) -> Built<Item> {
    let output = Output::read(call, output, *positions.first().ok_or("it has no inputs")?)?;
    dequantise_inputs(call, positions)?;
    let result = lower(call)?;
    output.store(call, &result, output.step)
}

/// `QLinearAdd` or `QLinearMul`. Both add the zero point before they round. That takes more steps, and matters only
/// where the scales are in such simple ratios that results lie exactly halfway between two levels.
fn arithmetic(call: &mut Call<'_, '_>, function: Binary) -> Built<Item> {
    let output = Output::read(call, 6, 0)?;
    let [a, b] = [1, 4].map(|position| call.scalar(position).ok().flatten().unwrap_or(f64::NAN) as f32);
    let units = if function == Binary::Mul { [a * b; 2] } else { [a, b] };
    let has_halves = units.iter().any(|unit| (unit / output.step * 4096.0).fract() == 0.0);
    dequantise_inputs(call, &[0, 3])?;
    let result = of_all(call, function)?;
    if has_halves && output.zero_point % 2 != 0 {
        let steps = output.round_with_zero_point(call, &result)?;
        output.store(call, &steps, 1.0)
    } else {
        output.store(call, &result, output.step)
    }
}

/// Lowers `QLinearSoftmax`. Unlike `Softmax`, it starts at the last axis by default in every opset. It multiplies each
/// probability by the whole number of steps that fit in 1.
fn softmax(call: &mut Call<'_, '_>) -> Built<Item> {
    call.opset = call.attributes.int("opset")?.unwrap_or(call.opset);
    let output = Output::read(call, 3, 0)?;
    let divisor = output.step.recip().floor().recip();
    if divisor != output.step || call.opset < 13 && call.attributes.int("axis")?.is_none() {
        call.notes.changed_in_0_2();
    }
    dequantise_inputs(call, &[0])?;
    let shares = softmax_from(call, -1, Builder::softmax)?;
    output.store(call, &shares, divisor)
}

/// Lowers `QLinearAveragePool`. Unlike in `AveragePool`, `count_include_pad` counts the whole window, even where it
/// overhangs the padding.
fn average_pool(call: &mut Call<'_, '_>, output: Output) -> Built<Item> {
    let counts_all = call.attributes.flag("count_include_pad", false)?;
    let (x, size, slide) = windows(call)?;
    if slide.pad == [0; 4] && spatial(&call.builder.shape(x)[2..])? == size {
        return global_average_pool(call, output);
    }
    dequantise_inputs(call, &[0])?;
    let reals = call.value(0)?;
    let mut means = call.builder.pool(reals, if counts_all { Fold::Sum } else { Fold::MEAN }, size, slide)?;
    if counts_all {
        means = call.builder.with_scalar(Binary::Div, means, (size[0] * size[1]) as f32)?;
    }
    output.round_with_zero_point(call, &means.into())
}

/// Lowers `QLinearGlobalAveragePool`. It sums levels and multiplies once, so that every engine rounds to the same
/// level.
fn global_average_pool(call: &mut Call<'_, '_>, output: Output) -> Built<Item> {
    let x = call.value(0)?;
    let (step, zero_point) = call.one_scale(1, call.kind(&x.into()))?;
    let centred = call.centred(x, zero_point)?;
    let sums = call.builder.global_pool(centred, Fold::Sum)?;
    let area: usize = call.builder.shape(x)[2..].iter().product();
    let means = call.builder.with_scalar(Binary::Mul, sums, step / (output.step * area as f32))?;
    call.notes.changed_in_0_2();
    Ok(means.into())
}

/// Runs a `pool`, which gives its result in steps of the output, on an input that may have its channels last.
fn pooled(call: &mut Call<'_, '_>, pool: fn(&mut Call<'_, '_>, Output) -> Built<Item>) -> Built<Item> {
    let (output, x) = (Output::read(call, 3, 0)?, call.input(0)?);
    let (true, rank @ 3..) = (call.attributes.flag("channels_last", false)?, call.shape(&x).len()) else {
        let steps = pool(call, output)?;
        return output.store(call, &steps, 1.0);
    };
    let mut order = Vec::from_iter(0..rank);
    order[1..].rotate_right(1);
    let turned = call.transpose(&x, &order)?;
    let turned = call.computed(&turned)?;
    call.notes.kinds.insert(turned, call.kind(&x));
    call.inputs[0] = Binding::Given(turned.into());
    let steps = pool(call, output)?;
    order.sort_unstable();
    order[1..].rotate_left(1);
    let steps = call.transpose(&steps, &order)?;
    output.store(call, &steps, 1.0)
}
