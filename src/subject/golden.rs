//! Measures the golden (fault-free) run, and warns if it looks too wrong to compare faults against.

use super::loading::Subject;
use crate::engine::Engine;
use crate::error::Result;
use crate::model::Model;
use crate::monitor::Monitor;
use crate::outcome::judge::argmax;
use crate::outcome::{Judge, Prediction, Task, judge, rows};
use crate::protect::Scheme;
use crate::results::Golden;

/// With fewer inputs than this, a poor accuracy or the same answer for every input may be chance.
const ENOUGH_INPUTS: usize = 10;
/// Accuracy counts as near chance until it has come this share of the way from random guessing to 100%.
const NEAR_CHANCE: f64 = 0.2;

impl Subject {
    /// The facts about the fault-free run that are known without running it.
    pub fn golden_unmeasured(&self) -> Golden {
        Golden {
            task: self.rule.task,
            task_is_guess: self.provenance.task_is_guess,
            forest: matches!(self.model, Model::Forest(_)),
            inputs: self.dataset.len(),
            golden_accuracy: None,
            f32_accuracy: None,
            accuracy_lost: None,
            answers_changed: self.formats.texts_changed,
            pixel_accuracy: None,
            mean_iou: None,
            rmse: None,
            objects_counted: self.rule.task.judge() == Judge::Boxes,
            saturated: self.formats.saturated,
            extra_bits: self.protection_setup.cost.as_ref().map(|(extra_bits, _)| *extra_bits),
            protection: self.protection_setup.cost.as_ref().map(|(_, facts)| facts.clone()),
            warnings: self.provenance.warnings.clone(),
            cautions: Vec::new(),
        }
    }

    /// Measures `engine`'s fault-free run, and warns if it looks wrong.
    pub fn golden(&self, engine: &mut dyn Engine, monitor: &dyn Monitor) -> Result<Golden> {
        let mut golden = self.golden_unmeasured();
        golden.golden_accuracy = self.accuracy(engine.golden());
        golden.f32_accuracy = golden.golden_accuracy;
        if let Some(original) = &self.formats.original {
            let original = self.engine_for(original, monitor)?;
            let answers = original.golden().iter().zip(engine.golden()).enumerate();
            let changed = answers.filter(|(input, (was, is))| self.is_another_answer(*input, was, is));
            golden.answers_changed = Some(changed.count() as f64 / self.dataset.len() as f64);
            golden.f32_accuracy = self.accuracy(original.golden());
        }
        golden.accuracy_lost = golden.f32_accuracy.zip(golden.golden_accuracy).map(|(before, now)| before - now);
        (golden.pixel_accuracy, golden.mean_iou) = self.overlap(engine.golden()).map(Into::into).unzip();
        golden.rmse = self.rmse(engine.golden());
        golden.saturated.activations += self.saturated_activations(engine, monitor)?;
        if let Some(facts) = &mut golden.protection {
            self.measure_guards(facts, engine, |answers| self.accuracy(answers), monitor)?;
        }
        if let Some(loss) = golden.large_loss() {
            let (cause, remedy) = match golden.protection.as_ref().and_then(|facts| facts.accuracy_lost) > Some(0.0) {
                true => ("under these bounds", "calibrate on more inputs, or widen --clip-margin"),
                false if self.protection.scheme.as_ref().is_some_and(Scheme::has_inline_parity) => {
                    ("with inline-parity", "keep that scheme to tensors with wider words")
                }
                false => ("in these number formats", "choose a wider format"),
            };
            let warning = format!(
                "with no fault, {loss} {cause}. Outcomes are measured against that damaged model, so a \
                 low Unsafe rate is no merit; {remedy}"
            );
            monitor.warn(&warning);
            golden.warnings.push(warning);
        }
        if let (Some(language), Model::Network(network)) = (&self.language, &self.model)
            && let count @ 1.. = language.steps_changed(network, engine.golden()).iter().filter(|&&it| it > 0.0).count()
        {
            let warning = format!(
                "in {count} of the golden texts, two tokens are so nearly tied that this device's rounding prefers the \
                 other. Trials are compared with this device's own scores"
            );
            monitor.warn(&warning);
            golden.warnings.push(warning);
        }
        if let Some(doubt) = self.doubt(engine.golden(), golden.golden_accuracy) {
            let suspects = match self.language {
                Some(_) => "the prompts, the tokenizer and the formats",
                None => "--scale, --mean, --std, --layout, --channels, the labels and the formats",
            };
            let warning = format!("{doubt}. If that is not expected, every figure is meaningless: check {suspects}");
            monitor.warn(&warning);
            golden.warnings.push(warning);
        }
        Ok(golden)
    }

    /// Whether `answers` are the `golden` ones: with the same top classes, and Safe if the task has other results too.
    pub fn are_same_answers(&self, golden: &[Prediction], answers: &[Prediction]) -> bool {
        let is_same = |(input, (was, is)): (usize, (&Prediction, &Prediction))| {
            let tally = match (&self.model, was, is) {
                _ if self.rule.task == Task::Classification => return !self.is_another_answer(input, was, is),
                (_, Prediction::Detections(was), Prediction::Detections(is)) => {
                    judge::detections(was, is, true, &self.rule)
                }
                (Model::Network(network), _, Prediction::Outputs(is)) => {
                    judge::network(network, &self.rule, was, is, self.dataset.input(input), None).0
                }
                (Model::Forest(forest), Prediction::Outputs(was), Prediction::Outputs(is)) => {
                    judge::values(was, is, &forest.allowances, self.rule.safe_within)
                }
                _ => return false,
            };
            tally.r#unsafe + tally.top1_changed == 0
        };
        golden.iter().zip(answers).enumerate().all(is_same)
    }

    /// Whether the answer to `input` has changed grossly, such as to another class. That takes far more than being
    /// Unsafe does.
    fn is_another_answer(&self, input: usize, was: &Prediction, is: &Prediction) -> bool {
        match (was, is) {
            (Prediction::Outputs(was), Prediction::Outputs(is)) if self.rule.task == Task::Classification => {
                argmax(was) != argmax(is)
            }
            (Prediction::Outputs(was), Prediction::Outputs(is)) if let Some(layout) = self.rows() => {
                let [was, is] = [was, is].map(|scores| rows::top_classes(scores, &layout, self.dataset.input(input)));
                let changed = was.iter().zip(is).filter(|(was, is)| *was != is).count();
                let tolerated = if self.rule.task == Task::Tokens { was.iter().flatten().count() / 5 } else { 0 };
                changed > tolerated
            }
            (Prediction::Outputs(was), Prediction::Outputs(is)) => {
                let largest = was.iter().fold(0.0, |largest, value| value.abs().max(largest));
                was.iter().zip(is).any(|(was, is)| (was - is).abs() > largest / 2.0)
            }
            (Prediction::Detections(was), Prediction::Detections(is)) => {
                was.len().abs_diff(is.len()) * 2 > was.len().max(is.len())
            }
            _ => true,
        }
    }

    fn doubt(&self, predictions: &[Prediction], accuracy: Option<f64>) -> Option<String> {
        let (first, others) = predictions.split_first()?;
        let constant = others.iter().all(|prediction| prediction == first);
        let classes = match first {
            Prediction::Detections(found) if constant && found.is_empty() => {
                return Some("the golden run detects nothing in any input".into());
            }
            _ if constant && !others.is_empty() => {
                return Some("the golden outputs are constant over the inputs".into());
            }
            Prediction::Outputs(scores) if predictions.len() >= ENOUGH_INPUTS => scores.len(),
            _ => return None,
        };
        let tops = self.top_classes(predictions)?;
        let chance = 1.0 / classes as f64;
        if let Some(accuracy) = accuracy.filter(|&accuracy| accuracy < chance + NEAR_CHANCE * (1.0 - chance)) {
            return Some(format!("golden accuracy is {:.1}%, near chance for {classes} classes", 100.0 * accuracy));
        }
        let one_answer = tops.iter().all(|&top| top == tops[0]) && accuracy != Some(1.0);
        one_answer.then(|| format!("the golden answer is constant: class {} for every input", tops[0]))
    }
}
