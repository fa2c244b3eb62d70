//! Failure rates: the summary's `fit`, and `fmeda.csv`. A FIT is one failure in 10^9 hours.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::flat;
use crate::error::Result;
use crate::stats::Rate;

pub const TABLE: &str = "fmeda.csv";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fit {
    /// Upsets in FIT per 10^6 bits, and the inferences after which one is gone.
    pub ser: f64,
    pub scrub_every: Option<u64>,
    /// The exposed bits, check bits included, and their rate of upsets.
    pub bits: u64,
    pub raw: f64,
    /// The upsets that make an inference Unsafe, and those that do so with no alarm.
    pub r#unsafe: Rate,
    pub residual: Rate,
    pub by_tensor: Vec<FmedaRow>,
}

/// A tensor from which no fault was drawn has only its bits and its raw rate.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FmedaRow {
    pub tensor: String,
    pub bits: u64,
    pub raw_fit: f64,
    pub safe_fraction: Option<f64>,
    pub unsafe_fit: Option<f64>,
    /// It takes a comparison with `none`, in which the tensor has Unsafe trials.
    pub diagnostic_coverage: Option<f64>,
    pub residual_fit: Option<f64>,
}

/// Writes the table into `folder`. Without `fit` it removes an earlier one, which would pass for this sitting's.
pub fn write_table(fit: Option<&Fit>, folder: &Path) -> Result<()> {
    match fit {
        Some(fit) => flat::write(&folder.join(TABLE), &fit.by_tensor, "")?,
        None => drop(std::fs::remove_file(folder.join(TABLE))),
    }
    Ok(())
}
