//! What every report on a model says of that model, its inputs and its rule.

use super::folder::Folder;
use super::format::{counted, file_name};
use super::page::Definitions;
use super::wording;
use crate::error::Result;
use crate::fault::target::{Target, Targets};
use crate::results::{Golden, Preamble};
use crate::settings::{Storage, SubjectSettings, TargetSettings};

pub struct Basis {
    pub golden: Golden,
    pub subject: SubjectSettings,
    pub is_forest: bool,
}

impl Basis {
    pub fn new(preamble: &Preamble, golden: &Golden) -> Result<Self> {
        let settings = &preamble.campaign.settings;
        let targets: TargetSettings = settings.typed()?;
        // In a summary of the first release, only the targets show that the model is a forest.
        let is_forest = golden.forest || targets.target.iter().flat_map(Targets::iter).any(Target::is_for_forests);
        Ok(Self { golden: golden.clone(), subject: settings.typed()?, is_forest })
    }

    pub fn of(folder: &Folder) -> Result<Self> {
        Self::new(&folder.preamble, &folder.summary()?)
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
        let stored = formats.into_iter().filter_map(|(what, format)| Some(format!("{what} stored as {}.", format?)));
        let sentences = stored.chain(wording::golden_facts(&self.golden));
        sentences.chain([wording::task(&self.golden, &self.subject)]).map(|sentence| sentence + " ").collect()
    }

    pub fn outcome_definitions(&self) -> Definitions {
        let (results, rule) = super::rules::of_task(self.golden.task, &self.subject);
        let part = if self.subject.own_rule.is_some() { "" } else { " They are a part of Unsafe." };
        let objects = self
            .golden
            .objects_counted
            .then(|| super::rules::OBJECTS.map(|(name, text)| (name, text.to_owned() + part)));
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
                    "Silent data corruption of the first answer: the top class is not the golden one. Like “not finite”, it is {}.{}",
                    if self.subject.own_rule.is_some() { "counted whatever the rule says" } else { "a part of Unsafe" },
                    if self.golden.task.has_top_class() { "" } else { " It does not apply to this task (n/a)." }
                ),
            ),
        ].into_iter().chain(objects.into_iter().flatten()).collect()
    }
}
