//! Bursts, protection and failure rates in a campaign's text.

use super::table::{count, percent, table, wrapped};
use crate::report::failure_rates;
use crate::report::format::with_range;
use crate::report::protection::{cost, coverage, fault_free};
use crate::report::wording::RunWording;
use crate::results::fit::Fit;
use crate::results::run::RunSummary;
use crate::results::{Golden, Outcomes};

/// Nothing, for a campaign that has none of the three.
pub fn text(words: &RunWording<'_>) -> Vec<String> {
    [bursts(words.summary), protection(words.summary), failure_rates(words)].into_iter().flatten().collect()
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
    let found = format!(
        "Detected: {} of trials. Unsafe with no alarm, on these inputs: {}.",
        percent(detected),
        with_range(undetected.times(summary.dilution()))
    );
    Some(of_golden(&summary.golden) + &wrapped(&found))
}

/// The scheme, its cost, and what it does with no fault. Nothing without one.
pub fn of_golden(golden: &Golden) -> String {
    let scheme =
        golden.protection.as_ref().zip(cost(golden)).map(|(it, cost)| format!("Protection: {}. {cost}", it.scheme));
    scheme.into_iter().chain(fault_free(golden)).map(|line| wrapped(&line)).collect()
}

fn failure_rates(words: &RunWording<'_>) -> Option<String> {
    let fit = words.summary.fit.as_ref()?;
    let covered = words.summary.golden.protection.as_ref().and(words.summary.diagnostic_coverage).and_then(coverage);
    let figures = failure_rates::figures(fit).into_iter().chain(covered.map(|text| ("Diagnostic coverage", text)));
    let figures: String = figures.map(|(name, figure)| format!("  {name}: {figure}\n")).collect();
    let sweep =
        failure_rates::two_upsets(words).map(|(sentence, command)| format!("{}  {command}\n", wrapped(&sentence)));
    Some(wrapped(&failure_rates::answer(fit)?) + &figures + &assumptions(fit) + &sweep.unwrap_or_default())
}

pub fn assumptions(fit: &Fit) -> String {
    wrapped(&format!("{} The rates cover the model's memory, and not a whole system.", failure_rates::assumptions(fit)))
}
