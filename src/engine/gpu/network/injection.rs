//! Where single faults enter a plan, and the record that tells the device of each.

use super::arrays::{norm_entry, table};
use crate::fault::{Fault, Place};
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::Op;
use crate::model::tensor::{Tensor, TensorId, View};

/// The place of some faults, when each changes just one channel of one value.
pub struct Injection {
    pub entry: Entry,
    /// How many equal runs of elements that value is cut into.
    pub channels: usize,
    /// For a reordered view, each stored element's position in it, or [`Op::FILL`].
    positions: Option<Vec<u32>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// A node's stored operand.
    Operand {
        node: usize,
        operand: usize,
    },
    Value(ValueId),
}

/// One fault, as the kernels want it.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// An element of `hits`: the channel, and three words that `inject.wgsl` and `store.wgsl` explain.
    pub words: [u32; 4],
    /// What takes the place of the channel's entry in a batch norm or in a stored operand.
    pub payload: [f32; 4],
}

impl Injection {
    /// `None` where a fault can change several channels at once, as in a tensor that two layers share.
    pub fn find(network: &Network, place: Place) -> Option<Self> {
        match place {
            Place::Stored(tensor) => Self::of_tensor(network, tensor),
            Place::Value(value) => {
                let channels = match network.value(value).shape[..] {
                    [1, channels, ..] | [channels, ..] => channels,
                    [] => 1,
                };
                Some(Self { entry: Entry::Value(value), channels, positions: None })
            }
        }
    }

    fn of_tensor(network: &Network, tensor: TensorId) -> Option<Self> {
        let mut readers = network.nodes.iter().enumerate().flat_map(|(node, Node { operands, .. })| {
            operands.iter().enumerate().filter_map(move |(operand, source)| match source {
                Operand::Stored(view) if view.tensor == tensor => Some((node, operand, view)),
                _ => None,
            })
        });
        let ((node, operand, view), None) = (readers.next()?, readers.next()) else { return None };
        let reader = &network.nodes[node];
        let channels = match &reader.op {
            Op::Linear(linear) => linear.outputs,
            Op::Norm(_) if network.value(reader.output).shape[0] == 1 => view.elements(),
            Op::Binary(_) if keeps_channels(&table(network, reader, operand), view.elements(), view.elements()) => {
                view.elements()
            }
            _ => return None,
        };
        let positions = match &view.order {
            Some(order) => Some(invert(order, network.tensor(tensor).words.len())?),
            None => None,
        };
        Some(Self { entry: Entry::Operand { node, operand }, channels, positions })
    }

    /// The hits of numbered `faults`, and the number of each. Faults in one channel come together, so that they share
    /// the loading of an update's weights. Those in an element that nothing reads are left out.
    pub fn hits_by_channel<'a>(
        &self,
        network: &Network,
        faults: impl Iterator<Item = (usize, &'a Fault)>,
    ) -> (Vec<usize>, Vec<Hit>) {
        let mut hits: Vec<_> =
            faults.filter_map(|(number, &fault)| Some((number, self.hit(network, fault)?))).collect();
        hits.sort_unstable_by_key(|(_, hit)| hit.words[0]);
        hits.into_iter().unzip()
    }

    fn hit(&self, network: &Network, fault: Fault) -> Option<Hit> {
        let (node, operand) = match self.entry {
            Entry::Operand { node, operand } => (&network.nodes[node], operand),
            Entry::Value(value) => {
                let (mask, run) = (fault.mask(), network.value(value).elements() / self.channels);
                let words = [fault.index / run as u32, fault.index, !mask.and | mask.or, mask.or ^ mask.xor];
                return Some(Hit { words, payload: [0.0; 4] });
            }
        };
        let position = self.positions.as_ref().map_or(fault.index, |positions| positions[fault.index as usize]);
        let (Operand::Stored(view), true) = (&node.operands[operand], position != Op::FILL) else { return None };
        let (golden, faulty) = golden_and_faulty(network.tensor(view.tensor), fault);
        let (change, in_channel) = ((faulty - golden).to_bits(), [position, 0, 0, 0]);
        let (words, payload) = match &node.op {
            Op::Linear(linear) if operand == 1 => {
                let (depth, taps) = (linear.depth() as u32, linear.window.taps() as u32);
                let (output, row) = (position / depth, position % depth);
                let group = output / (linear.outputs / linear.groups) as u32;
                ([output, (group * depth + row) / taps, row % taps, change], [0.0; 4])
            }
            Op::Linear(_) => ([position, u32::MAX, 0, change], [0.0; 4]),
            Op::Norm(norm) => {
                let mut parameters = [0.0; 4];
                for (parameter, view) in parameters.iter_mut().zip(node.views()) {
                    *parameter = element(network, view, position as usize);
                }
                parameters[operand - 1] = faulty;
                (in_channel, norm_entry(norm, parameters))
            }
            _ => (in_channel, [faulty; 4]),
        };
        Some(Hit { words, payload })
    }
}

/// Whether `fault` leaves the value that the network computes with exactly as it was.
pub fn changes_nothing(network: &Network, place: Place, fault: Fault) -> bool {
    let Place::Stored(tensor) = place else { return false };
    let (golden, faulty) = golden_and_faulty(network.tensor(tensor), fault);
    golden.to_bits() == faulty.to_bits()
}

fn golden_and_faulty(tensor: &Tensor, fault: Fault) -> (f32, f32) {
    let index = fault.index as usize;
    (tensor.value(index), tensor.codec.decode(index, fault.mask().apply(tensor.words[index])))
}

fn element(network: &Network, view: &View, position: usize) -> f32 {
    network.tensor(view.tensor).value(view.order.as_ref().map_or(position, |order| order[position] as usize))
}

/// Each stored element's position in a view, or [`Op::FILL`]. `None` if the view holds one twice.
pub fn invert(order: &[u32], stored: usize) -> Option<Vec<u32>> {
    let mut positions = vec![Op::FILL; stored];
    for (position, &index) in (0..).zip(order) {
        if std::mem::replace(&mut positions[index as usize], position) != Op::FILL {
            return None;
        }
    }
    Some(positions)
}

/// Whether each of the output's `channels` reads only the same channel of an operand of `elements`, by `table`.
pub fn keeps_channels(table: &[u32], elements: usize, channels: usize) -> bool {
    let stays = |(channel, sources): (usize, &[u32])| {
        sources.iter().all(|&source| source == Op::FILL || source as usize / (elements / channels) == channel)
    };
    table.len().is_multiple_of(channels) && table.chunks(table.len() / channels).enumerate().all(stays)
}
