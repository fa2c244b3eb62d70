//! A comparison of schemes or formats as text.

use super::text::{table, wrapped};
use crate::error::Result;
use crate::report::failure_rates::{assumptions, fit_with_range, two_upsets};
use crate::report::format::{count, number, percent, with_range};
use crate::report::protection::{coverage, fault_free};
use crate::report::wording::RunWording;
use crate::results::run::RunSummary;
use crate::results::variants::{Named, VariantFigures, VariantsSummary};

/// A row for each campaign, or in a dry run the plan of each.
pub fn of_runs(comparison: &VariantsSummary, named: &Named<RunSummary>) -> Result<String> {
    if named[0].1.preamble.dry_run { one_by_one(named, super::run::text) } else { Ok(side_by_side(comparison, named)) }
}

/// Each variant's own `text` under its name.
pub fn one_by_one<T>(named: &Named<T>, text: fn(&T) -> Result<String>) -> Result<String> {
    let texts = named.iter().map(|(name, summary)| Ok(format!("{name}\n\n{}", text(summary)?)));
    Ok(texts.collect::<Result<Vec<_>>>()?.join("\n"))
}

fn side_by_side(comparison: &VariantsSummary, named: &Named<RunSummary>) -> String {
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
    text.extend(fit.as_ref().map(|fit| wrapped(&assumptions(fit))));
    for (name, summary) in named {
        let warning = RunWording::new(summary).ok().and_then(|words| two_upsets(&words));
        text.extend(
            warning.map(|(sentence, command)| format!("{}  {command}\n", wrapped(&format!("{name}: {sentence}")))),
        );
    }
    text.extend(comparison.cheapest.as_ref().map(|name| format!("The cheapest that passes the gates is {name}.\n")));
    text
}
