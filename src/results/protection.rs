//! The part of a summary that describes `--protect`.

use serde::{Deserialize, Serialize};

/// A protection scheme, and what it does when there is no fault.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProtectionFacts {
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
}
