//! The tasks, and how each is judged. `docs/adding-a-task.md` says how to add one.

/// What a model's outputs mean.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    strum::Display,
    strum::VariantArray,
    strum::EnumMessage,
    serde::Serialize,
    serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Task {
    /// A score for each class, of which the top one is the answer
    Classification,
    /// Boxes, each with a class and a confidence
    Detection,
    /// Plain numbers, as from a regression, a forecast or an autoencoder
    Values,
    /// A score for each class at each pixel
    Segmentation,
    /// A yes or a no for each of several labels
    MultiLabel,
    /// A score for each class at each position of a sequence
    Tokens,
    /// A vector whose direction is the answer
    Embedding,
    /// The text that a language model writes by greedy decoding
    Generation,
}

/// A way to compare faulty outputs with golden ones. Each task maps to a judge, and engines and the screen know only
/// the judges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Judge {
    /// Applies the classifier's rule to all outputs together.
    Scores,
    /// Applies the classifier's rule to each of the network's [`Rows`](super::readout::Rows).
    Rows,
    /// Counts the pixels that change class.
    Pixels,
    /// Compares the change of each element with its [`Allowance`](super::readout::Allowance).
    Values,
    /// Measures the distance between the golden and faulty vectors, once both are scaled to length 1.
    Direction,
    /// Compares the detections that survive non-maximum suppression.
    Boxes,
}

impl Task {
    pub(crate) fn judge(self) -> Judge {
        match self {
            Self::Classification => Judge::Scores,
            Self::MultiLabel | Self::Tokens | Self::Generation => Judge::Rows,
            Self::Segmentation => Judge::Pixels,
            Self::Values => Judge::Values,
            Self::Embedding => Judge::Direction,
            Self::Detection => Judge::Boxes,
        }
    }

    /// Whether a changed top class (SDC-1) means anything in the task.
    pub fn has_top_class(self) -> bool {
        matches!(self.judge(), Judge::Scores | Judge::Rows | Judge::Pixels)
    }
}
