//! Sweeps: accuracy and outcomes against the bit error rate, from settings to result files.

mod accumulator;
mod plan;
mod work;

pub use accumulator::SweepAccumulator;
pub use work::{spell_out, sweep};
