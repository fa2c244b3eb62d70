//! Operators that work element by element.

use super::super::call::Call;
use super::super::item::{Item, Numbers};
use super::constants::{fold, map};
use super::operator::Operator;
use crate::error::Built;
use crate::model::op::{Binary, Unary};

pub const OPERATORS: &[Operator] = &[
    Operator::new("Add", "", |call| binary(call, Binary::Add)),
    Operator::new("Sub", "", |call| binary(call, Binary::Sub)),
    Operator::new("Mul", "", |call| binary(call, Binary::Mul)),
    Operator::new("Div", "", |call| binary(call, Binary::Div)),
    Operator::new("PRelu", "", |call| binary(call, Binary::PRelu)),
    Operator::new("Sum", "", |call| binary(call, Binary::Add)),
    Operator::new("Neg", "", |call| combine(call, Binary::Mul, &call.input(0)?, &Numbers::scalar(-1.0, true).into())),
    Operator::new("Reciprocal", "", |call| {
        combine(call, Binary::Div, &Numbers::scalar(1.0, false).into(), &call.input(0)?)
    }),
    Operator::new("Pow", "", power),
    Operator::new("Max", "", |call| bound(call, f64::max, |low| Unary::Clip { low, high: f32::INFINITY })),
    Operator::new("Min", "", |call| bound(call, f64::min, |high| Unary::Clip { low: f32::NEG_INFINITY, high })),
    Operator::new("Clip", "min max", clip),
    Operator::new("Relu", "", |call| foldable(call, Unary::RELU, |x| x.max(0.0))),
    Operator::new("Abs", "", |call| foldable(call, Unary::LeakyRelu { slope: -1.0 }, f64::abs)),
    Operator::new("Exp", "", |call| foldable(call, Unary::Exp, f64::exp)),
    Operator::new("Log", "", |call| foldable(call, Unary::Log, f64::ln)),
    Operator::new("Sqrt", "", |call| foldable(call, Unary::Sqrt, f64::sqrt)),
    Operator::new("Tanh", "", |call| foldable(call, Unary::Tanh, f64::tanh)),
    Operator::new("Sigmoid", "", |call| foldable(call, Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()))),
    Operator::new("HardSwish", "", |call| unary(call, Unary::HardSwish)),
    Operator::new("LeakyRelu", "alpha", |call| {
        unary(call, Unary::LeakyRelu { slope: call.attributes.float("alpha")?.unwrap_or(0.01) })
    }),
    Operator::new("HardSigmoid", "alpha beta", |call| {
        let (alpha, beta) = (call.attributes.float("alpha")?, call.attributes.float("beta")?);
        unary(call, Unary::HardSigmoid { alpha: alpha.unwrap_or(0.2), beta: beta.unwrap_or(0.5) })
    }),
    Operator::new("Swish", "alpha", swish),
];

fn unary(call: &mut Call<'_, '_>, function: Unary) -> Built<Item> {
    Ok(call.builder.unary(function, call.value(0)?)?.into())
}

fn foldable(call: &mut Call<'_, '_>, function: Unary, on_constants: impl Fn(f64) -> f64) -> Built<Item> {
    if matches!(call.input(0)?, Item::Value(_)) { unary(call, function) } else { map(call, on_constants) }
}

fn binary(call: &mut Call<'_, '_>, function: Binary) -> Built<Item> {
    let inputs = call.all_inputs()?;
    inputs[1..].iter().try_fold(inputs[0].clone(), |result, next| combine(call, function, &result, next))
}

pub fn combine(call: &mut Call<'_, '_>, function: Binary, a: &Item, b: &Item) -> Built<Item> {
    if !matches!((a, b), (Item::Value(_), _) | (_, Item::Value(_))) {
        return fold(call, [a, b], |[a, b]| match function {
            Binary::Add => a + b,
            Binary::Sub => a - b,
            Binary::Div => a / b,
            Binary::PRelu if a >= 0.0 => a,
            Binary::Mul | Binary::PRelu => a * b,
        });
    }
    let rank = call.shape(a).len().max(call.shape(b).len());
    let (a, b) = (call.operand(a, rank)?, call.operand(b, rank)?);
    Ok(call.builder.binary(function, a, b)?.into())
}

fn power(call: &mut Call<'_, '_>) -> Built<Item> {
    let base = call.input(0)?;
    if !matches!(base, Item::Value(_)) {
        return fold(call, [&base, &call.input(1)?], |[base, exponent]| base.powf(exponent));
    }
    match call.scalar(1)? {
        Some(0.5) => unary(call, Unary::Sqrt),
        Some(2.0) => combine(call, Binary::Mul, &base, &base),
        _ => Err("only the exponents 2 and 0.5 are supported".into()),
    }
}

/// `Max` or `Min`, which against one number is a clip.
fn bound(call: &mut Call<'_, '_>, on_constants: fn(f64, f64) -> f64, clip: fn(f32) -> Unary) -> Built<Item> {
    let refusal = || "it is supported only between a tensor and one constant number".to_owned();
    match &call.all_inputs()?[..] {
        [Item::Value(x), limit] | [limit, Item::Value(x)] => match call.array(limit).as_deref() {
            Ok(Numbers { values, shape, .. }) if values.len() == 1 && shape.len() <= call.builder.shape(*x).len() => {
                Ok(call.builder.unary(clip(values[0] as f32), *x)?.into())
            }
            _ => Err(refusal()),
        },
        [a, b] => fold(call, [a, b], |[a, b]| on_constants(a, b)),
        _ => Err(refusal()),
    }
}

fn clip(call: &mut Call<'_, '_>) -> Built<Item> {
    let limit =
        |name, position| -> Built<_> { Ok(call.attributes.float(name)?.map(f64::from).or(call.scalar(position)?)) };
    let (low, high) = (limit("min", 1)?.unwrap_or(f64::NEG_INFINITY), limit("max", 2)?.unwrap_or(f64::INFINITY));
    foldable(call, Unary::Clip { low: low.min(high) as f32, high: high as f32 }, |x| x.max(low).min(high))
}

fn swish(call: &mut Call<'_, '_>) -> Built<Item> {
    let (alpha, x) = (call.attributes.float("alpha")?.unwrap_or(1.0), call.value(0)?);
    let scaled = if alpha == 1.0 { x } else { call.builder.with_scalar(Binary::Mul, x, alpha)? };
    let gate = call.builder.unary(Unary::Sigmoid, scaled)?;
    Ok(call.builder.binary(Binary::Mul, x, gate)?.into())
}
