//! One submission: some jobs on one slab of inputs, and the counters that come back.

use std::ops::Range;

use super::kernels::{Kernels, TREES_AT_ONCE, Variant, WORKGROUP};
use super::tables::Tables;
use crate::engine::gpu::params::{Params, params};
use crate::engine::gpu::{Buffer, Device, Dispatch, miscount};
use crate::engine::{CopyTally, Strays};
use crate::error::Result;
use crate::model::forest::Forest;
use crate::outcome::Tally;

/// The counters of one job, as `shaders/forest/trial.wgsl` numbers them.
const COUNTERS: usize = 9;

params! {
    struct TrialParams {
        parts: u32, job_count: u32, trial_count: u32, inputs: u32, first_input: u32, after_jobs: u32, trees_done: u32,
    }
}

/// Consecutive inputs on the device, few enough for one binding and one submission.
pub struct Slab {
    pub inputs: Range<usize>,
    pub values: Buffer,
    /// Each input's golden record, and then the golden ends.
    pub golden: Buffer,
}

/// What stays on the device for every batch of one forest.
pub struct Bench {
    pub tables: Tables,
    pub kernels: Kernels,
    pub nodes: Buffer,
    pub words: Buffer,
    /// Each has room for the largest batch.
    pub ends: Buffer,
    pub sums: Buffer,
}

pub struct Batch<'a> {
    pub variant: Variant,
    pub slab: &'a Slab,
    pub job_count: usize,
    pub jobs: &'a Buffer,
    /// (job, input) for each trial of a listed variant. Otherwise every job meets every input.
    pub trials: &'a [[u32; 2]],
    pub nodes: &'a Buffer,
    pub words: &'a Buffer,
}

impl Batch<'_> {
    /// The counts of each job, and then for a listed variant those of each input.
    pub fn count(&self, device: &Device, forest: &Forest, bench: &Bench) -> Result<Vec<CopyTally>> {
        let rows = self.job_count + if self.variant.listed { self.slab.inputs.len() } else { 0 };
        let (words, lanes) = (rows * COUNTERS * self.lanes(), self.lanes());
        let (trials, counters) = (device.upload(self.trials)?, self.counters(device)?);
        let fetched = device.run(&self.dispatches(forest, bench, &trials, &counters), &[(&counters, words)])?;
        let tallies: Vec<CopyTally> = fetched[0].chunks(COUNTERS * lanes).map(|row| tally(row, lanes)).collect();
        self.check(&tallies)?;
        Ok(tallies)
    }

    /// The ends of the walks, slot after slot, and the sums, sum after sum. Each has an entry for every trial.
    pub fn trace(&self, device: &Device, forest: &Forest, bench: &Bench) -> Result<(Vec<u32>, Vec<f32>)> {
        let (trials, counters) = (device.buffer(0)?, self.counters(device)?);
        let mut dispatches = self.dispatches(forest, bench, &trials, &counters);
        dispatches.pop();
        let sizes = [forest.trees.len(), forest.sums()].map(|parts| parts * self.trial_count());
        let mut fetched = device.run(&dispatches, &[(&bench.ends, sizes[0]), (&bench.sums, sizes[1])])?;
        let sums = bytemuck::pod_collect_to_vec(&fetched[1]);
        Ok((fetched.swap_remove(0), sums))
    }

    /// The sets of counters that a job has.
    fn lanes(&self) -> usize {
        if self.variant.listed { 1 } else { WORKGROUP }
    }

    fn after_jobs(&self) -> usize {
        self.job_count * COUNTERS * self.lanes()
    }

    fn counters(&self, device: &Device) -> Result<Buffer> {
        let more = if self.variant.listed { self.slab.inputs.len() * COUNTERS } else { self.trial_count() };
        device.buffer(self.after_jobs() + more)
    }

    fn trial_count(&self) -> usize {
        if self.variant.listed { self.trials.len() } else { self.job_count * self.slab.inputs.len() }
    }

    /// The walk, the sums, and last the judge.
    pub fn dispatches<'a>(
        &'a self,
        forest: &Forest,
        bench: &'a Bench,
        trials: &'a Buffer,
        counters: &'a Buffer,
    ) -> Vec<Dispatch<&'a Buffer>> {
        let Slab { inputs, values, golden } = self.slab;
        let lanes = match self.variant.listed {
            true => self.trials.len().next_multiple_of(WORKGROUP),
            false => self.job_count * inputs.len().next_multiple_of(WORKGROUP),
        };
        let dispatch = |kernel, parts: usize, trees_done: usize, reads: &[&'a Buffer], writes: &[&'a Buffer]| {
            let params = Params::of(TrialParams {
                parts: parts as u32,
                job_count: self.job_count as u32,
                trial_count: self.trial_count() as u32,
                inputs: inputs.len() as u32,
                first_input: inputs.start as u32,
                after_jobs: self.after_jobs() as u32,
                trees_done: trees_done as u32,
            });
            Dispatch {
                kernel,
                params,
                reads: [&[self.jobs, trials], reads].concat(),
                writes: [writes, &[counters]].concat(),
                invocations: lanes * parts,
            }
        };
        let [walk, sum, judge] = bench.kernels.of(self.variant);
        let walks = if self.variant.one_tree { 1 } else { forest.trees.len() };
        let mut dispatches = vec![dispatch(walk, walks, 0, &[self.nodes, self.words, golden, values], &[&bench.ends])];
        for done in (0..bench.tables.longest_sum).step_by(TREES_AT_ONCE) {
            let reads = [self.nodes, self.words, golden, &bench.ends];
            let parts = forest.sums().div_ceil(bench.kernels.sums_at_once(self.variant));
            dispatches.push(dispatch(sum.clone(), parts, done, &reads, &[&bench.sums]));
        }
        dispatches.push(dispatch(judge, 1, 0, &[golden, &bench.sums], &[]));
        dispatches
    }

    fn check(&self, tallies: &[CopyTally]) -> Result<()> {
        let mut sent = vec![if self.variant.listed { 0 } else { self.slab.inputs.len() as u64 }; tallies.len()];
        for &[job, input] in self.trials {
            sent[job as usize] += 1;
            sent[self.job_count + input as usize] += 1;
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
    let [masked, safe, r#unsafe, top1_changed, non_finite, correct, flips, out_of_range, endless] = totals;
    let tally = Tally { masked, safe, r#unsafe, top1_changed, non_finite };
    CopyTally { tally, correct, flips, strays: Strays { out_of_range, endless } }
}
