//! Finishes a network: sets its outputs, settles its tensors' roles and drops unused nodes.

use super::Builder;
use crate::error::Built;
use crate::model::network::{Ending, Network, Node, ValueId};
use crate::model::op::{Op, Unary};

impl Builder {
    /// Ends the network at `outputs`, and drops all that does not lead to them.
    pub fn finish(mut self, outputs: &[ValueId]) -> Built<Network> {
        self.network.outputs = outputs.to_vec();
        let readers = self.network.live_readers();
        if self.network.nodes.iter().all(|node| readers[node.output.0] == 0) {
            return Err("the network computes nothing from its input".into());
        }
        self.settle_roles(&readers);
        let mut unread = self.network.stored_numbers();
        self.network.prune();
        self.network.tensors.iter().for_each(|tensor| _ = unread.remove(&tensor.name));
        self.network.folded_bits = unread.values().sum();
        self.network.claim_other_tensors();
        Ok(self.network)
    }

    /// Like [`Self::finish`], but a single output that is one softmax is replaced by that softmax's input scores.
    pub fn finish_at_scores(mut self, outputs: &[ValueId]) -> Built<Network> {
        let &[mut value] = outputs else { return self.finish(outputs) };
        loop {
            value = self.network.before_storage(value);
            if let Some(&scores) = self.softmaxes.get(&value) {
                self.network.ending = Ending::Softmax;
                return self.finish(&[scores]);
            }
            match self.network.producer(value) {
                Some(node @ Node { op: Op::Unary(Unary::Log), .. }) => value = node.first_input(),
                _ => return self.finish(outputs),
            }
        }
    }
}
