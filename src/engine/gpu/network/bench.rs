//! Takes a campaign apart, so that each of its kernels can be timed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::NetworkEngine;
use super::counting::{Copies, Counting};
use super::runner::Job;
use super::workload;
use crate::engine::Engine;
use crate::engine::gpu::{Device, Probe, Profile};
use crate::error::Result;
use crate::fault::Place;
use crate::fault::sampling::{Draws, FaultModel};
use crate::fault::site::Site;
use crate::model::tensor::TensorId;
use crate::outcome::{Rule, Task};

/// Stuck-at faults in the weights of a network shaped like the papers' LeNet, on 37 inputs.
pub struct Bench {
    engine: NetworkEngine,
}

impl Bench {
    pub fn new(device: &Arc<Device>, profile: Profile) -> Result<Self> {
        let rule = Rule { task: Task::Classification, safe_within: 0.05, all_boxes: false };
        let (network, dataset) = (Arc::new(workload::papers_lenet()), Arc::new(workload::inputs()));
        Ok(Self { engine: NetworkEngine::new(device.clone(), profile, network, dataset, rule, &())? })
    }

    pub fn sites(&self) -> Vec<Site> {
        let tensors = self.engine.graph.network.tensors.iter().enumerate();
        tensors
            .map(|(id, tensor)| Site::new(&tensor.name, Place::Stored(TensorId(id)), None, &tensor.shape, 32))
            .collect()
    }

    /// The faults that the engine gets through in a second, measured on a run of at least `enough`.
    pub fn faults_per_second(&mut self, site: &Site, enough: Duration) -> Result<f64> {
        let draws = draws(site);
        let mut count = 16;
        // The first run compiles the kernels.
        self.engine.run_faults(site.place, &draws.range(0..count), &())?;
        loop {
            let (faults, started) = (draws.range(0..count), Instant::now());
            self.engine.run_faults(site.place, &faults, &())?;
            let elapsed = started.elapsed();
            if elapsed >= enough || count == draws.count() {
                return Ok(count as f64 / elapsed.as_secs_f64());
            }
            count = draws.count().min(count * if elapsed < enough / 8 { 8 } else { 2 });
        }
    }

    /// The dispatches of one batch of faults in `site`, at the size that the engine has settled on. Each needs the ones
    /// before it to have run. No trial stops early, so that every kernel does all the work that it is credited with.
    pub fn probes(&mut self, site: &Site) -> Result<Vec<Probe>> {
        let shortcuts = self.engine.profile.shortcuts;
        self.engine.profile.shortcuts.stop_early = false;
        let route = self.engine.route(site.place);
        self.engine.profile.shortcuts = shortcuts;

        let NetworkEngine { graph, runner, answers, .. } = &mut self.engine;
        let (inputs, draws) = (0..answers.predictions.len(), draws(site));
        let injection = route.injection.as_ref().expect("each weight has one reader");
        let (_, mut hits) = injection.hits_by_channel(&graph.network, draws.range(0..draws.count()).iter().enumerate());
        hits.truncate(runner.batch_copies(&route.plan, &inputs));
        let mut job = Counting::new(Copies::Hits(&hits), answers);
        let chunk = runner.chunk(&mut job, &inputs, &())?;
        let bound = runner.workspace.bind(&route.plan, &chunk, &job.load(0..hits.len(), &inputs))?;

        let trials = (hits.len() * inputs.len().next_multiple_of(4)) as u64;
        let probe = |(dispatch, step): (_, &super::lower::Call)| Probe {
            device: runner.workspace.device.clone(),
            dispatch,
            products: trials * step.products,
            elements: trials * step.elements,
        };
        Ok(bound.dispatches.into_iter().zip(&route.plan.calls).map(probe).collect())
    }
}

/// As many faults of `site` as a campaign hands the engine at once.
fn draws(site: &Site) -> Draws {
    Draws::sample(site, FaultModel::StuckAt, 0, FaultModel::StuckAt.population(site).min(1 << 20))
}
