//! `summary.json` of a campaign of single faults.

use serde::{Serialize, Serializer};

use super::Context;
use super::gate::{GateOptions, Verdict};
use super::outcomes::{Outcomes, Reading};
use super::profile::Profile;
use super::record::{Sums, Totals, kind_name};
use super::verify::Verification;
use crate::campaign::store::Preamble;
use crate::campaign::subject::Golden;
use crate::fault::Fault;
use crate::fault::sampling::FaultModel;
use crate::fault::target::Bits;
use crate::outcome::Tally;

#[derive(Clone, Debug, Serialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    /// If so, each `faults` is what would be run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    #[serde(flatten)]
    pub golden: Golden,
    /// `stuck-at`, `flip`, or for a list of both `stuck-at+flip`.
    pub fault_model: String,
    /// `None` for a fault list.
    pub confidence: Option<f64>,
    pub stored_bits_covered: f64,
    /// The faults of the whole campaign.
    pub planned_faults: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Verdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub profile: Option<Profile>,
    pub total: Outcomes,
    pub by_tensor: Vec<Outcomes>,
    pub by_bit: Vec<Outcomes>,
    pub by_input: Vec<InputCounts>,
    pub worst_faults: Vec<WorstFault>,
}

#[derive(Clone, Debug, Serialize)]
pub struct InputCounts {
    /// The position in the data.
    pub input: usize,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

/// A fault as `faults.csv` and fault lists name it.
#[derive(Clone, Debug, PartialEq, Serialize, serde::Deserialize)]
pub struct Address {
    pub tensor: String,
    pub index: u32,
    pub bit: u8,
    pub fault: String,
}

impl Address {
    pub fn new(tensor: &str, fault: Fault) -> Self {
        Self { tensor: tensor.to_owned(), index: fault.index, bit: fault.bit, fault: kind_name(fault.kind).into() }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct WorstFault {
    #[serde(flatten)]
    pub address: Address,
    /// In a forest, the tree and the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(serialize_with = "number_or_word")]
    pub golden_value: Option<f32>,
    #[serde(serialize_with = "number_or_word")]
    pub faulty_value: Option<f32>,
}

/// JSON has no NaN or infinity, so those are the strings `NaN`, `inf` and `-inf`.
pub fn number_or_word<S: Serializer>(value: &Option<f32>, out: S) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) if !value.is_finite() => out.collect_str(value),
        _ => value.serialize(out),
    }
}

impl RunSummary {
    pub(super) fn new(preamble: Preamble, context: &Context, totals: &Totals, gate: &GateOptions) -> Self {
        let reading = match context.design.confidence {
            None => Reading::List,
            Some(confidence) if preamble.complete => Reading::Sample(confidence),
            Some(_) => Reading::Partial,
        };
        let mut summary = Self::with_reading(preamble, context, totals, reading);
        summary.gate = gate.verdict(&summary);
        summary
    }

    /// The summary of a dry run, whose `totals` hold only numbers of faults.
    pub(super) fn planned(preamble: Preamble, context: &Context, totals: &Totals) -> Self {
        Self::with_reading(preamble, context, totals, Reading::DryRun)
    }

    fn with_reading(preamble: Preamble, context: &Context, totals: &Totals, reading: Reading) -> Self {
        let design = &context.design;
        let (mut all_strata, mut by_tensor, mut by_bit) = (Vec::new(), Vec::new(), Vec::new());
        for (tensor, sums) in design.tensors.iter().zip(&totals.by_bit) {
            let outcomes = |strata: &[(u64, Sums)], bit| Outcomes {
                tensor: Some(tensor.name.clone()),
                bit,
                ..Outcomes::new(strata, reading)
            };
            let of_bit = |bit: u8| (tensor.bit_population, sums[usize::from(bit)]);
            by_bit.extend(Bits(tensor.bits).iter().map(|bit| outcomes(&[of_bit(bit)], Some(bit))));
            let strata = match design.per_bit {
                true => Bits(tensor.bits).iter().map(of_bit).collect(),
                false => vec![(tensor.population(), Sums::total(*sums))],
            };
            by_tensor.push(outcomes(&strata, None));
            all_strata.extend(strata);
        }
        let by_input = context.positions.iter().zip(&totals.by_input);
        let worst_faults = totals.worst.iter().map(|(group, row, node)| WorstFault {
            address: Address::new(&design.tensors[*group].name, row.fault),
            node: node.clone(),
            trials: row.tally.trials(),
            tally: row.tally,
            golden_value: row.values.map(|[golden, _]| golden),
            faulty_value: row.values.map(|[_, faulty]| faulty),
        });
        Self {
            preamble,
            dry_run: reading == Reading::DryRun,
            golden: context.golden.clone(),
            fault_model: design.fault_models.iter().copied().map(FaultModel::name).collect::<Vec<_>>().join("+"),
            confidence: design.confidence,
            stored_bits_covered: design.stored_bits_covered,
            planned_faults: design.faults(),
            gate: None,
            verify: None,
            profile: None,
            total: Outcomes::new(&all_strata, reading),
            by_tensor,
            by_bit,
            by_input: by_input.map(|(&input, &tally)| InputCounts { input, trials: tally.trials(), tally }).collect(),
            worst_faults: worst_faults.collect(),
        }
    }
}
