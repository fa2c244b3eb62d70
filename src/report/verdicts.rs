//! What the gates have decided, in words.

use super::failure_rates::left_out;
use super::format::{count, counted, file_name, number, percent};
use super::page::Verdict;
use super::wording::{RunWording, pairing, ratio};
use crate::results::fit::MissionFigures;
use crate::results::run::{BaselineVerdict, GateCheck, RunSummary};
use crate::settings::Share;

/// The verdict of each gate, with the failed ones before the passed ones.
pub fn verdicts(words: &RunWording<'_>) -> Vec<Verdict> {
    let (summary, Some(gate)) = (words.summary, &words.summary.gate) else { return Vec::new() };
    let faults = format!("for {}", words.coverage());
    let max_unsafe = gate.max_unsafe.map(|check| {
        let figure =
            if summary.confidence.is_some() { "the upper end of the Unsafe interval" } else { "the Unsafe rate" };
        let screen = if summary.screen.is_some() { ", with what the screen may have missed," } else { "" };
        let found = |value| format!("{figure}{screen} is {}, {faults}", percent(value));
        of_limit(format!("--max-unsafe {}", percent(check.limit)), check, found, inputs_advice(check))
    });
    let max_fit = gate.max_fit.map(|check| {
        let mission = summary.fit.as_ref().and_then(|fit| fit.mission.as_ref());
        let is_unlimited = |it: &MissionFigures| it.inferences.is_none() && it.estimates_are_lower_bounds;
        let advice = match mission.is_some_and(is_unlimited) && check.fails_for_other_inputs {
            true => Some(
                "It fails for inputs that were not tried, and with no limit on an upset's inferences more inputs cannot \
                 change that: give --scrub-every N or --inferences-per-second, or --these-inputs."
                    .into(),
            ),
            false => inputs_advice(check),
        };
        // More frequent scrubbing lowers the rate if upsets pile up in a code word, or if an upset lasts for several
        // inferences.
        let falls_with_scrubbing = |it: &&MissionFigures| it.piled_up_raw > check.limit || it.inferences > Some(1.0);
        let scrubbing = mission.filter(|_| check.passed == Some(false)).filter(falls_with_scrubbing).map(|_| {
            let has_no_time = summary.fit.as_ref().is_some_and(|fit| fit.scrubs_by_count_alone().is_some());
            let caveat = " Without --inferences-per-second, a number of inferences does not limit the time in which \
                          upsets pile up.";
            format!("A shorter --scrub-every lowers it.{}", if has_no_time { caveat } else { "" })
        });
        let notes = Vec::from_iter(advice.into_iter().chain(scrubbing).chain(mission.and_then(left_out)));
        let found = |fit| format!("the upper end of the residual rate is {} FIT, {faults}", number(fit));
        of_limit(format!("--max-fit {}", number(check.limit)), check, found, notes)
    });
    let min_accuracy = gate.min_accuracy.map(|check| {
        let inputs = counted(summary.golden.inputs as u64, "input");
        let found = |value| format!("golden accuracy is {}, on {inputs}", percent(value));
        of_limit(format!("--min-accuracy {}", percent(check.limit)), check, found, None)
    });
    let baseline = words.settings.gate.baseline.as_ref().map(|folder| match &summary.baseline {
        Some(baseline) => of_baseline(words, &file_name(folder), baseline),
        None => Verdict { passed: None, text: format!("Gate --baseline {} {}.", file_name(folder), decision(None)) },
    });
    let mut verdicts: Vec<Verdict> = [max_fit, max_unsafe, min_accuracy, baseline].into_iter().flatten().collect();
    verdicts.sort_by_key(|verdict| verdict.passed);
    verdicts
}

fn decision(passed: Option<bool>) -> &'static str {
    passed.map_or("is left to the whole campaign", |passed| if passed { "passed" } else { "FAILED" })
}

/// The verdict of a gate with a numeric limit. `found` describes the figure that the limit applies to, and `notes` are
/// further sentences.
fn of_limit(
    flag: String,
    check: GateCheck,
    found: impl Fn(f64) -> String,
    notes: impl IntoIterator<Item = String>,
) -> Verdict {
    let found = check.value.map(|value| format!(": {}", found(value))).unwrap_or_default();
    let notes: String = notes.into_iter().map(|note| format!(" {note}")).collect();
    Verdict { passed: check.passed, text: format!("Gate {flag} {}{found}.{notes}", decision(check.passed)) }
}

fn inputs_advice(check: GateCheck) -> Option<String> {
    let remedy = match check.inputs_needed {
        Some(inputs) => format!("about {} inputs would be likely to pass it", count(inputs)),
        None => "it takes both more inputs and more faults, or a rarer failure".into(),
    };
    let text =
        format!("It fails for inputs that were not tried: {remedy}. --these-inputs claims the chosen ones alone.");
    check.fails_for_other_inputs.then_some(text)
}

fn of_baseline(words: &RunWording<'_>, name: &str, baseline: &BaselineVerdict) -> Verdict {
    let BaselineVerdict { passed, decided, max_regression, found, .. } = baseline;
    let (decision, advice) = match decided {
        true => (decision(Some(*passed)), String::new()),
        false => ("is UNDECIDED", format!(" {}", undecided_advice(words.summary))),
    };
    let text = format!(
        "Gate --baseline {name} {decision}: {}, for {}. The limit is {} of the baseline's rate. {}{advice}",
        ratio("the Unsafe rate", name, found, 1.0),
        words.coverage_of_these_inputs(),
        Share(1.0 + max_regression),
        pairing(found),
    );
    Verdict { passed: Some(*passed), text }
}

/// Advice on what to run to decide a baseline gate that the samples left undecided.
pub fn undecided_advice(summary: &RunSummary) -> String {
    let Some(baseline) = &summary.baseline else { return String::new() };
    let more_faults = baseline.count_needed.map(|faults| format!("Run both campaigns with --count {faults}"));
    let exactly =
        (summary.screen.is_some() || more_faults.is_none()).then_some("without --screen or --inputs-per-fault");
    let or_gate = if summary.total.r#unsafe == 0 {
        " With no Unsafe trial in either, passing --max-unsafe does too."
    } else {
        ""
    };
    let run = [Some(more_faults.as_deref().unwrap_or("Run both campaigns with every fault")), exactly];
    format!("{}, which is likely to decide.{or_gate}", Vec::from_iter(run.into_iter().flatten()).join(" and "))
}
