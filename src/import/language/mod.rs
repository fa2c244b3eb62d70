//! Reads a language model from a Hugging Face folder.

mod config;
mod json;
mod layers;
mod rewrite;
mod rotary;
mod tokenizer;
mod weights;

use std::path::{Path, PathBuf};

pub(super) use rewrite::rewrite;
use serde_json::json;
pub use tokenizer::Tokenizer;

use self::config::Config;
use self::json::Fields;
use self::weights::Weights;
use super::loading::Loaded;
use crate::error::{Built, Error, Result};
use crate::limits;
use crate::model::Model;
use crate::model::decoder::Decoder;
use crate::text::listing;

/// The default of `--new-tokens`.
pub const NEW_TOKENS: usize = 16;

/// A folder whose settings have been read and checked, but not yet its weights.
pub struct Folder {
    path: PathBuf,
    /// The bytes of `config.json`.
    pub config_file: Vec<u8>,
    config: Config,
    generation_file: Option<PathBuf>,
    end_tokens: Vec<u32>,
    warnings: Vec<String>,
}

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let config_path = path.join("config.json");
        if !config_path.exists() {
            return Err(Error::file(
                path,
                "this folder has no config.json, so it is no Hugging Face model; give a model's file",
            ));
        }
        let config_file = limits::read_file(&config_path)?;
        let fields = Fields::parse(&config_path, &config_file)?;
        let (config, generation) =
            (Config::new(&fields)?, Fields::read_if_there(&path.join("generation_config.json"))?);
        let with_end = generation.iter().chain([&fields]).find(|fields| fields.raw("eos_token_id").is_some());
        let end_tokens = match with_end {
            Some(fields) if fields.raw("eos_token_id").is_some_and(|ids| ids.is_array()) => {
                fields.required("eos_token_id")?
            }
            Some(fields) => vec![fields.required("eos_token_id")?],
            None => Vec::new(),
        };
        let warnings = Vec::from_iter(not_applied(generation.as_ref().unwrap_or(&fields)));
        Ok(Self {
            path: path.into(),
            config_file,
            config,
            generation_file: generation.map(|it| it.path),
            end_tokens,
            warnings,
        })
    }

    /// Refuses a `prompt` that the model cannot continue by `new_tokens`.
    pub fn check_prompt(&self, prompt: &[u32], new_tokens: usize) -> Built<()> {
        let (context, field) = self.config.context;
        match prompt.iter().find(|&&token| token as usize >= self.config.vocabulary) {
            Some(token) => Err(format!(
                "it has token {token}, and the model has only {}, so tokenizer.json is another model's",
                self.config.vocabulary
            )),
            None if prompt.is_empty() => Err("it has no tokens".into()),
            None if prompt.len().saturating_add(new_tokens - 1) > context => Err(format!(
                "its {} tokens and {new_tokens} new ones pass the model's context of {context} ({field}); shorten it, \
                 or lower --new-tokens",
                prompt.len()
            )),
            None => Ok(()),
        }
    }

    /// Reads the weights, and makes the network for prompts of up to `longest` tokens.
    pub fn load(mut self, longest: usize, new_tokens: usize) -> Result<Loaded> {
        let (weights, embedding) = (Weights::read(&self.path)?, self.config.family.embedding());
        if self.config.is_tied && weights.differ([embedding, layers::HEAD]) {
            self.config.is_tied = false;
            let cause = "tie_word_embeddings is true, but the files hold a head of its own, which is used";
            self.warnings.push(cause.into());
        }
        let positions = (longest + new_tokens - 1).min(self.config.context.0);
        let decoder = Decoder { positions, new_tokens, end_tokens: self.end_tokens };
        let network =
            layers::network(&self.config, &weights, decoder).map_err(|cause| Error::file(&self.path, cause))?;
        let unused = weights.unused(network.tensors.iter().map(|tensor| tensor.name.as_str()).chain([layers::HEAD]));
        if !unused.is_empty() {
            self.warnings
                .push(format!("config.json has no use for the tensors {}, so they are left out", listing(&unused)));
        }
        let files = weights.files.iter().cloned().chain(self.generation_file).collect();
        Ok(Loaded { warnings: self.warnings, shared: weights.contents, ..Loaded::new(Model::Network(network), files) })
    }
}

/// A warning that names the settings of `generation` that plain greedy decoding leaves out, if it has any.
fn not_applied(generation: &Fields) -> Option<String> {
    let neutral = json!({
        "repetition_penalty": 1, "encoder_repetition_penalty": 1, "no_repeat_ngram_size": 0, "penalty_alpha": 0,
        "exponential_decay_length_penalty": null, "sequence_bias": null, "bad_words_ids": null,
        "suppress_tokens": null, "begin_suppress_tokens": null, "forced_bos_token_id": null,
        "forced_eos_token_id": null, "min_length": 0, "min_new_tokens": 0, "stop_strings": null, "guidance_scale": 1,
        "do_sample": false, "num_beams": 1,
    });
    let set = neutral.as_object()?.iter().filter(|(name, neutral)| generation.is_set(name, neutral));
    let names = Vec::from_iter(set.map(|(name, _)| name.as_str())).join(", ");
    let warning = format!("the folder sets {names}, which is not applied: golden is greedy decoding with no penalty");
    (!names.is_empty()).then_some(warning)
}
