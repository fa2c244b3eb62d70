//! The report on a campaign of single faults.

use std::collections::BTreeMap;

use super::inputs;
use super::protect::{Part, Ranking};
use crate::error::Result;
use crate::fault::target::Targets;
use crate::report::basis::Basis;
use crate::report::folder::Folder;
use crate::report::format::{
    count, counted, file_name, number, or_dash, percent, range, share, stored_value, with_range,
};
use crate::report::page::{Definitions, Page, Section, TableRow};
use crate::report::plot::{self, Bar, Unit};
use crate::report::settings;
use crate::results::Outcomes;
use crate::results::run::{GateCheck, RunSummary, WorstFault};
use crate::settings::{FaultSettings, Share};
use crate::stats::Rate;

const FAULTS_SHOWN: usize = 10;

pub fn fill(page: &mut Page, folder: &Folder) -> Result<()> {
    let basis = Basis::of(folder)?;
    let summary: RunSummary = folder.summary()?;
    let faults: FaultSettings = folder.settings()?;
    let ranking = Ranking::new(&summary);
    page.title = format!("Single faults in {}", basis.model());
    page.answer = answer(&faults, &summary, &ranking);
    page.scope = scope(&basis, &summary);
    if summary.total.trials > 0 {
        tensors(page.section("Outcomes per tensor"), faults.confidence, &summary);
        bits(page.section("Unsafe per tensor and bit"), &summary);
    }
    if !ranking.tensors.is_empty() {
        ranking.fill(page.section("What to protect first"));
        inputs::fill(page.section("Unsafe per input"), &summary.by_input);
    }
    if summary.worst_faults.iter().any(|fault| fault.tally.r#unsafe > 0) {
        worst_faults(page.section("The worst faults"), folder, &summary);
    }
    page.definitions.extend(definitions(&basis));
    Ok(())
}

/// As in "stuck-at faults".
pub fn fault_model(summary: &RunSummary) -> &'static str {
    match &*summary.fault_model {
        "flip" => "bit flips",
        "stuck-at" => "stuck-at faults",
        _ => "stuck-at faults and bit flips",
    }
}

fn answer(settings: &FaultSettings, summary: &RunSummary, ranking: &Ranking) -> String {
    let (rate, faults) = (summary.total.rates.r#unsafe, fault_model(summary));
    let Some(estimate) = rate.estimate.filter(|_| summary.total.trials > 0) else {
        return "No fault has been run.".into();
    };
    let certainty = match (range(rate), rate.interval()) {
        (Some(range), _) => format!("{} interval: {range}", settings.confidence),
        (None, Some(_)) => "exact for these inputs: every fault was run".into(),
        (None, None) => "a plain share of the trials run, with no interval".into(),
    };
    let place = match (&settings.fault_list, Targets::union(&settings.targets.target)) {
        (Some(list), _) => format!(" from {}", file_name(list)),
        (None, Some(targets)) => format!(" in {} bits", targets.to_string().replace('+', " and ")),
        (None, None) => String::new(),
    };
    let mut answer = format!("Under single {faults}{place}, {} of trials are Unsafe ({certainty}).", percent(estimate));
    let largest = |parts: &[Part]| parts.iter().max_by(|a, b| a.harm.total_cmp(&b.harm)).cloned();
    if let (Some(bit), Some(tensor)) = (largest(&ranking.bits), largest(&ranking.tensors)) {
        answer += &format!(" Of that, {} comes from {}", percent(bit.harm), bit.name);
        if summary.by_tensor.len() > 1 {
            answer += &format!("; by tensor, {} comes from {}", percent(tensor.harm), tensor.name);
        }
        answer += ".";
    }
    answer
}

fn scope(basis: &Basis, summary: &RunSummary) -> String {
    let total = &summary.total;
    let mut scope = format!("{} ran on {}", counted(total.faults, "fault"), basis.inputs());
    if summary.confidence.is_some() {
        let (population, covered) = (count(total.population), percent(summary.stored_bits_covered));
        scope += &format!(", out of a population of {population} that covers {covered} of the model's stored bits");
    }
    scope += ". ";
    if total.trials > 0 {
        let faults = with_range(total.rates.unsafe_faults);
        scope += &format!("A permanent fault meets every input: {faults} of faults are Unsafe on at least one. ");
    }
    if let Some(verify) = summary.verify.as_ref().filter(|verify| verify.passed) {
        scope += &format!("The reference engine reran {} and agrees. ", counted(verify.faults, "fault"));
    }
    scope + &basis.golden_sentence() + &gate_sentence(summary)
}

fn gate_sentence(summary: &RunSummary) -> String {
    let checks = summary
        .gate
        .iter()
        .flat_map(|gate| [("Unsafe at most", gate.max_unsafe), ("accuracy at least", gate.min_accuracy)]);
    let sentence = |(rule, check): (&str, Option<GateCheck>)| {
        let GateCheck { limit, passed, .. } = check?;
        let verdict = passed.map_or("is not decided yet", |passed| if passed { "passed" } else { "FAILED" });
        Some(format!("The gate “{rule} {}” {verdict}. ", Share(limit)))
    };
    checks.filter_map(sentence).collect()
}

fn tensors(section: &mut Section, confidence: Share, summary: &RunSummary) {
    let bar = |name: &str, group: &Outcomes| {
        let rate = group.rates.r#unsafe;
        Bar {
            name: name.into(),
            value: rate.estimate.unwrap_or(0.0),
            interval: rate.interval(),
            text: with_range(rate),
        }
    };
    let groups = || summary.by_tensor.iter().map(|group| (group.name(""), group)).chain([("Total", &summary.total)]);
    let has_ranges = groups().any(|(_, group)| range(group.rates.r#unsafe).is_some());
    let title = if has_ranges { format!("Unsafe trials, with {confidence} intervals") } else { "Unsafe trials".into() };
    section.figure(
        "tensors",
        plot::bars(&title, Unit::Percent, &groups().map(|(name, group)| bar(name, group)).collect::<Vec<_>>()),
    );

    let is_weighted = summary.total.rates.r#unsafe.interval().is_some();
    let rows = groups().map(|(name, group)| {
        let safe = |rate: Rate| rate.estimate.map(|estimate| 1.0 - estimate);
        let rates = &group.rates;
        let shares = [
            rates.masked.estimate,
            rates.safe.estimate,
            rates.r#unsafe.estimate,
            rates.top1_changed.estimate,
            rates.non_finite.estimate,
            safe(rates.r#unsafe),
            safe(rates.unsafe_faults),
        ];
        let start = [name.into(), count(group.population), count(group.faults)];
        start
            .into_iter()
            .chain(shares.map(|share| or_dash(share, percent)))
            .chain([or_dash(group.unsafe_bits, number)])
            .collect::<Vec<_>>()
    });
    let header = [
        "Tensor",
        "Population",
        "Faults",
        "Masked",
        "Safe",
        "Unsafe",
        "Top-1 changed",
        "Not finite",
        "SFAD per trial",
        "SFAD per fault",
        "Unsafe bits",
    ];
    section.table(&header, 1, rows);
    let total = &summary.total;
    section.text(format!(
        "{}The raw counts are {} Masked, {} Safe and {} Unsafe of {}, and {} Unsafe of {}.",
        if is_weighted {
            "The total weights each tensor by its population, so it need not be Unsafe trials over trials. "
        } else {
            ""
        },
        count(total.masked),
        count(total.safe),
        count(total.r#unsafe),
        counted(total.trials, "trial"),
        count(total.unsafe_faults),
        counted(total.faults, "fault"),
    ));
}

fn bits(section: &mut Section, summary: &RunSummary) {
    let mut rates: BTreeMap<&str, BTreeMap<u8, f64>> = BTreeMap::new();
    for group in summary.by_bit.iter().filter(|group| group.trials > 0) {
        rates.entry(group.name("")).or_default().insert(group.bit.unwrap_or(0), share(group.r#unsafe, group.trials));
    }
    let rows: Vec<_> = summary
        .by_tensor
        .iter()
        .map(|group| (group.name(""), rates.remove(group.name("")).unwrap_or_default()))
        .collect();
    section.text(
        "The share of each cell's trials that are Unsafe, with the most significant bit at the left. In f32, bit 31 is \
         the sign and bits 30 to 23 are the exponent. A cell with few faults can miss a rare outcome.",
    );
    section.figure("bits", plot::heat_map(&rows));
}

fn worst_faults(section: &mut Section, folder: &Folder, summary: &RunSummary) {
    let row = |fault: &WorstFault| TableRow {
        cells: vec![
            fault
                .node
                .as_ref()
                .map_or(fault.address.tensor.clone(), |node| format!("{} ({node})", fault.address.tensor)),
            fault.address.index.to_string(),
            fault.address.bit.to_string(),
            fault.address.fault.clone(),
            stored_value(&fault.golden_value),
            stored_value(&fault.faulty_value),
            format!("{} of {}", count(fault.tally.r#unsafe), count(fault.trials)),
            count(fault.tally.top1_changed),
        ],
        command: Some(settings::replay(
            folder,
            &format!("{}:{}:{}:{}", fault.address.tensor, fault.address.index, fault.address.bit, fault.address.fault),
        )),
    };
    section.text(
        "The faults that are Unsafe on the most inputs. Each command replays one, and shows its error layer by layer.",
    );
    let header = ["Tensor", "Index", "Bit", "Fault", "Golden value", "Faulty value", "Unsafe inputs", "Top-1 changed"];
    section.table(
        &header,
        1,
        summary.worst_faults.iter().filter(|fault| fault.tally.r#unsafe > 0).take(FAULTS_SHOWN).map(row),
    );
}

pub fn definitions(basis: &Basis) -> Definitions {
    let mut terms = vec![
        ("Fault", "One bit of one element, stuck at 0, stuck at 1 or flipped. Half of all stuck-at faults match the stored bit and are Masked, so stuck-at rates are half of flip rates.".into()),
        ("Trial", "One fault on one input.".into()),
        ("Population", "All faults that could be drawn: elements times bits, times two for stuck-at faults.".into()),
    ];
    terms.extend(basis.outcome_definitions());
    terms.extend([
        ("SFAD", "Masked plus Safe. Per trial, its share of the trials; per fault, the share of faults that are Unsafe on no input, which falls as inputs are added.".into()),
        ("Unsafe bits", "The Unsafe rate times the population. Unlike the rate, it can rank formats of different widths.".into()),
        ("Interval", "Wilson's, with the fault as the sampling unit and the finite-population correction. It holds for the chosen inputs only. A fault list or an incomplete run has none.".into()),
    ]);
    terms
}
