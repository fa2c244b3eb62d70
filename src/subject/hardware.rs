//! The device that was chosen, and the engines on it.

use std::sync::Arc;

use rayon::ThreadPool;

use crate::dataset::Dataset;
use crate::engine::choice::{DeviceChoice, DeviceInfo};
use crate::engine::gpu::{self, Device, Profile};
use crate::engine::machine::Machine;
use crate::engine::native::Purpose;
use crate::engine::{Engine, Watch, native, reference};
use crate::error::{Error, Result};
use crate::memory;
use crate::model::Model;
use crate::model::forest::Forest;
use crate::model::network::Network;
use crate::number::Format;
use crate::outcome::{Prediction, Rule};
use crate::settings::SubjectSettings;

pub enum Hardware {
    Reference,
    /// The native engines, the threads that they run on, and what they will be asked for.
    Native(Arc<ThreadPool>, Purpose),
    /// A GPU adapter that has passed its self-test, and its kernel profile.
    Adapter(Arc<Device>, Profile),
}

impl Hardware {
    /// Opens the device that `options` choose. It comes with a warning if `auto` has had to pass over a better one.
    pub fn open(options: &SubjectSettings, machine: &Machine<'_>) -> Result<(Self, Option<String>)> {
        options.device.check_kernels(options.kernels.is_some())?;
        let native = |warning| Ok((Self::native(native::thread_pool(options.threads)?), warning));
        let is_auto = options.device == DeviceChoice::Auto;
        // A software adapter is slower than the native engine, so `auto` takes one only if `--kernels` is given.
        let needs_gpu = is_auto && options.kernels.is_none();
        if options.device == DeviceChoice::Cpu {
            return Ok((Self::Reference, None));
        }
        if options.device == DeviceChoice::Native || needs_gpu && !machine.may_have_gpu() {
            return native(None);
        }
        let adapters = (machine.adapters)();
        let infos: Vec<_> = adapters.iter().map(|adapter| adapter.info.clone()).collect();
        let unlisted = machine.unlisted_gpu(&infos);
        let picked = options.device.pick_with(&infos, machine.variable).map_err(|error| match unlisted {
            Some(advice) => Error::Device(format!("{error}. {advice}")),
            None => error,
        })?;
        let on_the_cpu = unlisted.map(|advice| format!("this runs on the CPU. {advice}")).filter(|_| is_auto);
        let Some(index) = picked.filter(|&index| !(needs_gpu && infos[index].software)) else {
            let unused = "no adapter was found, so this runs on the native engine, and --kernels has no effect";
            return native(on_the_cpu.or(options.kernels.map(|_| unused.into())));
        };
        let device = match (machine.open)(&adapters[index]) {
            Err(error) if is_auto => return native(Some(format!("this runs on the native engine, because {error}"))),
            opened => Arc::new(opened?),
        };
        let profile = options.kernels.map_or_else(|| Ok(gpu::default_profile(&device)), str::parse)?;
        Ok((Self::Adapter(device, profile), on_the_cpu.filter(|_| infos[index].software)))
    }

    pub fn native(pool: Arc<ThreadPool>) -> Self {
        Self::Native(pool, Purpose::Trials)
    }

    /// Says that only fault-free answers will be asked for, which takes less memory.
    pub fn expect_no_trials(&mut self) {
        if let Self::Native(_, purpose) = self {
            *purpose = Purpose::Answers;
        }
    }

    pub fn info(&self) -> DeviceInfo {
        match self {
            Self::Reference => DeviceInfo::reference(),
            Self::Native(..) => DeviceInfo::native(),
            Self::Adapter(device, profile) => {
                let mut info = DeviceInfo::of(device.info());
                if profile.name != Profile::suited_to(device).name {
                    info.driver += &format!(", {} kernels", profile.name);
                }
                info
            }
        }
    }

    /// Whether this device's engines skip recomputing what a fault leaves unchanged.
    pub fn takes_shortcuts(&self) -> bool {
        !matches!(self, Self::Reference)
    }

    /// Refuses a forest whose tables, or whose golden results on this many `inputs`, do not fit the host's memory.
    fn require_forest_memory(&self, forest: &Forest, inputs: usize) -> Result<()> {
        let tables = forest.table_bytes();
        memory::require(tables, "laying out the trees", memory::ALLOW_MORE)?;
        // Every engine keeps each input's scores and answer. The native one also keeps its leaf in each tree.
        let leaves = if matches!(self, Self::Native(..)) { forest.trees.len() } else { 0 };
        let encoded = if forest.feature_codec.format == Format::F32 { 0 } else { forest.features };
        let each_input = (leaves + encoded + 2 * forest.outputs()) * size_of::<u32>() + 2 * size_of::<Prediction>();
        memory::require(
            tables + inputs * each_input,
            "the golden run of the trees",
            "choose fewer inputs with --sample",
        )
    }

    /// The joined outputs of `network` on each input, with no fault.
    pub fn outputs(&self, network: Network, dataset: Dataset, watch: &dyn Watch) -> Result<Vec<Vec<f32>>> {
        let for_answers =
            if let Self::Native(pool, _) = self { &Self::Native(pool.clone(), Purpose::Answers) } else { self };
        Ok(for_answers.engine(&Model::Network(network), &Arc::new(dataset), Rule::PLAIN, watch)?.golden_outputs())
    }

    /// Runs `work` so that its parallel loops use the threads that `--threads` allows.
    pub fn on_its_threads<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        if let Self::Native(pool, _) = self { pool.install(work) } else { work() }
    }

    pub fn engine(
        &self,
        model: &Model,
        dataset: &Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Box<dyn Engine>> {
        if let Model::Forest(forest) = model {
            self.require_forest_memory(forest, dataset.len())?;
        }
        let dataset = Arc::clone(dataset);
        Ok(match (model.clone(), self) {
            (Model::Network(network), Self::Adapter(device, profile)) => {
                require_host_memory(&network, device)?;
                Box::new(gpu::NetworkEngine::new(Arc::clone(device), *profile, network.into(), dataset, rule, watch)?)
            }
            (Model::Network(network), Self::Reference) => {
                Box::new(reference::NetworkEngine::new(network.into(), dataset, rule, watch)?)
            }
            (Model::Network(network), Self::Native(pool, purpose)) => Box::new(native::NetworkEngine::for_purpose(
                *purpose,
                Arc::clone(pool),
                network.into(),
                dataset,
                rule,
                watch,
            )?),
            (Model::Forest(forest), Self::Native(pool, _)) => {
                Box::new(native::ForestEngine::new(Arc::clone(pool), forest.into(), dataset, rule, watch)?)
            }
            (Model::Forest(forest), Self::Reference) => {
                Box::new(reference::ForestEngine::new(forest.into(), dataset, rule, watch)?)
            }
            (Model::Forest(forest), Self::Adapter(device, profile)) => {
                Box::new(gpu::ForestEngine::new(Arc::clone(device), *profile, forest.into(), dataset, rule, watch)?)
            }
        })
    }
}

/// Refuses a network whose weights the host cannot hand to `device`. The device's own memory is the engine's concern.
fn require_host_memory(network: &Network, device: &Device) -> Result<()> {
    let operands = || network.nodes.iter().flat_map(|node| node.views()).map(|view| view.elements());
    // An operand is decoded, laid out and staged. A software adapter then keeps it in this process.
    let floats = 3 * operands().max().unwrap_or(0) + if device.info().software { operands().sum() } else { 0 };
    memory::require(floats * size_of::<f32>(), "handing the weights to the adapter", "use --device native")
}
