//! ONNX networks. Shapes are inferred and constants folded here, but no tensor that a fault can hit is ever changed.

mod attributes;
mod call;
mod graph;
mod item;
mod ops;
#[rustfmt::skip]
pub mod proto;
mod stored;

use std::collections::HashMap;
use std::path::Path;

pub use self::attributes::Attributes;
use self::call::{Binding, Call, FAILED_EARLIER};
use self::graph::Fed;
use self::item::Item;
use self::proto::{GraphProto, ModelProto, NodeProto, TensorProto, is_standard};
use self::stored::TensorReader;
use super::loading::{LoadOptions, Loaded, refusal};
use crate::error::Built;
use crate::limits;
use crate::model::Model;
use crate::model::builder::Builder;

/// Opsets before this one have other rules for broadcasting.
const OLDEST_OPSET: i64 = 7;

/// The network in `file`, which is at `path`.
pub fn read(file: &ModelProto, path: &Path, options: &LoadOptions) -> Built<Loaded> {
    let graph = file.graph()?;
    let opset = match file.opset_import.iter().find(|set| is_standard(&set.domain)).map(|set| set.version) {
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
        let label = [&node.name].into_iter().chain(node.output.first()).find(|name| !name.is_empty()).cloned();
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
    tensors: TensorReader<'a>,
    opset: i64,
    batch: usize,
    /// The initializers that no node has needed yet.
    unread: HashMap<&'a str, &'a TensorProto>,
    /// What each name stands for.
    items: HashMap<&'a str, Binding>,
    /// The elements of all that has been worked out at load.
    folded: usize,
}

impl<'a> Importer<'a> {
    fn new(graph: &'a GraphProto, path: &'a Path, opset: i64, builder: Builder, fed: &Fed<'a>) -> Self {
        let unread = graph.initializer.iter().map(|tensor| (tensor.name.as_str(), tensor));
        let items = HashMap::from([(fed.name, Binding::Given(builder.input().into()))]);
        Self {
            builder,
            tensors: TensorReader::new(path),
            opset,
            batch: fed.batch,
            unread: unread.collect(),
            items,
            folded: 0,
        }
    }

    fn add(&mut self, node: &'a NodeProto, label: &str) -> Built<()> {
        self.builder.scope(label);
        let results = self.lower(node);
        if results.is_err() {
            self.items.extend(node.output.iter().map(|name| (name.as_str(), Binding::Failed)));
        }
        for (name, item) in node.output.iter().zip(results?) {
            if let Binding::Given(Item::Value(value)) = item {
                self.builder.name_if_unnamed(value, name);
            }
            self.items.insert(name, item);
        }
        Ok(())
    }

    fn lower(&mut self, node: &'a NodeProto) -> Built<Vec<Binding>> {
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
            tensors: &mut self.tensors,
        };
        let results = operator.lower(&mut call);
        let results = results
            .map_err(|cause| if cause == FAILED_EARLIER { cause } else { format!("{}: {cause}", operator.name) })?;
        self.folded += results.iter().flat_map(Binding::items).map(Item::worked_out).sum::<usize>();
        if self.folded > limits::FOLDED_ELEMENTS {
            let limit = limits::FOLDED_ELEMENTS;
            return Err(format!("the constants that the graph works out are over the limit of {limit} elements"));
        }
        Ok(results)
    }

    fn input(&mut self, name: &'a str) -> Built<Binding> {
        if name.is_empty() {
            return Ok(Binding::Omitted);
        }
        if let Some(tensor) = self.unread.remove(name) {
            let item = self.tensors.read(tensor, name, &mut self.builder);
            self.items.insert(name, item.clone().map_or(Binding::Failed, Binding::Given));
            item.map_err(|cause| format!("tensor {name:?}: {cause}"))?;
        }
        let item = self.items.get(name).ok_or_else(|| format!("it reads {name:?}, which no supported output gives"))?;
        Ok(item.clone())
    }

    fn finish(self, graph: &GraphProto, options: &LoadOptions) -> Built<Loaded> {
        let value = |name: &str| match self.items.get(name) {
            Some(Binding::Given(Item::Value(value))) => Ok(*value),
            Some(_) => Err(format!("output {name:?} is no tensor that depends on the input; export without it")),
            None => Err(format!("output {name:?} is not one that a supported operator gives; export without it")),
        };
        let outputs: Vec<_> = graph.output.iter().map(|output| value(&output.name)).collect::<Built<_>>()?;
        let finish = if options.keep_softmax { Builder::finish } else { Builder::finish_at_scores };
        Ok(Loaded::new(Model::Network(finish(self.builder, &outputs)?), self.tensors.companions))
    }
}
