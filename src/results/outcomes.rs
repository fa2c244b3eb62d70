//! The counts and rates of a set of faults: a campaign, one tensor, or one bit of it.

use serde::{Deserialize, Serialize};

use crate::stats::Rate;

/// What some faults came to. A trial is one fault on one input.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outcomes {
    /// The tensor that the faults lie in; `None` if they lie in all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tensor: Option<String>,
    /// The bit that they lie in, if it is just one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit: Option<u8>,
    /// For a whole tensor, the number of bits in its words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<u8>,
    /// Whether the tensor holds the check bits of another.
    #[serde(skip)]
    pub(crate) is_check: bool,
    /// The size of their bursts, if they are one size of the setting `burst`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub burst: Option<u8>,
    /// The faults that could have been drawn.
    pub population: u64,
    /// The faults that were run.
    pub faults: u64,
    /// The faults that were Unsafe on any input.
    pub unsafe_faults: u64,
    /// Masked, Safe, Unsafe and screened together.
    pub trials: u64,
    /// Trials whose result equals golden.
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
    /// Unsafe trials that raised none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected: Option<u64>,
    /// A detector's trials with fewer detections of some class than golden has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_objects: Option<u64>,
    /// A detector's trials with more detections of some class than golden has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ghost_objects: Option<u64>,
    /// The estimates for the whole population.
    pub rates: Rates,
    /// The Unsafe rate times the population, by which number formats can be ranked. It needs a complete sample.
    pub unsafe_bits: Option<f64>,
    /// The rate of Unsafe with no alarm times the population, with its interval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected_bits: Option<Rate>,
    /// In a total over check bits too: the Unsafe rate for each data bit, which check bits do not dilute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_per_data_bit: Option<Rate>,
    /// In a total: the Unsafe rate for each data bit on further inputs like the chosen ones. It needs a complete sample.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub other_inputs: Option<Rate>,
}

/// Shares of the population's trials, but for `unsafe_faults`, which is a share of its faults.
///
/// Strata are weighted by their populations, so a total's rate is not its count over its trials.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Rates {
    /// Of [`Outcomes::masked`].
    pub masked: Rate,
    /// Of [`Outcomes::safe`].
    pub safe: Rate,
    /// Of the Unsafe trials.
    pub r#unsafe: Rate,
    /// Of [`Outcomes::top1_changed`].
    pub top1_changed: Rate,
    /// Of [`Outcomes::non_finite`].
    pub non_finite: Rate,
    /// Of [`Outcomes::unsafe_faults`].
    pub unsafe_faults: Rate,
    /// Of [`Outcomes::detected`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detected: Option<Rate>,
    /// Of [`Outcomes::unsafe_undetected`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unsafe_undetected: Option<Rate>,
    /// Of [`Outcomes::missed_objects`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missed_objects: Option<Rate>,
    /// Of [`Outcomes::ghost_objects`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ghost_objects: Option<Rate>,
}

impl Outcomes {
    /// The name of its tensor, or `total` for all of them.
    pub(crate) fn name<'a>(&'a self, total: &'a str) -> &'a str {
        self.tensor.as_deref().unwrap_or(total)
    }
}
