//! Sample sizes, and rates with their confidence intervals. `docs/intervals.md` explains each and names its source.

pub mod allocation;
mod beta;
pub mod confidence_sequence;
mod inputs;
mod interval;
mod ratio;
mod sizes;
#[cfg(test)]
mod tests;

pub use inputs::{InputRates, WorstCase, inputs_needed};
pub use interval::{Rate, Stratum, audit_bound, noisy_rate, rate};
pub use ratio::Contrast;
pub use sizes::{apportion, sample_size};
