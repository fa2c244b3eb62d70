//! The engines that run on a wgpu adapter.

mod adapter;
mod device;
mod forest;
mod kernel;
mod network;
mod params;
mod probe;
mod profile;
mod self_test;
mod shader;
#[cfg(test)]
mod tests;

pub use adapter::{Adapter, AdapterInfo, adapters};
pub use device::{Buffer, Device};
pub use forest::ForestEngine;
pub use kernel::{Dispatch, Kernel};
pub use network::{Bench, NetworkEngine};
pub use probe::Probe;
pub use profile::Profile;

use crate::error::Error;

/// The loop iterations that one invocation may make. Mesa 22 silently ends a shader's loops after 65,535 in all.
pub const LOOP_BUDGET: usize = 60_000;

/// The invocations of a layer's kernel that use the same weights: one vector of a CPU, or a quarter of a GPU's warp.
const TEAM: usize = 8;

/// A job that a watchdog killed can return zeros and no error, so every engine checks its counters.
fn miscount() -> Error {
    Error::Device(
        "the device's counters do not add up to the trials sent; its driver may have cut the work short".into(),
    )
}

/// The device that tests share, so that each kernel is compiled once.
#[cfg(test)]
fn test_device() -> std::sync::Arc<Device> {
    use std::sync::{Arc, LazyLock};
    static DEVICE: LazyLock<Arc<Device>> = LazyLock::new(|| Arc::new(fresh_test_device()));
    DEVICE.clone()
}

#[cfg(test)]
fn fresh_test_device() -> Device {
    Device::open(adapters().first().expect("GPU tests need an adapter; `make test` installs one")).unwrap()
}
