//! Convolutions and dense layers with many output channels.
//!
//! Here a vector holds neighbouring channels of one trial, where the other kernels hold neighbouring trials. So each
//! trial can skip its own zero inputs, which after a ReLU are most of them, and empty lanes cost little. Every sum
//! still runs through its products in order, so it equals that of the other kernels.
//!
//! A *column* is one output pixel of one lane group, and a *strip* is 64 output channels. A *task* sums some
//! strips of some columns in the second-level cache. It takes a *block* of 64 rows of weights at a time, which stay in the
//! first-level cache while they meet every column.

#![expect(
    clippy::needless_range_loop,
    reason = "loops over constant ranges are unrolled, which keeps sums in registers"
)]

mod block;
mod bytes;
mod floats;
mod layer;
mod prefetch;
mod task;
#[cfg(test)]
mod tests;
mod windows;

pub use bytes::{ByteWeights, ROUNDER, has_dot_products, sums_exactly};
pub use layer::{WideLayer, is_wide};
pub use task::Weights;
pub use windows::Input;
