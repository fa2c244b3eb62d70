//! Campaigns side by side, by Unsafe bits and accuracy lost.

use super::single::{definitions, fault_model};
use crate::error::Result;
use crate::report::basis::Basis;
use crate::report::folder::Folder;
use crate::report::format::{count, list, number, or_dash, percent, with_range};
use crate::report::page::Page;
use crate::report::plot::{self, Bar, Unit};
use crate::results::run::RunSummary;
use crate::results::{Golden, Outcomes};

/// Adds the comparison of campaigns to `page`, and gives its answer.
pub fn compare(page: &mut Page, named: &[(&str, &Folder)]) -> Result<String> {
    let summaries = named.iter().map(|(_, folder)| folder.summary()).collect::<Result<Vec<RunSummary>>>()?;
    let each = || named.iter().zip(&summaries).map(|(&(name, _), summary)| (name, &summary.golden, &summary.total));
    for (_, folder) in named {
        page.definitions.extend(definitions(&Basis::of(folder)?));
    }
    let points = |lost: f64| format!("{:.2} points", 100.0 * lost + 0.0);
    let section = page.section("Single faults");
    section.text("A rate alone cannot rank number formats, since a narrow one has fewer bits to break. Unsafe bits, the rate times the population, can.");

    let unsafe_bits = |(name, _, total): (&str, _, &Outcomes)| {
        let (value, rate) = (total.unsafe_bits?, total.rates.r#unsafe);
        let interval = rate.interval().map(|ends| ends.map(|end| end * total.population as f64));
        let range = interval
            .filter(|[low, high]| low < high)
            .map(|[low, high]| format!(" ({} to {})", number(low), number(high)));
        Some(Bar { name: name.into(), value, interval, text: number(value) + &range.unwrap_or_default() })
    };
    let ranked: Vec<Bar> = each().filter_map(unsafe_bits).collect();
    section.figure("unsafe-bits", plot::bars("Unsafe bits, with intervals", Unit::Plain, &ranked));
    let lost = |(name, golden, _): (&str, &Golden, _)| {
        golden.accuracy_lost.map(|lost| Bar {
            name: name.into(),
            value: 100.0 * lost,
            interval: None,
            text: points(lost),
        })
    };
    let lost: Vec<Bar> = each().filter_map(lost).collect();
    if lost.iter().any(|bar| bar.value != 0.0) {
        section.figure(
            "accuracy-lost",
            plot::bars("Points of accuracy lost against f32, with no fault", Unit::Plain, &lost),
        );
    }
    let rows = each().map(|(name, golden, total)| {
        vec![
            name.into(),
            count(total.population),
            count(total.faults),
            with_range(total.rates.r#unsafe),
            or_dash(total.unsafe_bits, number),
            or_dash(golden.golden_accuracy, percent),
            or_dash(golden.accuracy_lost, points),
        ]
    });
    section.table(
        &["Campaign", "Population", "Faults", "Unsafe", "Unsafe bits", "Golden accuracy", "Accuracy lost"],
        1,
        rows,
    );

    let by_value = |a: &&Bar, b: &&Bar| a.value.total_cmp(&b.value);
    let mut models: Vec<String> = summaries.iter().map(|summary| fault_model(summary).to_owned()).collect();
    models.sort();
    models.dedup();
    let (Some(best), Some(worst), 2..) = (ranked.iter().min_by(by_value), ranked.iter().max_by(by_value), ranked.len())
    else {
        let rates = each().map(|(name, _, total)| format!("{} in {name}", with_range(total.rates.r#unsafe)));
        return Ok(format!("Under single {}, the share of Unsafe trials is {}.", list(models), list(rates)));
    };
    let mut answer = format!("Under single {}, {} has the fewest Unsafe bits, {}", list(models), best.name, best.text);
    if let Some(lost) = lost.iter().find(|bar| bar.name == best.name) {
        answer += &format!(", and loses {} of accuracy", lost.text);
    }
    answer += &format!("; {} has the most, {}.", worst.name, worst.text);
    let overlaps = |bar: &&Bar| {
        bar.name != best.name && bar.interval.zip(best.interval).is_some_and(|(own, best)| own[0] <= best[1])
    };
    let close = list(ranked.iter().filter(overlaps).map(|bar| bar.name.clone()));
    if !close.is_empty() {
        answer += &format!(" The interval of {} overlaps that of {close}.", best.name);
    }
    Ok(answer)
}
