//! The counts and rates of a set of faults: a campaign, one tensor, or one bit of it.

use serde::{Deserialize, Serialize};

use crate::stats::Rate;

/// The counts and rates of a set of faults. A trial is one fault on one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcomes {
    /// The tensor that the faults lie in, or `None` for a total over all tensors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// The tensor's layer, by the name that the model's author knows, such as `layer3.2.conv2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    /// The bit position that the faults lie in, if they all lie in one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit: Option<u8>,
    /// For a whole tensor, the number of bits in its words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u8>,
    /// Whether the tensor holds the check bits of another.
    #[serde(skip)]
    pub(crate) is_check: bool,
    /// The number of bits in each burst, if the faults are those of one size in the setting `burst`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u8>,
    /// The faults that could have been drawn.
    pub population: u64,
    /// The faults that were run.
    pub faults: u64,
    /// The faults that were Unsafe on any input.
    pub unsafe_faults: u64,
    /// The number of trials: Masked, Safe, Unsafe and screened together.
    pub trials: u64,
    /// Trials whose result equals the fault-free result.
    pub masked: u64,
    /// Trials whose result differs, but within tolerance.
    pub safe: u64,
    /// Trials whose result is beyond tolerance.
    pub r#unsafe: u64,
    /// Trials that the setting `screen` took to be Masked or Safe, without knowing which.
    #[serde(default)]
    pub screened: u64,
    /// Trials whose top class changed (SDC-1).
    pub top1_changed: u64,
    /// Trials with an output that is infinite or NaN.
    pub non_finite: u64,
    /// Trials that raised an alarm. Alarms are counted only with the setting `protect`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detected: Option<u64>,
    /// Unsafe trials that raised no alarm.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected: Option<u64>,
    /// A detector's trials with fewer detections of some class than golden has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_objects: Option<u64>,
    /// A detector's trials with more detections of some class than golden has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ghost_objects: Option<u64>,
    /// A language model's Masked trials whose fault lies beyond the end of the input's text. No rate counts them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_reached: Option<u64>,
    /// The estimates for the whole population.
    pub rates: Rates,
    /// The Unsafe rate times the population, by which number formats can be ranked. A fault list has none.
    pub unsafe_bits: Option<f64>,
    /// The population times the rate of Unsafe trials with no alarm, with its interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected_bits: Option<Rate>,
    /// For a total that includes check bits: the Unsafe rate for each data bit, which check bits do not dilute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_per_data_bit: Option<Rate>,
    /// For a total: the Unsafe rate for each data bit on further inputs like the chosen ones. A fault list has
    /// none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_inputs: Option<Rate>,
}

/// Estimated shares of the population's trials, except `unsafe_faults`, which is a share of its faults.
///
/// Strata are weighted by their populations, so a total's rate is not its count over its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    /// The share of the trials that are Masked ([`Outcomes::masked`]).
    pub masked: Rate,
    /// The share of the trials that are Safe ([`Outcomes::safe`]).
    pub safe: Rate,
    /// The share of the trials that are Unsafe.
    pub r#unsafe: Rate,
    /// The share of the trials whose top class changed ([`Outcomes::top1_changed`]).
    pub top1_changed: Rate,
    /// The share of the trials with an infinite or NaN output ([`Outcomes::non_finite`]).
    pub non_finite: Rate,
    /// The share of the faults that are Unsafe on any input ([`Outcomes::unsafe_faults`]).
    pub unsafe_faults: Rate,
    /// The share of the trials that raised an alarm ([`Outcomes::detected`]).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detected: Option<Rate>,
    /// The share of the trials that are Unsafe and raised no alarm ([`Outcomes::unsafe_undetected`]).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected: Option<Rate>,
    /// The share of a detector's trials that lost an object ([`Outcomes::missed_objects`]).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_objects: Option<Rate>,
    /// The share of a detector's trials that gained an object ([`Outcomes::ghost_objects`]).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ghost_objects: Option<Rate>,
}

impl Outcomes {
    /// The tensor's name, or `total` if these outcomes cover all tensors.
    pub(crate) fn name<'a>(&'a self, total: &'a str) -> &'a str {
        self.tensor.as_deref().unwrap_or(total)
    }
}
