//! Which model runs on which inputs, how it is stored and judged, and where it runs.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Serialize, Serializer};

use super::{Share, absolute, absolute_if_given, at_least_one};
use crate::dataset::{ChannelLayout, ChannelOrder, DataOptions, Resize};
use crate::engine::choice::DeviceChoice;
use crate::engine::gpu::Profile;
use crate::import::HeadKind;
use crate::model::forest::Vote;
use crate::number::Format;
use crate::outcome::Task;

#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = "Model and data")]
pub struct SubjectOptions {
    /// An ONNX file, a Darknet cfg, an XGBoost JSON file or a LightGBM text file
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "absolute")]
    pub model: PathBuf,

    /// A Darknet cfg's weights [default: the .weights file beside it]
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "absolute_if_given")]
    pub weights: Option<PathBuf>,

    /// How an ONNX detector's output stands for boxes
    #[arg(long)]
    pub head: Option<HeadKind>,

    /// How the trees of a random forest decide [default: average]
    #[arg(long)]
    pub vote: Option<Vote>,

    /// The inputs: IDX (plain or gzip), .npy, .npz, CSV, an image, or a folder of images
    #[arg(long, value_name = "PATH")]
    #[serde(serialize_with = "absolute")]
    pub data: PathBuf,

    /// The array of an .npz file that holds the inputs
    #[arg(long, value_name = "NAME")]
    pub array: Option<String>,

    /// The inputs' labels. They add accuracy; outcomes never need them
    #[arg(long, value_name = "FILE")]
    #[serde(serialize_with = "absolute_if_given")]
    pub labels: Option<PathBuf>,

    /// The column of the labels file, or else of the data, that holds the labels
    #[arg(long, value_name = "NAME")]
    pub label_column: Option<String>,

    /// Leave out the first N inputs
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip: usize,

    /// Use at most N inputs
    #[arg(long, value_name = "N", value_parser = at_least_one::<usize>)]
    pub limit: Option<usize>,

    /// Use N inputs drawn at random
    #[arg(long, value_name = "N", value_parser = at_least_one::<usize>)]
    pub sample: Option<usize>,

    /// Decides every random choice, of inputs and of faults
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,

    /// Inputs become (value * scale - mean) / std [default: 1/255 for a network's 8-bit data, else 1]
    #[arg(long, value_name = "X", value_parser = ratio, allow_negative_numbers = true)]
    pub scale: Option<f64>,

    /// One mean, or one for each channel
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = finite, allow_hyphen_values = true)]
    pub mean: Vec<f32>,

    /// One standard deviation, or one for each channel
    #[arg(long, value_name = "A,B,C", value_delimiter = ',', value_parser = finite, allow_hyphen_values = true)]
    pub std: Vec<f32>,

    /// Where the data has its channels, if its shape cannot tell
    #[arg(long, ignore_case = true)]
    pub layout: Option<ChannelLayout>,

    /// How images are brought to the model's size [default: image files are stretched]
    #[arg(long, ignore_case = true)]
    pub resize: Option<Resize>,

    /// The order in which the model takes colours [default: rgb]
    #[arg(long, value_name = "ORDER", ignore_case = true)]
    pub channels: Option<ChannelOrder>,

    /// How weights or thresholds are stored: stored (as in the file), f32, f16, bf16, fixedW.F, int8, int8-channel,
    /// or for a forest uintN
    #[arg(long, value_name = "NAME", default_value = "stored")]
    pub format: Storage,

    /// The same for activations, inputs and feature values
    #[arg(long, value_name = "NAME", default_value = "f32")]
    pub activation_format: Storage,

    /// What the outputs mean [default: guessed from the model]
    #[arg(long)]
    pub task: Option<Task>,

    /// How far a result may move from golden and stay Safe
    #[arg(long, value_name = "SHARE", default_value = "5%")]
    pub safe_within: Share,

    /// Which detections are held to --safe-within [default: top]
    #[arg(long)]
    pub boxes: Option<Boxes>,

    /// auto, gpu, software, cpu (the reference engine), or an index or PCI address from `bitstorm devices`
    #[arg(long, value_name = "NAME", default_value = "auto")]
    pub device: DeviceChoice,

    /// The profile of the kernels; `bitstorm bench` times each [default: the one that suits the adapter]
    #[arg(long, value_name = "NAME", value_parser = Profile::ALL.map(|profile| profile.name))]
    pub kernels: Option<String>,
}

impl SubjectOptions {
    pub fn data_options(&self) -> DataOptions {
        let Self { data, array, labels, label_column, skip, limit, sample, seed, scale, mean, std, .. } = self.clone();
        let (layout, resize, channels) = (self.layout, self.resize, self.channels.unwrap_or_default());
        DataOptions {
            data,
            array,
            labels,
            label_column,
            skip,
            limit,
            sample,
            seed,
            scale,
            mean,
            std,
            layout,
            resize,
            channels,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Boxes {
    /// The most confident one
    Top,
    /// Every one
    All,
}

/// The value of `--format`: a number format, or `None` to leave the numbers as they are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Storage(pub Option<Format>);

impl Storage {
    /// The format, unless it is f32, which changes nothing.
    pub fn narrowing(self) -> Option<Format> {
        self.0.filter(|&format| format != Format::F32)
    }
}

impl FromStr for Storage {
    type Err = <Format as FromStr>::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("stored") { Ok(Self(None)) } else { text.parse().map(Some).map(Self) }
    }
}

impl fmt::Display for Storage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(format) => format.fmt(out),
            None => out.write_str("stored"),
        }
    }
}

impl Serialize for Storage {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

/// Reads a number, or a ratio such as `1/255`.
fn ratio(text: &str) -> Result<f64, &'static str> {
    let (above, below) = text.split_once('/').unwrap_or((text, "1"));
    let number = |text: &str| text.trim().parse::<f64>().ok();
    let quotient = number(above).zip(number(below)).map(|(above, below)| above / below);
    quotient.filter(|quotient| quotient.is_finite()).ok_or("expected a finite number, or a ratio such as 1/255")
}

fn finite(text: &str) -> Result<f32, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f32| number.is_finite())
        .ok_or("expected finite numbers with commas between")
}
