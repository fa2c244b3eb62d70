//! Sweeps: accuracy and outcomes against the bit error rate, from settings to result files.

mod options;
mod plan;
mod results;
mod summary;
mod work;

use std::time::Instant;

use serde::{Deserialize, Serialize};

pub use options::SweepOptions;
use plan::{Design, Plan};
use results::Results;
pub use results::merge;
pub use summary::{Curve, SweepSummary};
use work::Passes;

use crate::campaign::driver::drive;
use crate::campaign::store::{Header, Store};
use crate::campaign::subject::Golden;
use crate::campaign::{Monitor, Subject};
use crate::error::Result;
use crate::model::Model;

/// What a journal keeps so that results can be written without the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Context {
    design: Design,
    golden: Golden,
    /// The share of the inputs that have the commonest label.
    commonest_class_accuracy: Option<f64>,
}

/// Runs, resumes or just reports the sweep.
pub fn sweep(options: &SweepOptions, monitor: &dyn Monitor) -> Result<SweepSummary> {
    let started = Instant::now();
    options.store.shard()?;
    let subject = Subject::load(&options.subject, &|all| plan::aim(&options.targets, all), monitor)?;
    let plan = Plan::new(options, &subject.sites(), matches!(subject.model, Model::Forest(_)))?;
    let header = Header::new("sweep", &options.spelt_out(&plan), &subject.sha256, plan.design.units())?;
    let mut store = Store::open(&options.store, header, started, monitor)?;
    if let (true, Some(folder)) = (store.is_finished(), store.folder()) {
        monitor.note(&format!("{}: this sweep is finished; these are its results", folder.display()));
        store.begin(&())?;
        return Results::read(store)?.finish(monitor);
    }

    let mut engine = subject.engine(monitor)?;
    let golden = subject.golden(engine.as_mut(), monitor)?;
    let labels = subject.dataset.labels.as_deref().filter(|_| golden.golden_accuracy.is_some());
    store.begin(&Context { design: plan.design.clone(), golden, commonest_class_accuracy: labels.map(commonest) })?;
    let mut results = Results::read(store)?;
    results.write()?;
    let Results { store, passes, .. } = &mut results;
    let work = Passes { subject: &subject, plan: &plan };
    let driven = drive(&work, engine.as_mut(), &subject.hardware.info(), store, monitor, |block, counts| {
        passes.add(block, counts)
    });
    match driven {
        Ok(_) => results.finish(monitor),
        Err(error) => Err(results.abandon(error)),
    }
}

/// What always answering one class can score. No answer is right for a label that the model lacks.
fn commonest(labels: &[u32]) -> f64 {
    let mut known: Vec<u32> = labels.iter().copied().filter(|&label| label != u32::MAX).collect();
    known.sort_unstable();
    known.chunk_by(u32::eq).map(<[u32]>::len).max().unwrap_or(0) as f64 / labels.len() as f64
}
