//! The report on observed tensors: the error layer by layer.

use super::basis::Basis;
use super::folder::Folder;
use super::format::{count, counted, list, number, or_dash, percent, share, stored_value};
use super::labels::Labels;
use super::layers::{LayerColumn, titles};
use super::page::{Definitions, Page, Section};
use super::plot::{self, Bar, Unit};
use crate::error::Result;
use crate::results::observe::{BrokenInput, ObserveSummary, Replay, TensorFigures};
use crate::results::{FaultAddress, WordValue};
use crate::settings::ObserveSettings;

const ERROR_TITLE: &str = "RMSE over the golden RMS";
const INPUTS_SHOWN: usize = 20;

impl TensorFigures {
    /// The RMSE over the golden values' RMS, which can be compared between layers.
    fn relative_error(&self) -> Option<f64> {
        Some(self.faulty.rmse? / self.golden.rms.filter(|&rms| rms > 0.0)?)
    }

    /// The share of the tensor's faulty values that differ from golden.
    fn differing(&self) -> f64 {
        1.0 - self.faulty.equal_rate.unwrap_or(1.0)
    }

    /// The bar of the tensor's relative error. It is infinite if any faulty value is not finite.
    fn error_bar(&self, name: &str) -> Bar {
        match (self.faulty.non_finite, self.faulty.rms) {
            (0, _) => Bar::new(name, self.relative_error().unwrap_or(0.0), or_dash(self.relative_error(), number)),
            (_, None) => Bar::new(name, f64::INFINITY, "all NaN or infinite".into()),
            _ => Bar::new(
                name,
                f64::INFINITY,
                format!("some NaN or infinite; {}", or_dash(self.relative_error(), number)),
            ),
        }
    }
}

impl ObserveSummary {
    /// Every computed tensor, and the stored tensors that a fault changed.
    fn layers(&self) -> Vec<&TensorFigures> {
        self.tensors.iter().filter(|tensor| !tensor.stored || tensor.differing() > 0.0).collect()
    }

    fn largest_error(&self) -> Option<(&str, f64)> {
        let errors = self.tensors.iter().filter_map(|tensor| Some((&*tensor.tensor, tensor.relative_error()?)));
        errors.filter(|&(_, error)| error > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))
    }

    fn answer(&self) -> String {
        let (trials, r#unsafe) = (self.total.trials, self.total.tally.r#unsafe);
        let mut answer = match &self.replay {
            Some(replay) => format!(
                "The fault {}is Unsafe on {} of {}.",
                replay.change.as_ref().map_or(String::new(), |change| format!(
                    "turns {} into {}, and ",
                    stored_value(&change.golden_value),
                    stored_value(&change.faulty_value)
                )),
                count(r#unsafe),
                counted(trials, "input")
            ),
            None => {
                format!("{} of the {} observed are Unsafe.", percent(share(r#unsafe, trials)), counted(trials, "trial"))
            }
        };
        let layers = self.layers();
        let Some(last) = layers.last().filter(|_| layers.iter().any(|layer| layer.differing() > 0.0)) else {
            return answer + " Every observed tensor equals golden.";
        };
        answer += &match self.largest_error() {
            Some((tensor, error)) => {
                format!(" The error is largest in {tensor}, at {} times the golden values' size; in", number(error))
            }
            None => " In".into(),
        };
        answer += &format!(
            " the last tensor, {}, {} of the values differ from golden",
            last.tensor,
            percent(last.differing())
        );
        if last.faulty.non_finite > 0 {
            answer += &format!(" and {} are not finite", count(last.faulty.non_finite));
        }
        answer + "."
    }
}

/// The faulty copies of the model in words, as in "3 repeats at a bit error rate of 1e-5 (40 flips)".
fn copies(summary: &ObserveSummary, settings: &ObserveSettings) -> String {
    let Some(ber) = settings.ber else { return counted(summary.copies, "fault") };
    let flips = summary.total.flips.map(|flips| format!(" ({})", counted(flips, "flip"))).unwrap_or_default();
    format!("{} at a bit error rate of {ber:e}{flips}", counted(summary.copies, "repeat"))
}

/// Describes a dry run: what would be observed.
pub fn plan(page: &mut Page, summary: &ObserveSummary) -> Result<()> {
    let copies = copies(summary, &summary.preamble.campaign.settings.typed()?);
    page.answer = format!("This would observe {copies} on {}.", counted(summary.golden.inputs as u64, "input"));
    let rows = summary.tensors.iter().map(|tensor| vec![tensor.tensor.clone(), tensor.shape_text()]);
    let section = page.section("The watched tensors").also_in_terminal();
    LayerColumn::on_page(&summary.tensors).add_table(section, &["Tensor", "Shape"], 2, rows);
    Ok(())
}

pub fn describe(page: &mut Page, summary: &ObserveSummary) -> Result<()> {
    let basis = Basis::new(&summary.preamble, &summary.golden)?;
    let settings: ObserveSettings = summary.preamble.campaign.settings.typed()?;
    page.title = format!("Error per layer in {}", basis.model());
    page.answer = summary.answer();
    let (tensors, tally) = (counted(summary.tensors.len() as u64, "tensor"), summary.total.tally);
    let [masked, safe, not_safe] = [tally.masked, tally.safe, tally.r#unsafe].map(count);
    page.scope = format!(
        "Observed: {tensors} under {}, on {}. The trials are {masked} Masked, {safe} Safe and {not_safe} Unsafe. {}",
        copies(summary, &settings),
        basis.inputs(),
        basis.golden_sentence()
    );
    if let Some(replay) = &summary.replay {
        the_fault(page.section("The fault").also_in_terminal(), replay);
    }

    // Tensors that equal golden throughout, as all tensors before a fault do, are counted but not shown, unless
    // `--watch` names them.
    let (layers, equal): (Vec<_>, Vec<_>) = summary.tensors.iter().partition(|tensor| tensor.differing() > 0.0);
    let shows_all = layers.is_empty() || !settings.watch.is_empty();
    let left_out = (!shows_all && !equal.is_empty()).then(|| {
        format!(
            "{} equal golden throughout, and are left out; observers.csv has them.",
            counted(equal.len() as u64, "other tensor")
        )
    });
    if !layers.is_empty() {
        let titles = titles(layers.iter().copied());
        let errors: Vec<Bar> = layers.iter().zip(&titles).map(|(layer, title)| layer.error_bar(title)).collect();
        // Once the error has spread, about the same share of values differs in every layer. So the plot of that share
        // ends where it reaches its maximum.
        let most = layers.iter().map(|layer| layer.differing()).fold(0.0, f64::max);
        let spreading = layers.iter().position(|layer| layer.differing() >= 0.99 * most).unwrap_or(0);
        let spread = layers[..=spreading]
            .iter()
            .zip(&titles)
            .map(|(layer, title)| Bar::new(title, layer.differing(), percent(layer.differing())));
        let section = page.section("Error per layer");
        section.text("How large the error is, on a log axis, in the order of an inference. A dark bar has values that are NaN or infinite.");
        section.plot("error", plot::log_bars(ERROR_TITLE, &errors));
        section.text("How far it has spread, up to the tensor in which the most values differ.");
        section
            .plot("spread", plot::bars("Values that differ from golden", Unit::Percent, &spread.collect::<Vec<_>>()));
    }
    let shown = if shows_all { Vec::from_iter(&summary.tensors) } else { layers };
    let labels = Labels::new(shown.iter().map(|tensor| tensor.tensor.as_str()));
    let row = |(tensor @ TensorFigures { golden, faulty, .. }, name): (&TensorFigures, String)| {
        let start = [name, tensor.shape_text()];
        let figures = [golden.max_abs, golden.rms, faulty.max_abs, faulty.rms, faulty.rmse, faulty.mae]
            .map(|value| or_dash(value, number));
        start
            .into_iter()
            .chain(figures)
            .chain([or_dash(faulty.equal_rate, percent), count(faulty.non_finite)])
            .collect::<Vec<_>>()
    };
    let header = [
        "Tensor",
        "Shape",
        "Golden largest",
        "Golden RMS",
        "Faulty largest",
        "Faulty RMS",
        "RMSE",
        "MAE",
        "Equal",
        "Not finite",
    ];
    let section = page.section("Each tensor").also_in_terminal().notes(left_out);
    let rows = shown.iter().copied().zip(labels.short).map(row);
    LayerColumn::on_page(shown.iter().copied()).add_table(section, &header, 1, rows).notes(labels.note);
    summary.verify.iter().for_each(|found| super::verification::fill(page, found, &Default::default()));
    page.definitions.extend(definitions(&basis));
    Ok(())
}

fn the_fault(section: &mut Section, replay: &Replay) {
    let Replay { address: FaultAddress { tensor, index, bit, .. }, change, broken_inputs, .. } = replay;
    let node = replay.node.as_ref().map(|node| format!(" ({node})")).unwrap_or_default();
    let input = replay.input.map(|input| format!(", as it is for input {input}")).unwrap_or_default();
    let more = match replay.address.together.len() {
        0 => String::new(),
        others => format!(", together with {others} more"),
    };
    let bit = bit.map(|bit| format!("bit {bit} of ")).unwrap_or_default();
    let fault = format!("{} in {bit}element {index} of {tensor}{node}{input}{more}", replay.address.kind());
    let word = |bits: &str, value| format!("{bits} = {}", or_dash(value, |WordValue(value)| format!("{value:?}")));
    let words = change.iter().flat_map(|change| {
        [
            ("Golden word", word(&change.golden_bits, change.golden_value)),
            ("Faulty word", word(&change.faulty_bits, change.faulty_value)),
        ]
    });
    section.terms([("Fault", fault), ("Format", replay.format.clone())].into_iter().chain(words));
    let row = |broken: &BrokenInput| {
        let why = match (broken.non_finite, broken.top1_changed, broken.golden_class.zip(broken.faulty_class)) {
            (true, ..) => "an output is not finite".into(),
            (_, true, Some((golden, faulty))) => format!("class {golden} becomes {faulty}"),
            (_, true, None) => "the top class changes".into(),
            (_, false, Some(_)) => "the confidence moves too far".into(),
            _ => "the result moves too far".into(),
        };
        vec![broken.file.clone().unwrap_or_else(|| broken.input.to_string()), why]
    };
    if broken_inputs.len() > INPUTS_SHOWN {
        section.text(format!("The first {INPUTS_SHOWN} inputs that it breaks follow; summary.json has them all."));
    }
    if !broken_inputs.is_empty() {
        section.table(&["Unsafe on input", "Why"], 2, broken_inputs.iter().take(INPUTS_SHOWN).map(row));
    }
}

fn definitions(basis: &Basis) -> Definitions {
    let terms = [
        ("Largest, RMS", "The largest magnitude and the root mean square of a tensor's finite values."),
        (
            "RMSE, MAE",
            "The root mean square and the mean magnitude of faulty minus golden, over every finite element, input and faulty copy.",
        ),
        ("Equal", "The share of faulty values that equal their golden ones."),
        ("Not finite", "The number of faulty values that are NaN or infinite. The figures of size leave them out."),
    ];
    let outcomes = basis.outcome_definitions().into_iter().filter(|(term, _)| ["Golden", "Unsafe"].contains(term));
    outcomes.chain(terms.map(|(term, meaning)| (term, meaning.into()))).collect()
}

/// Adds the comparison of observations to `page`, and returns its headline answer.
pub fn compare(page: &mut Page, named: &[(&str, &Folder)]) -> Result<String> {
    let all = named
        .iter()
        .map(|&(name, folder)| Ok((name, folder.summary()?)))
        .collect::<Result<Vec<(_, ObserveSummary)>>>()?;
    for (_, folder) in named {
        page.definitions.extend(definitions(&Basis::of(folder)?));
    }
    let mut bars = Vec::new();
    for (name, summary) in &all {
        let computed = summary.tensors.iter().filter(|tensor| !tensor.stored).enumerate();
        bars.extend(computed.map(|(depth, tensor)| (depth, tensor.error_bar(&format!("{} ({name})", tensor.tensor)))));
    }
    // Sort by depth, so that the bars of one layer are next to each other.
    bars.sort_by_key(|(depth, _)| *depth);
    let bars: Vec<Bar> = bars.into_iter().map(|(_, bar)| bar).collect();
    page.section("Error per layer").plot("error", plot::log_bars(ERROR_TITLE, &bars));
    let largest = all.iter().map(|(name, summary)| match summary.largest_error() {
        Some((tensor, error)) => format!("{} in {name} (in {tensor})", number(error)),
        None => format!("zero or not finite in {name}"),
    });
    Ok(format!("The largest error, as a multiple of the golden values' size, is {}.", list(largest)))
}
