//! The part of a summary that describes the golden (fault-free) run.

use serde::{Deserialize, Serialize};

use super::protection::ProtectionFacts;
use crate::model::Task;

/// A number format has damaged the model if it loses `LARGE_LOSS` of accuracy or, without labels, changes
/// `MANY_CHANGED` of the answers.
const LARGE_LOSS: f64 = 0.05;
const MANY_CHANGED: f64 = 0.2;

/// The keys of a summary that describe the golden (fault-free) run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Golden {
    pub task: Task,
    /// Whether the task is a doubtful guess, which neither the labels, the model nor `--task` has confirmed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub task_is_guess: bool,
    /// Whether the model is a tree ensemble.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub forest: bool,
    pub inputs: usize,
    /// The fault-free accuracy. Without labels it is `None`, as are `f32_accuracy` and `accuracy_lost`.
    pub golden_accuracy: Option<f64>,
    /// The accuracy of the model as its file stores it, before conversion to the chosen number formats.
    pub f32_accuracy: Option<f64>,
    pub accuracy_lost: Option<f64>,
    /// The share of the inputs to which the chosen number formats give quite another answer than f32 does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answers_changed: Option<f64>,
    /// The fault-free pixel accuracy and mean IoU, which only a segmentation with masks as labels has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pixel_accuracy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mean_iou: Option<f64>,
    /// The root mean square error of a regression that has labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmse: Option<f64>,
    /// Whether all trials have counted missed and ghost objects. It is true for a detector, unless a release before
    /// 0.2.0 ran some of its trials.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub objects_counted: bool,
    pub saturated: Saturated,
    /// The bits that `--protect` adds to the targeted tensors, as check bits and copies. Without `--protect`, it and
    /// `protection` are `None`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_bits: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<ProtectionFacts>,
    pub warnings: Vec<String>,
    /// The `warnings` that arose from the final counts, and so were not reported while the job ran.
    #[serde(skip)]
    pub cautions: Vec<String>,
}

impl Golden {
    /// The golden accuracy, if accuracy under faults is counted too. Engines count that only for a classifier.
    pub fn swept_accuracy(&self) -> Option<f64> {
        self.golden_accuracy.filter(|_| self.task == Task::Classification)
    }

    /// Adds a warning about the counts.
    pub fn caution(&mut self, warning: String) {
        self.cautions.push(warning.clone());
        self.warnings.push(warning);
    }

    /// Describes the fault-free accuracy that the number formats lose, if the loss is so large that a low Unsafe rate
    /// would mislead.
    pub fn large_loss(&self) -> Option<String> {
        match (self.f32_accuracy.zip(self.golden_accuracy), self.answers_changed) {
            (Some((before, now)), _) => (before - now >= LARGE_LOSS - 1e-12)
                .then(|| format!("accuracy falls from {:.1}% in f32 to {:.1}%", 100.0 * before, 100.0 * now)),
            (None, Some(share @ MANY_CHANGED..)) => {
                Some(format!("{:.0}% of the answers are not those of f32", 100.0 * share))
            }
            _ => None,
        }
    }
}

/// How many golden values lay beyond their format's range.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Saturated {
    pub weights: u64,
    /// The number of saturated activations, summed over the inputs.
    pub activations: u64,
}
