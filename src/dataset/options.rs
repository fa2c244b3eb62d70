//! What the user asks of the data, and what the model needs of it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::network::Network;
use crate::model::op::Op;

/// Which inputs to read, and how to prepare them. Each field is the flag of the same name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DataOptions {
    pub data: PathBuf,
    /// The array of an `.npz` file that holds the inputs.
    pub array: Option<String>,
    pub labels: Option<PathBuf>,
    /// A column of the labels file if there is one, else of the data. In an `.npz` file, an array.
    pub label_column: Option<String>,
    pub skip: usize,
    pub limit: Option<usize>,
    /// Drawn from the range that `skip` and `limit` leave.
    pub sample: Option<usize>,
    pub seed: u64,
    pub scale: Option<f64>,
    /// None, one, or one for each of the model's channels or features.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub layout: Option<ChannelLayout>,
    /// Image files are stretched unless this says otherwise. Arrays are resized only if it is set.
    pub resize: Option<Resize>,
    pub channels: ChannelOrder,
}

/// Where the channels are in the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChannelLayout {
    /// Channels first, as in PyTorch.
    Nchw,
    /// Channels last, as in Keras.
    Nhwc,
}

/// How an image is brought to the model's size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Resize {
    /// Fill the model's input, whatever that does to the proportions.
    Stretch,
    /// Keep the proportions, and centre the image on grey.
    Letterbox,
}

/// The order in which the model takes colours. The data is taken to be RGB.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, strum::VariantArray, strum::EnumMessage, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum ChannelOrder {
    /// Red, green, blue.
    #[default]
    Rgb,
    /// Blue, green, red, as in OpenCV.
    Bgr,
}

/// What a model takes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputSpec {
    /// One input, without the batch axis. A forest's is its number of features.
    pub shape: Vec<usize>,
    /// Whether the model takes channels last.
    pub channels_last: bool,
    /// A forest takes missing values, and its 8-bit data is not scaled by default.
    pub is_forest: bool,
    /// Zero unless the task is classification.
    pub classes: usize,
    /// Each class's label, if the model stores them.
    pub class_names: Vec<String>,
    /// Each feature's name, if the model stores them.
    pub feature_names: Vec<String>,
}

impl InputSpec {
    /// What `network` takes. `classes` is zero unless it is run as a classifier.
    pub fn of_network(network: &Network, classes: usize) -> Self {
        let shape = match &network.value(network.input).shape[..] {
            [1, rest @ ..] if !rest.is_empty() => rest.to_vec(),
            whole => whole.to_vec(),
        };
        let could_be_channels = |size: usize| size <= 4;
        let channels_last = match shape[..] {
            [first, _, last] if could_be_channels(first) != could_be_channels(last) => could_be_channels(last),
            // Such a model starts by moving its channels to the front.
            [_, _, last] => {
                let elementwise = |op: &&Op| matches!(op, Op::Store(_) | Op::Binary(_) | Op::Unary(_));
                match network.nodes.iter().map(|node| &node.op).find(|op| !elementwise(op)) {
                    Some(Op::Gather { sources, .. }) => sources.starts_with(&[0, last as u32]),
                    _ => false,
                }
            }
            _ => false,
        };
        Self { shape, channels_last, classes, ..Self::default() }
    }

    pub(super) fn width(&self) -> usize {
        self.shape.iter().product()
    }

    /// The channels, rows and columns of a model that could take images.
    pub(super) fn image(&self) -> Option<[usize; 3]> {
        match self.shape[..] {
            [rows, columns, channels] if self.channels_last => Some([channels, rows, columns]),
            [channels, rows, columns] => Some([channels, rows, columns]),
            [rows, columns] => Some([1, rows, columns]),
            _ => None,
        }
    }
}
