//! The report on a sweep over bit error rates.

use serde::Deserialize;

use super::Definitions;
use super::format::{count, counted, list, number, or_dash, percent, share};
use super::page::{Page, Section};
use super::plot::{self, Axis, Point, Series, Unit};
use super::results::Results;
use crate::error::Result;

#[derive(Deserialize)]
struct Summary {
    commonest_class_accuracy: Option<f64>,
    resilience_floor: Option<f64>,
    curves: Vec<Curve>,
}

#[derive(Deserialize)]
struct Curve {
    target: String,
    redraw: String,
    /// In percent.
    resilience: Option<f64>,
    ber_one_point_lost: Option<f64>,
    by_ber: Vec<Repeats>,
}

/// All passes at one rate.
#[derive(Deserialize)]
struct Repeats {
    ber: f64,
    accuracy: Option<Spread>,
    passes: u64,
    flips: u64,
    trials: u64,
    r#unsafe: u64,
    top1_changed: u64,
    non_finite: u64,
}

#[derive(Clone, Copy, Deserialize)]
struct Spread {
    mean: f64,
    min: f64,
    max: f64,
}

impl Curve {
    fn rates(&self) -> impl Iterator<Item = &Repeats> {
        self.by_ber.iter().filter(|repeats| repeats.trials > 0)
    }

    /// The lowest rate at which one trial in a hundred is Unsafe.
    fn ber_one_percent_unsafe(&self) -> Option<f64> {
        self.rates().find(|repeats| share(repeats.r#unsafe, repeats.trials) >= 0.01).map(|repeats| repeats.ber)
    }
}

fn rate(ber: f64) -> String {
    if ber == 0.0 { "0".into() } else { format!("{ber:e}") }
}

fn resilience(percent: f64) -> String {
    format!("{percent:.2}%")
}

pub fn fill(page: &mut Page, results: &Results) -> Result<Definitions> {
    let Summary { commonest_class_accuracy, resilience_floor, curves } = results.parse()?;
    let passes = curves.iter().flat_map(Curve::rates).fold(0, |sum, repeats| repeats.passes.saturating_add(sum));
    page.title = format!("Bit errors in {}", results.file_name("model"));
    page.answer = answer(&curves);
    page.scope =
        format!("{} ran, each over {}. {}", counted(passes, "pass"), results.inputs(), results.golden_sentence());
    if let Some(floor) = resilience_floor {
        page.scope +=
            &format!("Always answering the commonest class would score a resilience of {}.", resilience(floor));
    }
    let levels = [("golden", results.golden_accuracy), ("commonest class", commonest_class_accuracy)];
    overview(page, &curves, &levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect::<Vec<_>>());
    for curve in &curves {
        table(page.section(&format!("Each rate: {}", curve.target)), curve);
    }
    Ok(definitions(results))
}

fn answer(curves: &[Curve]) -> String {
    let first = |ber: fn(&Curve) -> Option<f64>| {
        let lowest = curves.iter().filter_map(ber).min_by(f64::total_cmp)?;
        let targets = curves.iter().filter(|curve| ber(curve) == Some(lowest)).map(|curve| curve.target.clone());
        Some(format!("at a bit error rate of {}, in {}", rate(lowest), list(targets)))
    };
    let figures =
        list(curves.iter().filter_map(|curve| Some(format!("{} for {}", resilience(curve.resilience?), curve.target))));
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
    let plot = |title, point: fn(&Repeats) -> Option<Point>, levels| {
        let series = |curve: &Curve| Series::new(&curve.target, curve.rates().filter_map(point));
        let series: Vec<Series> = curves.iter().map(series).collect();
        let has_points = series.iter().any(|series| !series.points.is_empty());
        has_points.then(|| plot::lines(&across, &Axis::linear(title, Unit::Percent, [1.0]), &series, levels))
    };
    let accuracy = |repeats: &Repeats| {
        repeats.accuracy.map(|Spread { mean, min, max }| Point { x: repeats.ber, y: mean, spread: Some([min, max]) })
    };
    if let Some(svg) = plot("Accuracy", accuracy, levels) {
        let section = page.section("Accuracy against bit error rate");
        section.text(
            "Each point is the mean of the repeats. Its upright line runs from the lowest of them to the highest.",
        );
        section.figure("accuracy", [svg]);
    }
    let unsafe_share = |repeats: &Repeats| Some(Point::new(repeats.ber, share(repeats.r#unsafe, repeats.trials)));
    page.section("Unsafe against bit error rate").figure("unsafe", plot("Unsafe trials", unsafe_share, &[]));

    let row = |curve: &Curve| {
        let rates = [curve.ber_one_point_lost, curve.ber_one_percent_unsafe()].map(|ber| or_dash(ber, rate));
        let start = [
            curve.target.clone(),
            format!("at every {}", curve.redraw.replace('+', " and ")),
            or_dash(curve.resilience, resilience),
        ];
        start.into_iter().chain(rates).collect::<Vec<_>>()
    };
    let header = ["Target", "New flips", "Resilience", "First BER to cost a point", "First BER with 1% Unsafe"];
    page.section("Each curve").table(&header, 2, curves.iter().map(row));
}

fn table(section: &mut Section, curve: &Curve) {
    let row = |repeats: &Repeats| {
        let start = [
            rate(repeats.ber),
            count(repeats.passes),
            number(share(repeats.flips, repeats.passes)),
            or_dash(repeats.accuracy, |spread| percent(spread.mean)),
            or_dash(repeats.accuracy, |spread| format!("{} to {}", percent(spread.min), percent(spread.max))),
        ];
        let counts = [repeats.r#unsafe, repeats.top1_changed, repeats.non_finite];
        start.into_iter().chain(counts.map(|count| percent(share(count, repeats.trials)))).collect::<Vec<_>>()
    };
    let header =
        ["BER", "Repeats", "Flips a pass", "Accuracy", "Lowest to highest", "Unsafe", "Top-1 changed", "Not finite"];
    section.table(&header, 0, curve.rates().map(row));
}

pub fn definitions(results: &Results) -> Definitions {
    let mut terms = vec![
        ("BER", "The bit error rate: the chance that each bit of the target is flipped, independently of the others.".into()),
        ("Pass", "One run over all inputs at one rate. Its flips are drawn once for the repeat, or afresh at every read.".into()),
        ("Resilience", "The mean accuracy over the rates above zero, as a percentage of golden accuracy. It can be compared only between sweeps over the same rates.".into()),
    ];
    terms.extend(results.outcome_definitions());
    terms
}

/// Adds the comparison of sweeps to `page`, and gives its answer.
pub fn compare(page: &mut Page, named: &[(&str, &Results)]) -> Result<String> {
    let mut all = Vec::new();
    for (name, results) in named {
        let curves = results.parse::<Summary>()?.curves;
        all.extend(curves.into_iter().map(|curve| Curve { target: format!("{name} ({})", curve.target), ..curve }));
    }
    if all.iter().any(|curve| !curve.rates().map(|at| at.ber).eq(all[0].rates().map(|at| at.ber))) {
        page.notices
            .push("The sweeps ran over different rates, so their resilience figures cannot be compared.".into());
    }
    overview(page, &all, &[]);
    Ok(answer(&all))
}
