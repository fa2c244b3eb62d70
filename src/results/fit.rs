//! Failure rates: the summary's `fit`, and `fmeda.csv`. A FIT is one failure in 10^9 hours.

use std::path::Path;

use serde::{Deserialize, Deserializer, Serialize};

use super::flat;
use crate::error::Result;
use crate::settings::SECONDS_PER_HOUR;
use crate::stats::Rate;

pub const TABLE: &str = "fmeda.csv";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// The rate of upsets, in FIT per 10^6 bits.
    pub ser: f64,
    /// The inferences after which an upset is gone, if `--scrub-every` gives a number of them.
    pub scrub_every: Option<u64>,
    /// The number of bits that upsets can hit, check bits included, and their total rate of upsets in FIT.
    pub bits: u64,
    pub raw: f64,
    /// The FIT of upsets that make an inference Unsafe, and the FIT of upsets that do so with no alarm. Both include
    /// pile-ups, where two upsets meet in one code word.
    pub r#unsafe: Rate,
    pub residual: Rate,
    /// The assumptions and the figures for the system's lifetime. They are `None` until the whole campaign is counted,
    /// and in a summary from before 0.2.0, whose rates hold only for the chosen inputs.
    #[serde(flatten)]
    pub mission: Option<MissionFigures>,
    /// With `--max-fit`, once the whole campaign is counted: the longest time between scrubs, in seconds, at which that
    /// gate passes, or null if there is none.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub longest_scrub: Option<Option<f64>>,
    pub by_tensor: Vec<FmedaRow>,
}

impl Fit {
    /// The N of `--scrub-every N`, if it limits only the inferences between scrubs and not the time.
    pub fn scrubs_by_count_alone(&self) -> Option<u64> {
        self.scrub_every.filter(|_| {
            self.mission.as_ref().is_some_and(|it| it.scrub_seconds == it.lifetime_hours * SECONDS_PER_HOUR)
        })
    }
}

/// Reads a key that is there, so that null is told from a missing key.
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<f64>>, D::Error> {
    Option::deserialize(from).map(Some)
}

fn always_live() -> f64 {
    1.0
}

/// The assumptions behind the failure rates, and the figures for the system's whole lifetime.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MissionFigures {
    /// Whether the intervals hold for the chosen inputs alone.
    pub these_inputs: bool,
    pub lifetime_hours: f64,
    /// The time and the number of inferences between two scrubs of the memory. `None` means unlimited inferences.
    pub scrub_seconds: f64,
    pub inferences: Option<f64>,
    /// Whether an upset stays for more inferences than there were inputs, so that more inputs would raise the
    /// estimates.
    pub estimates_are_lower_bounds: bool,
    /// The part of the raw FIT that is in buffers, where an upset strikes one inference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buffers_raw: Option<f64>,
    /// The FIT of Unsafe failures that take two upsets in one code word, and the FIT of all such pairs.
    pub piled_up: Rate,
    pub piled_up_raw: f64,
    /// Whether pairs of upsets in one code word were run. If they were not, the upper ends count every pair as a
    /// failure.
    pub piled_up_were_run: bool,
    /// The probability of a residual failure in the lifetime. Its upper end includes `two_upsets`.
    pub lifetime_failure: Rate,
    /// The probability that two upsets which are neither corrected nor flagged are ever present at once.
    pub two_upsets: f64,
    /// The share of the bits that are flipped just before a scrub.
    pub bit_error_rate: f64,
    /// The share of all inferences that are Unsafe with no alarm. With buffers it needs the rate of inferences.
    pub unsafe_inferences: Rate,
    /// ISO 26262's single-point fault metric for this memory: 1 - residual / raw.
    pub single_point_metric: Rate,
    /// The raw FIT of the stored bits that the campaign's settings leave out.
    pub left_out: f64,
    /// The raw FIT of the model file's constants that are folded into operations at load, where no fault can be
    /// injected.
    pub folded: f64,
}

/// One tensor's row of `fmeda.csv`. A tensor from which no fault was drawn has no estimates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FmedaRow {
    pub tensor: String,
    /// The tensor's layer. A summary from before 0.2.0 has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub layer: Option<String>,
    pub bits: u64,
    pub raw_fit: f64,
    pub safe_fraction: Option<f64>,
    pub unsafe_fit: Option<f64>,
    /// 1 - `residual_fit` / `unprotected_fit`, clamped to the range 0 to 1.
    pub diagnostic_coverage: Option<f64>,
    pub residual_fit: Option<f64>,
    /// The tensor's Unsafe FIT with no protection.
    pub unprotected_fit: Option<f64>,
    /// The cautious end of each interval: the highest residual FIT, the lowest coverage and the lowest Unsafe FIT.
    pub residual_fit_high: Option<f64>,
    pub diagnostic_coverage_low: Option<f64>,
    pub unsafe_fit_low: Option<f64>,
    /// The share of the time for which the tensor is in memory. It is 1 except in a buffer.
    #[serde(default = "always_live")]
    pub live_share: f64,
}

impl FmedaRow {
    /// A tensor's row without its diagnostic coverage, which needs the unprotected campaign.
    pub fn new(tensor: &str, layer: String, bits: u64, raw_fit: f64, r#unsafe: Rate, residual: Rate) -> Self {
        Self {
            tensor: tensor.into(),
            layer: Some(layer),
            bits,
            raw_fit,
            safe_fraction: r#unsafe.estimate.map(|fit| (1.0 - fit / raw_fit).max(0.0)),
            unsafe_fit: r#unsafe.estimate,
            diagnostic_coverage: None,
            residual_fit: residual.estimate,
            unprotected_fit: None,
            residual_fit_high: residual.high,
            diagnostic_coverage_low: None,
            unsafe_fit_low: r#unsafe.low,
            live_share: always_live(),
        }
    }
}

/// Writes `fmeda.csv` into `folder`. Without `fit` it removes an earlier table, which could be mistaken for a current
/// one.
pub fn write_table(fit: Option<&Fit>, folder: &Path) -> Result<()> {
    match fit {
        Some(fit) => flat::write(&folder.join(TABLE), &fit.by_tensor, "")?,
        None => drop(std::fs::remove_file(folder.join(TABLE))),
    }
    Ok(())
}
