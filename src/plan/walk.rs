//! The walk over the graph that makes a plan.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::channels::{can_update, stays_narrow};
use super::graph::Graph;
use super::injection::{Entry, Injection};
use super::step::{Action, Plan, Read, Source, Step, Stored, Temp, TempId};
use crate::fault::Place;
use crate::model::network::{Node, Operand, ValueId};
use crate::model::op::Op;

/// What makes a plan's trials differ from golden.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// Nothing: the plan computes golden values from those that are `known`, which include the input.
    Golden { known: &'a BTreeSet<ValueId> },
    /// One fault for each copy.
    Single(&'a Injection),
    /// Any number of masks for each copy, in these places, which are sorted. Whatever they reach is wide.
    Masks(&'a [Place]),
}

impl Plan {
    /// The steps that give the values `wanted` in a trial.
    pub fn new(graph: &Graph, origin: Origin<'_>, wanted: &[ValueId]) -> Self {
        let channels = if let Origin::Single(injection) = origin { injection.channels } else { 1 };
        let plan = Self { channels, ..Self::default() };
        let mut walk = Walk { graph, origin, plan, dirty: HashMap::new(), made: HashMap::new() };
        let nodes = walk.nodes_for(wanted);
        let rest = if let Origin::Single(injection) = origin { walk.narrow_part(injection, nodes) } else { nodes };
        walk.changes(&rest);
        walk.wide_part(rest);
        walk.plan.results = wanted.iter().map(|&value| walk.whole(value).source).collect();
        walk.plan.stops_early = walk.changes_tell_all();
        walk.plan
    }

    /// The plan of single faults in `place`. Where one can change several channels at once there is no injection,
    /// and each is a mask.
    pub fn of_faults(graph: &Graph, place: Place, injection: Option<&Injection>) -> Self {
        Self::new(graph, injection.map_or(Origin::Masks(&[place]), Origin::Single), &[graph.output])
    }
}

struct Walk<'a> {
    graph: &'a Graph,
    origin: Origin<'a>,
    plan: Plan,
    /// Values that are not in here are clean.
    dirty: HashMap<ValueId, TempId>,
    /// What has been made of each narrow tensor already: its change (`true`) or its wide form.
    made: HashMap<(TempId, bool), TempId>,
}

impl<'a> Walk<'a> {
    fn node(&self, index: usize) -> &'a Node {
        &self.graph.network.nodes[index]
    }

    /// The nodes that `wanted` depend on, in order.
    fn nodes_for(&self, wanted: &[ValueId]) -> Vec<usize> {
        let mut needed: HashSet<ValueId> = wanted.iter().copied().collect();
        let is_known = |value| matches!(self.origin, Origin::Golden { known } if known.contains(&value));
        let mut nodes = Vec::new();
        for (index, node) in self.graph.network.nodes.iter().enumerate().rev() {
            if needed.contains(&node.output) && !is_known(node.output) {
                needed.extend(node.inputs());
                nodes.push(index);
            }
        }
        nodes.reverse();
        nodes
    }

    /// Plans the fault and every node that it reaches through narrow values alone. Returns the other nodes.
    fn narrow_part(&mut self, injection: &Injection, mut nodes: Vec<usize>) -> Vec<usize> {
        match injection.entry {
            Entry::Value(value) => self.define(value, true, Action::Strike, vec![self.golden(value)]),
            Entry::Operand { node, .. } if matches!(self.node(node).op, Op::Linear(_)) => {
                let ends = self.node(node).inputs().chain([self.node(node).output]);
                let reads = ends.map(|value| self.golden(value)).collect();
                self.define(self.node(node).output, true, Action::Inject { node }, reads);
            }
            Entry::Operand { node, .. } => self.run(node, true, Stored::Hit),
        }
        let mut wide = HashSet::new();
        nodes.retain(|&index| {
            let (node, network) = (self.node(index), &self.graph.network);
            let narrow: Vec<ValueId> = node.inputs().filter(|value| self.dirty.contains_key(value)).collect();
            let shape = |value: ValueId| &network.value(value).shape;
            let widens = node.inputs().any(|value| wide.contains(&value))
                || !narrow
                    .iter()
                    .all(|&value| stays_narrow(&node.op, shape(value), shape(node.output), self.plan.channels));
            if widens {
                wide.insert(node.output);
            } else if !narrow.is_empty() {
                self.run(index, true, Stored::Intact);
            }
            widens
        });
        nodes
    }

    /// Plans those of `nodes` that a change reaches, on all channels.
    fn wide_part(&mut self, nodes: Vec<usize>) {
        self.mask(self.graph.network.input);
        for index in nodes {
            let node = self.node(index);
            let has_masks = node.views().any(|view| self.is_masked(Place::Stored(view.tensor)));
            let changed = node.inputs().find(|value| self.dirty.contains_key(value));
            match changed {
                Some(value) if self.is_narrow(value) && can_update(&node.op, self.plan.channels) => {
                    let reads = vec![self.of_narrow(value, Action::Change), self.golden(node.output)];
                    self.define(node.output, false, Action::Update { node: index }, reads);
                }
                _ if has_masks => self.run(index, false, Stored::Masked),
                Some(_) => self.run(index, false, Stored::Intact),
                None if matches!(self.origin, Origin::Golden { .. }) => self.run(index, false, Stored::Intact),
                None => {}
            }
            self.mask(node.output);
        }
    }

    fn run(&mut self, index: usize, narrow: bool, stored: Stored) {
        let node = self.node(index);
        if let (Op::Reshape, Some(from)) = (&node.op, node.inputs().next()) {
            self.dirty.extend(self.dirty.get(&from).map(|&temp| (node.output, temp)));
            return;
        }
        let read = |operand: &Operand| match operand {
            Operand::Value(value) if narrow => self.read(*value),
            Operand::Value(value) => self.whole(*value),
            Operand::Stored(view) => Read { source: Source::Stored, shape: view.shape.clone() },
        };
        let reads = node.operands.iter().map(read).collect();
        self.define(node.output, narrow, Action::Run { node: index, stored }, reads);
    }

    fn mask(&mut self, value: ValueId) {
        if self.is_masked(Place::Value(value)) {
            self.define(value, false, Action::Mask, vec![self.read(value)]);
        }
    }

    fn is_masked(&self, place: Place) -> bool {
        matches!(self.origin, Origin::Masks(places) if places.binary_search(&place).is_ok())
    }

    fn is_narrow(&self, value: ValueId) -> bool {
        self.dirty.get(&value).is_some_and(|&temp| self.plan.temp(temp).narrow)
    }

    fn golden(&self, value: ValueId) -> Read {
        Read { source: Source::Golden(self.graph.root(value)), shape: self.graph.network.value(value).shape.clone() }
    }

    /// `value` as it is: clean, narrow or wide.
    fn read(&self, value: ValueId) -> Read {
        let golden = self.golden(value);
        Read { source: self.dirty.get(&value).map_or(golden.source, |&temp| Source::Temp(temp)), ..golden }
    }

    /// `value` with all of its channels.
    fn whole(&mut self, value: ValueId) -> Read {
        if self.is_narrow(value) { self.of_narrow(value, Action::Widen) } else { self.read(value) }
    }

    /// The change in narrow `value`, or its wide form. Each is made once.
    fn of_narrow(&mut self, value: ValueId, action: Action) -> Read {
        let key = (self.dirty[&value], action == Action::Change);
        if !self.made.contains_key(&key) {
            let temp = self.push(value, key.1, action, vec![self.golden(value), self.read(value)]);
            self.made.insert(key, temp);
        }
        Read { source: Source::Temp(self.made[&key]), ..self.golden(value) }
    }

    fn define(&mut self, value: ValueId, narrow: bool, action: Action, reads: Vec<Read>) {
        let temp = self.push(value, narrow, action, reads);
        self.dirty.insert(value, temp);
    }

    fn push(&mut self, value: ValueId, narrow: bool, action: Action, reads: Vec<Read>) -> TempId {
        let output = TempId(self.plan.temps.len());
        self.plan.temps.push(Temp { value, shape: self.graph.network.value(value).shape.clone(), narrow });
        self.plan.steps.push(Step { action, reads, output });
        output
    }

    /// Plans the changes that updates among `nodes` will read, so that they are known before any wide step.
    fn changes(&mut self, nodes: &[usize]) {
        for node in nodes.iter().map(|&index| &self.graph.network.nodes[index]) {
            let narrow = node.inputs().find(|&value| self.is_narrow(value));
            if let Some(value) = narrow.filter(|_| can_update(&node.op, self.plan.channels)) {
                self.of_narrow(value, Action::Change);
            }
        }
    }

    /// Whether the results follow from the tensors whose change is worked out, with no other way from the fault.
    fn changes_tell_all(&self) -> bool {
        let mut told: HashSet<TempId> = self.made.keys().filter(|(_, change)| *change).map(|(temp, _)| *temp).collect();
        let is_told = |told: &HashSet<TempId>, source| !matches!(source, Source::Temp(temp) if !told.contains(&temp));
        // The first step is the fault itself.
        for step in self.plan.steps.iter().skip(1) {
            if step.reads.iter().all(|read| is_told(&told, read.source)) {
                told.insert(step.output);
            }
        }
        !self.made.is_empty() && self.plan.results.iter().all(|&result| is_told(&told, result))
    }
}
