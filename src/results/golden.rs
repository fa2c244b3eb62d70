//! What a summary tells of the fault-free run.

use serde::{Deserialize, Serialize};

use crate::model::Task;

/// The keys of a summary that tell of the fault-free run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Golden {
    pub task: Task,
    pub inputs: usize,
    /// These three are `None` without labels.
    pub golden_accuracy: Option<f64>,
    /// The accuracy of the model as its file has it.
    pub f32_accuracy: Option<f64>,
    pub accuracy_lost: Option<f64>,
    pub saturated: Saturated,
    pub warnings: Vec<String>,
}

/// How many golden values lay beyond their format's range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saturated {
    pub weights: u64,
    /// Summed over the inputs.
    pub activations: u64,
}
