//! ONNX networks. Shapes are inferred and constants folded here, but no tensor that a fault can hit is ever changed.

mod attributes;
mod call;
mod graph;
mod item;
mod ops;
mod stored;
mod wire;

use std::collections::HashMap;
use std::path::Path;

use rten_onnx::onnx::{GraphProto, ModelProto, NodeProto, TensorProto};

pub use self::attributes::Attributes;
use self::call::{Call, FAILED_EARLIER, Input};
use self::graph::Fed;
use self::item::Item;
use self::stored::Store;
use super::{LoadOptions, Loaded, refusal};
use crate::limits;
use crate::model::builder::Builder;
use crate::model::{Built, Model};

/// Before this, broadcasting had other rules.
const OLDEST_OPSET: i64 = 7;

/// A parsed file, whatever kind of model it holds.
pub struct File {
    pub graph: GraphProto,
    /// The version of the standard operators.
    opset: Option<i64>,
}

/// Whether `bytes` start with the field `ir_version`, which writers put first, and a version that could be real.
pub fn recognises(bytes: &[u8]) -> bool {
    matches!(bytes, [0x08, 1..=0x7f, ..])
}

pub fn parse(bytes: &[u8]) -> Built<File> {
    let damaged = |cause: &str| format!("the ONNX file is cut short or damaged ({cause}); copy or export it again");
    let bytes = wire::checked(bytes).map_err(|cause| damaged(&cause))?;
    let model = ModelProto::parse_buf(&bytes).map_err(|error| damaged(&error.to_string()))?;
    let opset = model.opset_import.iter().find(|set| is_standard(set.domain.as_deref())).and_then(|set| set.version);
    Ok(File { graph: model.graph.ok_or_else(|| damaged("it has no graph"))?, opset })
}

fn is_standard(domain: Option<&str>) -> bool {
    matches!(domain, None | Some("" | "ai.onnx"))
}

/// The network in `file`, which is at `path`.
pub fn read(file: &File, path: &Path, options: &LoadOptions) -> Built<Loaded> {
    let graph = &file.graph;
    let opset = match file.opset {
        Some(opset @ OLDEST_OPSET..) => opset,
        Some(opset) => return Err(format!("opset {opset} is too old; convert it with onnx.version_converter")),
        None => return Err("it names no opset of the standard operators; is the file whole?".into()),
    };
    let live = graph::live_nodes(graph);
    let mut problems = Vec::new();
    let fed = graph::fed(graph, &live).and_then(|fed| Ok((Builder::new(fed.name, &fed.shape)?, fed)));
    let fed = fed.map_err(|cause| problems.push(("the graph".to_owned(), cause)));
    let mut importer = fed.ok().map(|(builder, fed)| Importer::new(graph, path, opset, builder, &fed));
    for position in live {
        let node = &graph.node[position];
        let label =
            [&node.name, &node.output.first().cloned()].into_iter().flatten().find(|name| !name.is_empty()).cloned();
        let label = label.unwrap_or_else(|| position.to_string());
        let result = match &mut importer {
            Some(importer) => importer.add(node, &label),
            None => ops::find(node).map(drop),
        };
        problems.extend(
            result.err().filter(|cause| cause != FAILED_EARLIER).map(|cause| (format!("node {label:?}"), cause)),
        );
    }
    match importer {
        Some(importer) if problems.is_empty() => importer.finish(graph, options),
        _ => Err(refusal(&problems)),
    }
}

struct Importer<'a> {
    builder: Builder,
    store: Store<'a>,
    opset: i64,
    batch: usize,
    /// The initializers that no node has needed yet.
    unread: HashMap<&'a str, &'a TensorProto>,
    /// What each name stands for.
    items: HashMap<&'a str, Input>,
    /// The elements of all that has been worked out at load.
    folded: usize,
}

impl<'a> Importer<'a> {
    fn new(graph: &'a GraphProto, path: &'a Path, opset: i64, builder: Builder, fed: &Fed<'a>) -> Self {
        let unread = graph.initializer.iter().map(|tensor| (tensor.name.as_deref().unwrap_or_default(), tensor));
        let items = HashMap::from([(fed.name, Input::Given(builder.input().into()))]);
        Self { builder, store: Store::new(path), opset, batch: fed.batch, unread: unread.collect(), items, folded: 0 }
    }

    fn add(&mut self, node: &'a NodeProto, label: &str) -> Built<()> {
        self.builder.scope(label);
        let results = self.lower(node);
        if results.is_err() {
            self.items.extend(node.output.iter().map(|name| (name.as_str(), Input::Failed)));
        }
        for (name, item) in node.output.iter().zip(results?) {
            match item {
                Input::Given(Item::Value(value)) if self.builder.network().value(value).name.is_empty() => {
                    self.builder.name(value, name)
                }
                _ => {}
            }
            self.items.insert(name, item);
        }
        Ok(())
    }

    fn lower(&mut self, node: &'a NodeProto) -> Built<Vec<Input>> {
        let operator = ops::find(node)?;
        if self.folded > limits::FOLDED_ELEMENTS {
            return Err(FAILED_EARLIER.into());
        }
        let mut call = Call {
            inputs: node.input.iter().map(|name| self.input(name)).collect::<Built<_>>()?,
            attributes: Attributes(&node.attribute),
            outputs: &node.output,
            opset: self.opset,
            batch: self.batch,
            builder: &mut self.builder,
            store: &mut self.store,
        };
        let results = operator.lower(&mut call);
        let results = results
            .map_err(|cause| if cause == FAILED_EARLIER { cause } else { format!("{}: {cause}", operator.name) })?;
        self.folded += results.iter().flat_map(Input::items).map(Item::worked_out).sum::<usize>();
        if self.folded > limits::FOLDED_ELEMENTS {
            let limit = limits::FOLDED_ELEMENTS;
            return Err(format!("the constants that the graph works out are over the limit of {limit} elements"));
        }
        Ok(results)
    }

    fn input(&mut self, name: &'a str) -> Built<Input> {
        if name.is_empty() {
            return Ok(Input::Omitted);
        }
        if let Some(tensor) = self.unread.remove(name) {
            let item = self.store.read(tensor, name, &mut self.builder);
            self.items.insert(name, item.clone().map_or(Input::Failed, Input::Given));
            item.map_err(|cause| format!("tensor {name:?}: {cause}"))?;
        }
        let item = self.items.get(name).ok_or_else(|| format!("it reads {name:?}, which no supported output gives"))?;
        Ok(item.clone())
    }

    fn finish(self, graph: &GraphProto, options: &LoadOptions) -> Built<Loaded> {
        let value = |name: &str| match self.items.get(name) {
            Some(Input::Given(Item::Value(value))) => Ok(*value),
            Some(_) => Err(format!("output {name:?} is no tensor that depends on the input; export without it")),
            None => Err(format!("output {name:?} is not one that a supported operator gives; export without it")),
        };
        let outputs: Vec<_> = graph.output.iter().map(graph::name).map(value).collect::<Built<_>>()?;
        let finish = if options.keep_softmax { Builder::finish } else { Builder::finish_at_scores };
        Ok(Loaded { model: Model::Network(finish(self.builder, &outputs)?), companions: self.store.companions })
    }
}
