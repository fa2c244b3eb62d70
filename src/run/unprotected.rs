//! The unprotected campaign that a scheme's diagnostic coverage is measured against under `--ser`.

use std::path::Path;

use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::results::run::RunSummary;
use crate::results::{Golden, ProtectionFacts, files, fit};
use crate::settings::{GateSettings, OutputSettings, PerFault, ProtectSettings, RunSettings, Settings};

/// Whether the diagnostic coverage needs a separate unprotected campaign. It does under `--ser` if the scheme changes
/// outputs, which an alarm alone does not.
pub fn is_needed(settings: &RunSettings, golden: &Golden) -> bool {
    settings.gate.ser.is_some() && golden.protection.as_ref().is_some_and(ProtectionFacts::changes_outputs)
}

/// The `gates` for an unprotected campaign, which keeps the assumptions about upsets but has no limits.
pub fn assumptions(gates: &GateSettings) -> GateSettings {
    let (max_unsafe, min_accuracy, baseline, max_regression, max_fit) = Default::default();
    GateSettings { max_unsafe, min_accuracy, baseline, max_regression, max_fit, ..gates.clone() }
}

/// Runs the faults of the `protected` campaign on the same inputs through `run_alone`, with no protection and no gate.
/// Returns `None` if the user stops it, since a part of it would measure no coverage.
pub fn run(
    protected: &RunSettings,
    run_alone: &dyn Fn(&RunSettings) -> Result<RunSummary>,
    monitor: &dyn Monitor,
) -> Result<Option<RunSummary>> {
    monitor.note("the same faults with no protection, for the diagnostic coverage");
    let mut settings = RunSettings { verify: None, per_fault: Some(PerFault::None), ..protected.clone() };
    (settings.schemes, settings.test_inputs) = Default::default();
    settings.subject.protection = Settings::NONE.set("protect", "none").typed::<ProtectSettings>("run", &[])?;
    settings.gate = assumptions(&protected.gate);
    let out = protected.output.out.as_ref().map(|out| out.join(files::UNPROTECTED));
    settings.output = OutputSettings { out, profile: false, ..protected.output.clone() };
    match run_alone(&settings) {
        Err(Error::Interrupted) => Ok(None),
        ended => Ok(Some(ended?).filter(|summary| !summary.preamble.interrupted)),
    }
}

/// Adds to `summary` its diagnostic coverage against `unprotected`, and rewrites its files in `folder`.
pub fn add_coverage(summary: &mut RunSummary, unprotected: &RunSummary, folder: Option<&Path>) -> Result<()> {
    summary.measure_coverage(unprotected);
    folder.filter(|_| summary.preamble.complete).map_or(Ok(()), |folder| {
        fit::write_table(summary.fit.as_ref(), folder)?;
        files::write_summary(folder, summary)
    })
}
