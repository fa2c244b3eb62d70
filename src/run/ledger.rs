//! From the records of a campaign of single faults to its result files.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::estimates::Estimator;
use super::record::{FaultRecord, FaultSums, Totals};
use super::rounds::{Round, Rounds, STOP};
use super::{fit, gate, worst_mask};
use crate::error::Result;
use crate::fault::sampling::FaultModel;
use crate::lifecycle::{Block, Ledger, Store, verify};
use crate::monitor::Monitor;
use crate::results::comparison::Findings;
use crate::results::fault_table::{self, Extras, FaultTable};
use crate::results::run::{InputCounts, RoundsDrawn, RunSummary, WorstFault};
use crate::results::{self, FaultAddress, Golden, Preamble, WordValue, flat};
use crate::settings::{PerFault, RunSettings};
use crate::subject::SampleDesign;

/// Above this many faults, `faults.csv` holds only the Unsafe ones unless more is asked for.
pub const MOST_ROWS: u64 = 2_000_000;
/// How the warning starts that the audit of the screen has found something.
pub const MISSED: &str = "the screen passed Unsafe trials";
/// How many of the faults that got worse a summary names.
const REGRESSIONS: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunContext {
    pub design: SampleDesign,
    /// Each input's position in the data.
    pub positions: Vec<usize>,
    /// Each input's file within a folder of images; else empty.
    #[serde(default)]
    pub files: Vec<String>,
    pub per_fault: PerFault,
}

pub struct RunLedger {
    settings: RunSettings,
    context: RunContext,
    pub totals: Totals,
    pub rounds: Option<Rounds>,
}

impl Ledger for RunLedger {
    type Settings = RunSettings;
    type Context = RunContext;
    type Record = FaultRecord;
    type Summary = RunSummary;

    fn new(settings: RunSettings, context: RunContext) -> Self {
        let rounds = settings.draws_in_rounds().then(|| Rounds::new(&context.design, settings.faults.per));
        Self { rounds, totals: Totals::new(context.design.tensors.len(), context.positions.len()), settings, context }
    }

    fn units(&self) -> Vec<u64> {
        self.context.design.units()
    }

    fn read_plans(&mut self, store: &Store) -> Result<()> {
        let Some(rounds) = &mut self.rounds else { return Ok(()) };
        store.rounds()?.into_iter().try_for_each(|round: Round| rounds.push(round.allotments).map(drop))
    }

    fn add(&mut self, block: &Block, mut record: FaultRecord) -> Result<()> {
        fit::add_chances(&mut record, &self.settings.gate, self.context.positions.len())?;
        self.rounds.iter_mut().try_for_each(|rounds| rounds.add(block, &record.by_bit))?;
        self.totals.add(block.group, record);
        Ok(())
    }

    fn write_tables(&self, folder: &Path, store: &Store, monitor: &dyn Monitor) -> Result<()> {
        let RunContext { design, per_fault, .. } = &self.context;
        if *per_fault == PerFault::None || !store.has_grown() && folder.join(fault_table::NAME).exists() {
            return Ok(());
        }
        let extras = Extras { screened: self.settings.screen, ..design.extras() };
        let mut table = FaultTable::create(folder, design.names(), design.is_list(), extras, monitor)?;
        // Only now is it known how many faults the rounds have come to.
        let is_large =
            self.settings.per_fault.is_none() && store.slices().iter().map(|slice| slice.end).sum::<u64>() > MOST_ROWS;
        store.replay(|block, mut record: FaultRecord| {
            record.rows.retain(|row| !is_large || row.tally.r#unsafe > 0);
            table.add(block.group, &record.rows)
        })?;
        table.commit()
    }

    fn summary(&self, preamble: Preamble, golden: Golden, store: &Store) -> Result<RunSummary> {
        let (mut summary, unsafe_at_most) = self.counts(preamble, golden);
        summary.verify = verify::found(store)?;
        summary.worst_mask = worst_mask::found(store, summary.worst_faults.first())?;
        if let Some(rounds) = &mut summary.rounds {
            rounds.stopped_by = store.notes(STOP)?.pop();
            summary.planned_faults = store.slices().iter().map(|slice| slice.end).sum();
        }
        if let Some(folder) = self.settings.gate.baseline.as_ref().filter(|_| summary.preamble.complete) {
            let mut own = Findings { summary, unsafe_faults: Vec::new() };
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
            let baseline = gate::against_baseline(&self.settings.gate, folder, &own)?;
            summary = RunSummary { baseline, ..own.summary };
        }
        Ok(RunSummary { gate: gate::verdict(&self.settings.gate, &summary, unsafe_at_most), ..summary })
    }

    fn write_extracts(summary: &mut RunSummary, folder: Option<&Path>) -> Result<()> {
        let regressions = summary.baseline.as_mut().map(|baseline| &mut baseline.found).filter(|found| found.paired);
        if let Some(folder) = folder {
            results::fit::write_table(summary.fit.as_ref(), folder)?;
            flat::write(&folder.join("tensors.csv"), &summary.by_tensor, "")?;
            flat::write(&folder.join("bits.csv"), &summary.by_bit, "")?;
            let path = folder.join("regressions.csv");
            match &regressions {
                Some(found) => flat::write(&path, &found.regressions, "tensor,index,bit,fault,baseline_unsafe,unsafe")?,
                // One from an earlier baseline would pass for this sitting's.
                None => drop(std::fs::remove_file(path)),
            }
        }
        regressions.into_iter().for_each(|found| found.regressions.truncate(REGRESSIONS));
        Ok(())
    }
}

impl RunLedger {
    /// The summary without its verdicts, and the figure that a gate on the Unsafe rate goes by.
    pub fn counts(&self, preamble: Preamble, mut golden: Golden) -> (RunSummary, Option<f64>) {
        let (design, totals) = (&self.context.design, &self.totals);
        let mut estimator = Estimator::new(design, totals, self.rounds.as_ref(), preamble.complete);
        estimator.audit = self.settings.screen.then_some(self.settings.audit.0);
        estimator.audit_confidence = self.settings.faults.confidence.0;
        estimator.has_top_class = golden.task.has_top_class();
        let (total, [by_tensor, by_bit, by_position]) = (estimator.outcomes(&estimator.all()), estimator.breakdowns());
        let (screen, screened_at_most) = estimator.screen().filter(|_| !preamble.dry_run).unzip();
        let unsafe_at_most = screened_at_most.unwrap_or(total.rates.r#unsafe.high.or(total.rates.r#unsafe.estimate));
        let missed = screen.map_or(0.0, |screen| screen.missed_at_most);
        let missed_at_most = [missed, if total.detected == Some(total.trials) { 0.0 } else { missed }];
        let fit = fit::rates(&self.settings.gate, design, &estimator, golden.inputs, missed_at_most);
        let has_miss = |(_, sums): &(&str, &[FaultSums; 32])| sums.iter().any(|sums| sums.tally.missed > 0);
        let missed: Vec<&str> = design.names().zip(&totals.by_bit).filter(has_miss).map(|(name, _)| name).collect();
        golden.warnings.extend((!missed.is_empty()).then(|| {
            format!(
                "{MISSED} in {}. The rate is corrected for that; for a sure one, leave out --screen",
                missed.join(", ")
            )
        }));
        let by_input = self.context.positions.iter().zip(&totals.by_input).enumerate().map(|(at, (&input, &tally))| {
            InputCounts { input, file: self.context.files.get(at).cloned(), trials: tally.trials(), tally }
        });
        let worst_faults = totals.worst.iter().map(|(group, row, node)| WorstFault {
            address: design.address(*group, row.fault),
            node: node.clone(),
            trials: row.tally.trials(),
            tally: row.tally,
            golden_value: row.values.map(|[golden, _]| WordValue(golden)),
            faulty_value: row.values.map(|[_, faulty]| WordValue(faulty)),
        });
        let summary = RunSummary {
            preamble,
            golden,
            fault_model: design.fault_models.iter().copied().map(FaultModel::name).collect::<Vec<_>>().join("+"),
            confidence: design.confidence,
            stored_bits_covered: design.stored_bits_covered,
            planned_faults: if self.rounds.is_some() { 0 } else { design.faults() },
            gate: None,
            fit,
            diagnostic_coverage: None,
            by_burst: estimator.by_burst(),
            verify: None,
            baseline: None,
            screen,
            rounds: self.rounds.as_ref().map(|rounds| RoundsDrawn { count: rounds.all.len(), stopped_by: None }),
            estimated_seconds: None,
            total,
            by_tensor,
            by_bit,
            by_position,
            by_input: by_input.collect(),
            worst_faults: worst_faults.collect(),
            worst_mask: None,
        };
        (summary, unsafe_at_most)
    }
}
