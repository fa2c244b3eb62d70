//! TFLite's fixed-point rescaling, by way of f32.
//!
//! Its result is a real number rounded to a whole one. An f32 estimate of that number gives the same result unless it
//! lies very near the middle between two whole numbers. Each run of elements is estimated first, and computed in
//! integers only if one of its estimates is in doubt.

use fearless_simd::dispatch;

use crate::engine::native::level::level;
use crate::model::op::{ChannelScaling, FixedFunction, FixedPair, Requantise};
use crate::number::fixed_point::whole;

/// The elements that are estimated together.
const RUN: usize = 32;
/// Adding and subtracting 1.5 x 2^23 rounds a number of up to 2^22 to a whole one.
const ROUNDER: f32 = 12_582_912.0;
/// A bound on the relative error of an estimate, which has at most four roundings of 2^-24 each.
const ROUNDING: f32 = 1.0 / (1 << 21) as f32;
/// An f32 holds every whole number up to this.
const EXACT: i32 = 1 << f32::MANTISSA_DIGITS;

/// Replaces each of `values` with `exact` of it and of its partner in `others`.
///
/// `estimate` gives the real number whose rounding is the result, before it is clipped to `bounds`, and whether that
/// number is off by less than `error`.
#[inline(always)]
fn rescale<'a>(
    values: &mut [f32],
    others: impl Fn(usize) -> &'a [f32],
    ([low, high], error): ([f32; 2], f32),
    estimate: impl Fn(f32, f32) -> (f32, bool),
    exact: impl Fn(f32, f32) -> f32,
) {
    let ((runs, rest), surest) = (values.as_chunks_mut::<RUN>(), 0.5 - error);
    for (number, run) in runs.iter_mut().enumerate() {
        let (others, mut results, mut is_sure) = (&others(number * RUN)[..RUN], [0.0; RUN], true);
        for at in 0..RUN {
            let (real, applies) = estimate(run[at], others[at]);
            let real = if real < low { low } else { real };
            let real = if real > high { high } else { real };
            results[at] = real + ROUNDER - ROUNDER;
            is_sure &= applies & ((real - results[at]).abs() < surest);
        }
        if is_sure { *run = results } else { in_integers(run, others, &exact) }
    }
    if !rest.is_empty() {
        in_integers(rest, others(runs.len() * RUN), &exact);
    }
}

#[cold]
#[inline(never)]
fn in_integers(values: &mut [f32], others: &[f32], exact: &dyn Fn(f32, f32) -> f32) {
    values.iter_mut().zip(others).for_each(|(value, &other)| *value = exact(*value, other));
}

/// The largest magnitude of a real number whose rounding is not clipped to `bounds`.
fn reach([low, high]: [f32; 2]) -> f32 {
    low.abs().max(high.abs()) + 1.0
}

/// Applies `op`, whose sums are int32s of one digit, to `sums` of one channel.
pub fn requantise(op: Requantise, scaling: ChannelScaling, sums: &mut [f32]) {
    let (bias, multiplier, bounds) = (scaling.bias[0] as i32, scaling.multiplier, op.bounds.map(|bound| bound as f32));
    // A bias that f32 does not hold, a shift to the left and a large multiplier are all left to the integers.
    let applies =
        bias.unsigned_abs() <= EXACT as u32 && (-31..0).contains(&multiplier.shift) && multiplier.significand > 0;
    let (factor, error) = (multiplier.real(), if applies { ROUNDING * reach(bounds) } else { 0.5 });
    // Rounding after the significand, and again after the shift, moves each threshold towards zero by this much.
    let (nudge, bias) = (libm::ldexpf(0.5, multiplier.shift), bias as f32);
    dispatch!(level(), _ => rescale(
        sums,
        #[inline(always)]
        |_| &[0.0; RUN],
        (bounds, error),
        #[inline(always)]
        move |sum, _| ((sum + bias) * factor + nudge.copysign(sum + bias), sum.abs() <= EXACT as f32),
        move |sum, _| op.of_int32(whole(sum), scaling),
    ));
}

/// Adds `others` to `values` as `pair` does. `values` are the first operands, or the second if `swapped`.
pub fn add(pair: FixedPair, values: &mut [f32], others: &[f32], swapped: bool) {
    let ([first, second, last], bounds) = (pair.multipliers, pair.bounds.map(|bound| bound as f32));
    let pair = FixedPair {
        function: FixedFunction::Sum,
        multipliers: if swapped { [second, first, last] } else { pair.multipliers },
        ..pair
    };
    let applies = (0..=24).contains(&pair.shift) && pair.multipliers.iter().all(|it| (-31..=0).contains(&it.shift));
    let factors = [0, 1].map(|operand| libm::ldexpf(pair.multipliers[operand].real() * last.real(), pair.shift));
    // Operands that are larger together could wrap, or are too rare to be worth a wider bound on the error.
    let largest = libm::ldexpf(1.0, 30 - pair.shift).min(2.0 * (bounds[1] - bounds[0]) + 1.0);
    // Each operand is off by less than 1 before the last multiplier, and that rounds once more before its shift.
    let of_integers = 2.0 * last.real().abs() + libm::ldexpf(0.5, last.shift);
    let error = if applies { of_integers + ROUNDING * largest * factors[0].abs().max(factors[1].abs()) } else { 0.5 };
    dispatch!(level(), _ => rescale(
        values,
        #[inline(always)]
        |first| &others[first..],
        (bounds, error),
        #[inline(always)]
        move |a, b| (a * factors[0] + b * factors[1], a.abs() + b.abs() < largest),
        move |a, b| pair.apply(a, b),
    ));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::op::Digits;
    use crate::number::Multiplier;

    #[test]
    fn requantising_gives_the_integers_result_even_at_ties() {
        let op =
            Requantise { channels: 1, digits: Digits::WHOLE, is_int64: false, zero_point: -3, bounds: [-125, 130] };
        let edges = [1 << 24, -(1 << 24), 1 << 29, 1 << 30].map(|sum| sum as f32).into_iter().chain([f32::NAN]);
        let sums = Vec::from_iter(edges.chain((-40_000..40_000).map(|sum| sum as f32)));
        for factor in [0.003_712_3, 1.0 / 256.0, 0.0117, 0.3, 0.75, 2.5, 1e-9] {
            for bias in [0, -1234, 1 << 24, i32::MAX] {
                let scaling = ChannelScaling { bias: [bias as u32, 0], multiplier: Multiplier::new(factor) };
                let mut found = sums.clone();
                requantise(op, scaling, &mut found);
                let wrong = sums.iter().zip(found).find(|&(&sum, found)| found != op.of_int32(whole(sum), scaling));
                assert_eq!(wrong, None, "{factor} with the bias {bias}");
            }
        }
    }

    #[test]
    fn adding_gives_the_integers_result_for_every_pair_of_levels() {
        let levels = || (-255..=255).chain([3000, -40_000]).map(|level| level as f32);
        let (a, b): (Vec<f32>, Vec<f32>) = levels().flat_map(|a| levels().map(move |b| (a, b))).unzip();
        for (factors, swapped) in
            [([0.5, 0.31, 1.3e-6], false), ([0.21, 0.5, 3.1e-6], true), ([0.5, 0.25, 2.0_f64.powi(-19)], false)]
        {
            let multipliers = factors.map(Multiplier::new);
            let (pair, mut found) =
                (FixedPair { multipliers, ..FixedPair::plain(FixedFunction::Sum, 20, [-120, 135]) }, a.clone());
            add(pair, &mut found, &b, swapped);
            let exact = a.iter().zip(&b).map(|(&a, &b)| if swapped { pair.apply(b, a) } else { pair.apply(a, b) });
            assert_eq!(exact.zip(found).position(|(exact, found)| exact != found), None, "{factors:?}");
        }
    }
}
