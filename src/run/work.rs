//! A campaign of single faults as a [`Work`]: draws each block's faults, runs them and records the results.

use std::ops::Range;
use std::sync::{Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use super::accumulator::{MOST_ROWS, RunAccumulator, RunContext};
use super::advice::advice;
use super::ahead::{Ahead, next_block};
use super::decoding::Decoding;
use super::draw_order::{self, Checkpoint, Look};
use super::fit::pile_ups;
use super::groups::InputGroups;
use super::record::{FailuresByInput, FaultRecord, FaultSums, Harm, WORST, severity};
use super::rounds::Rounds;
use super::{by_bit, cells, test_inputs, worst_mask, worst_texts};
use crate::engine::{Counts, Engine, Request, Screen, Uncounted, Watch};
use crate::error::{Error, Result};
use crate::fault::Fault;
use crate::fault::permutation::Dice;
use crate::lifecycle::verify::{self, Picks};
use crate::lifecycle::{Block, Outlook, Stopwatch, Store, Work};
use crate::model::forest::Owner;
use crate::model::{Model, Task};
use crate::monitor::{Monitor, StopOnly};
use crate::outcome::Tally;
use crate::results::array::ArraySummary;
use crate::results::fault_table::FaultRow;
use crate::results::search::StoredSearch;
use crate::settings::{PerFault, RunSettings, Shard};
use crate::stats::Rate;
use crate::subject::{FaultPlan, Subject, models};

/// With more trials than this in the average tensor, the screen's pilots are under about 1% of them.
const FEW_TRIALS_PER_TENSOR: u64 = 20_000;
/// The screen's backward pass runs on every input and keeps a limit for each channel, so it serves at most this many.
const MOST_INPUTS_FOR_GRADIENT: usize = 256;
/// A user's own rule takes several tallies for each fault of a block, and its exception loses the block that is running.
/// Larger blocks only serve to keep a card busy, which such a rule cannot do.
const MAX_BLOCK_UNDER_OWN_RULE: u64 = 1 << 14;

pub struct FaultWork<'a> {
    pub subject: &'a Subject,
    pub plan: FaultPlan,
    pub settings: RunSettings,
    /// The search that chose the plan, under `--protect auto`.
    pub search: Option<StoredSearch>,
    /// The rounds that are planned so far, if faults are drawn in rounds.
    pub(super) rounds: RwLock<Rounds>,
    /// The checkpoints of a sample of fixed size.
    pub(super) checkpoints: Vec<Checkpoint>,
    trial_costs: Vec<f64>,
    ahead: Ahead,
    drawing_time: Mutex<Duration>,
}

impl<'a> FaultWork<'a> {
    pub fn new(subject: &'a Subject, plan: FaultPlan, settings: RunSettings) -> Self {
        // Rounds use these model-based costs on every device, so that the seed alone decides their faults.
        let trial_costs = crate::plan::trial_costs(&subject.model, plan.groups.iter().map(|group| group.site.place));
        let checkpoints = draw_order::checkpoints(&plan.design, &settings);
        Self {
            checkpoints,
            subject,
            plan,
            settings,
            search: None,
            rounds: RwLock::default(),
            trial_costs,
            ahead: Ahead::default(),
            drawing_time: Mutex::default(),
        }
    }

    /// About how many multiply-adds a fault of `group` takes on an engine with shortcuts.
    pub(super) fn planned_cost(&self, group: usize) -> f64 {
        self.trial_costs[group] * self.trials() as f64
    }

    fn faults(&self, group: usize, units: Range<u64>) -> Vec<Fault> {
        let (own, design) = (&self.plan.groups[group], &self.plan.design);
        if !self.settings.draws_in_rounds() {
            return own.draws.range(units);
        }
        let (bits, dice) = (u64::from(own.site.bits.count()), Dice::new(self.settings.subject.seed, &own.site.name));
        let fault = |(bit, draw): (u64, u64)| {
            let with_replacement =
                design.inputs_per_fault.map(|_| dice.roll(draw * bits + bit, design.tensors[group].bit_population));
            own.draws.get(with_replacement.unwrap_or(draw) * bits + bit)
        };
        self.rounds.read().unwrap_or_else(PoisonError::into_inner).draws(group, units).into_iter().map(fault).collect()
    }

    /// Whether a backward pass on every input is likely to cost less than a pilot for every tensor.
    fn screens_by_gradient(&self) -> bool {
        let design = &self.plan.design;
        let has_few_trials = || design.faults() * self.trials() <= FEW_TRIALS_PER_TENSOR * design.tensors.len() as u64;
        self.subject.dataset.len() <= MOST_INPUTS_FOR_GRADIENT && (self.settings.draws_in_rounds() || has_few_trials())
    }

    /// Runs `faults` of `group`. `unit` gives the number of the draw at each position.
    pub(super) fn strike(
        &self,
        engine: &mut dyn Engine,
        group: usize,
        unit: &dyn Fn(usize) -> u64,
        faults: &[Fault],
        watch: &dyn Watch,
    ) -> Result<Counts> {
        let (own, seed) = (&self.plan.groups[group], self.settings.subject.seed);
        let planned = if self.settings.draws_in_rounds() { u64::MAX } else { self.plan.design.tensors[group].faults };
        let (audit, by_gradient) = (self.settings.audit.0, self.screens_by_gradient());
        let screen = self.settings.screen.then_some(Screen { seed, audit, faults: planned, by_gradient });
        let Some(size) = self.plan.design.inputs_per_fault else {
            return own.run(engine, Request::faults(own.site.place, faults).screened(screen), unit, watch);
        };
        let groups = InputGroups::new(self.subject.dataset.len(), size as usize, seed, &own.site.name);
        groups.run(unit, faults.len(), |positions, inputs| {
            let some = Vec::from_iter(positions.iter().map(|&position| faults[position]));
            let request = Request::faults(own.site.place, &some).on(inputs).screened(screen);
            own.run(engine, request, &|at| unit(positions[at]), watch)
        })
    }

    /// Whether `--ser` needs pile-ups that the `store` does not hold yet. A shard runs none.
    fn lacks_pile_ups(&self, store: &Store) -> Result<bool> {
        let has_codes = self.plan.design.tensors.iter().any(|tensor| tensor.coding.is_some())
            && self.subject.protection.scheme.as_ref().is_some_and(|scheme| scheme.changes_outputs());
        let is_wanted = self.settings.gate.ser.is_some() && has_codes && store.header().shard == Shard::WHOLE;
        Ok(is_wanted && pile_ups::found(store)?.is_none())
    }

    fn lacks_test_inputs(&self, store: &Store) -> Result<bool> {
        Ok(self.settings.test_inputs.is_some() && test_inputs::found(store, self.settings.test_inputs)?.is_none())
    }

    /// Which faults' rows the journal keeps. Without an output folder it keeps none, unless `--verify`,
    /// `--baseline` or `--test-inputs` needs them.
    fn rows_kept(&self) -> PerFault {
        let RunSettings { per_fault, output, verify, gate, test_inputs, .. } = &self.settings;
        let rounds = self.rounds.read().unwrap_or_else(PoisonError::into_inner);
        let is_large = rounds.all.last().is_some_and(|round| round.ends.iter().sum::<u64>() > MOST_ROWS);
        let wanted = per_fault.unwrap_or(if is_large { PerFault::Unsafe } else { PerFault::All });
        let is_read = verify.is_some() || gate.baseline.is_some() || test_inputs.is_some();
        if output.out.is_some() || is_read { wanted } else { PerFault::None }
    }
}

impl Work for FaultWork<'_> {
    type Accumulator = RunAccumulator;
    type Output = (Vec<Fault>, Counts, Vec<(u8, FailuresByInput)>);

    const NOUN: &'static str = "faults";
    const MAX_BLOCK: u64 = 1 << 18;
    const REPORTS_WHEN_INTERRUPTED: bool = true;

    fn largest_block(&self) -> u64 {
        if self.subject.own_rule.is_some() { MAX_BLOCK_UNDER_OWN_RULE } else { Self::MAX_BLOCK }
    }

    fn context(&self) -> RunContext {
        let (design, positions) = (self.plan.design.clone(), self.subject.dataset.positions.clone());
        let network = if let Model::Network(network) = &self.subject.model { Some(network) } else { None };
        RunContext {
            has_continuous_scores: self.subject.rule.task == Task::Classification
                && self.subject.own_rule.is_none()
                && network.is_some_and(|network| !network.rounds_activations()),
            folded_bits: network.map_or(0, |network| network.folded_bits),
            array: network.and_then(|network| network.array.as_ref()).map(ArraySummary::unmeasured),
            design,
            positions,
            search: self.search.clone(),
            files: self.subject.input_details.files.clone(),
            per_fault: self.settings.per_fault.unwrap_or(PerFault::All),
        }
    }

    fn cost(&self, group: usize) -> f64 {
        match self.subject.hardware.takes_shortcuts() {
            true => self.planned_cost(group),
            false => crate::plan::inference_cost(&self.subject.model) * self.trials() as f64,
        }
    }

    fn trials(&self) -> u64 {
        self.plan.design.inputs_per_fault.unwrap_or(self.subject.dataset.len() as u64)
    }

    fn run(&self, engine: &mut dyn Engine, block: &Block, watch: &dyn Watch) -> Result<Self::Output> {
        let started = Instant::now();
        let draw = |block: &Block| self.faults(block.group, block.units.clone());
        let faults = self.ahead.take(block).unwrap_or_else(|| draw(block));
        *self.drawing_time.lock().unwrap_or_else(PoisonError::into_inner) += started.elapsed();
        // Draw ahead only in a plain campaign. Rounds are planned as they go, and with `--inputs-per-fault` the engine
        // gets a few faults at a time.
        let is_plain = !self.settings.draws_in_rounds() && self.plan.design.inputs_per_fault.is_none();
        let group = &self.plan.groups[block.group];
        let next = next_block(block, self.largest_block(), group.draws.count()).filter(|_| is_plain);
        let next = next.and_then(|next| Some((next, engine.sorter(group.site.place)?)));
        let unit = |position: usize| block.units.start + position as u64;
        let counts = self.ahead.during(next, draw, || self.strike(engine, block.group, &unit, &faults, watch))?;
        let unsafe_by_bit = match self.settings.draws_in_rounds() {
            true => by_bit::failures((&faults, &counts), self.plan.design.has_alarms, |positions, again| {
                self.strike(engine, block.group, &|at| unit(positions[at]), again, &Uncounted(watch))
            })?,
            false => Vec::new(),
        };
        Ok((faults, counts, unsafe_by_bit))
    }

    fn record(&self, block: &Block, (faults, counts, unsafe_by_bit): Self::Output) -> Result<FaultRecord> {
        let (group, first) = (&self.plan.groups[block.group], block.units.start);
        let (trials, of_fault) = (self.trials(), |offset| *counts.of_fault(offset));
        let mut record = FaultRecord { by_input: counts.by_input.clone(), unsafe_by_bit, ..FaultRecord::default() };
        let mut sound = counts.tallies().len() == faults.len() && record.by_input.len() == self.subject.dataset.len();
        let mut unsafe_offsets = Vec::new();
        for (offset, (fault, tally)) in faults.iter().zip(counts.tallies()).enumerate() {
            sound &= adds_up(self.subject, tally, trials);
            record.by_bit[usize::from(fault.bit)].add(FaultSums::of_fault(*tally));
            if tally.r#unsafe > 0 {
                unsafe_offsets.push(offset);
            }
        }
        sound &= self.plan.design.inputs_per_fault.is_some()
            || record.by_input.iter().all(|tally| adds_up(self.subject, tally, block.size()));
        if !sound || FaultSums::total(record.by_bit).tally != record.by_input.iter().copied().sum() {
            return Err(Error::Device(format!(
                "the counters of {} faults in {} do not add up to the trials that were sent, so they were not kept; \
                 the device may have been reset, or be faulty",
                block.size(),
                group.site.name
            )));
        }

        let row =
            |offset: usize| group.row(&self.subject.model, first + offset as u64, faults[offset], of_fault(offset));
        record.rows = match self.rows_kept() {
            PerFault::All => (0..faults.len()).map(row).collect(),
            PerFault::Unsafe => unsafe_offsets.iter().copied().map(row).collect(),
            PerFault::None => Vec::new(),
        };
        record.by_cell = cells::of_block(&self.subject.model, group.site.place, &faults, &counts);
        let not_safe = unsafe_offsets.iter().map(|&at| (faults[at], of_fault(at)));
        record.harms = Harm::of_all(not_safe, self.plan.design.has_alarms);
        if unsafe_offsets.len() > WORST {
            let id = |at: usize| group.id(first + at as u64, faults[at]);
            unsafe_offsets.select_nth_unstable_by_key(WORST, |&at| severity(block.group, id(at), &of_fault(at)));
        }
        let owners = models::owners(&self.subject.model, group.site.place);
        let located = |row: FaultRow| (row, owners.get(row.fault.index() as usize).map(Owner::to_string));
        record.worst = unsafe_offsets.into_iter().take(WORST).map(row).map(located).collect();

        Ok(record)
    }

    fn check(&self, engine: &mut dyn Engine, seconds_so_far: f64, monitor: &dyn Monitor) -> Result<()> {
        self.check_time(engine, seconds_so_far, monitor)
    }

    fn next_round(&self, accumulator: &mut RunAccumulator, store: &mut Store) -> Result<Option<Outlook>> {
        accumulator.rounds.as_mut().map_or(Ok(None), |rounds| self.steer(rounds, store))
    }

    fn checkpoints(&self) -> Vec<Vec<u64>> {
        self.checkpoints.iter().map(|checkpoint| checkpoint.ends.clone()).collect()
    }

    fn rate_so_far(&self, accumulator: &RunAccumulator, checkpoint: Option<usize>) -> Option<Rate> {
        let look = match checkpoint {
            Some(position) => Look::at_checkpoint(&self.checkpoints, position),
            // The first round only shows where to look, and bounds nothing.
            None => Look::after_rounds(accumulator.rounds.as_ref().map(|it| it.all.len()).filter(|&count| count > 1)?),
        };
        Some(accumulator.rate_at(&look)).filter(|rate| rate.estimate.is_some())
    }

    fn advice(&self) -> String {
        advice(&self.settings, !self.checkpoints.is_empty()).into()
    }

    fn illustrate(&self, store: &mut Store, monitor: &dyn Monitor) -> Result<()> {
        worst_texts::record(self.subject, &self.plan, store, &StopOnly(monitor))
    }

    fn has_conclusion(&self, store: &Store) -> Result<bool> {
        Ok(self.settings.verify.is_some() || self.lacks_pile_ups(store)? || self.lacks_test_inputs(store)?)
    }

    fn conclude(
        &self,
        engine: &mut dyn Engine,
        store: &mut Store,
        stopwatch: &mut Stopwatch,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        stopwatch.detail("drawing faults", *self.drawing_time.lock().unwrap_or_else(PoisonError::into_inner));
        worst_mask::record(self.subject, &self.plan, engine, store, &StopOnly(monitor))?;
        if self.lacks_pile_ups(store)? {
            monitor.note("running upsets that pile up in one code word, for the failure rates");
            let decoding = &Decoding::new(&self.plan.design, self.subject.protection.scheme.as_ref());
            let (seed, is_screened) = (self.settings.subject.seed, self.settings.screen);
            let memory = &self.subject.protection.memory;
            pile_ups::Draws { plan: &self.plan, decoding, memory, seed, is_screened }.run(
                engine,
                store,
                &StopOnly(monitor),
            )?;
            stopwatch.end("upsets that pile up");
        }
        if self.lacks_test_inputs(store)? {
            monitor.note("choosing the test inputs");
            test_inputs::record((self.subject, &self.plan, &self.settings), engine, store, &StopOnly(monitor))?;
            stopwatch.end("test inputs");
        }
        let Some(count) = self.settings.verify else { return Ok(()) };
        let fault_of =
            |group: usize, unit: u64| self.plan.groups[group].id(unit, self.faults(group, unit..unit + 1)[0]);
        let mut picks = Picks::new(count, &store.slices(), self.settings.subject.seed, fault_of);
        store.replay(|block, record: FaultRecord| {
            record
                .rows
                .iter()
                .chain(record.worst.iter().map(|(row, _)| row))
                .for_each(|row| picks.see(block.group, row));
            Ok(())
        })?;
        verify::run(&self.plan, &picks, self.subject, engine, store, monitor)?;
        stopwatch.end("verifying");
        Ok(())
    }
}

/// Whether `tally` could be that of `trials` trials of `subject`. Only a user's own rule can call a trial Safe whose
/// outputs are not finite.
fn adds_up(subject: &Subject, tally: &Tally, trials: u64) -> bool {
    let may_be_non_finite = tally.r#unsafe + if subject.own_rule.is_some() { tally.safe } else { 0 };
    tally.trials() == trials && tally.non_finite <= may_be_non_finite && tally.top1_changed <= trials
}
