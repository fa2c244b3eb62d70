//! The rule by which trials are judged, and the answers that it compares.

use crate::model::Task;

/// The task and the tolerances that decide whether a trial is Masked, Safe or Unsafe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rule {
    pub task: Task,
    /// The share of its golden value that a figure may move by and stay Safe. In a segmentation, it is the share of the
    /// pixels that may change class.
    pub safe_within: f32,
    /// Whether every detection must stay within `safe_within`, or only the most confident one.
    pub all_boxes: bool,
}

impl Rule {
    /// A rule that suits any outputs, for a network that is run only for its fault-free outputs.
    pub const PLAIN: Self = Self { task: Task::Values, safe_within: 0.0, all_boxes: false };
}

/// A model's answer to one input.
#[derive(Clone, Debug, PartialEq)]
pub enum Prediction {
    /// All outputs, joined in order: a network's scores or values, a forest's probabilities or values.
    Outputs(Vec<f32>),
    /// The detections that survive suppression, the most confident first.
    Detections(Vec<Detection>),
}

/// One class found in one box. The centre and the size are fractions of the image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Detection {
    pub class: u32,
    pub confidence: f32,
    pub centre: [f32; 2],
    pub size: [f32; 2],
}

impl Detection {
    /// Whether this detection has the class of `golden`, and its confidence and box within a `share` of golden's.
    pub fn stays_within(&self, golden: &Self, share: f32) -> bool {
        let near = |before: f32, after: f32, of: f32| (after - before).abs() <= share * of.abs();
        golden.class == self.class
            && near(golden.confidence, self.confidence, golden.confidence)
            && (0..2).all(|axis| {
                let size = golden.size[axis];
                near(golden.centre[axis], self.centre[axis], size) && near(size, self.size[axis], size)
            })
    }
}
