//! What the report reads of a campaign's `summary.json`.

use serde::Deserialize;
use serde_json::Value;

use crate::report::format::{percent, share};

#[derive(Deserialize)]
pub struct Summary {
    pub total: Group,
    pub by_tensor: Vec<Group>,
    pub by_bit: Vec<Group>,
    pub by_input: Vec<Input>,
    #[serde(default)]
    pub worst_faults: Vec<WorstFault>,
    pub fault_model: String,
    pub stored_bits_covered: f64,
}

/// The whole campaign, a tensor, or one bit of a tensor.
#[derive(Deserialize)]
pub struct Group {
    #[serde(default)]
    pub tensor: String,
    #[serde(default)]
    pub bit: u8,
    pub population: u64,
    pub faults: u64,
    pub unsafe_faults: u64,
    pub trials: u64,
    pub masked: u64,
    pub safe: u64,
    pub r#unsafe: u64,
    pub rates: Rates,
    pub unsafe_bits: Option<f64>,
}

#[derive(Deserialize)]
pub struct Rates {
    pub masked: Rate,
    pub safe: Rate,
    pub r#unsafe: Rate,
    pub top1_changed: Rate,
    pub non_finite: Rate,
    pub unsafe_faults: Rate,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Rate {
    pub estimate: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
}

impl Rate {
    pub fn interval(self) -> Option<[f64; 2]> {
        Some([self.low?, self.high?])
    }

    /// `None` if the interval is missing or has no width.
    pub fn range(self) -> Option<String> {
        self.interval()
            .filter(|[low, high]| low < high)
            .map(|[low, high]| format!("{} to {}", percent(low), percent(high)))
    }

    /// The estimate, and its interval in brackets.
    pub fn text(self) -> String {
        let range = self.range().map_or(String::new(), |range| format!(" ({range})"));
        self.estimate.map_or("not tried".into(), |estimate| percent(estimate) + &range)
    }
}

#[derive(Deserialize)]
pub struct Input {
    pub input: u64,
    pub trials: u64,
    pub r#unsafe: u64,
    pub top1_changed: u64,
}

impl Input {
    pub fn rate(&self) -> f64 {
        share(self.r#unsafe, self.trials)
    }

    pub fn name(&self) -> String {
        format!("input {}", self.input)
    }
}

#[derive(Deserialize)]
pub struct WorstFault {
    pub tensor: String,
    pub index: u64,
    pub bit: u8,
    pub fault: String,
    /// In a forest, the tree and the node.
    pub node: Option<String>,
    pub trials: u64,
    pub r#unsafe: u64,
    pub top1_changed: u64,
    /// Numbers, or text where JSON has no number for them.
    #[serde(default)]
    pub golden_value: Value,
    #[serde(default)]
    pub faulty_value: Value,
}
