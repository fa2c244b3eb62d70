//! The adapters of this machine.

use wgpu::{Backends, DeviceType, Instance, InstanceDescriptor, InstanceFlags};

/// An adapter that has not been opened or tested yet.
#[derive(Clone, Debug)]
pub struct Adapter {
    pub info: AdapterInfo,
    pub(super) inner: wgpu::Adapter,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AdapterInfo {
    /// The position in [`adapters`].
    pub index: usize,
    pub name: String,
    pub driver: String,
    pub backend: &'static str,
    /// Whether it runs on the CPU.
    pub software: bool,
    /// The PCI vendor id.
    pub vendor: u32,
    /// As in `0000:3b:00.0`, where the driver gives it.
    pub pci: Option<String>,
    /// The largest buffer that a kernel can be given, in bytes.
    pub binding_bytes: u64,
    /// The number of invocations that run in step and can exchange values, where that is known and fixed.
    pub lanes: Option<u32>,
}

impl AdapterInfo {
    /// As in a summary's `device.kind`.
    pub fn kind(&self) -> &'static str {
        if self.software { "software" } else { "gpu" }
    }
}

/// Every adapter: discrete GPUs, then other GPUs, then software, each by PCI address.
pub fn adapters() -> Vec<Adapter> {
    let mut descriptor = InstanceDescriptor::new_without_display_handle();
    descriptor.backends = Backends::PRIMARY;
    descriptor.flags = InstanceFlags::empty();
    let instance = Instance::new(descriptor.with_env());
    let mut found = pollster::block_on(instance.enumerate_adapters(Backends::all()));
    found.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        (info.device_type == DeviceType::Cpu, info.device_type != DeviceType::DiscreteGpu, info.device_pci_bus_id)
    });
    found.into_iter().enumerate().map(|(index, inner)| Adapter { info: describe(index, &inner), inner }).collect()
}

fn describe(index: usize, adapter: &wgpu::Adapter) -> AdapterInfo {
    let (info, limits) = (adapter.get_info(), adapter.limits());
    let fixed_lanes =
        adapter.features().contains(wgpu::Features::SUBGROUP) && info.subgroup_min_size == info.subgroup_max_size;
    AdapterInfo {
        index,
        driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
        backend: info.backend.to_str(),
        software: info.device_type == DeviceType::Cpu,
        vendor: info.vendor,
        pci: Some(info.device_pci_bus_id).filter(|address| !address.is_empty()),
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
        lanes: fixed_lanes.then_some(info.subgroup_min_size),
        name: info.name,
    }
}
