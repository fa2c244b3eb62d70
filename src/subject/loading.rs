//! Loads a model, its inputs and its rule from the settings, ready for an engine. Every command that runs a model
//! starts here.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::hardware::Hardware;
use super::hashes::model_hashes;
use super::language::{self, Language};
use super::parts::{Formats, InputDetails, ProtectionSetup, Provenance};
use super::{models, task};
use crate::dataset::{self, Dataset};
use crate::engine::Engine;
use crate::engine::machine::Machine;
use crate::engine::own_rule::{OwnRule, Ruled};
use crate::engine::protected::{Protected, Protection};
use crate::engine::reach::Reaching;
use crate::error::{Error, Result};
use crate::fault::site::Site;
use crate::import::Loaded;
use crate::limits;
use crate::model::Model;
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::{Rule, Task, rows};
use crate::results::Saturated;
use crate::settings::{Share, Storage, SubjectSettings};

/// A number format has given a prompt quite another answer once it changes the top token at this share of the steps.
const STEPS_THAT_MAY_CHANGE: f64 = 0.2;

/// In-memory contents that replace the files that the settings name. The names are then used only in messages.
#[derive(Clone, Copy, Default)]
pub struct InMemory<'a> {
    pub model: Option<&'a [u8]>,
    pub inputs: dataset::InMemory<'a>,
    /// The function that the setting `own-rule` names.
    pub rule: Option<&'a OwnRule>,
}

/// Selects, from all of a model's tensors, those that faults will hit. `--activation-format` applies to the selected
/// values too.
pub type Aim<'a> = &'a dyn Fn(&[Site]) -> Result<Vec<Site>>;

/// What faults are injected into: a model with its inputs, its rule, its protection and the device that runs it.
pub struct Subject {
    /// The model, stored in the chosen number formats.
    pub model: Model,
    pub dataset: Arc<Dataset>,
    pub rule: Rule,
    /// The user's function that decides which trials are Unsafe, in place of `rule`.
    pub own_rule: Option<OwnRule>,
    pub hardware: Hardware,
    pub protection: Protection,
    pub input_details: InputDetails,
    pub provenance: Provenance,
    pub formats: Formats,
    /// The prompts and the golden texts, if the model is a language model.
    pub language: Option<Language>,
    pub(super) protection_setup: ProtectionSetup,
    /// Whether every fault is in a stored tensor and nothing is observed, so that a fast engine need not compute the
    /// activations that no output reads.
    pub needs_only_outputs: bool,
}

impl Subject {
    /// Reads the files and stores the model in its number formats. Files are hashed and the device is opened on other
    /// threads meanwhile.
    pub fn load(options: &SubjectSettings, memory: InMemory<'_>, aim: Aim<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let mut subject = Self::stored(options, memory, aim, monitor)?;
        subject.set_allowances(options, memory.inputs, monitor)?;
        subject.guard_activations(options, Some(monitor))?;
        subject.compare_texts_with_original(monitor)?;
        Ok(subject)
    }

    /// Like [`Self::load`], but only for answers, which are fault-free unless there is an `aim`. It sets no tolerances,
    /// so the outcomes of its trials mean nothing.
    pub fn load_to_predict(
        options: &SubjectSettings,
        memory: InMemory<'_>,
        aim: Option<Aim<'_>>,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let mut subject = Self::stored(options, memory, aim.unwrap_or(&|_| Ok(Vec::new())), monitor)?;
        if aim.is_none() {
            subject.hardware.expect_no_trials();
        }
        subject.guard_activations(options, Some(monitor))?;
        subject.compare_texts_with_original(monitor)?;
        Ok(subject)
    }

    fn stored(options: &SubjectSettings, memory: InMemory<'_>, aim: Aim<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let open = || Hardware::open(options, &Machine::this());
        let (subject, opened) = alongside(|| Self::read(options, memory, monitor), open);
        let (mut subject, (hardware, warning)) = (subject?, opened?);
        subject.hardware = hardware;
        warning.inspect(|warning| monitor.warn(warning));
        subject.store(options, aim, Some(monitor))?;
        subject.write_golden_texts(monitor)?;
        Ok(subject)
    }

    /// Like [`Self::load`], but opens no device and does not run the model, so only the lists of tensors and their
    /// sizes are valid.
    pub fn load_for_dry_run(
        options: &SubjectSettings,
        memory: InMemory<'_>,
        aim: Aim<'_>,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let mut subject = Self::read(options, memory, monitor)?;
        subject.store(options, aim, None)?;
        subject.guard_activations(options, None)?;
        Ok(subject)
    }

    fn read(options: &SubjectSettings, memory: InMemory<'_>, monitor: &dyn Monitor) -> Result<Self> {
        let own_rule = own_rule(options, memory)?;
        if memory.model.is_none() && options.model.is_dir() {
            let (language, model, input_details, provenance) = Language::read(options, memory.inputs.data)?;
            provenance.warnings.iter().for_each(|warning| monitor.warn(warning));
            let rule = Rule { task: Task::Generation, safe_within: rows::ANY_CONFIDENCE, all_boxes: false };
            let subject = Self::new(model, language.dataset(), rule, input_details, provenance);
            return Ok(Self { language: Some(language), ..subject });
        }
        let bytes = match memory.model {
            Some(bytes) => {
                crate::memory::require(bytes.len(), "copying the model", crate::memory::ALLOW_MORE)?;
                Bytes::copy_from_slice(bytes)
            }
            None => limits::read_file(&options.model)?.into(),
        };
        language::refuse_own_flags(options)?;
        let Loaded { mut model, weight_files, warnings, rule_number, .. } =
            models::read(&bytes, options, memory.inputs)?;
        let (settled, hashes) = alongside(
            || task::settle(&mut model, &bytes, options, memory.inputs),
            || model_hashes(&bytes, &weight_files),
        );
        let (task::Settled { rule, is_guess, data: loaded }, mut sha256) = (settled?, hashes?);
        sha256.insert("data".into(), loaded.data_sha256);
        sha256.extend(loaded.labels_sha256.map(|hash| ("labels".into(), hash)));
        let of_model = warnings.iter().map(|warning| format!("{}: {warning}", options.model.display()));
        let warnings: Vec<String> = of_model.chain(loaded.warnings).collect();
        warnings.iter().for_each(|warning| monitor.warn(warning));
        let files = loaded.files.iter().map(|file| file.to_string_lossy().into()).collect();
        let rule_number = rule_number.max(loaded.rule_number);
        let details = InputDetails { frames: loaded.frames, files, masks: loaded.masks, label_rows: loaded.label_rows };
        let provenance = Provenance { sha256, weight_files, rule_number, task_is_guess: is_guess, warnings };
        Ok(Self { own_rule, ..Self::new(model, loaded.dataset, rule, details, provenance) })
    }

    fn new(model: Model, dataset: Dataset, rule: Rule, input_details: InputDetails, provenance: Provenance) -> Self {
        Self {
            model,
            dataset: Arc::new(dataset),
            rule,
            own_rule: None,
            hardware: Hardware::Reference,
            protection: Protection::default(),
            input_details,
            provenance,
            formats: Formats {
                activations: Storage(None),
                original: None,
                texts_changed: None,
                saturated: Saturated::default(),
            },
            language: None,
            protection_setup: ProtectionSetup::default(),
            needs_only_outputs: false,
        }
    }

    /// Lets a language model write its golden texts as it is now, and makes them its inputs.
    pub(super) fn write_golden_texts(&mut self, monitor: &dyn Monitor) -> Result<()> {
        if let Some(language) = &mut self.language {
            language.write_golden(&self.model, &StopOnly(monitor))?;
            self.dataset = Arc::new(language.dataset());
        }
        Ok(())
    }

    /// Finds how far the number formats have changed a language model's answers. Doing that before the campaign's own
    /// engine is made keeps one model in memory at a time.
    fn compare_texts_with_original(&mut self, monitor: &dyn Monitor) -> Result<()> {
        let Some(language) = &self.language else { return Ok(()) };
        let Some(original @ Model::Network(network)) = &self.formats.original else { return Ok(()) };
        let shares = language.steps_changed(network, self.engine_for(original, monitor)?.golden());
        let changed = shares.iter().filter(|&&share| share > STEPS_THAT_MAY_CHANGE).count();
        (self.formats.original, self.formats.texts_changed) = (None, Some(changed as f64 / shares.len() as f64));
        Ok(())
    }

    /// Every tensor that a fault can hit, in the model's order. A tensor of check bits follows the tensor that it
    /// protects.
    pub fn sites(&self) -> Vec<Site> {
        let with_checks =
            |site: Site| [site.clone()].into_iter().chain(self.protection.memory.checks(site.place).cloned());
        models::sites(&self.model).into_iter().flat_map(with_checks).collect()
    }

    /// An engine on the chosen device. Making it runs the golden pass.
    pub fn engine(&self, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        self.wrapped(self.engine_for(&self.model_for_engine(), monitor)?, monitor)
    }

    /// The model, without the work that the chosen device may leave out.
    pub fn model_for_engine(&self) -> Cow<'_, Model> {
        let trimmed = match &self.model {
            Model::Network(network) if self.needs_only_outputs && self.hardware.takes_shortcuts() => {
                network.without_unread_tokens()
            }
            _ => None,
        };
        trimmed.map_or(Cow::Borrowed(&self.model), |network| Cow::Owned(Model::Network(network)))
    }

    /// The reference engine, whatever device was chosen.
    pub fn reference_engine(&self, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        self.wrapped(self.bare_reference_engine(monitor)?, monitor)
    }

    fn bare_reference_engine(&self, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        Hardware::Reference.engine(&*self.with_reference_bounds(monitor)?, &self.dataset, self.rule, &StopOnly(monitor))
    }

    /// `engine` under the user's own rule and behind the memory's protection, where there are any.
    fn wrapped(&self, mut engine: Box<dyn Engine>, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        if let Some(rule) = &self.own_rule {
            engine = Box::new(Ruled::new(engine, rule.clone(), self.model.clone(), &StopOnly(monitor))?);
        }
        if self.protection.scheme.is_some() {
            engine = Box::new(Protected::new(engine, self.protection.clone()));
        }
        if let Model::Network(network) = &self.model {
            engine = Reaching::around(engine, network, &self.dataset);
        }
        Ok(engine)
    }

    pub(super) fn engine_for(&self, model: &Model, monitor: &dyn Monitor) -> Result<Box<dyn Engine>> {
        self.hardware.engine(model, &self.dataset, self.rule, &StopOnly(monitor))
    }
}

/// The function that the setting `own-rule` names, if it is given and no setting of the task's own rule is.
fn own_rule(options: &SubjectSettings, memory: InMemory<'_>) -> Result<Option<OwnRule>> {
    let Some(name) = &options.own_rule else { return Ok(None) };
    if memory.model.is_none() && options.model.is_dir() {
        return Err(Error::Usage(
            "a language model takes no rule of your own: its trials follow the golden text, and write none for a rule \
             to read. `predict --replay` gives the texts under a fault"
                .into(),
        ));
    }
    let others = [
        ("--safe-within", options.safe_within != Share(0.05)),
        ("--tolerance", options.tolerance.is_some()),
        ("--changed-pixels", options.changed_pixels.is_some()),
        ("--boxes", options.boxes.is_some()),
    ];
    if let Some((flag, _)) = others.into_iter().find(|&(_, is_given)| is_given) {
        return Err(Error::Usage(format!("{flag} has no effect where a rule of your own decides; leave it out")));
    }
    let missing =
        || Error::Usage(format!("--own-rule {name}: a rule is a Python function, as in bitstorm.run(..., rule=f)"));
    memory.rule.cloned().map(Some).ok_or_else(missing)
}

/// Runs `here` on this thread and `there` on another.
fn alongside<A, B: Send>(here: impl FnOnce() -> A, there: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let other = scope.spawn(there);
        (here(), other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
