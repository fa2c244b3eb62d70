//! The device that was chosen, and the engines on it.

use std::sync::Arc;

use crate::dataset::Dataset;
use crate::engine::choice::{DeviceChoice, DeviceInfo};
use crate::engine::gpu::{self, Device, Profile};
use crate::engine::{Engine, Watch, reference};
use crate::error::Result;
use crate::model::Model;
use crate::outcome::Rule;
use crate::settings::SubjectSettings;

pub enum Hardware {
    /// The reference engine, by choice or for want of an adapter.
    Cpu { chosen: bool },
    /// An adapter that has passed its self-test.
    Adapter(Arc<Device>, Profile),
}

impl Hardware {
    pub fn open(options: &SubjectSettings) -> Result<Self> {
        if options.device == DeviceChoice::Cpu {
            return Ok(Self::Cpu { chosen: true });
        }
        let adapters = gpu::adapters();
        let infos: Vec<_> = adapters.iter().map(|adapter| adapter.info.clone()).collect();
        let Some(index) = options.device.pick(&infos)? else { return Ok(Self::Cpu { chosen: false }) };
        let device = Arc::new(Device::open(&adapters[index])?);
        let profile = options.kernels.map_or_else(|| Ok(gpu::default_profile(&device)), str::parse)?;
        Ok(Self::Adapter(device, profile))
    }

    pub fn warning(&self) -> Option<&'static str> {
        matches!(self, Self::Cpu { chosen: false }).then_some(
            "no adapter was found, so this runs on the reference engine, which is far slower; \
             install a Vulkan driver (on Debian, mesa-vulkan-drivers)",
        )
    }

    pub fn info(&self) -> DeviceInfo {
        match self {
            Self::Cpu { .. } => DeviceInfo::reference(),
            Self::Adapter(device, profile) => {
                let mut info = DeviceInfo::of(device.info());
                if profile.name != Profile::suited_to(device).name {
                    info.driver += &format!(", {} kernels", profile.name);
                }
                info
            }
        }
    }

    /// Whether its engines skip what a fault leaves unchanged.
    pub fn takes_shortcuts(&self) -> bool {
        matches!(self, Self::Adapter(..))
    }

    pub fn engine(
        &self,
        model: &Model,
        dataset: &Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Box<dyn Engine>> {
        let dataset = Arc::clone(dataset);
        Ok(match (model.clone(), self) {
            (Model::Network(network), Self::Adapter(device, profile)) => {
                Box::new(gpu::NetworkEngine::new(Arc::clone(device), *profile, network.into(), dataset, rule, watch)?)
            }
            (Model::Network(network), Self::Cpu { .. }) => {
                Box::new(reference::NetworkEngine::new(network.into(), dataset, rule, watch)?)
            }
            (Model::Forest(forest), Self::Cpu { .. }) => {
                Box::new(reference::ForestEngine::new(forest.into(), dataset, rule, watch)?)
            }
            (Model::Forest(forest), Self::Adapter(device, profile)) => {
                Box::new(gpu::ForestEngine::new(Arc::clone(device), *profile, forest.into(), dataset, rule, watch)?)
            }
        })
    }
}
