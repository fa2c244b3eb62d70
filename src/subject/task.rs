//! Decides what a model's outputs mean, from its graph, its labels and its first answers.

use std::sync::Arc;

use super::models;
use crate::dataset::{self, Dataset, InMemory, LabelKind, LoadedData};
use crate::engine::Engine;
use crate::engine::reference::NetworkEngine;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::model::network::{Ending, Network};
use crate::outcome::{Prediction, Rule, Task};
use crate::settings::{Boxes, Share, SubjectSettings};

const CHANGED_PIXELS: f64 = 0.01;
/// Outputs are taken for probabilities if they add up to 1 on so many inputs.
const PROBED_INPUTS: usize = 4;
/// How far from 1 a sum of probabilities may be. Clipping them, or storing them in f16, takes it this far.
const SUM_TOLERANCE: f32 = 2e-3;

/// Loads the data for `model`, and readies the model for its task. What the user should know joins the data's warnings.
pub fn settle(model: &mut Model, options: &SubjectSettings, memory: InMemory<'_>) -> Result<(Rule, LoadedData)> {
    let load = |model: &Model, task| dataset::load(&options.data_options(), memory, &models::input_spec(model, task));
    let mut task = models::task(model, options.task)?;
    let mut loaded = load(model, task)?;
    if let (Model::Network(network), None, Task::Values) = (&*model, options.task, task) {
        let by_labels = match loaded.label_kind {
            Some(LabelKind::TwoClasses) if network.output_elements() == 1 => Some(Task::Classification),
            Some(LabelKind::Masks) if network.find_pixels(false).is_ok() => Some(Task::Segmentation),
            _ => None,
        };
        if by_labels.is_some() {
            task = models::task(model, by_labels)?;
            loaded = load(model, task)?;
        }
    }
    if let Model::Network(network) = model {
        probe(network, &loaded.dataset, task)?;
        let doubt = network.doubt_about(task, loaded.dataset.labels.is_some()).filter(|_| options.task.is_none());
        loaded.warnings.extend(doubt);
    }
    Ok((rule(task, options)?, loaded))
}

/// The rule of `task`, with the limits in `options`.
fn rule(task: Task, options: &SubjectSettings) -> Result<Rule> {
    let share = match (task, options.changed_pixels) {
        (Task::Segmentation, _) if options.safe_within != Share(0.05) => {
            return Err(Error::Usage("--safe-within has no meaning in a segmentation; use --changed-pixels".into()));
        }
        (Task::Segmentation, given) => given.map_or(CHANGED_PIXELS, |share| share.0),
        (_, Some(_)) => return Err(Error::Usage("--changed-pixels is for --task segmentation; leave it out".into())),
        (_, None) => options.safe_within.0,
    };
    Ok(Rule { task, safe_within: share as f32, all_boxes: options.boxes == Some(Boxes::All) })
}

/// Looks at the fault-free outputs of the first inputs. It refuses a head that they do not fit, and readies outputs
/// that are probabilities for the rule.
fn probe(network: &mut Network, dataset: &Dataset, task: Task) -> Result<()> {
    match task {
        Task::Detection if network.heads.iter().any(|head| !head.logits) => {
            first_outputs(network, dataset, 1)?.iter().try_for_each(|outputs| check_heads(network, outputs))?;
        }
        Task::Classification if network.ending == Ending::AsInFile && !network.ends_in_a_layer() => {
            let is_distribution = |outputs: &Vec<f32>| {
                outputs.iter().all(|&share| share >= 0.0) && (outputs.iter().sum::<f32>() - 1.0).abs() <= SUM_TOLERANCE
            };
            if first_outputs(network, dataset, PROBED_INPUTS)?.iter().all(is_distribution) {
                network.take_logarithms();
            }
        }
        _ => {}
    }
    Ok(())
}

fn first_outputs(network: &Network, dataset: &Dataset, count: usize) -> Result<Vec<Vec<f32>>> {
    let count = count.min(dataset.len());
    let (values, positions) = (dataset.values[..count * dataset.width].to_vec(), dataset.positions[..count].to_vec());
    let first = Arc::new(Dataset { width: dataset.width, values, positions, labels: None });
    let rule = Rule { task: Task::Values, safe_within: 0.0, all_boxes: false };
    let engine = NetworkEngine::new(Arc::new(network.clone()), first, rule, &())?;
    let outputs =
        |prediction: &Prediction| if let Prediction::Outputs(all) = prediction { all.clone() } else { vec![] };
    Ok(engine.golden().iter().map(outputs).collect())
}

/// A head takes everything after a box's four numbers for confidences, which key points, angles and masks are not.
fn check_heads(network: &Network, joined: &[f32]) -> Result<()> {
    let outputs = network.split_outputs(joined);
    for head in network.heads.iter().filter(|head| !head.logits) {
        for field in 4..4 + usize::from(head.has_objectness) + head.classes {
            let mut values =
                head.anchors.iter().map(|box_| outputs[head.output][box_.at as usize + field * head.field_stride]);
            if let Some(value) = values.find(|value| !(-0.01..=1.01).contains(value)) {
                return Err(Error::Invalid(format!(
                    "--head does not fit this model: it takes number {field} of each box for a confidence, and one is \
                     {value}. For outputs with key points, angles or raw logits, leave --head out and give --task values"
                )));
            }
        }
    }
    Ok(())
}
