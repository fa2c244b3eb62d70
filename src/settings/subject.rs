//! Which model runs on which inputs, how it is stored and judged, and where it runs.

use std::path::PathBuf;

use serde::Serialize;

use super::array::ArraySettings;
use super::field::{choice, list, one_of, optional, optional_path, path, switch, with_default};
use super::key::Role;
use super::protection::ProtectSettings;
use super::share::Share;
use super::tolerance::Tolerance;
use super::values::{Storage, at_least_one, finite, from_0_to_1, parse_threads, ratio};
use crate::dataset::{ChannelLayout, ChannelOrder, ColumnMatching, DataOptions, Interpolation, Resize};
use crate::engine::choice::DeviceChoice;
use crate::engine::gpu::Profile;
use crate::import::{HeadKind, InputShapes};
use crate::model::Task;
use crate::model::forest::Vote;

settings! {
    /// The settings of every command that runs a model.
    SubjectSettings [protection: ProtectSettings, accelerator: ArraySettings]
    "Model and data" {
        /// An ONNX or TFLite file, a Darknet cfg, an XGBoost JSON or UBJSON file, a LightGBM text file, or a language
        /// model's Hugging Face folder
        model: PathBuf = path("FILE"),
        /// A Darknet cfg's weights [default: the .weights file beside it]
        weights: Option<PathBuf> = optional_path("FILE"),
        /// How an ONNX or TFLite detector's output encodes its boxes
        head: Option<HeadKind> = choice("HEAD"),
        /// The tensors to judge in place of a network's outputs. What they do not need is dropped
        outputs: Vec<String> = list("NAME,...", str::parse),
        /// The lengths of an ONNX model's open axes where no array gives them: 3,224,224 or ids=16+mask=16
        input_shape: Option<InputShapes> = optional("SHAPE", str::parse),
        /// How the trees of a random forest decide [default: average]
        vote: Option<Vote> = choice("VOTE"),
        /// The inputs: IDX (plain or gzip), .npy, .npz, CSV, an image, a folder of images, or a language model's prompts
        data: PathBuf = path("PATH"),
        /// The most tokens that a language model writes after each prompt
        new_tokens: usize = with_default("N", "16", at_least_one),
        /// Put each prompt into the language model's chat template
        chat: bool = switch(),
        /// The array of an .npz file that holds the inputs
        array: Option<String> = optional("NAME", str::parse),
        /// The inputs' labels. They add accuracy; outcomes never need them
        labels: Option<PathBuf> = optional_path("FILE"),
        /// The column of the labels file, or else of the data, that holds the labels
        label_column: Option<String> = optional("NAME", str::parse),
        /// How a table's columns are paired with the features of a model that names them [default: name]
        columns: Option<ColumnMatching> = choice("HOW"),
        /// Leave out the first N inputs
        skip: usize = with_default("N", "0", str::parse).always_recorded(),
        /// Use at most N inputs
        limit: Option<usize> = optional("N", at_least_one),
        /// Use N inputs drawn at random
        sample: Option<usize> = optional("N", at_least_one),
        /// Decides every random choice, of inputs and of faults
        seed: u64 = with_default("N", "0", str::parse).always_recorded(),
        /// The seed of --sample alone, so that campaigns with other seeds use the same inputs [default: --seed]
        input_seed: Option<u64> = optional("N", str::parse),
        /// Inputs become (value * scale - mean) / std [default: 1/255 for a network's 8-bit data, else 1]
        scale: Option<f64> = optional("X", ratio).signed(),
        /// One mean, or one for each channel
        mean: Vec<f32> = list("A,B,C", finite).signed(),
        /// One standard deviation, or one for each channel
        std: Vec<f32> = list("A,B,C", finite).signed(),
        /// Where the data has its channels, if its shape cannot tell
        layout: Option<ChannelLayout> = choice("LAYOUT"),
        /// How images are brought to the model's size [default: image files are stretched]
        resize: Option<Resize> = choice("RESIZE"),
        /// Before a crop, the length of an image's shorter side, or its rows and columns [default: 256/224 of the
        /// model's size]
        crop_from: Vec<usize> = list("N[,N]", at_least_one),
        /// The filter that resizes images [default: bilinear]
        interpolation: Option<Interpolation> = choice("FILTER"),
        /// The order in which the model takes colours [default: rgb]
        channels: Option<ChannelOrder> = choice("ORDER"),
        /// How weights or thresholds are stored: stored (as in the file), f32, f16, bf16, fp8-e4m3, fp8-e5m2,
        /// fixedW.F, intN, intN-channel, intN-groupG, or for a forest uintN
        format: Storage = with_default("NAME", "stored", str::parse).always_recorded(),
        /// How activations, inputs and feature values are stored [default: the type that the file computes in]
        activation_format: Option<Storage> = optional("NAME", str::parse),
        /// What the outputs mean [default: guessed from the model]
        task: Option<Task> = choice("TASK"),
        /// How far a result may move from golden and stay Safe
        safe_within: Share = with_default("SHARE", "5%", str::parse).always_recorded(),
        /// How far a value may move and stay Safe, in its own unit and in place of --safe-within: 0.5, a list with one
        /// for each output element, or NAME=0.5,... for output tensors
        tolerance: Option<Tolerance> = optional("X", str::parse).signed(),
        /// Python's `rule=` sets this: it names the function that says which trials are Unsafe
        own_rule: Option<String> = optional("FUNCTION", str::parse),
        /// The share of a segmentation's pixels that may change class and stay Safe [default: 1%]
        changed_pixels: Option<Share> = optional("SHARE", str::parse),
        /// Which detections are held to --safe-within [default: top]
        boxes: Option<Boxes> = choice("BOXES"),
        /// The confidence from which a box is a detection [default: 0.5 for Darknet, 0.3 for yolox, else 0.25]
        confidence_threshold: Option<f32> = optional("X", from_0_to_1).signed(),
        /// The intersection over union above which a detection suppresses another [default: 0.7 for yolov8, else 0.45]
        overlap: Option<f32> = optional("X", from_0_to_1).signed(),
        /// auto (a hardware GPU, else native), gpu, native (the fast engine on the CPU), software (the GPU's kernels on
        /// the CPU), cpu (the reference engine), or an index or PCI address from `bitstorm devices`
        device: DeviceChoice = with_default("NAME", "auto", str::parse).always_recorded().role(Role::Free),
        /// The profile of the kernels; `bitstorm bench` times each [default: the one that suits the adapter]
        kernels: Option<&'static str> = one_of("NAME", Profile::ALL.map(|it| (it.name, None)).into()).role(Role::Free),
        /// How many threads work on the CPU. No count depends on it [default: one for each core]
        threads: Option<usize> = optional("N", parse_threads).role(Role::Free),
    }
}

settings! {
    /// The settings of `inspect`, which reads a model and runs nothing.
    InspectSettings [accelerator: ArraySettings]
    "Model" {
        /// A Darknet cfg's weights [default: the .weights file beside it]
        weights: Option<PathBuf> = optional_path("FILE"),
        /// How an ONNX or TFLite detector's output encodes its boxes
        head: Option<HeadKind> = choice("HEAD"),
        /// The tensors to judge in place of a network's outputs. What they do not need is dropped
        outputs: Vec<String> = list("NAME,...", str::parse),
        /// The lengths of an ONNX model's open axes where no array gives them: 3,224,224 or ids=16+mask=16
        input_shape: Option<InputShapes> = optional("SHAPE", str::parse),
        /// Show the weights or thresholds as this number format stores them
        format: Storage = with_default("NAME", "stored", str::parse),
    }
}

impl SubjectSettings {
    pub fn data_options(&self) -> DataOptions {
        DataOptions {
            data: self.data.clone(),
            array: self.array.clone(),
            labels: self.labels.clone(),
            label_column: self.label_column.clone(),
            columns: self.columns,
            skip: self.skip,
            limit: self.limit,
            sample: self.sample,
            seed: self.input_seed.unwrap_or(self.seed),
            scale: self.scale,
            mean: self.mean.clone(),
            std: self.std.clone(),
            layout: self.layout,
            resize: self.resize,
            crop_from: self.crop_from.clone(),
            interpolation: self.interpolation,
            channels: self.channels.unwrap_or_default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Boxes {
    /// The most confident detection
    Top,
    /// Every detection
    All,
}
