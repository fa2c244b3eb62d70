//! Protection and failure rates: of one campaign, and of several schemes side by side.

use super::variants::{overhead, side_by_side};
use super::{findings, plan};
use crate::report::failure_rates::{self, fit_with_range};
use crate::report::format::{count, number, or_dash, percent, with_range};
use crate::report::layers::{LayerColumn, TensorName};
use crate::report::page::{Definitions, Page, Section};
use crate::report::plot::{self, Axis, Point, Series, Unit};
use crate::report::wording::RunWording;
use crate::results::fit::{Fit, FmedaRow};
use crate::results::run::RunSummary;
use crate::results::variants::{VariantFigures, VariantsSummary};
use crate::stats::Rate;

const ROWS_SHOWN: usize = 12;

/// Adds one campaign's sections on bursts, protection, failure rates and its baseline to `page`.
pub fn fill(page: &mut Page, words: &RunWording<'_>) {
    let summary = words.summary;
    if let Some((facts, undetected)) = summary.golden.protection.as_ref().zip(summary.total.rates.unsafe_undetected) {
        let (scheme, share) = (&facts.scheme, with_range(undetected.times(summary.dilution())));
        page.answer += &format!(" With {scheme}, {share} of the trials on these inputs are Unsafe and raise no alarm.");
    }
    plan::fill(page, summary);
    page.sections.extend(findings::sections(words));
    if let Some((fit, answer)) = summary.fit.as_ref().and_then(|fit| Some((fit, failure_rates::answer(fit)?))) {
        page.answer += &format!(" {answer}");
        fmeda(page.section("Failure rates per tensor"), fit);
    }
    page.definitions.extend(definitions(summary));
}

fn fmeda(section: &mut Section, fit: &Fit) {
    let row = |row: &FmedaRow| {
        vec![
            row.tensor.clone(),
            or_dash(row.residual_fit_high, number),
            or_dash(row.diagnostic_coverage_low, percent),
            count(row.bits),
            number(row.raw_fit),
            or_dash(row.unprotected_fit, number),
            // A summary from before 0.2.0 has no unprotected rate, and its coverage is a share of trials.
            or_dash(row.unprotected_fit.and(row.diagnostic_coverage), percent),
            or_dash(row.residual_fit, number),
        ]
    };
    let mut rows: Vec<&FmedaRow> = fit.by_tensor.iter().collect();
    let at_most = |row: &FmedaRow| row.residual_fit_high.or(row.residual_fit).unwrap_or(0.0);
    rows.sort_by(|a, b| at_most(b).total_cmp(&at_most(a)));
    section.text(
        "The tensors that may have the highest residual rate come first, and fmeda.csv has them all. The first two \
         figures are the ends of intervals, and the last three are estimates.",
    );
    let header = [
        "Tensor",
        "Residual FIT at most",
        "Coverage at least",
        "Bits",
        "Raw FIT",
        "Unprotected FIT",
        "Diagnostic coverage",
        "Residual FIT",
    ];
    rows.truncate(ROWS_SHOWN);
    let names = rows.iter().map(|row| TensorName { tensor: &row.tensor, layer: row.layer.as_deref() });
    LayerColumn::on_page(names).add_table(section, &header, 1, rows.iter().copied().map(row));
}

/// If all the campaigns name a protection scheme, adds their comparison to `page` and returns its headline answer.
pub fn compare(page: &mut Page, mut named: Vec<(String, RunSummary)>) -> Option<String> {
    if named.iter().any(|(_, summary)| summary.golden.protection.is_none()) {
        return None;
    }
    let comparison = VariantsSummary::of_runs(&mut named);
    let (first, variants) = (&named.first()?.1, &comparison.variants);
    let has_fit = variants.iter().all(|variant| variant.residual_fit.is_some());
    let limit = first.gate.as_ref().and_then(|gate| gate.max_fit).map(|check| check.limit).filter(|_| has_fit);
    let residual =
        |it: &VariantFigures| if has_fit { it.residual_fit } else { it.unsafe_undetected_bits }.unwrap_or_default();
    let (unit, axis) = if has_fit { ("residual FIT", "FIT") } else { ("undetected Unsafe bits", "bits") };

    let section = page.section("Protection against its cost");
    let points = named
        .iter()
        .zip(variants)
        .map(|((name, summary), variant)| (name.as_str(), overhead(&summary.golden), residual(variant)));
    plot_residuals(section, axis, &points.collect::<Vec<_>>(), limit);
    side_by_side(section, &comparison, &named);
    page.definitions.extend(definitions(first));

    let figure = |it: &VariantFigures| {
        Some(format!("{} {unit}, for {} extra bits", fit_with_range(residual(it))?, count(it.extra_bits?)))
    };
    let least = |a: &&VariantFigures, b: &&VariantFigures| {
        residual(a)
            .estimate
            .unwrap_or(0.0)
            .total_cmp(&residual(b).estimate.unwrap_or(0.0))
            .then(a.extra_bits.cmp(&b.extra_bits))
    };
    let best = variants.iter().min_by(least)?;
    let goal = limit.map_or("the gates".into(), |limit| format!("the limit of {} FIT", number(limit)));
    Some(match variants.iter().find(|variant| Some(&variant.name) == comparison.cheapest.as_ref()) {
        Some(cheapest) => format!("The cheapest scheme that meets {goal} is {}: {}.", cheapest.name, figure(cheapest)?),
        None if comparison.fails_gates() => {
            format!("No scheme is shown to meet {goal}. The best is {}: {}.", best.name, figure(best)?)
        }
        None => format!("{} leaves the least: {}.", best.name, figure(best)?),
    })
}

/// Plots the residual failure rate against the cost. Each of `points` is a scheme's name, its extra bits as a share of
/// the data, and its residual rate.
fn plot_residuals(section: &mut Section, unit: &str, points: &[(&str, f64, Rate)], limit: Option<f64>) {
    let ends = || points.iter().flat_map(|(_, _, rate)| [rate.estimate, rate.high]).flatten().chain(limit);
    if points.iter().any(|(_, _, rate)| rate.estimate.is_none()) {
        return;
    }
    // Schemes differ by orders of magnitude, but only a linear axis can show a residual rate that is exactly zero.
    let is_log = points.iter().all(|(_, _, rate)| rate.high.or(rate.estimate) > Some(0.0));
    let title = format!("Unsafe with no alarm, in {unit}");
    let up = if is_log {
        Axis::log(&title, Unit::Plain, ends().filter(|&end| end > 0.0))
    } else {
        Axis::linear(&title, Unit::Plain, ends())
    };
    let across = Axis::linear("Extra bits, as a share of the data", Unit::Percent, points.iter().map(|(_, x, _)| *x));
    let series = |&(name, x, rate): &(&str, f64, Rate)| {
        let (estimate, spread) =
            (rate.estimate.unwrap_or(0.0), rate.interval().map(|ends| ends.map(|end| end.max(f64::MIN_POSITIVE))));
        match rate.high.filter(|_| is_log && estimate == 0.0) {
            Some(high) => Series::new(&format!("{name} (at most)"), [Point { x, y: high, spread }].into_iter()),
            None => Series::new(name, [Point { x, y: estimate, spread }].into_iter()),
        }
    };
    let levels = Vec::from_iter(limit.map(|limit| ("--max-fit", limit)));
    section.text("Lower is safer, and further left is cheaper. A scheme under which no failure was seen stands at the upper end of its interval.");
    section.figure("protection", [plot::lines(&across, &up, &Vec::from_iter(points.iter().map(series)), &levels)]);
}

fn definitions(summary: &RunSummary) -> Definitions {
    let protection = [
        ("Detected", "A parity check, a decoder or a range check raised its alarm, whatever the output did."),
        (
            "Diagnostic coverage",
            "1 - the residual failure rate with the scheme / the Unsafe failure rate with no protection.",
        ),
    ];
    let rates = [
        ("FIT", "Failures in 10⁹ hours."),
        ("Residual", "The rate of upsets that, before they are scrubbed, make an inference Unsafe with no alarm."),
        ("Single-point fault metric", "ISO 26262's SPFM for this memory: 1 - the residual rate / the raw rate."),
    ];
    let used = [summary.golden.protection.as_ref().map(|_| &protection[..]), summary.fit.as_ref().map(|_| &rates[..])];
    used.into_iter().flatten().flatten().map(|&(word, meaning)| (word, meaning.into())).collect()
}
