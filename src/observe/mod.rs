//! Per-tensor statistics, golden against faulty.
//!
//! Engines reduce computed tensors to moments. A `scene` runs the faulty `copies` through an engine, adds the
//! `stored` tensors, and shows whole tensors to the built-in observers in `work` or to `custom` ones.

mod arrays;
mod copies;
pub mod custom;
mod ledger;
mod replay;
mod scene;
mod stored;
mod work;

pub use ledger::ObserveLedger;
pub use work::observe;
