//! The part of a summary that describes `--protect`.

use serde::{Deserialize, Serialize};

use crate::protect::Scheme;

/// A protection scheme, and what it does when there is no fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectionFacts {
    /// The scheme, or the name of the plan's file.
    pub scheme: String,
    /// The data bits of the stored tensors that faults are injected into. The summary's `extra_bits` come on top of
    /// these.
    pub data_bits: u64,
    /// How many values of one inference are clipped or checked.
    pub guarded_values: u64,
    /// With `--calibrate`, the inputs that raise a range alarm with no fault.
    pub false_alarms: Option<u64>,
    /// With `--calibrate`, the inputs whose fault-free result is changed by clipping, and the accuracy lost by that.
    pub changed_by_clipping: Option<u64>,
    pub accuracy_lost: Option<f64>,
    /// With a plan: each stored tensor that faults are injected into, and each activation that has a guard.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub plan: Vec<PlanRow>,
}

/// What a plan does to one tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanRow {
    pub tensor: String,
    pub layer: String,
    pub scheme: String,
    pub bits: u64,
    pub extra_bits: u64,
}

impl ProtectionFacts {
    /// Whether the scheme, or any scheme of the plan, can correct an output rather than only raise an alarm.
    pub fn changes_outputs(&self) -> bool {
        let schemes = self.plan.iter().map(|row| &row.scheme).chain([&self.scheme]);
        schemes.flat_map(|scheme| scheme.parse()).any(|scheme: Scheme| scheme.changes_outputs())
    }
}
