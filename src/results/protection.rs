//! What a summary tells of `--protect`.

use serde::{Deserialize, Serialize};

/// A scheme, and what it does with no fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectionFacts {
    pub scheme: String,
    /// The bits of the stored tensors that faults are aimed at, which `extra_bits` come on top of.
    pub data_bits: u64,
    /// How many values of one inference are clipped or checked.
    pub guarded_values: u64,
    /// With `--calibrate`, the inputs that raise a range alarm with no fault.
    pub false_alarms: Option<u64>,
    /// With `--calibrate`, the inputs whose fault-free result is changed by clipping, and the accuracy lost by that.
    pub changed_by_clipping: Option<u64>,
    pub accuracy_lost: Option<f64>,
}
