//! A plan as plain data: steps, each of which makes one temporary tensor.

use super::graph::Graph;
use crate::model::network::{Network, ValueId};
use crate::model::op::Op;

/// The steps of one trial. The narrow ones come first.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub temps: Vec<Temp>,
    /// Where each value that was asked for ends up. None is narrow.
    pub results: Vec<Source>,
    /// How many equal runs of elements a narrow tensor is one of.
    pub channels: usize,
    /// Whether a trial is Masked as soon as every [`Action::Change`] has found no difference.
    pub stops_early: bool,
}

/// A position in [`Plan::temps`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TempId(pub usize);

/// What a trial holds in place of one golden value.
#[derive(Clone, Debug, PartialEq)]
pub struct Temp {
    pub value: ValueId,
    pub shape: Vec<usize>,
    /// Whether only the fault's channel of `shape` is held.
    pub narrow: bool,
}

#[derive(Clone, Debug)]
pub struct Step {
    pub action: Action,
    pub reads: Vec<Read>,
    pub output: TempId,
}

/// A `node` is a position in the network's nodes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// The faulted layer's channel: golden + (faulty weight - golden weight) x input. Reads the golden input and output.
    Inject { node: usize },
    /// The channel of the golden value that it reads, with the fault in one stored word.
    Strike,
    /// A node's own operation on its operands. Narrow ones form a *chain*, which works on the fault's channel alone.
    Run { node: usize, stored: Stored },
    /// A narrow tensor less its golden self. Reads golden first.
    Change,
    /// A layer's golden output plus one channel's weights times a change. Reads the change and the golden output.
    Update { node: usize },
    /// A narrow tensor among the other channels of its golden self. Reads golden first.
    Widen,
    /// The value that it reads, with the copy's masks on its stored words.
    Mask,
}

/// How a trial finds the stored operands of a node.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stored {
    Intact,
    /// The single fault is in them, so the hit has the entry for its channel.
    Hit,
    /// Each copy has its own masks in them.
    Masked,
}

/// One operand of a step.
#[derive(Clone, Debug, PartialEq)]
pub struct Read {
    pub source: Source,
    /// As the step sees it. A reshape is no step, so this can differ from the shape in which it was made.
    pub shape: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The value for the trial's input. It is never a reshape.
    Golden(ValueId),
    Temp(TempId),
    /// The node's stored operand in the same position.
    Stored,
}

impl Action {
    pub fn node(self) -> Option<usize> {
        match self {
            Self::Inject { node } | Self::Run { node, .. } | Self::Update { node } => Some(node),
            Self::Strike | Self::Change | Self::Widen | Self::Mask => None,
        }
    }
}

impl Step {
    /// The operation of its node, if it has one.
    pub fn op<'a>(&'a self, network: &'a Network) -> Option<&'a Op> {
        self.action.node().map(|node| &network.nodes[node].op)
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
        temp.shape.iter().product::<usize>() / if temp.narrow { self.channels } else { 1 }
    }

    /// The value that a computed `source` stands for.
    pub fn value_of(&self, source: Source) -> ValueId {
        match source {
            Source::Golden(value) => value,
            Source::Temp(temp) => self.temp(temp).value,
            Source::Stored => unreachable!("a stored operand is no value"),
        }
    }

    /// The multiply-adds of a step in one trial; one for each element read where it has none.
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
