//! `summary.json` of a campaign of single faults.

use serde::{Deserialize, Serialize};

use super::fit::Fit;
use super::golden::Golden;
use super::outcomes::Outcomes;
use super::preamble::Preamble;
use super::verification::Verification;
use super::words::{FaultAddress, WordValue};
use crate::outcome::Tally;
use crate::stats::Rate;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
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
    pub gate: Option<GateVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub verify: Option<Verification>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<ScreenAudit>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rounds: Option<RoundsDrawn>,
    /// How long the campaign of a dry run would take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_seconds: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fit: Option<Fit>,
    /// Whether the headline, the gates and `fit` are about the chosen inputs alone.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub these_inputs: bool,
    /// Where the inputs limit `other_inputs` more than the faults do, a number of them that would narrow it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_needed: Option<u64>,
    /// With a scheme and without `--ser`: how many faults of the population are ever Unsafe with no alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undetected_faults: Option<Rate>,
    /// It takes `--ser`, or a comparison with the scheme `none`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnostic_coverage: Option<Rate>,
    pub total: Outcomes,
    /// Each size of `--burst`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub by_burst: Vec<Outcomes>,
    pub by_tensor: Vec<Outcomes>,
    /// Each bit of each tensor in which a fault lies. Summaries from before 0.2.0 list the other bits too.
    pub by_bit: Vec<Outcomes>,
    /// Each bit, over all tensors that have it.
    #[serde(default)]
    pub by_position: Vec<Outcomes>,
    pub by_input: Vec<InputCounts>,
    pub worst_faults: Vec<WorstFault>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_mask: Option<WorstMask>,
}

impl RunSummary {
    /// The Unsafe rate for each data bit, on the chosen inputs.
    pub fn unsafe_rate(&self) -> Rate {
        self.total.unsafe_per_data_bit.unwrap_or(self.total.rates.r#unsafe)
    }

    /// The population over the population without check bits. It is 1 where no trial could be Unsafe.
    pub fn dilution(&self) -> f64 {
        let [per_data_bit, diluted] = [self.unsafe_rate(), self.total.rates.r#unsafe];
        let ends = [(per_data_bit.estimate, diluted.estimate), (per_data_bit.high, diluted.high)];
        ends.into_iter().find_map(|(own, diluted)| Some(own? / diluted.filter(|&it| it > 0.0)?)).unwrap_or(1.0)
    }

    /// The Unsafe rate on further inputs, if that is what the campaign claims.
    pub fn claim_for_other_inputs(&self) -> Option<Rate> {
        self.total.other_inputs.filter(|_| !self.these_inputs)
    }

    /// The Unsafe rate that the headline states.
    pub fn claimed_rate(&self) -> Rate {
        self.claim_for_other_inputs().unwrap_or(self.unsafe_rate())
    }

    /// Whether the gates are not passed only because the samples cannot decide the baseline's.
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
    /// The position in the data.
    pub input: usize,
    pub changed_pixels: f64,
    /// A line of class numbers for each row. A large mask is thinned out.
    pub golden: Vec<String>,
    pub faulty: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputCounts {
    /// The position in the data.
    pub input: usize,
    /// Its file within a folder of images.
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
    /// In a forest, the tree and the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    pub trials: u64,
    #[serde(flatten)]
    pub tally: Tally,
    pub golden_value: Option<WordValue>,
    pub faulty_value: Option<WordValue>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateVerdict {
    /// `None` until the whole campaign is counted.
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
    /// Whether it would pass for the chosen inputs alone, and how many inputs would then be likely to pass it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fails_for_other_inputs: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs_needed: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BaselineVerdict {
    pub passed: bool,
    /// Whether the samples could tell. A summary from before 0.2.0 does not say.
    #[serde(default = "yes")]
    pub decided: bool,
    /// If they could not, the `--count` for both campaigns that is likely to.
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
    /// The probability with which a trial that the screen would pass was run in full.
    pub audit: f64,
    pub audited: u64,
    /// The audited trials that were Unsafe.
    pub missed: u64,
    /// The upper bound on the Unsafe trials that the screen passes, as a weighted share of all trials.
    pub missed_at_most: f64,
    /// The share of the trials that ran to the end.
    pub run_in_full: f64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct RoundsDrawn {
    pub count: usize,
    /// `None` while more may follow.
    pub stopped_by: Option<Stop>,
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

/// A second campaign against a first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    pub paired: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpaired_because: Option<String>,
    /// The second's Unsafe rate over the first's, and less the first's.
    pub ratio: Rate,
    pub difference: Rate,
    /// How many faults are Unsafe on more inputs in the second, and how many on fewer. `None` unless paired.
    pub worse: Option<u64>,
    pub better: Option<u64>,
    /// The faults that got worse, the worst first.
    pub regressions: Vec<Regression>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Regression {
    #[serde(flatten)]
    pub address: FaultAddress,
    pub baseline_unsafe: u64,
    pub r#unsafe: u64,
}
