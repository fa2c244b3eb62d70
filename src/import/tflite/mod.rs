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
use std::io::Cursor;

use bytes::Bytes;

use self::graph::Graph;
use self::lowering::Lowering;
use self::tensor::Kind;
use super::changes::TensorChange;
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

/// The file in `bytes` with the faulty words of `changes`.
pub fn rewrite(bytes: &Bytes, changes: &[TensorChange<'_>]) -> Built<Vec<u8>> {
    let allowance = Cell::new(4 * bytes.len());
    let (graph, mut faulty) = (Graph::parse(bytes, &allowance)?, bytes.to_vec());
    let offset = |address: usize| address.saturating_sub(bytes.as_ptr().addr()) as u64;
    for change in changes {
        let called = |suffix: &str| {
            let name = change.tensor.name.strip_suffix(suffix)?;
            graph.tensors.iter().find(|tensor| tensor.name == name && !tensor.data.is_empty())
        };
        let (start, stride) = match (called(""), called(".high"), called(".scale")) {
            (Some(tensor), ..) if tensor.kind == Kind::Int64 => (offset(tensor.data.as_ptr().addr()), 64),
            (Some(tensor), ..) => (offset(tensor.data.as_ptr().addr()), change.tensor.codec.format.bits()),
            (_, Some(tensor), _) => (offset(tensor.data.as_ptr().addr()) + 4, 64),
            (.., Some(tensor)) => (offset(tensor.scales_address), 32),
            _ => return Err(change.not_stored()),
        };
        change.put(&mut Cursor::new(&mut faulty[..]), start, stride)?;
    }
    Ok(faulty)
}

#[cfg(test)]
pub fn operator_names() -> impl Iterator<Item = &'static str> {
    ops::all().map(|operator| operator.name)
}
