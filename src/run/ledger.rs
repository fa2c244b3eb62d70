//! From the records of a campaign of single faults to its result files.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::estimates::{Reading, outcomes};
use super::gate;
use super::record::{FaultRecord, FaultSums, Totals};
use crate::error::Result;
use crate::fault::sampling::FaultModel;
use crate::fault::target::Bits;
use crate::lifecycle::{Block, Ledger, Store, verify};
use crate::monitor::Monitor;
use crate::results::fault_table::{self, FaultTable};
use crate::results::run::{InputCounts, RunSummary, WorstFault};
use crate::results::{FaultAddress, Golden, Outcomes, Preamble, WordValue};
use crate::settings::{PerFault, RunSettings};
use crate::subject::SampleDesign;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunContext {
    pub design: SampleDesign,
    /// Each input's position in the data.
    pub positions: Vec<usize>,
    pub per_fault: PerFault,
}

pub struct RunLedger {
    settings: RunSettings,
    context: RunContext,
    pub totals: Totals,
}

impl Ledger for RunLedger {
    type Settings = RunSettings;
    type Context = RunContext;
    type Record = FaultRecord;
    type Summary = RunSummary;

    fn new(settings: RunSettings, context: RunContext) -> Self {
        Self { totals: Totals::new(context.design.tensors.len(), context.positions.len()), settings, context }
    }

    fn units(&self) -> Vec<u64> {
        self.context.design.units()
    }

    fn add(&mut self, block: &Block, record: FaultRecord) -> Result<()> {
        self.totals.add(block.group, record);
        Ok(())
    }

    fn write_tables(&self, folder: &Path, store: &Store, monitor: &dyn Monitor) -> Result<()> {
        let RunContext { design, per_fault, .. } = &self.context;
        if *per_fault == PerFault::None || !store.has_grown() && folder.join(fault_table::NAME).exists() {
            return Ok(());
        }
        let mut table = FaultTable::create(folder, design.names(), design.is_list(), monitor)?;
        store.replay(|block, record: FaultRecord| table.add(block.group, &record.rows))?;
        table.commit()
    }

    fn summary(&self, preamble: Preamble, golden: Golden, store: &Store) -> Result<RunSummary> {
        let summary = self.counts(preamble, golden);
        Ok(RunSummary { gate: gate::verdict(&self.settings.gate, &summary), verify: verify::found(store)?, ..summary })
    }
}

impl RunLedger {
    /// The summary without its verdicts.
    pub fn counts(&self, preamble: Preamble, golden: Golden) -> RunSummary {
        let (design, totals) = (&self.context.design, &self.totals);
        let reading = match design.confidence {
            _ if preamble.dry_run => Reading::DryRun,
            None => Reading::List,
            Some(confidence) if preamble.complete => Reading::Sample(confidence),
            Some(_) => Reading::Partial,
        };
        let (mut all_strata, mut by_tensor, mut by_bit) = (Vec::new(), Vec::new(), Vec::new());
        for (tensor, sums) in design.tensors.iter().zip(&totals.by_bit) {
            let of_tensor = |strata: &[(u64, FaultSums)], bit| Outcomes {
                tensor: Some(tensor.name.clone()),
                bit,
                ..outcomes(strata, reading)
            };
            let of_bit = |bit: u8| (tensor.bit_population, sums[usize::from(bit)]);
            by_bit.extend(Bits(tensor.bits).iter().map(|bit| of_tensor(&[of_bit(bit)], Some(bit))));
            let strata = match design.per_bit {
                true => Bits(tensor.bits).iter().map(of_bit).collect(),
                false => vec![(tensor.population(), FaultSums::total(*sums))],
            };
            by_tensor.push(of_tensor(&strata, None));
            all_strata.extend(strata);
        }
        let by_input = self.context.positions.iter().zip(&totals.by_input);
        let worst_faults = totals.worst.iter().map(|(group, row, node)| WorstFault {
            address: FaultAddress::new(&design.tensors[*group].name, row.fault),
            node: node.clone(),
            trials: row.tally.trials(),
            tally: row.tally,
            golden_value: row.values.map(|[golden, _]| WordValue(golden)),
            faulty_value: row.values.map(|[_, faulty]| WordValue(faulty)),
        });
        RunSummary {
            preamble,
            golden,
            fault_model: design.fault_models.iter().copied().map(FaultModel::name).collect::<Vec<_>>().join("+"),
            confidence: design.confidence,
            stored_bits_covered: design.stored_bits_covered,
            planned_faults: design.faults(),
            gate: None,
            verify: None,
            total: outcomes(&all_strata, reading),
            by_tensor,
            by_bit,
            by_input: by_input.map(|(&input, &tally)| InputCounts { input, trials: tally.trials(), tally }).collect(),
            worst_faults: worst_faults.collect(),
        }
    }
}
