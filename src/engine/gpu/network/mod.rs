//! The GPU engine for networks. `docs/architecture.md` explains how it gets its speed.

mod answers;
mod arrays;
mod bench;
mod counting;
mod golden;
mod lower;
mod observing;
mod patches;
mod runner;
#[cfg(test)]
pub(super) mod tests;
mod tiling;
mod workload;
mod workspace;

use std::collections::HashMap;
use std::sync::Arc;

use self::answers::Answers;
use self::arrays::Array;
pub use self::bench::Bench;
use self::counting::{Copies, Counting, Masks};
use self::lower::{Finish, Program};
use self::observing::Observing;
use self::patches::Patcher;
use self::runner::Runner;
use super::{Device, Profile};
use crate::dataset::Dataset;
use crate::engine::{CopyTally, Engine, FaultTallies, Observations, Sighting, Usage, Watch};
use crate::error::{Error, Result};
use crate::fault::{Corruption, Fault, Place};
use crate::model::network::{Network, ValueId};
use crate::outcome::Comparison;
use crate::outcome::{Prediction, Rule, Tally};
use crate::plan::{Graph, Injection, Origin, Plan, changes_nothing};

pub struct NetworkEngine {
    graph: Arc<Graph>,
    profile: Profile,
    runner: Runner,
    answers: Answers,
    /// The route of the last faults, since the next ones are most likely in the same place.
    route: Option<Route>,
    settled: Settled,
}

/// How single faults in one place are run.
struct Route {
    place: Place,
    injection: Option<Injection>,
    plan: Program,
}

/// Trials, by what settled them.
#[derive(Default)]
struct Settled {
    unchanged: u64,
    stopped: u64,
    narrow: u64,
    wide: u64,
}

impl NetworkEngine {
    /// Runs the golden pass, and refuses one whose outputs are not finite.
    pub fn new(
        device: Arc<Device>,
        profile: Profile,
        network: Arc<Network>,
        dataset: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        network.check_task(rule.task)?;
        let (graph, profile) = (Arc::new(Graph::new(network)), profile.fitted_to(&device));
        check_fit(&graph, &profile, &device.info().name)?;
        let mut runner = Runner::new(device, profile, graph.clone(), dataset.clone());
        let answers = Answers::fetch(&mut runner, &dataset, rule, watch)?;
        Ok(Self { graph, profile, runner, answers, route: None, settled: Settled::default() })
    }

    fn counting(&self, plan: &Plan) -> Program {
        let finish = Finish::Count { rule: self.answers.rule, rounds: self.answers.rounds };
        Program::new(&self.graph, &self.profile, plan, finish)
    }

    fn route(&self, place: Place) -> Route {
        let injection = Injection::find(&self.graph.network, place).filter(|_| self.profile.shortcuts.narrow);
        let plan = self.counting(&Plan::of_faults(&self.graph, place, injection.as_ref()));
        Route { place, injection, plan }
    }
}

impl Engine for NetworkEngine {
    fn golden(&self) -> &[Prediction] {
        &self.answers.predictions
    }

    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies> {
        let route = self.route.take().filter(|route| route.place == place).unwrap_or_else(|| self.route(place));
        let route = self.route.insert(route);
        let (network, inputs) = (&self.graph.network, self.answers.predictions.len() as u64);

        let skip = self.profile.shortcuts.skip_unchanged;
        let changing =
            faults.iter().enumerate().filter(|(_, fault)| !(skip && changes_nothing(network, place, **fault)));
        // The positions of the faults that need work, and either the hit or the corruption of each.
        let (running, hits, corruptions): (Vec<usize>, _, _) = match &route.injection {
            Some(injection) => {
                let (running, hits) = injection.hits_by_channel(network, changing);
                (running, hits, Vec::new())
            }
            None => {
                let (running, corruptions) = changing.map(|(at, &fault)| (at, Corruption::Fault(place, fault))).unzip();
                (running, Vec::new(), corruptions)
            }
        };
        let unchanged = (faults.len() - running.len()) as u64;
        watch.advance(unchanged * inputs)?;

        let copies = match route.injection {
            Some(_) => Copies::Hits(&hits),
            None => Copies::Masks(masks(&self.graph, &self.profile, &corruptions, &[place])),
        };
        let mut job = Counting::new(copies, &self.answers);
        self.runner.run(&route.plan, &mut job, watch)?;

        let finished = running.len() as u64 * inputs - job.stopped;
        *(if route.injection.is_some() { &mut self.settled.narrow } else { &mut self.settled.wide }) += finished;
        self.settled.stopped += job.stopped;
        self.settled.unchanged += unchanged * inputs;
        let mut by_fault = vec![Tally::all_masked(inputs); faults.len()];
        running.into_iter().zip(job.by_copy).for_each(|(position, tally)| by_fault[position] = tally);
        job.by_input.iter_mut().for_each(|tally| tally.masked += unchanged);
        Ok(FaultTallies { by_fault, by_input: job.by_input })
    }

    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let places = places_of(copies);
        let plan = self.counting(&Plan::new(&self.graph, Origin::Masks(&places), &[self.graph.output]));
        let mut job = Counting::new(Copies::Masks(masks(&self.graph, &self.profile, copies, &places)), &self.answers);
        self.runner.run(&plan, &mut job, watch)?;
        self.settled.wide += (copies.len() * self.answers.predictions.len()) as u64;
        Ok(job.copy_tallies())
    }

    fn observe(
        &mut self,
        copies: &[Corruption],
        values: &[ValueId],
        sink: Option<&mut dyn FnMut(Sighting<'_>)>,
        watch: &dyn Watch,
    ) -> Result<Observations> {
        let places = places_of(copies);
        let (rule, rounds) = (self.answers.rule, self.answers.rounds);
        let finish = Finish::Observe { rule, rounds, whole: sink.is_some() };
        let plan = Plan::new(&self.graph, Origin::Masks(&places), &[&[self.graph.output], values].concat());
        let plan = Program::new(&self.graph, &self.profile, &plan, finish);
        let counting = Counting::new(Copies::Masks(masks(&self.graph, &self.profile, copies, &places)), &self.answers);
        let comparisons = vec![Comparison::default(); values.len()];
        let mut job = Observing { graph: &self.graph, counting, values, sink, comparisons };
        self.runner.run(&plan, &mut job, watch)?;
        Ok(Observations { comparisons: job.comparisons, copies: job.counting.copy_tallies() })
    }

    fn usage(&self) -> Usage {
        let (times, settled) = (self.runner.times, &self.settled);
        Usage {
            stages: vec![
                ("golden pass", times.golden),
                ("preparing batches", times.preparing),
                ("waiting for the device", times.waiting),
                ("adding up counters", times.counting),
            ],
            shortcuts: vec![
                ("stored value unchanged", settled.unchanged),
                ("equal to golden again", settled.stopped),
                ("narrow start, run to the end", settled.narrow),
                ("wide throughout", settled.wide),
            ],
        }
    }
}

fn places_of(copies: &[Corruption]) -> Vec<Place> {
    let mut places: Vec<Place> = copies.iter().flat_map(Corruption::places).map(|(place, _)| place).collect();
    places.sort_unstable();
    places.dedup();
    places
}

fn masks<'a>(graph: &'a Graph, profile: &'a Profile, corruptions: &'a [Corruption], places: &[Place]) -> Masks<'a> {
    let patcher = Patcher::new(graph, profile, places);
    Masks { corruptions, patcher, room: profile.limits.scratch, flips: HashMap::new() }
}

/// Refuses a network with something that cannot be cut small enough for the device.
fn check_fit(graph: &Graph, profile: &Profile, device: &str) -> Result<()> {
    let (network, limits) = (&graph.network, &profile.limits);
    let refuse =
        |what: String| Err(Error::Invalid(format!("{what} for {device}; use another device, or --device cpu")));
    if 4 * graph.elements(network.input) > limits.binding {
        return refuse("the input is too large".into());
    }
    for (index, node) in network.nodes.iter().enumerate() {
        let arrays = Array::of_node(network, index, profile).into_iter().map(|(_, words)| words);
        if arrays.chain([4 * graph.elements(node.output)]).any(|words| words > limits.binding) {
            return refuse(format!("node {:?} is too large", node.name));
        }
    }
    // A box loops over its classes twice.
    match network.heads.iter().find(|head| 2 * (head.classes + 1) > limits.loops) {
        Some(head) => refuse(format!("a head with {} classes is too large", head.classes)),
        None => Ok(()),
    }
}
