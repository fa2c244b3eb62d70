//! Decides what a model's outputs mean, from its graph, its labels and its first answers.

use std::sync::Arc;

use bytes::Bytes;

use super::tolerances::tolerances;
use super::{guess, models};
use crate::dataset::{self, Dataset, InMemory, LoadedData};
use crate::engine::Engine;
use crate::engine::reference::NetworkEngine;
use crate::error::{Error, Result};
use crate::model::network::{Ending, Network};
use crate::model::readout::Suppression;
use crate::model::{Model, RuleNumber};
use crate::outcome::{Judge, Prediction, Rule, Task};
use crate::settings::{Boxes, Share, SubjectSettings};

const CHANGED_PIXELS: f64 = 0.01;
/// Outputs are taken to be probabilities if they add up to 1 on this many inputs.
const PROBED_INPUTS: usize = 4;
/// How far from 1 a sum of probabilities may be. Clipping them, or storing them in f16, can move the sum this far.
const SUM_TOLERANCE: f32 = 2e-3;

/// A model's rule, and its data with the labels that the rule can use.
pub struct Settled {
    pub rule: Rule,
    /// Whether the task is a doubtful guess.
    pub is_guess: bool,
    /// The data. Its warnings include any about the task, and its rule number includes the task's.
    pub data: LoadedData,
}

/// Loads the data for `model`, which was read from `bytes`, and prepares the model for its task.
pub fn settle(model: &mut Model, bytes: &Bytes, options: &SubjectSettings, memory: InMemory<'_>) -> Result<Settled> {
    // A task that is given is checked before the data is read, which can take long.
    let given = options.task.map(|task| ready(model, task, options)).transpose()?;
    let (mut data, labels) = dataset::read(&options.data_options(), memory, &models::input_spec(model, Task::Values))?;
    let rule = match given {
        Some(rule) => rule,
        None => {
            let task = models::guess_task(model, labels.as_ref())?;
            if task == Task::Values && matches!(model, Model::Network(network) if network.ending == Ending::Softmax) {
                *model = models::read(bytes, &SubjectSettings { task: Some(task), ..options.clone() }, memory)?.model;
            }
            ready(model, task, options)?
        }
    };
    if let Some(labels) = labels {
        data.add_labels(labels, &models::input_spec(model, rule.task), &options.data)?;
    }
    data.rule_number = data.rule_number.max(rule_number(model, rule.task));
    let mut is_guess = false;
    if let Model::Network(network) = model {
        probe(network, &data.dataset, rule.task)?;
        if given.is_none() && options.own_rule.is_none() {
            let has_labels = data.dataset.labels.is_some() || data.label_rows.is_some();
            is_guess = guess::is_doubtful(network, rule.task, has_labels);
            data.warnings.extend(guess::warning(network, rule.task, has_labels));
        }
    }
    Ok(Settled { rule, is_guess, data })
}

/// The latest change of the rule of `task` that affects `model`.
fn rule_number(model: &Model, task: Task) -> RuleNumber {
    match task {
        Task::Classification | Task::Detection | Task::Segmentation => RuleNumber::UNCHANGED,
        // The rule for a model with a single output value has not changed since the first release.
        Task::Values if model.output_elements() == 1 => RuleNumber::UNCHANGED,
        _ => RuleNumber::CHANGED_IN_0_2,
    }
}

/// Prepares `model` for `task` with the limits in `options`, and returns the rule.
fn ready(model: &mut Model, task: Task, options: &SubjectSettings) -> Result<Rule> {
    models::end_for(model, task)?;
    let own_flags = [
        ("tolerance", Task::Values, options.tolerance.is_some()),
        ("changed-pixels", Task::Segmentation, options.changed_pixels.is_some()),
        ("confidence-threshold", Task::Detection, options.confidence_threshold.is_some()),
        ("overlap", Task::Detection, options.overlap.is_some()),
    ];
    if let Some((flag, owner, _)) = own_flags.into_iter().find(|&(_, owner, is_given)| is_given && owner != task) {
        return Err(Error::Usage(format!(
            "--{flag} is for --task {owner}, and the task is {task}; change one of them"
        )));
    }
    if let Some(tolerance) = &options.tolerance {
        tolerances(model, Some(tolerance))?;
    }
    if let Model::Network(network) = model {
        let suppression = &mut network.readout.suppression;
        if let Some(threshold) = options.confidence_threshold {
            // In Darknet, a confidence that equals the threshold is a detection. Other detectors need a confidence
            // above it.
            let is_darknet = options.head.is_none();
            suppression.threshold =
                if is_darknet { threshold.max(f32::MIN_POSITIVE) } else { Suppression::above(threshold) };
        }
        suppression.overlap = options.overlap.unwrap_or(suppression.overlap);
    }
    let share = match task {
        Task::Segmentation if options.safe_within != Share(0.05) => {
            return Err(Error::Usage("--safe-within has no meaning in a segmentation; use --changed-pixels".into()));
        }
        Task::Segmentation => options.changed_pixels.map_or(CHANGED_PIXELS, |share| share.0),
        _ => options.safe_within.0,
    };
    Ok(Rule { task, safe_within: share as f32, all_boxes: options.boxes == Some(Boxes::All) })
}

/// Runs the first inputs with no fault. Refuses a detection head that the outputs do not fit, and turns outputs that
/// are probabilities into logarithms, as the classifier's rule needs.
fn probe(network: &mut Network, dataset: &Dataset, task: Task) -> Result<()> {
    match task.judge() {
        Judge::Boxes if network.heads.iter().any(|head| !head.logits) => {
            for outputs in first_outputs(network, dataset, 1)? {
                check_heads(network, &outputs)?;
                let ranges = Vec::from_iter(network.output_ranges());
                network.heads.iter_mut().for_each(|head| head.allow_fractions(&outputs[ranges[head.output].clone()]));
            }
        }
        Judge::Scores | Judge::Rows if network.ending == Ending::AsInFile && !network.ends_in_a_layer() => {
            let is_distribution = |shares: &[f32]| {
                shares.iter().all(|&share| share >= 0.0) && (shares.iter().sum::<f32>() - 1.0).abs() <= SUM_TOLERANCE
            };
            let are_probabilities = |outputs: &Vec<f32>| match network.readout.rows {
                Some(rows) => (0..rows.count).all(|row| is_distribution(rows.scores(outputs, row, &mut Vec::new()))),
                None => is_distribution(outputs),
            };
            if first_outputs(network, dataset, PROBED_INPUTS)?.iter().all(are_probabilities) {
                network.take_logarithms();
            }
        }
        _ => {}
    }
    Ok(())
}

fn first_outputs(network: &Network, dataset: &Dataset, count: usize) -> Result<Vec<Vec<f32>>> {
    let rule = Rule { task: Task::Values, safe_within: 0.0, all_boxes: false };
    let engine = NetworkEngine::new(Arc::new(network.clone()), Arc::new(dataset.first(count)), rule, &())?;
    let outputs =
        |prediction: &Prediction| if let Prediction::Outputs(all) = prediction { all.clone() } else { vec![] };
    Ok(engine.golden().iter().map(outputs).collect())
}

/// Refuses outputs that do not fit `--head`. A head treats every field after a box's four coordinates as a confidence,
/// which key points, angles and masks are not.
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
