//! Matches labels with a model's classes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::InputSpec;
use crate::error::{Error, Result};
use crate::text::{self, excerpt};

/// The class number of a label that is none of the model's classes.
const UNKNOWN: u32 = u32::MAX;

/// The label of every input in the data, chosen or not, as the file spells it.
pub struct Labels {
    pub path: PathBuf,
    pub texts: Vec<String>,
    /// Whether the user asked for these labels. Labels that were only found beside the data never stop a run.
    pub asked_for: bool,
}

impl Labels {
    /// The classes of the inputs at `positions`. `None` if these labels are of no use to the model.
    pub fn classes(
        &self,
        positions: &[usize],
        spec: &InputSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Vec<u32>>> {
        let class_of = match self.numbering(spec, warnings) {
            Ok(class_of) => class_of,
            Err(cause) if self.asked_for => return Err(Error::file(&self.path, cause)),
            Err(cause) => {
                warnings.push(format!("there will be no accuracy, since {cause}"));
                return Ok(None);
            }
        };
        let label = |position: usize| self.texts[position].as_str();
        let classes: Vec<u32> = positions.iter().map(|&position| class_of[label(position)]).collect();
        if let Some(first) = classes.iter().position(|&class| class == UNKNOWN) {
            warnings.push(format!(
                "{} of {} inputs have a label that is none of the model's classes ({}) and count as wrong, such as {} of input {}",
                classes.iter().filter(|&&class| class == UNKNOWN).count(),
                classes.len(),
                describe_classes(spec),
                excerpt(label(positions[first])),
                positions[first],
            ));
        }
        let all: BTreeSet<_> = class_of.values().collect();
        if classes.len() > 1 && all.len() > 1 && classes.iter().all(|&class| class == classes[0]) {
            warnings.push(format!(
                "all {} chosen inputs are of one class, {}, of the data's {}; --sample draws from all of them",
                classes.len(),
                excerpt(label(positions[0])),
                all.len()
            ));
        }
        Ok(Some(classes))
    }

    /// The class of each distinct label.
    fn numbering(&self, spec: &InputSpec, warnings: &mut Vec<String>) -> Result<BTreeMap<&str, u32>, String> {
        let mut distinct = BTreeSet::new();
        distinct.extend(self.texts.iter().map(String::as_str));
        let names = &spec.class_names;
        let class = |label: &str| match text::whole_number(label) {
            Some(number) if names.is_empty() => usize::try_from(number).ok().filter(|&class| class < spec.classes),
            number => names.iter().position(|name| name == label).or_else(|| {
                let same = |name: &String| {
                    name.eq_ignore_ascii_case(label) || number.is_some() && text::whole_number(name) == number
                };
                names.iter().position(same)
            }),
        };
        let mut class_of: BTreeMap<&str, u32> =
            distinct.iter().map(|&label| (label, class(label).map_or(UNKNOWN, |class| class as u32))).collect();
        if class_of.values().any(|&class| class != UNKNOWN) {
            return Ok(class_of);
        }

        // The labels are words, and the model has only class numbers. scikit-learn, Keras and torchvision all number
        // such words in sorted order.
        distinct.retain(|label| !text::is_missing(label));
        if distinct.is_empty() {
            return Err("every label is missing".into());
        }
        let is_numbered = names.iter().enumerate().all(|(class, name)| text::whole_number(name) == Some(class as i64));
        let examples = distinct.iter().take(3).map(|label| excerpt(label)).collect::<Vec<_>>().join(", ");
        if !is_numbered || distinct.len() != spec.classes || distinct.iter().any(|label| text::is_number(label)) {
            return Err(format!(
                "none of the {} labels ({examples}) is one of the model's classes ({})",
                distinct.len(),
                describe_classes(spec)
            ));
        }
        warnings.push(format!(
            "the model's classes have no names, so the labels are numbered from 0 in name order: {examples}"
        ));
        class_of.extend(distinct.into_iter().zip(0..));
        Ok(class_of)
    }
}

fn describe_classes(spec: &InputSpec) -> String {
    match spec.class_names.len() {
        0 => format!("0 to {}", spec.classes - 1),
        1..=12 => spec.class_names.join(", "),
        _ => format!("{}, ...", spec.class_names[..10].join(", ")),
    }
}
