//! Diagnostic coverage: the share of an unprotected model's failure rate that a scheme corrects, prevents or flags.

use std::collections::HashMap;

use super::Preamble;
use super::fit::{Fit, FmedaRow};
use super::run::RunSummary;
use crate::settings::keys_of;
use crate::stats::{Contrast, Rate};

/// The flags in which a protected campaign may differ from the one that its coverage is measured against.
const PROTECTION_FLAGS: [&str; 4] = ["protect", "protect-tensors", "clip-margin", "per-fault"];

impl RunSummary {
    /// Whether `other` is this finished campaign with no protection, under the same assumptions about upsets.
    pub fn is_protected_form_of(&self, other: &Self) -> bool {
        let assumptions = |summary: &Self| {
            let of_fit = |fit: &Fit| (fit.ser, fit.mission.as_ref().map(|it| it.inferences));
            (summary.these_inputs, summary.fit.as_ref().map(of_fit))
        };
        other.golden.protection.as_ref().is_some_and(|facts| facts.scheme == "none")
            && differ_in_protection_alone(&self.preamble, &other.preamble)
            && assumptions(self) == assumptions(other)
    }

    /// Computes the diagnostic coverage, given a campaign whose outputs are those of the `unprotected` model.
    ///
    /// The interval takes the two samples to be independent. They hold the same faults, so it errs on the wide side.
    pub fn measure_coverage(&mut self, unprotected: &Self) {
        let rates = match (&mut self.fit, &unprotected.fit) {
            (Some(own), Some(bare)) if own.mission.is_some() => {
                let bare_rows: HashMap<_, _> = bare.by_tensor.iter().map(|row| (&row.tensor, row)).collect();
                for row in &mut own.by_tensor {
                    row.measure_coverage(bare_rows.get(&row.tensor).copied());
                }
                Some((own.residual, bare.r#unsafe))
            }
            _ => self.undetected_faults.zip(unprotected.undetected_faults),
        };
        let has_scheme = self.golden.protection.as_ref().is_some_and(|facts| facts.scheme != "none");
        self.diagnostic_coverage = rates.map(|(residual, bare)| match coverage(residual, bare) {
            // An unprotected campaign is compared with itself, so its coverage is exactly zero.
            Rate { estimate: Some(_), low, .. } if !has_scheme => Rate::new(0.0, low.map(|_| [0.0; 2])),
            other => other,
        });
    }

    /// The diagnostic coverage. It is `None` for a summary from before 0.2.0, whose coverage was a share of trials and
    /// not of the failure rate.
    pub fn coverage_of_failure_rate(&self) -> Option<Rate> {
        let is_current = self.undetected_faults.is_some() || self.fit.as_ref().is_some_and(|fit| fit.mission.is_some());
        self.diagnostic_coverage.filter(|_| is_current)
    }
}

impl FmedaRow {
    /// Computes one tensor's diagnostic coverage. A tensor of check bits has no `unprotected` row, since it exists only
    /// under its code.
    fn measure_coverage(&mut self, unprotected: Option<&Self>) {
        self.unprotected_fit = unprotected.map_or(Some(0.0), |row| row.unsafe_fit);
        let Some(bare) = self.unprotected_fit.filter(|&fit| fit > 0.0) else { return };
        let covered = |residual: f64, bare: f64| if residual > 0.0 { (1.0 - residual / bare).max(0.0) } else { 1.0 };
        self.diagnostic_coverage = self.residual_fit.map(|residual| covered(residual, bare));
        let least = unprotected.and_then(|row| row.unsafe_fit_low);
        self.diagnostic_coverage_low = self.residual_fit_high.zip(least).map(|(most, least)| covered(most, least));
    }
}

/// The diagnostic coverage, 1 - `residual` / `unprotected`, clamped to the range 0 to 1.
fn coverage(residual: Rate, unprotected: Rate) -> Rate {
    let ratio = Contrast::unpaired(unprotected, residual).map(|contrast| contrast.ratio()).unwrap_or_default();
    // A ratio has no upper end where the unprotected rate may be zero.
    let without_end = ratio.low.map(|_| if residual.high == Some(0.0) { 0.0 } else { 1.0 });
    Rate { estimate: ratio.estimate, low: ratio.high.or(without_end), high: ratio.low }
        .map(|ratio| (1.0 - ratio).clamp(0.0, 1.0))
}

fn differ_in_protection_alone(first: &Preamble, second: &Preamble) -> bool {
    let (keys, [a, b]) = (keys_of(&first.command), [first, second].map(|preamble| &preamble.campaign));
    let differences = a.settings.identity(&keys).differences(&b.settings.identity(&keys));
    let mut files = a.sha256.keys().chain(b.sha256.keys()).filter(|file| !["calibrate", "plan"].contains(&&***file));
    first.complete
        && second.complete
        && differences.iter().all(|(flag, _)| PROTECTION_FLAGS.contains(&flag.as_str()))
        && files.all(|file| a.sha256.get(file) == b.sha256.get(file))
}
