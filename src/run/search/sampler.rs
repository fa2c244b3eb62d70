//! Runs the faults of the search, with a number of its own for each bit of each tensor.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use super::risk::Risk;
use crate::engine::{Engine, Uncounted, Watch};
use crate::error::Result;
use crate::fault::Fault;
use crate::fault::sampling::Draws;
use crate::fault::target::Bits;
use crate::monitor::{Monitor, Progress};
use crate::run::by_bit;
use crate::run::fit::chances;
use crate::run::record::Failure;
use crate::run::work::FaultWork;
use crate::subject::SampleDesign;

/// The most faults in one request, which bounds memory.
const MOST_FAULTS: usize = 1 << 16;
/// A request with this many trials keeps an engine busy, so it need not mix bit positions.
const ENOUGH_TRIALS: usize = 4096;

/// One bit position of one group of a campaign's faults.
#[derive(Clone, Copy)]
pub struct Cell {
    pub group: usize,
    pub bit: u8,
    pub population: u64,
}

impl Cell {
    pub fn all(design: &SampleDesign) -> Vec<Self> {
        let groups = design.tensors.iter().enumerate();
        let cells = groups.flat_map(|(group, tensor)| {
            Bits(tensor.bits).iter().map(move |bit| Self { group, bit, population: tensor.bit_population })
        });
        cells.collect()
    }
}

pub struct Sampler<'a> {
    work: &'a FaultWork<'a>,
    engine: Box<dyn Engine>,
    seed: u64,
    monitor: &'a dyn Monitor,
    /// How many faults each bit of each group has had. No fault is drawn twice.
    drawn: Vec<[u64; 32]>,
}

/// Shows the progress of one sample, and lets the user stop it.
struct Meter<'a> {
    monitor: &'a dyn Monitor,
    trials: AtomicU64,
    inputs: u64,
    faults: u64,
    started: Instant,
}

impl Watch for Meter<'_> {
    fn advance(&self, trials: u64) -> Result<()> {
        let done = (self.trials.fetch_add(trials, Ordering::Relaxed) + trials) / self.inputs;
        self.monitor.progress(Some(Progress::even("faults of the search", done, self.faults, self.started)));
        self.monitor.check()
    }
}

impl<'a> Sampler<'a> {
    pub fn new(work: &'a FaultWork<'a>, seed: u64, monitor: &'a dyn Monitor) -> Result<Self> {
        let (engine, drawn) = (work.subject.engine(monitor)?, vec![[0; 32]; work.plan.groups.len()]);
        Ok(Self { work, engine, seed, monitor, drawn })
    }

    /// Runs `counts` further faults in the `cells`, and returns what each cell's have shown of each kind of failure.
    pub fn run(&mut self, cells: &[Cell], counts: &[u64]) -> Result<Vec<[Risk; 2]>> {
        let (inputs, faults) = (self.work.subject.dataset.len() as u64, counts.iter().sum());
        let meter = Meter { monitor: self.monitor, trials: AtomicU64::new(0), inputs, faults, started: Instant::now() };
        let (all, mut risks) = (Vec::from_iter(cells.iter().zip(counts)), Vec::new());
        let ended = all.chunk_by(|a, b| a.0.group == b.0.group).try_for_each(|own| {
            let mut by_bit = self.run_group(own, &meter)?;
            risks.extend(own.iter().map(|(cell, _)| std::mem::take(&mut by_bit[usize::from(cell.bit)])));
            Ok(())
        });
        self.monitor.progress(None);
        ended.map(|()| risks)
    }

    /// Runs so many further faults in each of one group's `cells`, and returns the risks of each bit position.
    fn run_group(&mut self, cells: &[(&Cell, &u64)], watch: &dyn Watch) -> Result<[[Risk; 2]; 32]> {
        let (work, Cell { group, population, .. }) = (self.work, *cells[0].0);
        let size = work.plan.design.tensors[group].burst.map(|burst| burst.size);
        let seed = self.seed ^ u64::from(size.unwrap_or(1)) << 56;
        let draws =
            Draws::sample_per_bit(&work.plan.groups[group].site, work.plan.design.fault_models[0], seed, population);
        let draws = size.into_iter().fold(draws, Draws::in_bursts);
        let (mut risks, mut batch) = (Default::default(), Vec::new());
        for (position, &(cell, &count)) in cells.iter().enumerate() {
            let first = self.drawn[group][usize::from(cell.bit)];
            self.drawn[group][usize::from(cell.bit)] += count;
            for draw in first..first + count {
                batch.push(draws.get(draw * cells.len() as u64 + position as u64));
                if batch.len() == MOST_FAULTS {
                    self.run_batch(group, &std::mem::take(&mut batch), &mut risks, watch)?;
                }
            }
            let is_enough =
                !work.settings.gate.these_inputs && batch.len() * work.subject.dataset.len() >= ENOUGH_TRIALS;
            if !batch.is_empty() && (is_enough || position + 1 == cells.len()) {
                self.run_batch(group, &std::mem::take(&mut batch), &mut risks, watch)?;
            }
        }
        Ok(risks)
    }

    fn run_batch(
        &mut self,
        group: usize,
        faults: &[Fault],
        risks: &mut [[Risk; 2]; 32],
        watch: &dyn Watch,
    ) -> Result<()> {
        let (work, engine) = (self.work, self.engine.as_mut());
        let (gates, design, inputs) = (&work.settings.gate, &work.plan.design, work.subject.dataset.len() as u64);
        let stay = chances::stay(&design.tensors[group], gates.mission().inferences);
        let counts = work.strike(engine, group, &|at| at as u64, faults, watch)?;
        for (fault, tally) in faults.iter().zip(counts.tallies()) {
            for (risk, failing) in risks[usize::from(fault.bit)].iter_mut().zip(Failure::count_both(tally, true)) {
                risk.faults += 1.0;
                risk.not_masked += 1.0 - tally.masked as f64 / inputs as f64;
                if failing > 0 {
                    risk.count(failing, inputs, stay);
                }
            }
        }
        if gates.these_inputs {
            return Ok(());
        }
        let rerun =
            |_: &[usize], again: &[Fault]| work.strike(engine, group, &|at| at as u64, again, &Uncounted(watch));
        for (bit, by_input) in by_bit::failures((faults, &counts), true, rerun)? {
            for (failure, risk) in risks[usize::from(bit)].iter_mut().enumerate() {
                let by_input = by_input.iter().map(|failing| failing[failure] as f64).collect();
                risk.add(&Risk { by_input, ..Risk::default() }, 1.0);
            }
        }
        Ok(())
    }
}
