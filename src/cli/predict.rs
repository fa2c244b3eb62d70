//! `bitstorm predict`.

use std::path::PathBuf;

use super::console::{self, Console};
use super::exit::Exit;
use super::flags::Flags;
use super::outcomes;
use crate::engine::choice::DeviceInfo;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::outcome::judge::argmax;
use crate::outcome::{Detection, Prediction, Task, rows};
use crate::results::Golden;
use crate::results::files::{self, AtomicFile};
use crate::settings::{Group, Recorded, SubjectSettings};
use crate::subject::{InMemory, Subject};
use crate::text::csv_cell;

/// Give the fault-free results as CSV, to check a model and its preprocessing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm predict --model net.onnx --data photos --out predictions.csv")]
pub struct Args {
    /// The file to write [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Replace that file if it exists
    #[arg(long)]
    overwrite: bool,

    /// Print a summary (inputs, accuracy, warnings) as JSON, and the CSV only to --out
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags<SubjectSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let settings = args.flags.settings()?;
    super::job::limit_threads(&settings);
    let file = args.out.as_ref().map(|path| match path.metadata() {
        Ok(found) if !found.is_file() => Err(Error::file(path, "is not a plain file, which --out must name")),
        Ok(found) if found.len() > 0 && !args.overwrite => {
            Err(Error::file(path, "already exists; choose another --out, or add --overwrite"))
        }
        _ => AtomicFile::create(path),
    });
    let file = file.transpose()?;
    let console = Console::default();
    let subject = Subject::load_to_predict(&settings, InMemory::default(), &console)?;
    let images = subject.files.iter().map(|file| settings.data.join(file));
    let named = Recorded::of(&settings).paths(&SubjectSettings::keys()).into_iter().map(|(_, path)| path);
    if let Some(path) = named
        .chain(subject.companions.clone())
        .chain(images)
        .find(|path| args.out.iter().any(|out| files::is_same(out, path)))
    {
        return Err(Error::file(path, "is read by this command, so --out cannot name it"));
    }
    let mut engine = subject.engine(&console)?;
    let golden = subject.golden(engine.as_mut(), &console)?;
    let (csv, facts) = (csv(&subject, engine.golden()), outcomes::golden_line(&golden));
    match file {
        Some(mut file) => file.write(csv.as_bytes()).and_then(|()| file.commit())?,
        None if !args.json => console::print(csv)?,
        None => {}
    }
    if args.json {
        console::print_json(&PredictSummary { format_version: 1, device: subject.hardware.info(), golden })?;
    } else {
        let guess = golden.task_is_guess.then(|| format!("The task, {}, is a guess; --task sets it.", golden.task));
        facts.lines().chain(guess.as_deref()).for_each(console::say);
    }
    Ok(Exit::Done)
}

#[derive(serde::Serialize)]
struct PredictSummary {
    format_version: u32,
    device: DeviceInfo,
    #[serde(flatten)]
    golden: Golden,
}

pub fn csv(subject: &Subject, predictions: &[Prediction]) -> String {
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
        let (input, frame) = (subject.dataset.positions[at], &subject.frames[at]);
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

/// The labels that are present, or the top class of each position that counts, with spaces between them.
fn row_answers(subject: &Subject, tops: &[Option<usize>]) -> String {
    let answers: Vec<String> = match subject.rule.task {
        Task::MultiLabel => (0..tops.len()).filter(|&label| tops[label] == Some(1)).map(|it| it.to_string()).collect(),
        _ => tops.iter().flatten().map(|&class| class_name(&subject.model, class)).collect(),
    };
    answers.join(" ")
}

/// The outputs as the model's file defines them, where the engines work on others.
fn shown(subject: &Subject, outputs: &[f32]) -> Vec<f32> {
    if let Model::Network(network) = &subject.model { network.shown_outputs(outputs) } else { outputs.to_vec() }
}

/// The class at `position` as a CSV cell: its label where the model has labels, as its own library would answer.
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
