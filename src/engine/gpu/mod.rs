//! The engines that run on a wgpu adapter.

mod adapter;
mod device;
mod forest;
mod kernel;
mod self_test;

pub use adapter::{Adapter, AdapterInfo, adapters};
pub use device::{Buffer, Device};
pub use forest::ForestEngine;
pub use kernel::{Dispatch, Kernel};

/// The loop iterations that one invocation may make. Mesa 22 silently ends a shader's loops after 65,535 in all.
pub const LOOP_BUDGET: usize = 60_000;
