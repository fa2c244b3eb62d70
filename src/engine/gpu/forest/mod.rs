//! Forests on a device: many faulty copies in one dispatch, with only counters coming back.
//!
//! A trial's trees are walked side by side, one invocation each, so that no invocation loops for long.

mod batch;
mod copies;
mod faults;
mod kernels;
mod readers;
mod tables;
#[cfg(test)]
pub(super) mod tests;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::{Buffer, Device, Profile};
use crate::dataset::Dataset;
use crate::engine::{
    CopyTally, Engine, FaultTallies, Observations, Sighting, Usage, Watch, forests_have_no_observers, golden_not_finite,
};
use crate::error::{Error, Result};
use crate::fault::{Corruption, Fault, Place};
use crate::model::forest::Forest;
use crate::model::network::ValueId;
use crate::number::{Format, largest_magnitude};
use crate::outcome::{Prediction, Rule, Tally, Task, judge};
use batch::{Batch, Bench, Slab};
use copies::Copies;
use kernels::{Kernels, Variant, WORKGROUP};
use tables::Tables;

/// The work in one submission, in walks down a tree: about a tenth of a second on a software adapter.
const SOFTWARE_BUDGET: usize = 1 << 22;
const HARDWARE_BUDGET: usize = 1 << 23;
/// A slab is small enough for so many copies to share a submission, and with it the inputs in the cache.
const COPIES_PER_SLAB: usize = 8;
/// Keeps the counters of a submission, which have a set for each lane, within 10 MB.
const COPIES_AT_ONCE: usize = 4096;

pub struct ForestEngine {
    device: Arc<Device>,
    forest: Arc<Forest>,
    data: Arc<Dataset>,
    budget: usize,
    bench: Bench,
    slabs: Vec<Slab>,
    golden: Vec<Prediction>,
    usage: Usage,
}

impl ForestEngine {
    /// Of `profile`, only whether it reads from textures matters to a forest.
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
        // A faulty copy's tables follow the golden ones in one binding.
        if 2 * tables.largest(&forest) > device.binding_words() {
            let name = &device.info().name;
            return Err(Error::Device(format!("the forest is too large for the buffers of {name}; use --device cpu")));
        }
        let bench = Bench {
            kernels: Kernels::new(&forest, rule, textures),
            nodes: device.upload(&tables.nodes)?,
            words: device.upload(&tables.words)?,
            ends: device.buffer(budget.max(forest.trees.len()))?,
            sums: device.buffer(budget.max(forest.sums()))?,
            tables,
        };
        let (slabs, golden, usage) = Default::default();
        let mut engine = Self { device, forest, data, budget, bench, slabs, golden, usage };
        let fitting = engine.trials_at_once(Variant::default()).div_ceil(COPIES_PER_SLAB);
        let fitting = fitting.min(engine.device.binding_words() / engine.data.width);
        let size = if fitting > WORKGROUP { fitting - fitting % WORKGROUP } else { fitting };
        for first in (0..engine.data.len()).step_by(size) {
            engine.add_slab(first..engine.data.len().min(first + size), rule)?;
            watch.advance(0)?;
        }
        if engine.count_copies(&[Corruption::None], &())?[0].tally != Tally::all_masked(engine.data.len() as u64) {
            return Err(Error::Device("the device gave two different answers to the fault-free forest".into()));
        }
        engine.spent("golden pass", started);
        Ok(engine)
    }

    /// Adding eight leaf values, or judging a sum, counts as much as a walk.
    fn trials_at_once(&self, variant: Variant) -> usize {
        let (trees, sums) = (self.forest.trees.len(), self.forest.sums());
        let walks = if variant.one_tree { 1 } else { trees };
        (self.budget / (walks + sums + self.bench.tables.longest_sum * sums / 8)).max(1)
    }

    /// Uploads `inputs`, and runs them without faults.
    fn add_slab(&mut self, inputs: Range<usize>, rule: Rule) -> Result<()> {
        let (forest, data) = (&self.forest, &self.data);
        let values = &data.values[inputs.start * data.width..inputs.end * data.width];
        let values = match &forest.feature_codec {
            codec if codec.format == Format::F32 => self.device.upload(values)?,
            codec => self.device.upload(&values.iter().map(|&value| codec.encode(0, value)).collect::<Vec<_>>())?,
        };
        let mut slab = Slab { inputs, values, golden: self.device.buffer(0)? };
        let (ends, sums) = self.with_copies(&[Corruption::None], |copies, jobs, tables| {
            batch_of_copies(Variant::default(), &slab, copies, jobs, tables).trace(&self.device, forest, &self.bench)
        })?;
        let mut records = Vec::new();
        for (number, input) in slab.inputs.clone().enumerate() {
            let sums: Vec<f32> = sums[number..].iter().step_by(slab.inputs.len()).copied().collect();
            let scores = forest.scores(&sums);
            let answer = forest.finite_answer(&scores).ok_or_else(|| golden_not_finite(data.positions[input]))?;
            let top = judge::argmax(&scores);
            let watched = if rule.task == Task::Classification { &answer[top..=top] } else { &answer };
            let bound = rule.safe_within * largest_magnitude(watched);
            let label = data.labels.as_ref().map_or(u32::MAX, |labels| labels[input]);
            records.extend([label, top as u32, bound.to_bits()]);
            records.extend(sums.iter().chain(&answer).map(|number| number.to_bits()));
            self.golden.push(Prediction::Outputs(answer));
        }
        records.extend(ends);
        slab.golden = self.device.upload(&records)?;
        self.slabs.push(slab);
        Ok(())
    }

    /// Uploads the jobs of `copies`, and their tables where they have their own, for `work`.
    fn with_copies<T>(
        &self,
        copies: &[Corruption],
        work: impl FnOnce(&Copies, &Buffer, [&Buffer; 2]) -> Result<T>,
    ) -> Result<T> {
        let copies = Copies::new(copies, &self.forest, &self.bench.tables);
        let own_or =
            |own: &[u32], golden: &Buffer| if own.is_empty() { Ok(golden.clone()) } else { self.device.upload(own) };
        let nodes = own_or(copies.nodes.as_flattened(), &self.bench.nodes)?;
        let words = own_or(&copies.words, &self.bench.words)?;
        work(&copies, &self.device.upload(&copies.records)?, [&nodes, &words])
    }

    fn count_copies(&self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let mut tallies = Vec::new();
        for alike in copies.chunk_by(|a, b| copies::variant(a) == copies::variant(b)) {
            let variant = copies::variant(&alike[0]);
            let mut at_once = self.trials_at_once(variant) / self.slabs.first().map_or(1, |slab| slab.inputs.len());
            if alike.iter().any(copies::has_own_tables) {
                let room = self.device.binding_words().min(16 * self.budget);
                at_once = at_once.min((room / self.bench.tables.largest(&self.forest)).saturating_sub(1));
            }
            for some in alike.chunks(at_once.clamp(1, COPIES_AT_ONCE)) {
                tallies.extend(self.with_copies(some, |copies, jobs, tables| {
                    let stored = copies.stored_flips.iter().map(|&flips| CopyTally { flips, ..CopyTally::default() });
                    let mut totals: Vec<CopyTally> = stored.collect();
                    for slab in &self.slabs {
                        let batch = batch_of_copies(variant, slab, copies, jobs, tables);
                        let counted = batch.count(&self.device, &self.forest, &self.bench)?;
                        totals.iter_mut().zip(counted).for_each(|(total, counted)| *total += counted);
                        watch.advance((some.len() * slab.inputs.len()) as u64)?;
                    }
                    Ok(totals)
                })?);
            }
        }
        Ok(tallies)
    }

    fn spent(&mut self, stage: &'static str, since: Instant) {
        add_to(&mut self.usage.stages, stage, since.elapsed());
    }
}

fn batch_of_copies<'a>(
    variant: Variant,
    slab: &'a Slab,
    copies: &Copies,
    jobs: &'a Buffer,
    [nodes, words]: [&'a Buffer; 2],
) -> Batch<'a> {
    Batch { variant, slab, job_count: copies.stored_flips.len(), jobs, trials: &[], nodes, words }
}

fn add_to<T: std::ops::AddAssign>(totals: &mut Vec<(&'static str, T)>, name: &'static str, amount: T) {
    match totals.iter_mut().find(|(known, _)| *known == name) {
        Some((_, total)) => *total += amount,
        None => totals.push((name, amount)),
    }
}

impl Engine for ForestEngine {
    fn golden(&self) -> &[Prediction] {
        &self.golden
    }

    fn run_faults(&mut self, place: Place, faults: &[Fault], watch: &dyn Watch) -> Result<FaultTallies> {
        let started = Instant::now();
        let (tallies, walked) = faults::run(self, place, faults, watch)?;
        self.spent("single faults", started);
        let unread = (faults.len() * self.data.len()) as u64 - walked;
        add_to(&mut self.usage.shortcuts, "no changed word on the path", unread);
        add_to(&mut self.usage.shortcuts, "walked", walked);
        Ok(tallies)
    }

    fn run_copies(&mut self, copies: &[Corruption], watch: &dyn Watch) -> Result<Vec<CopyTally>> {
        let started = Instant::now();
        let tallies = self.count_copies(copies, watch)?;
        self.spent("faulty copies", started);
        add_to(&mut self.usage.shortcuts, "walked", (copies.len() * self.data.len()) as u64);
        Ok(tallies)
    }

    fn observe(
        &mut self,
        _copies: &[Corruption],
        _values: &[ValueId],
        _sink: Option<&mut dyn FnMut(Sighting<'_>)>,
        _watch: &dyn Watch,
    ) -> Result<Observations> {
        Err(forests_have_no_observers())
    }

    fn usage(&self) -> Usage {
        self.usage.clone()
    }
}
