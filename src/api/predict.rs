//! The fault-free answers, to check a model and its preprocessing.

use std::path::Path;

use crate::engine::choice::DeviceInfo;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::monitor::Monitor;
use crate::outcome::judge::argmax;
use crate::outcome::{Detection, Prediction, Task, rows};
use crate::results::{Golden, Preamble, files};
use crate::settings::{Group, Recorded, SubjectSettings};
use crate::subject::{InMemory, Subject};
use crate::text::csv_cell;

/// What `predict` found. It serialises as its summary, without the table.
#[derive(serde::Serialize)]
pub struct Predictions {
    format_version: u32,
    device: DeviceInfo,
    #[serde(flatten)]
    pub golden: Golden,
    #[serde(skip)]
    pub csv: String,
}

/// Runs the model with no fault. `out` is the file that the caller will write. It is refused if it is one of the input
/// files.
pub fn predict(
    settings: &SubjectSettings,
    memory: InMemory<'_>,
    out: Option<&Path>,
    monitor: &dyn Monitor,
) -> Result<Predictions> {
    let subject = Subject::load_to_predict(settings, memory, monitor)?;
    let images = subject.input_details.files.iter().map(|file| settings.data.join(file));
    let named = Recorded::of(settings).paths(&SubjectSettings::keys()).into_iter().map(|(_, path)| path);
    let mut read = named.chain(subject.provenance.weight_files.clone()).chain(images);
    if let Some(path) = read.find(|path| out.is_some_and(|out| files::is_same(out, path))) {
        return Err(Error::file(path, "is read by this command, so --out cannot name it"));
    }
    let mut engine = subject.engine(monitor)?;
    let golden = subject.golden(engine.as_mut(), monitor)?;
    let device = subject.hardware.info();
    let csv = continuations(&subject)?.unwrap_or_else(|| csv(&subject, engine.golden()));
    Ok(Predictions { format_version: Preamble::FORMAT_VERSION, device, golden, csv })
}

/// The table of a language model's golden texts. Any other model has none.
fn continuations(subject: &Subject) -> Result<Option<String>> {
    let Some(language) = &subject.language else { return Ok(None) };
    let mut text = "input,prediction\n".to_owned();
    for (input, tokens) in subject.dataset.positions.iter().zip(&language.golden) {
        text += &format!("{input},{}\n", csv_cell(&language.tokenizer.decode(tokens)?));
    }
    Ok(Some(text))
}

fn csv(subject: &Subject, predictions: &[Prediction]) -> String {
    let mut text = match predictions.first() {
        Some(Prediction::Outputs(scores)) => {
            (0..shown(subject, scores).len())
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
                let shown = shown(subject, scores);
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

/// The outputs as the model's file defines them, which can differ from the `outputs` that the engines compute.
fn shown(subject: &Subject, outputs: &[f32]) -> Vec<f32> {
    if let Model::Network(network) = &subject.model { network.shown_outputs(outputs) } else { outputs.to_vec() }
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
