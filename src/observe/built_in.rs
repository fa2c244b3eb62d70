//! `bitstorm observe`: the ten built-in observers, from settings to result files.

use std::time::Instant;

use serde::Serialize;

use super::ObserveOptions;
use super::arrays::{self, Arrays};
use super::copies::Copies;
use super::figures::{self, TensorFigures};
use super::outcomes::{Counter, Counts};
use super::replay::Replay;
use super::scene::{Scene, Values, Version};
use crate::campaign::options::file;
use crate::campaign::run::{PerFault, Verification, verify};
use crate::campaign::store::{Header, Preamble, files};
use crate::campaign::subject::{self, Golden};
use crate::campaign::{Monitor, StopOnly};
use crate::engine::Engine;
use crate::error::Result;

/// `summary.json`.
#[derive(Clone, Debug, Serialize)]
pub struct ObserveSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    /// If so, nothing was run and there are no figures.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(flatten)]
    pub golden: Golden,
    /// The faulty copies of the model: one for each fault, or for each repeat at a rate.
    pub copies: u64,
    pub total: Counts,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replay: Option<Replay>,
    /// In the order in which an inference meets them.
    pub tensors: Vec<TensorFigures>,
}

pub fn run(options: &ObserveOptions, monitor: &dyn Monitor) -> Result<ObserveSummary> {
    let started = Instant::now();
    let scene = Scene::load(options, monitor)?;
    let mut sha256 = scene.subject.sha256.clone();
    if let Some(list) = &options.selection.fault_list {
        sha256.insert("fault_list".into(), subject::sha256(list)?);
    }
    let header = Header::new("observe", options, &sha256, Vec::new())?;
    let mut summary = ObserveSummary {
        preamble: Preamble::new(&header),
        dry_run: options.dry_run,
        golden: scene.subject.golden_unmeasured(),
        copies: scene.copies.count(),
        total: Counts::default(),
        verify: None,
        replay: None,
        tensors: scene.watched.iter().map(|site| TensorFigures::new(site, &Default::default())).collect(),
    };
    if options.dry_run {
        return Ok(summary);
    }

    let mut engine = scene.subject.engine(monitor)?;
    if let Some(folder) = &options.out {
        files::claim(folder, options.overwrite)?;
    }
    summary.golden = scene.subject.golden(engine.as_mut(), monitor)?;
    observe(&scene, engine.as_mut(), options, &mut summary, monitor)?;
    match (&scene.copies, options.verify) {
        (Copies::Replay(site, fault), _) => {
            summary.replay = Some(Replay::run(&scene.subject, engine.as_mut(), site, *fault, &StopOnly(monitor))?);
        }
        (Copies::Faults(plan), Some(count)) => {
            let draws: Vec<_> = plan.groups.iter().map(|group| 0..group.draws.count()).collect();
            let picks = verify::pick(count, &draws, options.subject.seed);
            let mut reference = scene.subject.reference_engine(monitor)?;
            let watch = StopOnly(monitor);
            summary.verify = Some(Verification::run(plan, &picks, engine.as_mut(), reference.as_mut(), &watch)?);
        }
        _ => {}
    }

    summary.preamble.complete = true;
    summary.preamble.device = Some(scene.subject.hardware.info());
    summary.preamble.seconds = started.elapsed().as_millis() as f64 / 1e3;
    if let Some(folder) = &options.out {
        files::write(&folder.join(figures::FILE), figures::csv(&summary.tensors).as_bytes())?;
        file::write(folder, &header)?;
        files::write_summary(folder, &summary)?;
    }
    Ok(summary)
}

/// Runs all copies, puts their figures and counts into `summary`, and writes the arrays.
fn observe(
    scene: &Scene,
    engine: &mut dyn Engine,
    options: &ObserveOptions,
    summary: &mut ObserveSummary,
    monitor: &dyn Monitor,
) -> Result<()> {
    let out = options.out.as_deref();
    let arrays_out = out.filter(|_| !options.no_arrays);
    let reads: Vec<u64> = scene.watched.iter().map(|site| scene.reads(site) as u64).collect();
    let mut kept = Vec::new();
    for (site, reads) in scene.watched.iter().zip(&reads).filter(|_| arrays_out.is_some()) {
        kept.push(Arrays::new(site, reads.saturating_mul(summary.copies), options.subject.seed)?);
    }
    let mut keep = |Version { site, copy, input, values }: Version<'_>| {
        let (arrays, version) = (&mut kept[site], copy * reads[site] + input as u64);
        match values {
            Values::Computed { golden, faulty } => arrays.see(version, golden, faulty),
            Values::Stored { golden, changes } => arrays.see_changes(version, |element| golden.value(element), changes),
        }
    };
    let per_fault = if options.ber.is_some() { PerFault::None } else { options.per_fault.unwrap_or(PerFault::All) };
    let mut counter = Counter::new(scene, out, per_fault)?;
    let count = |engine: &mut dyn Engine, batch: &[_]| counter.count(engine, batch, &StopOnly(monitor));
    let comparisons = scene.compare(engine, arrays_out.is_some().then_some(&mut keep), count, monitor)?;

    summary.total = counter.finish()?;
    summary.tensors =
        scene.watched.iter().zip(&comparisons).map(|(site, sums)| TensorFigures::new(site, sums)).collect();
    out.map(arrays::remove).transpose()?;
    if let Some(folder) = arrays_out {
        let stems = arrays::stems(scene.watched.iter().map(|site| site.name.as_str()));
        for ((arrays, stem), tensor) in kept.iter().zip(stems).zip(&mut summary.tensors) {
            arrays.write(folder, &stem)?;
            tensor.arrays = Some(stem);
        }
    }
    Ok(())
}
