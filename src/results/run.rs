//! `summary.json` of a campaign of single faults.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::array::ArraySummary;
use super::fit::Fit;
use super::golden::Golden;
use super::outcomes::Outcomes;
use super::preamble::Preamble;
use super::search::PlanSearch;
use super::test_inputs::TestInputs;
use super::verification::Verification;
use super::words::{FaultAddress, WordValue};
use crate::fault::FaultModel;
use crate::outcome::Tally;
use crate::stats::Rate;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    #[serde(flatten)]
    pub golden: Golden,
    /// The kind of fault: `stuck-at`, `flip`, or `stuck-at+flip` for a fault list that has both.
    pub fault_model: String,
    /// The confidence level of the intervals. It is `None` for a fault list, which has no intervals.
    pub confidence: Option<f64>,
    pub stored_bits_covered: f64,
    /// The number of faults in the whole campaign, over all shards.
    pub planned_faults: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<GateVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<ScreenAudit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<RoundsDrawn>,
    /// For an unfinished sample, whose counts are those of the complete prefix of its draws.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prefix: Option<Prefix>,
    /// How long the campaign of a dry run would take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    /// Whether the headline, the gates and `fit` are about the chosen inputs alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub these_inputs: bool,
    /// A number of inputs that would narrow the `other_inputs` interval, if the inputs limit it more than the faults
    /// do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_needed: Option<u64>,
    /// With a scheme and without `--ser`: how many faults of the population are ever Unsafe with no alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undetected_faults: Option<Rate>,
    /// The share of the unprotected failure rate that the scheme removes or flags. It needs `--ser`, or a comparison
    /// with the scheme `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostic_coverage: Option<Rate>,
    /// How `--protect auto` came to the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<PlanSearch>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub test_inputs: Option<TestInputs>,
    pub total: Outcomes,
    /// The outcomes for each size of `--burst`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_burst: Vec<Outcomes>,
    /// A language model's outcomes for each kind of projection, and for each block. The field `layer` names each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_projection: Vec<Outcomes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_block: Vec<Outcomes>,
    pub by_tensor: Vec<Outcomes>,
    /// The outcomes of each bit of each tensor in which a fault lies. Summaries from before 0.2.0 list the other bits
    /// too.
    pub by_bit: Vec<Outcomes>,
    /// The outcomes for each bit position, over all tensors that have it.
    #[serde(default)]
    pub by_position: Vec<Outcomes>,
    pub by_input: Vec<InputCounts>,
    pub worst_faults: Vec<WorstFault>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_mask: Option<WorstMask>,
    /// The systolic array of `--systolic`, and the Unsafe rates of its cells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<ArraySummary>,
}

impl RunSummary {
    /// Whether any of the faults replace whole words.
    pub fn replaces_words(&self) -> bool {
        self.fault_model.split('+').any(|name| FaultModel::of_bits(name).is_err())
    }

    /// The layer of each tensor, by the tensor's name without spaces at its ends.
    pub fn layers(&self) -> HashMap<&str, &str> {
        self.by_tensor.iter().filter_map(|row| Some((row.tensor.as_deref()?.trim(), row.layer.as_deref()?))).collect()
    }

    /// The Unsafe rate for each data bit, on the chosen inputs.
    pub fn unsafe_rate(&self) -> Rate {
        self.total.unsafe_per_data_bit.unwrap_or(self.total.rates.r#unsafe)
    }

    /// The factor by which check bits dilute the Unsafe rate: the whole population divided by the population without
    /// check bits. It is 1 where no trial could be Unsafe.
    pub fn dilution(&self) -> f64 {
        let [per_data_bit, diluted] = [self.unsafe_rate(), self.total.rates.r#unsafe];
        let ends = [(per_data_bit.estimate, diluted.estimate), (per_data_bit.high, diluted.high)];
        ends.into_iter().find_map(|(own, diluted)| Some(own? / diluted.filter(|&it| it > 0.0)?)).unwrap_or(1.0)
    }

    /// The Unsafe rate on further inputs like the chosen ones. It is `None` under `--these-inputs`, or if the campaign
    /// cannot estimate it.
    pub fn claim_for_other_inputs(&self) -> Option<Rate> {
        self.total.other_inputs.filter(|_| !self.these_inputs)
    }

    /// The Unsafe rate that the headline states.
    pub fn claimed_rate(&self) -> Rate {
        self.claim_for_other_inputs().unwrap_or(self.unsafe_rate())
    }

    /// Whether the gates fail only because the samples cannot decide the `--baseline` gate.
    pub fn is_undecided(&self) -> bool {
        let limits_pass = self.gate.iter().flat_map(GateVerdict::limits).all(|check| check.passed == Some(true));
        limits_pass && self.baseline.as_ref().is_some_and(|baseline| !baseline.decided)
    }
}

/// A segmentation's worst fault, on the input in which it changes the most pixels.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorstMask {
    #[serde(flatten)]
    pub address: FaultAddress,
    /// The input's position in the data.
    pub input: usize,
    pub changed_pixels: f64,
    /// The golden mask, as a line of class numbers for each row of pixels. A large mask is subsampled.
    pub golden: Vec<String>,
    pub faulty: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputCounts {
    /// The input's position in the data.
    pub input: usize,
    /// The input's file, if the data is a folder of images.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorstFault {
    #[serde(flatten)]
    pub address: FaultAddress,
    /// The tensor's layer. A summary from before 0.2.0 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    /// In a forest, the tree and the node that the fault lies in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
    pub golden_value: Option<WordValue>,
    pub faulty_value: Option<WordValue>,
    /// In a language model, the first text that the fault changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<ChangedText>,
}

/// What a language model writes after one prompt, without a fault and with it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangedText {
    /// The prompt's position in the data.
    pub input: usize,
    pub prompt: String,
    pub golden: String,
    pub faulty: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateVerdict {
    /// Whether all gates passed. It is false for an unfinished campaign, and `None` for one shard of several.
    pub passed: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_unsafe: Option<GateCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_accuracy: Option<GateCheck>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_fit: Option<GateCheck>,
}

impl GateVerdict {
    pub fn limits(&self) -> impl Iterator<Item = &GateCheck> {
        [&self.max_unsafe, &self.min_accuracy, &self.max_fit].into_iter().flatten()
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct GateCheck {
    pub limit: f64,
    pub value: Option<f64>,
    pub passed: Option<bool>,
    /// Whether the gate fails but would pass on the chosen inputs alone. `inputs_needed` is then a number of inputs
    /// that is likely to pass it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_for_other_inputs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_needed: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaselineVerdict {
    pub passed: bool,
    /// Whether the samples were large enough to decide the gate. A summary from before 0.2.0 does not say.
    #[serde(default = "yes")]
    pub decided: bool,
    /// For an undecided gate, the `--count` for both campaigns that is likely to decide it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count_needed: Option<u64>,
    pub max_regression: f64,
    #[serde(flatten)]
    pub found: Difference,
}

fn yes() -> bool {
    true
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct ScreenAudit {
    /// The probability with which a trial that the screen would skip was run in full as a check.
    pub audit: f64,
    pub audited: u64,
    /// The audited trials that were Unsafe.
    pub missed: u64,
    /// The upper bound on the Unsafe trials that the screen skipped, as a weighted share of all trials.
    pub missed_at_most: f64,
    /// The share of the trials that ran to the end.
    pub run_in_full: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoundsDrawn {
    pub count: usize,
    /// Why the rounds ended. It is `None` while more rounds may follow.
    pub stopped_by: Option<Stop>,
}

/// The part of an unfinished sample that is counted. Its intervals hold whenever the campaign is stopped.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Prefix {
    /// The faults beyond the prefix that have been run. They are in the journal, and in no count.
    pub further_faults: u64,
}

/// What ended a campaign's rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stop {
    Precision,
    Time,
    /// Every fault has been run.
    Population,
}

/// How a second campaign's Unsafe rate differs from a first campaign's.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    pub paired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpaired_because: Option<String>,
    /// `ratio` is the second campaign's Unsafe rate divided by the first's, and `difference` is the second's minus the
    /// first's.
    pub ratio: Rate,
    pub difference: Rate,
    /// How many faults are Unsafe on more inputs in the second campaign, and how many on fewer. Both are `None` unless
    /// the campaigns ran the same faults on the same inputs.
    pub worse: Option<u64>,
    pub better: Option<u64>,
    /// The faults that got worse, the worst first.
    pub regressions: Vec<Regression>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    #[serde(flatten)]
    pub address: FaultAddress,
    /// The tensor's layer. A summary from before 0.2.0 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    pub baseline_unsafe: u64,
    pub r#unsafe: u64,
}
