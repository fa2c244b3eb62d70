//! A campaign of single faults as work for the driver.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::PerFault;
use super::plan::{Group, Plan};
use super::record::{Record, Row, Sums, WORST, severity};
use crate::campaign::driver::Work;
use crate::campaign::store::Block;
use crate::campaign::subject::{Subject, models};
use crate::engine::{Engine, FaultTallies, Watch};
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::model::forest::Owner;
use crate::outcome::Tally;

/// The draws that `--verify` will rerun, by group and number, each with what it was counted as, once that is known.
pub type Picks = BTreeMap<(usize, u64), Option<Tally>>;

pub struct Faults<'a> {
    subject: &'a Subject,
    plan: &'a Plan,
    per_fault: PerFault,
    costs: Vec<f64>,
    pub picks: Mutex<Picks>,
    pub drawing_time: Mutex<Duration>,
}

impl<'a> Faults<'a> {
    pub fn new(subject: &'a Subject, plan: &'a Plan, per_fault: PerFault, picks: Picks) -> Self {
        let trial_costs = match subject.hardware.takes_shortcuts() {
            true => crate::plan::trial_costs(&subject.model, plan.groups.iter().map(|group| group.site.place)),
            false => vec![crate::plan::inference_cost(&subject.model); plan.groups.len()],
        };
        let costs = trial_costs.iter().map(|cost| cost * subject.dataset.len() as f64).collect();
        Self { subject, plan, per_fault, costs, picks: Mutex::new(picks), drawing_time: Mutex::default() }
    }

    fn row(&self, group: &Group, draw: u64, fault: Fault, tally: Tally) -> Row {
        let list_position = group.list_positions.get(draw as usize).copied().unwrap_or(0);
        Row { list_position, ..Row::new(&self.subject.model, group.site.place, fault, tally) }
    }
}

impl Work for Faults<'_> {
    type Output = (Vec<Fault>, FaultTallies);
    type Record = Record;

    const NOUN: &'static str = "faults";
    const MAX_BLOCK: u64 = 1 << 18;

    fn cost(&self, group: usize) -> f64 {
        self.costs[group]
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

    fn record(&self, block: &Block, (faults, tallies): Self::Output) -> Result<Record> {
        let (group, first) = (&self.plan.groups[block.group], block.units.start);
        let FaultTallies { by_fault, by_input } = tallies;
        let mut record = Record { by_input, ..Record::default() };
        let mut sound = by_fault.len() == faults.len() && record.by_input.len() as u64 == self.trials();
        let mut unsafe_offsets = Vec::new();
        for (offset, (fault, tally)) in faults.iter().zip(&by_fault).enumerate() {
            sound &= adds_up(tally, self.trials());
            record.by_bit[usize::from(fault.bit)].add(Sums::of_fault(*tally));
            if tally.r#unsafe > 0 {
                unsafe_offsets.push(offset);
            }
        }
        sound &= record.by_input.iter().all(|tally| adds_up(tally, block.size()));
        if !sound || Sums::total(record.by_bit).tally != record.by_input.iter().copied().sum() {
            return Err(Error::Device(format!(
                "the counters of {} faults in {} do not add up to the trials that were sent, so they were not kept; \
                 the device may have been reset, or be faulty",
                block.size(),
                group.site.name
            )));
        }

        let row = |offset: usize| self.row(group, first + offset as u64, faults[offset], by_fault[offset]);
        record.rows = match self.per_fault {
            PerFault::All => (0..faults.len()).map(row).collect(),
            PerFault::Unsafe => unsafe_offsets.iter().copied().map(row).collect(),
            PerFault::None => Vec::new(),
        };
        if unsafe_offsets.len() > WORST {
            unsafe_offsets.select_nth_unstable_by_key(WORST, |&at| severity(block.group, faults[at], &by_fault[at]));
        }
        let owners = models::owners(&self.subject.model, group.site.place);
        let located = |row: Row| (row, owners.get(row.fault.index as usize).map(Owner::to_string));
        record.worst = unsafe_offsets.into_iter().take(WORST).map(row).map(located).collect();

        let mut picks = self.picks.lock().unwrap_or_else(PoisonError::into_inner);
        for (&(_, draw), counted) in picks.range_mut((block.group, first)..(block.group, block.units.end)) {
            *counted = Some(by_fault[(draw - first) as usize]);
        }
        Ok(record)
    }
}

/// Whether `tally` could be that of `trials` trials.
fn adds_up(tally: &Tally, trials: u64) -> bool {
    tally.trials() == trials && tally.non_finite <= tally.r#unsafe && tally.top1_changed <= trials
}
