//! What a network's outputs mean, as far as its graph tells.

use super::network::{Ending, Network, Node};
use super::op::{Op, Unary};
use crate::error::{Error, Result};

/// What a model's outputs mean.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::VariantArray,
    strum::EnumMessage,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Task {
    Classification,
    Detection,
    Values,
    Segmentation,
}

impl Task {
    /// Whether a changed top class (SDC-1) means anything in it.
    pub fn has_top_class(self) -> bool {
        !matches!(self, Self::Detection | Self::Values)
    }
}

impl Network {
    /// The likeliest task. One vector of outputs is taken for scores, unless it is as long as the input, as an
    /// autoencoder's is, or comes from a tanh, as a controller's does.
    pub fn guess_task(&self) -> Task {
        if !self.heads.is_empty() {
            return Task::Detection;
        }
        let (&[output], []) = (&self.outputs[..], &self.constant_outputs[..]) else { return Task::Values };
        let value = self.value(output);
        let is_vector = value.shape.iter().filter(|&&length| length > 1).count() == 1;
        let reconstructs = value.elements() == self.value(self.input).elements() && self.inputs[0].tokens.is_none();
        let steers = self.producer(self.before_storage(output)).is_some_and(|node| node.op == Op::Unary(Unary::Tanh));
        if self.ending == Ending::Softmax || (is_vector && !reconstructs && !steers) {
            Task::Classification
        } else {
            Task::Values
        }
    }

    /// Why the `task` that was guessed may be wrong, and which `--task` may fit. `labelled` says that labels were given.
    pub fn doubt_about(&self, task: Task, labelled: bool) -> Option<String> {
        let shape = &self.value(self.outputs[0]).shape;
        let advice = match task {
            Task::Values if self.outputs.len() > 1 => "if the first scores each pixel, give --task segmentation",
            Task::Values if self.output_elements() == 1 => {
                "if its one output decides between two classes, give --task classification"
            }
            Task::Values if shape.iter().filter(|&&length| length > 1).count() == 1 => {
                "if they are the scores of classes, give --task classification"
            }
            Task::Values if shape.len() == 4 => "if they score each pixel, give --task segmentation",
            Task::Values => "if they are a YOLO's boxes, give --head and --task detection",
            Task::Classification
                if self.ending == Ending::AsInFile && self.before_sigmoid(self.outputs[0]).is_some() =>
            {
                "they come from a sigmoid each, and the confidence is still their softmax, so if they are separate \
                 probabilities, give --task values"
            }
            Task::Classification if self.ending == Ending::AsInFile && !labelled && !self.ends_in_a_layer() => {
                "they come from neither a layer nor a softmax, so if they are no scores of classes, give --task values"
            }
            _ => return None,
        };
        let name = if task == Task::Values { "values" } else { "classification" };
        Some(format!("the task was guessed to be {name} from the outputs; {advice}. --task {name} confirms the guess"))
    }

    /// Whether the outputs are a layer's, perhaps pooled or normalised as a classifier's last channels are.
    pub fn ends_in_a_layer(&self) -> bool {
        let passed = |node: &&Node| matches!(node.op, Op::Pool(_) | Op::Norm(_) | Op::Unary(Unary::RELU));
        let mut value = self.outputs[0];
        while !self.value(value).layer_output {
            let stored = self.before_storage(value);
            match self.producer(value).filter(|node| stored != value || passed(node)) {
                Some(node) => value = node.first_input(),
                None => return false,
            }
        }
        true
    }

    /// The number of values in all outputs together.
    pub fn output_elements(&self) -> usize {
        self.outputs.iter().map(|&output| self.value(output).elements()).sum()
    }

    /// Refuses a task whose rule would mean nothing on these outputs.
    pub fn check_task(&self, task: Task) -> Result<()> {
        let cause = match task {
            Task::Detection if self.heads.is_empty() => {
                "--task detection needs to know how the outputs stand for boxes: add --head yolox, yolov5 or yolov8"
            }
            Task::Classification if self.output_elements() < 2 => {
                "--task classification needs a score for each class, and the model has one output: use --task values"
            }
            Task::Segmentation if self.pixels.is_none() => "--task segmentation needs a score for each class and pixel",
            _ => return Ok(()),
        };
        Err(Error::Invalid(cause.into()))
    }
}
