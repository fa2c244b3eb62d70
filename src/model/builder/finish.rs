//! What can be decided only once the whole graph is known.

use super::Builder;
use crate::error::Built;
use crate::model::layout;
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::{Binary, Op, Unary};
use crate::model::tensor::{Role, TensorId, View};

impl Builder {
    /// Ends the network at `outputs`, and drops all that does not lead to them.
    pub fn finish(mut self, outputs: &[ValueId]) -> Built<Network> {
        self.network.outputs = outputs.to_vec();
        let mut readers = vec![0; self.network.values.len()];
        outputs.iter().for_each(|output| readers[output.0] += 1);
        for node in self.network.nodes.iter().rev() {
            if readers[node.output.0] > 0 {
                node.inputs().for_each(|input| readers[input.0] += 1);
            }
        }
        if self.network.nodes.iter().all(|node| readers[node.output.0] == 0) {
            return Err("the network computes nothing from its input".into());
        }
        let nodes = self.network.nodes.iter().filter(|node| readers[node.output.0] > 0);
        let biases: Vec<_> = nodes.filter_map(|node| self.added_bias(node, &readers)).collect();
        for (layer_output, bias, sum) in biases {
            self.claim(&bias, Role::Bias);
            self.extend_layer(layer_output, sum);
        }
        Ok(pruned(self.network, &readers))
    }

    /// Like [`Self::finish`], but a lone output that is one softmax gives way to that softmax's scores.
    pub fn finish_at_scores(mut self, outputs: &[ValueId]) -> Built<Network> {
        let &[mut value] = outputs else { return self.finish(outputs) };
        loop {
            if let Some(&scores) = self.softmaxes.get(&value) {
                self.network.ends_in_softmax = true;
                return self.finish(&[scores]);
            }
            match self.network.producer(value) {
                Some(node @ Node { op: Op::Reshape | Op::Unary(Unary::Log), .. }) => value = first_input(node),
                _ => return self.finish(outputs),
            }
        }
    }

    /// Finds out whether `add` gives a layer the bias that it lacks. If so, it returns the layer's output so far, the
    /// bias and the sum.
    fn added_bias(&self, add: &Node, readers: &[usize]) -> Option<(ValueId, View, ValueId)> {
        let bias = add.views().next().filter(|_| add.op == Op::Binary(Binary::Add))?;
        let mut value = first_input(add);
        let elements = self.network.value(add.output).elements();
        let mut layer_output = None;
        while readers[value.0] == 1 && self.network.value(value).elements() == elements {
            layer_output = layer_output.or(self.network.value(value).layer_output.then_some(value));
            let node = self.network.producer(value)?;
            match &node.op {
                Op::Linear(linear) if node.operands.len() == 2 && linear.outputs == bias.elements() => {
                    return Some((layer_output?, bias.clone(), add.output));
                }
                Op::Reshape => {}
                Op::Gather { sources, .. } if layout::is_selection(sources, elements) => {}
                _ => return None,
            }
            value = first_input(node);
        }
        None
    }
}

fn first_input(node: &Node) -> ValueId {
    node.inputs().next().expect("every node has a computed operand")
}

/// Keeps the values that have `readers` and their nodes, and the tensors that those read, in the order of first use.
fn pruned(mut network: Network, readers: &[usize]) -> Network {
    let mut value_ids = Vec::new();
    for (value, &readers) in std::mem::take(&mut network.values).into_iter().zip(readers) {
        value_ids.push(ValueId(network.values.len()));
        network.values.extend((readers > 0).then_some(value));
    }
    let mut unplaced: Vec<_> = std::mem::take(&mut network.tensors).into_iter().map(Some).collect();
    let mut tensor_ids = vec![TensorId(0); unplaced.len()];
    network.nodes.retain(|node| readers[node.output.0] > 0);
    for (position, node) in network.nodes.iter_mut().enumerate() {
        node.output = value_ids[node.output.0];
        network.values[node.output.0].maker = Some(position);
        for operand in &mut node.operands {
            match operand {
                Operand::Value(value) => *value = value_ids[value.0],
                Operand::Stored(view) => {
                    if let Some(tensor) = unplaced[view.tensor.0].take() {
                        tensor_ids[view.tensor.0] = TensorId(network.tensors.len());
                        network.tensors.push(tensor);
                    }
                    view.tensor = tensor_ids[view.tensor.0];
                    // Two transposes may have cancelled, and engines are faster on the stored order.
                    let stored = network.tensors[view.tensor.0].words.len() as u32;
                    view.order.take_if(|order| order.iter().copied().eq(0..stored));
                }
            }
        }
    }
    network.outputs.iter_mut().for_each(|output| *output = value_ids[output.0]);
    network
}
