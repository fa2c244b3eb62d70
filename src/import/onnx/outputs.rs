//! Ends the network at the graph's outputs.

use super::importer::Importer;
use super::item::{Binding, Item};
use super::proto::{DataType, GraphProto, NodeProto};
use crate::error::Built;
use crate::import::loading::{LoadOptions, Loaded};
use crate::model::Model;
use crate::model::builder::Builder;
use crate::model::network::{Ending, Operand};

impl<'a> Importer<'a> {
    pub fn finish(mut self, graph: &'a GraphProto, options: &LoadOptions) -> Built<Loaded> {
        let (mut outputs, mut constants, mut integers, mut classes) = (Vec::new(), Vec::new(), Vec::new(), false);
        for name in graph.output.iter().map(|output| output.name.as_str()) {
            let Ok(Binding::Given(item)) = self.input(name) else {
                return Err(format!("output {name:?} is no tensor that a supported operator gives; export without it"));
            };
            let no_node = NodeProto::default();
            let mut call = self.call(&no_node, Vec::new());
            match item {
                // The rule compares what the integers stand for.
                Item::Value(value) if let Some(&levels) = call.notes.integers.get(&value) => {
                    integers.push((outputs.len(), levels.step, levels.zero_point));
                    outputs.push(call.real(levels)?);
                }
                Item::Value(value) => {
                    classes |= outputs.is_empty() && call.kind(&item) == DataType::Int64;
                    outputs.push(value);
                }
                _ => {
                    let rank = call.shape(&item).len().max(1);
                    let share = call.operand(&item, rank).map_err(|cause| format!("output {name:?}: {cause}"))?;
                    if let Operand::Stored(view) = share {
                        let values = view.arrange(call.builder.network().tensor(view.tensor).values());
                        constants.push((outputs.len(), values));
                    }
                }
            }
        }
        let finish = if options.keep_softmax { Builder::finish } else { Builder::finish_at_scores };
        let mut network = finish(self.builder, &outputs)?;
        network.constant_outputs = constants;
        network.integer_outputs = if options.keep_softmax { integers } else { Vec::new() };
        if classes {
            network.ending = Ending::ClassNumbers;
        }
        Ok(Loaded {
            rule_number: self.notes.rule_number,
            ..Loaded::new(Model::Network(network), self.tensors.companions)
        })
    }
}
