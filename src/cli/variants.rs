//! What `run`, `sweep` and `merge` show of a list of schemes or formats.

use std::path::Path;

use super::exit::Exit;
use super::table::{count, percent, table, wrapped};
use super::{console, job, outcomes, protection, report};
use crate::error::Result;
use crate::report::failure_rates::{fit_with_range, two_upsets};
use crate::report::format::{number, with_range};
use crate::report::protection::{coverage, fault_free};
use crate::report::verdicts::undecided_advice;
use crate::report::wording::RunWording;
use crate::results::run::RunSummary;
use crate::results::sweep::SweepSummary;
use crate::results::variants::{VariantFigures, VariantsSummary};
use crate::results::{Preamble, Verification};
use crate::settings::OutputSettings;
use crate::variants::{self, Named};

/// The settings of the whole comparison, from those of its first variant.
pub fn output_of(first: &OutputSettings) -> OutputSettings {
    OutputSettings { out: first.out.as_deref().and_then(Path::parent).map(Path::to_owned), ..first.clone() }
}

/// Shows the comparison of campaigns. Its gates pass if any one variant passes them all.
pub fn conclude_runs(mut named: Named<RunSummary>, output: &OutputSettings) -> Result<Exit> {
    if named[0].1.preamble.dry_run {
        let text = each_text(&named, outcomes::text)?;
        return show(
            &variants::compare_runs(&mut named, None)?,
            &[],
            &OutputSettings { out: None, ..output.clone() },
            text,
        );
    }
    let comparison = variants::compare_runs(&mut named, output.out.as_deref())?;
    let preambles: Vec<&Preamble> = named.iter().map(|(_, summary)| &summary.preamble).collect();
    show(&comparison, &preambles, output, text(&comparison, &named))?;
    named.iter().flat_map(|(_, summary)| &summary.verify).try_for_each(Verification::check)?;
    if let Some((name, summary)) = named.iter().find(|(_, it)| it.is_undecided()).filter(|_| comparison.fails_gates()) {
        console::say(&format!(
            "no variant passes, and the baseline gate of {name} is undecided. {}",
            undecided_advice(summary)
        ));
        return Ok(Exit::Undecided);
    }
    if comparison.fails_gates() {
        console::say("a gate failed for every variant");
        return Ok(Exit::GateFailed);
    }
    Ok(Exit::Done)
}

/// `text` gives that of one sweep.
pub fn conclude_sweeps(
    named: &Named<SweepSummary>,
    output: &OutputSettings,
    text: fn(&SweepSummary) -> Result<String>,
) -> Result<Exit> {
    let preambles: Vec<&Preamble> = named.iter().map(|(_, summary)| &summary.preamble).collect();
    show(&variants::compare_sweeps(named, output.out.as_deref())?, &preambles, output, each_text(named, text)?)
}

fn each_text<T>(named: &Named<T>, text: fn(&T) -> Result<String>) -> Result<String> {
    let texts = named.iter().map(|(name, summary)| Ok(format!("{name}\n\n{}", text(summary)?)));
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn show(comparison: &VariantsSummary, preambles: &[&Preamble], output: &OutputSettings, text: String) -> Result<Exit> {
    if output.json { console::print_json(comparison) } else { console::print(text) }?;
    for (variant, preamble) in comparison.variants.iter().zip(preambles) {
        preamble.profile.iter().for_each(|times| console::say(&format!("\n{}{}", variant.name, job::profile(times))));
        if let Some(folder) = output.out.as_ref().map(|out| out.join(&variant.name)) {
            crate::report::write(&[&folder], &folder)?;
        }
    }
    report::leave_in(output.out.as_deref()).map(|()| Exit::Done)
}

fn text(comparison: &VariantsSummary, named: &Named<RunSummary>) -> String {
    type Column = (&'static str, fn(&VariantFigures) -> Option<String>);
    let mut columns: Vec<Column> = vec![
        ("variant", |it| Some(it.name.clone())),
        ("extra bits", |it| it.extra_bits.map(count)),
        ("accuracy", |it| it.golden_accuracy.map(percent)),
        ("Unsafe", |it| it.other_inputs.or(it.r#unsafe).map(with_range)),
        ("Unsafe bits", |it| it.unsafe_bits.map(number)),
        ("undetected", |it| it.unsafe_undetected_bits?.estimate.map(number)),
        ("diagnostic coverage", |it| coverage(it.diagnostic_coverage?)),
        ("residual FIT", |it| fit_with_range(it.residual_fit?)),
        ("gates", |it| it.gate_passed.map(|passed| if passed { "passed" } else { "FAILED" }.into())),
    ];
    columns.retain(|(_, cell)| comparison.variants.iter().any(|variant| cell(variant).is_some()));
    let row = |variant| columns.iter().map(|(_, cell)| cell(variant).unwrap_or("-".into())).collect();
    let mut text =
        table(&Vec::from_iter(columns.iter().map(|(name, _)| *name)), 1, comparison.variants.iter().map(row));

    let RunSummary { preamble, golden, fault_model, fit, .. } = &named[0].1;
    let (inputs, seconds) = (count(golden.inputs as u64), named.iter().map(|(_, it)| it.preamble.seconds).sum::<f64>());
    text += &format!(
        "\nRan {fault_model} faults on {inputs} inputs in {seconds:.1} s. Unsafe bits are the rate x the population.\n"
    );
    text += match named[0].1.claim_for_other_inputs() {
        Some(_) => "Unsafe is the rate for each data bit, on further inputs like these.\n",
        None => "Unsafe is the rate for each data bit, on these inputs only.\n",
    };
    text.extend(
        preamble.shard.map(|state| format!("This is shard {} alone; `bitstorm merge` joins them.\n", state.shard)),
    );
    for (name, summary) in named {
        text.extend(fault_free(&summary.golden).map(|line| wrapped(&format!("{name}: {line}"))));
    }
    text.extend(fit.as_ref().map(protection::assumptions));
    for (name, summary) in named {
        let warning = RunWording::new(summary).ok().and_then(|words| two_upsets(&words));
        text.extend(
            warning.map(|(sentence, command)| format!("{}  {command}\n", wrapped(&format!("{name}: {sentence}")))),
        );
    }
    text.extend(comparison.cheapest.as_ref().map(|name| format!("The cheapest that passes the gates is {name}.\n")));
    text
}
