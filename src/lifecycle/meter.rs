//! Turns an engine's count of trials into progress, and tells the user of a long job how long it will take.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::job::{Outlook, Work};
use super::journal::Block;
use super::store::Store;
use crate::engine::Watch;
use crate::error::Result;
use crate::monitor::{Monitor, Progress, roughly};
use crate::stats::Rate;

/// The time after which the work's speed is known well enough to tell.
const SETTLING_SECONDS: f64 = 3.0;
/// A job with more time left than this is a long one.
const LONG: Duration = Duration::from_secs(30);

/// Follows one invocation's work. The time left is estimated from cost, since units of different groups differ so much
/// in cost.
pub struct Meter<'a> {
    monitor: &'a dyn Monitor,
    noun: &'static str,
    advice: String,
    started: Instant,
    set_up: Mutex<SetUpTime>,
    /// The units that are planned, those that are done, and those that this invocation has done.
    total: u64,
    done: u64,
    done_here: u64,
    /// The cost that is expected after the finished blocks, and the cost of the blocks that this invocation has run.
    cost_left: f64,
    cost_done: f64,
    /// The seconds since `started` at which a time limit ends the job.
    deadline: Option<f64>,
    unit_trials: u64,
    unit_cost: f64,
    block_size: u64,
    block_trials: AtomicU64,
    rate: Option<Rate>,
    /// Whether the user has been told that the job is long.
    is_long: AtomicBool,
}

/// The time that has gone into work that is done only once, and that the estimates leave out.
#[derive(Default)]
struct SetUpTime {
    total: f64,
    /// The seconds since the start at which the engine last reported any work.
    last_report: f64,
}

impl SetUpTime {
    /// Takes in a report at `now`. All the time since the last report was set-up, if this report `is_set_up`.
    fn report(&mut self, now: f64, is_set_up: bool) {
        let since = (now - self.last_report).max(0.0);
        self.last_report += since;
        self.total += if is_set_up { since } else { 0.0 };
    }
}

impl<'a> Meter<'a> {
    pub fn new<W: Work>(work: &W, monitor: &'a dyn Monitor) -> Self {
        Self {
            monitor,
            noun: W::NOUN,
            advice: work.advice(),
            started: Instant::now(),
            set_up: Mutex::default(),
            total: 0,
            done: 0,
            done_here: 0,
            cost_left: 0.0,
            cost_done: 0.0,
            deadline: None,
            unit_trials: work.trials().max(1),
            unit_cost: 0.0,
            block_size: 0,
            block_trials: AtomicU64::new(0),
            rate: None,
            is_long: AtomicBool::new(false),
        }
    }

    /// Takes in the work that lies ahead: the `missing` blocks of `store`, and what the `outlook` adds to them.
    pub fn expect(&mut self, work: &impl Work, store: &Store, missing: &[Block], outlook: Outlook) {
        self.total = store.slices().iter().map(|slice| slice.end - slice.start).sum();
        self.done = self.total - missing.iter().map(Block::size).sum::<u64>();
        self.cost_left = cost(work, missing) + outlook.unplanned_cost;
        self.deadline = outlook.seconds_left.map(|left| self.seconds() + left);
        if self.done > 0 && self.done < self.total && !store.has_grown() {
            self.monitor.note(&format!("resuming: {} of {} {} are done", self.done, self.total, self.noun));
        }
    }

    pub fn seconds(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    fn set_up_time(&self) -> MutexGuard<'_, SetUpTime> {
        self.set_up.lock().expect("no report panics")
    }

    /// The seconds that have gone into running units.
    fn working_seconds(&self) -> f64 {
        let set_up = self.set_up_time().total;
        self.seconds() - set_up
    }

    /// The cost per second of the finished blocks.
    pub fn speed(&self) -> Option<f64> {
        (self.cost_done > 0.0).then(|| self.cost_done / self.working_seconds())
    }

    /// Starts a block of `size` units that each have `unit_cost`.
    pub fn start(&mut self, size: u64, unit_cost: f64) -> Result<()> {
        (self.block_size, self.unit_cost, self.block_trials) = (size, unit_cost, AtomicU64::new(0));
        self.advance(0)
    }

    pub fn finish(&mut self) {
        let cost = self.block_size as f64 * self.unit_cost;
        (self.done, self.done_here) = (self.done + self.block_size, self.done_here + self.block_size);
        (self.cost_done, self.cost_left) = (self.cost_done + cost, self.cost_left - cost);
    }

    /// Shows the Unsafe `rate` of all the units that are done.
    pub fn show(&mut self, rate: Rate) {
        self.rate = Some(rate);
        if self.is_long.load(Ordering::Relaxed) {
            self.monitor.milestone(self.progress(0.0));
        }
    }

    /// The progress once so many `units` of the running block are done.
    fn progress(&self, units: f64) -> Progress {
        let (seconds, left) = (self.seconds(), self.seconds_left(units * self.unit_cost));
        Progress {
            noun: self.noun,
            done: self.done + units as u64,
            total: self.total,
            per_second: (self.done_here as f64 + units) / seconds,
            share: left.map_or(0.0, |left| seconds / (seconds + left)),
            left: left.and_then(|left| Duration::try_from_secs_f64(left).ok()),
            unsafe_rate: self.rate,
        }
    }

    /// The seconds that the rest will take, once `cost` of the running block is done.
    fn seconds_left(&self, cost: f64) -> Option<f64> {
        let by_cost = self.working_seconds() * (self.cost_left - cost).max(0.0) / (self.cost_done + cost);
        let left = self.deadline.map_or(by_cost, |deadline| by_cost.min(deadline - self.seconds()));
        left.is_finite().then_some(left.max(0.0))
    }
}

impl Watch for Meter<'_> {
    fn advance(&self, trials: u64) -> Result<()> {
        self.set_up_time().report(self.seconds(), false);
        let trials = self.block_trials.fetch_add(trials, Ordering::Relaxed) + trials;
        let progress = self.progress((trials as f64 / self.unit_trials as f64).min(self.block_size as f64));
        if let Some(left) = progress.left.filter(|&left| left > LONG && self.working_seconds() > SETTLING_SECONDS)
            && !self.is_long.swap(true, Ordering::Relaxed)
        {
            self.monitor.note(&format!("this will take about {} more. {}", roughly(left), self.advice));
        }
        self.monitor.progress(Some(progress));
        self.monitor.check()
    }

    fn set_up(&self) -> Result<()> {
        self.set_up_time().report(self.seconds(), true);
        self.advance(0)
    }
}

/// About how many multiply-adds the `blocks` take.
pub fn cost(work: &impl Work, blocks: &[Block]) -> f64 {
    blocks.iter().map(|block| block.size() as f64 * work.cost(block.group)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_time_before_a_report_of_set_up_is_left_out() {
        let mut time = SetUpTime::default();
        // Threads may report out of order, as the third one does.
        for (now, is_set_up) in [(1.0, false), (4.0, true), (3.5, true), (8.0, true), (9.0, false)] {
            time.report(now, is_set_up);
        }
        assert_eq!(time.total, 7.0);
    }
}
