//! Bursts, protection and failure rates in a campaign's text.

use super::table::{count, percent, table, wrapped};
use crate::report::format::{number, with_range};
use crate::report::protection::{cost, fault_free, fit_with_range, upsets};
use crate::results::fit::Fit;
use crate::results::run::RunSummary;
use crate::results::{Golden, Outcomes};

/// Nothing, for a campaign that has none of the three.
pub fn text(summary: &RunSummary) -> Vec<String> {
    [bursts(summary), protection(summary), summary.fit.as_ref().and_then(failure_rates)].into_iter().flatten().collect()
}

fn bursts(summary: &RunSummary) -> Option<String> {
    let row = |row: &Outcomes| {
        let undetected = row.rates.unsafe_undetected.map(with_range);
        [row.burst.unwrap_or(1).to_string(), count(row.faults), with_range(row.rates.r#unsafe)]
            .into_iter()
            .chain(undetected)
            .collect()
    };
    let header =
        &["burst", "faults", "Unsafe", "undetected Unsafe"][..3 + usize::from(summary.golden.protection.is_some())];
    (summary.by_burst.len() > 1).then(|| table(header, 1, summary.by_burst.iter().map(row)))
}

fn protection(summary: &RunSummary) -> Option<String> {
    let (detected, undetected) = (summary.total.rates.detected?.estimate?, summary.total.rates.unsafe_undetected?);
    let found = format!("Detected: {} of trials. Unsafe with no alarm: {}.", percent(detected), with_range(undetected));
    Some(of_golden(&summary.golden) + &wrapped(&found))
}

/// The scheme, its cost, and what it does with no fault. Nothing without one.
pub fn of_golden(golden: &Golden) -> String {
    let scheme =
        golden.protection.as_ref().zip(cost(golden)).map(|(it, cost)| format!("Protection: {}. {cost}", it.scheme));
    scheme.into_iter().chain(fault_free(golden)).map(|line| wrapped(&line)).collect()
}

fn failure_rates(fit: &Fit) -> Option<String> {
    let rates = format!(
        "Failure rates in FIT: {} raw over {} bits, {} Unsafe, {} residual.",
        number(fit.raw),
        count(fit.bits),
        fit_with_range(fit.r#unsafe)?,
        fit_with_range(fit.residual)?,
    );
    Some(wrapped(&rates) + &assumptions(fit))
}

pub fn assumptions(fit: &Fit) -> String {
    wrapped(&format!("{} The rates cover the model's memory, and not a whole system.", upsets(fit)))
}
