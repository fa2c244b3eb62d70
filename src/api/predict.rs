//! A model's answers: fault-free, to check the model and its preprocessing, or under a replayed fault.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::engine::choice::DeviceInfo;
use crate::engine::native::Draft;
use crate::engine::{Engine, Request, TrialOutputs};
use crate::error::{Error, Result};
use crate::fault::Corruption;
use crate::fault::site::Site;
use crate::model::Model;
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::judge::{self, argmax};
use crate::outcome::{Detection, Prediction, Task, rows};
use crate::results::{Golden, Preamble, files};
use crate::settings::{Group, PredictSettings, Recorded, SubjectSettings};
use crate::subject::{InMemory, Subject};
use crate::text::csv_cell;

/// What `predict` found. It serialises as its summary, without the table.
#[derive(serde::Serialize)]
pub struct Predictions {
    format_version: u32,
    device: DeviceInfo,
    #[serde(flatten)]
    pub golden: Golden,
    /// With `--replay` and labels, the share of the inputs that the faulty model classifies correctly.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub faulty_accuracy: Option<f64>,
    #[serde(skip)]
    pub csv: String,
}

/// Runs the model with no fault, or with the replayed one. `out` is the file that the caller will write. It is
/// refused if it is one of the input files.
pub fn predict(
    PredictSettings { subject: settings, replay }: &PredictSettings,
    memory: InMemory<'_>,
    out: Option<&Path>,
    monitor: &dyn Monitor,
) -> Result<Predictions> {
    if settings.own_rule.is_some() {
        return Err(Error::Usage("predict judges no trial, so it takes no rule".into()));
    }
    let aim = |all: &[Site]| Ok(replay.iter().flat_map(|address| address.sites(all)).collect());
    let subject = Subject::load_to_predict(settings, memory, replay.as_ref().map(|_| &aim as _), monitor)?;
    let faults = replay.as_ref().map(|address| address.find(&subject.sites(), None, settings.seed)).transpose()?;
    let images = subject.input_details.files.iter().map(|file| settings.data.join(file));
    let named = Recorded::of(settings).paths(&SubjectSettings::keys()).into_iter().map(|(_, path)| path);
    let mut read = named.chain(subject.provenance.weight_files.clone()).chain(images);
    if let Some(path) = read.find(|path| out.is_some_and(|out| files::is_same(out, path))) {
        return Err(Error::file(path, "is read by this command, so --out cannot name it"));
    }
    let mut engine = subject.engine(monitor)?;
    let golden = subject.golden(engine.as_mut(), monitor)?;
    let faults = faults.map(|faults| Vec::from_iter(faults.into_iter().map(|(site, fault)| (site.place, fault))));
    let left = faults.map(|faults| subject.protection.memory.read(&Corruption::together(&faults)).left);
    let (csv, faulty_accuracy) = match (continuations(&subject, left.as_ref(), monitor)?, left) {
        (Some(texts), _) => (texts, None),
        (None, None) => (csv(&subject, engine.golden()), None),
        (None, Some(left)) => {
            let answers = faulty_answers(&subject, engine.as_mut(), left, monitor)?;
            (csv(&subject, &answers), subject.accuracy(&answers))
        }
    };
    let device = subject.hardware.info();
    Ok(Predictions { format_version: Preamble::FORMAT_VERSION, device, golden, faulty_accuracy, csv })
}

/// The answer to each input under `corruption`, which is what the memory's codes have left of the faults.
fn faulty_answers(
    subject: &Subject,
    engine: &mut dyn Engine,
    corruption: Corruption,
    monitor: &dyn Monitor,
) -> Result<Vec<Prediction>> {
    let answers = Mutex::new(engine.golden().to_vec());
    let keep = |TrialOutputs { input, outputs, .. }: TrialOutputs<'_>| {
        answers.lock().unwrap_or_else(PoisonError::into_inner)[input] = match &subject.model {
            Model::Network(network) => judge::prediction(network, &subject.rule, outputs.to_vec()),
            Model::Forest(_) => Prediction::Outputs(outputs.to_vec()),
        };
    };
    engine.run(Request::copies(&[corruption]).decoded().showing(&keep), &StopOnly(monitor))?;
    Ok(answers.into_inner().unwrap_or_else(PoisonError::into_inner))
}

/// The table of the texts that a language model writes, under `corruption` if there is one. Any other model has none.
fn continuations(subject: &Subject, corruption: Option<&Corruption>, monitor: &dyn Monitor) -> Result<Option<String>> {
    let Some(language) = &subject.language else { return Ok(None) };
    let write = |corruption| {
        let drafts = Vec::from_iter(language.prompts.iter().map(|(_, prompt)| Draft { prompt, corruption }));
        language.writer(&subject.model)?.write(&drafts, &StopOnly(monitor))
    };
    let faulty = corruption.map(write).transpose()?;
    let mut text = "input,prediction\n".to_owned();
    for (input, tokens) in subject.dataset.positions.iter().zip(faulty.as_ref().unwrap_or(&language.golden)) {
        text += &format!("{input},{}\n", csv_cell(&language.tokenizer.decode(tokens)?));
    }
    Ok(Some(text))
}

fn csv(subject: &Subject, predictions: &[Prediction]) -> String {
    let mut text = match predictions.first() {
        Some(Prediction::Outputs(scores)) => {
            (0..subject.model.shown_outputs(scores).len())
                .fold("input,prediction".to_owned(), |header, at| header + &format!(",score_{at}"))
                + "\n"
        }
        _ => "input,class,confidence,x,y,w,h\n".to_owned(),
    };
    let mut line = |start: String, numbers: &[f32]| {
        text.push_str(&start);
        numbers.iter().for_each(|&number| text.extend([",", zmij::Buffer::new().format(number)]));
        text.push('\n');
    };
    for (at, prediction) in predictions.iter().enumerate() {
        let (input, frame) = (subject.dataset.positions[at], &subject.input_details.frames[at]);
        match prediction {
            Prediction::Outputs(scores) => {
                let shown = subject.model.shown_outputs(scores);
                let answer = match shown[..] {
                    _ if subject.rule.task == Task::Classification => class_name(&subject.model, argmax(scores)),
                    _ if let Some(layout) = subject.rows() => {
                        row_answers(subject, &rows::top_classes(scores, &layout, subject.dataset.input(at)))
                    }
                    [only] => format!("{only:?}"),
                    _ => String::new(),
                };
                line(format!("{input},{answer}"), &shown);
            }
            Prediction::Detections(detections) => {
                for &Detection { class, confidence, centre: [x, y], size: [w, h] } in detections {
                    line(format!("{input},{class},{confidence:?}"), &frame.to_original([x, y, w, h]));
                }
            }
        }
    }
    text
}

/// The answer as words separated by spaces: the labels that are present for `multi-label`, or else the top class of
/// each unmasked position.
fn row_answers(subject: &Subject, tops: &[Option<usize>]) -> String {
    let answers: Vec<String> = match subject.rule.task {
        Task::MultiLabel => (0..tops.len()).filter(|&label| tops[label] == Some(1)).map(|it| it.to_string()).collect(),
        _ => tops.iter().flatten().map(|&class| class_name(&subject.model, class)).collect(),
    };
    answers.join(" ")
}

/// The class at `position` as a CSV cell. A model that has class labels gives the label, as its training library would.
fn class_name(model: &Model, position: usize) -> String {
    let labels = match model {
        Model::Forest(forest) => forest.classes.as_ref(),
        Model::Network(network) => Some(&network.readout.class_names),
    };
    match labels.and_then(|labels| labels.get(position)) {
        Some(label) if label.parse::<i64>().is_ok() => label.clone(),
        Some(label) => csv_cell(label).into_owned(),
        None => position.to_string(),
    }
}
