//! How well fault-free answers match their labels.

use super::loading::Subject;
use crate::model::Model;
use crate::model::readout::Rows;
use crate::outcome::judge::{argmax, mask};
use crate::outcome::overlap::accuracy_and_mean_iou;
use crate::outcome::{Judge, Prediction, Task, rows};

fn outputs(predictions: &[Prediction]) -> impl Iterator<Item = &[f32]> {
    predictions.iter().filter_map(|prediction| match prediction {
        Prediction::Outputs(outputs) => Some(&outputs[..]),
        Prediction::Detections(_) => None,
    })
}

/// The mean of some numbers, if there are any.
fn mean(numbers: impl Iterator<Item = impl Into<f64>>) -> Option<f64> {
    let (sum, count) = numbers.fold((0.0, 0_u64), |(sum, count), number| (sum + number.into(), count + 1));
    (count > 0).then(|| sum / count as f64)
}

impl Subject {
    /// Whether accuracy can be measured, which needs a task with classes, and labels.
    pub fn has_accuracy(&self) -> bool {
        self.dataset.labels.is_some() || self.rows().is_some() && self.input_details.label_rows.is_some()
    }

    pub fn rows(&self) -> Option<Rows> {
        if let Model::Network(network) = &self.model { network.readout.rows } else { None }
    }

    /// Each input's top class, if the task is classification.
    pub(super) fn top_classes(&self, predictions: &[Prediction]) -> Option<Vec<usize>> {
        (self.rule.task.judge() == Judge::Scores).then(|| outputs(predictions).map(argmax).collect())
    }

    /// The share of the inputs whose answer is entirely correct. In the task `tokens`, it is the share of the
    /// positions.
    pub fn accuracy(&self, predictions: &[Prediction]) -> Option<f64> {
        let Some(layout) = self.rows() else {
            let (labels, tops) = (self.dataset.labels.as_ref()?, self.top_classes(predictions)?);
            return mean(labels.iter().zip(tops).map(|(&label, top)| u8::from(label as usize == top)));
        };
        let labels = self.input_details.label_rows.as_ref()?.chunks(layout.count);
        let by_input = outputs(predictions).zip(labels).enumerate().map(|(input, (scores, labels))| {
            let tops = rows::top_classes(scores, &layout, self.dataset.input(input)).into_iter().zip(labels);
            tops.filter_map(|(top, label)| top.filter(|_| !label.is_nan()).map(|top| top as f32 == *label))
        });
        match self.rule.task {
            Task::Tokens => mean(by_input.flatten().map(u8::from)),
            _ => mean(by_input.map(|mut rows| u8::from(rows.all(|is_right| is_right)))),
        }
    }

    /// A segmentation's pixel accuracy and mean intersection over union.
    pub(super) fn overlap(&self, predictions: &[Prediction]) -> Option<[f64; 2]> {
        let Model::Network(network) = &self.model else { return None };
        let (pixels, labels) = (network.pixels?, self.input_details.masks.as_ref()?);
        let found = outputs(predictions).flat_map(|scores| mask(scores, &pixels));
        accuracy_and_mean_iou(&Vec::from_iter(found), labels, pixels.classes)
    }

    /// A regression's root mean square error, over all elements that have a label.
    pub(super) fn rmse(&self, predictions: &[Prediction]) -> Option<f64> {
        let labels = self.input_details.label_rows.as_ref().filter(|_| self.rule.task.judge() == Judge::Values)?;
        let pairs = outputs(predictions).flatten().zip(labels).filter(|(_, label)| label.is_finite());
        mean(pairs.map(|(&value, &label)| (f64::from(value) - f64::from(label)).powi(2))).map(f64::sqrt)
    }
}
