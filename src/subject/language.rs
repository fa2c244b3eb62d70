//! A language model's prompts, and the golden texts that complete its inputs.

use std::path::Path;
use std::sync::Arc;

use rayon::ThreadPool;

use super::hashes::model_hashes;
use super::parts::{InputDetails, Provenance};
use crate::dataset::prompts::{self, Prompts};
use crate::dataset::{DataOptions, Dataset};
use crate::engine::Watch;
use crate::engine::native::{Draft, Writer, thread_pool};
use crate::error::{Error, Result};
use crate::fault::Corruption;
use crate::import::Loaded;
use crate::import::language::{Folder, NEW_TOKENS, Tokenizer};
use crate::memory;
use crate::model::decoder::Decoder;
use crate::model::network::Network;
use crate::model::{Model, RuleNumber, Task};
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::{Prediction, rows};
use crate::settings::{Group, Key, Recorded, SubjectSettings};

/// The flags that have a meaning for other models only.
const FOREIGN_FLAGS: [&str; 24] = [
    "weights",
    "head",
    "outputs",
    "input-shape",
    "vote",
    "array",
    "labels",
    "label-column",
    "columns",
    "scale",
    "mean",
    "std",
    "layout",
    "resize",
    "crop-from",
    "interpolation",
    "channels",
    "safe-within",
    "tolerance",
    "changed-pixels",
    "boxes",
    "confidence-threshold",
    "overlap",
    "systolic",
];

/// The texts of a language model's inputs.
pub struct Language {
    pub tokenizer: Tokenizer,
    pub decoder: Decoder,
    /// Each input's prompt, as the user wrote it and as tokens.
    pub prompts: Vec<(String, Vec<u32>)>,
    /// The tokens that the fault-free model writes after each prompt. They are empty until they have been written.
    pub golden: Vec<Vec<u32>>,
    /// Each input's position in the data.
    positions: Vec<usize>,
    pool: Arc<ThreadPool>,
}

impl Language {
    /// Reads the folder and the prompts. Everything that can be refused without the weights is refused before them.
    pub(super) fn read(
        options: &SubjectSettings,
        data: Option<&[u8]>,
    ) -> Result<(Self, Model, InputDetails, Provenance)> {
        let folder = Folder::open(&options.model)?;
        refuse_foreign_flags(options)?;
        let tokenizer = Tokenizer::read(&options.model, options.chat)?;
        let Prompts { chosen, sha256: data_sha256, warnings: of_data } = prompts::read(&options.data_options(), data)?;
        let (mut prompts, mut positions) = (Vec::new(), Vec::new());
        for prompt in chosen {
            let checked = |tokens: Vec<u32>| folder.check_prompt(&tokens, options.new_tokens).map(|()| tokens);
            let tokens = tokenizer.encode(&prompt.text).and_then(checked);
            prompts.push((prompt.text, tokens.map_err(|cause| at_line(&options.data, prompt.line, &cause))?));
            positions.push(prompt.position);
        }
        let (longest, config) =
            (prompts.iter().map(|(_, it)| it.len()).fold(1, usize::max), folder.config_file.clone());
        let Loaded { mut model, mut weight_files, warnings, .. } = folder.load(longest, options.new_tokens)?;
        let Model::Network(network) = &mut model else { unreachable!("a language model is a network") };
        network.end_for(Task::Generation, false)?;
        let scores = prompts.len() * network.output_elements() * size_of::<f32>();
        let advice = "choose fewer with --sample, or lower --new-tokens";
        memory::require(scores, format_args!("keeping the golden scores of {} prompts", prompts.len()), advice)?;

        weight_files.extend(tokenizer.files.iter().cloned());
        let mut sha256 = model_hashes(&config, &weight_files)?;
        sha256.insert("data".into(), data_sha256);
        weight_files.push(options.model.join("config.json"));
        let of_model = warnings.iter().map(|warning| format!("{}: {warning}", options.model.display()));
        let (warnings, rule_number) = (of_model.chain(of_data).collect(), RuleNumber::CHANGED_IN_0_2);
        let (decoder, golden) = (network.decoder.clone().expect("it is a decoder"), vec![Vec::new(); prompts.len()]);
        let language = Self { tokenizer, decoder, prompts, golden, positions, pool: thread_pool(options.threads)? };
        let details = InputDetails { frames: Vec::new(), files: Vec::new(), masks: None, label_rows: None };
        Ok((language, model, details, Provenance { sha256, weight_files, rule_number, task_is_guess: false, warnings }))
    }

    /// The inputs: each prompt with its golden text so far.
    pub(super) fn dataset(&self) -> Dataset {
        self.dataset_of(self.prompts.iter().map(|(_, tokens)| &tokens[..]), &self.golden, self.positions.clone())
    }

    fn dataset_of<'a>(
        &self,
        prompts: impl Iterator<Item = &'a [u32]>,
        written: &[Vec<u32>],
        positions: Vec<usize>,
    ) -> Dataset {
        let values = prompts.zip(written).flat_map(|(prompt, written)| self.decoder.input(prompt, written)).collect();
        Dataset { width: self.decoder.input_width(), values, positions, labels: None }
    }

    /// What writes texts with `model`. It always runs on the processor, so that no text depends on the device.
    pub fn writer(&self, model: &Model) -> Result<Writer> {
        let Model::Network(network) = model else { unreachable!("a language model is a network") };
        Writer::new(Arc::clone(&self.pool), Arc::new(network.clone()))
    }

    fn continuations<'a>(
        &self,
        model: &Model,
        prompts: impl Iterator<Item = &'a [u32]>,
        watch: &dyn Watch,
    ) -> Result<Vec<Vec<u32>>> {
        let drafts = Vec::from_iter(prompts.map(|prompt| Draft { prompt, corruption: &Corruption::None }));
        self.writer(model)?.write(&drafts, watch)
    }

    /// Lets `model`, as it is now, write the golden texts.
    pub(super) fn write_golden(&mut self, model: &Model, watch: &dyn Watch) -> Result<()> {
        self.golden = self.continuations(model, self.prompts.iter().map(|(_, tokens)| &tokens[..]), watch)?;
        Ok(())
    }

    /// The prompts of another file with the texts that `model` writes for them, and that file's hash. Both are cut off
    /// after the positions that the campaign's own texts can reach.
    pub(super) fn other_inputs(
        &self,
        options: &DataOptions,
        model: &Model,
        monitor: Option<&dyn Monitor>,
    ) -> Result<(Dataset, String)> {
        let Prompts { chosen, sha256, .. } = prompts::read(options, None)?;
        let mut prompts = Vec::new();
        for prompt in &chosen {
            let tokens = self.tokenizer.encode(&prompt.text).and_then(|tokens| match tokens.is_empty() {
                true => Err("it has no tokens".into()),
                false => Ok(tokens),
            });
            let tokens = tokens.map_err(|cause| at_line(&options.data, prompt.line, &cause))?;
            prompts.push_mut(tokens).truncate(self.decoder.positions);
        }
        let write = |monitor| self.continuations(model, prompts.iter().map(Vec::as_slice), &StopOnly(monitor));
        let written = monitor.map_or(Ok(vec![Vec::new(); prompts.len()]), write)?;
        Ok((self.dataset_of(prompts.iter().map(Vec::as_slice), &written, (0..chosen.len()).collect()), sha256))
    }

    /// For each input, the share of its golden text's steps at which `predictions` have another top token.
    pub(super) fn steps_changed(&self, network: &Network, predictions: &[Prediction]) -> Vec<f64> {
        let layout = network.readout.rows.expect("the task was checked");
        let share = |(prediction, written): (&Prediction, &Vec<u32>)| {
            let Prediction::Outputs(scores) = prediction else { unreachable!("a language model gives scores") };
            let tops = rows::tops(scores, &layout).into_iter().zip(written);
            tops.filter(|&(top, &token)| top != token as usize).count() as f64 / written.len() as f64
        };
        predictions.iter().zip(&self.golden).map(share).collect()
    }
}

fn at_line(path: &Path, line: usize, cause: &str) -> Error {
    Error::file(path, format!("the prompt in line {line}: {cause}"))
}

fn refuse_foreign_flags(options: &SubjectSettings) -> Result<()> {
    if let Some(task) = options.task.filter(|&task| task != Task::Generation) {
        return Err(Error::Usage(format!(
            "--task {task}: a Hugging Face folder has the task generation; leave it out"
        )));
    }
    let (keys, given) = (SubjectSettings::keys(), Recorded::of(options));
    let is_default = |flag: &str, value: &str| Key::find(&keys, flag).is_ok_and(|key| key.is_default(value));
    match given.texts().find(|(flag, value)| FOREIGN_FLAGS.contains(&flag.as_str()) && !is_default(flag, value)) {
        Some((flag, _)) => Err(Error::Usage(format!("--{flag} does not apply to a language model; leave it out"))),
        None => Ok(()),
    }
}

/// Refuses the flags of a language model for any other model.
pub(super) fn refuse_own_flags(options: &SubjectSettings) -> Result<()> {
    let flags = [("--chat", options.chat), ("--new-tokens", options.new_tokens != NEW_TOKENS)];
    match flags.into_iter().find(|(_, is_given)| *is_given) {
        Some((flag, _)) => Err(Error::Usage(format!("{flag} is for a language model's folder; leave it out"))),
        None => Ok(()),
    }
}
