//! The layer that each tensor belongs to, under the name that the model's author knows.
//!
//! Exporters and quantisers rename tensors, as to `val_864` or `onnx::Conv_497_quantized`. The author's name usually
//! survives somewhere near: in the node that reads the tensor, in the layer's bias, or in the layer's output.

mod paths;

use std::collections::HashMap;

use super::network::{Network, Node, ValueId};
use super::op::Op;
use super::tensor::{Role, Tensor, TensorId};

/// The most nodes between a kernel and the addition of its bias.
const STEPS_TO_BIAS: usize = 12;

/// The layer of each stored tensor and each value of a network. It is `None` where the file does not tell.
pub struct LayerNames {
    tensors: Vec<Option<String>>,
    values: Vec<Option<String>>,
}

/// Where a layer's name was found. The earlier kinds are the more reliable.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// A node into which a batch norm was folded has the norm's path, but its kernel keeps the layer's name.
    OwnKernel,
    NodePath,
    /// Exporters store equal biases once, under the name of any one of their layers.
    Parameter,
    OutputPath,
    SharedKernel,
    NodeName,
}

impl LayerNames {
    pub fn of(network: &Network) -> Self {
        if network.decoder.is_some() {
            // A language model's names are its author's already, with one more part after the module's.
            let module = |name: &str| name.rsplit_once('.').map(|(module, _)| module.to_owned());
            let tensors = network.tensors.iter().map(|tensor| module(&tensor.name)).collect();
            return Self { tensors, values: network.values.iter().map(|value| module(&value.name)).collect() };
        }
        let leaders = leaders(network);
        let mut first_readers = vec![None; network.tensors.len()];
        let mut best: Vec<Option<(Source, String)>> = vec![None; network.nodes.len()];
        for (node, &leader) in network.nodes.iter().zip(&leaders) {
            let mut found = vec![(Source::OutputPath, paths::of_path(&network.value(node.output).name))];
            found.push((Source::NodePath, paths::of_path(&node.name)));
            for id in network.tensors_of(node) {
                let (tensor, first) = (network.tensor(id), *first_readers[id.0].get_or_insert(leader));
                if tensor.role == Role::Weight {
                    let source = if first == leader { Source::OwnKernel } else { Source::SharedKernel };
                    found.push((source, of_name(&tensor.name)));
                    found.push((Source::NodeName, Some(node.name.trim_end_matches("_quant").to_owned())));
                } else if first == leader {
                    found.push((Source::Parameter, paths::of_parameter(&tensor.name)));
                }
            }
            let found =
                found.into_iter().filter_map(|(source, name)| Some((source, name.filter(|it| !it.is_empty())?)));
            best[leader] = best[leader].take().into_iter().chain(found).min_by_key(|(source, _)| *source);
        }

        let model = model_scope(best.iter().flatten().filter(|(source, _)| *source == Source::OwnKernel));
        let of_leader =
            |leader: usize| best[leader].as_ref().map(|(_, name)| name.strip_prefix(model).unwrap_or(name).to_owned());
        let mut values = vec![None; network.values.len()];
        network.nodes.iter().zip(leaders).for_each(|(node, leader)| values[node.output.0] = of_leader(leader));
        // Under dynamic quantisation a kernel's scale has a node of its own, and only its name ties it to the kernel.
        let readers: HashMap<&str, Option<usize>> = (network.tensors.iter().zip(&first_readers))
            .filter_map(|(tensor, &reader)| Some((tensor.name.strip_suffix("_quantized")?, reader)))
            .collect();
        let of_tensor = |(tensor, reader): (&Tensor, &Option<usize>)| {
            let reader = tensor.name.strip_suffix("_scale").and_then(|kernel| readers.get(kernel)).unwrap_or(reader);
            paths::of_parameter(&tensor.name).or_else(|| of_leader((*reader)?))
        };
        Self { tensors: network.tensors.iter().zip(&first_readers).map(of_tensor).collect(), values }
    }

    pub fn of_tensor(&self, id: TensorId) -> Option<&str> {
        self.tensors[id.0].as_deref()
    }

    pub fn of_value(&self, id: ValueId) -> Option<&str> {
        self.values[id.0].as_deref()
    }
}

/// The layer that a tensor's name alone shows, if it shows one.
pub fn of_name(name: &str) -> Option<String> {
    paths::of_parameter(name).or_else(|| paths::of_path(name))
}

/// For each node, the position of the first node of its layer. A layer takes in the other nodes of the file's operator,
/// the addition of its bias, and the quantisation of its result.
fn leaders(network: &Network) -> Vec<usize> {
    let maker = |position: &usize| network.value(network.nodes[*position].first_input()).maker;
    let has_kernel = |position: &usize| matches!(network.nodes[*position].op, Op::Linear(_) | Op::Lookup(_));
    let mut leaders: Vec<usize> = (0..network.nodes.len()).collect();
    for (position, node) in network.nodes.iter().enumerate().filter(|(position, _)| !has_kernel(position)) {
        let chain: Vec<usize> = std::iter::successors(Some(position), maker).take(STEPS_TO_BIAS).collect();
        let adds_bias = network.tensors_of(node).any(|id| network.tensor(id).role == Role::Bias);
        match (chain.iter().position(has_kernel).filter(|_| adds_bias), chain.get(1)) {
            (Some(steps), _) => chain[..steps].iter().for_each(|&member| leaders[member] = chain[steps]),
            (None, Some(&before))
                if only_stores(node) || !node.name.is_empty() && node.name == network.nodes[before].name =>
            {
                leaders[position] = leaders[before];
            }
            _ => {}
        }
    }
    leaders
}

/// Whether `node` only rounds, quantises or dequantises the result of the node before it.
fn only_stores(node: &Node) -> bool {
    node.name.ends_with("uantizeLinear") || matches!(node.op, Op::Store(_))
}

/// The scopes that TensorFlow puts before the names of all the `layers`, such as `sequential/`.
fn model_scope<'a>(layers: impl Iterator<Item = &'a (Source, String)>) -> &'a str {
    let layers: Vec<&str> = layers.map(|(_, name)| name.as_str()).filter(|name| paths::is_tensorflow(name)).collect();
    let first = layers.first().copied().unwrap_or_default();
    let mut scopes = first.match_indices('/').map(|(at, _)| &first[..=at]);
    scopes.rfind(|scope| layers.iter().all(|layer| layer.starts_with(scope))).unwrap_or_default()
}
