//! Cuts a job into chunks of inputs and batches of trials, and keeps the device busy with them.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::{Batch, Lane, pack};
use super::golden;
use super::lower::{BatchShape, Program};
use super::workspace::{Chunk, Load, Workspace};
use crate::dataset::Dataset;
use crate::engine::Watch;
use crate::engine::executor::GoldenCache;
use crate::engine::gpu::device::Pending;
use crate::engine::gpu::{Buffer, Device, Profile};
use crate::error::{Error, Result};
use crate::plan::{Graph, Plan};

/// The work of the first submission, in multiply-adds: little enough for the slowest adapter.
const FIRST_PACE: f64 = 2e9;
/// The host prepares one batch while the device runs another.
const IN_FLIGHT: usize = 2;
/// A batch of at most this many quads spends much of its time on reading the weights, so it may take [`PATIENCE`] times
/// as long as other batches.
const FEW_QUADS: usize = 16;
const PATIENCE: f64 = 4.0;

/// Some faulty copies, each to be run on some inputs under one plan.
pub trait Job {
    fn copies(&self) -> usize;

    /// The inputs to cut into chunks, and the first input for which no chunk is needed.
    fn inputs(&self) -> (Range<usize>, usize);

    /// Whether a chunk must be a single input, because each meets its own masks in the stored tensors.
    fn one_input_at_a_time(&self) -> bool {
        false
    }

    /// The contents of [`Slot::Expected`](super::lower::Slot::Expected) for a chunk.
    fn expected(&self, _inputs: &Range<usize>) -> Vec<u32> {
        Vec::new()
    }

    /// The data that a stage needs for the batch `batch` in the chunk of `inputs`. It may leave the last copies of a
    /// grid for later.
    fn load(&mut self, _stage: usize, _cargo: &mut Batch, _inputs: &Range<usize>) -> Load {
        Load::default()
    }

    /// Takes a stage's results for a batch, and gives the trials that go on to the next.
    fn take(&mut self, stage: usize, batch: &Batch, results: Vec<Vec<u32>>) -> Result<Vec<Lane>>;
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
    golden: GoldenCache<Buffer>,
    pub times: Times,
    pub dataset: Arc<Dataset>,
    /// The multiply-adds that this device does in the time planned for one submission, in a first stage and in a packed
    /// stage.
    pace: [f64; 2],
    submissions: VecDeque<Submission>,
    last_finish: Instant,
}

struct Submission {
    pending: Pending,
    stage: usize,
    batch: Batch,
    work: f64,
    started: Instant,
}

/// A job that is being run, with its programs.
struct Trip<'a> {
    programs: &'a [Program],
    job: &'a mut dyn Job,
    watch: &'a dyn Watch,
}

impl Runner {
    pub fn new(device: Arc<Device>, profile: Profile, graph: Arc<Graph>, dataset: Arc<Dataset>) -> Self {
        Self {
            dataset,
            golden: GoldenCache::new(graph.clone(), 4),
            workspace: Workspace::new(device, graph, profile),
            times: Times::default(),
            pace: [FIRST_PACE; 2],
            submissions: VecDeque::new(),
            last_finish: Instant::now(),
        }
    }

    /// Runs all of `job` through the `programs` of a plan's stages. When the device runs out of memory, it carries on
    /// from there with smaller batches.
    pub fn run(&mut self, plan: &Plan, programs: &[Program], job: &mut dyn Job, watch: &dyn Watch) -> Result<()> {
        self.submissions.clear();
        let trip = &mut Trip { programs, job, watch };
        let (span, end) = trip.job.inputs();
        // A stack of ranges of inputs, each with the first copy that has not run on it yet.
        let mut remaining = if trip.job.copies() > 0 { vec![(span, 0)] } else { Vec::new() };
        let mut chunk_inputs = self.cut(plan, trip);
        while let Some((mut inputs, mut next_copy)) = remaining.pop().filter(|(it, _)| it.start < end) {
            if inputs.len() > chunk_inputs {
                remaining.push((inputs.start + chunk_inputs..inputs.end, next_copy));
                inputs.end = inputs.start + chunk_inputs;
            }
            match self.run_chunk(trip, &inputs, &mut next_copy) {
                Err(Error::OutOfDeviceMemory) => {
                    self.make_room(trip)?;
                    chunk_inputs = self.cut(plan, trip);
                    remaining.push((inputs, next_copy));
                }
                other => other?,
            }
        }
        self.wait(0, trip).map(drop)
    }

    /// Chooses how many inputs a chunk has.
    fn cut(&mut self, plan: &Plan, trip: &Trip<'_>) -> usize {
        let (Workspace { graph, profile, .. }, inputs) = (&self.workspace, trip.job.inputs().0);
        let fitting = trip.programs[0].scratch.iter().map(|size| profile.limits.binding / size.per_quad.max(1)).min();
        let most = golden::chunk_inputs(graph, profile, inputs.len()).min(4 * fitting.unwrap_or(usize::MAX / 4).max(1));
        let chunk_inputs = if trip.job.one_input_at_a_time() { 1 } else { most };
        self.golden.prepare(plan, self.dataset.len(), &inputs, chunk_inputs, profile.limits.golden);
        chunk_inputs
    }

    /// The buffers that every batch on `inputs` reads, for the plan that was run last.
    pub fn chunk(&mut self, job: &dyn Job, inputs: &Range<usize>) -> Result<Chunk> {
        let (workspace, started) = (&mut self.workspace, Instant::now());
        let compute = |plan: &Plan, set: &mut _| golden::compute(workspace, (&self.dataset, inputs), plan, set);
        let golden = self.golden.kept(inputs).map_or_else(|| self.golden.make(inputs, compute), Ok)?;
        self.times.golden += started.elapsed();
        Ok(Chunk { inputs: inputs.clone(), golden, expected: self.workspace.device.upload(&job.expected(inputs))? })
    }

    /// How many copies of `program` on `inputs` make a batch.
    pub fn batch_copies(&self, program: &Program, inputs: usize) -> usize {
        let by_pace = self.pace[0] / program.work(BatchShape::grid(1, inputs)) as f64;
        (by_pace as usize).clamp(1, program.most_copies(inputs.div_ceil(4), &self.workspace.profile))
    }

    fn run_chunk(&mut self, trip: &mut Trip<'_>, inputs: &Range<usize>, next_copy: &mut usize) -> Result<()> {
        if self.golden.kept(inputs).is_none() {
            self.wait(0, trip)?;
            trip.watch.advance(0)?;
        }
        let chunk = self.chunk(trip.job, inputs)?;
        while *next_copy < trip.job.copies() {
            let end = trip.job.copies().min(*next_copy + self.batch_copies(&trip.programs[0], inputs.len()));
            let batch = Batch::Grid { copies: *next_copy..end, inputs: inputs.clone() };
            let (shape, carried) = self.launch(trip, 0, batch, &chunk, &[])?;
            *next_copy += shape.copies;
            self.follow(trip, 0, &chunk, &carried)?;
        }
        Ok(())
    }

    /// Sends a batch to the device. Returns its size, and the buffers that the next stage reads.
    fn launch(
        &mut self,
        trip: &mut Trip<'_>,
        stage: usize,
        mut batch: Batch,
        chunk: &Chunk,
        carried: &[Buffer],
    ) -> Result<(BatchShape, Vec<Buffer>)> {
        let (started, program) = (Instant::now(), &trip.programs[stage]);
        let load = trip.job.load(stage, &mut batch, &chunk.inputs);
        let shape = batch.shape();
        let bound = self.workspace.bind(program, shape, chunk, &load, carried)?;
        let sent = Instant::now();
        // Some drivers do the work, or wait for the last batch, before this returns.
        let pending = bound.submit(&self.workspace.device)?;
        self.submissions.push_back(Submission {
            pending,
            stage,
            batch,
            work: program.work(shape) as f64,
            started: sent,
        });
        self.times.preparing += sent - started;
        self.times.waiting += sent.elapsed();
        Ok((shape, bound.carried))
    }

    /// Takes the survivors of the batch that was just sent through the stages after `stage`.
    fn follow(&mut self, trip: &mut Trip<'_>, stage: usize, chunk: &Chunk, carried: &[Buffer]) -> Result<()> {
        let Some(program) = trip.programs.get(stage + 1) else { return self.wait(IN_FLIGHT - 1, trip).map(drop) };
        let lanes = pack(&self.wait(0, trip)?);
        let mut rest = &lanes[..];
        while !rest.is_empty() {
            let quads = self.packed_quads(program, rest);
            match self.launch(trip, stage + 1, Batch::Packed(rest[..4 * quads].to_vec()), chunk, carried) {
                Err(Error::OutOfDeviceMemory) => self.make_room(trip)?,
                launched => {
                    self.follow(trip, stage + 1, chunk, &launched?.1)?;
                    rest = &rest[4 * quads..];
                }
            }
        }
        Ok(())
    }

    /// How many of the first quads of `lanes` make a batch.
    fn packed_quads(&self, program: &Program, lanes: &[Lane]) -> usize {
        let counts = Vec::from_iter(1..=lanes.len() / 4);
        let fits = |&quads: &usize| {
            let shape = BatchShape::packed(lanes[..4 * quads].chunk_by(|a, b| a.group == b.group).count(), quads);
            let patience = if quads <= FEW_QUADS { PATIENCE } else { 1.0 };
            program.work(shape) as f64 <= patience * self.pace[1] && program.fits(shape, &self.workspace.profile)
        };
        // Equal batches leave no small one at the end.
        counts.len().div_ceil(counts.len().div_ceil(counts.partition_point(fits).max(1)))
    }

    /// Waits for the oldest batches, and hands their results to the job, until at most `leave` are still running.
    /// Returns the survivors of the last batch that it waited for.
    fn wait(&mut self, leave: usize, trip: &mut Trip<'_>) -> Result<Vec<Lane>> {
        let mut survivors = Vec::new();
        while let Some(submission) = (self.submissions.len() > leave).then(|| self.submissions.pop_front()).flatten() {
            let asked = Instant::now();
            // A batch that was sent but cannot be fetched is lost, so the error must not be one after which the runner
            // retries.
            let results =
                self.workspace.device.wait(submission.pending).map_err(|error| Error::Device(error.to_string()))?;
            let finished = Instant::now();
            let busy = finished - submission.started.max(self.last_finish);
            self.last_finish = finished;
            let (aim, pace) = (self.workspace.profile.submission, &mut self.pace[submission.stage.min(1)]);
            // A small batch says little about the device's speed, unless it was too slow despite its size.
            if submission.work > *pace / 2.0 || busy > aim {
                *pace = (submission.work * aim.as_secs_f64() / busy.as_secs_f64()).clamp(*pace / 2.0, *pace * 2.0);
            }
            survivors = trip.job.take(submission.stage, &submission.batch, results)?;
            self.times.waiting += finished - asked;
            self.times.counting += finished.elapsed();
            trip.watch.advance((submission.batch.len() - survivors.len()) as u64)?;
        }
        Ok(survivors)
    }

    /// Frees what can be made again and lowers the limits, until there is nothing left to lower.
    fn make_room(&mut self, trip: &mut Trip<'_>) -> Result<()> {
        self.wait(0, trip)?;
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
