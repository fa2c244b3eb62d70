//! Drops the nodes, values and tensors that lead to no output.

use std::mem::take;

use super::network::{Network, Operand, ValueId};
use super::tensor::TensorId;

impl Network {
    /// For each value, how many times it is used: as an output, or as an operand of a node that leads to an output.
    pub(super) fn live_readers(&self) -> Vec<usize> {
        let mut readers = vec![0; self.values.len()];
        self.outputs.iter().for_each(|output| readers[output.0] += 1);
        for node in self.nodes.iter().rev() {
            if readers[node.output.0] > 0 {
                node.inputs().for_each(|input| readers[input.0] += 1);
            }
        }
        readers
    }

    /// The part of the network that computes `outputs`. Ids change.
    pub fn ending_at(&self, outputs: &[ValueId]) -> Self {
        let mut part = Self { outputs: outputs.to_vec(), ..self.clone() };
        part.prune();
        part
    }

    /// Keeps the values and nodes that lead to an output, and their tensors in the order of first use. Ids change.
    pub(super) fn prune(&mut self) {
        let readers = self.live_readers();
        let mut value_ids = Vec::new();
        for (value, &readers) in take(&mut self.values).into_iter().zip(&readers) {
            value_ids.push(ValueId(self.values.len()));
            self.values.extend((readers > 0).then_some(value));
        }
        self.nodes.retain(|node| readers[node.output.0] > 0);

        let (mut used, mut tensor_ids) = (Vec::new(), vec![None; self.tensors.len()]);
        for tensor in self.nodes.iter().flat_map(|node| self.tensors_of(node)) {
            tensor_ids[tensor.0].get_or_insert_with(|| {
                used.push(tensor);
                TensorId(used.len() - 1)
            });
        }
        let renumber = |id: &mut TensorId| *id = tensor_ids[id.0].expect("what a used tensor reads is used");
        let mut unplaced: Vec<_> = take(&mut self.tensors).into_iter().map(Some).collect();
        self.tensors = used.iter().filter_map(|id| unplaced[id.0].take()).collect();
        let formulas = self.tensors.iter_mut().filter_map(|tensor| tensor.formula.as_mut());
        formulas.flat_map(|formula| formula.sources_mut()).for_each(renumber);

        for (position, node) in self.nodes.iter_mut().enumerate() {
            node.output = value_ids[node.output.0];
            self.values[node.output.0].maker = Some(position);
            for operand in &mut node.operands {
                match operand {
                    Operand::Value(value) => *value = value_ids[value.0],
                    Operand::Stored(view) => {
                        renumber(&mut view.tensor);
                        // Mark a view that is back in the stored order, as after two transposes that cancel, since
                        // engines are faster on that order.
                        let stored = self.tensors[view.tensor.0].words.len();
                        view.order.take_if(|order| order.is_stored_order(stored));
                    }
                }
            }
        }
        self.outputs.iter_mut().for_each(|output| *output = value_ids[output.0]);
    }
}
