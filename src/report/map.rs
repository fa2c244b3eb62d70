//! The report on a map. Its check comes first, and no prediction is worded as a measurement.

use std::collections::BTreeMap;

use super::folder::Folder;
use super::format::{count, counted, file_name, list, percent, with_range};
use super::layers::{LayerColumn, TensorName, titles};
use super::page::Page;
use super::plot::{self, Axis, Bar, HeatRow, Point, Series, Unit};
use super::wording::{self, restrictions};
use crate::error::Result;
use crate::fault::target::Targets;
use crate::results::map::{Check, MOST_ERROR, MapRow, MapSummary};
use crate::settings::MapSettings;

/// The most tensors and channels that a terminal lists.
const LISTED: usize = 10;
/// The share of the predicted Unsafe trials for which the report says how many bits hold it.
const MOST: f64 = 0.9;

impl<'a> From<&'a MapRow> for TensorName<'a> {
    fn from(row: &'a MapRow) -> Self {
        Self { tensor: &row.tensor, layer: Some(&row.layer) }
    }
}

pub fn describe(page: &mut Page, summary: &MapSummary) -> Result<()> {
    let settings: MapSettings = summary.preamble.campaign.settings.typed()?;
    page.title = format!("The predicted effect of each bit of {}", file_name(&settings.subject.model));
    page.notices.splice(..0, doubt(summary));
    page.answer = answer(summary, &settings);
    page.scope = scope(summary, &settings);
    page.definitions.extend(definitions());
    by_tensor(page, summary);
    by_channel(page, summary);
    curves(page, summary);
    Ok(())
}

/// Why the map must not be believed as it stands, if there is a reason.
fn doubt(summary: &MapSummary) -> Option<String> {
    let Some(check) = &summary.check else {
        return Some("No real injection has checked these predictions (--check 0).".into());
    };
    let rate = check.excludes(summary.predicted_unsafe).then(|| {
        let (predicted, measured) = (percent(summary.predicted_unsafe), with_range(check.r#unsafe));
        format!("the map predicts that {predicted} of the trials are Unsafe, and real injections find {measured}")
    });
    let error = check.has_large_error().then(|| match check.error {
        Some(error) => {
            format!("its error, fault by fault, is {}, which is above {}", percent(error), percent(MOST_ERROR))
        }
        None => "none of the faults that were run was Unsafe, though some were predicted to be".into(),
    });
    let reasons = list(rate.into_iter().chain(error));
    let advice = "Do not rely on this map; `bitstorm run` measures the faults.";
    check.contradicts.then(|| format!("The check contradicts the map: {reasons}. {advice}"))
}

fn answer(summary: &MapSummary, settings: &MapSettings) -> String {
    let predicted = format!(
        "Predicted, not measured: {} of the trials are Unsafe, and {} of {} are Unsafe on some input.",
        percent(summary.predicted_unsafe),
        count(summary.predicted_unsafe_faults),
        counted(summary.population, if settings.fault_list.is_some() { "listed fault" } else { "flip" }),
    );
    let checked = |Check { faults, r#unsafe, error, overlooked, .. }: &Check| {
        let measured =
            format!("The check ran {} exactly, and measured {}", counted(*faults, "fault"), with_range(*r#unsafe));
        match error {
            Some(error) => format!(
                " {measured}. Fault by fault the predictions are off by {}, and the check puts {} of the true Unsafe \
                 trials in faults that the map takes as harmless.",
                percent(*error),
                percent(*overlooked)
            ),
            None => format!(" {measured}."),
        }
    };
    predicted + &summary.check.as_ref().map(checked).unwrap_or_default()
}

fn scope(summary: &MapSummary, settings: &MapSettings) -> String {
    let faults = match (&settings.fault_list, Targets::union(&settings.targets.target)) {
        (Some(path), _) => format!("the faults of {}", file_name(path)),
        (None, Some(targets)) => format!("every flip of --target {targets}"),
        (None, None) => "every flip".into(),
    };
    let covers = format!(
        "The map covers {faults}{}, in {} of the stored bits. It holds for the {} that were chosen, and for no others.",
        restrictions(&settings.targets, &settings.subject, None),
        percent(summary.stored_bits_covered),
        counted(summary.golden.inputs as u64, "input"),
    );
    let not_reached = wording::not_reached(summary.by_tensor.iter().filter_map(|row| row.not_reached).sum());
    let sentences = [covers, wording::task(&summary.golden, &settings.subject)].into_iter().chain(not_reached);
    let sentences = sentences.chain(wording::golden_facts(&summary.golden));
    Vec::from_iter(sentences.chain([wording::time_taken(&summary.preamble)])).join(" ")
}

/// A row's predicted Unsafe trials, their rate, and their share of all that are predicted.
fn figures(summary: &MapSummary, row: &MapRow) -> [String; 3] {
    let all: u64 = summary.by_tensor.iter().map(|row| row.predicted_unsafe_trials).sum();
    let own = row.predicted_unsafe_trials;
    [count(own), percent(row.rate()), percent(own as f64 / all.max(1) as f64)]
}

const FIGURES: [&str; 3] = ["Predicted Unsafe trials", "Predicted rate", "Share of all"];

fn by_tensor(page: &mut Page, summary: &MapSummary) {
    let mut rates: BTreeMap<&str, BTreeMap<u8, Option<f64>>> = BTreeMap::new();
    for row in &summary.by_bit {
        rates.entry(&row.tensor).or_default().extend(row.bit.map(|bit| (bit, Some(row.rate()))));
    }
    let names = titles(&summary.by_tensor);
    let heat = summary.by_tensor.iter().zip(&names).map(|(row, name)| HeatRow {
        name,
        width: None,
        rates: rates.remove(row.tensor.as_str()).unwrap_or_default(),
    });
    page.section("Predicted Unsafe rate by layer and bit")
        .plot("bits", plot::predicted_heat_map(&Vec::from_iter(heat)));

    let mut worst = Vec::from_iter(&summary.by_tensor);
    worst.sort_by_key(|row| std::cmp::Reverse(row.predicted_unsafe_trials));
    worst.truncate(LISTED);
    let rows = worst.iter().map(|row| [&[row.tensor.clone()][..], &figures(summary, row)].concat());
    let section = page.section("The tensors that are predicted to be worst").also_in_terminal();
    LayerColumn::on_page(worst.iter().copied()).add_table(section, &[&["Tensor"][..], &FIGURES].concat(), 1, rows);
}

fn by_channel(page: &mut Page, summary: &MapSummary) {
    if summary.worst_channels.is_empty() {
        return;
    }
    let tensors = summary.by_tensor.iter().map(|row| row.tensor.as_str());
    let names = BTreeMap::from_iter(tensors.zip(titles(&summary.by_tensor)));
    let name = |row: &MapRow| names.get(row.tensor.as_str()).unwrap_or(&row.tensor).clone();
    let channel = |row: &MapRow| row.channel.unwrap_or_default().to_string();
    let bar = |row: &MapRow| {
        let trials = row.predicted_unsafe_trials;
        Bar::new(&format!("{}, channel {}", name(row), channel(row)), trials as f64, count(trials))
    };
    let bars = Vec::from_iter(summary.worst_channels.iter().map(bar));
    let rows = summary.worst_channels.iter().take(LISTED);
    let rows = rows.map(|row| [&[name(row), channel(row)][..], &figures(summary, row)].concat());
    page.section("The channels that are predicted to be worst")
        .plot("channels", plot::bars(FIGURES[0], Unit::Plain, &bars))
        .also_in_terminal()
        .table(&[&["Tensor", "Channel"][..], &FIGURES].concat(), 1, rows);
}

fn curves(page: &mut Page, summary: &MapSummary) {
    let points = || summary.curves.iter().flat_map(|curve| &curve.points);
    if points().next().is_none() {
        return;
    }
    let across =
        Axis::log("Share of the bits that are protected", Unit::Percent, points().map(|it| it[0]).chain([1.0]));
    let up = Axis::linear("Share of the predicted Unsafe trials that are removed", Unit::Percent, [1.0]);
    let series =
        summary.curves.iter().map(|it| Series::new(&it.units, it.points.iter().map(|&[x, y]| Point::new(x, y))));
    let needed = summary.curves.iter().filter_map(|curve| {
        let [bits, _] = curve.points.iter().find(|[_, removed]| *removed >= MOST)?;
        Some(format!("{} as {}", percent(*bits), curve.units))
    });
    page.section("What protection is predicted to gain")
        .figure("curve", [plot::lines(&across, &up, &Vec::from_iter(series), &[])])
        .also_in_terminal()
        .text(format!(
            "With the worst protected first, this share of the bits holds at least {:.0}% of the predicted Unsafe \
             trials: {}.",
            100.0 * MOST,
            list(needed)
        ));
}

fn definitions() -> [(&'static str, String); 3] {
    [
        ("Trial", "One fault on one input. It is Unsafe if the outputs then break the task's rule."),
        (
            "Prediction",
            "A fault's exact change to one channel, times the gradient of what the rule looks at. The rest of the \
             network is not run, so a prediction can be wrong, and it has no interval.",
        ),
        (
            "Check",
            "Real injections of random faults, half of them from those that are predicted Unsafe, weighted back to all \
             faults. Its error is the sum of the differences between predicted and true Unsafe trials, over the true \
             ones.",
        ),
    ]
    .map(|(term, meaning)| (term, meaning.into()))
}

/// Sets the predicted and the measured rates of several maps side by side.
pub fn compare(page: &mut Page, named: &[(&str, &Folder)]) -> Result<String> {
    let (mut rows, mut rates) = (Vec::new(), Vec::new());
    for &(name, folder) in named {
        let summary: MapSummary = folder.summary()?;
        page.notices.extend(doubt(&summary).map(|doubt| format!("{name}: {doubt}")));
        let (predicted, check) = (percent(summary.predicted_unsafe), summary.check.as_ref());
        let cells = [check.map(|it| with_range(it.r#unsafe)), check.and_then(|it| it.error).map(percent)];
        rows.push([[name.into(), predicted.clone()], cells.map(|cell| cell.unwrap_or("-".into()))].concat());
        rates.push(format!("{predicted} in {name}"));
    }
    page.definitions.extend(definitions());
    page.section("Maps").table(&["Map", "Predicted Unsafe rate", "Measured by its check", "Error"], 1, rows);
    Ok(format!("The predicted Unsafe rate is {}.", list(rates)))
}
