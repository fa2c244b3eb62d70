//! One submission: some jobs on one slab of inputs, and the counters that come back.

use std::ops::Range;
use std::sync::Arc;

use super::kernels::{ForestKernels, JobKind, TREES_AT_ONCE, WORKGROUP};
use super::tables::Tables;
use crate::dataset::Dataset;
use crate::engine::gpu::device::{Buffer, Device, miscount};
use crate::engine::gpu::kernel::Dispatch;
use crate::engine::gpu::params::{Params, params};
use crate::engine::{CopyTally, LostWalks, OutputSink, show_forest_trial};
use crate::error::Result;
use crate::model::forest::Forest;
use crate::outcome::{Rule, Tally, judge};

/// The number of counters of one job, as `shaders/forest/trial.wgsl` numbers them.
const COUNTERS: usize = 10;

params! {
    struct TrialParams {
        parts: u32, job_count: u32, trial_count: u32, inputs: u32, first_input: u32, after_jobs: u32, trees_done: u32,
    }
}

/// Consecutive inputs on the device, few enough for one binding and one submission.
pub struct Slab {
    pub inputs: Range<usize>,
    pub values: Buffer,
    /// Each input's golden record, and then the leaves at which the golden walks end.
    pub golden: Buffer,
    /// Each input's golden scores.
    pub scores: Vec<Vec<f32>>,
}

impl Slab {
    /// Each of `slabs` that holds some of `inputs`, with the inputs that it holds.
    pub fn holding<'a>(slabs: &'a [Self], inputs: &Range<usize>) -> impl Iterator<Item = (&'a Self, Range<usize>)> {
        let shared = |slab: &'a Self| (slab, slab.inputs.start.max(inputs.start)..slab.inputs.end.min(inputs.end));
        slabs.iter().map(shared).filter(|(_, own)| !own.is_empty())
    }
}

/// What stays on the device for every batch of one forest.
pub struct Resident {
    pub device: Arc<Device>,
    pub forest: Arc<Forest>,
    pub data: Arc<Dataset>,
    pub rule: Rule,
    /// The work in one submission, in walks down a tree.
    pub budget: usize,
    pub tables: Tables,
    pub kernels: ForestKernels,
    pub nodes: Buffer,
    pub words: Buffer,
    /// Where each walk ends. Like the buffer of sums, it has room for the largest batch.
    pub ends: Buffer,
    pub sums: Buffer,
}

impl Resident {
    /// How many trials fit one submission. Adding eight leaf values, or judging a sum, costs as much as a walk.
    pub fn trials_at_once(&self, kind: JobKind) -> usize {
        let (trees, sums) = (self.forest.trees.len(), self.forest.sums());
        let walks = if kind.one_tree { 1 } else { trees };
        (self.budget / (walks + sums + self.tables.longest_sum * sums / 8)).max(1)
    }
}

/// Jobs on the device, with the tables that they read.
pub struct Jobs {
    pub kind: JobKind,
    pub count: usize,
    pub records: Buffer,
    pub nodes: Buffer,
    pub words: Buffer,
}

pub struct JobBatch<'a> {
    pub resident: &'a Resident,
    pub slab: &'a Slab,
    pub jobs: &'a Jobs,
    /// The (job, input) of each trial, if the jobs list their inputs. Otherwise every job runs on every input.
    pub trials: &'a [[u32; 2]],
}

impl JobBatch<'_> {
    /// Runs the jobs, and returns the counts of each. If the jobs list their inputs, the counts of each input follow.
    /// A `sink` needs listed inputs. It sees each trial, under the copy that `copy_of` gives for its job.
    pub fn count(&self, sink: Option<OutputSink<'_>>, copy_of: impl Fn(usize) -> usize) -> Result<Vec<CopyTally>> {
        let Resident { device, forest, sums, .. } = self.resident;
        let rows = self.jobs.count + if self.jobs.kind.listed { self.slab.inputs.len() } else { 0 };
        let (words, lanes) = (rows * COUNTERS * self.lanes(), self.lanes());
        let (trials, counters) = (device.upload(self.trials)?, self.counters(device)?);
        let wanted = [(&counters, words), (sums, forest.sums() * self.trials.len())];
        let fetched = device.run(&self.dispatches(&trials, &counters), &wanted[..1 + usize::from(sink.is_some())])?;
        let tallies: Vec<CopyTally> = fetched[0].chunks(COUNTERS * lanes).map(|row| tally(row, lanes)).collect();
        self.check(&tallies)?;
        for (number, &[job, input]) in self.trials.iter().enumerate().filter(|_| sink.is_some()) {
            let sums = fetched[1][number..].iter().step_by(self.trials.len()).map(|&bits| f32::from_bits(bits));
            let (scores, input) = (forest.scores(&Vec::from_iter(sums)), self.slab.inputs.start + input as usize);
            let tally =
                judge::forest(forest, &self.slab.scores[input - self.slab.inputs.start], &scores, &self.resident.rule);
            show_forest_trial(sink, forest, [copy_of(job as usize), input], &scores, tally);
        }
        Ok(tallies)
    }

    /// Runs the jobs, and returns where each tree's walk ends and then each sum of leaves. Both have an entry for every
    /// trial.
    pub fn trace(&self) -> Result<(Vec<u32>, Vec<f32>)> {
        let resident @ Resident { device, forest, .. } = self.resident;
        let (trials, counters) = (device.buffer(0)?, self.counters(device)?);
        let mut dispatches = self.dispatches(&trials, &counters);
        dispatches.pop();
        let sizes = [forest.trees.len(), forest.sums()].map(|parts| parts * self.trial_count());
        let mut fetched = device.run(&dispatches, &[(&resident.ends, sizes[0]), (&resident.sums, sizes[1])])?;
        let sums = bytemuck::pod_collect_to_vec(&fetched[1]);
        Ok((fetched.swap_remove(0), sums))
    }

    /// The number of sets of counters that a job has.
    fn lanes(&self) -> usize {
        if self.jobs.kind.listed { 1 } else { WORKGROUP }
    }

    fn after_jobs(&self) -> usize {
        self.jobs.count * COUNTERS * self.lanes()
    }

    fn counters(&self, device: &Device) -> Result<Buffer> {
        let more = if self.jobs.kind.listed { self.slab.inputs.len() * COUNTERS } else { self.trial_count() };
        device.buffer(self.after_jobs() + more)
    }

    fn trial_count(&self) -> usize {
        if self.jobs.kind.listed { self.trials.len() } else { self.jobs.count * self.slab.inputs.len() }
    }

    /// The dispatches that walk the trees, add up the sums, and last judge the trials.
    pub fn dispatches<'a>(&'a self, trials: &'a Buffer, counters: &'a Buffer) -> Vec<Dispatch<&'a Buffer>> {
        let (Slab { inputs, values, golden, .. }, resident) = (self.slab, self.resident);
        let (Jobs { records, nodes, words, .. }, forest) = (self.jobs, &resident.forest);
        let lanes = match self.jobs.kind.listed {
            true => self.trials.len().next_multiple_of(WORKGROUP),
            false => self.jobs.count * inputs.len().next_multiple_of(WORKGROUP),
        };
        let dispatch = |kernel, parts: usize, trees_done: usize, reads: &[&'a Buffer], writes: &[&'a Buffer]| {
            let params = Params::of(TrialParams {
                parts: parts as u32,
                job_count: self.jobs.count as u32,
                trial_count: self.trial_count() as u32,
                inputs: inputs.len() as u32,
                first_input: inputs.start as u32,
                after_jobs: self.after_jobs() as u32,
                trees_done: trees_done as u32,
            });
            Dispatch {
                kernel,
                params,
                reads: [&[records, trials], reads].concat(),
                writes: [writes, &[counters]].concat(),
                invocations: lanes * parts,
            }
        };
        let [walk, sum, judge] = resident.kernels.of(self.jobs.kind);
        let walks = if self.jobs.kind.one_tree { 1 } else { forest.trees.len() };
        let mut dispatches = vec![dispatch(walk, walks, 0, &[nodes, words, golden, values], &[&resident.ends])];
        for done in (0..resident.tables.longest_sum).step_by(TREES_AT_ONCE) {
            let reads = [nodes, words, golden, &resident.ends];
            let parts = forest.sums().div_ceil(resident.kernels.sums_at_once(self.jobs.kind));
            dispatches.push(dispatch(sum.clone(), parts, done, &reads, &[&resident.sums]));
        }
        dispatches.push(dispatch(judge, 1, 0, &[golden, &resident.sums], &[]));
        dispatches
    }

    fn check(&self, tallies: &[CopyTally]) -> Result<()> {
        let mut sent = vec![if self.jobs.kind.listed { 0 } else { self.slab.inputs.len() as u64 }; tallies.len()];
        for &[job, input] in self.trials {
            sent[job as usize] += 1;
            sent[self.jobs.count + input as usize] += 1;
        }
        if tallies.iter().map(|counted| counted.tally.trials()).eq(sent) {
            return Ok(());
        }
        Err(miscount())
    }
}

fn tally(row: &[u32], lanes: usize) -> CopyTally {
    let totals: [u64; COUNTERS] =
        std::array::from_fn(|counter| row[counter * lanes..][..lanes].iter().map(|&count| u64::from(count)).sum());
    let [masked, safe, r#unsafe, top1_changed, non_finite, correct, flips, out_of_range, endless, correct_not_finite] =
        totals;
    let tally = Tally { masked, safe, r#unsafe, top1_changed, non_finite, ..Tally::default() };
    CopyTally {
        tally,
        correct,
        correct_not_finite,
        flips,
        lost_walks: LostWalks { out_of_range, endless },
        ..CopyTally::default()
    }
}
