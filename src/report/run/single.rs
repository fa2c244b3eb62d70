//! The report on a campaign of single faults.

use super::protect::Ranking;
use super::{array, inputs, language, schemes, tensors};
use crate::error::Result;
use crate::report::basis::Basis;
use crate::report::format::{count, counted, percent, stored_value, with_range};
use crate::report::layers::{LayerColumn, TensorName};
use crate::report::page::{Definitions, Page, Section};
use crate::report::verdicts::verdicts;
use crate::report::wording::{self, RunWording};
use crate::report::{plot, settings, verification};
use crate::results::run::{RunSummary, WorstFault};
use crate::settings::{Key, keys_of};

const FAULTS_SHOWN: usize = 10;
/// The flags that say how many faults are drawn, and how the result is checked.
const SIZE_FLAGS: [&str; 9] =
    ["max-regression", "per-fault", "margin", "per", "count", "precision", "time", "verify", "baseline"];

pub fn describe(page: &mut Page, summary: &RunSummary) -> Result<()> {
    let basis = Basis::new(&summary.preamble, &summary.golden)?;
    let (words, ranking) = (RunWording::new(summary)?, Ranking::new(summary, basis.is_forest));
    page.title = format!("Single faults in {}", basis.model());
    page.verdicts = verdicts(&words);
    page.answer = match words.rate() {
        _ if summary.total.trials == 0 => "No fault has been counted.".into(),
        (rate, certainty) => format!(
            "Under single {}, {rate} of trials are Unsafe ({certainty}).{}",
            words.coverage(),
            // An exhaustive campaign that was stopped has met only its first tensors.
            if words.unfinished().is_some() && summary.prefix.is_none() { String::new() } else { ranking.culprits() }
        ),
    };
    page.answer.extend(words.unfinished().into_iter().chain(words.guess()).map(|sentence| format!(" {sentence}")));
    page.advice = words.narrowing().map(|flag| {
        let keys = keys_of("run");
        let is_default = |name: &str, value: &str| Key::find(&keys, name).is_ok_and(|key| key.is_default(value));
        let others =
            settings::flags(&summary.preamble, |name, value| !SIZE_FLAGS.contains(&name) && !is_default(name, value));
        let command = settings::lines(format!("bitstorm run {flag} --out FOLDER"), others);
        (format!("The interval is too wide to act on; {flag} would narrow it."), command)
    });
    page.scope = scope(&basis, &words);
    summary.array.iter().for_each(|array| array::fill(page, array));
    if summary.total.trials > 0 {
        language::parts(page, summary);
        tensors::fill(page, summary, words.settings.faults.confidence, &basis);
    }
    schemes::fill(page, &words);
    if summary.total.r#unsafe > 0 {
        ranking.fill(page.section("What to protect first"));
        inputs::fill(page.section("Unsafe per input"), summary);
        worst_faults(page.section("The worst faults"), summary);
        language::texts(page, summary);
    }
    summary.verify.iter().for_each(|found| verification::fill(page, found, &summary.layers()));
    page.definitions.extend(definitions(&basis, &words));
    Ok(())
}

fn scope(basis: &Basis, words: &RunWording<'_>) -> String {
    let (summary, total) = (words.summary, &words.summary.total);
    let mut scope = words.inputs_advice().map(|advice| advice + " ").unwrap_or_default();
    scope += &format!("{} ran on {}", counted(total.faults, &format!("{} fault", summary.fault_model)), basis.inputs());
    if summary.confidence.is_some() {
        let (population, covered) = (count(total.population), percent(summary.stored_bits_covered));
        scope += &format!(", out of a population of {population}");
        if summary.array.is_none() || summary.stored_bits_covered > 0.0 {
            scope += &format!(" that covers {covered} of the model's stored bits");
        }
    }
    scope += ". ";
    scope.extend(wording::not_reached(total.not_reached.unwrap_or(0)).map(|sentence| sentence + " "));
    scope.extend(words.objects().map(|sentence| sentence + " "));
    scope.extend(words.method().into_iter().map(|sentence| sentence + " "));
    if total.trials > 0 {
        let faults = with_range(total.rates.unsafe_faults);
        scope += &match words.inputs_per_fault() {
            Some(size) => format!("{faults} of faults are Unsafe on at least one of the {size} inputs that they met. "),
            None if summary.array.is_some() => format!("{faults} of faults are Unsafe on at least one input. "),
            None => format!("A permanent fault meets every input: {faults} of faults are Unsafe on at least one. "),
        };
    }
    scope + &basis.golden_sentence() + &wording::time_taken(&summary.preamble)
}

fn worst_faults(section: &mut Section, summary: &RunSummary) {
    let row = |fault: &WorstFault| {
        let changed = if summary.golden.task.has_top_class() { count(fault.tally.top1_changed) } else { "n/a".into() };
        vec![
            fault.address.for_replay() + &fault.node.as_ref().map(|node| format!(" ({node})")).unwrap_or_default(),
            format!("{} of {}", count(fault.tally.r#unsafe), count(fault.trials)),
            changed,
            stored_value(&fault.golden_value),
            stored_value(&fault.faulty_value),
        ]
    };
    // Only this table says which of a forest's nodes matter, so a terminal shows it too.
    if summary.worst_faults.iter().any(|fault| fault.node.is_some()) {
        section.also_in_terminal();
    }
    section.text("The faults that are Unsafe on the most inputs, each as its tensor, index, bit and kind.");
    let header = ["Fault", "Unsafe inputs", "SDC-1", "Golden value", "Faulty value"];
    let shown = || summary.worst_faults.iter().take(FAULTS_SHOWN);
    let names = shown().map(|fault| TensorName { tensor: &fault.address.tensor, layer: fault.layer.as_deref() });
    LayerColumn::on_page(names).add_table(section, &header, 1, shown().map(row)).only_on_page();
    if let Some(mask) = &summary.worst_mask {
        let (input, changed) = (mask.input, percent(mask.changed_pixels));
        section.text(format!("The first does most to input {input}, where {changed} of the pixels change class."));
        section.figure("worst-mask", [plot::masks(&mask.golden, &mask.faulty)]);
    }
    if let Some(worst) = summary.worst_faults.first() {
        section.text("This replays the first, and shows its error tensor by tensor. Any other can follow --replay.");
        if summary.preamble.campaign.settings.values().any(|(name, _)| name == "own-rule") {
            section.text("It judges by the task's rule. For your own, call bitstorm.observe with replay and rule.");
        }
        section.command(settings::replay(&summary.preamble, &worst.address.for_replay()));
    }
}

pub fn definitions(basis: &Basis, words: &RunWording<'_>) -> Definitions {
    let fault = match words.summary.array {
        Some(_) => {
            "In the array, one bit of one register of one cell. A stuck bit is permanent, and strikes every layer. A flip is transient, and strikes while the cell works on one term of one layer."
        }
        None => {
            "One bit of one element, stuck at 0, stuck at 1 or flipped. Half of all stuck-at faults match the stored bit and are Masked, so stuck-at rates are half of flip rates."
        }
    };
    let (mut fault, mut population) = (fault.to_owned(), "elements times bits, times two for stuck-at faults");
    if words.summary.replaces_words() {
        let replaced = "A whole-word fault replaces the word of one element: by the nearest word to a value (zero, set), by given bits (word), or by random bits.";
        let has_bits = !words.summary.by_position.is_empty();
        fault = if has_bits { format!("{fault} {replaced}") } else { replaced.into() };
        population = if has_bits { population } else { "one for each element" };
    }
    let mut terms = vec![
        ("Fault", fault),
        ("Trial", "One fault on one input.".into()),
        ("Population", format!("All faults that could be drawn: {population}.")),
    ];
    terms.extend(basis.outcome_definitions());
    terms.extend(words.summary.screen.map(|_| {
        ("Screened", "A trial whose first change was far too small to be Unsafe, and which was not run further. It is Masked or Safe, so neither rate is known. An audit runs some in full, and bounds what the screen has missed.".into())
    }));
    let interval = match words.summary.rounds {
        Some(_) => "A confidence sequence by betting, which holds whenever the rounds stop.",
        None if words.summary.prefix.is_some() => {
            "That of Clopper and Pearson, with the risk of error shared among all points at which the campaign could stop."
        }
        None => "That of Clopper and Pearson, carried over to strata. It holds however rare the outcome is.",
    };
    terms.extend([
        ("SFAD", "Safe faults, application dependent: the share that is not Unsafe. Per trial it is of the trials; per fault it is of the faults that are Unsafe on no input, and falls as inputs are added.".into()),
        ("Unsafe bits", "The Unsafe rate times the population. Unlike the rate, it can rank formats of different widths.".into()),
        ("Interval", format!("{interval} Its unit is the fault, and in the tables it holds for the chosen inputs only. A fault list or a shard has none.")),
    ]);
    terms.extend(words.summary.claim_for_other_inputs().map(|_| {
        ("Others like them", "Further inputs from the same source as the chosen ones. The interval of the answer allows for the differences between inputs, and for one that is worse than any that was tried.".into())
    }));
    terms
}
