//! Seeded models, inputs and faults, on which `bench`, `bench --check` and the tests run the engines.

pub mod detector;
mod fixed_point;
pub mod forests;
#[cfg(test)]
pub mod guarded;
pub mod judges;
pub mod networks;
pub mod systolic;
pub mod wider;
pub mod workload;
