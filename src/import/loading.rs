//! The options that every model reader takes, and the result that it returns.

use std::path::PathBuf;

use bytes::Bytes;

use super::heads::HeadKind;
use super::shapes::InputShapes;
use crate::model::{Model, RuleNumber};

/// The settings that a model's file does not hold.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LoadOptions {
    /// A Darknet cfg's weights. By default, the `.weights` file beside it.
    pub weights: Option<PathBuf>,
    /// How an ONNX detector's output is decoded into boxes.
    pub head: Option<HeadKind>,
    /// The tensors at which a network ends. If the list is empty, it ends at the outputs of its file.
    pub outputs: Vec<String>,
    /// Whether a final softmax or ArgMax stays, as it must when the outputs are compared as plain values.
    pub keep_softmax: bool,
    /// What `--input-shape` says of the open axes of an ONNX model. It overrides the shapes in the data.
    pub input_shapes: Option<InputShapes>,
}

/// A model, and the other files that it was read from: Darknet weights, or ONNX external data.
#[derive(Debug)]
pub struct Loaded {
    pub model: Model,
    pub weight_files: Vec<PathBuf>,
    /// The bytes of the Darknet or safetensors files that `weight_files` starts with. The model's tensors lie in them.
    pub(super) shared: Vec<Bytes>,
    /// Warnings about the model. The caller puts the file's name in front.
    pub warnings: Vec<String>,
    /// The version of the counting rule: the latest change of bitstorm's readers or arithmetic that affects this model.
    pub rule_number: RuleNumber,
}

impl Loaded {
    pub fn new(model: Model, weight_files: Vec<PathBuf>) -> Self {
        Self { model, weight_files, shared: Vec::new(), warnings: Vec::new(), rule_number: RuleNumber::UNCHANGED }
    }
}
