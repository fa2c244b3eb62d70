//! What every report on a model says of that model, its inputs and its rule.

use super::folder::Folder;
use super::format::{counted, file_name, percent};
use super::page::Definitions;
use super::wording;
use crate::error::Result;
use crate::fault::target::{Target, Targets};
use crate::results::Golden;
use crate::settings::{Storage, SubjectSettings, TargetSettings};

pub struct Basis {
    pub golden: Golden,
    pub subject: SubjectSettings,
    pub is_forest: bool,
}

impl Basis {
    pub fn of(folder: &Folder) -> Result<Self> {
        let (golden, targets): (Golden, TargetSettings) = (folder.summary()?, folder.settings()?);
        // In a summary of the first release, only the targets show that the model is a forest.
        let is_forest = golden.forest || targets.target.iter().flat_map(Targets::iter).any(Target::is_for_forests);
        Ok(Self { golden, subject: folder.settings()?, is_forest })
    }

    pub fn model(&self) -> String {
        file_name(&self.subject.model)
    }

    /// Describes the inputs, as in "37 inputs of digits.npy".
    pub fn inputs(&self) -> String {
        format!("{} of {}", counted(self.golden.inputs as u64, "input"), file_name(&self.subject.data))
    }

    pub fn golden_sentence(&self) -> String {
        let formats = [
            ("The model is", self.subject.format.0),
            ("Its computed values are", self.subject.activation_format.and_then(Storage::narrowing)),
        ];
        let stored = formats.map(|(what, format)| format.map(|format| format!("{what} stored as {format}. ")));
        let lost = self.golden.accuracy_lost.filter(|&lost| lost != 0.0).map_or(String::new(), |lost| {
            format!(", {:.2} points {} than in f32", 100.0 * lost.abs(), if lost > 0.0 { "less" } else { "more" })
        });
        let accuracy = self
            .golden
            .golden_accuracy
            .map(|accuracy| format!("With no fault, accuracy is {}{lost}. ", percent(accuracy)));
        let pixels = self.golden.pixel_accuracy.zip(self.golden.mean_iou).map(|(accuracy, overlap)| {
            format!("With no fault, pixel accuracy is {} and mean IoU {}. ", percent(accuracy), percent(overlap))
        });
        let error = self.golden.rmse.map(|error| format!("With no fault, the root mean square error is {error:.4}. "));
        stored
            .into_iter()
            .chain([accuracy, pixels, error, Some(wording::task(&self.golden, &self.subject) + " ")])
            .flatten()
            .collect()
    }

    pub fn outcome_definitions(&self) -> Definitions {
        let (results, rule) = super::rules::of_task(self.golden.task, &self.subject);
        let objects =
            self.golden.objects_counted.then(|| super::rules::OBJECTS.map(|(name, text)| (name, text.into())));
        [
            ("Golden", "The run with no fault, in the chosen number format.".into()),
            ("Unsafe", rule),
            (
                "Masked",
                format!("{results} equal golden. The split between Masked and Safe depends on the order of summation."),
            ),
            ("Safe", "Neither Masked nor Unsafe.".into()),
            (
                "SDC-1",
                format!(
                    "Silent data corruption of the first answer: the top class is not the golden one. Like “not finite”, it is a part of Unsafe.{}",
                    if self.golden.task.has_top_class() { "" } else { " It does not apply to this task (n/a)." }
                ),
            ),
        ].into_iter().chain(objects.into_iter().flatten()).collect()
    }
}
