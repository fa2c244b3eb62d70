//! ONNX networks. Shapes are inferred and constants folded here, but no tensor that a fault can hit is ever changed.

mod attributes;
mod call;
mod casts;
mod classes;
mod effort;
mod folding;
mod functions;
mod graph;
mod importer;
mod inputs;
mod item;
mod levels;
mod moving;
mod notes;
mod ops;
mod outputs;
#[rustfmt::skip]
pub mod proto;
mod rewrite;
mod stored;
mod terms;
mod types;
pub mod wire;

use std::path::Path;

pub use self::attributes::Attributes;
use self::importer::Importer;
use self::proto::{ModelProto, ValueInfoProto, is_standard};
pub use self::rewrite::{edit_data, rewrite};
use super::loading::{LoadOptions, Loaded};
use super::outputs::{positions as outputs_named, suggestion};
use super::refusal::refusal;
use crate::error::Built;

/// The oldest supported opset. Earlier ones have other rules for broadcasting.
const OLDEST_OPSET: i64 = 7;

/// The network in `file`, which is at `path`.
pub fn read(mut file: ModelProto, path: &Path, options: &LoadOptions, shapes: inputs::Given<'_>) -> Built<Loaded> {
    let opset = match file.opset_import.iter().find(|set| is_standard(&set.domain)).map(|set| set.version) {
        Some(opset @ OLDEST_OPSET..) => opset,
        Some(opset) => return Err(format!("opset {opset} is too old; convert it with onnx.version_converter")),
        None => return Err("it names no opset of the standard operators; is the file whole?".into()),
    };
    if let Some(graph) = file.graph.as_mut().filter(|_| !file.functions.is_empty()) {
        functions::inline(graph, &file.functions)?;
    }
    if let Some(graph) = file.graph.as_mut().filter(|_| !options.outputs.is_empty()) {
        let computed = Vec::from_iter(graph.node.iter().flat_map(|node| &node.output).map(String::as_str));
        let output = |position: usize| ValueInfoProto { name: computed[position].into(), ..ValueInfoProto::default() };
        graph.output = outputs_named(&options.outputs, &computed)?.into_iter().map(output).collect();
    }
    let text_labels = file.graph.as_mut().map(classes::number_text_labels).unwrap_or_default();
    let graph = file.graph()?;
    let mut importer = Importer::new(path, opset);
    importer.notes.text_labels = text_labels;
    importer.feed(graph, shapes);
    importer.add_graph(graph);
    if importer.problems.is_empty() {
        return importer.finish(graph, options);
    }
    Err(refusal(&importer.problems) + &suggestion(importer.before_refusals(graph)))
}
