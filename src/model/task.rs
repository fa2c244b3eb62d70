//! What a network's outputs mean, as far as its graph tells.

use super::network::Network;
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
        let &[output] = &self.outputs[..] else { return Task::Values };
        let value = self.value(output);
        let is_vector = value.shape.iter().filter(|&&length| length > 1).count() == 1;
        let reconstructs = value.elements() == self.value(self.input).elements();
        let steers = self.producer(output).is_some_and(|node| node.op == Op::Unary(Unary::Tanh));
        if self.ends_in_softmax || (is_vector && !reconstructs && !steers) {
            Task::Classification
        } else {
            Task::Values
        }
    }

    /// The number of values in all outputs together.
    pub fn output_elements(&self) -> usize {
        self.outputs.iter().map(|&output| self.value(output).elements()).sum()
    }

    /// Refuses a task whose rule would mean nothing on these outputs.
    pub fn check_task(&self, task: Task) -> Result<()> {
        let cause = match task {
            Task::Detection if self.heads.is_empty() => {
                "--task detection needs to know how the outputs stand for boxes: add --head yolox or --head yolov8"
            }
            Task::Classification if self.output_elements() < 2 => {
                "--task classification needs a score for each class, and the model has one output: use --task values"
            }
            _ => return Ok(()),
        };
        Err(Error::Invalid(cause.into()))
    }
}
