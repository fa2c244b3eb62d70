//! The nodes that read a tensor, and what a prediction needs to know of each.

use std::collections::BTreeSet;

use crate::error::Built;
use crate::fault::Place;
use crate::gradient::Wanted;
use crate::model::layout::broadcast_table;
use crate::model::network::{Network, Node, Operand, ValueId};
use crate::model::op::{Binary, Linear, Lookup, Op};
use crate::model::order::Positions;
use crate::model::shape;
use crate::model::tensor::{Formula, TensorId, View};
use crate::plan::{Graph, Injection, Origin, Plan};

/// A chain goes on to the outputs if at most one layer is left, with at most this many multiply-adds and outputs.
const LITTLE_WORK: u64 = 4096;
const FEW_OUTPUTS: usize = 128;

/// Every way by which a fault in one tensor enters the network. The effects through all of them add up.
pub struct Readers {
    pub place: Place,
    pub all: Vec<Reader>,
}

#[expect(clippy::large_enum_variant, reason = "a tensor has few readers")]
pub enum Reader {
    /// A fault changes one channel, which is followed until it meets the others.
    OneChannel(Chain),
    /// A layer, whose kernel has the fault. Only a large change is followed through the chain.
    Kernel { chain: Chain, linear: Linear, view: View, positions: Positions, input: ValueId, output: ValueId },
    /// An embedding, whose table has the fault.
    Table { lookup: Lookup, view: View, positions: Positions, ids: ValueId, output: ValueId },
    /// An operation that puts the faulty value, or a `function` of it and of the `other` operand, into its output.
    Elements { view: View, uses: Vec<Use>, with: Option<Other>, output: ValueId },
}

/// The steps through which a change is followed exactly.
pub struct Chain {
    pub injection: Injection,
    pub plan: Plan,
    /// The gradient of each of the plan's results, by way of the nodes that the plan does not run.
    pub exits: Vec<Wanted>,
    pub ending: Ending,
}

/// How the results of a chain are judged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The results are the one-channel tensors that other nodes mix, and their changes move the probes.
    Probes,
    /// The results are only moved to the outputs, so each element is held to bounds of its own.
    Bounds,
    /// So little is left of the network that the chain runs it too, and the task's own rule judges the outputs.
    Rule,
}

/// One element of an operation's output that reads a stored element.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub stored: u32,
    pub output: u32,
    /// The element of the other operand, if there is one.
    pub other: u32,
}

/// The computed operand of a function of two.
#[derive(Clone, Copy)]
pub struct Other {
    pub function: Binary,
    pub value: ValueId,
    pub is_first: bool,
}

/// The tensors that must be fetched for some predictions.
#[derive(Default)]
pub struct Needs {
    pub golden: BTreeSet<ValueId>,
    pub gradients: Vec<Wanted>,
    /// The tensors whose elements are held to bounds of their own.
    pub bounds: Vec<Wanted>,
}

impl Needs {
    /// What the backward pass must be able to give.
    pub fn wanted(&self) -> Vec<Wanted> {
        self.golden.iter().copied().map(Wanted::golden).chain(self.gradients.iter().cloned()).collect()
    }

    /// The number of elements of one input, with this many `probes`.
    pub fn elements(&self, graph: &Graph, probes: usize) -> usize {
        let of = |all: &[Wanted]| all.iter().map(|wanted| graph.elements(wanted.value)).sum::<usize>();
        self.golden.iter().map(|&value| graph.elements(value)).sum::<usize>()
            + probes * of(&self.gradients)
            + 2 * of(&self.bounds)
    }
}

impl Readers {
    /// The readers of the tensor at `place`, or why the effect of its faults cannot be predicted. With
    /// `has_output_bounds`, the task has bounds for each output element by itself.
    pub fn new(graph: &Graph, place: Place, has_output_bounds: bool) -> Built<Self> {
        let network = &*graph.network;
        let chain = |injection| Chain::new(graph, injection, has_output_bounds);
        let Place::Stored(tensor) = place else {
            let injection = Injection::find(network, place).filter(|_| place.in_array().is_none());
            let injection = injection.ok_or("a fault in a systolic array strikes many sums at once")?;
            return Ok(Self { place, all: vec![Reader::OneChannel(chain(injection))] });
        };
        let mut all = Vec::new();
        for (at, node) in network.nodes.iter().enumerate() {
            for (position, operand) in node.operands.iter().enumerate() {
                if let Operand::Stored(view) = operand
                    && has_words_of(network, view.tensor, tensor)?
                {
                    let chain = Injection::of_operand(network, at, position).map(chain);
                    let reader = Reader::new(graph, node, position, view, chain);
                    all.push(
                        reader.ok_or_else(|| format!("the node {:?} reads each of its words many times", node.name))?,
                    );
                }
            }
        }
        Ok(Self { place, all })
    }

    /// The tensor that layers or embeddings read as their kernel or table, if they read this one.
    pub fn kernel(&self) -> Option<TensorId> {
        self.all.iter().find_map(|reader| match reader {
            Reader::Kernel { view, .. } | Reader::Table { view, .. } => Some(view.tensor),
            _ => None,
        })
    }

    /// What must be fetched for predictions in all of `tensors`.
    pub fn needs<'a>(graph: &Graph, tensors: impl IntoIterator<Item = &'a Self>) -> Needs {
        let mut needs = Needs::default();
        for reader in tensors.into_iter().flat_map(|tensor| &tensor.all) {
            let (input, output) = match reader {
                Reader::OneChannel(_) => (None, None),
                Reader::Kernel { input, output, .. } | Reader::Table { ids: input, output, .. } => {
                    (Some(*input), Some(*output))
                }
                Reader::Elements { with, output, .. } => (with.map(|other| other.value), Some(*output)),
            };
            needs.golden.extend(input.into_iter().chain(output));
            needs.gradients.extend(output.map(Wanted::gradient));
            if let Some(chain) = reader.chain() {
                needs.golden.extend(chain.plan.golden_values(graph));
                needs.gradients.extend(chain.exits.iter().cloned());
                needs.bounds.extend(chain.exits.iter().filter(|_| chain.ending == Ending::Bounds).cloned());
                needs.golden.extend((chain.ending == Ending::Rule).then_some(graph.network.input));
            }
        }
        for wanted in [&mut needs.gradients, &mut needs.bounds] {
            wanted.sort();
            wanted.dedup();
        }
        needs
    }
}

/// Whether each value of `read` follows from the word of `faulty` at the same index. It is an error if one word of
/// `faulty` decides many of its values.
fn has_words_of(network: &Network, read: TensorId, faulty: TensorId) -> Built<bool> {
    match &network.tensor(read).formula {
        _ if read == faulty => Ok(true),
        Some(Formula::Cast { of: words } | Formula::Dequantised { levels: words, .. }) if *words == faulty => Ok(true),
        // The rounding error of an int32 bias is part of the fault that the bias's own reader gets.
        Some(Formula::Remainder { .. }) => Ok(false),
        _ if network.sources(read).any(|source| source == faulty) => {
            Err("a fault in a scale or a zero point changes many weights at once".into())
        }
        _ => Ok(false),
    }
}

impl Reader {
    pub fn chain(&self) -> Option<&Chain> {
        if let Self::OneChannel(chain) | Self::Kernel { chain, .. } = self { Some(chain) } else { None }
    }

    fn new(graph: &Graph, node: &Node, position: usize, view: &View, chain: Option<Chain>) -> Option<Self> {
        let (network, output, input) = (&*graph.network, node.output, graph.root(node.first_input()));
        let (positions, to) = (|| view.positions(network.tensor(view.tensor)), &network.value(output).shape);
        let (uses, with) = match (&node.op, chain) {
            (&Op::Linear(linear), Some(chain)) if position == 1 => {
                return Some(Self::Kernel {
                    chain,
                    linear,
                    view: view.clone(),
                    positions: positions()?,
                    input,
                    output,
                });
            }
            (_, Some(chain)) => return Some(Self::OneChannel(chain)),
            (&Op::Lookup(lookup), None) => {
                return Some(Self::Table { lookup, view: view.clone(), positions: positions()?, ids: input, output });
            }
            (&Op::Binary(function), None) => {
                let [own, other] =
                    [position, 1 - position].map(|at| broadcast_table(network.shape(&node.operands[at]), to));
                let uses = (0..).zip(own).zip(other).map(|((output, own), other)| (own as usize, output, other));
                (Vec::from_iter(uses), Some(Other { function, value: input, is_first: position == 1 }))
            }
            (&Op::Concat { axis }, None) => {
                let ([_, length, inner], run) = (shape::around(to, axis), view.shape[axis..].iter().product::<usize>());
                let before: usize = node.operands[..position].iter().map(|part| network.shape(part)[axis]).sum();
                let placed = |own: usize| (own / run * length + before) * inner + own % run;
                ((0..view.elements()).map(|own| (own, placed(own) as u32, 0)).collect(), None)
            }
            _ => return None,
        };
        let stored = |(own, output, other)| Use { stored: view.index(own) as u32, output, other };
        let mut uses = Vec::from_iter(uses.into_iter().map(stored));
        uses.sort_unstable();
        Some(Self::Elements { view: view.clone(), uses, with, output })
    }
}

impl Chain {
    fn new(graph: &Graph, injection: Injection, has_output_bounds: bool) -> Self {
        let (plan, later) = Plan::of_first_change(graph, &injection);
        let ops = || later.iter().filter_map(|step| step.op(&graph.network));
        let layers = ops().filter(|op| op.definition(|op| op.cost()) > 1 && !matches!(op, Op::Pool(_))).count();
        if layers <= 1 && graph.elements(graph.output) <= FEW_OUTPUTS {
            let whole = Plan { stops_early: false, ..Plan::new(graph, Origin::Single(&injection), &[graph.output]) };
            if whole.work(graph) - plan.work(graph) <= LITTLE_WORK {
                return Self { injection, plan: whole, exits: Vec::new(), ending: Ending::Rule };
            }
        }
        let only_moves = ops().all(|op| matches!(op, Op::Gather { .. } | Op::Concat { .. }));
        let ending = if has_output_bounds && only_moves { Ending::Bounds } else { Ending::Probes };
        Self { injection, exits: Wanted::exits(&plan), plan, ending }
    }
}
