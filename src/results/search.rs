//! The summary's `search`: how `--protect auto` came to its plan.

use serde::{Deserialize, Serialize};

use crate::stats::Rate;

/// The name of the file that holds the chosen plan.
pub const PLAN: &str = "plan.toml";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlanSearch {
    /// Whether a plan was expected to pass. If none was, the chosen plan is the one that came closest.
    pub found: bool,
    /// The schemes that the search could choose from.
    pub schemes: Vec<String>,
    /// How many faults the search ran. None of their results is in the campaign's counts.
    pub faults: u64,
    /// If no plan was found: what keeps the closest one from passing, the largest cause first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub held_back_by: Vec<Obstacle>,
    /// Some of the plans that were tried, from the cheapest up, and the chosen one.
    pub tried: Vec<TriedPlan>,
}

/// A plan, and what the search expects of its campaign. An upper end includes the search's margin.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TriedPlan {
    pub extra_bits: u64,
    /// With `--max-unsafe`, the Unsafe rate for each data bit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub r#unsafe: Option<Rate>,
    /// With `--max-fit`, the residual failure rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub residual_fit: Option<Rate>,
    pub chosen: bool,
}

/// One part of the figure that a gate judges.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Obstacle {
    pub cause: Cause,
    /// The tensor that the cause lies in, if it lies in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// The part's share of that figure.
    pub share: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// A stored tensor fails under the best of the schemes that it may have.
    Schemes,
    /// A computed tensor fails, which no code can guard.
    ComputedValues,
    PileUps,
    /// The interval and the search's margin allow for faults that were not run.
    FewFaults,
    OtherInputs,
}

/// A search as the journal keeps it, so that the same command does not search again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredSearch {
    /// The gates and the schemes that the plan was chosen for.
    pub asked: serde_json::Value,
    /// The text of the plan.
    pub plan: String,
    pub search: PlanSearch,
}
