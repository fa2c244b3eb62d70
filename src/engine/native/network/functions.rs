//! The functions of one and of two elements, in place, written so that their loops become vector instructions.

use fearless_simd::dispatch;

use super::integers;
use super::tensor::Octet;
use crate::engine::native::level::level;
use crate::model::guard::Guard;
use crate::model::op::{Binary, FixedFunction, FixedPair, Unary};

pub fn unary(function: Unary, lane_group: &mut [Octet]) {
    let values: &mut [f32] = bytemuck::cast_slice_mut(lane_group);
    match function {
        Unary::Clip { low, high } => map(values, move |x| clip(x, low, high)),
        Unary::LeakyRelu { slope } => map(values, move |x| if x < 0.0 { x * slope } else { x }),
        Unary::Sigmoid => map(values, move |x| 1.0 / (1.0 + exp(-x))),
        Unary::Tanh => map(values, tanh),
        Unary::HardSigmoid { alpha, beta } => map(values, move |x| clip(alpha * x + beta, 0.0, 1.0)),
        Unary::HardSwish => map(values, move |x| x * clip(x / 6.0 + 0.5, 0.0, 1.0)),
        Unary::Exp => map(values, exp),
        Unary::Erf => map(values, erf),
        Unary::Sqrt => map(values, f32::sqrt),
        Unary::Quantise { step, low, high } => map(values, move |x| Unary::Quantise { step, low, high }.apply(x)),
        Unary::Guard(guard) => map(values, move |x| guard.apply(x)),
        _ => values.iter_mut().for_each(|x| *x = function.apply(*x)),
    }
}

pub fn add(number: f32, lane_group: &mut [Octet]) {
    map(bytemuck::cast_slice_mut(lane_group), move |x| x + number);
}

/// Applies a guard that raises alarms, and gives a number for each lane that is zero only where every value is within
/// its bounds.
pub fn check_range(guard: Guard, lane_group: &mut [Octet]) -> Octet {
    let mut offences = Octet::default();
    dispatch!(level(), _ => for octet in lane_group {
        offences = offences.zip(*octet, |before, x| if guard.offends(x) { 1.0 } else { before });
        *octet = octet.zip(*octet, |x, _| guard.apply(x));
    });
    offences
}

/// Applies `function` in place. `lane_group` is the first operand, or the second if `swapped`.
pub fn binary(function: Binary, lane_group: &mut [Octet], other: &[Octet], swapped: bool) {
    let pairs = (bytemuck::cast_slice_mut(lane_group), bytemuck::cast_slice(other), swapped);
    match function {
        Binary::Add => zip(pairs, |a, b| a + b),
        Binary::Sub => zip(pairs, |a, b| a - b),
        Binary::Mul => zip(pairs, |a, b| a * b),
        Binary::Div => zip(pairs, |a, b| a / b),
        Binary::PRelu => zip(pairs, |a, b| if a < 0.0 { a * b } else { a }),
        Binary::Keep => zip(pairs, |a, b| Binary::Keep.apply(a, b)),
        Binary::AddInt32 => zip(pairs, add_int32),
        Binary::Fixed(pair @ FixedPair { function: FixedFunction::Sum, .. }) => {
            integers::add(pair, pairs.0, pairs.1, swapped)
        }
        // Naming the function lets the compiler make a loop for it, with no choice left inside.
        Binary::Fixed(pair @ FixedPair { function: FixedFunction::Product, .. }) => zip(
            pairs,
            #[inline(always)]
            move |a, b| FixedPair { function: FixedFunction::Product, ..pair }.apply(a, b),
        ),
        _ => zip(pairs, |a, b| function.apply(a, b)),
    }
}

fn map(values: &mut [f32], function: impl Fn(f32) -> f32 + Copy) {
    dispatch!(level(), _ => {
        // With its own copy of the function, the loop keeps the function's constants in registers.
        let own = function;
        for value in values {
            *value = own(*value);
        }
    });
}

fn zip((values, others, swapped): (&mut [f32], &[f32], bool), function: impl Fn(f32, f32) -> f32) {
    dispatch!(level(), _ => for (value, &other) in values.iter_mut().zip(others) {
        let (a, b) = if swapped { (other, *value) } else { (*value, other) };
        *value = function(a, b);
    });
}

/// Clips `x` to its bounds. NaN passes through, since comparisons with it are false.
#[inline(always)]
fn clip(x: f32, low: f32, high: f32) -> f32 {
    let x = if x < low { low } else { x };
    if x > high { high } else { x }
}

/// [`Binary::AddInt32`] in floats, whose conversions to integers would not become vector instructions. The distance
/// from a large bias to either end of the range is exact, and so is the test of whether the sum passes that end.
#[inline(always)]
fn add_int32(sum: f32, bias: f32) -> f32 {
    const END: f32 = 2_147_483_648.0;
    let (above, below) = (bias - END + sum, bias + END + sum);
    let within = if below < 0.0 { below + END } else { sum + bias };
    if above >= 0.0 { above - END } else { within }
}

/// The value at `x` of a polynomial whose coefficients start with the highest power.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut sum = coefficients[0];
    for coefficient in &coefficients[1..] {
        sum = sum * x + coefficient;
    }
    sum
}

/// `exp(x)`, as a power of two times a Taylor series for the rest. Below -87 it is zero, where it would be subnormal or
/// nearly so.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    // Adding this constant rounds a float to a whole number, which then stands in the lowest bits.
    const ROUNDER: f32 = 12_582_912.0;
    // The natural logarithm of two, split into a part whose multiples are exact and the rest.
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let within = clip(x, -87.0, 89.0);
    let rounded = within * std::f32::consts::LOG2_E + ROUNDER;
    let (power, whole) = (rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, rounded - ROUNDER);
    let rest = within - whole * LN_2[0] - whole * LN_2[1];
    let series = polynomial(rest, [1.0 / 5040.0, 1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0]);
    // The power of two is applied in two halves, since it may be too large for one f32.
    let two_to = |power: i32| f32::from_bits((power.wrapping_add(127) as u32) << 23);
    if x < -87.0 { 0.0 } else { series * two_to(power >> 1) * two_to(power.wrapping_sub(power >> 1)) }
}

/// `tanh(x)`. Near zero the formula with an exponential would cancel, so a Taylor series is used there.
#[inline(always)]
fn tanh(x: f32) -> f32 {
    let series = x * polynomial(x * x, [62.0 / 2835.0, -17.0 / 315.0, 2.0 / 15.0, -1.0 / 3.0, 1.0]);
    if x.abs() < 0.3 { series } else { (1.0 - 2.0 / (exp(2.0 * x.abs()) + 1.0)).copysign(x) }
}

/// `erf(x)`, by a Taylor series near zero, and elsewhere by formula 7.1.26 of Abramowitz and Stegun.
#[inline(always)]
fn erf(x: f32) -> f32 {
    let series = polynomial(x * x, [1.0 / 9360.0, -1.0 / 1320.0, 1.0 / 216.0, -1.0 / 42.0, 0.1, -1.0 / 3.0, 1.0]);
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let tail = t * polynomial(t, [1.061_405_4, -1.453_152, 1.421_413_7, -0.284_496_74, 0.254_829_6]) * exp(-x * x);
    if x.abs() < 0.7 { std::f32::consts::FRAC_2_SQRT_PI * x * series } else { (1.0 - tail).copysign(x) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bias_wraps_in_floats_as_it_does_in_integers() {
        let biases = [0, 1, -77, 1 << 24, 1 << 30, -(1 << 30), i32::MAX, i32::MAX - 127, i32::MIN, i32::MIN + 256];
        for bias in biases.map(|bias| bias as f32) {
            for sum in (-600..600).chain([-5_000_001, 5_000_001]).map(|sum| sum as f32) {
                assert_eq!(add_int32(sum, bias), Binary::AddInt32.apply(sum, bias), "{sum} + {bias}");
            }
        }
    }

    #[test]
    fn each_series_is_good_to_a_few_units_in_the_last_place_and_keeps_nan_and_infinity() {
        let pairs = [(exp as fn(f32) -> f32, f64::exp as fn(f64) -> f64), (tanh, f64::tanh), (erf, libm::erf)];
        let special = [0.0, 1e-20, 88.72, 88.73, 1e30, -1e30, f32::INFINITY, f32::NEG_INFINITY];
        for (ours, exact) in pairs {
            for x in (-87_000..89_000).step_by(7).map(|step| step as f32 / 1000.0).chain(special) {
                let wanted = exact(x.into()) as f32;
                assert!(ours(x) == wanted || (ours(x) - wanted).abs() <= 6e-7 * wanted.abs(), "{x}: {}", ours(x));
            }
            assert!(ours(f32::NAN).is_nan());
        }
    }
}
