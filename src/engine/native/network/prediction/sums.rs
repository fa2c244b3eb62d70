//! Sums over the elements of one lane group, lane by lane.

use fearless_simd::dispatch;

use super::super::tensor::Octet;
use crate::engine::native::level::level;

/// How many partial sums are kept side by side, so that an addition need not wait for the one before.
const PARTS: usize = 4;

/// The sum of `term` over the pairs of `a` and `b`.
#[inline(always)]
fn sum_pairs(a: &[Octet], b: &[Octet], term: impl Fn(f32, f32) -> f32) -> Octet {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<PARTS>(), b[..a.len()].as_chunks::<PARTS>());
    let (mut sums, add) = ([Octet::default(); PARTS], |sum: f32, term: f32| sum + term);
    for (a, b) in a.iter().zip(b) {
        for part in 0..PARTS {
            sums[part] = sums[part].zip(a[part].zip(b[part], &term), add);
        }
    }
    let mut total = sums[0].zip(sums[1], add).zip(sums[2].zip(sums[3], add), add);
    for (a, b) in a_rest.iter().zip(b_rest) {
        total = total.zip(a.zip(*b, &term), add);
    }
    total
}

pub fn squares(x: &[Octet]) -> Octet {
    dispatch!(level(), _ => sum_pairs(x, x, |x, _| x * x))
}

/// The sum of the squared differences of `x` from its mean.
pub fn spread(x: &[Octet]) -> Octet {
    let sum = dispatch!(level(), _ => sum_pairs(x, x, |x, _| x));
    squares(x).zip(sum, |squares, sum| (squares - sum * sum / x.len() as f32).max(0.0))
}

/// Adds the products of `x` with the gradient of each probe to that probe's entry in `sums`. `gradients` has the probes
/// of one element after another.
pub fn add_products(x: &[Octet], gradients: &[Octet], sums: &mut [Octet]) {
    dispatch!(level(), _ => if let [sum] = sums {
        *sum = sum.zip(sum_pairs(x, gradients, |x, gradient| x * gradient), |sum, more| sum + more);
    } else {
        for (x, gradients) in x.iter().zip(gradients.chunks_exact(sums.len())) {
            for (sum, gradient) in sums.iter_mut().zip(gradients) {
                *sum = sum.zip(x.zip(*gradient, |x, gradient| x * gradient), |sum, more| sum + more);
            }
        }
    });
}

/// Writes `faulty` less `golden` to `change`, which is zero where the two are equal, even if they are infinite.
pub fn subtract(faulty: &[Octet], golden: &[Octet], change: &mut Vec<Octet>) {
    change.resize(faulty.len(), Octet::default());
    dispatch!(level(), _ => for ((change, faulty), golden) in change.iter_mut().zip(faulty).zip(golden) {
        *change = faulty.zip(*golden, |faulty, golden| if faulty == golden { 0.0 } else { faulty - golden });
    });
}
