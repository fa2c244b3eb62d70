//! Per-tensor statistics, golden against faulty.
//!
//! Engines reduce computed tensors to sums (`Moments`). The module `scene` runs the faulty `copies` of the model
//! through an engine, and adds the `stored` tensors on the host. It shows whole tensors to the built-in observers in
//! `work`, or to `custom` ones.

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
