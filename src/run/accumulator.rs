//! Sums the records of a campaign of single faults, and writes its result files.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cells::CellTotals;
use super::decoding::Decoding;
use super::draw_order::{self, Checkpoint, Look};
use super::estimates::Estimator;
use super::fit::pile_ups::{self, Drawn};
use super::fit::{FailureRates, chances};
use super::longest_scrub::Campaign;
use super::other_inputs::{Findings, Scope};
use super::record::{CellSums, Failure, FaultRecord, Harm, Totals};
use super::rounds::{Round, Rounds, STOP};
use super::{baseline, decoder_parts, fit, gate, test_inputs, unprotected, worst_mask, worst_texts};
use crate::error::{Error, Result};
use crate::fault::FaultModel;
use crate::lifecycle::{Accumulator, Block, Store, verify};
use crate::model::Task;
use crate::monitor::Monitor;
use crate::results::array::{self, ArraySummary};
use crate::results::comparison;
use crate::results::fault_table::{self, Extras, FaultTable};
use crate::results::run::{InputCounts, Prefix, RoundsDrawn, RunSummary, WorstFault};
use crate::results::search::StoredSearch;
use crate::results::{self, FaultAddress, Golden, Preamble, WordValue, flat};
use crate::settings::{PerFault, Protect, RunSettings};
use crate::subject::SampleDesign;

/// Above this many faults, `faults.csv` holds only the Unsafe faults unless `--per-fault` asks for all.
pub const MOST_ROWS: u64 = 2_000_000;
/// How many of the faults that got worse a summary names.
const REGRESSIONS: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunContext {
    pub design: SampleDesign,
    /// Each input's position in the data.
    pub positions: Vec<usize>,
    /// Each input's file, if the data is a folder of images. Otherwise it is empty.
    #[serde(default)]
    pub files: Vec<String>,
    pub per_fault: PerFault,
    /// Whether the model is a classifier whose scores vary continuously, so that exact ties do not occur.
    #[serde(default)]
    pub has_continuous_scores: bool,
    /// The number of bits in the model file's constants that are folded into operations at load, where no fault can hit
    /// them.
    #[serde(default)]
    pub folded_bits: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<ArraySummary>,
    /// The search that chose the campaign's plan, under `--protect auto`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<StoredSearch>,
}

pub struct RunAccumulator {
    settings: RunSettings,
    context: RunContext,
    pub totals: Totals,
    cells: CellTotals,
    /// The Unsafe faults of each block, if `longest_scrub` needs them.
    harms: Vec<(Block, Vec<Harm>)>,
    pub rounds: Option<Rounds>,
    /// For the sums of an unfinished campaign's prefix: where that prefix ends.
    pub look: Option<Look>,
}

impl Accumulator for RunAccumulator {
    type Settings = RunSettings;
    type Context = RunContext;
    type Record = FaultRecord;
    type Summary = RunSummary;

    fn new(settings: RunSettings, mut context: RunContext) -> Self {
        let schemes = settings.subject.protection.protect.iter().filter_map(Protect::scheme);
        schemes.for_each(|scheme| context.design.infer_coding(scheme));
        let rounds = settings.draws_in_rounds().then(|| Rounds::new(&context.design, settings.faults.per));
        let totals = Totals::new(context.design.tensors.len(), context.positions.len());
        Self { rounds, look: None, totals, cells: CellTotals::default(), harms: Vec::new(), settings, context }
    }

    fn units(&self) -> Vec<u64> {
        self.context.design.units()
    }

    fn read_plans(&mut self, store: &Store) -> Result<()> {
        let Some(rounds) = &mut self.rounds else { return Ok(()) };
        store.rounds()?.into_iter().try_for_each(|round: Round| rounds.push(round.allotments).map(drop))
    }

    fn add(&mut self, block: &Block, record: FaultRecord) -> Result<()> {
        let (gates, design) = (&self.settings.gate, &self.context.design);
        if gates.ser.is_some() && record.harms.is_empty() && record.by_bit.iter().any(|sums| sums.unsafe_faults > 0) {
            let cause = "--ser: an earlier release ran this campaign, and kept too little; add --overwrite";
            return Err(Error::Invalid(cause.into()));
        }
        let inputs = design.inputs_per_fault.unwrap_or(self.context.positions.len() as u64);
        let stay = gates.ser.and_then(|_| chances::stay(&design.tensors[block.group], gates.mission().inferences));
        let harms = if gates.ser.is_some() || design.has_alarms { &record.harms[..] } else { &[] };
        let mut by_bit = chances::by_bit(harms, inputs, stay);
        by_bit.iter_mut().zip(record.by_bit).for_each(|(sums, counts)| sums.counts = counts);
        if gates.max_fit.is_some() && gates.inferences_per_second.is_some() {
            self.harms.push((block.clone(), record.harms.clone()));
        }
        self.rounds.iter_mut().try_for_each(|rounds| rounds.add(block, &by_bit))?;
        self.cells.add(block.group, &record.by_cell);
        self.totals.add(block.group, &by_bit, record, design.has_alarms);
        Ok(())
    }

    fn write_tables(&self, folder: &Path, store: &Store, monitor: &dyn Monitor) -> Result<()> {
        let RunContext { design, per_fault, .. } = &self.context;
        if *per_fault == PerFault::None || !store.has_grown() && folder.join(fault_table::NAME).exists() {
            return Ok(());
        }
        let extras =
            Extras { screened: self.settings.screen, objects: store.header().counts_objects(), ..design.extras() };
        let layer_of = |name: &str| design.layer(name);
        let mut table = FaultTable::create(folder, design.names(), &layer_of, design.is_list(), extras, monitor)?;
        // In a campaign that draws in rounds, the number of faults is known only now.
        let is_large =
            self.settings.per_fault.is_none() && store.slices().iter().map(|slice| slice.end).sum::<u64>() > MOST_ROWS;
        store.replay(|block, mut record: FaultRecord| {
            record.rows.retain(|row| !is_large || row.tally.r#unsafe > 0);
            table.add(block.group, &record.rows)
        })?;
        table.commit()
    }

    fn summary(&self, preamble: Preamble, golden: Golden, store: &Store) -> Result<RunSummary> {
        let prefix = if preamble.complete { None } else { self.prefix(store)? };
        let mut summary = prefix.as_ref().unwrap_or(self).counts(preamble, golden, pile_ups::found(store)?.as_deref());
        let journalled: u64 = self.totals.by_bit.as_flattened().iter().map(|sums| sums.counts.faults).sum();
        summary.prefix = prefix.map(|_| Prefix { further_faults: journalled - summary.total.faults });
        summary.verify = verify::found(store)?;
        summary.test_inputs = test_inputs::found(store, self.settings.test_inputs)?;
        summary.worst_mask = worst_mask::found(store, summary.worst_faults.first())?;
        worst_texts::add_found(store, &mut summary.worst_faults)?;
        if let Some(rounds) = &mut summary.rounds {
            rounds.stopped_by = store.notes(STOP)?.pop();
            summary.planned_faults = store.slices().iter().map(|slice| slice.end).sum();
        }
        if let Some(folder) = self.settings.gate.baseline.as_ref().filter(|_| summary.preamble.complete) {
            let mut own = comparison::Findings { summary, unsafe_faults: Vec::new() };
            store.replay(|block, record: FaultRecord| {
                let (name, rows) = (
                    &self.context.design.tensors[block.group].name,
                    record.rows.iter().filter(|row| row.tally.r#unsafe > 0),
                );
                own.unsafe_faults.extend(rows.map(|row| {
                    (
                        FaultAddress {
                            tensor: name.trim().into(),
                            ..self.context.design.address(block.group, row.fault)
                        },
                        row.tally.r#unsafe,
                    )
                }));
                Ok(())
            })?;
            let baseline = baseline::verdict(&self.settings.gate, folder, &own)?;
            summary = RunSummary { baseline, ..own.summary };
            let passed = summary.baseline.as_ref().is_some_and(|baseline| baseline.passed);
            summary.gate.iter_mut().for_each(|gate| gate.passed = gate.passed.map(|limits| limits && passed));
        }
        Ok(summary)
    }

    fn write_extracts(summary: &mut RunSummary, folder: Option<&Path>) -> Result<()> {
        let regressions = summary.baseline.as_mut().map(|baseline| &mut baseline.found).filter(|found| found.paired);
        if let Some(folder) = folder {
            results::fit::write_table(summary.fit.as_ref(), folder)?;
            results::test_inputs::write_table(summary.test_inputs.as_ref(), folder)?;
            flat::write(&folder.join("tensors.csv"), &summary.by_tensor, "")?;
            flat::write(&folder.join("bits.csv"), &summary.by_bit, "tensor,bit,layer")?;
            if let Some(array) = &summary.array {
                flat::write(&folder.join(array::TABLE), &array.cells, array::HEADER)?;
            }
            let path = folder.join("regressions.csv");
            match &regressions {
                Some(found) => {
                    flat::write(&path, &found.regressions, "tensor,index,bit,fault,baseline_unsafe,unsafe,layer")?
                }
                // Remove a table from an earlier baseline, which could be mistaken for this invocation's.
                None => drop(std::fs::remove_file(path)),
            }
        }
        regressions.into_iter().for_each(|found| found.regressions.truncate(REGRESSIONS));
        Ok(())
    }
}

impl RunAccumulator {
    /// An accumulator for the same campaign, with no rounds and no sums.
    pub(super) fn emptied(&self) -> Self {
        Self::new(self.settings.clone(), self.context.clone())
    }

    /// The checkpoints of a sample of fixed size.
    pub(super) fn checkpoints(&self) -> Vec<Checkpoint> {
        draw_order::checkpoints(&self.context.design, &self.settings)
    }

    /// The whole population divided by the population without check bits.
    pub(super) fn dilution(&self) -> f64 {
        self.context.design.mass(|_| true) / self.context.design.mass(|tensor| !tensor.is_check())
    }

    /// The estimator of the sums. It gives intervals if they are those of a `look`, or if the campaign `is_complete`.
    pub(super) fn estimator<'a>(&'a self, look: Option<&'a Look>, is_complete: bool) -> Estimator<'a> {
        let (design, stated) = (&self.context.design, self.settings.faults.confidence.0);
        let mut estimator = Estimator::new(design, &self.totals, self.rounds.as_ref(), is_complete || look.is_some());
        estimator.audit = self.settings.screen.then_some(self.settings.audit.0);
        estimator.stated_confidence = look.map_or(stated, |look| look.confidence(stated));
        estimator.checkpoint = look.and_then(|look| look.checkpoint.as_ref());
        estimator
    }

    /// The summary with all that follows from the counts. `pile_ups` has the results of the double upsets, if they were
    /// run.
    pub fn counts(&self, preamble: Preamble, golden: Golden, pile_ups: Option<&[Drawn]>) -> RunSummary {
        let (design, totals, gates) = (&self.context.design, &self.totals, &self.settings.gate);
        let mut estimator = self.estimator(self.look.as_ref(), preamble.complete);
        estimator.has_top_class = golden.task.has_top_class();
        estimator.counts_objects = golden.objects_counted;
        let mut summary = self.tables(&estimator, preamble, golden);

        let (all, scope) = (estimator.all(), Scope::of(gates.these_inputs));
        let decoding =
            &Decoding::new(design, self.settings.subject.protection.protect.first().and_then(Protect::scheme));
        let is_continuous = self.context.has_continuous_scores;
        let findings = Findings { estimator: &estimator, totals, decoding, is_continuous };
        let trials = findings.trial_rate(Failure::Unsafe, &all);
        let undiluted = self.dilution();
        let unsafe_rate = |scope| match trials.over(scope) {
            // A fault list has no interval, so the screen's possible misses are added to the rate itself.
            rate if design.is_list() => rate.map(|it| (it + estimator.missed_at_most(Failure::Unsafe, &all)).min(1.0)),
            rate => rate.map(|share| (share * undiluted).min(1.0)),
        };
        summary.total.unsafe_per_data_bit = (undiluted > 1.0).then(|| unsafe_rate(Scope::TheseInputs));
        summary.total.other_inputs = trials.sampled.interval().map(|_| unsafe_rate(Scope::OTHER_INPUTS));
        summary.inputs_needed = trials.inputs_that_would_help().filter(|_| !gates.these_inputs);

        let failure_rates = FailureRates::new(gates.ser, gates.mission(), design, findings, pile_ups);
        summary.fit = failure_rates.as_ref().map(|rates| rates.summary(gates, self.context.folded_bits));
        if let (Some(fit), Some(limit), true) = (&mut summary.fit, gates.max_fit, summary.preamble.complete) {
            let (rounds, harms) = (self.rounds.as_ref(), &self.harms[..]);
            fit.longest_scrub =
                Some(Campaign { gates, design, findings, rounds, harms, pile_ups }.longest_scrub(limit));
        }
        if design.has_alarms && gates.ser.is_none() {
            let faults = if design.is_list() { summary.total.faults as f64 } else { estimator.mass(&all) };
            let upsets = fit::single_upsets(findings, Failure::Undetected, &all);
            summary.undetected_faults = Some(upsets.failing(None, scope).times(faults));
        }
        if summary.fit.is_some() && !unprotected::is_needed(&self.settings, &summary.golden) {
            summary.measure_coverage(&summary.clone());
        }
        let residual_fit = |own: Scope| match &summary.fit {
            Some(fit) if own == scope => fit.residual,
            _ => failure_rates.as_ref().map(|rates| rates.residual(own)).unwrap_or_default(),
        };
        let gate = gate::verdict(gates, &summary, &unsafe_rate, &residual_fit).filter(|_| !summary.preamble.dry_run);
        RunSummary { gate, ..summary }
    }

    /// The summary with only its counts and its rates on the chosen inputs.
    fn tables(&self, estimator: &Estimator<'_>, preamble: Preamble, mut golden: Golden) -> RunSummary {
        let (design, totals) = (&self.context.design, &self.totals);
        // A dry run shows only sample sizes, and a tensor's bits have sample sizes of their own only under `--per bit`.
        let with_bits_of_tensors = !preamble.dry_run || design.per_bit;
        let (total, [by_tensor, by_bit, by_position]) =
            (estimator.outcomes(&estimator.all()), estimator.breakdowns(with_bits_of_tensors));
        let screen = estimator.screen().filter(|_| !preamble.dry_run);
        let has_miss = |(_, sums): &(&str, &[CellSums; 32])| sums.iter().any(|sums| sums.counts.tally.missed > 0);
        let missed: Vec<&str> = design.names().zip(&totals.by_bit).filter(has_miss).map(|(name, _)| name).collect();
        if !missed.is_empty() {
            golden.caution(format!(
                "the screen passed Unsafe trials in {}. The rate is corrected for that; for a sure one, leave out --screen",
                missed.join(", ")
            ));
        }
        let by_input =
            self.context.positions.iter().zip(&totals.by_input).enumerate().map(|(at, (&input, &tally))| InputCounts {
                input,
                file: self.context.files.get(at).cloned(),
                trials: tally.trials(),
                tally: tally.with_objects_if(estimator.counts_objects),
            });
        let worst_faults = totals.worst.0.iter().map(|(group, row, node)| WorstFault {
            address: design.address(*group, row.fault),
            layer: Some(design.layer(&design.tensors[*group].name)),
            node: node.clone(),
            trials: row.tally.trials(),
            tally: row.tally.with_objects_if(estimator.counts_objects),
            golden_value: design.values(row).map(|[golden, _]| WordValue(golden)),
            faulty_value: design.values(row).map(|[_, faulty]| WordValue(faulty)),
            text: None,
        });
        let is_decoder = golden.task == Task::Generation;
        let [by_projection, by_block] =
            if is_decoder { decoder_parts::outcomes(estimator) } else { Default::default() };
        RunSummary {
            preamble,
            golden,
            fault_model: Vec::from_iter(design.fault_models.iter().map(FaultModel::to_string)).join("+"),
            confidence: design.confidence,
            stored_bits_covered: design.stored_bits_covered,
            planned_faults: if self.rounds.is_some() { 0 } else { design.faults() },
            gate: None,
            fit: None,
            these_inputs: self.settings.gate.these_inputs,
            inputs_needed: None,
            undetected_faults: None,
            diagnostic_coverage: None,
            by_burst: estimator.by_burst(),
            verify: None,
            baseline: None,
            screen,
            rounds: self.rounds.as_ref().map(|rounds| RoundsDrawn { count: rounds.all.len(), stopped_by: None }),
            prefix: None,
            estimated_seconds: None,
            total,
            by_projection,
            by_block,
            by_tensor,
            by_bit,
            by_position,
            by_input: by_input.collect(),
            worst_faults: worst_faults.collect(),
            worst_mask: None,
            search: self.context.search.as_ref().map(|stored| stored.search.clone()),
            test_inputs: None,
            array: self.context.array.clone().map(|array| {
                let drawn = Vec::from_iter(totals.by_bit.iter().map(|by_bit| by_bit.map(|sums| sums.counts.faults)));
                self.cells.measure(array, design, &drawn)
            }),
        }
    }
}
