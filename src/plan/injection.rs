//! Where single faults enter a plan, and what each changes there.

use super::array::array_position;
use super::channels::keeps_channels;
use crate::fault::{ArrayPlace, Fault, Mask, Place};
use crate::model::layout::broadcast_table;
use crate::model::network::{Network, Operand, ValueId};
use crate::model::op::{Binary, ChannelScaling, Norm, Op};
use crate::model::order::Positions;
use crate::model::systolic::Register;
use crate::model::tensor::{Tensor, TensorId, View, int32_remainder};
use crate::number::Format;

/// Where the faults of one tensor enter the network, if each changes just one channel of one value.
pub struct Injection {
    pub entry: Entry,
    /// How many channels the changed value has, each an equal run of consecutive elements.
    pub channels: usize,
    /// Where each element of a stored tensor lies in the operand.
    positions: Positions,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    /// A node's stored operand.
    Operand {
        node: usize,
        operand: usize,
    },
    Value(ValueId),
    /// Transient faults in the systolic array, while it runs the layer with this position and this `output`.
    Array {
        place: ArrayPlace,
        layer: usize,
        output: ValueId,
    },
}

/// One fault as a plan applies it: the channel that it changes, and how.
#[derive(Clone, Copy, Debug)]
pub struct Hit {
    /// The only channel that the fault changes at first.
    pub channel: u32,
    pub damage: Damage,
}

#[derive(Clone, Copy, Debug)]
pub enum Damage {
    /// The weight at one kernel position (`tap`) of one `input` channel has changed by `by`.
    Weight {
        input: u32,
        tap: u32,
        by: f32,
    },
    Bias {
        by: f32,
    },
    /// The channel's faulty [`norm_entry`], or the faulty element of a stored operand repeated four times. For an int32
    /// bias it is the faulty bias, and then the change in the rounding remainder that the golden sums hold. For a
    /// requantising step it holds the bits of [`ChannelScaling::to_words`].
    Entry([f32; 4]),
    /// A mask on the stored word of one element of a value, or on a register at an [`array_position`].
    Word {
        element: u32,
        mask: Mask,
    },
}

impl Injection {
    /// The injection for faults in the tensor at `place`. It is `None` where a fault can change several channels at
    /// once, as in a tensor that two layers share.
    pub fn find(network: &Network, place: Place) -> Option<Self> {
        match place {
            Place::Stored(tensor) if network.formula_sources().any(|source| source == tensor) => None,
            Place::Stored(tensor) => {
                let mut readers = stored_operands(network).filter(|(read, _)| *read == tensor);
                let ((_, [node, operand]), None) = (readers.next()?, readers.next()) else { return None };
                Self::of_operand(network, node, operand)
            }
            Place::Value(value) => {
                let channels = match network.value(value).shape[..] {
                    [1, channels, ..] | [channels, ..] => channels,
                    [] => 1,
                };
                Some(Self { entry: Entry::Value(value), channels, positions: Positions::Same })
            }
            Place::Array(place) => {
                let (layer, output) = (place.layer?, network.array_output(place.layer?));
                // A faulty input moves on to other channels, so the whole output counts as one.
                let outputs = network.systolic_array().layers[layer].linear.outputs;
                let channels = if place.register == Register::Input { 1 } else { outputs };
                Some(Self { entry: Entry::Array { place, layer, output }, channels, positions: Positions::Same })
            }
        }
    }

    /// Whether each fault changes one pixel at first, so that it changes only a window of later tensors.
    pub fn changes_one_pixel(&self, network: &Network) -> bool {
        match self.entry {
            Entry::Operand { .. } => false,
            Entry::Value(_) => true,
            Entry::Array { place, layer, output } => {
                let linear = &network.systolic_array().layers[layer].linear;
                let [rows, columns] = linear.window.output;
                place.register != Register::Weight && network.value(output).shape == [1, linear.outputs, rows, columns]
            }
        }
    }

    /// The injection into this `operand` of this `node`, as if nothing else read its tensor.
    pub fn of_operand(network: &Network, node: usize, operand: usize) -> Option<Self> {
        let Operand::Stored(view) = &network.nodes[node].operands[operand] else { return None };
        let reader = &network.nodes[node];
        let to = &network.value(reader.output).shape;
        let channels = match &reader.op {
            Op::Linear(linear) => linear.outputs,
            Op::Norm(_) if to[0] == 1 => view.elements(),
            Op::Requantise(requantise) if operand > 1 => requantise.channels,
            Op::Binary(_) if keeps_channels(&broadcast_table(&view.shape, to), view.elements(), view.elements()) => {
                view.elements()
            }
            _ => return None,
        };
        let positions = view.positions(network.tensor(view.tensor))?;
        Some(Self { entry: Entry::Operand { node, operand }, channels, positions })
    }

    /// What `fault` changes, or `None` if it lies in an element that nothing reads.
    #[inline(always)]
    pub fn hit(&self, network: &Network, fault: Fault) -> Option<Hit> {
        let (node, operand) = match self.entry {
            Entry::Operand { node, operand } => (&network.nodes[node], operand),
            Entry::Value(value) => {
                let element = network.value(value).position(fault.index);
                let channel = element / (network.value(value).elements() / self.channels) as u32;
                return Some(Hit { channel, damage: Damage::Word { element, mask: fault.mask() } });
            }
            Entry::Array { place, layer, .. } => {
                let array = network.systolic_array();
                let channel = (array.layers[layer].term(fault.index)[1] % self.channels) as u32;
                let element = array_position(array, place, fault.index);
                return Some(Hit { channel, damage: Damage::Word { element, mask: fault.mask() } });
            }
        };
        let position = self.positions.of(fault.index)?;
        let Operand::Stored(view) = &node.operands[operand] else { return None };
        let (golden, faulty) = golden_and_faulty(network.tensor(view.tensor), fault);
        let (channel, damage) = match &node.op {
            // Most weights are in dense layers, which need only one of the divisions below.
            Op::Linear(linear) if operand == 1 && linear.groups == 1 && linear.window.taps() == 1 => {
                let inputs = linear.inputs as u32;
                (position / inputs, Damage::Weight { input: position % inputs, tap: 0, by: faulty - golden })
            }
            Op::Linear(linear) if operand == 1 => {
                let (depth, taps) = (linear.depth() as u32, linear.window.taps() as u32);
                let (output, row) = (position / depth, position % depth);
                let group = output / (linear.outputs / linear.groups) as u32;
                (output, Damage::Weight { input: (group * depth + row) / taps, tap: row % taps, by: faulty - golden })
            }
            Op::Linear(_) => (position, Damage::Bias { by: faulty - golden }),
            Op::Norm(norm) => {
                let mut parameters = [0.0; 4];
                for (parameter, view) in parameters.iter_mut().zip(node.views()) {
                    *parameter = element(network, view, position as usize);
                }
                parameters[operand - 1] = faulty;
                (position, Damage::Entry(norm_entry(norm, parameters)))
            }
            Op::Requantise(_) => {
                let views = Vec::from_iter(node.views());
                let lengths = Vec::from_iter(views.iter().map(|view| view.elements()));
                let stored = |operand: usize, at: usize| element(network, views[operand], at);
                let mut scaling = ChannelScaling::read(position as usize, &lengths, stored);
                let word = &mut scaling.bias[operand / 2 - 1];
                *word = fault.mask().apply(*word);
                (position, Damage::Entry(scaling.to_words().map(f32::from_bits)))
            }
            Op::Binary(Binary::AddInt32) => {
                let word = network.tensor(view.tensor).words.get(fault.index as usize);
                let change = int32_remainder(fault.mask().apply(word)) - int32_remainder(word);
                (position, Damage::Entry([faulty, change, 0.0, 0.0]))
            }
            _ => (position, Damage::Entry([faulty; 4])),
        };
        Some(Hit { channel, damage })
    }
}

/// The tensor of each stored operand in `network`, with the positions of its node and of the operand.
pub(super) fn stored_operands(network: &Network) -> impl Iterator<Item = (TensorId, [usize; 2])> {
    network.nodes.iter().enumerate().flat_map(|(node, reader)| {
        reader.operands.iter().enumerate().filter_map(move |(operand, source)| match source {
            Operand::Stored(view) => Some((view.tensor, [node, operand])),
            Operand::Value(_) => None,
        })
    })
}

/// One channel of a batch norm, folded into its mean, the factor that applies after subtracting the mean, and its
/// shift.
pub fn norm_entry(norm: &Norm, [scale, shift, mean, variance]: [f32; 4]) -> [f32; 4] {
    [mean, scale / ((variance + norm.inside).sqrt() + norm.outside), shift, 0.0]
}

/// Whether `fault` leaves the value that the network computes with exactly as it was.
#[inline(always)]
pub fn changes_nothing(network: &Network, place: Place, fault: Fault) -> bool {
    let Place::Stored(tensor) = place else { return false };
    let tensor = network.tensor(tensor);
    let word = tensor.words.get(fault.index as usize);
    // A layer adds an int32 exactly, even where two of them round to the same f32.
    if tensor.codec.format == Format::F32 || tensor.is_quantised() {
        return fault.mask().apply(word) == word;
    }
    let (golden, faulty) = golden_and_faulty(tensor, fault);
    golden.to_bits() == faulty.to_bits()
}

#[inline]
fn golden_and_faulty(tensor: &Tensor, fault: Fault) -> (f32, f32) {
    let index = fault.index as usize;
    let word = tensor.words.get(index);
    (tensor.codec.decode(index, word), tensor.codec.decode(index, fault.mask().apply(word)))
}

fn element(network: &Network, view: &View, position: usize) -> f32 {
    network.tensor(view.tensor).value(view.index(position))
}
