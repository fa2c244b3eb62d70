//! Runs the blocks of a job that its journal does not hold yet.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::job::{Accumulator, Outlook, Work};
use super::journal::Block;
use super::meter::{self, Meter};
use super::pace::Pace;
use super::passes;
use super::store::Store;
use crate::engine::Engine;
use crate::engine::choice::DeviceInfo;
use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::settings::Shard;

/// How long a group's first block should take. It is short because its size comes from a cost model that can be far
/// off.
const FIRST_BLOCK_SECONDS: f64 = 0.5;
/// The speed that is assumed until one has been measured, in multiply-adds per second.
const ASSUMED_SPEED: f64 = 1e9;
/// The least cost, in multiply-adds, of any block after a group's first. It holds however busy the machine is, since an
/// engine cannot fill its tiles with a few faults.
const LEAST_COST: f64 = 5e9;

/// One invocation's run of a job's blocks on an engine.
pub struct Driver<'a, W> {
    work: &'a W,
    engine: &'a mut dyn Engine,
    device: DeviceInfo,
    monitor: &'a dyn Monitor,
    meter: Meter<'a>,
    /// The most units in a block. It falls when the device runs out of memory.
    most: u64,
    /// The time spent on recording blocks.
    recording: Duration,
}

impl<'a, W: Work> Driver<'a, W> {
    pub fn new(work: &'a W, engine: &'a mut dyn Engine, device: DeviceInfo, monitor: &'a dyn Monitor) -> Self {
        let meter = Meter::new(work, monitor);
        Self { work, engine, device, monitor, meter, most: work.largest_block(), recording: Duration::ZERO }
    }

    /// Runs every block that `store` lacks, and adds each record to the `accumulator` once it is stored.
    ///
    /// The finished blocks are in the journal even if an error or an interrupt ends the run. Returns the time spent on
    /// recording them.
    pub fn drive(mut self, store: &mut Store, accumulator: &mut W::Accumulator) -> Result<Duration> {
        let ended = self.run_rounds(store, accumulator);
        self.monitor.progress(None);
        if store.folder().is_some() && ended.as_ref().is_err_and(|error| !matches!(error, Error::Interrupted)) {
            self.monitor.note("the finished blocks are kept: once the error below is mended, the same command resumes");
        }
        ended.map(|()| self.recording)
    }

    fn run_rounds(&mut self, store: &mut Store, accumulator: &mut W::Accumulator) -> Result<()> {
        while let Some(outlook) = self.work.next_round(accumulator, store)? {
            let missing = store.missing();
            self.meter.expect(self.work, store, &missing, outlook);
            self.run_pass(missing, store, accumulator)?;
            self.work.rate_so_far(accumulator, None).into_iter().for_each(|rate| self.meter.show(rate));
        }
        self.meter.expect(self.work, store, &store.missing(), Outlook::default());
        if store.header().shard == Shard::WHOLE {
            self.run_to_checkpoints(store, accumulator)?;
        }
        self.run_pass(store.missing(), store, accumulator)
    }

    /// Runs passes that end at checkpoints, up to the last one before the whole job.
    fn run_to_checkpoints(&mut self, store: &mut Store, accumulator: &mut W::Accumulator) -> Result<()> {
        let checkpoints = self.work.checkpoints();
        // A checkpoint that some stored block reaches beyond cannot be counted, since a block's sums cannot be split.
        let mut next = checkpoints.partition_point(|ends| !store.journal.lies_within(ends));
        while next + 1 < checkpoints.len() {
            let missing = store.missing();
            if let Some(speed) = self.meter.speed() {
                let seconds_to = |ends: &Vec<u64>| meter::cost(self.work, &passes::before(&missing, ends)) / speed;
                next +=
                    passes::next_end(&Vec::from_iter(checkpoints[next..].iter().map(seconds_to)), self.meter.seconds());
            }
            if next + 1 < checkpoints.len() {
                self.run_pass(passes::before(&missing, &checkpoints[next]), store, accumulator)?;
                self.work.rate_so_far(accumulator, Some(next)).into_iter().for_each(|rate| self.meter.show(rate));
            }
            next += 1;
        }
        Ok(())
    }

    /// Runs the `missing` units, while another thread records the finished blocks.
    fn run_pass(&mut self, missing: Vec<Block>, store: &mut Store, accumulator: &mut W::Accumulator) -> Result<()> {
        let (work, device) = (self.work, self.device.clone());
        // The channel has no buffer, so at most two blocks are in memory: one in the engine and one being recorded.
        let (sender, receiver) = mpsc::sync_channel::<(Block, W::Output)>(0);
        let (ran, recorded) = std::thread::scope(|scope| {
            let recorder = scope.spawn(move || -> Result<Duration> {
                let mut busy = Duration::ZERO;
                for (block, output) in receiver {
                    let started = Instant::now();
                    let record = work.record(&block, output)?;
                    store.add_block(block.clone(), &device, &record)?;
                    accumulator.add(&block, record)?;
                    busy += started.elapsed();
                }
                Ok(busy)
            });
            let ran = self.run_blocks(missing, sender);
            (ran, recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        self.recording += recorded?;
        ran
    }

    fn run_blocks(&mut self, missing: Vec<Block>, recorder: mpsc::SyncSender<(Block, W::Output)>) -> Result<()> {
        let Self { work, engine, meter, most, .. } = self;
        for Block { group, mut units } in missing {
            let unit_cost = work.cost(group);
            let mut size = (FIRST_BLOCK_SECONDS * meter.speed().unwrap_or(ASSUMED_SPEED) / unit_cost) as u64;
            let mut pace = Pace::default();
            while !units.is_empty() {
                // A small remainder is not worth a block of its own.
                let left = units.end - units.start;
                size = if left / 2 < size { left } else { size }.clamp(1, *most);
                let block = Block { group, units: units.start..units.start + size };
                meter.start(size, unit_cost)?;
                let started = Instant::now();
                let output = match work.run(*engine, &block, meter) {
                    Err(Error::OutOfDeviceMemory) if size > 1 => {
                        *most = size / 2;
                        continue;
                    }
                    output => output?,
                };
                let seconds = started.elapsed().as_secs_f64();
                meter.finish();
                units.start = block.units.end;
                if recorder.send((block, output)).is_err() {
                    // The thread that writes the journal has failed, and the caller reports that thread's error.
                    return Ok(());
                }
                size = pace.next(size, seconds).max((LEAST_COST / unit_cost) as u64);
            }
        }
        Ok(())
    }
}
