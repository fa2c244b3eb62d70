//! One pass of a batch of inputs through one copy of a network.

use std::borrow::Cow;
use std::ops::Range;

use super::array;
use crate::dataset::Dataset;
use crate::fault::{Corruption, Place};
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::tensor::View;

/// What every pass through a network starts from.
pub struct Prepared {
    /// For each node, its stored operands, decoded and arranged. An operand that is not kept is decoded for each use.
    views: Vec<Vec<Option<Vec<f32>>>>,
    /// For each value, the last node that reads it.
    last_readers: Vec<usize>,
}

/// The values and alarms that a forward pass leaves.
pub struct Trace {
    /// The elements of each value, one input after another. A value is empty unless it is an output or was asked for.
    values: Vec<Vec<f32>>,
    batch: usize,
    /// For each input, whether a range check raised its alarm. Empty if the network has none.
    pub alarms: Vec<bool>,
}

impl Trace {
    /// `value` for the input at `position` in the batch.
    pub fn of(&self, value: ValueId, position: usize) -> &[f32] {
        let width = self.values[value.0].len() / self.batch;
        &self.values[value.0][position * width..][..width]
    }
}

impl Prepared {
    /// Keeps as many stored operands decoded as fit in `room` bytes.
    pub fn new(network: &Network, room: usize) -> Self {
        let decoded = |(node, is_kept): (&Node, bool)| {
            node.views().map(|view| is_kept.then(|| view.values(network.tensor(view.tensor)))).collect()
        };
        let views = network.nodes.iter().zip(network.worth_keeping_decoded(room, |_| true)).map(decoded).collect();
        Self { views, last_readers: network.last_readers() }
    }

    /// Runs `inputs` through the copy that has `corruption`, and keeps the values in `keep` besides the outputs. The
    /// inputs must all meet the same masks in the stored tensors.
    pub fn forward(
        &self,
        network: &Network,
        dataset: &Dataset,
        inputs: Range<usize>,
        corruption: &Corruption,
        keep: &[ValueId],
    ) -> Trace {
        let corrupted = |value: ValueId, mut data: Vec<f32>| {
            for (input, data) in inputs.clone().zip(data.chunks_mut(network.value(value).elements())) {
                let (masks, codec) = (corruption.masks(Place::Value(value), input), network.codec(value));
                for (index, mask) in
                    masks.into_iter().map(|(index, mask)| (network.value(value).position(index) as usize, mask))
                {
                    data[index] = codec.decode(index, mask.apply(codec.encode(index, data[index])));
                }
            }
            data
        };
        let mut last_readers = self.last_readers.clone();
        keep.iter().for_each(|kept| last_readers[kept.0] = usize::MAX);
        let mut values = vec![Vec::new(); network.values.len()];
        let fed = dataset.values[inputs.start * dataset.width..inputs.end * dataset.width].to_vec();
        values[network.input.0] = corrupted(network.input, fed);
        let mut alarms = Vec::new();
        for (position, node) in network.nodes.iter().enumerate() {
            let mut golden_views = self.views[position].iter();
            let operands = node.operands.iter().map(|operand| match operand {
                Operand::Value(value) => Cow::Borrowed(&values[value.0][..]),
                Operand::Stored(view) => {
                    let golden = golden_views.next().expect("every view has an entry").as_deref();
                    patched(network, view, golden, corruption, inputs.start)
                }
            });
            let operands: Vec<Cow<'_, [f32]>> = operands.collect();
            let data: Vec<&[f32]> = operands.iter().map(|operand| &**operand).collect();
            if let Some(guard) = node.op.range_check() {
                alarms.resize(inputs.len(), false);
                let each = alarms.iter_mut().zip(data[0].chunks(network.value(node.output).elements()));
                each.for_each(|(alarm, values)| *alarm |= values.iter().any(|&value| guard.offends(value)));
            }
            let mut output = network.reference_output(node, &data, inputs.len());
            array::corrupt(network, node, corruption, data[0], &mut output);
            values[node.output.0] = corrupted(node.output, output);
            for input in node.inputs().filter(|input| last_readers[input.0] == position) {
                values[input.0] = Vec::new();
            }
        }
        Trace { values, batch: inputs.len(), alarms }
    }
}

/// The values of `view` as `input` meets them.
fn patched<'a>(
    network: &Network,
    view: &View,
    golden: Option<&'a [f32]>,
    corruption: &Corruption,
    input: usize,
) -> Cow<'a, [f32]> {
    let changes = corruption.changes(network, view.tensor, input);
    if changes.is_empty() {
        return golden.map_or_else(|| view.values(network.tensor(view.tensor)).into(), Cow::Borrowed);
    }
    let mut values = match golden {
        Some(golden) if view.order.is_none() => golden.to_vec(),
        _ => network.tensor(view.tensor).values(),
    };
    changes.into_iter().for_each(|(index, value)| values[index as usize] = value);
    Cow::Owned(view.arrange(values))
}
