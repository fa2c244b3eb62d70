//! The summary and the tables of `map`.

use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{FaultAddress, Golden, Preamble, files};
use crate::error::Result;
use crate::stats::Rate;
use crate::text::csv_cell;

/// The check contradicts the map if the predicted rate lies outside its interval by more than this share of itself.
const RATE_ALLOWANCE: f64 = 0.1;
/// The check contradicts the map if its error is above this.
pub const MOST_ERROR: f64 = 0.25;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MapSummary {
    #[serde(flatten)]
    pub preamble: Preamble,
    #[serde(flatten)]
    pub golden: Golden,
    /// The real injections that check the predictions. There are none with `--check 0`.
    pub check: Option<Check>,
    /// The predicted share of the trials that are Unsafe, among those that are reached.
    pub predicted_unsafe: f64,
    /// The number of faults that were predicted.
    pub population: u64,
    /// How many of those faults are predicted Unsafe on some input.
    pub predicted_unsafe_faults: u64,
    pub stored_bits_covered: f64,
    /// The most probes, and so backward passes, that one input had.
    pub probes: usize,
    pub by_tensor: Vec<MapRow>,
    pub by_bit: Vec<MapRow>,
    /// The channels with the most predicted Unsafe trials, the worst first. A fault list has none, and no curves.
    pub worst_channels: Vec<MapRow>,
    pub curves: Vec<Curve>,
}

/// The prediction for a tensor, or for one of its bit positions or channels.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MapRow {
    pub tensor: String,
    pub layer: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bit: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channel: Option<u32>,
    pub faults: u64,
    pub trials: u64,
    /// The trials whose fault lies beyond the end of a language model's text. They are in no rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_reached: Option<u64>,
    pub predicted_unsafe_trials: u64,
}

/// What is gained by protecting the worst units first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Curve {
    /// What is protected as a whole, in the plural.
    pub units: String,
    /// The share of the bits that are protected, and the share of the predicted Unsafe trials that they hold.
    pub points: Vec<[f64; 2]>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// Whether the real injections show that the map is wrong.
    pub contradicts: bool,
    /// The number of faults that were run.
    pub faults: u64,
    /// How many of those faults were predicted Unsafe on some input.
    pub predicted_unsafe_faults: u64,
    /// The true Unsafe rate of the population on the chosen inputs.
    pub r#unsafe: Rate,
    /// The sum over faults of the difference between predicted and true Unsafe trials, over the true ones. It is `None`
    /// if Unsafe trials were predicted and none was found.
    pub error: Option<f64>,
    /// The share of the true Unsafe trials that lie in faults which were not predicted Unsafe on any input.
    pub overlooked: f64,
}

impl Check {
    /// Whether a `predicted` rate is too far from the measured one.
    pub fn excludes(&self, predicted: f64) -> bool {
        let room = RATE_ALLOWANCE * predicted;
        self.r#unsafe.interval().is_some_and(|[low, high]| predicted < low - room || predicted > high + room)
    }

    pub fn has_large_error(&self) -> bool {
        self.error.is_none_or(|error| error > MOST_ERROR)
    }
}

impl MapRow {
    /// The number of trials that count in a rate.
    pub fn reached(&self) -> u64 {
        self.trials.saturating_sub(self.not_reached.unwrap_or(0))
    }

    pub fn rate(&self) -> f64 {
        self.predicted_unsafe_trials as f64 / self.reached().max(1) as f64
    }
}

/// Writes `rows` as the table `name`. `part` is the name of its column for a bit or a channel, if it has one.
pub fn write_rows(folder: &Path, name: &str, part: Option<&str>, rows: impl IntoIterator<Item = MapRow>) -> Result<()> {
    let part = part.map(|part| format!("{part},")).unwrap_or_default();
    let mut text = format!("tensor,layer,{part}predicted_unsafe,faults,trials,predicted_unsafe_rate\n");
    for row in rows {
        let part = row.channel.or(row.bit.map(u32::from)).map(|part| format!("{part},")).unwrap_or_default();
        let MapRow { tensor, layer, faults, trials, predicted_unsafe_trials: predicted, .. } = &row;
        _ = writeln!(
            text,
            "{},{},{part}{predicted},{faults},{trials},{}",
            csv_cell(tensor),
            csv_cell(layer),
            row.rate()
        );
    }
    files::write(&folder.join(name), text.as_bytes())
}

/// A fault of a list, with its layer and its number of predicted Unsafe trials.
pub type PredictedFault<'a> = (FaultAddress, &'a str, u32);

/// Writes `predicted.csv`, which is a fault list again.
pub fn write_predicted(folder: &Path, faults: &[PredictedFault<'_>], trials: usize) -> Result<()> {
    let has_bursts = faults.iter().any(|(address, ..)| address.burst.is_some());
    let mut text = format!("tensor,index,bit,fault,trials,unsafe,{}layer\n", if has_bursts { "burst," } else { "" });
    for (address, layer, predicted) in faults {
        let (FaultAddress { tensor, index, fault, burst, .. }, bit) = (address, address.bit_cell());
        let burst = if has_bursts { format!("{},", burst.unwrap_or(1)) } else { String::new() };
        _ = writeln!(
            text,
            "{},{index},{bit},{fault},{trials},{predicted},{burst}{}",
            csv_cell(tensor),
            csv_cell(layer)
        );
    }
    files::write(&folder.join("predicted.csv"), text.as_bytes())
}
