//! Campaigns as the library offers them: settings in, summary out.

use std::sync::{Mutex, PoisonError};

use super::campaign;
use crate::error::Result;
use crate::results::{Outcomes, Verification};
use crate::settings::Settings;
use crate::subject::InMemory;

/// The main figures of a campaign. With the setting `out`, that folder holds all the rest.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Summary {
    /// Whether the whole campaign is counted, which a dry run or one shard of several is not.
    pub complete: bool,
    /// How many inputs each fault met.
    pub inputs: usize,
    /// The share of the inputs that the fault-free model labels rightly, if there are labels.
    pub golden_accuracy: Option<f64>,
    /// Whether `max-unsafe`, `min-accuracy` and `baseline` were met, if any was set and the campaign is complete.
    pub gate_passed: Option<bool>,
    /// All faults together.
    pub total: Outcomes,
    /// Each tensor's faults, in the model's order.
    pub by_tensor: Vec<Outcomes>,
    /// The faults of each bit of each tensor.
    pub by_bit: Vec<Outcomes>,
    /// Reasons to doubt the figures, which the command line would have printed.
    pub warnings: Vec<String>,
}

/// Runs a campaign of single faults as `bitstorm run` does, but prints nothing and handles no signals.
///
/// # Errors
///
/// If a setting or a file is wrong, the device fails, or the setting `verify` finds that the engines disagree.
/// A gate that fails is no error: see [`Summary::gate_passed`].
pub fn run(settings: &Settings) -> Result<Summary> {
    let heard = Mutex::new(Vec::new());
    let summary = campaign::run(&settings.for_job()?, InMemory::default(), &heard)?;
    summary.verify.iter().try_for_each(Verification::check)?;
    let mut warnings: Vec<String> = heard.into_inner().unwrap_or_else(PoisonError::into_inner);
    warnings.retain(|warning| !summary.golden.warnings.contains(warning));
    warnings.extend(summary.golden.warnings);
    Ok(Summary {
        complete: summary.preamble.complete,
        inputs: summary.golden.inputs,
        golden_accuracy: summary.golden.golden_accuracy,
        gate_passed: summary.gate.and_then(|verdict| verdict.passed),
        total: summary.total,
        by_tensor: summary.by_tensor,
        by_bit: summary.by_bit,
        warnings,
    })
}
