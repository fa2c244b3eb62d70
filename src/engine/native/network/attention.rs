//! Causal attention. One function serves lane groups of trials and the single texts of the writer, so both round alike.

use std::array::from_fn;

use fearless_simd::dispatch;

use super::functions::exp;
use super::tensor::{LANES, Octet};
use super::threads::Threads;
use crate::engine::native::level::level;
use crate::model::op::Attention;

/// The number of features of the values that are summed together.
const FEATURES: usize = 4;

/// Runs attention on one lane group. `operands` are in the order of [`Attention`].
pub fn run(attention: &Attention, operands: [&[Octet]; 5], output: &mut [Octet], threads: Threads) {
    let (positions, size) = (attention.positions, attention.width * attention.positions);
    threads.each_piece(output, size, |skipped, output| {
        let mut shares = Vec::new();
        for (head, output) in (skipped / size..).zip(output.chunks_mut(size)) {
            let [queries, keys, values, cached_keys, cached_values]: [&[[f32; LANES]]; 5] = from_fn(|operand| {
                let head = if operand == 0 { head } else { attention.kv_head(head) };
                bytemuck::cast_slice(&operands[operand][head * size..][..size])
            });
            dispatch!(level(), _ => for position in 0..positions {
                let own = [queries, keys, values].map(|all| move |feature: usize| all[feature * positions + position]);
                let store = |feature: usize, sum| output[feature * positions + position] = Octet(sum);
                attend(attention, position, own, [cached_keys, cached_values], &mut shares, store);
            });
        }
    });
}

/// Attention in one head at one `position`, for `L` texts side by side. `query`, `key` and `value` give the position's
/// own features, and `keys` and `values` are the head's cache. `store` gets each feature of the result.
#[inline(always)]
pub fn attend<const L: usize>(
    attention: &Attention,
    position: usize,
    [query, key, value]: [impl Fn(usize) -> [f32; L]; 3],
    [keys, values]: [&[[f32; L]]; 2],
    shares: &mut Vec<[f32; L]>,
    mut store: impl FnMut(usize, [f32; L]),
) {
    let (Attention { width, positions, scale, .. }, earlier) = (*attention, attention.earlier(position));
    let mut own_score = [0.0; L];
    shares.clear();
    shares.resize(earlier.len(), [0.0; L]);
    for feature in 0..width {
        let (query, keys) = (query(feature), &keys[feature * positions..][earlier.clone()]);
        for (score, key) in shares.iter_mut().zip(keys) {
            add_product(score, &query, key);
        }
        add_product(&mut own_score, &query, &key(feature));
    }
    shares.push(own_score);
    softmax(shares, scale);
    let (own_share, shares) = shares.split_last().expect("a position attends to itself");
    for first in (0..width).step_by(FEATURES) {
        // The last few features are filled up with repeats of the last one.
        let features: [usize; FEATURES] = from_fn(|at| (first + at).min(width - 1));
        let rows: [&[[f32; L]]; FEATURES] =
            from_fn(|at| &values[features[at] * positions + earlier.start..][..shares.len()]);
        let mut sums = [[0.0; L]; FEATURES];
        for (other, share) in shares.iter().enumerate() {
            for (sum, row) in sums.iter_mut().zip(&rows) {
                add_product(sum, share, &row[other]);
            }
        }
        for (mut sum, feature) in sums.into_iter().zip(features) {
            add_product(&mut sum, own_share, &value(feature));
            store(feature, sum);
        }
    }
}

#[inline(always)]
fn add_product<const L: usize>(sum: &mut [f32; L], a: &[f32; L], b: &[f32; L]) {
    for lane in 0..L {
        sum[lane] += a[lane] * b[lane];
    }
}

/// The softmax of `scores` times `scale`, in place. A score that is NaN makes the sum NaN, and so every share.
#[inline(always)]
fn softmax<const L: usize>(scores: &mut [[f32; L]], scale: f32) {
    let (mut largest, mut sum) = ([f32::NEG_INFINITY; L], [0.0; L]);
    for score in scores.iter_mut() {
        for lane in 0..L {
            score[lane] *= scale;
            largest[lane] = if score[lane] > largest[lane] { score[lane] } else { largest[lane] };
        }
    }
    for score in scores.iter_mut() {
        for lane in 0..L {
            score[lane] = exp(score[lane] - largest[lane]);
            sum[lane] += score[lane];
        }
    }
    for score in scores {
        for lane in 0..L {
            score[lane] /= sum[lane];
        }
    }
}
