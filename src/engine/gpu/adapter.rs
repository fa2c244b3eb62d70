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
    /// The adapter's position in [`adapters`].
    pub index: usize,
    pub name: String,
    pub driver: String,
    pub backend: &'static str,
    /// Whether the adapter runs on the CPU.
    pub software: bool,
    /// The PCI vendor id.
    pub vendor: u32,
    /// The PCI address, such as `0000:3b:00.0`, if the driver gives it.
    pub pci: Option<String>,
    /// Vulkan's identifier of the device.
    pub uuid: Option<[u8; 16]>,
    /// The largest buffer that a kernel can be given, in bytes.
    pub binding_bytes: u64,
    /// The number of invocations that run in step and can exchange values, where that is known and fixed.
    pub lanes: Option<u32>,
}

impl AdapterInfo {
    /// The kind of adapter, as a summary's `device.kind` names it.
    pub fn kind(&self) -> &'static str {
        if self.software { "software" } else { "gpu" }
    }

    /// Whether both adapters are listings of one card by the Vulkan loader, which lists a card once for each driver
    /// file that it finds. DX12 is left alone, since wgpu gives all cards of one model the same address there.
    fn is_same_card(&self, other: &Self) -> bool {
        let same = match (&self.pci, &other.pci) {
            (Some(own), Some(theirs)) => own == theirs,
            _ => self.uuid.is_some() && self.uuid == other.uuid,
        };
        same && [self.backend, other.backend] == [wgpu::Backend::Vulkan.to_str(); 2]
    }
}

/// Every adapter, once: discrete GPUs, then other GPUs, then software, each by PCI address.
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
    let mut adapters: Vec<Adapter> = Vec::new();
    for inner in found {
        let info = describe(adapters.len(), &inner);
        if !adapters.iter().any(|known| known.info.is_same_card(&info)) {
            adapters.push(Adapter { info, inner });
        }
    }
    adapters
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
        uuid: uuid(adapter),
        binding_bytes: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size),
        lanes: fixed_lanes.then_some(info.subgroup_min_size),
        name: info.name,
    }
}

/// The adapter's UUID. wgpu does not pass the UUID on, so this asks Vulkan.
#[cfg(any(windows, target_os = "linux"))]
fn uuid(adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    use ash::vk;
    // SAFETY: the handles are only read, while `adapter` keeps them alive.
    let raw = unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }?;
    let (instance, card) = (raw.shared_instance(), raw.physical_device_capabilities().properties());
    if instance.instance_api_version().min(card.api_version) < vk::API_VERSION_1_1 {
        return None;
    }
    let mut ids = vk::PhysicalDeviceIDProperties::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut ids);
    // SAFETY: the call and both structures are part of Vulkan 1.1.
    unsafe { instance.raw_instance().get_physical_device_properties2(raw.raw_physical_device(), &mut properties) };
    Some(ids.device_uuid).filter(|uuid| *uuid != [0; 16])
}

#[cfg(not(any(windows, target_os = "linux")))]
fn uuid(_adapter: &wgpu::Adapter) -> Option<[u8; 16]> {
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_told_apart_by_address_and_by_uuid_only_without_one() {
        let any = adapters().remove(0).info;
        let card = |pci: Option<&str>, uuid: Option<u8>| AdapterInfo {
            backend: "vulkan",
            pci: pci.map(Into::into),
            uuid: uuid.map(|byte| [byte; 16]),
            ..any.clone()
        };
        let (first, second) = (Some("0000:3b:00.0"), Some("0000:5e:00.0"));
        assert!(card(first, Some(1)).is_same_card(&card(first, Some(2))));
        assert!(!card(first, Some(1)).is_same_card(&card(second, Some(1))));
        assert!(card(None, Some(1)).is_same_card(&card(None, Some(1))));
        assert!(!card(None, Some(1)).is_same_card(&card(None, Some(2))));
        assert!(!card(None, None).is_same_card(&card(None, None)));
        let dx12 = AdapterInfo { backend: "dx12", ..card(first, None) };
        assert!(!dx12.is_same_card(&dx12));
    }
}
