//! From settings to a model, its inputs and its rule, ready for an engine. Every command that runs a model starts here.

mod golden;
mod hardware;
pub mod models;
mod storage;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sha2::{Digest, Sha256};

pub use golden::Golden;
pub use hardware::Hardware;
pub use storage::{Saturated, store_weights};

use super::monitor::{Monitor, StopOnly};
use super::options::{Boxes, SubjectOptions};
use crate::dataset::{self, Dataset, Frame};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::fault::site::Site;
use crate::import::Loaded;
use crate::limits;
use crate::model::Model;
use crate::outcome::Rule;

/// Picks, from all of a model's sites, those that faults will hit. An activation format applies to them too.
pub type Aim<'a> = &'a dyn Fn(&[Site]) -> Result<Vec<Site>>;

/// What faults are injected into.
pub struct Subject {
    /// Stored in the chosen formats.
    pub model: Model,
    pub dataset: Arc<Dataset>,
    /// Where each input's picture lies in it.
    pub frames: Vec<Frame>,
    pub rule: Rule,
    /// The hash of each input file, by the setting that names it.
    pub sha256: BTreeMap<String, String>,
    pub hardware: Hardware,
    /// The model as its file has it, if a format has changed it.
    original: Option<Model>,
    saturated: Saturated,
    warnings: Vec<String>,
}

impl Subject {
    /// Reads the files and stores the model in its formats. Hashing and opening the device go on meanwhile.
    pub fn load(options: &SubjectOptions, aim: Aim<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let (subject, hardware) = alongside(|| Self::read(options, monitor), || Hardware::open(options));
        let mut subject = subject?;
        subject.hardware = hardware?;
        subject.hardware.warning().inspect(|warning| monitor.warn(warning));
        subject.store(options, aim, Some(monitor))?;
        Ok(subject)
    }

    /// The same without a device and without running the model, so only its sites and sizes are to be relied on.
    pub fn load_for_dry_run(options: &SubjectOptions, aim: Aim<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let mut subject = Self::read(options, monitor)?;
        subject.store(options, aim, None)?;
        Ok(subject)
    }

    fn read(options: &SubjectOptions, monitor: &dyn Monitor) -> Result<Self> {
        let bytes = limits::read_file(&options.model)?;
        let Loaded { model, companions } = models::read(&bytes, options)?;
        let rule = Rule {
            task: models::task(&model, options.task)?,
            safe_within: options.safe_within.0 as f32,
            all_boxes: options.boxes == Some(Boxes::All),
        };
        let (loaded, hashes) = alongside(
            || {
                dataset::load(
                    &options.data_options(),
                    dataset::InMemory::default(),
                    &models::input_spec(&model, rule.task),
                )
            },
            || model_hashes(&bytes, &companions),
        );
        let (loaded, mut sha256) = (loaded?, hashes?);
        sha256.insert("data".into(), loaded.data_sha256);
        sha256.extend(loaded.labels_sha256.map(|hash| ("labels".into(), hash)));
        loaded.warnings.iter().for_each(|warning| monitor.warn(warning));
        Ok(Self {
            model,
            dataset: Arc::new(loaded.dataset),
            frames: loaded.frames,
            rule,
            sha256,
            hardware: Hardware::Cpu { chosen: true },
            original: None,
            saturated: Saturated::default(),
            warnings: loaded.warnings,
        })
    }

    /// Every site that a fault can hit, in the model's order.
    pub fn sites(&self) -> Vec<Site> {
        models::sites(&self.model)
    }

    /// An engine on the chosen device. Making it runs the golden pass.
    pub fn engine(&self, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        self.engine_for(&self.model, monitor)
    }

    /// The reference engine, whatever device was chosen.
    pub fn reference_engine(&self, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        Hardware::Cpu { chosen: true }.engine(&self.model, &self.dataset, self.rule, &StopOnly(monitor))
    }

    fn engine_for(&self, model: &Model, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        self.hardware.engine(model, &self.dataset, self.rule, &StopOnly(monitor))
    }
}

/// Runs `here` on this thread and `there` on another.
fn alongside<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(there);
        (here(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// The hashes of a model's file and of those that hold its weights: `weights`, `weights_2` and so on.
fn model_hashes(model: &[u8], companions: &[PathBuf]) -> Result<BTreeMap<String, String>> {
    let key = |number: usize| if number == 1 { "weights".to_owned() } else { format!("weights_{number}") };
    let others = companions.iter().zip(1..).map(|(path, number)| Ok((key(number), sha256(path)?)));
    others.chain([Ok(("model".into(), hex(&Sha256::digest(model))))]).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A file's hash in hex.
pub fn sha256(path: &Path) -> Result<String> {
    let mut file = File::open(path).map_err(|cause| Error::file(path, cause))?;
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer).map_err(|cause| Error::file(path, cause))? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}
