//! Fits labels to a task. Labels are read before the task is known, since they help to guess it.

use std::path::PathBuf;

use super::classes::Labels;
use super::label_kind::LabelKind;
use super::label_rows::LabelRows;
use super::labels::RawLabels;
use super::notes::Notes;
use super::{InputSpec, Resize, RowSpec, masks};
use crate::error::{Error, Result};

/// Labels that have been read, and not yet fitted to a task.
pub struct ReadLabels {
    pub(super) raw: RawLabels,
    pub(super) path: PathBuf,
    /// Whether the user asked for these labels. Labels that were only found beside the data never stop a run.
    pub(super) asked_for: bool,
    /// How the inputs were resized. Masks must be resized in the same way.
    pub(super) resize: Option<Resize>,
}

/// The labels of the chosen inputs, in the form that the task takes.
pub(super) enum FittedLabels {
    Classes(Vec<u32>),
    Masks(Vec<u32>),
    Rows(Vec<f32>),
}

impl ReadLabels {
    pub fn kind(&self) -> LabelKind {
        self.raw.kind()
    }

    /// Whether a classifier that takes `spec` can use these labels.
    pub fn are_classes_of(&self, spec: &InputSpec) -> bool {
        let RawLabels::Texts(texts) = &self.raw else { return false };
        let labels = Labels { path: self.path.clone(), texts: texts.clone(), asked_for: false };
        matches!(labels.classes(&[], spec, &mut Vec::new()), Ok(Some(_)))
    }

    /// The labels of the inputs at `positions`, in the form that the task takes. `None` if the task has no use for
    /// them.
    pub(super) fn fit(self, positions: &[usize], spec: &InputSpec, notes: &mut Notes) -> Result<Option<FittedLabels>> {
        let Self { raw, path, asked_for, resize } = self;
        let rows_of = |rows: &LabelRows, row| rows.chosen(positions, row).map(FittedLabels::Rows);
        let fitted = match (raw, spec.mask, spec.label_row) {
            (RawLabels::Texts(texts), None, None) if spec.classes > 0 => {
                let classes = Labels { path, texts, asked_for }.classes(positions, spec, &mut notes.warnings)?;
                return Ok(classes.map(FittedLabels::Classes));
            }
            (RawLabels::Masks(masks), Some(size), _) => {
                let masks = masks::fit(&masks, size, resize, spec, notes).map_err(|cause| Error::file(path, cause))?;
                return Ok(Some(FittedLabels::Masks(masks)));
            }
            (RawLabels::Masks(_), None, None) if spec.classes > 0 => {
                Err("these labels are masks, and a classifier needs one class for each input".into())
            }
            (RawLabels::Rows(rows), _, Some(row)) => rows_of(&rows, row),
            (RawLabels::Rows(rows), _, None) if spec.classes > 0 => Err(rows.misfit),
            (RawLabels::Texts(texts), _, Some(row)) if let Some(rows) = LabelRows::of_texts(&texts, row) => {
                rows_of(&rows, row)
            }
            _ => {
                if asked_for {
                    notes.warn("the labels are not used, since they do not suit the task; --task sets the task");
                }
                return Ok(None);
            }
        };
        match fitted {
            Ok(fitted) => Ok(Some(fitted)),
            // A regression may have more outputs than targets, such as a mean and a variance.
            Err(cause) if !asked_for || matches!(spec.label_row, Some(RowSpec::Numbers(_))) => {
                notes.warn(format!("the labels are not used: {cause}"));
                Ok(None)
            }
            Err(cause) => Err(Error::file(path, cause)),
        }
    }
}
