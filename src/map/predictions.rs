//! Predicts a few tensors at a time, on a few inputs at a time, so that their golden tensors and gradients fit in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use rayon::prelude::*;

use super::part::{Count, Part};
use crate::engine::native::LANES;
use crate::engine::native::prediction::{LaneData, LaneSource, Predictor, Readers, Ready};
use crate::error::{Error, Result};
use crate::gradient::probes::Probes;
use crate::gradient::{BackwardPass, Wanted, runs};
use crate::memory;
use crate::monitor::{Monitor, Progress, StopOnly};
use crate::plan::Graph;
use crate::subject::Subject;

/// The bytes of tensors and predictions that are held at a time, unless one tensor needs more.
const ROOM: usize = 384 << 20;
const ELEMENT_BYTES: usize = LANES * size_of::<f32>();
const MOST_LANE_GROUPS: usize = 32;
/// The elements whose faults one thread predicts together.
const BLOCK_ELEMENTS: usize = 64;
/// The fewest and the most probes of a task that looks at many things.
const PROBES: [usize; 2] = [4, 64];
/// Within those bounds, a model gets as many probes as keep one input's backward passes to this many multiply-adds, or
/// else a quarter of the most, and the gradients of its largest tensor to this many elements.
const PROBE_WORK: u64 = 1 << 30;
const PROBE_ELEMENTS: usize = 1 << 25;

pub struct Predictions<'a> {
    pub subject: &'a Subject,
    pub graph: Arc<Graph>,
    pub monitor: &'a dyn Monitor,
}

/// Counts the trials that have been predicted.
struct Meter<'a> {
    monitor: &'a dyn Monitor,
    started: Instant,
    done: AtomicU64,
    inputs: u64,
    faults: u64,
}

impl Meter<'_> {
    fn advance(&self, trials: u64) -> Result<()> {
        let done = (self.done.fetch_add(trials, Ordering::Relaxed) + trials) / self.inputs;
        self.monitor.progress(Some(Progress::even("predictions", done, self.faults, self.started)));
        self.monitor.check()
    }
}

impl Predictions<'_> {
    /// Hands `finish` the position of each of `parts` in turn, with the number of predicted Unsafe trials in each of its
    /// slots. Gives the most probes that an input had.
    pub fn run<C: Count>(
        &self,
        parts: &[Part<'_>],
        mut finish: impl FnMut(usize, &[C]) -> Result<()>,
    ) -> Result<usize> {
        let Self { subject: Subject { dataset, hardware, rule, .. }, graph, monitor } = self;
        memory::release_freed();
        let needs_of = |parts: &[Part<'_>]| Readers::needs(graph, parts.iter().map(|part| &part.readers));
        let output = [Wanted::golden(graph.output)];
        let pass = BackwardPass::new(graph, &[&needs_of(parts).wanted()[..], &output].concat())?;
        let evaluate = |network, dataset| {
            hardware.outputs(network, dataset, &StopOnly(*monitor)).map_err(|error| match error {
                Error::Invalid(cause) => Error::Invalid(format!("the backward pass has failed, since in it {cause}")),
                other => other,
            })
        };
        let (rows, mut outputs) =
            (Vec::from_iter((0..dataset.len()).map(|at| (dataset.input(at), &[][..]))), Vec::new());
        pass.fetch(&output, &rows, &evaluate, |_, _, golden| outputs.push(golden.to_vec()))?;
        let probes_of =
            |at: usize| Probes::new(&graph.network, rule, &outputs[at], dataset.input(at), self.most_probes());
        let probes =
            (0..dataset.len()).into_par_iter().map(|input| probes_of(input).list.len()).max().unwrap_or(0).max(1);

        let (source, predictor) = (
            LaneSource { graph, pass: &pass, dataset, evaluate: &evaluate },
            Predictor::new(graph.clone(), *rule, parts.iter().map(|part| &part.readers)),
        );
        let (inputs, faults) = (dataset.len() as u64, parts.iter().map(Part::faults).sum());
        let meter = Meter { monitor: *monitor, started: Instant::now(), done: AtomicU64::new(0), inputs, faults };
        let tensor_bytes = |parts: &[Part<'_>]| needs_of(parts).elements(graph, probes) * ELEMENT_BYTES;
        let count_bytes = |parts: &[Part<'_>]| parts.iter().map(Part::slots).sum::<usize>() * size_of::<C>();
        for group in runs(parts.chunks(1).map(|part| tensor_bytes(part) + count_bytes(part)), ROOM) {
            let own = &parts[group.clone()];
            let lane_groups =
                (ROOM / tensor_bytes(own).max(1)).clamp(1, MOST_LANE_GROUPS.min(dataset.len().div_ceil(LANES)));
            let work = format_args!("predicting the faults of {}", own[0].site.name);
            memory::require(lane_groups * tensor_bytes(own) + count_bytes(own), work, "leave it out with --tensors")?;
            let mut counts = Vec::from_iter(own.iter().map(|part| bytemuck::zeroed_vec::<C>(part.slots())));
            for first in (0..dataset.len()).step_by(lane_groups * LANES) {
                let inputs = first..dataset.len().min(first + lane_groups * LANES);
                let probes: Vec<Probes> = inputs.clone().into_par_iter().map(probes_of).collect();
                let data = LaneData::fetch(source, &needs_of(own), inputs.clone(), &probes)?;
                for (part, counts) in own.iter().zip(&mut counts) {
                    let ready = Vec::from_iter(data.iter().map(|data| predictor.ready(&part.readers, data)));
                    hardware.on_its_threads(|| {
                        add_counts(part, &ready, counts, &|faults| meter.advance(faults * inputs.len() as u64))
                    })?;
                }
            }
            group.zip(counts).try_for_each(|(position, counts)| finish(position, &counts))?;
            memory::release_freed();
        }
        monitor.progress(None);
        Ok(probes)
    }

    fn most_probes(&self) -> usize {
        let largest = self.graph.roots().map(|value| self.graph.elements(value)).fold(1, usize::max);
        let by_work = ((PROBE_WORK / self.graph.work().max(1)) as usize).max(PROBES[1] / 4);
        by_work.min(PROBE_ELEMENTS / largest).clamp(PROBES[0], PROBES[1])
    }
}

/// Adds the predicted Unsafe trials on each lane group that is `ready` to `counts`. `advance` is told of the faults done.
fn add_counts<C: Count>(
    part: &Part<'_>,
    ready: &[Ready<'_>],
    counts: &mut [C],
    advance: &(dyn Fn(u64) -> Result<()> + Sync),
) -> Result<()> {
    let size = BLOCK_ELEMENTS * if part.listed.is_some() { 1 } else { usize::from(part.site.width) };
    counts.par_chunks_mut(size).enumerate().try_for_each(|(block, counts)| {
        let (slots, mut faults) = (block * size..block * size + counts.len(), Vec::with_capacity(size));
        part.each_fault(slots.clone(), |_, fault| faults.push(fault));
        let mut found = vec![0; faults.len()];
        ready.iter().try_for_each(|ready| ready.count(&faults, &mut found))?;
        let mut found = found.into_iter();
        part.each_fault(slots.clone(), |slot, _| {
            if let Some(more @ 1..) = found.next() {
                let count = &mut counts[slot - slots.start];
                *count = C::try_from((*count).into() + more).ok().expect("the type can count all inputs");
            }
        });
        advance(faults.len() as u64)
    })
}
