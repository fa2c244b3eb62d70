//! `bitstorm inspect`.

use std::path::PathBuf;

use super::console;
use super::exit::Exit;
use super::flags::Flags;
use crate::error::Result;
use crate::report::format::count;
use crate::report::terminal::table;
use crate::settings::InspectSettings;
use crate::subject::inspection::{Inspection, Layer, Population, TensorFacts};

/// Show a model's layers and tensors, with their shapes, value ranges and fault populations
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bitstorm inspect net.onnx --format int8")]
#[command(group = clap::ArgGroup::new("file").required(true))]
pub struct Args {
    /// An ONNX file, a Darknet cfg, an XGBoost JSON file, a LightGBM text file or a language model's folder
    #[arg(group = "file")]
    model: Option<PathBuf>,

    /// The model file as a flag, as the other commands take it
    #[arg(long = "model", value_name = "FILE", group = "file", hide = true)]
    model_flag: Option<PathBuf>,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    flags: Flags<InspectSettings>,
}

pub fn execute(args: &Args) -> Result<Exit> {
    let path = args.model.clone().or(args.model_flag.clone()).unwrap_or_default();
    let inspection = Inspection::of_file(&path, &args.flags.settings()?)?;
    if args.json { console::print_json(&inspection) } else { console::print(text(&inspection)) }?;
    Ok(Exit::Done)
}

fn text(inspection: &Inspection) -> String {
    let Inspection { task, input_shape, layers, forest, tensors, populations, .. } = inspection;
    let mut parts = vec![match forest {
        Some(forest) => format!(
            "A forest for {task} on {} features: {} trees with {} nodes, at most {} deep.\n",
            shape(input_shape),
            count(forest.trees as u64),
            count(forest.nodes as u64),
            forest.depth
        ),
        None => format!(
            "A network for {task} on inputs of {}, with {} multiply-adds for each.\n",
            shape(input_shape),
            count(layers.iter().map(|layer| layer.multiply_adds).sum())
        ),
    }];
    let layer = |it: &Layer| {
        vec![it.output.clone(), it.layer.clone(), it.operation.into(), shape(&it.shape), count(it.multiply_adds)]
    };
    if !layers.is_empty() {
        parts.push(table(&["output", "layer", "operation", "shape", "multiply-adds"], 4, layers.iter().map(layer)));
    }
    let number = |value: Option<f32>| value.map_or("-".into(), |value| format!("{value:.4}"));
    let tensor = |it: &TensorFacts| {
        let words = [it.tensor.clone(), it.layer.clone(), it.target.into(), it.format.clone(), shape(&it.shape)];
        [&words[..], &[count(it.elements), number(it.min), number(it.max), count(it.population)]].concat()
    };
    let header = ["tensor", "layer", "target", "format", "shape", "elements", "min", "max", "stuck-at faults"];
    parts.push(table(&header, 5, tensors.iter().map(tensor)));
    let population = |it: &Population| vec![it.target.into(), count(it.stuck_at), count(it.flip)];
    parts.push(table(&["--target", "stuck-at faults", "flips"], 1, populations.iter().map(population)));
    parts.join("\n")
}

fn shape(sizes: &[usize]) -> String {
    if sizes.is_empty() { "1".into() } else { sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("x") }
}
