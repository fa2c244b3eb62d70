//! Follows faults exactly through the steps of a chain.

use super::super::batch::{Batch, Setting};
use super::super::rounds::{batch_lane_groups, grid_lane_group};
use super::super::stored::StoredOperands;
use super::super::tensor::{LANES, Octet, lane_of};
use super::super::threads::Threads;
use super::effects::{Changed, Effects, Lanes};
use super::lane_data::LaneData;
use super::reader::{Chain, Ending};
use super::sums::{squares, subtract};
use crate::engine::executor::Copies;
use crate::error::Result;
use crate::fault::Fault;
use crate::gradient::Wanted;
use crate::outcome::{Prediction, Rule, judge};
use crate::plan::Graph;

/// A fault that waits to be followed, with its number among the [`Effects`] and the lanes that it is followed in.
pub type Waiting = (Fault, usize, Lanes);

/// A chain with the tensors of one lane group.
pub struct ReadyChain<'a> {
    chain: &'a Chain,
    exits: Vec<Changed<'a>>,
    rule: &'a Rule,
    /// The golden answer and the input of each lane, if the rule judges the chain's results.
    answers: Vec<(Prediction, Vec<f32>)>,
}

impl<'a> Changed<'a> {
    /// The tensor whose gradient is `wanted`.
    pub fn new(graph: &Graph, data: &'a LaneData, wanted: &Wanted) -> Self {
        let golden = &data.golden[&graph.root(wanted.value)][0];
        Self { golden, golden_squares: squares(golden), gradients: &data.gradients[wanted], reciprocal_bounds: None }
    }
}

impl<'a> ReadyChain<'a> {
    pub fn new(graph: &Graph, rule: &'a Rule, chain: &'a Chain, data: &'a LaneData) -> Self {
        let exit = |wanted| Changed {
            reciprocal_bounds: (chain.ending == Ending::Bounds).then(|| &data.reciprocal_bounds[wanted][..]),
            ..Changed::new(graph, data, wanted)
        };
        let of_lane = |value, lane| Vec::from_iter(lane_of(&data.golden[&graph.root(value)][0], lane));
        let answer = |lane| {
            (judge::prediction(&graph.network, rule, of_lane(graph.output, lane)), of_lane(graph.network.input, lane))
        };
        let answers = (0..data.inputs).filter(|_| chain.ending == Ending::Rule).map(answer).collect();
        Self { chain, exits: chain.exits.iter().map(exit).collect(), rule, answers }
    }

    /// Those of `lanes` in which the rule finds the `outputs` Unsafe.
    fn unsafe_lanes(&self, graph: &Graph, outputs: &[Octet], mut lanes: Lanes, joined: &mut Vec<f32>) -> Lanes {
        for (lane, (golden, input)) in self.answers.iter().enumerate() {
            if lanes[lane] {
                joined.clear();
                joined.extend(lane_of(outputs, lane));
                lanes[lane] = judge::network(&graph.network, self.rule, golden, joined, input, None).0.r#unsafe > 0;
            }
        }
        lanes
    }

    /// Adds the effect of each of the `waiting` faults to `effects`.
    pub fn follow(
        &self,
        (graph, stored, data): (&Graph, &StoredOperands, &LaneData),
        waiting: &[Waiting],
        effects: &mut Effects,
    ) -> Result<()> {
        let Chain { injection, plan, .. } = self.chain;
        let hit = |&(fault, number, lanes): &Waiting| Some((injection.hit(&graph.network, fault)?, (number, lanes)));
        let (hits, targets): (Vec<_>, Vec<_>) = waiting.iter().filter_map(hit).unzip();
        let setting = Setting::new(graph, stored, plan, Copies::Hits(&hits), &data.golden, 0);
        let (size, mut change, mut joined) = (batch_lane_groups(&setting, 0), Vec::new(), Vec::new());
        for first in (0..hits.len()).step_by(size) {
            let copies = first..hits.len().min(first + size);
            let lane_groups = Vec::from_iter(copies.clone().map(|copy| grid_lane_group(copy, &(0..LANES), 0)));
            let mut batch = Batch::new(&setting, &lane_groups, 0, Threads::ONE);
            batch.run(&())?;
            for copy in copies.clone().filter(|_| self.chain.ending == Ending::Rule) {
                let (outputs, (number, lanes)) = (batch.computed(plan.results[0], copy - first), targets[copy]);
                effects.mark_unsafe(number, self.unsafe_lanes(graph, outputs, lanes, &mut joined));
            }
            for (exit, &result) in self.exits.iter().zip(&plan.results) {
                for copy in copies.clone() {
                    let (faulty, (number, lanes)) = (batch.computed(result, copy - first), targets[copy]);
                    let start = hits[copy].channel as usize * faulty.len();
                    subtract(faulty, &exit.golden[start..], &mut change);
                    effects.add_change(number, exit, start, &change, lanes);
                }
            }
        }
        Ok(())
    }
}
