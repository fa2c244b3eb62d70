//! Per-tensor statistics, golden against faulty.
//!
//! Engines reduce computed tensors to moments. A `scene` runs the faulty `copies` through an engine, adds the
//! `stored` tensors, and shows whole tensors to the built-in observers in `work` or to `custom` ones.

mod accumulator;
mod arrays;
mod copies;
pub mod custom;
mod replay;
mod scene;
mod stored;
mod work;

pub use accumulator::ObserveAccumulator;
pub use work::observe;
