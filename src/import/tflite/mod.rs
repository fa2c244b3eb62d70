//! TFLite (LiteRT) files. Integer operators are lowered to exactly the arithmetic of TFLite Micro's reference kernels.

mod arranging;
mod ending;
mod flat;
mod graph;
mod item;
mod lowering;
mod names;
mod operands;
mod ops;
mod stored;
mod tensor;
mod walk;

use std::cell::Cell;

use bytes::Bytes;

use self::graph::Graph;
use self::lowering::Lowering;
use super::loading::{LoadOptions, Loaded};
use crate::error::Built;
use crate::model::Model;

pub fn recognises(bytes: &[u8]) -> bool {
    bytes.get(4..8) == Some(b"TFL3")
}

pub fn read(bytes: &Bytes, options: &LoadOptions) -> Built<Loaded> {
    // A list's item takes at least a byte of the file. Converters share only short lists between tables.
    let allowance = Cell::new(4 * bytes.len());
    let graph = Graph::parse(bytes, &allowance)?;
    let mut network = Lowering::new(&graph, bytes.len())?.network(options)?;
    let meanings = graph.tensors.iter().filter_map(|tensor| Some((tensor.name.clone(), tensor.real_codec()?.into())));
    network.meanings.extend(meanings);
    Ok(Loaded::new(Model::Network(network), Vec::new()))
}

#[cfg(test)]
pub fn operator_names() -> impl Iterator<Item = &'static str> {
    ops::all().map(|operator| operator.name)
}
