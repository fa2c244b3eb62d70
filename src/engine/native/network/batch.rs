//! A few lane groups of trials on their way through one stage, and where their operands are.

use std::collections::HashMap;
use std::sync::Arc;

use super::elementwise::{Broadcast, Elements, Part};
use super::stored::{StoredOperands, Values};
use super::tensor::{LANES, Octet, Tensor};
use super::threads::Threads;
use crate::engine::executor::{Copies, GoldenSet, Trial};
use crate::model::network::ValueId;
use crate::plan::{Action, Damage, Graph, Plan, Source, Step, StoredState, TempId};

/// A golden value, lane group by lane group.
pub type Golden = Arc<Vec<Vec<Octet>>>;

/// What all batches of one plan on one chunk of inputs read.
pub struct Setting<'a> {
    pub graph: &'a Graph,
    pub stored: &'a StoredOperands,
    pub plan: &'a Plan,
    /// For each temporary, the position of the last step that needs it.
    pub last_reads: Vec<usize>,
    pub copies: Copies<'a>,
    pub golden: &'a GoldenSet<Golden>,
    pub first_input: usize,
}

impl<'a> Setting<'a> {
    pub fn new(
        graph: &'a Graph,
        stored: &'a StoredOperands,
        plan: &'a Plan,
        copies: Copies<'a>,
        golden: &'a GoldenSet<Golden>,
        first_input: usize,
    ) -> Self {
        let mut last_reads = vec![0; plan.temps.len()];
        let reads =
            plan.steps.iter().enumerate().flat_map(|(at, step)| step.reads.iter().map(move |read| (at, read.source)));
        for (position, source) in reads.chain(plan.results.iter().map(|&result| (usize::MAX, result))) {
            if let Source::Temp(temp) = source {
                last_reads[temp.0] = position;
            }
        }
        Self { graph, stored, plan, last_reads, copies, golden, first_input }
    }
}

/// Eight trials that run side by side in vector lanes. The last real trial is repeated to fill the group.
#[derive(Clone, Copy)]
pub struct LaneGroup {
    pub trials: [Trial; LANES],
    pub count: usize,
}

/// A few lane groups that go through a stage together. In the first stage, each lane group is one copy on a lane group
/// of golden inputs. Copies with masks never share a batch.
pub struct Batch<'a> {
    pub setting: &'a Setting<'a>,
    pub lane_groups: &'a [LaneGroup],
    pub stage: usize,
    pub threads: Threads,
    pub temps: HashMap<TempId, Tensor>,
    /// After a filter, the golden values that have been gathered for the trials.
    pub gathered: HashMap<ValueId, Tensor>,
    /// For each lane group, a sum of its changes that is zero only where nothing differs. It is kept if the plan stops
    /// trials that equal golden again.
    pub changes: Vec<Octet>,
    /// For each lane group, a number that is zero only where no range check has raised its alarm. Empty before the
    /// first range check.
    pub alarms: Vec<Octet>,
}

impl<'a> Batch<'a> {
    pub fn new(setting: &'a Setting<'a>, lane_groups: &'a [LaneGroup], stage: usize, threads: Threads) -> Self {
        let changes = vec![Octet::default(); if setting.plan.stops_early { lane_groups.len() } else { 0 }];
        Self {
            setting,
            lane_groups,
            stage,
            threads,
            temps: HashMap::new(),
            gathered: HashMap::new(),
            changes,
            alarms: Vec::new(),
        }
    }

    /// One lane group of a computed tensor. A golden tensor after a filter must have been gathered.
    pub fn computed(&self, source: Source, lane_group: usize) -> &[Octet] {
        match source {
            Source::Temp(temp) => self.temps[&temp].lane_group(lane_group),
            Source::Golden(value) if self.stage == 0 => self.golden(value, lane_group, 0).0,
            Source::Golden(value) => self.gathered[&value].lane_group(lane_group),
            Source::Stored => unreachable!("a stored operand is not computed"),
        }
    }

    /// Each of the plan's results, lane group by lane group. No two of them may be the same temporary.
    pub fn into_results(mut self) -> Vec<Vec<Vec<Octet>>> {
        let results = &self.setting.plan.results;
        let lane_groups_of = |&result: &Source| match result {
            Source::Temp(temp) => {
                self.temps.remove(&temp).expect("each result is a temporary of its own").into_lane_groups()
            }
            _ => (0..self.lane_groups.len()).map(|lane_group| self.computed(result, lane_group).to_vec()).collect(),
        };
        results.iter().map(lane_groups_of).collect()
    }

    /// The lane group and the lane that hold a golden value for one trial.
    pub fn golden(&self, value: ValueId, lane_group: usize, lane: usize) -> (&'a [Octet], usize) {
        let input = self.lane_groups[lane_group].trials[lane].input as usize - self.setting.first_input;
        (&self.setting.golden[&self.setting.graph.root(value)][input / LANES], input % LANES)
    }

    /// The trials in which a range check has raised its alarm.
    pub fn alarmed(&self) -> impl Iterator<Item = Trial> {
        let lanes = self
            .lane_groups
            .iter()
            .zip(&self.alarms)
            .flat_map(|(lane_group, alarms)| lane_group.trials[..lane_group.count].iter().zip(alarms.0));
        lanes.filter(|(_, alarm)| *alarm != 0.0).map(|(trial, _)| *trial)
    }

    pub fn channel(&self, lane_group: usize, lane: usize) -> usize {
        let Copies::Hits(hits) = self.setting.copies else { return 0 };
        hits[self.lane_groups[lane_group].trials[lane].copy as usize].channel as usize
    }

    pub fn damage(&self, lane_group: usize) -> &'a Damage {
        let Copies::Hits(hits) = self.setting.copies else { unreachable!("only single faults are hits") };
        &hits[self.lane_groups[lane_group].trials[0].copy as usize].damage
    }

    /// The faulty entry of a lane group, if its fault is in a stored operand of this elementwise `step`.
    pub fn hit(&self, step: &Step, lane_group: usize) -> Option<&'a [f32; 4]> {
        let is_hit = matches!(step.action, Action::Run { stored: StoredState::Hit, .. });
        is_hit.then(|| match self.damage(lane_group) {
            Damage::Entry(entry) => entry,
            damage => unreachable!("an elementwise step has no {damage:?}"),
        })
    }

    /// Where a temporary starts in its whole tensor. Only the first stage has chains, and there a lane group has one
    /// fault.
    pub fn first(&self, temp: TempId, lane_group: usize) -> usize {
        let plan = self.setting.plan;
        if plan.temp(temp).one_channel { self.channel(lane_group, 0) * plan.held(temp) } else { 0 }
    }

    /// The values of a step's operand in this batch's copy. They are empty unless the operand is a stored one.
    pub fn stored(&self, step: &Step, operand: usize) -> Values<'a> {
        let (Setting { stored, graph, copies, .. }, trial) = (self.setting, self.lane_groups[0].trials[0]);
        let flips = match (step.action, copies) {
            (Action::Run { stored: StoredState::Masked, .. }, Copies::Masks(flips)) => {
                Some((&flips[trial.copy as usize], trial.input as usize))
            }
            _ => None,
        };
        let is_stored = step.reads.get(operand).is_some_and(|read| read.source == Source::Stored);
        let node = step.action.node().filter(|_| is_stored || matches!(step.action, Action::Update { .. }));
        node.map_or(Values::default(), |node| stored.get(&graph.network, (node, operand), flips))
    }

    /// What one lane group holds of an operand. `stored` has the operand's values, if it is a stored one.
    pub fn part<'b>(&'b self, step: &Step, operand: usize, stored: &'b [f32], lane_group: usize) -> Part<'b> {
        let source = step.reads[operand].source;
        let (elements, first) = match source {
            Source::Stored if let Some(entry) = self.hit(step, lane_group) => {
                (Elements::Stored(entry), self.channel(lane_group, 0))
            }
            Source::Stored => (Elements::Stored(stored), 0),
            Source::Temp(temp) => (Elements::Computed(self.computed(source, lane_group)), self.first(temp, lane_group)),
            Source::Golden(_) => (Elements::Computed(self.computed(source, lane_group)), 0),
        };
        Part { elements, first }
    }

    /// Hands `visit` each lane group's number, and what it holds of an operand.
    pub fn each_part(&self, step: &Step, operand: usize, mut visit: impl FnMut(usize, Part<'_>)) {
        let stored = self.stored(step, operand);
        for lane_group in 0..self.lane_groups.len() {
            visit(lane_group, self.part(step, operand, &stored, lane_group));
        }
    }

    pub fn new_output(&self, step: &Step) -> Tensor {
        Tensor::new(self.lane_groups.len(), self.setting.plan.held(step.output))
    }

    /// The temporary of an operand, if the step may overwrite it with its output.
    pub fn spent(&self, step: &Step, operand: usize, position: usize) -> Option<TempId> {
        let Source::Temp(temp) = step.reads[operand].source else { return None };
        let read_once = step.reads.iter().filter(|read| read.source == Source::Temp(temp)).count() == 1;
        let Setting { plan, last_reads, .. } = self.setting;
        (last_reads[temp.0] == position && read_once && plan.held(temp) == plan.held(step.output)).then_some(temp)
    }

    /// A tensor for the step's output, which starts as a copy of one of its operands.
    pub fn start_from(&mut self, step: &Step, operand: usize, position: usize) -> Tensor {
        let spent = self.spent(step, operand, position).and_then(|temp| self.temps.remove(&temp));
        let golden = if let Source::Golden(value) = step.reads[operand].source { Some(value) } else { None };
        let gathered =
            golden.filter(|_| step.reads.iter().filter(|it| it.source == step.reads[operand].source).count() == 1);
        let fits = |tensor: &Tensor| tensor.elements == self.setting.plan.held(step.output);
        let gathered = gathered
            .filter(|value| self.gathered.get(value).is_some_and(fits))
            .and_then(|value| self.gathered.remove(&value));
        spent.or(gathered).unwrap_or_else(|| {
            let (mut output, shape) = (self.new_output(step), &self.setting.plan.temp(step.output).shape);
            let (broadcast, elements) = (Broadcast::new(&step.reads[operand].shape, shape), output.elements);
            self.each_part(step, operand, |lane_group, part| {
                broadcast.expand(
                    part,
                    self.first(step.output, lane_group),
                    &mut output[lane_group * elements..][..elements],
                );
            });
            output
        })
    }
}
