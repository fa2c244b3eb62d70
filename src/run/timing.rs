//! How long a campaign will take, from timing a few of its faults.

use std::time::Instant;

use super::rounds::Rounds;
use super::work::FaultWork;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::fault::target::Bits;
use crate::lifecycle::Work;
use crate::monitor::{Monitor, StopOnly};
use crate::stats::allocation::FIRST_DRAWS;

/// A timing is trusted once it has at least these seconds and these faults, which even out their costs, or once it has
/// taken `LONG_SECONDS`.
const ENOUGH: (f64, u64) = (0.1, 16);
const LONG_SECONDS: f64 = 1.0;
/// The seconds that the host spends on tallying, journalling and listing one fault.
const HOST_SECONDS: f64 = 5e-7;

impl FaultWork<'_> {
    /// The seconds for setting up `group` on `engine`, and then for each of its faults.
    fn time(&self, engine: &mut dyn Engine, group: usize, most: u64, monitor: &dyn Monitor) -> Result<[f64; 2]> {
        let mut seconds_for = |count: u64| {
            let started = Instant::now();
            let faults = self.plan.groups[group].draws.range(0..count);
            self.strike(engine, group, &|at| at as u64, &faults, &StopOnly(monitor))
                .map(|_| started.elapsed().as_secs_f64())
        };
        // The first call is timed separately, since it compiles kernels and runs the screen's pilot trials.
        let first = most.min(4);
        let (warming, mut count) = (seconds_for(first)?, most.min(8));
        loop {
            let seconds = seconds_for(count)?;
            if count == most || seconds > LONG_SECONDS || seconds > ENOUGH.0 && count >= ENOUGH.1 {
                let each = seconds / count as f64;
                return Ok([(warming - each * first as f64).max(0.0), each]);
            }
            count = most.min((count as f64 * (1.5 * ENOUGH.0 / seconds).clamp(2.0, 16.0)) as u64);
        }
    }

    /// The seconds that the faults of this shard would take.
    pub(super) fn estimate(&self, engine: &mut dyn Engine, monitor: &dyn Monitor) -> Result<f64> {
        let slices = self.settings.output.own_shard()?.slices(&self.plan.design.units());
        let mut seconds = 0.0;
        for (group, slice) in slices.iter().enumerate().filter(|(_, slice)| !slice.is_empty()) {
            let faults = slice.end - slice.start;
            let [setup, each] = self.time(engine, group, faults.min(Self::MAX_BLOCK), monitor)?;
            seconds += setup + (each + HOST_SECONDS) * faults as f64;
        }
        Ok(seconds)
    }

    /// Refuses a `--time` that is too short for the first two rounds. `elapsed` seconds of it are already used.
    pub(super) fn check_time(&self, engine: &mut dyn Engine, elapsed: f64, monitor: &dyn Monitor) -> Result<()> {
        let Some(limit) = self.settings.time else { return Ok(()) };
        let (tensors, rounds) = (&self.plan.design.tensors, Rounds::new(&self.plan.design, self.settings.faults.per));
        // For each rate that must reach the precision, the first round has the same number of draws for each bit,
        // spread over the tensors by population.
        let bits = tensors.iter().fold(0, |bits, tensor| bits | tensor.bits);
        let population: f64 = tensors.iter().map(|tensor| tensor.population() as f64).sum();
        let cost = |group: usize| {
            let draws = match rounds.cells.last().is_some_and(|cell| cell.aim > 0) {
                true => f64::from(Bits(tensors[group].bits).count()),
                false => f64::from(Bits(bits).count()) * tensors[group].population() as f64 / population,
            };
            FIRST_DRAWS * draws * self.cost(group)
        };
        let dearest = (0..tensors.len()).max_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(0);
        let [setup, each] = self.time(engine, dearest, tensors[dearest].population().min(32), monitor)?;
        let needed =
            elapsed + 2.0 * setup + 2.0 * each * (0..tensors.len()).map(cost).sum::<f64>() / self.cost(dearest);
        if needed <= limit.seconds() {
            return Ok(());
        }
        Err(Error::Usage(format!(
            "--time {limit} is too short for the first rounds, which take about {} s here; give more time, or fewer inputs",
            needed.ceil()
        )))
    }
}
