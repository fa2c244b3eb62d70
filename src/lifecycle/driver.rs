//! Runs the blocks of a job that its journal does not hold yet.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use super::job::{Accumulator, Work};
use super::journal::Block;
use super::pace::Pace;
use super::store::Store;
use crate::engine::choice::DeviceInfo;
use crate::engine::{Engine, Watch};
use crate::error::{Error, Result};
use crate::monitor::{Monitor, Progress};

/// How long a group's first block should take. It is short because its size comes from a cost model that can be far
/// off.
const FIRST_BLOCK_SECONDS: f64 = 0.5;
/// The speed that is assumed until one has been measured, in multiply-adds per second.
const ASSUMED_SPEED: f64 = 1e9;
/// The least cost, in multiply-adds, of any block after a group's first. It holds however busy the machine is, since an
/// engine cannot fill its tiles with a few faults.
const LEAST_COST: f64 = 5e9;

/// Runs every block that `store` lacks, and adds each record to the `accumulator` once it is stored.
///
/// The finished blocks are in the journal even if an error or an interrupt ends the run. Returns the time spent on
/// recording them.
pub fn drive<W: Work>(
    work: &W,
    engine: &mut dyn Engine,
    device: &DeviceInfo,
    store: &mut Store,
    accumulator: &mut W::Accumulator,
    monitor: &dyn Monitor,
) -> Result<Duration> {
    let (missing, can_resume) = (store.missing(), store.folder().is_some());
    let mut meter = Meter::new(work, store, &missing, monitor);
    if meter.done > 0 && meter.done < meter.total && !store.has_grown() {
        monitor.note(&format!("resuming: {} of {} {} are done", meter.done, meter.total, W::NOUN));
    }
    // The channel has no buffer, so at most two blocks are in memory: one in the engine and one being recorded.
    let (sender, receiver) = mpsc::sync_channel::<(Block, W::Output)>(0);
    let (ran, recorded) = std::thread::scope(|scope| {
        let recorder = scope.spawn(move || {
            let mut busy = Duration::ZERO;
            for (block, output) in receiver {
                let started = Instant::now();
                let record = work.record(&block, output)?;
                store.add_block(block.clone(), device, &record)?;
                accumulator.add(&block, record)?;
                busy += started.elapsed();
            }
            Ok(busy)
        });
        let ran = run_blocks(work, engine, missing, &mut meter, sender);
        (ran, recorder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    monitor.progress(None);
    let ended = recorded.and_then(|busy| ran.map(|()| busy));
    if can_resume && ended.as_ref().is_err_and(|error| !matches!(error, Error::Interrupted)) {
        monitor.note("the finished blocks are kept: once the error below is mended, the same command resumes");
    }
    ended
}

fn run_blocks<W: Work>(
    work: &W,
    engine: &mut dyn Engine,
    missing: Vec<Block>,
    meter: &mut Meter<'_>,
    recorder: mpsc::SyncSender<(Block, W::Output)>,
) -> Result<()> {
    let mut most = W::MAX_BLOCK;
    for Block { group, mut units } in missing {
        meter.unit_cost = work.cost(group);
        let mut size = (FIRST_BLOCK_SECONDS * meter.speed().unwrap_or(ASSUMED_SPEED) / meter.unit_cost) as u64;
        let mut pace = Pace::default();
        while !units.is_empty() {
            // A small remainder is not worth a block of its own.
            let left = units.end - units.start;
            size = if left / 2 < size { left } else { size }.clamp(1, most);
            let block = Block { group, units: units.start..units.start + size };
            meter.start(size)?;
            let started = Instant::now();
            let output = match work.run(engine, &block, meter) {
                Err(Error::OutOfDeviceMemory) if size > 1 => {
                    most = size / 2;
                    continue;
                }
                output => output?,
            };
            let seconds = started.elapsed().as_secs_f64();
            meter.finish();
            units.start = block.units.end;
            if recorder.send((block, output)).is_err() {
                // The recorder thread has failed, and the caller reports that thread's error.
                return Ok(());
            }
            size = pace.next(size, seconds).max((LEAST_COST / meter.unit_cost) as u64);
        }
    }
    Ok(())
}

/// Turns an engine's count of trials into progress. The time left is estimated from cost, since units of different
/// groups differ so much in cost.
struct Meter<'a> {
    monitor: &'a dyn Monitor,
    noun: &'static str,
    started: Instant,
    total: u64,
    done: u64,
    done_before: u64,
    /// The cost of the blocks that were missing at the start, and the cost of those that have been run since.
    cost: f64,
    cost_done: f64,
    unit_trials: u64,
    unit_cost: f64,
    block_size: u64,
    block_trials: AtomicU64,
}

impl<'a> Meter<'a> {
    fn new<W: Work>(work: &W, store: &Store, missing: &[Block], monitor: &'a dyn Monitor) -> Self {
        let total: u64 = store.slices().iter().map(|slice| slice.end - slice.start).sum();
        let done = total - missing.iter().map(Block::size).sum::<u64>();
        Self {
            monitor,
            noun: W::NOUN,
            started: Instant::now(),
            total,
            done,
            done_before: done,
            cost: missing.iter().map(|block| block.size() as f64 * work.cost(block.group)).sum(),
            cost_done: 0.0,
            unit_trials: work.trials().max(1),
            unit_cost: 0.0,
            block_size: 0,
            block_trials: AtomicU64::new(0),
        }
    }

    /// The cost per second of the finished blocks.
    fn speed(&self) -> Option<f64> {
        (self.cost_done > 0.0).then(|| self.cost_done / self.started.elapsed().as_secs_f64())
    }

    fn start(&mut self, size: u64) -> Result<()> {
        self.block_size = size;
        self.block_trials = AtomicU64::new(0);
        self.advance(0)
    }

    fn finish(&mut self) {
        self.done += self.block_size;
        self.cost_done += self.block_size as f64 * self.unit_cost;
    }
}

impl Watch for Meter<'_> {
    fn advance(&self, trials: u64) -> Result<()> {
        let trials = self.block_trials.fetch_add(trials, Ordering::Relaxed) + trials;
        let units = (trials as f64 / self.unit_trials as f64).min(self.block_size as f64);
        let share = ((self.cost_done + units * self.unit_cost) / self.cost).min(1.0);
        let seconds = self.started.elapsed().as_secs_f64();
        self.monitor.progress(Some(Progress {
            noun: self.noun,
            done: self.done + units as u64,
            total: self.total,
            per_second: ((self.done - self.done_before) as f64 + units) / seconds,
            share,
            left: Duration::try_from_secs_f64(seconds * (1.0 - share) / share).ok(),
        }));
        self.monitor.check()
    }
}
