//! The parts of a subject that engines do not need: what summaries and reports say about it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use crate::dataset::{Dataset, Frame};
use crate::model::{Model, RuleNumber};
use crate::outcome::Prediction;
use crate::protect::Scheme;
use crate::results::{ProtectionFacts, Saturated};
use crate::settings::Storage;

/// What is known of each input, besides its values and its class.
pub struct InputDetails {
    /// For each input, where the original picture lies within the resized one.
    pub frames: Vec<Frame>,
    /// Each input's file, if the data is a folder of images. Otherwise it is empty.
    pub files: Vec<String>,
    /// A segmentation's labels: the class of each pixel of each input.
    pub masks: Option<Vec<u32>>,
    /// Each input's row of labels, if the task takes rows.
    pub label_rows: Option<Vec<f32>>,
}

/// Which files a subject came from, and how they were read.
pub struct Provenance {
    /// The hash of each input file, by the setting that names it.
    pub sha256: BTreeMap<String, String>,
    /// The files that hold the model's weights, apart from the model's own file.
    pub weight_files: Vec<PathBuf>,
    /// The version of the counting rule: its latest change that affects this model, data and task.
    pub rule_number: RuleNumber,
    /// Whether the task is a doubtful guess, which neither the labels, the model nor `--task` has confirmed.
    pub task_is_guess: bool,
    /// The warnings that loading gave.
    pub warnings: Vec<String>,
}

/// What storing the model in the chosen number formats has done to it.
pub struct Formats {
    /// `--activation-format`, or its default for this model.
    pub activations: Storage,
    /// The model as its file has it, if a format or clipping has changed it.
    pub original: Option<Model>,
    /// The share of a language model's prompts to which the formats give quite another answer. It replaces `original`.
    pub texts_changed: Option<f64>,
    pub saturated: Saturated,
}

/// The scheme of one tensor.
pub struct TensorScheme {
    pub scheme: Scheme,
    /// If the scheme that was asked for does not fit the tensor, which then has none: the message that says so.
    pub refusal: Option<String>,
}

/// What was worked out while the scheme of `--protect` was applied.
#[derive(Default)]
pub struct ProtectionSetup {
    /// The scheme of each stored tensor and activation that has been given one, by the tensor's name.
    pub schemes: BTreeMap<String, TensorScheme>,
    /// Whether the schemes come from a plan.
    pub is_plan: bool,
    /// The bits that the scheme adds, and the summary's other facts about the scheme.
    pub cost: Option<(u64, ProtectionFacts)>,
    /// The inputs on which the range guards' bounds were measured, and the margin that widens them.
    pub calibration: Option<(Arc<Dataset>, f64)>,
    /// The golden answers without range guards, if the bounds come from `--calibrate`.
    pub unguarded: Option<Vec<Prediction>>,
}
