//! A campaign of single faults as work for the driver.

use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::ledger::{RunContext, RunLedger};
use super::record::{FaultRecord, FaultSums, WORST, severity};
use crate::engine::{Engine, FaultTallies, Watch};
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::lifecycle::verify::{self, Picks};
use crate::lifecycle::{Block, Stopwatch, Store, Work};
use crate::model::forest::Owner;
use crate::monitor::Monitor;
use crate::outcome::Tally;
use crate::results::fault_table::FaultRow;
use crate::settings::{PerFault, RunSettings};
use crate::subject::{FaultPlan, Subject, models};

pub struct FaultWork<'a> {
    pub subject: &'a Subject,
    pub plan: FaultPlan,
    pub settings: RunSettings,
    trial_costs: Vec<f64>,
    picks: Mutex<Picks>,
    drawing_time: Mutex<Duration>,
}

impl<'a> FaultWork<'a> {
    pub fn new(subject: &'a Subject, plan: FaultPlan, settings: RunSettings) -> Result<Self> {
        let slices = settings.output.own_shard()?.slices(&plan.design.units());
        let picks = Mutex::new(verify::pick(settings.verify.unwrap_or(0), &slices, settings.subject.seed));
        let trial_costs = match subject.hardware.takes_shortcuts() {
            true => crate::plan::trial_costs(&subject.model, plan.groups.iter().map(|group| group.site.place)),
            false => vec![crate::plan::inference_cost(&subject.model); plan.groups.len()],
        };
        Ok(Self { subject, plan, settings, trial_costs, picks, drawing_time: Mutex::default() })
    }
}

impl Work for FaultWork<'_> {
    type Ledger = RunLedger;
    type Output = (Vec<Fault>, FaultTallies);

    const NOUN: &'static str = "faults";
    const MAX_BLOCK: u64 = 1 << 18;

    fn context(&self) -> RunContext {
        let (design, positions) = (self.plan.design.clone(), self.subject.dataset.positions.clone());
        RunContext { design, positions, per_fault: self.settings.per_fault.unwrap_or(PerFault::All) }
    }

    fn cost(&self, group: usize) -> f64 {
        self.trial_costs[group] * self.trials() as f64
    }

    fn trials(&self) -> u64 {
        self.subject.dataset.len() as u64
    }

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output> {
        let (group, started) = (&self.plan.groups[block.group], Instant::now());
        let faults = group.draws.range(block.units.clone());
        *self.drawing_time.lock().unwrap_or_else(PoisonError::into_inner) += started.elapsed();
        let tallies = engine.run_faults(group.site.place, &faults, watch)?;
        Ok((faults, tallies))
    }

    fn record(&self, block: &Block, (faults, tallies): Self::Output) -> Result<FaultRecord> {
        let (group, first) = (&self.plan.groups[block.group], block.units.start);
        let FaultTallies { by_fault, by_input } = tallies;
        let mut record = FaultRecord { by_input, ..FaultRecord::default() };
        let mut sound = by_fault.len() == faults.len() && record.by_input.len() as u64 == self.trials();
        let mut unsafe_offsets = Vec::new();
        for (offset, (fault, tally)) in faults.iter().zip(&by_fault).enumerate() {
            sound &= adds_up(tally, self.trials());
            record.by_bit[usize::from(fault.bit)].add(FaultSums::of_fault(*tally));
            if tally.r#unsafe > 0 {
                unsafe_offsets.push(offset);
            }
        }
        sound &= record.by_input.iter().all(|tally| adds_up(tally, block.size()));
        if !sound || FaultSums::total(record.by_bit).tally != record.by_input.iter().copied().sum() {
            return Err(Error::Device(format!(
                "the counters of {} faults in {} do not add up to the trials that were sent, so they were not kept; \
                 the device may have been reset, or be faulty",
                block.size(),
                group.site.name
            )));
        }

        let row =
            |offset: usize| group.row(&self.subject.model, first + offset as u64, faults[offset], by_fault[offset]);
        record.rows = match self.settings.per_fault.filter(|_| self.settings.output.out.is_some()) {
            Some(PerFault::All) => (0..faults.len()).map(row).collect(),
            Some(PerFault::Unsafe) => unsafe_offsets.iter().copied().map(row).collect(),
            _ => Vec::new(),
        };
        if unsafe_offsets.len() > WORST {
            unsafe_offsets.select_nth_unstable_by_key(WORST, |&at| severity(block.group, faults[at], &by_fault[at]));
        }
        let owners = models::owners(&self.subject.model, group.site.place);
        let located = |row: FaultRow| (row, owners.get(row.fault.index as usize).map(Owner::to_string));
        record.worst = unsafe_offsets.into_iter().take(WORST).map(row).map(located).collect();

        let mut picks = self.picks.lock().unwrap_or_else(PoisonError::into_inner);
        for (&(_, draw), counted) in picks.range_mut((block.group, first)..(block.group, block.units.end)) {
            *counted = Some(by_fault[(draw - first) as usize]);
        }
        Ok(record)
    }

    fn has_conclusion(&self) -> bool {
        self.settings.verify.is_some()
    }

    fn conclude(
        &self,
        engine: &mut dyn Engine,
        store: &mut Store,
        stopwatch: &mut Stopwatch,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        stopwatch.detail("drawing faults", *self.drawing_time.lock().unwrap_or_else(PoisonError::into_inner));
        let picks = self.picks.lock().unwrap_or_else(PoisonError::into_inner);
        verify::run(&self.plan, &picks, self.subject, engine, store, monitor)?;
        self.settings.verify.inspect(|_| stopwatch.end("verifying"));
        Ok(())
    }
}

/// Whether `tally` could be that of `trials` trials.
fn adds_up(tally: &Tally, trials: u64) -> bool {
    tally.trials() == trials && tally.non_finite <= tally.r#unsafe && tally.top1_changed <= trials
}
