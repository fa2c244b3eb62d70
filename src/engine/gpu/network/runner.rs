//! Cuts a job into chunks of inputs and batches of copies, and keeps the device busy with them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::golden::Golden;
use super::lower::Program;
use super::workspace::{Chunk, Load, Workspace};
use crate::dataset::Dataset;
use crate::engine::Watch;
use crate::engine::gpu::device::Pending;
use crate::engine::gpu::{Device, Profile};
use crate::error::{Error, Result};
use crate::plan::Graph;

/// The work of the first submission, in multiply-adds: little enough for the slowest adapter.
const FIRST_PACE: f64 = 2e9;
/// The host prepares one batch while the device runs another.
const IN_FLIGHT: usize = 2;

/// Some copies, each to be run on every input under one program.
pub trait Job {
    fn copies(&self) -> usize;

    /// Whether a chunk must be a single input, because each meets its own masks in the stored tensors.
    fn one_input_at_a_time(&self) -> bool {
        false
    }

    /// The contents of [`Slot::Expected`](super::lower::Slot::Expected).
    fn expected(&self, _inputs: &Range<usize>) -> Vec<u32> {
        Vec::new()
    }

    /// The batch of `copies`, or of as many of the first of them as fit, on `inputs`.
    fn load(&mut self, copies: Range<usize>, _inputs: &Range<usize>) -> Load {
        Load { copies: copies.len(), ..Load::default() }
    }

    /// Takes the program's results for a batch. Each copy and input is in exactly one.
    fn take(&mut self, copies: Range<usize>, inputs: &Range<usize>, results: Vec<Vec<u32>>) -> Result<()>;
}

/// Where the runner's time has gone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub golden: Duration,
    pub preparing: Duration,
    pub waiting: Duration,
    pub counting: Duration,
}

pub struct Runner {
    pub workspace: Workspace,
    pub golden: Golden,
    pub times: Times,
    inputs: usize,
    /// The work that takes one submission's time on this device.
    pace: f64,
    flights: VecDeque<Flight>,
    last_landing: Instant,
}

struct Flight {
    pending: Pending,
    copies: Range<usize>,
    inputs: Range<usize>,
    work: f64,
    started: Instant,
}

impl Runner {
    pub fn new(device: Arc<Device>, profile: Profile, graph: Arc<Graph>, dataset: Arc<Dataset>) -> Self {
        Self {
            inputs: dataset.len(),
            golden: Golden::new(&graph, &profile, dataset),
            workspace: Workspace::new(device, graph, profile),
            times: Times::default(),
            pace: FIRST_PACE,
            flights: VecDeque::new(),
            last_landing: Instant::now(),
        }
    }

    /// Runs all of `job`. When the device runs out of memory, it carries on from there with smaller batches.
    pub fn run(&mut self, program: &Program, job: &mut dyn Job, watch: &dyn Watch) -> Result<()> {
        self.flights.clear();
        // Inputs, each with the first copy that they still lack. The last comes next.
        let mut remaining = if job.copies() > 0 { vec![(0..self.inputs, 0)] } else { Vec::new() };
        let mut chunk_inputs = self.cut(program, job);
        while let Some((mut inputs, mut next_copy)) = remaining.pop() {
            if inputs.len() > chunk_inputs {
                remaining.push((inputs.start + chunk_inputs..inputs.end, next_copy));
                inputs.end = inputs.start + chunk_inputs;
            }
            match self.run_chunk(program, job, &inputs, &mut next_copy, watch) {
                Err(Error::OutOfDeviceMemory) => {
                    self.land(0, job, watch)?;
                    self.make_room()?;
                    chunk_inputs = self.cut(program, job);
                    remaining.push((inputs, next_copy));
                }
                other => other?,
            }
        }
        self.land(0, job, watch)
    }

    /// Chooses how many inputs a chunk has.
    fn cut(&mut self, program: &Program, job: &dyn Job) -> usize {
        let Workspace { graph, profile, .. } = &self.workspace;
        let fitting = program.scratch.iter().map(|size| profile.limits.binding / size.per_quad.max(1)).min();
        let most = self.golden.chunk_inputs(graph, profile).min(4 * fitting.unwrap_or(usize::MAX / 4).max(1));
        let chunk_inputs = if job.one_input_at_a_time() { 1 } else { most };
        self.golden.prepare_for(program, chunk_inputs, profile);
        chunk_inputs
    }

    /// The buffers that every batch on `inputs` reads.
    pub fn chunk(&mut self, job: &mut dyn Job, inputs: &Range<usize>, watch: &dyn Watch) -> Result<Chunk> {
        let golden = match self.golden.kept(inputs) {
            Some(golden) => golden,
            None => {
                self.land(0, job, watch)?;
                watch.advance(0)?;
                let started = Instant::now();
                let golden = self.golden.compute(&mut self.workspace, inputs)?;
                self.times.golden += started.elapsed();
                golden
            }
        };
        Ok(Chunk { inputs: inputs.len(), golden, expected: self.workspace.device.upload(&job.expected(inputs))? })
    }

    /// How many copies of `program` on `inputs` make a batch.
    pub fn batch_copies(&self, program: &Program, inputs: &Range<usize>) -> usize {
        let quads = inputs.len().div_ceil(4);
        ((self.pace / program.work(quads) as f64) as usize)
            .clamp(1, program.most_copies(quads, &self.workspace.profile))
    }

    fn run_chunk(
        &mut self,
        program: &Program,
        job: &mut dyn Job,
        inputs: &Range<usize>,
        next_copy: &mut usize,
        watch: &dyn Watch,
    ) -> Result<()> {
        let chunk = self.chunk(job, inputs, watch)?;
        let copy_work = program.work(inputs.len().div_ceil(4)) as f64;
        while *next_copy < job.copies() {
            let started = Instant::now();
            let wanted = self.batch_copies(program, inputs);
            let load = job.load(*next_copy..job.copies().min(*next_copy + wanted), inputs);
            let bound = self.workspace.bind(program, &chunk, &load)?;
            let sent = Instant::now();
            // Some drivers do the work, or wait for the last batch, before this returns.
            let pending = bound.submit(&self.workspace.device)?;
            let (copies, work) = (*next_copy..*next_copy + load.copies, load.copies as f64 * copy_work);
            *next_copy = copies.end;
            self.flights.push_back(Flight { pending, copies, inputs: inputs.clone(), work, started: sent });
            self.times.preparing += sent - started;
            self.times.waiting += sent.elapsed();
            self.land(IN_FLIGHT - 1, job, watch)?;
        }
        Ok(())
    }

    /// Hands over the results of the oldest batches until at most `leave` are in flight.
    fn land(&mut self, leave: usize, job: &mut dyn Job, watch: &dyn Watch) -> Result<()> {
        while let Some(flight) = (self.flights.len() > leave).then(|| self.flights.pop_front()).flatten() {
            let asked = Instant::now();
            // A batch that was sent but cannot be fetched is lost, so this must not pass for a cue to carry on.
            let results =
                self.workspace.device.wait(flight.pending).map_err(|error| Error::Device(error.to_string()))?;
            let landed = Instant::now();
            let busy = landed - flight.started.max(self.last_landing);
            self.last_landing = landed;
            let aim = self.workspace.profile.submission;
            // A small batch says little about the device's speed, unless even it was too slow.
            if flight.work > self.pace / 2.0 || busy > aim {
                let suited = flight.work * aim.as_secs_f64() / busy.as_secs_f64();
                self.pace = suited.clamp(self.pace / 2.0, self.pace * 2.0);
            }
            let trials = flight.copies.len() as u64 * flight.inputs.len() as u64;
            job.take(flight.copies, &flight.inputs, results)?;
            self.times.waiting += landed - asked;
            self.times.counting += landed.elapsed();
            watch.advance(trials)?;
        }
        Ok(())
    }

    /// Frees what can be made again and lowers the limits, until there is nothing left to lower.
    fn make_room(&mut self) -> Result<()> {
        let limits = &mut self.workspace.profile.limits;
        if limits.scratch == 0 && limits.golden == 0 {
            return Err(Error::OutOfDeviceMemory);
        }
        limits.scratch /= 4;
        limits.golden /= 4;
        self.workspace.free_scratch();
        self.golden.forget();
        // Waiting lets the driver take the freed buffers back.
        self.workspace.device.run(&[], &[]).map(drop)
    }
}
