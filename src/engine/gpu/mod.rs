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
mod tuning;

pub use adapter::{Adapter, AdapterInfo, adapters};
pub use device::{Buffer, Device};
pub use forest::ForestEngine;
pub use kernel::{Dispatch, Kernel};
pub use network::{Bench, NetworkEngine, null_engine};
pub use probe::Probe;
pub use profile::{Profile, TILES};
pub use tuning::default_profile;

use device::miscount;
use kernel::TEAM;

/// The device that tests share, so that each kernel is compiled once.
#[cfg(test)]
pub(super) fn test_device() -> std::sync::Arc<Device> {
    use std::sync::{Arc, LazyLock};
    static DEVICE: LazyLock<Arc<Device>> = LazyLock::new(|| Arc::new(fresh_test_device()));
    DEVICE.clone()
}

#[cfg(test)]
fn fresh_test_device() -> Device {
    Device::open(adapters().first().expect("GPU tests need an adapter; `make test` installs one")).unwrap()
}
