//! A campaign's summary as text.

use super::table::{count, percent, table};
use crate::outcome::Tally;
use crate::results::run::{GateCheck, RunSummary};
use crate::results::{Golden, Outcomes, Saturated, Verification};
use crate::stats::Rate;

const WORST_BITS: usize = 3;
const WORST_NODES: usize = 5;

pub fn text(summary: &RunSummary) -> String {
    let mut parts = vec![headline(summary)];
    if summary.preamble.dry_run {
        let row = |row: &Outcomes| vec![name(row), count(row.population), count(row.faults)];
        parts.push(table(&["tensor", "population", "faults"], 1, rows(summary).map(row)));
    } else {
        parts.extend([rates(summary), legend(summary)]);
        parts.extend(worst_nodes(summary));
        parts.extend(summary.verify.as_ref().map(verification));
        parts.extend(gates(summary));
    }
    parts.join("\n")
}

fn rows(summary: &RunSummary) -> impl Iterator<Item = &Outcomes> {
    summary.by_tensor.iter().chain([&summary.total])
}

fn name(row: &Outcomes) -> String {
    row.name("total").into()
}

fn headline(summary: &RunSummary) -> String {
    let RunSummary { preamble, total, golden, fault_model, .. } = summary;
    let inputs = if golden.inputs == 1 { "1 input".into() } else { count(golden.inputs as u64) + " inputs" };
    let work = format!("{} {fault_model} faults on {inputs}", count(total.faults));
    let scope = match summary.stored_bits_covered {
        0.0 => "none of the model's stored bits".into(),
        share => format!("{} of the model's stored bits", percent(share)),
    };
    let population = format!("The population of {} faults covers {scope}.", count(total.population));
    if summary.preamble.dry_run {
        return format!(
            "Dry run: {work} would be {} trials.\n{population}\n",
            count(total.faults * golden.inputs as u64)
        );
    }
    let rate = total.rates.r#unsafe;
    let standing = match (preamble.shard, summary.confidence) {
        (Some(state), _) => format!("shard {} alone; `bitstorm merge` gives the campaign's figures", state.shard),
        (None, None) => "a fault list, so this is no estimate".into(),
        (None, Some(_)) if total.faults == total.population => "exhaustive, so this is exact".into(),
        (None, Some(confidence)) => format!("{} at {}% confidence", interval(rate), (confidence * 1e4).round() / 1e2),
    };
    let device = preamble.device.as_ref().map(|device| format!(", on {device}")).unwrap_or_default();
    format!(
        "Unsafe: {} of trials under {fault_model} faults ({standing}).\n{population}\n{}Ran {work} in {:.1} s{device}.\n",
        estimate(rate),
        golden_line(golden),
        preamble.seconds
    )
}

/// Accuracy, what the formats cost of it, and saturation: a line, or nothing if there is none of those.
pub fn golden_line(golden: &Golden) -> String {
    let mut facts = Vec::from_iter(golden.golden_accuracy.map(|share| format!("Golden accuracy: {}.", percent(share))));
    if let Some(original) = golden.f32_accuracy.filter(|_| golden.accuracy_lost != Some(0.0)) {
        facts.push(format!("In f32 it is {}.", percent(original)));
    }
    if let Saturated { weights, activations } = golden.saturated
        && weights + activations > 0
    {
        facts.push(format!("{} stored values and {} activations saturated.", count(weights), count(activations)));
    }
    if facts.is_empty() { String::new() } else { facts.join(" ") + "\n" }
}

fn estimate(rate: Rate) -> String {
    rate.estimate.map_or("-".into(), percent)
}

fn interval(rate: Rate) -> String {
    rate.low.zip(rate.high).map_or("-".into(), |(low, high)| format!("{} to {}", percent(low), percent(high)))
}

fn rates(summary: &RunSummary) -> String {
    let sfad = |rate: Rate| rate.estimate.map_or("-".into(), |share| percent(1.0 - share));
    let row = |row: &Outcomes| {
        let rates = &row.rates;
        let shares = [rates.masked, rates.safe, rates.r#unsafe].map(estimate);
        let rest =
            [interval(rates.r#unsafe), estimate(rates.top1_changed), sfad(rates.r#unsafe), sfad(rates.unsafe_faults)];
        [&[name(row), count(row.faults)][..], &shares, &rest, &[worst_bits(summary, row)]].concat()
    };
    let header =
        ["tensor", "faults", "Masked", "Safe", "Unsafe", "interval", "SDC-1", "SFAD/trial", "SFAD/fault", "worst bits"];
    table(&header, 1, rows(summary).map(row))
}

/// The bits of one tensor, or of all, that bring the most Unsafe trials.
fn worst_bits(summary: &RunSummary, row: &Outcomes) -> String {
    let mut harm: [(u8, f64); 32] = std::array::from_fn(|bit| (bit as u8, 0.0));
    for cell in summary.by_bit.iter().filter(|cell| row.tensor.is_none() || cell.tensor == row.tensor) {
        harm[usize::from(cell.bit.unwrap_or(0))].1 += cell.unsafe_bits.unwrap_or(cell.r#unsafe as f64);
    }
    harm.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    let worst: Vec<_> =
        harm[..WORST_BITS].iter().filter(|(_, harm)| *harm > 0.0).map(|(bit, _)| bit.to_string()).collect();
    if worst.is_empty() { "-".into() } else { worst.join(" ") }
}

fn legend(summary: &RunSummary) -> String {
    let total = match summary.confidence {
        Some(_) => "The total weights each tensor by its population, so it is not unsafe / trials.\n",
        None => "",
    };
    format!(
        "Rates are shares of trials, and hold for these inputs only. SDC-1 is a changed top class.\n\
         SFAD is Masked plus Safe; per fault, it is the share of faults that are Unsafe on no input.\n{total}"
    )
}

fn worst_nodes(summary: &RunSummary) -> Option<String> {
    let rows = summary.worst_faults.iter().filter_map(|worst| {
        let (at, share) = (&worst.address, percent(worst.tally.r#unsafe as f64 / worst.trials as f64));
        Some(vec![
            worst.node.clone()?,
            at.tensor.clone(),
            at.fault.clone(),
            at.index.to_string(),
            at.bit.to_string(),
            share,
        ])
    });
    let rows: Vec<_> = rows.take(WORST_NODES).collect();
    (!rows.is_empty()).then(|| table(&["worst nodes", "tensor", "fault", "index", "bit", "Unsafe"], 3, rows))
}

fn verification(verification: &Verification) -> String {
    let Verification { passed, faults, differences, disagreements, .. } = verification;
    let verdict = if *passed { "passed" } else { "FAILED" };
    let line = format!(
        "Verification {verdict}: on {} faults, the reference engine differs in {} Unsafe, {} SDC-1 and {} non-finite trials.\n",
        count(*faults),
        differences.r#unsafe,
        differences.top1_changed,
        differences.non_finite
    );
    if disagreements.is_empty() {
        return line;
    }
    let counters = |tally: &Tally| [tally.masked, tally.safe, tally.r#unsafe, tally.top1_changed, tally.non_finite];
    let rows = disagreements.iter().map(|found| {
        let at = &found.address;
        let pairs = counters(&found.counted).into_iter().zip(counters(&found.reference));
        let address = [at.tensor.clone(), at.fault.clone(), at.index.to_string(), at.bit.to_string()];
        address.into_iter().chain(pairs.map(|(counted, reference)| format!("{counted}/{reference}"))).collect()
    });
    let header = ["tensor", "fault", "index", "bit", "Masked", "Safe", "Unsafe", "SDC-1", "non-finite"];
    line + "Disagreements, as counted/reference. Masked against Safe depends on the order of sums, and is no error:\n"
        + &table(&header, 2, rows)
}

fn gates(summary: &RunSummary) -> Option<String> {
    let verdict = summary.gate.as_ref()?;
    let line = |flag: &str, what: &str, check: Option<GateCheck>| {
        let GateCheck { limit, value, passed } = check?;
        Some(match value {
            None => format!("Gate --{flag} {}: left to `bitstorm merge`.\n", percent(limit)),
            Some(value) => {
                let verdict = if passed == Some(true) { "passed" } else { "FAILED" };
                format!("Gate --{flag} {} {verdict}: {what} is {}.\n", percent(limit), percent(value))
            }
        })
    };
    let figure = if summary.confidence.is_some() { "the upper end of the Unsafe interval" } else { "the Unsafe rate" };
    let lines =
        [line("max-unsafe", figure, verdict.max_unsafe), line("min-accuracy", "golden accuracy", verdict.min_accuracy)];
    Some(lines.into_iter().flatten().collect())
}
