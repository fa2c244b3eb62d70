//! Finds the parts of a language model's network that its shortcuts and its counts depend on.

use super::decoder::InputPart;
use super::network::{Network, Node, ValueId};
use super::op::Op;
use super::tensor::TensorId;

impl Network {
    /// The part of a language model's input that `node` takes out, if it takes one.
    pub fn input_part(&self, node: &Node) -> Option<InputPart> {
        let (Some(decoder), Op::Gather { sources, .. }) = (&self.decoder, &node.op) else { return None };
        let starts_there = |part: &InputPart| decoder.range(*part).start == sources[0] as usize;
        InputPart::ALL.into_iter().find(starts_there).filter(|_| node.first_input() == self.input)
    }

    /// A language model's value that is 1 at the positions of the text, and 0 in the padding.
    pub(super) fn reached(&self) -> Option<ValueId> {
        self.nodes.iter().find(|node| self.input_part(node) == Some(InputPart::Reached)).map(|node| node.output)
    }

    /// The position among the nodes of a language model's head, the layer that gives the scores.
    pub fn head(&self) -> Option<usize> {
        self.decoder.as_ref().and_then(|_| self.value(self.outputs[0]).maker)
    }

    /// The table of token embeddings, if a language model's head uses it as its kernel too.
    pub fn tied_embedding(&self) -> Option<TensorId> {
        let kernel = self.nodes[self.head()?].views().next()?.tensor;
        let looks_up = |node: &Node| matches!(node.op, Op::Lookup(_)) && node.views().any(|it| it.tensor == kernel);
        self.nodes.iter().any(looks_up).then_some(kernel)
    }

    /// The position in the text at which the element `index` of a language model's `value` lies. It is `None` for any
    /// other model.
    pub fn position_in_text(&self, value: ValueId, index: u32) -> Option<usize> {
        let layout = self.decoder.as_ref().and(self.value(value).in_file.as_ref())?;
        Some(index as usize / layout.transposition.features)
    }
}
