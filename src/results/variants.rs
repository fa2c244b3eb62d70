//! `summary.json` of a list of schemes or formats, whose own results lie in a subfolder each.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::run::RunSummary;
use super::sweep::SweepSummary;
use super::{Golden, Outcomes, Preamble, files};
use crate::settings::keys_of;
use crate::stats::{Contrast, Rate};

/// The flags in which a protected campaign may differ from the one that its coverage is measured against.
const PROTECTION_FLAGS: [&str; 4] = ["protect", "protect-tensors", "clip-margin", "per-fault"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct VariantsSummary {
    pub format_version: u32,
    /// `run` or `sweep`.
    pub compares: String,
    /// Whether every variant is.
    pub complete: bool,
    /// Of the variants that pass the gates, the one with the fewest extra bits, and then with the least else to do.
    pub cheapest: Option<String>,
    pub variants: Vec<VariantFigures>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct VariantFigures {
    /// That of its subfolder too.
    pub name: String,
    pub extra_bits: Option<u64>,
    pub golden_accuracy: Option<f64>,
    /// A campaign of single faults has these.
    pub r#unsafe: Option<Rate>,
    pub unsafe_bits: Option<f64>,
    pub unsafe_undetected_bits: Option<Rate>,
    pub diagnostic_coverage: Option<Rate>,
    pub residual_fit: Option<Rate>,
    pub gate_passed: Option<bool>,
    /// A sweep has this.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub resilience: Map<String, Value>,
}

impl VariantFigures {
    fn new(name: &str, golden: &Golden) -> Self {
        Self {
            name: name.into(),
            extra_bits: golden.extra_bits,
            golden_accuracy: golden.golden_accuracy,
            ..Self::default()
        }
    }
}

impl VariantsSummary {
    /// Compares campaigns, and gives each its diagnostic coverage where the same campaign with `none` is among them.
    pub fn of_runs(named: &mut [(String, RunSummary)]) -> Self {
        let is_bare = |summary: &&RunSummary| summary.golden.protection.as_ref().is_some_and(|it| it.scheme == "none");
        let bare: Vec<RunSummary> = named.iter().map(|(_, summary)| summary).filter(is_bare).cloned().collect();
        for (_, summary) in named.iter_mut() {
            if let Some(bare) = bare.iter().find(|bare| differ_in_protection_alone(&bare.preamble, &summary.preamble)) {
                add_coverage(summary, bare);
            }
        }
        let figures = |(name, summary): &(String, RunSummary)| VariantFigures {
            r#unsafe: Some(summary.total.rates.r#unsafe),
            unsafe_bits: summary.total.unsafe_bits,
            unsafe_undetected_bits: summary.total.unsafe_undetected_bits,
            diagnostic_coverage: summary.diagnostic_coverage,
            residual_fit: summary.fit.as_ref().map(|fit| fit.residual),
            gate_passed: summary.gate.as_ref().and_then(|gate| gate.passed),
            ..VariantFigures::new(name, &summary.golden)
        };
        let cost = |(_, summary): &&(String, RunSummary)| {
            let facts = summary.golden.protection.clone().unwrap_or_default();
            let stored = summary.fit.as_ref().map_or(summary.total.population, |fit| fit.bits);
            (summary.golden.extra_bits, facts.guarded_values, facts.scheme.matches('+').count(), stored)
        };
        let passing =
            named.iter().filter(|(_, summary)| summary.gate.as_ref().is_some_and(|it| it.passed == Some(true)));
        Self {
            format_version: Preamble::FORMAT_VERSION,
            compares: "run".into(),
            complete: named.iter().all(|(_, summary)| summary.preamble.complete),
            cheapest: passing.min_by_key(cost).map(|(name, _)| name.clone()),
            variants: named.iter().map(figures).collect(),
        }
    }

    pub fn of_sweeps(named: &[(String, SweepSummary)]) -> Self {
        let figures = |(name, summary): &(String, SweepSummary)| VariantFigures {
            resilience: summary.resilience.clone(),
            ..VariantFigures::new(name, &summary.golden)
        };
        Self {
            format_version: Preamble::FORMAT_VERSION,
            compares: "sweep".into(),
            complete: named.iter().all(|(_, summary)| summary.preamble.complete),
            cheapest: None,
            variants: named.iter().map(figures).collect(),
        }
    }

    /// The one in `folder`, if that is what the folder holds.
    pub fn read(folder: &Path) -> Option<Self> {
        let summary: Self = serde_json::from_value(files::read_summary(folder)?).ok()?;
        let is_plain = |name: &str| Path::new(name).file_name().is_some_and(|own| own == name);
        summary.variants.iter().all(|variant| is_plain(&variant.name)).then_some(summary)
    }

    /// Whether there are gates, and no variant passes them.
    pub fn fails_gates(&self) -> bool {
        self.cheapest.is_none() && self.variants.iter().any(|variant| variant.gate_passed == Some(false))
    }
}

/// The subfolders of a `folder` that holds a comparison, or else the folder itself.
pub fn result_folders(folder: &Path) -> Vec<PathBuf> {
    match VariantsSummary::read(folder) {
        Some(summary) => summary.variants.iter().map(|variant| folder.join(&variant.name)).collect(),
        None => vec![folder.to_owned()],
    }
}

fn differ_in_protection_alone(first: &Preamble, second: &Preamble) -> bool {
    let (keys, [a, b]) = (keys_of(&first.command), [first, second].map(|preamble| &preamble.campaign));
    let differences = a.settings.identity(&keys).differences(&b.settings.identity(&keys));
    let mut files = a.sha256.keys().chain(b.sha256.keys()).filter(|file| *file != "calibrate");
    first.complete
        && second.complete
        && differences.iter().all(|(flag, _)| PROTECTION_FLAGS.contains(&flag.as_str()))
        && files.all(|file| a.sha256.get(file) == b.sha256.get(file))
}

fn add_coverage(summary: &mut RunSummary, bare: &RunSummary) {
    let is_bare = summary.golden.protection == bare.golden.protection;
    summary.diagnostic_coverage = Some(match coverage(&summary.total, &bare.total) {
        // A campaign has no doubt about how it compares with itself.
        Rate { estimate: Some(_), low, .. } if is_bare => Rate::new(0.0, low.map(|_| [0.0; 2])),
        other => other,
    });
    for (row, own) in summary.fit.iter_mut().flat_map(|fit| &mut fit.by_tensor).zip(&summary.by_tensor) {
        let bare = bare.by_tensor.iter().find(|bare| bare.tensor == own.tensor);
        row.diagnostic_coverage = bare.and_then(|bare| coverage(own, bare).estimate);
    }
}

/// 1 - the undetected Unsafe bits of `own` / the Unsafe bits of `bare`.
///
/// The interval takes the two samples to be independent. They hold the same faults, so it errs on the wide side.
fn coverage(own: &Outcomes, bare: &Outcomes) -> Rate {
    // A fault list has no population, but both ran all of it.
    let counted = |it: &Outcomes| Some(Rate::new(it.unsafe_undetected? as f64, None)).filter(|_| it.trials > 0);
    let [bare, own] =
        [bare, own].map(|it| it.unsafe_undetected_bits.filter(|bits| bits.estimate.is_some()).or(counted(it)));
    let ratio =
        bare.zip(own).and_then(|(bare, own)| Contrast::unpaired(bare, own)).map(|it| it.ratio()).unwrap_or_default();
    let [estimate, low, high] = [ratio.estimate, ratio.high, ratio.low].map(|ratio| ratio.map(|ratio| 1.0 - ratio));
    Rate { estimate, low, high }
}
