//! How long a campaign will take, from timing a few of its faults.

use std::ops::Range;
use std::time::Instant;

use super::rounds::Rounds;
use super::work::FaultWork;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::fault::permutation::Permutation;
use crate::fault::{Fault, FaultKind, FaultModel};
use crate::lifecycle::Work;
use crate::monitor::{Monitor, StopOnly};

/// How long each tensor is timed. The cost model says how many faults that is, since a number that followed the luck of
/// the first few would bias the timing. Where that model is far off, a tensor may take `MOST_TENSOR_SECONDS`.
const TENSOR_SECONDS: f64 = 0.3;
const MOST_TENSOR_SECONDS: f64 = 1.0;
/// A timed call has at most this many times the faults of the one before.
const GROWTH: u64 = 4;
/// Once so many tensors have typically needed less than these seconds to set up, no further set-up is timed.
const SLIGHT_SETUP: (usize, f64) = (3, 0.05);
/// `--estimate` starts to time no further tensor once the command has taken `ESTIMATE_SECONDS`, if it has had the least
/// of `TIMING_SECONDS` for timing. It never starts one after the most of them.
const ESTIMATE_SECONDS: f64 = 10.0;
const TIMING_SECONDS: [f64; 2] = [3.0, 8.0];
/// `--time` is checked for this share of it, and for at most the least of `TIMING_SECONDS`.
const CHECKING_SHARE: f64 = 0.02;
/// From this many faults on, a timing runs consecutive draws as a block does. Fewer are scattered, since the first few
/// faults of a whole population are only the low bits of one word.
const CONSECUTIVE: u64 = 1024;
/// The seconds that the host spends on tallying, journalling and listing one fault.
const HOST_SECONDS: f64 = 5e-7;
/// Steps of this size round a circle of length 1 spread out evenly, however few of them are taken.
const GOLDEN_STEP: f64 = 0.618_033_988_749_895;

/// The timing of one tensor's faults.
#[derive(Clone, Copy)]
struct Timing {
    /// The seconds for setting up the tensor on the engine, if they were timed apart from the faults.
    setup: Option<f64>,
    /// The seconds that one fault takes, and its multiply-adds.
    each: f64,
    cost: f64,
}

/// Times some faults of a campaign's tensors.
struct Timer<'a> {
    work: &'a FaultWork<'a>,
    engine: &'a mut dyn Engine,
    monitor: &'a dyn Monitor,
    timings: Vec<Option<Timing>>,
    /// How many bit positions have been dealt out to faults.
    dealt: u64,
}

impl Timer<'_> {
    /// Typical faults of `group`, in place of its `draws`, each with the number of the draw that it stands for.
    fn faults(&mut self, group: usize, draws: Range<u64>) -> (Vec<Fault>, Vec<u64>) {
        let (own, design) = (&self.work.plan.groups[group], &self.work.plan.design);
        if draws.end - draws.start >= CONSECUTIVE {
            return (own.draws.range(draws.clone()), draws.collect());
        }
        let scatter = Permutation::new(own.draws.count(), self.work.settings.subject.seed, "timing");
        let units = Vec::from_iter(draws.map(|draw| scatter.get(draw)));
        let mut faults = Vec::from_iter(units.iter().map(|&unit| own.draws.get(unit)));
        // A fault's time depends most on whether it changes its bit, and on how high that bit is. So a sample's
        // stuck-at faults are timed in pairs, of which exactly one changes the bit, and the bits are spread evenly.
        let (bits, in_pairs) = (Vec::from_iter(own.site.bits.iter()), design.fault_models == [FaultModel::StuckAt]);
        for alike in faults.chunks_mut(1 + usize::from(in_pairs)).filter(|_| !design.is_list()) {
            self.dealt += 1;
            alike[0].bit = bits[((self.dealt as f64 * GOLDEN_STEP).fract() * bits.len() as f64) as usize];
            if let [first, second] = alike {
                [*first, *second] = [FaultKind::StuckAt0, FaultKind::StuckAt1].map(|kind| Fault { kind, ..*first });
            }
        }
        (faults, units)
    }

    fn seconds(&mut self, group: usize, (faults, units): &(Vec<Fault>, Vec<u64>)) -> Result<f64> {
        let started = Instant::now();
        self.work.strike(self.engine, group, &|at| units[at], faults, &StopOnly(self.monitor))?;
        Ok(started.elapsed().as_secs_f64())
    }

    /// The seconds for a multiply-add in the tensors that are timed so far.
    fn seconds_per_cost(&self) -> Option<f64> {
        let sum = |of: fn(&Timing) -> f64| self.timings.iter().flatten().map(of).sum::<f64>();
        Some(sum(|timing| timing.each) / sum(|timing| timing.cost)).filter(|seconds| seconds.is_finite())
    }

    /// How many set-ups were timed, and their median. The first also pays for what is set up only once.
    fn setups(&self) -> (usize, f64) {
        let mut setups = Vec::from_iter(self.timings.iter().flatten().filter_map(|timing| timing.setup));
        setups.sort_by(f64::total_cmp);
        (setups.len(), setups.get(setups.len().saturating_sub(1) / 2).copied().unwrap_or(0.0))
    }

    /// Times `group`, of which a number of `faults` will be run.
    fn time(&mut self, group: usize, faults: f64) -> Result<()> {
        let limit = self.work.plan.groups[group].draws.count().min(self.work.largest_block());
        let (most, cost) = ((faults as u64).max(1).next_multiple_of(2).min(limit), self.work.cost(group));
        let (mut size, (timed, typical), mut setup) = (most.min(2), self.setups(), None);
        let first = self.faults(group, 0..size);
        let mut seconds = self.seconds(group, &first)?;
        // The first call compiles kernels, makes golden tensors and runs the screen's pilot trials. A second call with
        // the same faults shows what that has cost.
        if timed < SLIGHT_SETUP.0 || typical > SLIGHT_SETUP.1 || self.work.settings.screen {
            let again = self.seconds(group, &first)?;
            (setup, seconds) = (Some((seconds - again).max(0.0)), again);
        }
        let mut done = size;
        loop {
            let each = seconds / done as f64;
            let expected = self.seconds_per_cost().map_or(each, |seconds| seconds * cost);
            let fitting = f64::min(TENSOR_SECONDS / expected, MOST_TENSOR_SECONDS / each) as u64;
            size = (most - done).min(GROWTH * size).min(fitting.saturating_sub(done) / 2 * 2);
            // A few more faults would add little but the fixed cost of a call.
            if size <= done / 4 {
                self.timings[group] = Some(Timing { setup, each, cost });
                return Ok(());
            }
            let faults = self.faults(group, done..done + size);
            seconds += self.seconds(group, &faults)?;
            done += size;
        }
    }
}

impl FaultWork<'_> {
    /// The seconds that each group's number of `faults` would take. A number below 1 is the chance of one fault.
    ///
    /// Tensors are timed until `budget` seconds are used, each the sooner the more of the cost it has. The others are
    /// taken to run as many multiply-adds in a second as those that were timed.
    fn seconds_for(&self, engine: &mut dyn Engine, faults: &[f64], budget: f64, monitor: &dyn Monitor) -> Result<f64> {
        let (started, mut timer) =
            (Instant::now(), Timer { work: self, engine, monitor, timings: vec![None; faults.len()], dealt: 0 });
        let costs = Vec::from_iter(faults.iter().enumerate().map(|(group, faults)| faults * self.cost(group)));
        for group in by_shares(&costs) {
            timer.time(group, faults[group])?;
            if started.elapsed().as_secs_f64() > budget {
                break;
            }
        }
        let (per_cost, (_, typical_setup)) = (timer.seconds_per_cost().unwrap_or(0.0), timer.setups());
        let seconds = |(group, &faults): (usize, &f64)| {
            let (setup, each) = match timer.timings[group] {
                Some(Timing { setup, each, .. }) => (setup.unwrap_or(0.0), each),
                None => (typical_setup, per_cost * self.cost(group)),
            };
            setup * faults.min(1.0) + (each + HOST_SECONDS) * faults
        };
        Ok(faults.iter().enumerate().map(seconds).sum())
    }

    /// The seconds that the faults of this shard would take. The command has taken `elapsed` seconds so far.
    pub(super) fn estimate(&self, engine: &mut dyn Engine, elapsed: f64, monitor: &dyn Monitor) -> Result<f64> {
        let slices = self.settings.output.own_shard()?.slices(&self.plan.design.units());
        let faults = Vec::from_iter(slices.iter().map(|Range { start, end }| (end - start) as f64));
        let budget = (ESTIMATE_SECONDS - elapsed).clamp(TIMING_SECONDS[0], TIMING_SECONDS[1]);
        self.seconds_for(engine, &faults, budget, monitor)
    }

    /// Refuses a `--time` that is too short for the first two rounds. `elapsed` seconds of it are already used.
    pub(super) fn check_time(&self, engine: &mut dyn Engine, elapsed: f64, monitor: &dyn Monitor) -> Result<()> {
        let Some(limit) = self.settings.time else { return Ok(()) };
        let rounds = Rounds::new(&self.plan.design, self.settings.faults.per);
        let Ok((first, _)) = self.next_draws(&rounds, elapsed) else { return Ok(()) };
        // The second round costs as much as the first.
        let faults =
            rounds.spans.iter().map(|span| 2.0 * first[span.clone()].iter().map(|it| it.expected).sum::<f64>());
        let budget = (CHECKING_SHARE * limit.seconds()).min(TIMING_SECONDS[0]);
        let needed = elapsed + self.seconds_for(engine, &Vec::from_iter(faults), budget, monitor)?;
        if needed <= limit.seconds() {
            return Ok(());
        }
        let pilots = if self.settings.screen { ", or leave out --screen, whose pilots come first" } else { "" };
        Err(Error::Usage(format!(
            "--time {limit} is too short for the first rounds, which take about {} s here; give more time, or fewer \
             inputs{pilots}",
            needed.ceil()
        )))
    }
}

/// The positions of the `shares` that are above zero, in an order in which every prefix is spread over the whole list,
/// and a large share tends to come early.
fn by_shares(shares: &[f64]) -> Vec<usize> {
    let ends = Vec::from_iter(shares.iter().scan(0.0, |sum, share| {
        *sum += share;
        Some(*sum)
    }));
    let (total, mut is_taken) = (ends.last().copied().unwrap_or(0.0), vec![false; shares.len()]);
    let point = |step: usize| total * (0.5 + step as f64 * GOLDEN_STEP).fract();
    let hits = (0..4 * shares.len()).map(|step| ends.partition_point(|&end| end <= point(step)).min(shares.len() - 1));
    hits.chain(0..shares.len()).filter(|&at| shares[at] > 0.0 && !std::mem::replace(&mut is_taken[at], true)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tensors_are_timed_once_each_and_those_with_most_of_the_cost_first() {
        assert_eq!(by_shares(&[1e-3, 0.0, 5.0, 1e-3, 3.0]), [2, 4, 0, 3]);
    }
}
