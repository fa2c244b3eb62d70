//! Per-tensor statistics, golden against faulty.

mod moments;

pub use moments::{Comparison, Moments};
