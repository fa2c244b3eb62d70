//! `summary.json` of a campaign of single faults.

use serde::{Deserialize, Serialize};

use super::golden::Golden;
use super::outcomes::Outcomes;
use super::preamble::Preamble;
use super::verification::Verification;
use super::words::{FaultAddress, WordValue};
use crate::outcome::Tally;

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
    pub total: Outcomes,
    pub by_tensor: Vec<Outcomes>,
    pub by_bit: Vec<Outcomes>,
    pub by_input: Vec<InputCounts>,
    pub worst_faults: Vec<WorstFault>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct InputCounts {
    /// The position in the data.
    pub input: usize,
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
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct GateCheck {
    pub limit: f64,
    pub value: Option<f64>,
    pub passed: Option<bool>,
}
