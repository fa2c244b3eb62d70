//! Runs plans on an adapter.

use std::sync::Arc;
use std::time::Duration;

use super::answers;
use super::arrays::Array;
use super::counting::Counting;
use super::lower::{Finish, Program};
use super::observing::Observing;
use super::runner::Runner;
use super::systolic;
use crate::dataset::Dataset;
use crate::engine::executor::{Answers, Backend, Copies, Executor, Flips, Observer, Recorder};
use crate::engine::gpu::{Device, Profile};
use crate::engine::{Engine, Watch};
use crate::error::{Error, Result};
use crate::model::network::Network;
use crate::model::op::Op;
use crate::outcome::{Judge, Rule};
use crate::plan::{Graph, Plan};

pub type NetworkEngine = Executor<OnAdapter>;

pub struct OnAdapter {
    pub(super) profile: Profile,
    pub(super) runner: Runner,
    /// The number of rounds of non-maximum suppression that a detector's judge needs.
    pub(super) rounds: usize,
    pub(super) programs: Programs,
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
        check_fit(&graph, rule, &profile, &device.info().name)?;
        let mut runner = Runner::new(device, profile, graph.clone(), dataset.clone());
        let (predictions, rounds) = answers::fetch(&mut runner, &dataset, rule, watch)?;
        let backend = OnAdapter { profile, runner, rounds, programs: Programs::default() };
        Ok(Self::on(backend, Answers::new(graph, dataset, rule, predictions), profile.shortcuts))
    }
}

/// The last plan that was run for counts, for outputs and for both, each with its programs.
#[derive(Default)]
pub struct Programs([Option<LoweredPlan>; 3]);

type LoweredPlan = (Arc<Plan>, Arc<[Program]>);

impl Programs {
    /// The programs that run `plan` for `recorder`. A detector's judge takes `rounds` rounds.
    pub fn of(
        &mut self,
        plan: &Arc<Plan>,
        recorder: &Recorder<'_>,
        profile: &Profile,
        rounds: usize,
    ) -> Arc<[Program]> {
        let (last, finish) = match recorder.wants_outputs() {
            false if recorder.sink.is_some() => (&mut self.0[2], Finish::Show { rule: recorder.answers.rule, rounds }),
            false => (&mut self.0[0], Finish::Count { rule: recorder.answers.rule, rounds }),
            true => (&mut self.0[1], Finish::Fetch),
        };
        last.take_if(|(last, _)| !Arc::ptr_eq(last, plan));
        // The device's filter knows only one limit for each input.
        let compacts = profile.compacts && recorder.screen().is_none_or(|screen| screen.channel_stride == 0);
        let profile = &Profile { compacts, ..*profile };
        let lower = || (plan.clone(), Program::stages(&recorder.answers.graph, profile, plan, finish).into());
        last.get_or_insert_with(lower).1.clone()
    }
}

impl Backend for OnAdapter {
    fn run(
        &mut self,
        plan: &Arc<Plan>,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        let programs = self.programs.of(plan, recorder, &self.profile, self.rounds);
        let mut job = Counting::new((plan, &programs), &self.profile, copies, recorder, self.rounds);
        self.runner.run(plan, &programs, &mut job, watch)
    }

    fn observe(
        &mut self,
        plan: &Arc<Plan>,
        copies: &[Flips<'_>],
        recorder: &mut Recorder<'_>,
        observer: &mut Observer<'_, '_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        let Answers { graph, rule, .. } = recorder.answers;
        let finish = Finish::Observe { rule: *rule, rounds: self.rounds, whole: observer.sink.is_some() };
        let programs = Program::stages(graph, &self.profile, plan, finish);
        let counting = Counting::new((plan, &programs), &self.profile, Copies::Masks(copies), recorder, self.rounds);
        self.runner.run(plan, &programs, &mut Observing { graph, counting, observer }, watch)
    }

    fn outputs(&self, network: Network, dataset: Dataset, watch: &dyn Watch) -> Result<Vec<Vec<f32>>> {
        let (device, network, dataset) = (self.runner.workspace.device.clone(), network.into(), dataset.into());
        Ok(NetworkEngine::new(device, self.profile, network, dataset, Rule::PLAIN, watch)?.golden_outputs())
    }

    fn times(&self) -> Vec<(&'static str, Duration)> {
        let times = self.runner.pace.times;
        vec![
            ("golden pass", self.runner.golden_time),
            ("preparing batches", times.preparing),
            ("waiting for the device", times.waiting),
            ("adding up counters", times.counting),
        ]
    }
}

/// Refuses a network with a part that cannot be split into pieces small enough for the device.
fn check_fit(graph: &Graph, rule: Rule, profile: &Profile, device: &str) -> Result<()> {
    let (network, limits) = (&graph.network, &profile.limits);
    let refuse =
        |what: String| Err(Error::Invalid(format!("{what} for {device}; use another device, or --device native")));
    if 4 * graph.elements(network.input) > limits.binding {
        return refuse("the input is too large".into());
    }
    for (index, node) in network.nodes.iter().enumerate() {
        let arrays = Array::of_node(network, index, profile).into_iter().map(|(_, words)| words);
        let (shares, loops) = match node.op {
            Op::Attention(it) => (it.heads * it.positions * it.positions, it.width.max(3 * it.window)),
            _ => (0, 0),
        };
        if arrays.chain([4 * graph.elements(node.output), 4 * shares]).any(|words| words > limits.binding)
            || loops > limits.loops
        {
            return refuse(format!("node {:?} is too large", node.name));
        }
    }
    if let Some(layer) = systolic::too_large(network, limits) {
        return refuse(format!("with --systolic, the layer of {:?} is too large", layer.name));
    }
    if rule.task.judge() == Judge::Direction && 2 * graph.elements(graph.output) > limits.loops {
        return refuse("the embedding is too long".into());
    }
    // The detection kernel loops twice over the classes of a box.
    match network.heads.iter().find(|head| 2 * (head.classes + 1) > limits.loops) {
        Some(head) => refuse(format!("a head with {} classes is too large", head.classes)),
        None => Ok(()),
    }
}
