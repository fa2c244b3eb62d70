//! The report on a sweep over bit error rates.

use super::basis::Basis;
use super::folder::Folder;
use super::format::{count, counted, list, number, or_dash, percent, share};
use super::page::{Definitions, Page, Section};
use super::plot::{self, Axis, Point, Series, Unit};
use crate::error::Result;
use crate::results::sweep::{Curve, RatePoint, Spread, SweepSummary};

impl Curve {
    fn rates(&self) -> impl Iterator<Item = &RatePoint> {
        self.by_ber.iter().filter(|repeats| repeats.counts.trials > 0)
    }

    /// The lowest rate at which one trial in a hundred is Unsafe.
    fn ber_one_percent_unsafe(&self) -> Option<f64> {
        self.rates()
            .find(|repeats| share(repeats.counts.tally.r#unsafe, repeats.counts.trials) >= 0.01)
            .map(|repeats| repeats.ber)
    }
}

fn rate(ber: f64) -> String {
    if ber == 0.0 { "0".into() } else { format!("{ber:e}") }
}

fn resilience(percent: f64) -> String {
    format!("{percent:.2}%")
}

pub fn fill(page: &mut Page, folder: &Folder) -> Result<()> {
    let basis = Basis::of(folder)?;
    let SweepSummary { commonest_class_accuracy, resilience_floor, curves, .. } = folder.summary()?;
    let passes = curves.iter().flat_map(Curve::rates).fold(0, |sum, repeats| repeats.counts.passes.saturating_add(sum));
    page.title = format!("Bit errors in {}", basis.model());
    page.answer = answer(&curves);
    page.scope = format!("{} ran, each over {}. {}", counted(passes, "pass"), basis.inputs(), basis.golden_sentence());
    if let Some(floor) = resilience_floor {
        page.scope +=
            &format!("Always answering the commonest class would score a resilience of {}.", resilience(floor));
    }
    let levels = [("golden", basis.golden.golden_accuracy), ("commonest class", commonest_class_accuracy)];
    overview(page, &curves, &levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect::<Vec<_>>());
    for curve in &curves {
        table(page.section(&format!("Each rate: {}", curve.design.target)), curve);
    }
    page.definitions.extend(definitions(&basis));
    Ok(())
}

fn answer(curves: &[Curve]) -> String {
    let first = |ber: fn(&Curve) -> Option<f64>| {
        let lowest = curves.iter().filter_map(ber).min_by(f64::total_cmp)?;
        let targets = curves.iter().filter(|curve| ber(curve) == Some(lowest)).map(|curve| curve.design.target.clone());
        Some(format!("at a bit error rate of {}, in {}", rate(lowest), list(targets)))
    };
    let figures = list(
        curves
            .iter()
            .filter_map(|curve| Some(format!("{} for {}", resilience(curve.resilience?), curve.design.target))),
    );
    if figures.is_empty() {
        return match first(Curve::ber_one_percent_unsafe) {
            Some(place) => format!("1% of trials are first Unsafe {place}."),
            None => "Under 1% of trials are Unsafe at every bit error rate that was run.".into(),
        };
    }
    let loss = match first(|curve| curve.ber_one_point_lost) {
        Some(place) => format!("A point of accuracy is first lost {place}."),
        None => "No bit error rate that was run costs a point of accuracy.".into(),
    };
    format!("{loss} Resilience is {figures}.")
}

fn overview(page: &mut Page, curves: &[Curve], levels: &[(&str, f64)]) {
    let across =
        Axis::log("Bit error rate", Unit::Plain, curves.iter().flat_map(Curve::rates).map(|repeats| repeats.ber));
    let plot = |title, point: fn(&RatePoint) -> Option<Point>, levels| {
        let series = |curve: &Curve| Series::new(&curve.design.target, curve.rates().filter_map(point));
        let series: Vec<Series> = curves.iter().map(series).collect();
        let has_points = series.iter().any(|series| !series.points.is_empty());
        has_points.then(|| plot::lines(&across, &Axis::linear(title, Unit::Percent, [1.0]), &series, levels))
    };
    let accuracy = |repeats: &RatePoint| {
        repeats.accuracy.map(|Spread { mean, min, max, .. }| Point {
            x: repeats.ber,
            y: mean,
            spread: Some([min, max]),
        })
    };
    if let Some(svg) = plot("Accuracy", accuracy, levels) {
        let section = page.section("Accuracy against bit error rate");
        section.text(
            "Each point is the mean of the repeats. Its upright line runs from the lowest of them to the highest.",
        );
        section.figure("accuracy", [svg]);
    }
    let unsafe_share = |repeats: &RatePoint| {
        Some(Point::new(repeats.ber, share(repeats.counts.tally.r#unsafe, repeats.counts.trials)))
    };
    page.section("Unsafe against bit error rate").figure("unsafe", plot("Unsafe trials", unsafe_share, &[]));

    let row = |curve: &Curve| {
        let rates = [curve.ber_one_point_lost, curve.ber_one_percent_unsafe()].map(|ber| or_dash(ber, rate));
        let start = [
            curve.design.target.clone(),
            format!("at every {}", curve.design.redraw.replace('+', " and ")),
            or_dash(curve.resilience, resilience),
        ];
        start.into_iter().chain(rates).collect::<Vec<_>>()
    };
    let header = ["Target", "New flips", "Resilience", "First BER to cost a point", "First BER with 1% Unsafe"];
    page.section("Each curve").table(&header, 2, curves.iter().map(row));
}

fn table(section: &mut Section, curve: &Curve) {
    let row = |repeats: &RatePoint| {
        let start = [
            rate(repeats.ber),
            count(repeats.counts.passes),
            number(share(repeats.counts.flips, repeats.counts.passes)),
            or_dash(repeats.accuracy, |spread| percent(spread.mean)),
            or_dash(repeats.accuracy, |spread| format!("{} to {}", percent(spread.min), percent(spread.max))),
        ];
        let counts =
            [repeats.counts.tally.r#unsafe, repeats.counts.tally.top1_changed, repeats.counts.tally.non_finite];
        start.into_iter().chain(counts.map(|count| percent(share(count, repeats.counts.trials)))).collect::<Vec<_>>()
    };
    let header =
        ["BER", "Repeats", "Flips a pass", "Accuracy", "Lowest to highest", "Unsafe", "Top-1 changed", "Not finite"];
    section.table(&header, 0, curve.rates().map(row));
}

fn definitions(basis: &Basis) -> Definitions {
    let mut terms = vec![
        ("BER", "The bit error rate: the chance that each bit of the target is flipped, independently of the others.".into()),
        ("Pass", "One run over all inputs at one rate. Its flips are drawn once for the repeat, or afresh at every read.".into()),
        ("Resilience", "The mean accuracy over the rates above zero, as a percentage of golden accuracy. It can be compared only between sweeps over the same rates.".into()),
    ];
    terms.extend(basis.outcome_definitions());
    terms
}

/// Adds the comparison of sweeps to `page`, and gives its answer.
pub fn compare(page: &mut Page, named: &[(&str, &Folder)]) -> Result<String> {
    let mut all = Vec::new();
    for (name, folder) in named {
        let curves = folder.summary::<SweepSummary>()?.curves;
        page.definitions.extend(definitions(&Basis::of(folder)?));
        for mut curve in curves {
            curve.design.target = format!("{name} ({})", curve.design.target);
            all.push(curve);
        }
    }
    if all.iter().any(|curve| !curve.rates().map(|at| at.ber).eq(all[0].rates().map(|at| at.ber))) {
        page.notices
            .push("The sweeps ran over different rates, so their resilience figures cannot be compared.".into());
    }
    overview(page, &all, &[]);
    Ok(answer(&all))
}
