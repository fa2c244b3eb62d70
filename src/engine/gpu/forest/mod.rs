//! Forests on a device: many faulty copies in one dispatch, with only counters coming back.
//!
//! A trial's trees are walked side by side, one invocation each, so that no invocation loops for long.

mod batch;
mod copies;
mod faults;
mod kernels;
mod tables;
#[cfg(test)]
pub(super) mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::device::Device;
use super::profile::Profile;
use crate::dataset::Dataset;
use crate::engine::{CopyTally, Counts, Engine, OutputSink, Request, SortAhead, Usage, Watch, golden_not_finite};
use crate::error::{Error, Result};
use crate::fault::{Corruption, Place};
use crate::model::forest::Forest;
use crate::model::readout::Allowance;
use crate::number::{Format, largest_magnitude};
use crate::outcome::{Prediction, Rule, Tally, Task, judge};
use batch::{JobBatch, Resident, Slab};
use kernels::{ForestKernels, JobKind, WORKGROUP};
use tables::Tables;

/// The work in one submission, in walks down a tree: about a tenth of a second on a software adapter.
const SOFTWARE_BUDGET: usize = 1 << 22;
const HARDWARE_BUDGET: usize = 1 << 23;
/// A slab (a run of inputs on the device) is small enough for this many faulty copies to run on it in one submission,
/// while its inputs stay in the cache.
const COPIES_PER_SLAB: usize = 8;
/// The most copies in one submission. It keeps their counters, which have a set for each lane, within 10 MB.
const COPIES_AT_ONCE: usize = 4096;

pub struct ForestEngine {
    resident: Resident,
    slabs: Vec<Slab>,
    golden: Vec<Prediction>,
    usage: Usage,
}

impl ForestEngine {
    /// Runs the golden pass. The `profile` decides only whether the kernels read from textures.
    pub fn new(
        device: Arc<Device>,
        profile: Profile,
        forest: Arc<Forest>,
        data: Arc<Dataset>,
        rule: Rule,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let budget = if device.info().software { SOFTWARE_BUDGET } else { HARDWARE_BUDGET };
        let textures = profile.fitted_to(&device).textures;
        Self::with_budget(device, textures, forest, data, rule, budget, watch)
    }

    fn with_budget(
        device: Arc<Device>,
        textures: bool,
        forest: Arc<Forest>,
        data: Arc<Dataset>,
        rule: Rule,
        budget: usize,
        watch: &dyn Watch,
    ) -> Result<Self> {
        let started = Instant::now();
        let tables = Tables::new(&forest);
        // Refuse a forest unless one buffer can hold its golden tables and those of one faulty copy.
        if 2 * tables.largest(&forest) > device.binding_words() {
            let name = &device.info().name;
            return Err(Error::Device(format!(
                "the forest is too large for the buffers of {name}; use --device native"
            )));
        }
        let resident = Resident {
            kernels: ForestKernels::new(&forest, rule, textures),
            nodes: device.upload(&tables.nodes)?,
            words: device.upload(&tables.words)?,
            ends: device.buffer(budget.max(forest.trees.len()))?,
            sums: device.buffer(budget.max(forest.sums()))?,
            tables,
            device,
            forest,
            data,
            rule,
            budget,
        };
        let Resident { device, data, .. } = &resident;
        let fitting = resident.trials_at_once(JobKind::default()).div_ceil(COPIES_PER_SLAB);
        let (fitting, inputs) = (fitting.min(device.binding_words() / data.width), data.len());
        let size = if fitting > WORKGROUP { fitting - fitting % WORKGROUP } else { fitting };
        let mut engine = Self { resident, slabs: Vec::new(), golden: Vec::new(), usage: Usage::default() };
        for first in (0..inputs).step_by(size) {
            engine.add_slab(first..inputs.min(first + size), rule)?;
            watch.advance(0)?;
        }
        if *engine.count_copies(&[Corruption::None], &(0..inputs), false, None, &())?.of_fault(0)
            != Tally::all_masked(inputs as u64)
        {
            return Err(Error::Device("the device gave two different answers to the fault-free forest".into()));
        }
        engine.usage.spent("golden pass", started);
        Ok(engine)
    }

    /// Uploads `inputs`, and runs them without faults.
    fn add_slab(&mut self, inputs: Range<usize>, rule: Rule) -> Result<()> {
        let resident @ Resident { device, forest, data, .. } = &self.resident;
        let values = &data.values[inputs.start * data.width..inputs.end * data.width];
        let values = match &forest.feature_codec {
            codec if codec.format == Format::F32 => device.upload(values)?,
            codec => device.upload(&values.iter().map(|&value| codec.encode(0, value)).collect::<Vec<_>>())?,
        };
        let mut slab = Slab { inputs, values, golden: device.buffer(0)?, scores: Vec::new() };
        let (jobs, _) = &copies::upload(&[Corruption::None], resident)?;
        let (ends, sums) = JobBatch { resident, slab: &slab, jobs, trials: &[] }.trace()?;
        let mut records = Vec::new();
        for (number, input) in slab.inputs.clone().enumerate() {
            let sums: Vec<f32> = sums[number..].iter().step_by(slab.inputs.len()).copied().collect();
            let scores = forest.scores(&sums);
            let answer = forest.finite_answer(&scores).ok_or_else(|| golden_not_finite(data.positions[input]))?;
            let top = judge::argmax(&scores);
            let watched = if rule.task == Task::Classification { &answer[top..=top] } else { &answer };
            let largest = largest_magnitude(watched);
            let bounds = (watched.iter().zip(Allowance::each(&forest.allowances)))
                .map(|(&golden, allowance)| allowance.limit(golden, largest, rule.safe_within));
            let label = data.labels.as_ref().map_or(u32::MAX, |labels| labels[input]);
            records.extend([label, top as u32]);
            records.extend(sums.iter().chain(&answer).copied().chain(bounds).map(f32::to_bits));
            self.golden.push(Prediction::Outputs(answer));
            slab.scores.push(scores);
        }
        records.extend(ends);
        slab.golden = device.upload(&records)?;
        self.slabs.push(slab);
        Ok(())
    }

    /// Runs `copies` on `inputs`. With `by_input`, each trial is also counted for its input.
    fn count_copies(
        &self,
        copies: &[Corruption],
        inputs: &Range<usize>,
        by_input: bool,
        sink: Option<OutputSink<'_>>,
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (resident, mut tallies) = (&self.resident, Vec::new());
        let mut of_inputs = vec![Tally::default(); if by_input { inputs.len() } else { 0 }];
        // List the trials one by one if some inputs are left out, counted separately or shown, since a plain grid of
        // copies and inputs can do none of that.
        let listed = by_input || sink.is_some() || inputs.len() < resident.data.len();
        let slab_inputs = self.slabs.first().map_or(1, |slab| slab.inputs.len().min(inputs.len()).max(1));
        for alike in copies.chunk_by(|a, b| copies::kind(a) == copies::kind(b)) {
            let mut at_once = resident.trials_at_once(copies::kind(&alike[0])) / slab_inputs;
            if alike.iter().any(copies::has_own_tables) {
                let room = resident.device.binding_words().min(16 * resident.budget);
                at_once = at_once.min((room / resident.tables.largest(&resident.forest)).saturating_sub(1));
            }
            for some in alike.chunks(at_once.clamp(1, COPIES_AT_ONCE)) {
                let ((mut jobs, stored_flips), first) = (copies::upload(some, resident)?, tallies.len());
                // The shortcut for walks that equal golden keeps its flags in the memory that a list of trials needs
                // for its counters, so it is off for a list.
                jobs.kind = JobKind { listed, follows_golden: jobs.kind.follows_golden && !listed, ..jobs.kind };
                tallies.extend(stored_flips.iter().map(|&flips| CopyTally { flips, ..CopyTally::default() }));
                for (slab, own) in Slab::holding(&self.slabs, inputs) {
                    let in_slab = own.start - slab.inputs.start..own.end - slab.inputs.start;
                    let of_job = |job: usize| in_slab.clone().map(move |input| [job as u32, input as u32]);
                    let trials: Vec<[u32; 2]> = (0..if listed { some.len() } else { 0 }).flat_map(of_job).collect();
                    let counted =
                        JobBatch { resident, slab, jobs: &jobs, trials: &trials }.count(sink, |job| first + job)?;
                    tallies[first..].iter_mut().zip(&counted).for_each(|(total, &counted)| *total += counted);
                    if by_input {
                        let totals = of_inputs[own.start - inputs.start..].iter_mut();
                        totals.zip(&counted[some.len()..][in_slab]).for_each(|(total, own)| *total += own.tally);
                    }
                    watch.advance((some.len() * own.len()) as u64)?;
                }
            }
        }
        Ok(Counts::of_copies(tallies, of_inputs))
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.golden
    }

    fn run(&mut self, request: Request<'_>, watch: &dyn Watch) -> Result<Counts> {
        request.check_for_forest()?;
        let (started, inputs) = (Instant::now(), request.inputs_of(self.golden.len()));
        if let Some((place, faults)) = request.single_faults() {
            let walked = faults::run(&self.resident, &self.slabs, place, faults, &inputs, request.outputs, watch)?;
            self.usage.spent("single faults", started);
            return Ok(walked.with_unread_trials(&mut self.usage));
        }
        let copies = request.as_copies();
        let counts = self.count_copies(&copies, &inputs, request.by_input, request.outputs, watch)?;
        self.usage.spent("faulty copies", started);
        self.usage.settled("walked", (copies.len() * inputs.len()) as u64);
        Ok(counts)
    }

    fn sorter(&mut self, _place: Place) -> Option<SortAhead> {
        None
    }

    fn usage(&self) -> Usage {
        self.usage.clone()
    }
}
