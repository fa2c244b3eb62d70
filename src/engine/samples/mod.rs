//! Seeded models, inputs and faults, on which engines are compared.

pub mod agreement;
pub mod detector;
pub mod forests;
#[cfg(test)]
pub mod guarded;
mod judges;
pub mod networks;
pub mod wider;
pub mod workload;
