//! A plan as plain data: steps, each of which makes one temporary tensor.

use std::collections::BTreeSet;
use std::ops::Range;

use super::graph::Graph;
use super::windows::Crop;
use crate::fault::ArrayPlace;
use crate::model::network::{Network, ValueId};
use crate::model::op::{Op, Unary};

/// The steps of one trial. The steps that work on the fault's channel alone come first.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub temps: Vec<Temp>,
    /// Where each requested value ends up. Every result has all its channels, except in
    /// [`Plan::of_first_change`].
    pub results: Vec<Source>,
    /// The number of channels, of which a one-channel temporary holds one. Each is an equal run of consecutive
    /// elements.
    pub channels: usize,
    /// Whether a trial is Masked as soon as every [`Action::Change`] has found no difference.
    pub stops_early: bool,
    /// The rows and columns of the activation that the faults are in, if any temporary is cropped.
    pub struck_plane: Option<[usize; 2]>,
    /// The filters, which cut the steps into *stages*. Each stage after the first runs only the trials that passed the
    /// filter before it.
    pub filters: Vec<Filter>,
}

/// A filter: a point in a plan at which some trials are settled, and the *survivors* are packed together.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    /// The position of the first step after the filter.
    pub position: usize,
    /// The temporary tensors that the surviving trials take along, since later stages read them.
    pub carried: Vec<TempId>,
    pub metric: Metric,
}

/// The metric that a filter reads of each trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// The sum of the squared changes in all carried temporaries, which hold one channel each. It is zero only where
    /// nothing differs.
    Change,
    /// How many elements of `temp` are NaN. With `enough` of them, every output is sure to be NaN.
    Nan { temp: TempId, enough: usize },
}

/// A position in [`Plan::temps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TempId(pub usize);

/// A temporary tensor, which a trial holds in place of one golden value.
#[derive(Clone, Debug, PartialEq)]
pub struct Temp {
    pub value: ValueId,
    pub shape: Vec<usize>,
    /// Whether only the fault's channel of `shape` is held.
    pub one_channel: bool,
    /// The part of each plane that is held, if not the whole plane. `shape` then has the crop's size.
    pub crop: Option<Crop>,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub reads: Vec<Read>,
    pub output: TempId,
    /// The operation that replaces the node's own, where the step works on a crop.
    pub cropped: Option<Op>,
}

/// What a step computes. A `node` is a position in the network's nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Computes the faulted layer's channel: golden + (faulty weight - golden weight) x input. Reads the golden input
    /// and output.
    Inject { node: usize },
    /// Reads a golden value, and outputs the fault's channel of it with the fault applied to one stored word.
    Strike,
    /// Runs a node's own operation on its operands. Consecutive steps that work on the fault's channel alone form a
    /// *chain*.
    Run { node: usize, stored: StoredState },
    /// A one-channel tensor minus its golden value, and zero beyond the edges. Reads the golden value first.
    Change,
    /// A layer's golden output plus one channel's weights times a change. Reads the change and the golden output.
    Update { node: usize },
    /// Copies a golden tensor, overlays the one-channel or cropped tensor that is its optional second operand, and puts
    /// `fill` beyond the edges.
    Expand { fill: f32 },
    /// Copies a value, with the faulty copy's masks applied to its stored words.
    Mask,
    /// Corrects the output of the systolic array's layer at the position `layer`, in the trials whose fault is in
    /// `place`. Reads the layer's input, and its output as a sound array computes it from that input.
    ArrayFault { layer: usize, place: ArrayPlace },
}

/// Whether a node's stored operands are faulty in a trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StoredState {
    Intact,
    /// The trial's single fault is in this node's stored operands. The fault's [`Hit`](super::Hit) holds the faulty
    /// value and the channel that uses it.
    Hit,
    /// Each faulty copy has its own masks in the stored operands.
    Masked,
}

/// One operand of a step.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub source: Source,
    /// The shape as the step sees it. A reshape is not a step, so this can differ from the shape in which the tensor
    /// was computed.
    pub shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The golden value for the trial's input. It is never a reshape.
    Golden(ValueId),
    Temp(TempId),
    /// The node's stored operand in the same position.
    Stored,
}

impl Action {
    pub fn node(self) -> Option<usize> {
        match self {
            Self::Inject { node } | Self::Run { node, .. } | Self::Update { node } => Some(node),
            Self::Strike | Self::Change | Self::Expand { .. } | Self::Mask | Self::ArrayFault { .. } => None,
        }
    }
}

impl Step {
    /// The operation of the step's node, if the step has a node.
    pub fn op<'a>(&'a self, network: &'a Network) -> Option<&'a Op> {
        self.cropped.as_ref().or(self.action.node().map(|node| &network.nodes[node].op))
    }
}

impl Read {
    pub fn elements(&self) -> usize {
        self.shape.iter().product()
    }
}

impl Plan {
    pub fn temp(&self, id: TempId) -> &Temp {
        &self.temps[id.0]
    }

    /// The elements that a trial holds of a temporary.
    pub fn held(&self, id: TempId) -> usize {
        let temp = self.temp(id);
        temp.shape.iter().product::<usize>() / if temp.one_channel { self.channels } else { 1 }
    }

    /// The positions of a stage's steps.
    pub fn stage(&self, stage: usize) -> Range<usize> {
        let start = stage.checked_sub(1).map_or(0, |before| self.filters[before].position);
        start..self.filters.get(stage).map_or(self.steps.len(), |filter| filter.position)
    }

    /// The golden values that the steps read, or that filters and results compare with.
    pub fn golden_values(&self, graph: &Graph) -> BTreeSet<ValueId> {
        let reads = self.steps.iter().flat_map(|step| &step.reads).map(|read| read.source);
        let measured =
            self.filters.iter().filter(|filter| filter.metric == Metric::Change).flat_map(|filter| &filter.carried);
        let compared = measured.map(|&temp| Source::Temp(temp)).chain(self.results.iter().copied());
        let golden = reads.filter(|source| matches!(source, Source::Golden(_))).chain(compared);
        golden.map(|source| graph.root(self.value_of(source))).collect()
    }

    /// Whether activations are rounded to a coarser format than f32 after the change has spread to all channels.
    pub fn rounds_full_tensors(&self, network: &Network) -> bool {
        let rounds = |step: &Step| {
            matches!(step.op(network), Some(Op::Store(_) | Op::Requantise(_) | Op::Unary(Unary::Quantise { .. })))
        };
        self.steps.iter().any(|step| !self.temp(step.output).one_channel && rounds(step))
    }

    /// The value that a computed `source` stands for.
    pub fn value_of(&self, source: Source) -> ValueId {
        match source {
            Source::Golden(value) => value,
            Source::Temp(temp) => self.temp(temp).value,
            Source::Stored => unreachable!("a stored operand is no value"),
        }
    }

    /// The multiply-adds of a step in one trial. A step without any counts one for each element that it reads.
    pub fn work_of(&self, graph: &Graph, step: &Step) -> u64 {
        let per_element = match step.action {
            Action::Run { node, .. } => graph.work_per_element(node),
            Action::Update { node } => graph.work_per_element(node) / self.channels,
            _ => 1,
        };
        self.held(step.output) as u64 * per_element as u64
    }

    /// The multiply-adds of a trial that runs to the end.
    pub fn work(&self, graph: &Graph) -> u64 {
        self.steps.iter().map(|step| self.work_of(graph, step)).sum()
    }
}
