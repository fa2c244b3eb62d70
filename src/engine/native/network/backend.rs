//! Runs plans on the processor's own cores, a chunk of inputs at a time.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rayon::ThreadPool;

use super::batch::{Batch, Golden, Setting};
use super::head::Head;
use super::room::{Purpose, Room};
use super::rounds::{Rounds, batch_lane_groups, grid_lane_group, stage_work};
use super::stored::StoredOperands;
use super::tensor::{LANES, Octet, lane_of};
use super::threads::share_out;
use crate::dataset::Dataset;
use crate::engine::executor::{Answers, Backend, Copies, Executor, Flips, GoldenCache, GoldenSet, Observer, Recorder};
use crate::engine::native::level::level;
use crate::engine::native::thread_pool;
use crate::engine::{Engine, Watch, golden_not_finite};
use crate::error::Result;
use crate::memory::{self, FreeMemory};
use crate::model::network::Network;
use crate::outcome::{Rule, judge};
use crate::plan::{Graph, Origin, Plan, Shortcuts};

/// The cost of gathering one element of a trial, in multiply-adds of the matrix kernel.
const PACKING_COST: u64 = 12;

pub type NetworkEngine = Executor<OnCores>;

pub struct OnCores {
    graph: Arc<Graph>,
    dataset: Arc<Dataset>,
    stored: StoredOperands,
    pool: Arc<ThreadPool>,
    golden: GoldenCache<Golden>,
    /// What judges a language model's trials, once one has needed it.
    head: Option<Head>,
    /// The floats of golden tensors that there is room for.
    pub(super) room: usize,
    /// The most bytes of observed values that have been found to fit.
    observed_bytes: usize,
    golden_time: Duration,
    trial_time: Duration,
}

/// The vector instructions that the kernels use on this processor.
pub fn instructions() -> String {
    format!("{:?}", level()).split('(').next().unwrap_or_default().to_lowercase()
}

impl NetworkEngine {
    /// Runs the golden pass, and refuses one whose outputs are not finite.
    pub fn new(
        pool: Arc<ThreadPool>,
        network: Arc<Network>,
        dataset: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        Self::for_purpose(Purpose::Trials, pool, network, dataset, rule, watch)
    }

    /// Like [`Self::new`], and keeps only what serves `purpose`. It refuses a network that does not fit in memory.
    pub fn for_purpose(
        purpose: Purpose,
        pool: Arc<ThreadPool>,
        network: Arc<Network>,
        dataset: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        network.check_task(rule.task)?;
        if purpose == Purpose::Trials {
            // What an earlier engine freed can serve only the threads that allocated it.
            memory::release_freed();
        }
        let (graph, threads) = (Arc::new(Graph::new(network)), pool.current_num_threads());
        let room = Room::plan(&graph.network, (dataset.len(), threads), purpose, FreeMemory::for_wish)?;
        let pool = if room.threads < threads { thread_pool(Some(room.threads))? } else { pool };
        let mut backend = OnCores {
            stored: pool.install(|| StoredOperands::new(&graph, room.decoded_bytes)),
            golden: GoldenCache::new(graph.clone(), LANES),
            head: None,
            graph: graph.clone(),
            dataset: dataset.clone(),
            pool,
            room: room.golden_bytes / size_of::<f32>(),
            observed_bytes: 0,
            golden_time: Duration::ZERO,
            trial_time: Duration::ZERO,
        };
        let (plan, mut predictions) = (Plan::new(&graph, Origin::Masks(&[]), &[graph.output]), Vec::new());
        for inputs in backend.chunks(&plan, 0..dataset.len(), false) {
            let outputs = &backend.golden(&inputs, watch)?[&graph.root(graph.output)];
            for (offset, input) in inputs.enumerate() {
                let outputs = Vec::from_iter(lane_of(&outputs[offset / LANES], offset % LANES));
                if !judge::all_finite(&outputs) {
                    return Err(golden_not_finite(dataset.positions[input]));
                }
                predictions.push(judge::prediction(&graph.network, &rule, outputs));
            }
        }
        Ok(Self::on(backend, Answers::new(graph, dataset, rule, predictions), Shortcuts::all(PACKING_COST)))
    }
}

impl OnCores {
    /// Cuts a span of inputs into nearly equal chunks whose golden values fit, and gets ready for `plan` on them.
    fn chunks(&mut self, plan: &Plan, span: Range<usize>, one_at_a_time: bool) -> Vec<Range<usize>> {
        let (inputs, floats) = (span.len(), self.graph.roots().map(|value| self.graph.elements(value)).sum::<usize>());
        let (lane_groups, most) =
            (inputs.div_ceil(LANES).max(1), (self.room / 3 / floats / LANES).max(self.pool.current_num_threads()));
        let size = if one_at_a_time { 1 } else { LANES * lane_groups.div_ceil(lane_groups.div_ceil(most)) };
        self.golden.prepare(plan, self.dataset.len(), &span, size, self.room);
        span.clone().step_by(size).map(|first| first..span.end.min(first + size)).collect()
    }

    /// Gives up all decoded weights, as where memory is short.
    #[cfg(test)]
    pub(super) fn decode_for_each_use(&mut self) {
        self.stored = StoredOperands::new(&self.graph, 0);
    }

    fn golden(&mut self, inputs: &Range<usize>, watch: &dyn Watch) -> Result<GoldenSet<Golden>> {
        let (Self { graph, dataset, stored, pool, golden, .. }, started) = (&mut *self, Instant::now());
        let compute = |plan: &Plan, set: &mut GoldenSet<Golden>| {
            let lane_groups = Vec::from_iter(
                (0..inputs.len().div_ceil(LANES)).map(|lane_group| grid_lane_group(0, inputs, lane_group)),
            );
            let bytes = lane_groups.len() * lane_group_bytes(graph, plan);
            memory::require(bytes, "keeping the golden tensors", "lower --threads, or observe fewer tensors")?;
            set.entry(graph.network.input).or_insert_with(|| {
                let values = dataset.side_by_side::<LANES>(inputs);
                Arc::new(
                    values
                        .chunks(dataset.width)
                        .map(|lane_group| lane_group.iter().copied().map(Octet).collect())
                        .collect(),
                )
            });
            let setting = Setting::new(graph, stored, plan, Copies::Masks(&[]), set, inputs.start);
            let run = |lane_groups, threads| {
                let mut batch = Batch::new(&setting, lane_groups, 0, threads);
                batch.run(watch)?;
                watch.advance(0).map(|()| batch.into_results())
            };
            let size = batch_lane_groups(&setting, 0).min(lane_groups.len().div_ceil(pool.current_num_threads()));
            let mut made: Vec<Vec<Vec<Vec<Octet>>>> =
                share_out(pool, size * stage_work(&setting, 0), lane_groups.chunks(size).collect(), run)?;
            for (position, &result) in plan.results.iter().enumerate() {
                let lane_groups = made.iter_mut().flat_map(|results| std::mem::take(&mut results[position]));
                set.insert(plan.value_of(result), Arc::new(lane_groups.collect()));
            }
            Ok(())
        };
        let set = golden.kept(inputs).map_or_else(|| golden.make(inputs, compute), Ok);
        self.golden_time += started.elapsed();
        set
    }

    fn run_observed(
        &mut self,
        plan: &Plan,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        mut observer: Option<&mut Observer<'_, '_>>,
        watch: &dyn Watch,
    ) -> Result<()> {
        let only_counts = observer.is_none() && !recorder.wants_outputs();
        let headless = only_counts.then(|| Head::cut_from(&self.graph.network, plan)).flatten();
        if headless.is_some() && self.head.is_none() {
            self.head = Some(self.pool.install(|| Head::new(&self.graph.network, self.dataset.len())));
        }
        let plan = headless.as_ref().unwrap_or(plan);
        // Each thread holds the faulty form of every observed value until its batch ends.
        let observed =
            observer.as_ref().map_or(0, |_| self.pool.current_num_threads() * lane_group_bytes(&self.graph, plan));
        if observed > self.observed_bytes {
            let golden_and_faulty = 2 * observed - self.observed_bytes;
            memory::require(
                golden_and_faulty,
                "observing the activations",
                "lower --threads, or observe fewer tensors",
            )?;
            self.observed_bytes = observed;
        }
        let asked = if copies.len() > 0 { recorder.inputs.end } else { 0 };
        for inputs in self
            .chunks(plan, recorder.span(), copies.one_input_at_a_time())
            .into_iter()
            .take_while(|chunk| chunk.start < asked)
        {
            let golden = self.golden(&inputs, watch)?;
            let (setting, started) =
                (&Setting::new(&self.graph, &self.stored, plan, copies, &golden, inputs.start), Instant::now());
            let head = headless.as_ref().and(self.head.as_ref());
            let mut rounds =
                Rounds { setting, head, pool: &self.pool, recorder, observer: observer.as_deref_mut(), watch };
            rounds.run(&(inputs.start..inputs.end.min(asked)))?;
            self.trial_time += started.elapsed();
        }
        Ok(())
    }
}

/// The bytes that the results of `plan` take for one lane group of trials.
fn lane_group_bytes(graph: &Graph, plan: &Plan) -> usize {
    plan.results.iter().map(|&result| graph.elements(plan.value_of(result))).sum::<usize>() * size_of::<Octet>()
}

impl Backend for OnCores {
    fn run(
        &mut self,
        plan: &Arc<Plan>,
        copies: Copies<'_>,
        recorder: &mut Recorder<'_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        self.run_observed(plan, copies, recorder, None, watch)
    }

    fn observe(
        &mut self,
        plan: &Arc<Plan>,
        copies: &[Flips<'_>],
        recorder: &mut Recorder<'_>,
        observer: &mut Observer<'_, '_>,
        watch: &dyn Watch,
    ) -> Result<()> {
        self.run_observed(plan, Copies::Masks(copies), recorder, Some(observer), watch)
    }

    fn outputs(&self, network: Network, dataset: Dataset, watch: &dyn Watch) -> Result<Vec<Vec<f32>>> {
        let (pool, network, dataset) = (self.pool.clone(), network.into(), dataset.into());
        Ok(NetworkEngine::for_purpose(Purpose::Screen, pool, network, dataset, Rule::PLAIN, watch)?.golden_outputs())
    }

    fn threads(&self) -> Option<&ThreadPool> {
        Some(&self.pool)
    }

    fn times(&self) -> Vec<(&'static str, Duration)> {
        vec![("golden pass", self.golden_time), ("running the trials", self.trial_time)]
    }
}
