//! Models as plain data, with every shape known.

mod array_mapping;
mod array_words;
pub mod buffers;
pub mod builder;
pub mod decoder;
mod decoder_graph;
mod ending;
mod fixed_pair;
mod footprint;
pub mod forest;
mod formula;
mod functions;
pub mod guard;
pub mod head;
pub mod input;
pub mod layer_names;
pub mod layout;
pub mod network;
pub mod op;
pub mod order;
mod prune;
pub mod readout;
mod rule_number;
pub mod shape;
mod storage;
pub mod systolic;
mod tail;
mod task;
pub mod tensor;
mod transposed_layout;
pub mod transposition;
mod unread_tokens;

pub use array_words::WIDEST_INTEGER;
use forest::Forest;
use network::Network;
pub use rule_number::RuleNumber;
pub use task::{Judge, Task};
use tensor::Tensor;

pub(crate) use crate::error::Built;

/// Anything that faults can be injected into.
#[derive(Clone, Debug, PartialEq)]
pub enum Model {
    Network(Network),
    Forest(Forest),
}

impl Model {
    /// The outputs as the model's file defines them, which can differ from the `outputs` that the engines compute.
    pub fn shown_outputs(&self, outputs: &[f32]) -> Vec<f32> {
        if let Self::Network(network) = self { network.shown_outputs(outputs) } else { outputs.to_vec() }
    }

    /// The number of values in all outputs together.
    pub fn output_elements(&self) -> usize {
        match self {
            Self::Network(network) => network.output_elements(),
            Self::Forest(forest) => forest.outputs(),
        }
    }

    /// The model's stored tensors, which a [`tensor::TensorId`] indexes.
    pub fn tensors(&self) -> &[Tensor] {
        match self {
            Self::Network(network) => &network.tensors,
            Self::Forest(forest) => &forest.tensors,
        }
    }
}

#[cfg(test)]
mod tests;
