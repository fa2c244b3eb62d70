//! The report on a sweep over bit error rates.

use super::basis::Basis;
use super::folder::Folder;
use super::format::{count, counted, list, number, or_dash, percent, share, with_range};
use super::page::{Definitions, Page, Section};
use super::plot::{self, Axis, Point, Series, Unit};
use super::protection::{cost, fault_free};
use super::sweep_words::{ber, coverage, onset, threshold};
use super::wording::time_taken;
use crate::error::Result;
use crate::results::sweep::{Curve, RatePoint, SweepSummary};
use crate::stats::Rate;

fn resilience(percent: f64) -> String {
    format!("{percent:.2}%")
}

/// Reads the summary in `folder`, and computes the figures that the first release did not store.
pub fn read(page: &mut Page, folder: &Folder) -> Result<SweepSummary> {
    let mut summary: SweepSummary = folder.summary()?;
    if summary
        .curves
        .iter()
        .flat_map(Curve::points)
        .any(|point| point.accuracy.is_some() && point.finite_accuracy.is_none() && point.counts.tally.non_finite > 0)
    {
        let notice = "In these older results, an output that is NaN counts as the answer class 0, which flatters the accuracy. Run the sweep again to count it as wrong.";
        page.notices.push(notice.into());
    }
    summary.add_intervals();
    page.definitions.extend(definitions(&Basis::of(folder)?));
    Ok(summary)
}

pub fn describe(page: &mut Page, summary: &SweepSummary) -> Result<()> {
    describe_in_brief(page, summary)?;
    for curve in &summary.curves {
        let section = page.section(&format!("Each rate: {}", curve.design.target)).also_in_terminal();
        table(section, curve, summary.golden.task.has_top_class());
    }
    Ok(())
}

/// Describes a sweep without the tables of each bit error rate.
pub fn describe_in_brief(page: &mut Page, summary: &SweepSummary) -> Result<()> {
    let (basis, golden) = (Basis::new(&summary.preamble, &summary.golden)?, &summary.golden);
    page.notices.extend(golden.cautions.iter().map(|caution| format!("The run warns: {caution}.")));
    page.title = format!("Bit errors in {}", basis.model());
    page.answer = format!("{}, {}", coverage(summary)?, answer(&summary.curves));
    page.scope = format!(
        "{} ran, each over {}. {}",
        counted(summary.total.passes, "pass"),
        basis.inputs(),
        basis.golden_sentence()
    );
    if let Some(floor) = summary.resilience_floor {
        page.scope +=
            &format!("Always answering the commonest class would score a resilience of {}. ", resilience(floor));
    }
    page.scope += &time_taken(&summary.preamble);
    let levels = [("golden", basis.golden.swept_accuracy()), ("commonest class", summary.commonest_class_accuracy)];
    let levels: Vec<_> = levels.into_iter().filter_map(|(name, level)| Some((name, level?))).collect();
    overview(page, &summary.curves, &levels);
    if let Some((facts, cost)) = golden.protection.as_ref().zip(cost(golden)) {
        let section = page.section("Protection").also_in_terminal();
        section.text(format!("The scheme is {}. {cost}", facts.scheme)).notes(fault_free(golden));
    }
    Ok(())
}

fn answer(curves: &[Curve]) -> String {
    let figure = |curve: &Curve| Some(format!("{} for {}", resilience(curve.finite_resilience?), curve.design.target));
    match list(curves.iter().filter_map(figure)) {
        none if none.is_empty() => onset(curves),
        figures => format!("{} Resilience is {figures}.", onset(curves)),
    }
}

fn overview(page: &mut Page, curves: &[Curve], levels: &[(&str, f64)]) {
    let across = Axis::log("Bit error rate", Unit::Plain, curves.iter().flat_map(Curve::points).map(|point| point.ber));
    let plot = |title, of: fn(&RatePoint) -> Option<Rate>, levels| {
        let point =
            |point: &RatePoint| Some(Point { x: point.ber, y: of(point)?.estimate?, spread: of(point)?.interval() });
        let series = |curve: &Curve| Series::new(&curve.design.target, curve.points().filter_map(point));
        let series: Vec<Series> = curves.iter().map(series).collect();
        let has_points = series.iter().any(|series| !series.points.is_empty());
        has_points.then(|| plot::lines(&across, &Axis::linear(title, Unit::Percent, [1.0]), &series, levels))
    };
    const POINTS: &str = "Each point is the mean of the passes, and its upright line is the 95% interval of that mean.";
    if let Some(svg) = plot("Accuracy", |point| point.finite_accuracy, levels) {
        let section = page.section("Accuracy against bit error rate");
        section
            .text(format!("{POINTS} An answer with an output that is not finite counts as wrong."))
            .figure("accuracy", [svg]);
    }
    page.section("Unsafe against bit error rate")
        .text(POINTS)
        .figure("unsafe", plot("Unsafe trials", |point| Some(point.unsafe_rate), &[]));

    let row = |curve: &Curve| {
        let [lost, not_safe] = [curve.point_lost, curve.one_percent_unsafe].map(|found| or_dash(found, threshold));
        let redraw = format!("at every {}", curve.design.redraw.replace('+', " and "));
        vec![curve.design.target.clone(), lost, not_safe, or_dash(curve.finite_resilience, resilience), redraw]
    };
    let header = ["Target", "First BER to cost a point", "First BER with 1% Unsafe", "Resilience", "New flips"];
    let section = page.section("Each curve").also_in_terminal().table(&header, 1, curves.iter().map(row));
    if curves.iter().any(|curve| curve.finite_resilience.is_some()) {
        section.text("Resilience is the mean accuracy over these bit error rates (BER), as a share of golden accuracy. An output that is not finite is wrong.");
    }
}

fn table(section: &mut Section, curve: &Curve, has_top_class: bool) {
    let design = &curve.design;
    let covered = match design.stored_bits_covered {
        0.0 => String::new(),
        share => format!(" ({} of the model's stored bits)", percent(share)),
    };
    section.text(format!(
        "Flips hit {} bits{covered}, and are redrawn per {}.",
        count(design.exposed_bits),
        design.redraw
    ));

    let has_lost_walks = curve.points().any(|at| at.counts.lost_walks.is_some_and(|walks| walks != Default::default()));
    let cells = |point @ RatePoint { counts, .. }: &RatePoint| {
        let (tally, protected, objects) = (counts.tally, counts.protected, counts.objects);
        let lost_walks = counts.lost_walks.filter(|_| has_lost_walks);
        let of_trials = |trials: u64| percent(share(trials, counts.trials));
        let per_pass = |sum: u64| number(share(sum, counts.passes));
        let uncorrectable = protected
            .zip(design.code_words)
            .map(|(it, words)| percent(share(it.words.uncorrectable_words, counts.passes) / words as f64));
        [
            ("BER", Some(ber(point.ber))),
            ("Unsafe", Some(with_range(point.unsafe_rate))),
            ("Accuracy", point.finite_accuracy.map(with_range)),
            ("Passes", Some(count(counts.passes))),
            ("Flips a pass", Some(per_pass(counts.flips))),
            ("Masked", Some(of_trials(tally.masked))),
            ("Safe", Some(of_trials(tally.safe))),
            ("SDC-1", Some(if has_top_class { of_trials(tally.top1_changed) } else { "n/a".into() })),
            ("Not finite", Some(of_trials(tally.non_finite))),
            ("Missed objects", objects.map(|it| of_trials(it.missed_objects))),
            ("Ghost objects", objects.map(|it| of_trials(it.ghost_objects))),
            ("Detected", protected.map(|it| of_trials(it.detected))),
            ("Undetected Unsafe", protected.map(|it| of_trials(it.unsafe_undetected))),
            ("Uncorrectable words", uncorrectable),
            ("Out of range/pass", lost_walks.map(|it| per_pass(it.out_of_range))),
            ("Endless/pass", lost_walks.map(|it| per_pass(it.endless))),
        ]
    };
    let rows = Vec::from_iter(curve.points().map(cells));
    let Some(first) = rows.first() else { return };
    let columns = Vec::from_iter((0..first.len()).filter(|&column| rows.iter().any(|row| row[column].1.is_some())));
    let header = Vec::from_iter(columns.iter().map(|&column| first[column].0));
    let shown =
        rows.iter().map(|row| columns.iter().map(|&column| or_dash(row[column].1.clone(), |text| text)).collect());
    section.table(&header, 0, shown).minor_columns(&["Passes"]);
}

fn definitions(basis: &Basis) -> Definitions {
    let mut terms = vec![
        ("BER", "The bit error rate: the chance that each bit of the target is flipped, or stuck under --fault, independently of the others. A stuck bit counts among the flips even if it matches the stored bit.".into()),
        ("Pass", "One run over all inputs at one rate. Its flips are drawn once for the repeat, or afresh at every read.".into()),
        ("Resilience", "The mean accuracy over the rates above zero, as a percentage of golden accuracy. It can be compared only between sweeps over the same rates.".into()),
        ("Interval", "That of Clopper and Pearson, with the pass as its unit, or the trial where flips are drawn at every read. It allows for a rare pass that ruins every answer. A first BER has the range from the lowest rate that is not ruled out to the lowest that is certain.".into()),
    ];
    terms.extend(basis.outcome_definitions());
    terms
}

/// Adds the comparison of sweeps to `page`, and returns its headline answer.
pub fn compare(page: &mut Page, named: &[(&str, &Folder)]) -> Result<String> {
    let (mut all, mut scopes) = (Vec::new(), Vec::new());
    for (name, folder) in named {
        let summary = read(page, folder)?;
        scopes.push(coverage(&summary)?);
        for mut curve in summary.curves {
            curve.design.target = format!("{name} ({})", curve.design.target);
            all.push(curve);
        }
    }
    if all.iter().any(|curve| !curve.points().map(|at| at.ber).eq(all[0].points().map(|at| at.ber))) {
        page.notices
            .push("The sweeps ran over different rates, so their resilience figures cannot be compared.".into());
    }
    overview(page, &all, &[]);
    if scopes.iter().any(|scope| *scope != scopes[0]) {
        page.notices.push("These sweeps cover different things, so they are not ranked.".into());
        return Ok(named
            .iter()
            .zip(scopes)
            .map(|((name, _), scope)| format!("{name}: {scope}."))
            .collect::<Vec<_>>()
            .join(" "));
    }
    Ok(format!("{}, {}", scopes[0], answer(&all)))
}
