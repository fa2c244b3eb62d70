//! A campaign of single faults, from its settings to its result files.

pub mod api;
mod campaign;
mod estimates;
mod gate;
mod ledger;
mod record;
#[cfg(test)]
mod tests;
mod work;

pub use campaign::{merge, run};
