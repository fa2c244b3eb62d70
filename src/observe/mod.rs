//! Per-tensor statistics, golden against faulty.
//!
//! Engines reduce computed tensors to moments. A `scene` runs the faulty `copies` through an engine, adds the
//! `stored` tensors, and shows whole tensors to the `built_in` observers or to `custom` ones.

mod arrays;
mod built_in;
mod copies;
pub mod custom;
mod figures;
mod options;
mod outcomes;
mod replay;
mod scene;
mod stored;

pub use built_in::{ObserveSummary, run};
pub use figures::TensorFigures;
pub use options::ObserveOptions;
pub use replay::{BrokenInput, Replay};
